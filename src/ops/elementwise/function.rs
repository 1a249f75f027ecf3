//! Functions of one `f32` and their derivatives, a block at a time.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rten_simd::SimdUnaryOp;
use rten_vecmath as vector;

use crate::ops::sweep::{BLOCK, load, map, zip};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Neg,
    Abs,
    Sqrt,
    /// The square root that ends a norm, whose slope at zero is zero.
    NormRoot,
    Reciprocal,
    Power(f32),
    Exp,
    Expm1,
    Log,
    Log1p,
    Erf,
    Tanh,
    Sigmoid,
    /// `x * sigmoid(alpha * x)`; SiLU when `alpha` is one.
    Swish(f32),
    Gelu,
    /// GELU by its approximation with `tanh`.
    GeluTanh,
    HardSigmoid {
        alpha: f32,
        beta: f32,
    },
    HardSwish,
    LeakyRelu(f32),
    ThresholdedRelu(f32),
    /// `gain * x` above zero, else `floor * (exp(rate * x) - 1)`: ELU, SELU and CELU.
    Elu {
        gain: f32,
        floor: f32,
        rate: f32,
    },
    Shrink {
        bias: f32,
        lambda: f32,
    },
    Softplus,
    Softsign,
    Mish,
    Sign,
    Floor,
    Ceil,
    Round,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
}

/// The square root of 2/π.
const ROOT_2_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f32 = 0.044_715;

/// For functions that call the C library, where vector instructions would only add code.
#[inline(never)]
fn each(output: &mut [f32], input: &[f32], f: &dyn Fn(f32) -> f32) {
    load(output, input, 0);
    output.iter_mut().for_each(|x| *x = f(*x));
}

fn by_vector(output: &mut [f32], input: &[f32], f: impl SimdUnaryOp<f32>) {
    load(output, input, 0);
    f.map_mut(output);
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

impl Function {
    /// Whether the derivative is computed from the output, which lets the input be overwritten.
    pub(super) fn keeps_output(self) -> bool {
        match self {
            Self::Sqrt | Self::NormRoot | Self::Reciprocal | Self::Exp => true,
            Self::Tanh | Self::Sigmoid | Self::HardSigmoid { .. } => true,
            Self::LeakyRelu(alpha) => alpha >= 0.0,
            _ => false,
        }
    }

    /// `y = self(x)`, where an empty `x` stands for `y`.
    pub(crate) fn apply(self, y: &mut [f32], x: &[f32]) {
        match self {
            Self::Neg => map(y, x, |x| -x),
            Self::Abs => map(y, x, f32::abs),
            Self::Sqrt | Self::NormRoot | Self::Power(0.5) => map(y, x, f32::sqrt),
            Self::Reciprocal | Self::Power(-1.0) => map(y, x, f32::recip),
            Self::Power(1.0) => load(y, x, 0),
            Self::Power(2.0) => map(y, x, |x| x * x),
            Self::Power(3.0) => map(y, x, |x| x * x * x),
            Self::Power(exponent) => each(y, x, &|x| x.powf(exponent)),
            Self::Exp => by_vector(y, x, vector::Exp {}),
            Self::Expm1 => each(y, x, &f32::exp_m1),
            Self::Log => each(y, x, &f32::ln),
            Self::Log1p => each(y, x, &f32::ln_1p),
            Self::Erf => by_vector(y, x, vector::Erf {}),
            Self::Tanh => by_vector(y, x, vector::Tanh {}),
            Self::Sigmoid => by_vector(y, x, vector::Sigmoid {}),
            Self::Swish(alpha) => by_vector(y, x, vector::Swish { alpha }),
            Self::Gelu => by_vector(y, x, vector::Gelu {}),
            Self::GeluTanh => by_vector(y, x, vector::ApproxGelu {}),
            Self::HardSigmoid { alpha, beta } => {
                map(y, x, move |x| (alpha * x + beta).clamp(0.0, 1.0));
            }
            Self::HardSwish => map(y, x, |x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)),
            Self::LeakyRelu(alpha) => map(y, x, move |x| if x < 0.0 { alpha * x } else { x }),
            Self::ThresholdedRelu(alpha) => each(y, x, &|x| if x > alpha { x } else { 0.0 }),
            Self::Elu { gain, floor, rate } => each(y, x, &|x| {
                if x > 0.0 {
                    gain * x
                } else {
                    floor * (rate * x).exp_m1()
                }
            }),
            Self::Shrink { bias, lambda } => each(y, x, &|x| match x {
                _ if x < -lambda => x + bias,
                _ if x > lambda => x - bias,
                _ => 0.0,
            }),
            Self::Softplus => each(y, x, &softplus),
            Self::Softsign => each(y, x, &|x| x / (1.0 + x.abs())),
            Self::Mish => each(y, x, &|x| x * softplus(x).tanh()),
            Self::Sign => each(y, x, &sign),
            Self::Floor => each(y, x, &f32::floor),
            Self::Ceil => each(y, x, &f32::ceil),
            Self::Round => each(y, x, &f32::round_ties_even),
            Self::Sin => each(y, x, &f32::sin),
            Self::Cos => each(y, x, &f32::cos),
            Self::Tan => each(y, x, &f32::tan),
            Self::Asin => each(y, x, &f32::asin),
            Self::Acos => each(y, x, &f32::acos),
            Self::Atan => each(y, x, &f32::atan),
            Self::Sinh => each(y, x, &f32::sinh),
            Self::Cosh => each(y, x, &f32::cosh),
            Self::Asinh => each(y, x, &f32::asinh),
            Self::Acosh => each(y, x, &f32::acosh),
            Self::Atanh => each(y, x, &f32::atanh),
        }
    }

    /// The derivative at each of up to [`BLOCK`] elements, given the input or the
    /// [output](Self::keeps_output).
    pub(super) fn slopes(self, d: &mut [f32], kept: &[f32]) {
        match self {
            Self::Neg => d.fill(-1.0),
            Self::Sign | Self::Floor | Self::Ceil | Self::Round | Self::Power(0.0) => d.fill(0.0),
            Self::Abs => each(d, kept, &sign),
            Self::Sqrt => map(d, kept, |y| 0.5 / y),
            Self::NormRoot => each(d, kept, &|y| if y == 0.0 { 0.0 } else { 0.5 / y }),
            Self::Reciprocal => map(d, kept, |y| -y * y),
            Self::Power(exponent) => {
                Self::Power(exponent - 1.0).apply(d, kept);
                map(d, &[], move |power| exponent * power);
            }
            Self::Exp => load(d, kept, 0),
            Self::Expm1 => Self::Exp.apply(d, kept),
            Self::Log => Self::Reciprocal.apply(d, kept),
            Self::Log1p => each(d, kept, &|x| 1.0 / (1.0 + x)),
            Self::Erf => {
                map(d, kept, |x| -x * x);
                Self::Exp.apply(d, &[]);
                map(d, &[], |bell| FRAC_2_SQRT_PI * bell);
            }
            Self::Tanh => map(d, kept, |y| 1.0 - y * y),
            Self::Sigmoid => map(d, kept, |y| y * (1.0 - y)),
            Self::Swish(alpha) => {
                map(d, kept, move |x| alpha * x);
                Self::Sigmoid.apply(d, &[]);
                zip(d, &[], kept, move |s, x| s * (1.0 + alpha * x * (1.0 - s)));
            }
            Self::Gelu => {
                let erf = &mut [0.0; BLOCK][..d.len()];
                map(erf, kept, |x| x * FRAC_1_SQRT_2);
                map(d, erf, |z| -z * z);
                Self::Erf.apply(erf, &[]);
                Self::Exp.apply(d, &[]);
                zip(d, &[], kept, |bell, x| ROOT_2_OVER_PI * x * bell);
                zip(d, &[], erf, |rise, erf| 0.5 * (1.0 + erf + rise));
            }
            Self::GeluTanh => {
                map(d, kept, |x| ROOT_2_OVER_PI * (x + GELU_CUBIC * x * x * x));
                Self::Tanh.apply(d, &[]);
                zip(d, &[], kept, |t, x| {
                    let inner = ROOT_2_OVER_PI * (1.0 + 3.0 * GELU_CUBIC * x * x);
                    0.5 * (1.0 + t + x * (1.0 - t * t) * inner)
                });
            }
            Self::HardSigmoid { alpha, .. } => {
                map(
                    d,
                    kept,
                    move |y| if (y > 0.0) & (y < 1.0) { alpha } else { 0.0 },
                );
            }
            Self::HardSwish => map(d, kept, |x| {
                let rising = if x < 3.0 { x * (1.0 / 3.0) + 0.5 } else { 1.0 };
                if x <= -3.0 { 0.0 } else { rising }
            }),
            Self::LeakyRelu(alpha) => map(d, kept, move |x| if x > 0.0 { 1.0 } else { alpha }),
            Self::ThresholdedRelu(alpha) => each(d, kept, &|x| f32::from(x > alpha)),
            Self::Elu { gain, floor, rate } => each(d, kept, &|x| {
                if x > 0.0 {
                    gain
                } else {
                    floor * rate * (rate * x).exp()
                }
            }),
            Self::Shrink { lambda, .. } => each(d, kept, &|x| f32::from(x.abs() > lambda)),
            Self::Softplus => Self::Sigmoid.apply(d, kept),
            Self::Softsign => each(d, kept, &|x| (1.0 + x.abs()).powi(-2)),
            Self::Mish => each(d, kept, &|x| {
                let t = softplus(x).tanh();
                t + x * sigmoid(x) * (1.0 - t * t)
            }),
            Self::Sin => Self::Cos.apply(d, kept),
            Self::Cos => each(d, kept, &|x| -x.sin()),
            Self::Tan => each(d, kept, &|x| x.cos().powi(-2)),
            Self::Asin => each(d, kept, &|x| 1.0 / (1.0 - x * x).sqrt()),
            Self::Acos => each(d, kept, &|x| -1.0 / (1.0 - x * x).sqrt()),
            Self::Atan => each(d, kept, &|x| 1.0 / (1.0 + x * x)),
            Self::Sinh => Self::Cosh.apply(d, kept),
            Self::Cosh => Self::Sinh.apply(d, kept),
            Self::Asinh => each(d, kept, &|x| 1.0 / x.hypot(1.0)),
            Self::Acosh => each(d, kept, &|x| 1.0 / (x * x - 1.0).sqrt()),
            Self::Atanh => each(d, kept, &|x| 1.0 / (1.0 - x * x)),
        }
    }
}
