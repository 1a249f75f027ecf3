//! What convolutions and matrix products absorb.

use super::{Fuser, operands as operands_of};
use crate::formula::Arithmetic;
use crate::ir::build::Factors;
use crate::ir::{Axes, Extras, Flow, Op, Pass, Result, Source, Step, Value};

/// A product that may take on more work.
struct Product {
    step: Step,
    extras: Extras<Value>,
}

impl Product {
    /// The product that `step` alone reads as `value`, if it has the shape of the step's result
    /// and has not been clamped.
    fn before(fuser: &Fuser<'_>, step: &Step, value: Value) -> Option<Self> {
        let product = fuser.sole_producer(value)?;
        let extras = match &product.op {
            Op::Conv(conv) if conv.pool.is_none() => conv.extras,
            Op::MatMul(matmul) => matmul.extras,
            _ => return None,
        };
        let fits =
            fuser.flow.ty(value) == fuser.flow.ty(step.writes().next()?) && extras.clamp.is_none();
        fits.then(|| Self {
            step: product.clone(),
            extras: extras.values(&product.inputs),
        })
    }

    fn is_bare_matmul(&self) -> bool {
        matches!(self.step.op, Op::MatMul(_)) && self.step.inputs.len() == 2
    }

    fn takes_residual(&self) -> bool {
        self.extras.residual.is_none()
            && !matches!(&self.step.op, Op::Conv(conv) if conv.is_depthwise)
    }

    /// The product as it now is, in place of `step`.
    fn replacing(self, step: &Step) -> Option<Step> {
        let (
            Step {
                mut op,
                inputs,
                origin,
                ..
            },
            extras,
        ) = (self.step, self.extras);
        let (extras, inputs) = extras.after(&inputs[..2]);
        match &mut op {
            Op::Conv(conv) => conv.extras = extras,
            Op::MatMul(matmul) => matmul.extras = extras,
            _ => return None,
        }
        Some(Step {
            origin,
            ..step.replaced(op, &inputs)
        })
    }
}

/// Transposed and scaled operands of a matrix product.
pub(super) fn operands(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let Op::MatMul(op) = &step.op else {
        return Ok(None);
    };
    let mut factors = Factors::of(op, &step.inputs);
    for operand in &mut factors.operands {
        while let Some(producer) = fuser.sole_producer(operand.value) {
            if let Op::Transpose(from) = &producer.op {
                let order: Axes = operand.order.iter().map(|&axis| from[axis]).collect();
                // Packing is quick only if rows or columns are contiguous.
                if !order[order.len() - 2..].contains(&(order.len() - 1)) {
                    break;
                }
                (operand.value, operand.order) = (producer.inputs[0], order);
            } else if let Some((value, factor)) = fuser
                .scaling(producer)
                .filter(|(_, factor)| (factors.alpha * factor).is_normal())
            {
                (operand.value, factors.alpha) = (value, factors.alpha * factor);
            } else {
                break;
            }
        }
    }
    let (op, inputs) = factors.into_op();
    Ok(Some(step.replaced(op, &inputs)))
}

/// A constant factor after a matrix product.
pub(super) fn scalar(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    if let Some((value, factor)) = fuser.scaling(step)
        && let Some(mut product) =
            Product::before(fuser, step, value).filter(Product::is_bare_matmul)
        && let Op::MatMul(matmul) = &mut product.step.op
        && (matmul.alpha * factor).is_normal()
    {
        matmul.alpha *= factor;
        return Ok(product.replacing(step));
    }
    Ok(None)
}

/// A scale or shift for each channel after a convolution, such as frozen batch normalisation.
pub(super) fn channels(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let affine = matches!(step.op, Op::ChannelAffine)
        .then(|| (step.inputs[0], Some(step.inputs[1]), Some(step.inputs[2])));
    let by_channel = |&[value, vector]: &[Value; 2]| fuser.spans_one_axis(vector, value, 1);
    let scales = operands_of(step, Arithmetic::Mul)
        .filter(by_channel)
        .map(|[x, scale]| (x, Some(scale), None));
    let shifts = operands_of(step, Arithmetic::Add)
        .filter(by_channel)
        .map(|[x, shift]| (x, None, Some(shift)));
    let found = affine.into_iter().chain(scales).chain(shifts).find_map(|(value, scale, shift)| {
        let product = Product::before(fuser, step, value)?;
        // The gradient of a scale is worked out once, from sums over all parts of a batch.
        let suits = matches!(&product.step.op, Op::Conv(conv) if conv.pass == Pass::Forward || scale.is_none())
            && product.extras.residual.is_none()
            && fuser.varies(product.step.inputs[0])
            && !scale.iter().chain(&shift).chain(&product.step.inputs[1..]).any(|&value| fuser.varies(value));
        suits.then_some((product, scale, shift))
    });
    let Some((mut product, scale, shift)) = found else {
        return Ok(None);
    };
    let (b, extras) = (&mut *fuser.flow, &mut product.extras);
    let vector = [b.dims(step.outputs[0])[1].clone()];
    // Exporters write a missing bias as zeros.
    extras.bias = extras.bias.filter(|&bias| !is_zero(b, bias));
    if let Some(scale) = scale {
        let scale = b.reshape(scale, &vector)?;
        extras.bias = extras
            .bias
            .map(|bias| b.multiply(bias, scale))
            .transpose()?;
        extras.scale = Some(
            extras
                .scale
                .map_or(Ok(scale), |first| b.multiply(first, scale))?,
        );
    }
    if let Some(shift) = shift {
        let shift = b.reshape(shift, &vector)?;
        extras.bias = Some(extras.bias.map_or(Ok(shift), |bias| b.plus(bias, shift))?);
    }
    Ok(product.replacing(step))
}

fn is_zero(flow: &Flow, value: Value) -> bool {
    matches!(flow.source(value), Source::Constant(constant) if constant.bytes().is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0)))
}

/// A bias for each column after a matrix product.
pub(super) fn column_bias(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    Ok(
        operands_of(step, Arithmetic::Add).find_map(|[value, bias]| {
            let mut product =
                Product::before(fuser, step, value).filter(Product::is_bare_matmul)?;
            product.extras.bias = Some(bias);
            product
                .replacing(step)
                .filter(|_| fuser.spans_one_axis(bias, value, fuser.flow.rank(value) - 1))
        }),
    )
}

/// The sum of a product and a tensor of its shape.
pub(super) fn residual(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let candidates = operands_of(step, Arithmetic::Add).filter_map(|[value, other]| {
        let mut product = Product::before(fuser, step, value).filter(Product::takes_residual)?;
        product.extras.residual = Some(other);
        (fuser.flow.ty(other) == fuser.flow.ty(value))
            .then_some((fuser.flow.position(value), product))
    });
    // Of two products the later one takes the sum, so that neither moves far.
    Ok(candidates
        .max_by_key(|&(position, _)| position)
        .and_then(|(_, product)| product.replacing(step)))
}

/// `Relu` or `Clip` after a product.
pub(super) fn clamp(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    if let Op::Clamp(bounds) = step.op
        && bounds.lo <= bounds.hi
        && let Some(mut product) = Product::before(fuser, step, step.inputs[0])
    {
        product.extras.clamp = Some(bounds);
        return Ok(product.replacing(step));
    }
    Ok(None)
}

/// Max pooling after a convolution, when no backward pass needs what lies between them. The result
/// then passes through in bands of rows, which pays if it is large and a band is not too thin.
pub(super) fn pooling(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    const BAND_FLOATS: usize = 96 << 10;
    const MIN_ROWS: usize = 4;
    /// With this many channels a 3×3 window has a faster method, which works on whole planes.
    const MANY_CHANNELS: usize = 24;
    let (Op::MaxPool(pool), false) = (&step.op, fuser.flow.learning.has_backward) else {
        return Ok(None);
    };
    let Some(
        product @ Step {
            op: Op::Conv(conv), ..
        },
    ) = fuser.sole_producer(step.inputs[0])
    else {
        return Ok(None);
    };
    let length = |value: Value, axis: usize| {
        fuser
            .flow
            .ty(value)
            .dims
            .get(axis)
            .map_or(0, |dim| dim.length(fuser.flow.symbols.largest()))
    };
    let [channels, height, width] = [1, 2, 3].map(|axis| length(step.inputs[0], axis));
    let is_three_wide =
        [conv.window.kernel, conv.window.stride, conv.window.dilation] == [[3; 2], [1; 2], [1; 2]];
    let band = (MIN_ROWS - 1) * pool.stride[0] + (pool.kernel[0] - 1) * pool.dilation[0] + 1;
    let suits = (conv.pass, conv.groups) == (Pass::Forward, 1)
        && conv.extras.residual.is_none()
        && conv.pool.is_none()
        && !(is_three_wide && channels.min(length(product.inputs[0], 1)) >= MANY_CHANNELS)
        && band.saturating_mul(channels * width) <= BAND_FLOATS
        && pool.kernel[1] * pool.dilation[1] <= width
        && channels * height * width >= 4 * BAND_FLOATS;
    let mut conv = conv.clone();
    conv.pool = Some((**pool).clone());
    Ok(suits.then(|| Step {
        origin: product.origin,
        ..step.replaced(Op::Conv(conv), &product.inputs)
    }))
}

/// A product that is summed over the parts of a batch.
pub(super) fn accumulate(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let product = matches!(step.op, Op::Accumulate)
        .then(|| Product::before(fuser, step, step.inputs[0]))
        .flatten();
    Ok(product
        .filter(Product::takes_residual)
        .and_then(|mut product| {
            (product.extras.accumulates, product.step.origin) = (true, step.origin);
            product.replacing(step)
        }))
}
