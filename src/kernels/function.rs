//! Functions of one `f32` and their derivatives, a block at a time.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::sweep::Input::{self, Apart, InOutput};
use super::sweep::{BLOCK, by_vector};
use super::vector::{Isa, Simd, math};
use crate::formula::Function;

/// The square root of 2/π.
const ROOT_2_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f32 = 0.044_715;

/// For functions that call the C library, where vector instructions would only add code.
#[inline(never)]
fn each(output: &mut [f32], input: Input<'_, f32>, f: &dyn Fn(f32) -> f32) {
    input.load(output, 0);
    output.iter_mut().for_each(|x| *x = f(*x));
}

#[inline(always)]
fn gelu_by_tanh<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let [linear, cubic] = [ROOT_2_OVER_PI, ROOT_2_OVER_PI * GELU_CUBIC];
    let inner = s.mul(x, s.mul_add(s.mul(x, x), s.splat(cubic), s.splat(linear)));
    let half = s.mul(x, s.splat(0.5));
    s.mul_add(half, math::tanh(s, inner), half)
}

fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

fn sign(x: f32) -> f32 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

/// `y = function(x)`.
pub(crate) fn apply(isa: Isa, function: Function, y: &mut [f32], x: Input<'_, f32>) {
    match function {
        Function::Neg => isa.map(y, x, |x| -x),
        Function::Abs => isa.map(y, x, f32::abs),
        Function::Sqrt | Function::NormRoot | Function::Power(0.5) => isa.map(y, x, f32::sqrt),
        Function::Reciprocal | Function::Power(-1.0) => isa.map(y, x, f32::recip),
        Function::Power(1.0) => x.load(y, 0),
        Function::Power(2.0) => isa.map(y, x, |x| x * x),
        Function::Power(3.0) => isa.map(y, x, |x| x * x * x),
        Function::Power(exponent) => each(y, x, &|x| x.powf(exponent)),
        Function::Exp => by_vector!(isa, y, x, |s, x| math::exp(s, x)),
        Function::Expm1 => each(y, x, &f32::exp_m1),
        Function::Log => each(y, x, &f32::ln),
        Function::Log1p => each(y, x, &f32::ln_1p),
        Function::Erf => by_vector!(isa, y, x, |s, x| math::erf(s, x)),
        Function::Tanh => by_vector!(isa, y, x, |s, x| math::tanh(s, x)),
        Function::Sigmoid => by_vector!(isa, y, x, |s, x| math::sigmoid(s, x)),
        Function::Swish(alpha) => by_vector!(isa, y, x, |s, x| s
            .mul(x, math::sigmoid(s, s.mul(x, s.splat(alpha))))),
        Function::Gelu => by_vector!(isa, y, x, |s, x| math::gelu(s, x)),
        Function::GeluTanh => by_vector!(isa, y, x, |s, x| gelu_by_tanh(s, x)),
        Function::HardSigmoid { alpha, beta } => {
            isa.map(y, x, move |x| (alpha * x + beta).clamp(0.0, 1.0));
        }
        Function::HardSwish => isa.map(y, x, |x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)),
        Function::LeakyRelu(alpha) => isa.map(y, x, move |x| if x < 0.0 { alpha * x } else { x }),
        Function::ThresholdedRelu(alpha) => each(y, x, &|x| if x > alpha { x } else { 0.0 }),
        Function::Elu { gain, floor, rate } => each(y, x, &|x| {
            if x > 0.0 {
                gain * x
            } else {
                floor * (rate * x).exp_m1()
            }
        }),
        Function::Shrink { bias, lambda } => each(y, x, &|x| match x {
            _ if x < -lambda => x + bias,
            _ if x > lambda => x - bias,
            _ => 0.0,
        }),
        Function::Softplus => each(y, x, &softplus),
        Function::Softsign => each(y, x, &|x| x / (1.0 + x.abs())),
        Function::Mish => each(y, x, &|x| x * softplus(x).tanh()),
        Function::Sign => each(y, x, &sign),
        Function::Floor => each(y, x, &f32::floor),
        Function::Ceil => each(y, x, &f32::ceil),
        Function::Round => each(y, x, &f32::round_ties_even),
        Function::Sin => each(y, x, &f32::sin),
        Function::Cos => each(y, x, &f32::cos),
        Function::Tan => each(y, x, &f32::tan),
        Function::Asin => each(y, x, &f32::asin),
        Function::Acos => each(y, x, &f32::acos),
        Function::Atan => each(y, x, &f32::atan),
        Function::Sinh => each(y, x, &f32::sinh),
        Function::Cosh => each(y, x, &f32::cosh),
        Function::Asinh => each(y, x, &f32::asinh),
        Function::Acosh => each(y, x, &f32::acosh),
        Function::Atanh => each(y, x, &f32::atanh),
    }
}

/// The derivative at each of up to [`BLOCK`] elements, given the input or the
/// [output](Function::keeps_output).
pub(crate) fn slopes(isa: Isa, function: Function, d: &mut [f32], values: &[f32]) {
    let kept = Apart(values);
    match function {
        Function::Neg => d.fill(-1.0),
        Function::Sign
        | Function::Floor
        | Function::Ceil
        | Function::Round
        | Function::Power(0.0) => d.fill(0.0),
        Function::Abs => each(d, kept, &sign),
        Function::Sqrt => isa.map(d, kept, |y| 0.5 / y),
        Function::NormRoot => each(d, kept, &|y| if y == 0.0 { 0.0 } else { 0.5 / y }),
        Function::Reciprocal => isa.map(d, kept, |y| -y * y),
        Function::Power(exponent) => {
            apply(isa, Function::Power(exponent - 1.0), d, kept);
            isa.map(d, InOutput, move |power| exponent * power);
        }
        Function::Exp => kept.load(d, 0),
        Function::Expm1 => apply(isa, Function::Exp, d, kept),
        Function::Log => apply(isa, Function::Reciprocal, d, kept),
        Function::Log1p => each(d, kept, &|x| 1.0 / (1.0 + x)),
        Function::Erf => {
            isa.map(d, kept, |x| -x * x);
            apply(isa, Function::Exp, d, InOutput);
            isa.map(d, InOutput, |bell| FRAC_2_SQRT_PI * bell);
        }
        Function::Tanh => isa.map(d, kept, |y| 1.0 - y * y),
        Function::Sigmoid => isa.map(d, kept, |y| y * (1.0 - y)),
        Function::Swish(alpha) => {
            isa.map(d, kept, move |x| alpha * x);
            apply(isa, Function::Sigmoid, d, InOutput);
            isa.zip(d, InOutput, values, move |s, x| {
                s * (1.0 + alpha * x * (1.0 - s))
            });
        }
        Function::Gelu => {
            let erf = &mut [0.0; BLOCK][..d.len()];
            isa.map(erf, kept, |x| x * FRAC_1_SQRT_2);
            isa.map(d, Apart(erf), |z| -z * z);
            apply(isa, Function::Erf, erf, InOutput);
            apply(isa, Function::Exp, d, InOutput);
            isa.zip(d, InOutput, values, |bell, x| ROOT_2_OVER_PI * x * bell);
            isa.zip(d, InOutput, erf, |rise, erf| 0.5 * (1.0 + erf + rise));
        }
        Function::GeluTanh => {
            isa.map(d, kept, |x| ROOT_2_OVER_PI * (x + GELU_CUBIC * x * x * x));
            apply(isa, Function::Tanh, d, InOutput);
            isa.zip(d, InOutput, values, |t, x| {
                let inner = ROOT_2_OVER_PI * (1.0 + 3.0 * GELU_CUBIC * x * x);
                0.5 * (1.0 + t + x * (1.0 - t * t) * inner)
            });
        }
        Function::HardSigmoid { alpha, .. } => {
            isa.map(
                d,
                kept,
                move |y| if (y > 0.0) & (y < 1.0) { alpha } else { 0.0 },
            );
        }
        Function::HardSwish => isa.map(d, kept, |x| {
            let rising = if x < 3.0 { x * (1.0 / 3.0) + 0.5 } else { 1.0 };
            if x <= -3.0 { 0.0 } else { rising }
        }),
        Function::LeakyRelu(alpha) => isa.map(d, kept, move |x| if x > 0.0 { 1.0 } else { alpha }),
        Function::ThresholdedRelu(alpha) => each(d, kept, &|x| f32::from(x > alpha)),
        Function::Elu { gain, floor, rate } => each(d, kept, &|x| {
            if x > 0.0 {
                gain
            } else {
                floor * rate * (rate * x).exp()
            }
        }),
        Function::Shrink { lambda, .. } => each(d, kept, &|x| f32::from(x.abs() > lambda)),
        Function::Softplus => apply(isa, Function::Sigmoid, d, kept),
        Function::Softsign => each(d, kept, &|x| (1.0 + x.abs()).powi(-2)),
        Function::Mish => each(d, kept, &|x| {
            let t = softplus(x).tanh();
            t + x * sigmoid(x) * (1.0 - t * t)
        }),
        Function::Sin => apply(isa, Function::Cos, d, kept),
        Function::Cos => each(d, kept, &|x| -x.sin()),
        Function::Tan => each(d, kept, &|x| x.cos().powi(-2)),
        Function::Asin => each(d, kept, &|x| 1.0 / (1.0 - x * x).sqrt()),
        Function::Acos => each(d, kept, &|x| -1.0 / (1.0 - x * x).sqrt()),
        Function::Atan => each(d, kept, &|x| 1.0 / (1.0 + x * x)),
        Function::Sinh => apply(isa, Function::Cosh, d, kept),
        Function::Cosh => apply(isa, Function::Sinh, d, kept),
        Function::Asinh => each(d, kept, &|x| 1.0 / x.hypot(1.0)),
        Function::Acosh => each(d, kept, &|x| 1.0 / (x * x - 1.0).sqrt()),
        Function::Atanh => each(d, kept, &|x| 1.0 / (1.0 - x * x)),
    }
}
