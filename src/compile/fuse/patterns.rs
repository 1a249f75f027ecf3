//! Functions that exporters write out as several operators.

use std::f32::consts::FRAC_1_SQRT_2;

use super::{Fuser, operands};
use crate::formula::{Arithmetic, Fold, Function};
use crate::ir::{Op, Result, Standardize, Step, Value};

/// Whether two constants differ by no more than how they were rounded, perhaps to half precision.
fn is_near(value: f32, exact: f32) -> bool {
    let rounded = [
        exact,
        half::f16::from_f32(exact).to_f32(),
        half::f16::from_f32(exact.recip()).to_f32().recip(),
    ];
    rounded
        .iter()
        .any(|rounded| (value - rounded).abs() <= 2.0 * f32::EPSILON * exact)
}

impl Fuser<'_> {
    /// The function and its argument, if `value` is a function of one tensor.
    pub(super) fn function(&self, value: Value) -> Option<(Function, Value)> {
        match self.producer(value)? {
            Step {
                op: Op::Unary(function),
                inputs,
                ..
            } => Some((*function, inputs[0])),
            _ => None,
        }
    }

    /// `x` and a factor, if `value` is `x * factor` or else `x` itself.
    fn unscaled(&self, value: Value) -> (Value, f32) {
        self.producer(value)
            .and_then(|step| self.scaling(step))
            .unwrap_or((value, 1.0))
    }

    /// `x`, if `value` is `1 + erf(x / √2)`.
    fn shifted_erf(&self, value: Value) -> Option<Value> {
        let (erf, shift) = self.with_scalar(self.producer(value)?, Arithmetic::Add)?;
        let (function, argument) = self.function(erf)?;
        let (x, factor) = self.unscaled(argument);
        (function == Function::Erf && shift == 1.0 && is_near(factor, FRAC_1_SQRT_2)).then_some(x)
    }

    /// `x`, if `factor` times the product in `step` is GELU, wherever its half is applied.
    fn gelu(&self, step: &Step, factor: f32) -> Option<Value> {
        operands(step, Arithmetic::Mul).find_map(|[linear, gate]| {
            let (gate, gate_factor) = self.unscaled(gate);
            let x = self.shifted_erf(gate)?;
            let (linear, linear_factor) = if linear == x {
                (x, 1.0)
            } else {
                self.unscaled(linear)
            };
            (linear == x && factor * gate_factor * linear_factor == 0.5).then_some(x)
        })
    }

    /// `x` and the first of the last axes that `value` averages it over.
    fn row_mean(&self, value: Value) -> Option<(Value, usize)> {
        match self.producer(value)? {
            Step {
                op: Op::Reduce(Fold::Mean, axes),
                inputs,
                ..
            } if axes.end == self.flow.rank(value) => Some((inputs[0], axes.start)),
            _ => None,
        }
    }

    /// Whether `value` is the square of `x`.
    fn is_square(&self, value: Value, x: Value) -> bool {
        self.function(value) == Some((Function::Power(2.0), x))
            || self
                .producer(value)
                .is_some_and(|step| operands(step, Arithmetic::Mul).any(|pair| pair == [x, x]))
    }

    /// `x`, if `value` is `1 / x`.
    fn inverted(&self, value: Value) -> Option<Value> {
        let quotient = || {
            operands(self.producer(value)?, Arithmetic::Div)
                .find(|&[one, _]| self.flow.known_scalar(one) == Some(1.0))
                .map(|[_, x]| x)
        };
        self.function(value)
            .filter(|(function, _)| *function == Function::Reciprocal)
            .map(|(_, x)| x)
            .or_else(quotient)
    }

    /// `offsets / sqrt(mean(offsets²) + epsilon)` along the last axes, where they may be `x - mean(x)`.
    fn standardized(&self, step: &Step, [offsets, deviation]: [Value; 2]) -> Option<Step> {
        let (root, padded) = self.function(deviation)?;
        let (variance, epsilon) = self.with_scalar(self.producer(padded)?, Arithmetic::Add)?;
        let (squares, first_axis) = self.row_mean(variance)?;
        let centred = self
            .producer(offsets)
            .and_then(|step| operands(step, Arithmetic::Sub).next());
        let centred = centred
            .filter(|&[x, mean]| self.row_mean(mean) == Some((x, first_axis)))
            .map(|[x, _]| x);
        let op = Op::Standardize(Standardize {
            first_axis,
            epsilon,
            centres: centred.is_some(),
        });
        let fits = root == Function::Sqrt
            && self.is_square(squares, offsets)
            && self.flow.ty(offsets) == self.flow.ty(step.outputs[0]);
        fits.then(|| step.replaced(op, &[centred.unwrap_or(offsets)]))
    }
}

/// GELU, SiLU and hard swish.
pub(super) fn activation(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let halved = || {
        let (product, factor) = fuser.scaling(step)?;
        fuser.gelu(fuser.producer(product)?, factor)
    };
    let gelu = fuser
        .gelu(step, 1.0)
        .or_else(halved)
        .map(|x| (Function::Gelu, x));
    let gated =
        operands(step, Arithmetic::Mul).find_map(|[x, gate]| match fuser.function(gate)? {
            (_, argument) if argument != x => None,
            (Function::Sigmoid, _) => Some((Function::Swish(1.0), x)),
            (Function::HardSigmoid { alpha, beta: 0.5 }, _) if is_near(alpha, 1.0 / 6.0) => {
                Some((Function::HardSwish, x))
            }
            _ => None,
        });
    Ok(gelu
        .or(gated)
        .map(|(function, x)| step.replaced(Op::Unary(function), &[x])))
}

/// Layer and RMS normalisation, up to the gain.
pub(super) fn standardize(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let products = operands(step, Arithmetic::Mul)
        .filter_map(|[offsets, factor]| Some([offsets, fuser.inverted(factor)?]));
    Ok(operands(step, Arithmetic::Div)
        .chain(products)
        .find_map(|pair| fuser.standardized(step, pair)))
}

/// The gain of such a normalisation, and then its bias.
pub(super) fn gain_and_bias(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let gains = operands(step, Arithmetic::Mul).map(|pair| (pair, 1));
    let biases = operands(step, Arithmetic::Add).map(|pair| (pair, 2));
    Ok(gains.chain(biases).find_map(|([value, row], position)| {
        match fuser.sole_producer(value)? {
            Step {
                op: Op::Standardize(op),
                inputs,
                ..
            } if inputs.len() == position
                && fuser.flow.dims(row)[..] == fuser.flow.dims(value)[op.first_axis..] =>
            {
                Some(step.replaced(Op::Standardize(*op), &[&inputs[..], &[row]].concat()))
            }
            _ => None,
        }
    }))
}
