//! Functions that exporters write out as several operators.

use std::f32::consts::FRAC_1_SQRT_2;

use smallvec::smallvec;

use super::{Fuser, op_of, operands, replace};
use crate::ops::elementwise::{Arithmetic, Function, Unary};
use crate::ops::norm::Standardize;
use crate::ops::reduce::{Kind, Reduce};
use crate::ops::{Result, Step, Value};

/// Whether two constants differ by no more than how they were rounded.
fn is_near(value: f32, exact: f32) -> bool {
    (value - exact).abs() <= 2.0 * f32::EPSILON * exact
}

impl Fuser<'_> {
    /// The function and its argument, if `value` is a function of one tensor.
    fn function(&self, value: Value) -> Option<(Function, Value)> {
        let step = self.producer(value)?;
        Some((op_of::<Unary>(step)?.function, step.inputs[0]))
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
        let step = self.producer(value).filter(|step| is_mean(step))?;
        let (whole, means) = (self.flow.dims(step.inputs[0]), self.flow.dims(value));
        let axis = whole
            .iter()
            .zip(&means)
            .position(|(whole, means)| whole != means)?;
        means[axis..]
            .iter()
            .all(|&len| len == 1)
            .then_some((step.inputs[0], axis))
    }

    /// Whether `value` is the square of `x`.
    fn is_square(&self, value: Value, x: Value) -> bool {
        self.function(value) == Some((Function::Power(2.0), x))
            || self
                .producer(value)
                .is_some_and(|step| operands(step, Arithmetic::Mul).any(|pair| pair == [x, x]))
    }

    /// `(x - mean) / sqrt(variance + epsilon)` along the last axes.
    fn standardized(&self, step: &Step) -> Option<Step> {
        let [offsets, deviation] = operands(step, Arithmetic::Div).next()?;
        let [x, mean] = operands(self.producer(offsets)?, Arithmetic::Sub).next()?;
        let (root, padded) = self.function(deviation)?;
        let (variance, epsilon) = self.with_scalar(self.producer(padded)?, Arithmetic::Add)?;
        let (squares, axis) = self.row_mean(variance)?;
        (root == Function::Sqrt
            && self.is_square(squares, offsets)
            && self.row_mean(mean)? == (x, axis))
            .then(|| {
                replace(
                    step,
                    Standardize::new(self.flow, x, axis, epsilon),
                    smallvec![x],
                )
            })
    }
}

fn is_mean(step: &Step) -> bool {
    op_of::<Reduce>(step).is_some_and(|op| op.kind == Kind::Mean)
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
        .map(|(function, x)| replace(step, Unary::new(function), smallvec![x])))
}

/// Layer normalisation, up to its gain.
pub(super) fn standardize(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    Ok(fuser.standardized(step))
}

/// The gain of layer normalisation, and then its bias.
pub(super) fn gain_and_bias(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let gains = operands(step, Arithmetic::Mul).map(|pair| (pair, 1));
    let biases = operands(step, Arithmetic::Add).map(|pair| (pair, 2));
    Ok(gains.chain(biases).find_map(|([value, row], position)| {
        let producer = fuser.sole_producer(value)?;
        let op = *op_of::<Standardize>(producer)?;
        let spans_row = fuser.flow.dims(row)[..] == fuser.flow.dims(value)[op.first_axis..];
        let inputs = producer.inputs.iter().copied().chain([row]).collect();
        (spans_row && producer.inputs.len() == position).then(|| replace(step, op, inputs))
    }))
}
