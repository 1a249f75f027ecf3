use proptest::prelude::*;

use super::average::AveragePool;
use super::max::{MaxPool, MaxPoolGradient};
use super::planes::Planes;
use crate::ops::Op;
use crate::ops::dense::tasks::Machine;
use crate::ops::dense::testing::{
    centred, check_everywhere, meetings, noise, poison, seeded, windows,
};
use crate::ops::dense::window::Window;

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
    // Padding far enough for every window, so that counting it means counting every tap.
    let planes = |machine| Planes::new(machine, window, [20; 2], count);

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
    let max = |machine, winners: &mut [u8]| {
        let (pool, mut y) = (MaxPool(planes(machine)), poison(dy.len()));
        pool.pool(&x, &mut y, winners, &mut poison(pool.scratch_bytes() / 4));
        y
    };
    check_everywhere(&y, |machine| max(machine, &mut []));
    check_everywhere(&dx, |machine| {
        let (mut winners, mut dx) = (vec![255; dy.len()], poison(x.len()));
        assert_eq!(max(machine, &mut winners), max(machine, &mut []));
        MaxPoolGradient(planes(machine)).spread(&dy, &winners, &mut dx);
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
        check_everywhere(&[y, dx].concat(), |machine| {
            let pool = AveragePool {
                planes: planes(machine),
                counts_padding,
            };
            let (mut y, mut dx) = (poison(dy.len()), poison(x.len()));
            pool.pool(&x, &mut y, &mut poison(pool.scratch_bytes() / 4));
            pool.spread(&dy, &mut dx, &mut poison(pool.scratch_bytes() / 4));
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
    let pool = MaxPool(Planes::new(
        Machine::new(1),
        centred([1, 5], 3, 1),
        [1; 2],
        1,
    ));
    let mut y = [0.0; 5];
    pool.pool(
        &[1.0, 2.0, f32::NAN, 3.0, 4.0],
        &mut y,
        &mut [],
        &mut poison(pool.scratch_bytes() / 4),
    );
    assert_eq!(y.map(f32::is_nan), [false, true, true, true, false]);
}
