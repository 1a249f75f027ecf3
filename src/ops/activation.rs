//! Activations and other functions of one tensor.

use super::check;
use super::definition::Accepts::{Any, Text};
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::formula::{Function, Rule};
use crate::ir::{Builder, Fault, Result, Value, invalid};
use crate::tensor::ElementType::F32;

/// A definition from its float attributes, their defaults, and the function that they make.
macro_rules! function {
    ($name:ident) => {
        function!($name() => Function::$name)
    };
    ($name:ident($($key:ident = $default:expr),*) => $function:expr) => {
        define(stringify!($name), 1, &[$(Any(stringify!($key))),*], |b, site| {
            $(let $key = site.float(stringify!($key))?.unwrap_or($default);)*
            one(b.unary($function, site.input(0)?))
        })
    };
}

pub(super) const DEFINITIONS: &[Definition] = &[
    function!(Neg),
    function!(Abs),
    function!(Sqrt),
    function!(Reciprocal),
    function!(Exp),
    function!(Expm1),
    function!(Log),
    function!(Log1p),
    function!(Erf),
    function!(Tanh),
    function!(Sigmoid),
    function!(HardSwish),
    function!(Softplus),
    function!(Softsign),
    function!(Mish),
    function!(Sign),
    function!(Floor),
    function!(Ceil),
    function!(Round),
    function!(Sin),
    function!(Cos),
    function!(Tan),
    function!(Asin),
    function!(Acos),
    function!(Atan),
    function!(Sinh),
    function!(Cosh),
    function!(Asinh),
    function!(Acosh),
    function!(Atanh),
    function!(Swish(alpha = 1.0) => Function::Swish(alpha)),
    function!(LeakyRelu(alpha = 0.01) => Function::LeakyRelu(alpha)),
    function!(ThresholdedRelu(alpha = 1.0) => Function::ThresholdedRelu(alpha)),
    function!(HardSigmoid(alpha = 0.2, beta = 0.5) => Function::HardSigmoid { alpha, beta }),
    function!(Shrink(bias = 0.0, lambd = 0.5) => Function::Shrink { bias, lambda: lambd }),
    function!(Elu(alpha = 1.0) => elu(1.0, alpha, 1.0)),
    function!(Celu(alpha = 1.0) => elu(1.0, alpha, 1.0 / alpha)),
    function!(Selu(alpha = 1.673_263_2, gamma = 1.050_701) => elu(gamma, gamma * alpha, 1.0)),
    define(
        "Gelu",
        1,
        &[Text("approximate", &["none", "tanh"])],
        |b, site| {
            let function = match site.text("approximate")? {
                Some("tanh") => Function::GeluTanh,
                _ => Function::Gelu,
            };
            one(b.unary(function, site.input(0)?))
        },
    ),
    define("Relu", 1, &[], |b, site| match site.input(0)? {
        x if b.element(x) == F32 => one(b.clamp(x, 0.0, f32::INFINITY)),
        x => one(b.combine_with(Rule::Max, x, 0.0)),
    }),
    define("Clip", 3, &[Any("min"), Any("max")], |b, site| {
        one(clip(b, site))
    }),
    define("PRelu", 2, &[], |b, site| {
        let (x, slope) = (site.input(0)?, site.input(1)?);
        let leaked = b.multiply(x, slope)?;
        if !b.fits_within(slope, &b.dims(x))? {
            return Err(invalid!(
                "slope {} does not fit {}",
                b.show(slope),
                b.show(x)
            ));
        }
        let positive = b.combine_with(Rule::Greater, x, 0.0)?;
        one(b.select(positive, x, leaked))
    }),
];

fn elu(gain: f32, floor: f32, rate: f32) -> Function {
    Function::Elu { gain, floor, rate }
}

fn clip(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let mut x = site.input(0)?;
    let mut bounds = [site.float("min")?, site.float("max")?];
    if bounds != [None; 2] {
        check::float(b, site, 0)?;
        if site.inputs.len() > 1 {
            return Err(invalid!("its bounds are both attributes and inputs"));
        }
    }
    let (inputs, is_float) = ([site.optional(1), site.optional(2)], b.element(x) == F32);
    let mut known = is_float;
    for (bound, input) in bounds.iter_mut().zip(inputs) {
        match input
            .filter(|_| is_float)
            .map(|input| b.floats(input, "bound"))
        {
            Some(Ok(values)) => *bound = Some(check::single(&values, "bound")?),
            Some(Err(Fault::Unsupported(_))) => known = false,
            Some(Err(fault)) => return Err(fault),
            None => {}
        }
    }
    if known {
        // A missing bound is the largest finite number, which an infinity is clipped to.
        return b.clamp(
            x,
            bounds[0].unwrap_or(f32::MIN),
            bounds[1].unwrap_or(f32::MAX),
        );
    }
    for (rule, input) in [Rule::Max, Rule::Min].into_iter().zip(inputs) {
        if let Some(bound) = input {
            let bound = b.reshape(bound, &[])?;
            x = b.combine(rule, x, bound)?;
        }
    }
    Ok(x)
}
