//! What convolutions and matrix products absorb.

use std::sync::Arc;

use super::{Fuser, op_of, operands as operands_of, replace};
use crate::graph::Dims;
use crate::ops::accumulate::Accumulate;
use crate::ops::conv::Conv;
use crate::ops::dense::extras::{Accumulating, Extras};
use crate::ops::elementwise::{Arithmetic, Clamp, add, multiply};
use crate::ops::matmul::{Factors, MatMul};
use crate::ops::movement::Transpose;
use crate::ops::norm::ChannelAffine;
use crate::ops::pooling::MaxPool;
use crate::ops::view::reshape;
use crate::ops::{Flow, Result, Source, Step, Value};

/// A product that may take on more work.
struct Product {
    step: Step,
    kind: Kind,
    extras: Extras<Value>,
}

enum Kind {
    Conv(Conv),
    MatMul(Factors),
}

impl Product {
    fn of(step: &Step) -> Option<Self> {
        let (extras, kind) = if let Some(conv) = op_of::<Conv>(step) {
            (conv.extras.values(&step.inputs), Kind::Conv(conv.clone()))
        } else {
            let factors = op_of::<MatMul>(step)?.factors(&step.inputs);
            (factors.extras, Kind::MatMul(factors))
        };
        Some(Self {
            step: step.clone(),
            kind,
            extras,
        })
    }

    /// The product that `step` alone reads as `value`, if it has the shape of the step's result
    /// and has not been clamped.
    fn before(fuser: &Fuser<'_>, step: &Step, value: Value) -> Option<Self> {
        let result = step.outputs.iter().chain(&step.updates).next()?;
        let product = Self::of(fuser.sole_producer(value)?)?;
        (fuser.flow.ty(value) == fuser.flow.ty(*result) && product.extras.clamp.is_none())
            .then_some(product)
    }

    fn takes_residual(&self) -> bool {
        self.extras.residual.is_none()
            && !matches!(&self.kind, Kind::Conv(conv) if !conv.takes_residual())
    }

    /// The product as it now is, in place of `step`.
    fn replacing(self, flow: &Flow, step: &Step) -> Result<Option<Step>> {
        let fused = match self.kind {
            Kind::Conv(mut conv) => {
                let inputs;
                (conv.extras, inputs) = self
                    .extras
                    .after([self.step.inputs[0], self.step.inputs[1]]);
                replace(step, conv, inputs)
            }
            Kind::MatMul(factors) => {
                let (op, inputs, _) = Factors {
                    extras: self.extras,
                    ..factors
                }
                .lower(flow)?;
                replace(step, op, inputs)
            }
        };
        Ok(Some(Step {
            origin: self.step.origin,
            ..fused
        }))
    }
}

/// Transposed and scaled operands of a matrix product.
pub(super) fn operands(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let Some(mut factors) = op_of::<MatMul>(step).map(|op| op.factors(&step.inputs)) else {
        return Ok(None);
    };
    for operand in &mut factors.operands {
        while let Some(producer) = fuser.sole_producer(operand.value) {
            if let Some(transpose) = op_of::<Transpose>(producer) {
                let order: Dims = operand
                    .order
                    .iter()
                    .map(|&axis| transpose.order[axis])
                    .collect();
                // Packing is quick only if rows or columns are contiguous.
                if !order[order.len() - 2..].contains(&(order.len() - 1)) {
                    break;
                }
                (operand.value, operand.order) = (producer.inputs[0], order);
            } else if let Some((value, factor)) = fuser.scaling(producer)
                && (factors.alpha * factor).is_normal()
            {
                (operand.value, factors.alpha) = (value, factors.alpha * factor);
            } else {
                break;
            }
        }
    }
    let (op, inputs, _) = factors.lower(fuser.flow)?;
    Ok(Some(replace(step, op, inputs)))
}

/// A constant factor after a matrix product.
pub(super) fn scalar(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    if let Some((value, factor)) = fuser.scaling(step)
        && let Some(mut product) = Product::before(fuser, step, value)
        && product.step.inputs.len() == 2
        && let Kind::MatMul(factors) = &mut product.kind
        && (factors.alpha * factor).is_normal()
    {
        factors.alpha *= factor;
        return product.replacing(fuser.flow, step);
    }
    Ok(None)
}

/// A scale or shift for each channel after a convolution, such as frozen batch normalisation.
pub(super) fn channels(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let affine = op_of::<ChannelAffine>(step)
        .map(|_| (step.inputs[0], Some(step.inputs[1]), Some(step.inputs[2])));
    let by_channel = |&[value, vector]: &[Value; 2]| spans_one_axis(fuser.flow, vector, value, 1);
    let scales = operands_of(step, Arithmetic::Mul)
        .filter(by_channel)
        .map(|[x, scale]| (x, Some(scale), None));
    let shifts = operands_of(step, Arithmetic::Add)
        .filter(by_channel)
        .map(|[x, shift]| (x, None, Some(shift)));
    let found = affine.into_iter().chain(scales).chain(shifts).find_map(|(value, scale, shift)| {
        let product = Product::before(fuser, step, value)?;
        // The gradient of a scale is worked out once, from sums over all parts of a batch.
        let suits = matches!(&product.kind, Kind::Conv(conv) if conv.scales_result() || scale.is_none())
            && product.extras.residual.is_none()
            && fuser.varies(product.step.inputs[0])
            && !scale.iter().chain(&shift).chain(&product.step.inputs[1..]).any(|&value| fuser.varies(value));
        suits.then_some((product, scale, shift))
    });
    let Some((mut product, scale, shift)) = found else {
        return Ok(None);
    };
    let (flow, extras) = (&mut *fuser.flow, &mut product.extras);
    let vector = [flow.dims(step.outputs[0])[1]];
    // Exporters write a missing bias as zeros.
    extras.bias = extras.bias.filter(|&bias| !is_zero(flow, bias));
    if let Some(scale) = scale {
        let scale = reshape(flow, scale, &vector)?;
        extras.bias = extras
            .bias
            .map(|bias| multiply(flow, bias, scale))
            .transpose()?;
        extras.scale = Some(
            extras
                .scale
                .map_or(Ok(scale), |first| multiply(flow, first, scale))?,
        );
    }
    if let Some(shift) = shift {
        let shift = reshape(flow, shift, &vector)?;
        extras.bias = Some(
            extras
                .bias
                .map_or(Ok(shift), |bias| add(flow, bias, shift))?,
        );
    }
    product.replacing(flow, step)
}

fn is_zero(flow: &Flow, value: Value) -> bool {
    let Source::Constant(constant) = flow.source(value) else {
        return false;
    };
    constant
        .bytes()
        .is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0))
}

/// Whether `vector`, broadcast over `whole`, has a value for each position of `axis` and no more.
fn spans_one_axis(flow: &Flow, vector: Value, whole: Value, axis: usize) -> bool {
    let (vector, whole) = (flow.ty(vector), flow.ty(whole).dims());
    let len = whole.get(axis);
    len == Some(&vector.elements()) && len == vector.dims().iter().rev().nth(whole.len() - 1 - axis)
}

/// A bias for each column after a matrix product.
pub(super) fn column_bias(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    for [value, bias] in operands_of(step, Arithmetic::Add) {
        if let Some(mut product) = Product::before(fuser, step, value)
            && matches!(product.kind, Kind::MatMul(_))
            && product.step.inputs.len() == 2
            && spans_one_axis(fuser.flow, bias, value, fuser.flow.dims(value).len() - 1)
        {
            product.extras.bias = Some(bias);
            return product.replacing(fuser.flow, step);
        }
    }
    Ok(None)
}

/// The sum of a product and a tensor of its shape.
pub(super) fn residual(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let candidates = operands_of(step, Arithmetic::Add).filter_map(|[value, other]| {
        let mut product = Product::before(fuser, step, value).filter(Product::takes_residual)?;
        product.extras.residual = Some(other);
        (fuser.flow.ty(other) == fuser.flow.ty(value))
            .then_some((fuser.producers[value.index()], product))
    });
    // Of two products the later one takes the sum, so that neither moves far.
    match candidates.max_by_key(|&(position, _)| position) {
        Some((_, product)) => product.replacing(fuser.flow, step),
        None => Ok(None),
    }
}

/// `Relu` or `Clip` after a product.
pub(super) fn clamp(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    if let Some(&Clamp { lo, hi }) = op_of(step)
        && lo <= hi
        && let Some(mut product) = Product::before(fuser, step, step.inputs[0])
    {
        product.extras.clamp = Some([lo, hi]);
        return product.replacing(fuser.flow, step);
    }
    Ok(None)
}

/// Max pooling after a convolution, when no backward pass needs what lies between them.
pub(super) fn pooling(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let pool = op_of::<MaxPool>(step).filter(|_| !fuser.flow.training);
    Ok(pool.and_then(|pool| {
        let conv = fuser.sole_producer(step.inputs[0])?;
        let op = op_of::<Conv>(conv)?.pooled(fuser.flow.threads, pool.window())?;
        Some(Step {
            origin: conv.origin,
            ..replace(step, op, conv.inputs.clone())
        })
    }))
}

/// A product that is summed over the parts of a batch.
pub(super) fn accumulate(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let product =
        op_of::<Accumulate>(step).and_then(|_| Product::before(fuser, step, step.inputs[0]));
    Ok(product.filter(Product::takes_residual).map(|product| Step {
        op: Arc::new(Accumulating(product.step.op)),
        inputs: product.step.inputs,
        ..step.clone()
    }))
}
