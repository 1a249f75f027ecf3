use proptest::prelude::*;

use super::average::AveragePool;
use super::max::MaxPool;
use super::planes::Planes;

use crate::kernels::dense::window::Window;
use crate::kernels::testing::{
    centred, check_everywhere, meetings, noise, poison, seeded, windows,
};
use crate::kernels::threads::Target;

fn check(window: Window, count: usize) {
    // Few distinct values, so that windows have ties.
    let x: Vec<f32> = noise(count * window.input_len(), 1)
        .iter()
        .map(|x| (4.0 * x).round() + 0.5)
        .collect();
    let dy = noise(count * window.output_len(), 2);
    let mut seen = vec![Vec::new(); dy.len()];
    for [output, _, input] in meetings(&window) {
        for plane in 0..count {
            seen[plane * window.output_len() + output].push(plane * window.input_len() + input);
        }
    }
    let planes = |target| Planes::new(target, window, count);

    let (mut y, mut dx) = (vec![f64::NEG_INFINITY; dy.len()], vec![0.0; x.len()]);
    for (output, inputs) in seen.iter().enumerate() {
        if let Some(&best) = inputs
            .iter()
            .reduce(|best, input| if x[*input] > x[*best] { input } else { best })
        {
            y[output] = x[best].into();
            dx[best] += f64::from(dy[output]);
        }
    }
    let max = |target, winners: Option<&mut [u8]>| {
        let (pool, mut y) = (MaxPool(planes(target)), poison(dy.len()));
        pool.pool(&x, &mut y, winners, &mut poison(pool.0.scratch_len()));
        y
    };
    check_everywhere(&y, |target| max(target, None));
    check_everywhere(&dx, |target| {
        let (mut winners, mut dx) = (vec![255; dy.len()], poison(x.len()));
        assert_eq!(max(target, Some(&mut winners)), max(target, None));
        MaxPool(planes(target)).spread(&dy, &winners, &mut dx);
        dx
    });

    for counts_padding in [false, true] {
        let (mut y, mut dx) = (vec![0.0; dy.len()], vec![0.0; x.len()]);
        for (output, inputs) in seen.iter().enumerate() {
            let divisor = if counts_padding {
                window.taps()
            } else {
                inputs.len()
            } as f64;
            for &input in inputs {
                y[output] += f64::from(x[input]) / divisor;
                dx[input] += f64::from(dy[output]) / divisor;
            }
        }
        check_everywhere(&[y, dx].concat(), |target| {
            let pool = AveragePool {
                planes: planes(target),
                // Padding far enough for every window, so that every tap counts.
                counted_padding: counts_padding.then_some([20; 2]),
            };
            let (mut y, mut dx) = (poison(dy.len()), poison(x.len()));
            pool.pool(&x, &mut y, &mut poison(pool.scratch_len()));
            pool.spread(&dy, &mut dx, &mut poison(pool.weights_len()));
            [y, dx].concat()
        });
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_window_matches_plain_loops(window in windows(), count in 1..4usize) {
        check(window, count);
    }
}

#[test]
fn planes_of_several_bands_match_plain_loops() {
    check(centred([112, 112], 3, 2), 7);
}

#[test]
fn nan_wins_wherever_it_is_in_the_window() {
    let pool = MaxPool(Planes::new(Target::new(1), centred([1, 5], 3, 1), 1));
    let mut y = [0.0; 5];
    pool.pool(
        &[1.0, 2.0, f32::NAN, 3.0, 4.0],
        &mut y,
        None,
        &mut poison(pool.0.scratch_len()),
    );
    assert_eq!(y.map(f32::is_nan), [false, true, true, true, false]);
}
