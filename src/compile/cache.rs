//! Turning a decoder that returns its whole cache into one that extends it where it lies.

use super::draft::Draft;
use super::error::CompileError;
use super::job::Decoding;
use crate::graph::Model;
use crate::ir::{Builder, Flow, Op, Result, Size, Source, Span, Type, Value, product, unsupported};

/// How many steps before the logits are computed for the last position only.
const MAX_DEPTH: usize = 8;

fn before_casts(flow: &Flow, mut value: Value) -> Value {
    while let Some(step) = flow.producer(value).filter(|step| {
        matches!(step.op, Op::Cast | Op::View(0))
            && flow.ty(step.inputs[0]).dims == flow.ty(value).dims
    }) {
        value = step.inputs[0];
    }
    value
}

/// Leaves the last row of the logits as the only result, in its place among the outputs. Gives the
/// type of each cache.
pub(super) fn keep_caches(
    draft: &mut Draft,
    model: &Model,
    decoding: &Decoding,
) -> std::result::Result<Vec<Type>, CompileError> {
    let refusal = |[input, output]: [usize; 2]| {
        let fault = unsupported!(
            "it must only be extended, to make output {:?}",
            model.outputs()[output]
        );
        CompileError::at(
            format_args!("input {:?}", model.inputs()[input].name()),
            fault,
        )
    };
    let flow = &draft.flow;
    let joins = decoding.caches.iter().map(|&[input, output]| {
        let joined = before_casts(flow, flow.outputs[output]);
        let step = flow.producer(joined).filter(|step| {
            let extends = matches!(step.op, Op::Place) || matches!(step.op, Op::Concat { axis } if axis + 2 == flow.rank(joined) && step.inputs.len() == 2);
            extends && matches!(flow.source(before_casts(flow, step.inputs[0])), &Source::Input(index) if index == input)
        });
        step.map(|_| joined).ok_or_else(|| refusal([input, output]))
    });
    let (joins, mut types) = (
        joins.collect::<std::result::Result<Vec<_>, _>>()?,
        Vec::new(),
    );
    for &joined in &joins {
        let mut ty = flow.ty(joined).clone();
        ty.dims[flow.rank(joined) - 2] = decoding.context.into();
        types.push(ty);
    }
    draft.rewrite(|b| {
        for mut step in b.take_steps() {
            if let Some(index) = joins
                .iter()
                .position(|joined| step.outputs.first() == Some(joined))
            {
                let (axis, cache) = (
                    b.rank(joins[index]) - 2,
                    b.new_value(&types[index], Source::Cache(index))?,
                );
                (b.cursor.origin, b.cursor.guard) = (step.origin, step.guard);
                let earlier = b.dims(step.inputs[0])[axis].clone();
                let starts = step
                    .inputs
                    .get(2)
                    .map_or_else(|| b.of_sizes(&[], &[earlier]), |&starts| Ok(starts))?;
                b.add_update(Op::Append { axis }, &[step.inputs[1], starts], &[cache]);
                step = step.replaced(Op::Slice(b.whole_spans(joins[index])), &[cache]);
            }
            b.push(step);
        }
        b.cursor.guard = None;
        let (logits, readers) = (b.outputs[decoding.logits], b.readers());
        let axis = b
            .rank(logits)
            .checked_sub(2)
            .ok_or_else(|| unsupported!("its logits are {}, with no positions", b.show(logits)))?;
        b.outputs = vec![last_position(b, &readers, logits, axis, MAX_DEPTH)?];
        Ok(())
    })?;
    let readers = draft.flow.readers();
    let is_read = |input: usize| {
        draft.flow.values().any(|value| {
            readers[value.index()] > 0
                && matches!(draft.flow.source(value), &Source::Input(index) if index == input)
        })
    };
    decoding
        .caches
        .iter()
        .find(|[input, _]| is_read(*input))
        .map_or(Ok(types), |&pair| Err(refusal(pair)))
}

/// The last position along an axis of `value`, computed from only that of its inputs where it can be.
fn last_position(
    b: &mut Builder,
    readers: &[u32],
    value: Value,
    axis: usize,
    depth: usize,
) -> Result<Value> {
    let (from, mut dims) = (b.dims(value), b.dims(value));
    dims[axis] = Size::ONE;
    let step = b.producer(value).filter(|step| {
        depth > 0
            && readers[value.index()] == 1
            && step.outputs.len() == 1
            && step.guard.is_none()
            && step.op.sizes().is_empty()
    });
    let axes = step.map(|step| {
        let feeds = |input: usize, own: usize| {
            let dims = &b.ty(step.inputs[input]).dims;
            dims[own] == from[axis]
                && match step.op {
                    Op::View(_) => {
                        product(dims) == product(&from)
                            && product(&dims[own..]) == product(&from[axis..])
                    }
                    _ => b.carried_axis(step, input, own) == Some(axis),
                }
        };
        Vec::from_iter(
            (0..step.inputs.len())
                .map(|input| (0..b.rank(step.inputs[input])).find(|&own| feeds(input, own))),
        )
    });
    let Some((mut step, axes)) = step
        .cloned()
        .zip(axes)
        .filter(|(_, axes)| from[axis].fixed().is_none() && axes.iter().any(Option::is_some))
    else {
        let mut spans = b.whole_spans(value);
        spans[axis] = Span::new(&from[axis] - 1, 1);
        return b.slice(value, spans);
    };
    for (input, own) in step.inputs.iter_mut().zip(axes) {
        *input = own.map_or(Ok(*input), |own| {
            last_position(b, readers, *input, own, depth - 1)
        })?;
    }
    b.cursor.origin = step.origin;
    b.add(step.op, &step.inputs, b.element(value), &dims)
}

/// By step: whether no cache depends on it, so that it is needed only when logits are wanted.
pub(super) fn only_for_logits(flow: &Flow) -> Vec<bool> {
    let (mut needed, mut marks) = (
        vec![false; flow.value_count()],
        vec![true; flow.steps().len()],
    );
    for (step, mark) in flow.steps().iter().zip(&mut marks).rev() {
        if !step.updates.is_empty() || step.outputs.iter().any(|output| needed[output.index()]) {
            *mark = false;
            step.reads().for_each(|value| needed[value.index()] = true);
        }
    }
    marks
}
