//! What the kernels' tests share.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::dense::window::Window;
use super::threads::{Target, Team};
use super::vector::{Isa, dispatch};

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Repeatable values between -1 and 1.
pub(crate) fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut state = seed;
    let next = || {
        state = state
            .wrapping_mul(0x5851_f42d_4c95_7f2d)
            .wrapping_add(0x1405_7b7e_f767_814f);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    std::iter::repeat_with(next).take(len).collect()
}

/// Memory that spoils any result which depends on it.
pub(crate) fn poison(len: usize) -> Vec<f32> {
    vec![f32::NAN; len]
}

/// Checks that `compute` gives `expected` on every instruction set, and on each the same bits
/// with one thread as with three.
pub(crate) fn check_everywhere(expected: &[f64], compute: impl Fn(Target) -> Vec<f32>) {
    let largest = expected
        .iter()
        .filter(|value| value.is_finite())
        .fold(1.0, |most, value| value.abs().max(most));
    let team = Team::new(3).unwrap();
    for isa in Isa::available() {
        let [alone, shared] =
            [1, 3].map(|threads| team.install(|| compute(Target { isa, threads })));
        assert_eq!(alone.len(), expected.len());
        for (index, (&value, &expected)) in alone.iter().zip(expected).enumerate() {
            let close = f64::from(value) == expected
                || (f64::from(value) - expected).abs() <= 1e-5 * largest;
            assert!(close, "{isa:?}: element {index} is {value}, not {expected}");
            assert_eq!(
                value.to_bits(),
                shared[index].to_bits(),
                "{isa:?}: element {index}"
            );
        }
    }
}

/// Windows with any padding at either end, over rows of up to several vectors.
pub(crate) fn windows() -> impl Strategy<Value = Window> {
    let axis = |longest: usize| {
        let parts = (
            1..=longest,
            1..=5usize,
            1..=3usize,
            1..=2usize,
            0..=3usize,
            0..=3usize,
        );
        parts.prop_map(|(input, kernel, stride, dilation, before, after)| {
            let room = (before + input + after).saturating_sub((kernel - 1) * dilation + 1);
            [input, room / stride + 1, kernel, stride, dilation, before]
        })
    };
    (axis(11), axis(40)).prop_map(|(y, x)| {
        let [input, output, kernel, stride, dilation, pad] = std::array::from_fn(|i| [y[i], x[i]]);
        Window {
            input,
            output,
            kernel,
            stride,
            dilation,
            pad,
        }
    })
}

/// A square window, padded by half its size.
pub(crate) fn centred(input: [usize; 2], kernel: usize, stride: usize) -> Window {
    let output = input.map(|len| len.div_ceil(stride));
    Window {
        input,
        output,
        kernel: [kernel; 2],
        stride: [stride; 2],
        dilation: [1; 2],
        pad: [kernel / 2; 2],
    }
}

/// Each output position, tap and input position that meet inside the plane.
pub(crate) fn meetings(window: &Window) -> Vec<[usize; 3]> {
    let mut found = Vec::new();
    for output in 0..window.output_len() {
        for tap in 0..window.taps() {
            let at = [output / window.output[1], output % window.output[1]];
            let taps = [tap / window.kernel[1], tap % window.kernel[1]];
            let [y, x] = [0, 1].map(|i| {
                (at[i] * window.stride[i] + taps[i] * window.dilation[i])
                    .wrapping_sub(window.pad[i])
            });
            if y < window.input[0] && x < window.input[1] {
                found.push([output, tap, y * window.input[1] + x]);
            }
        }
    }
    found
}

#[test]
fn clamping_keeps_nan() {
    for isa in Isa::available() {
        let lanes = dispatch!(isa, simd => {
            let values = simd.load(&[f32::NAN, -1.0, 7.0]);
            simd.to_array(simd.clamp(values, simd.zero(), simd.splat(6.0)))
        });
        assert!(
            lanes[0].is_nan() && lanes[1..3] == [0.0, 6.0],
            "{isa:?}: {lanes:?}"
        );
    }
}
