use proptest::prelude::*;

use super::{Attention, Band, Operands, Stack};
use crate::kernels::dense::block::Matrix;
use crate::kernels::testing::{check_everywhere, noise, poison, seeded};

proptest! {
    #![proptest_config(seeded(40))]

    /// Two samples of four heads, of which each two share their keys and values.
    #[test]
    fn blocks_match_the_whole_softmax(
        queries in prop_oneof![1..5usize, 5..60usize],
        keys in prop_oneof![1..20usize, 90..300usize],
        [depth, width] in [1..20usize, 1..20usize],
        behind in prop::option::of(prop_oneof![0..9usize, Just(usize::MAX)]),
        bias_rows in prop::option::of(0..2usize),
        cap in prop::option::of(Just(1.5f32)),
        abreast in prop::sample::select(vec![1usize, 4]),
    ) {
        let (q, k, v) = (noise(8 * queries * depth, 1), noise(4 * keys * depth, 2), noise(4 * keys * width, 3));
        let hide = |x: &f32| if *x < -0.5 { f32::NEG_INFINITY } else { *x };
        let bias: Vec<f32> = noise(queries * keys, 4).iter().map(hide).collect();
        let starts = [keys.saturating_sub(queries) as i64, 0];
        let mut expected = vec![0.0; 8 * queries * width];
        for (matrix, query) in (0..8).flat_map(|matrix| (0..queries).map(move |query| (matrix, query))) {
            let own = starts[matrix / 4] as usize + query;
            let share = |key: usize| {
                let terms = (0..depth).map(|at| q[(matrix * queries + query) * depth + at] * k[(matrix / 2 * keys + key) * depth + at]);
                let score = 0.7 * terms.map(f64::from).sum::<f64>();
                let score = cap.map(f64::from).map_or(score, |cap| cap * (score / cap).tanh());
                let added = bias_rows.map_or(0.0, |rows| bias[rows * query * keys + key]);
                f64::from(behind.is_none_or(|behind| key <= own && own - key <= behind)) * (score + f64::from(added)).exp()
            };
            let shares: Vec<f64> = (0..keys).map(share).collect();
            let (sum, row) = (shares.iter().sum::<f64>(), (matrix / abreast * queries + query) * abreast + matrix % abreast);
            for at in (0..width).filter(|_| sum > 0.0) {
                let weighed = (0..keys).map(|key| shares[key] * f64::from(v[(matrix / 2 * keys + key) * width + at]));
                expected[row * width + at] = weighed.sum::<f64>() / sum;
            }
        }
        let digits = [[(4, 2 * queries * depth), (2, queries * depth)], [(4, keys * depth), (2, 0)], [(4, keys * width), (2, 0)], [(4, 0), (2, 0)]];
        let stack = |data, stride, which: usize| Stack { first: Matrix::row_major(data, stride), digits: &digits[which] };
        let operands = Operands {
            queries: stack(&q, depth, 0),
            keys: stack(&k, depth, 1),
            values: stack(&v, width, 2),
            bias: bias_rows.map(|rows| stack(&bias, rows * keys, 3)),
            band: behind.map(|behind| Band { starts: &starts, behind }),
        };
        check_everywhere(&expected, |target| {
            let attention = Attention { target, matrices: 8, abreast, queries, keys, depth, width, contiguous: true, scale: 0.7, cap, masked: true, hides_nan: false };
            let mut result = poison(expected.len());
            attention.run(&operands, &mut result, &mut poison(attention.scratch_len()));
            result
        });
    }
}
