//! Keeping quantised and half-precision weights as narrow as they are stored.

use std::collections::HashMap;

use super::{Fuser, operands};
use crate::formula::Arithmetic;
use crate::ir::{Builder, Flow, Op, Result, Shape, Size, Step, Value, product};
use crate::tensor::ElementType::{BF16, F16, F32, U8};

/// Whether a step makes floats of something narrower.
fn widens(flow: &Flow, step: &Step) -> bool {
    match step.op {
        Op::Dequantize(_) => true,
        Op::Cast => {
            matches!(flow.element(step.inputs[0]), F16 | BF16)
                && flow.element(step.outputs[0]) == F32
        }
        _ => false,
    }
}

/// The bytes in what follows `axis`, if they are whole.
fn row_bytes(flow: &Flow, value: Value, axis: usize) -> Option<Size> {
    (product(&flow.ty(value).dims[axis + 1..]) * i64::from(flow.element(value).bits()))
        .exact_div(&8.into())
}

fn pick(b: &mut Builder, table: Value, indices: Value, axis: usize) -> Result<Value> {
    let (element, mut dims) = (b.element(table), b.dims(table));
    if !element.is_quantized() {
        return b.gather(table, indices, axis);
    }
    // Only zero points come in rows that end within a byte, and they are few.
    let Some(row) = row_bytes(b, table, axis) else {
        let floats = b.cast(table, F32)?;
        return b.gather(floats, indices, axis);
    };
    let bytes = b.reinterpret(
        table,
        U8,
        &Shape::from_iter(dims[..=axis].iter().cloned().chain([row])),
    )?;
    let rows = b.gather(bytes, indices, axis)?;
    dims[axis] = b.ty(indices).elements();
    b.reinterpret(rows, element, &dims)
}

/// Rows of a narrow table are picked first, and widened after.
pub(super) fn rows(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let Op::Gather { axis } = step.op else {
        return Ok(None);
    };
    let Some(widening) = fuser
        .producer(step.inputs[0])
        .filter(|widening| widens(fuser.flow, widening) && !fuser.varies(step.inputs[0]))
        .cloned()
    else {
        return Ok(None);
    };
    let b = &mut *fuser.flow;
    // Scales and zero points are picked too, if they differ from row to row.
    let mut axes = Vec::new();
    for (position, &input) in widening.inputs.iter().enumerate() {
        let along = match widening.op {
            Op::Dequantize(_) if position > 0 && b.ty(input).elements().is(1) => None,
            Op::Dequantize(grouping) if position > 0 && grouping.block == 0 => {
                (grouping.axis == axis).then_some(0)
            }
            Op::Dequantize(grouping) if grouping.block > 0 && grouping.axis == axis => {
                return Ok(None);
            }
            _ => Some(axis),
        };
        if position == 0 && row_bytes(b, input, axis).is_none() {
            return Ok(None);
        }
        axes.push(along);
    }
    let count = b.ty(step.inputs[1]).elements();
    let indices = b.reshape(step.inputs[1], &[count])?;
    let inputs = widening
        .inputs
        .iter()
        .zip(axes)
        .map(|(&input, along)| along.map_or(Ok(input), |along| pick(b, input, indices, along)));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let rows = b.add(widening.op, &inputs, F32, &b.dims(inputs[0]))?;
    Ok(Some(step.replaced(Op::View(0), &[rows])))
}

/// The scale and then the bias after a product of bytes.
pub(super) fn scaled_sums(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let scales = operands(step, Arithmetic::Mul).filter_map(|[floats, scale]| {
        let cast = fuser
            .sole_producer(floats)
            .filter(|cast| matches!(cast.op, Op::Cast))?;
        Some((cast.inputs[0], scale, 4))
    });
    let biases = operands(step, Arithmetic::Add).map(|[sums, bias]| (sums, bias, 5));
    Ok(scales.chain(biases).find_map(|(sums, vector, position)| {
        let product = fuser.sole_producer(sums).filter(|product| {
            matches!(product.op, Op::ByteProduct) && product.inputs.len() == position
        })?;
        let is_by_column = fuser.flow.ty(vector).elements().is(1)
            || fuser.spans_one_axis(vector, sums, fuser.flow.rank(sums) - 1);
        let fits = is_by_column && fuser.flow.ty(sums).dims == fuser.flow.ty(step.outputs[0]).dims;
        fits.then(|| Step {
            origin: product.origin,
            ..step.replaced(Op::ByteProduct, &[&product.inputs[..], &[vector]].concat())
        })
    }))
}

/// A product widens its right operand itself, a slab at a time.
pub(super) fn weights(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    let Op::MatMul(op) = &step.op else {
        return Ok(None);
    };
    let (mut op, mut inputs) = (op.clone(), step.inputs.clone());
    while op.orders[1].len() == 2
        && op.quantized.is_none()
        && !fuser.varies(inputs[1])
        && let Some(before) = fuser
            .flow
            .producer(inputs[1])
            .filter(|before| before.guard.is_none() || before.guard == step.guard)
    {
        match before.op {
            Op::Transpose(_) => op.orders[1].swap(0, 1),
            Op::Dequantize(grouping) if fuser.flow.element(inputs[1]) == F32 => {
                op.quantized = Some((grouping, inputs.len()));
                inputs.extend_from_slice(&before.inputs[1..]);
            }
            Op::Cast if widens(fuser.flow, before) => {}
            _ => break,
        }
        inputs[1] = before.inputs[0];
    }
    Ok(Some(step.replaced(Op::MatMul(op), &inputs)))
}

/// Files often widen all their weights first. Each is moved to just before its first reader.
pub(super) fn widen_late(flow: &mut Flow) {
    let mut waiting: HashMap<Value, Step> = HashMap::new();
    let is_stored = Vec::from_iter(flow.values().map(|value| {
        matches!(
            flow.source(value),
            crate::ir::Source::Weight(..) | crate::ir::Source::Constant(_)
        )
    }));
    for step in flow.take_steps() {
        if widens(flow, &step)
            && step.reads().all(|value| is_stored[value.index()])
            && !flow.outputs.contains(&step.outputs[0])
        {
            waiting.insert(step.outputs[0], step);
            continue;
        }
        step.reads()
            .filter_map(|value| waiting.remove(&value))
            .for_each(|widening| flow.push(widening));
        flow.push(step);
    }
}
