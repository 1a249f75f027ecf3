//! Activations and other functions of one tensor.

use smallvec::smallvec;

use super::{Function, Rule, combine, subtract};
use crate::ops::Accepts::{Any, Text};
use crate::ops::cast::{cast, is_integer, scalar};
use crate::ops::registry::{define, one};
use crate::ops::sweep::{BLOCK, each_row, overwrites, part, zip};
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Value, unsupported};
use crate::tensor::ElementType::F32;

/// A definition from its float attributes, their defaults, and the function that they make.
macro_rules! function {
    ($name:ident) => { function!($name() => Function::$name) };
    ($name:ident($($key:ident = $default:expr),*) => $function:expr) => {
        define(stringify!($name), 1, &[$(Any(stringify!($key))),*], |flow, site| {
            $(let $key = site.float(stringify!($key))?.unwrap_or($default);)*
            one(unary(flow, $function, site.input(0)?))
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
        |flow, site| {
            let function = match site.text("approximate")? {
                Some("tanh") => Function::GeluTanh,
                _ => Function::Gelu,
            };
            one(unary(flow, function, site.input(0)?))
        },
    ),
];

fn elu(gain: f32, floor: f32, rate: f32) -> Function {
    Function::Elu { gain, floor, rate }
}

pub(crate) fn unary(flow: &mut Flow, function: Function, x: Value) -> Result<Value> {
    let element = flow.element(x);
    if element == F32 {
        return flow.add(Unary::new(function), &[x], F32, &flow.dims(x));
    }
    let zero = scalar(flow, element, 0.0)?;
    match function {
        Function::Neg if is_integer(element) => subtract(flow, zero, x),
        Function::Abs if is_integer(element) => {
            let sign = unary(flow, Function::Sign, x)?;
            super::multiply(flow, x, sign)
        }
        Function::Sign if is_integer(element) => {
            let [above, below] = [Rule::Greater, Rule::Less].map(|rule| {
                let holds = combine(flow, rule, x, zero)?;
                cast(flow, holds, element)
            });
            subtract(flow, above?, below?)
        }
        _ => Err(unsupported!("its input has type {element}, not f32")),
    }
}

/// The function's name without its parameters.
fn name_of(function: Function) -> String {
    let described = format!("{function:?}");
    described
        .chars()
        .take_while(char::is_ascii_alphanumeric)
        .collect()
}

/// Roughly how many floats could be copied in the time that a function of one takes.
const COST: usize = 4;

#[derive(Debug)]
pub(crate) struct Unary {
    pub(crate) function: Function,
    name: String,
}

impl Unary {
    pub(crate) fn new(function: Function) -> Self {
        let name = name_of(function);
        Self { function, name }
    }
}

impl Op for Unary {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let input = io.input(0)?;
        each_row(io.output(0)?, BLOCK, COST, &|block, output| {
            self.function
                .apply(output, part(input, block * BLOCK, output.len()));
        });
        Ok(())
    }

    overwrites!(0);

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        Some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (function, seed) = (self.function, at.seed()?);
        let kept = match function {
            Function::Neg => return Ok(smallvec![Some(unary(flow, function, seed)?)]),
            _ if function.keeps_output() => at.outputs[0],
            _ => at.inputs[0],
        };
        let name = format!("{}Gradient", self.name);
        let op = UnaryGradient { function, name };
        Ok(smallvec![Some(flow.add(
            op,
            &[seed, kept],
            F32,
            &flow.dims(seed)
        )?)])
    }
}

#[derive(Debug)]
struct UnaryGradient {
    function: Function,
    name: String,
}

impl Op for UnaryGradient {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (seed, kept) = (io.input(0)?, io.input(1)?);
        each_row(io.output(0)?, BLOCK, COST, &|block, output| {
            let (first, length) = (block * BLOCK, output.len());
            let slopes = &mut [0.0; BLOCK][..length];
            self.function.slopes(slopes, part(kept, first, length));
            zip(output, part(seed, first, length), slopes, |seed, slope| {
                seed * slope
            });
        });
        Ok(())
    }

    overwrites!(0);
}
