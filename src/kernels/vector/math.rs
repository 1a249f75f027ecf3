//! Elementary functions of a vector. Each is a minimax fit whose relative error, rounding
//! included, is below 5e-7; NaN stays NaN.

use std::f32::consts::{LOG2_E, SQRT_2};

use super::Simd;

/// `coefficients[0] + coefficients[1] * x + ...`
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(s: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    let mut sum = s.splat(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = s.mul_add(sum, x, s.splat(coefficients[index]));
    }
    sum
}

/// Results below 1.7e-38 are zero, so that no denormal slows what follows.
#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    // Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias,
    // less one so that 2^128 does not overflow. The polynomial is doubled to make up for it.
    const ROUNDER: f32 = 12_582_912.0 + 126.0;
    const TWICE: [f32; 7] = [
        2.0,
        2.0,
        0.999_999_9,
        0.333_330_42,
        0.083_336_78,
        0.016_737_431,
        0.002_762_920_5,
    ];
    // The first part of ln 2 has so few bits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = s.clamp(x, s.splat(-87.4), s.splat(89.0));
    let biased = s.mul_add(x, s.splat(LOG2_E), s.splat(ROUNDER));
    let twos = s.sub(biased, s.splat(ROUNDER));
    let rest = s.mul_add(twos, s.splat(-LN_2[0]), x);
    let rest = s.mul_add(twos, s.splat(-LN_2[1]), rest);
    s.mul(polynomial(s, rest, TWICE), s.to_exponent(biased))
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let one = s.splat(1.0);
    s.div(one, s.add(one, exp(s, s.sub(s.zero(), x))))
}

/// `|x|`, and the share of a normal distribution beyond that many deviations, to within 5e-8.
#[inline(always)]
fn tail<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2] {
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // It falls ever faster past the fitted range, until the power of two is flushed to zero.
    const LOGARITHM: [f32; 9] = [
        -1.0,
        -1.151_108_7,
        -0.459_171_27,
        -0.052_623_46,
        0.007_265_665_6,
        -3.037_772e-4,
        -1.127_759_46e-4,
        2.312_981_8e-5,
        -1.420_057_2e-6,
    ];
    const POWER: [f32; 6] = [
        1.0,
        std::f32::consts::LN_2 - 1.8e-7,
        0.240_222_42,
        0.055_507_336,
        0.009_671_518,
        0.001_326_474_2,
    ];
    let size = s.clamp(s.max(x, s.sub(s.zero(), x)), s.zero(), s.splat(16.0));
    let logarithm = s.max(polynomial(s, size, LOGARITHM), s.splat(-127.0));
    let biased = s.add(logarithm, s.splat(ROUNDER));
    let rest = s.sub(logarithm, s.sub(biased, s.splat(ROUNDER)));
    [
        size,
        s.mul(polynomial(s, rest, POWER), s.to_exponent(biased)),
    ]
}

/// An odd function that is `x * above(x²) / below(x²)` up to `end`, and 1 from there on.
#[inline(always)]
fn saturating<S: Simd, const N: usize>(
    s: S,
    x: S::Vector,
    end: f32,
    [above, below]: [[f32; N]; 2],
) -> S::Vector {
    let square = s.mul(x, x);
    let ratio = s.div(
        s.mul(x, polynomial(s, square, above)),
        polynomial(s, square, below),
    );
    let beyond = s.above(square, s.splat(end * end));
    s.clamp(s.select(beyond, x, ratio), s.splat(-1.0), s.splat(1.0))
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let above = [
        1.0,
        0.134_004_68,
        0.003_518_746_7,
        2.099_387_9e-5,
        1.389_769_5e-8,
    ];
    let below = [
        1.0,
        0.467_337_9,
        0.025_964_905,
        3.323_652_5e-4,
        7.996_553e-7,
    ];
    saturating(s, x, 8.7, [above, below])
}

#[inline(always)]
pub(crate) fn erf<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let slope = std::f32::consts::FRAC_2_SQRT_PI;
    let above = [
        slope,
        0.189_667_55,
        0.052_668_184,
        0.003_738_378_4,
        2.850_631e-4,
        2.066_47e-6,
    ];
    let below = [
        1.0,
        0.501_421_3,
        0.113_819_264,
        0.014_914_341,
        0.001_157_384_4,
        3.827_003_5e-5,
    ];
    // Near 1 the ratio's rounding would be most of `1 - erf`, which models go on to use.
    let [size, tail] = tail(s, s.mul(x, s.splat(SQRT_2)));
    let far = s.mul_add(tail, s.splat(-2.0), s.splat(1.0));
    let far = s.select(s.above(x, s.zero()), far, s.sub(s.zero(), far));
    s.select(
        s.above(size, s.splat(1.5)),
        far,
        saturating(s, x, 3.9, [above, below]),
    )
}

#[inline(always)]
pub(crate) fn gelu<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let [size, tail] = tail(s, x);
    s.sub(
        s.clamp(x, s.zero(), s.splat(f32::INFINITY)),
        s.mul(size, tail),
    )
}

#[cfg(test)]
mod tests {
    use super::super::{Isa, dispatch};
    use super::*;

    /// By its series of positive terms.
    fn exact_erf(x: f64) -> f64 {
        let terms = (1..400).scan(x, |term, n| {
            Some(std::mem::replace(
                term,
                *term * 2.0 * x * x / f64::from(2 * n + 1),
            ))
        });
        if x.abs() > 6.0 {
            x.signum()
        } else {
            std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() * terms.sum::<f64>()
        }
    }

    #[test]
    fn errors_are_within_the_stated_bound_on_every_instruction_set() {
        let sweep = (-3000..3000).map(|at| (at as f32 / 680.0).powi(3));
        let ends = [
            f32::MIN,
            f32::MAX,
            f32::NEG_INFINITY,
            f32::INFINITY,
            f32::NAN,
            88.7,
            88.8,
        ];
        for x in sweep.chain(ends) {
            let wide = f64::from(x);
            let exact = [
                wide.exp(),
                1.0 / (1.0 + (-wide).exp()),
                wide.tanh(),
                exact_erf(wide),
            ];
            for isa in Isa::available() {
                let (ours, expected) = (
                    dispatch!(isa, s => s.largest(gelu(s, s.splat(x)))),
                    0.5 * wide * (1.0 + exact_erf(wide / 2f64.sqrt())),
                );
                assert!(
                    !x.is_finite()
                        || (f64::from(ours) - expected).abs() <= 2e-7 * (1.0 + expected.abs()),
                    "{isa:?} at {x}: {ours}"
                );
                let ours = dispatch!(isa, s => {
                    let x = s.splat(x);
                    [s.largest(exp(s, x)), s.largest(sigmoid(s, x)), s.largest(tanh(s, x)), s.largest(erf(s, x))]
                });
                for (ours, exact) in ours.into_iter().zip(exact) {
                    let close = (f64::from(ours) - exact).abs() <= 5e-7 * exact.abs() + 2e-38;
                    assert!(
                        close || ours == exact as f32 || (ours.is_nan() && x.is_nan()),
                        "{isa:?} at {x}: {ours}, not {exact}"
                    );
                }
            }
        }
    }
}
