//! Proving that a batch's samples are independent, so that it may run in parts.
//!
//! A value *carries* the batch with stride `s` when its flat element `i` belongs to sample
//! `i / s % batch` alone. Reshapes keep the stride, and each other op says where an axis goes.
//! What does not come from the inputs must not tell samples apart or depend on their number,
//! which shows when the model is expanded a second time with twice the batch.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::draft::Draft;
use super::proportion::{check_proportional, repeated};
use crate::graph::TensorType;
use crate::ops::{Flow, Source, Step, Value};

/// `single` has `batch` samples in the inputs that `split` marks, and `double` twice as many.
/// The error says what ties the samples together.
pub(super) fn check_independent(
    [single, double]: [&Draft; 2],
    batch: usize,
    split: &[bool],
) -> Result<(), String> {
    let traces = [
        Trace::new(single, batch, split)?,
        Trace::new(double, 2 * batch, split)?,
    ];
    check_proportional([(single, batch), (double, 2 * batch)])?;
    let [ours, theirs] = [0, 1].map(|side| traces[side].batched_steps());
    if ours.len() != theirs.len() {
        return Err("the model depends on the batch size".into());
    }
    for (step, twin) in ours.into_iter().zip(theirs) {
        let mut operands = step.inputs.iter().zip(&twin.inputs);
        if step.inputs.len() != twin.inputs.len()
            || !operands.all(|(&a, &b)| agree(&traces, [a, b]))
        {
            let node = &single.origins.nodes[step.origin];
            return Err(format!(
                "{node} depends on the batch size or on a sample's position"
            ));
        }
    }
    Ok(())
}

fn agree(traces: &[Trace<'_>; 2], values: [Value; 2]) -> bool {
    let [a, b] = [0, 1].map(|side| &traces[side].facts[values[side].index()]);
    if a.stride.is_some() || b.stride.is_some() {
        return a.stride == b.stride;
    }
    let [ours, theirs] = [0, 1].map(|side| traces[side].flow.ty(values[side]).dims());
    let mut differing = (0..ours.len().min(theirs.len())).filter(|&i| ours[i] != theirs[i]);
    match (differing.next(), differing.next()) {
        (None, _) => a.fingerprint == b.fingerprint,
        (Some(axis), None) => {
            let [ours, theirs] = [0, 1].map(|side| traces[side].repeated(values[side], axis));
            ours.is_some() && ours == theirs
        }
        _ => false,
    }
}

#[derive(Clone, Default)]
struct Fact {
    stride: Option<usize>,
    /// For values without the batch: equal where they were computed in the same way.
    fingerprint: u64,
    producer: Option<usize>,
}

struct Trace<'a> {
    flow: &'a Flow,
    batch: usize,
    facts: Vec<Fact>,
}

impl<'a> Trace<'a> {
    fn new(draft: &'a Draft, batch: usize, split: &[bool]) -> Result<Self, String> {
        let flow = &draft.flow;
        let mut facts = vec![Fact::default(); flow.value_count()];
        for (value, fact) in flow.values().zip(&mut facts) {
            match flow.source(value) {
                Source::Input(index) if split[*index] => {
                    fact.stride = Some(flow.ty(value).elements() / batch);
                }
                Source::Input(index) => fact.fingerprint = hash(("input", index)),
                Source::Weight(index, _) => fact.fingerprint = hash(("weight", index)),
                Source::Constant(constant) => fact.fingerprint = hash(constant.bytes()),
                _ => {}
            }
        }
        let mut trace = Self { flow, batch, facts };
        for (index, step) in flow.steps.iter().enumerate() {
            let node = &draft.origins.nodes[step.origin];
            if step.guard.is_some() {
                return Err(format!("{node} is in a branch that is chosen at run time"));
            }
            trace
                .follow(index, step)
                .ok_or_else(|| format!("{node} mixes samples"))?;
        }
        let leads = |output: &Value| {
            let ty = flow.ty(*output);
            ty.dims().first() == Some(&batch)
                && trace.facts[output.index()].stride == Some(ty.elements() / batch)
        };
        match flow.outputs.iter().all(leads) {
            true => Ok(trace),
            false => Err("an output does not have the batch as its first axis".into()),
        }
    }

    fn is_batched(&self, step: &Step) -> bool {
        step.inputs
            .iter()
            .any(|input| self.facts[input.index()].stride.is_some())
    }

    fn batched_steps(&self) -> Vec<&'a Step> {
        self.flow
            .steps
            .iter()
            .filter(|step| self.is_batched(step))
            .collect()
    }

    fn follow(&mut self, index: usize, step: &Step) -> Option<()> {
        for (position, &output) in step.outputs.iter().enumerate() {
            let mut fact = Fact::default();
            if self.is_batched(step) {
                let inputs = step.inputs.iter().enumerate();
                let mut strides = inputs.filter_map(|(input, value)| {
                    let stride = self.facts[value.index()].stride?;
                    Some(self.carry(step, input, stride, self.flow.ty(output)))
                });
                let first = strides.next()??;
                fact.stride = Some(strides.all(|other| other == Some(first)).then_some(first)?);
            } else {
                fact.fingerprint = hash((format!("{:?}", step.op), position, self.operands(step)));
                fact.producer = Some(index);
            }
            self.facts[output.index()] = fact;
        }
        Some(())
    }

    fn operands(&self, step: &Step) -> u64 {
        let inputs = step
            .inputs
            .iter()
            .map(|input| self.facts[input.index()].fingerprint);
        hash(inputs.collect::<Vec<_>>())
    }

    /// The stride in `output` of a batch that has `stride` in one of the step's inputs.
    fn carry(
        &self,
        step: &Step,
        input: usize,
        stride: usize,
        output: &TensorType,
    ) -> Option<usize> {
        let period = Some(stride * self.batch).filter(|&period| period > 0)?;
        let ty = self.flow.ty(step.inputs[input]);
        if let Some(offset) = step.op.view_offset() {
            let first = offset * 8 / ty.element().bits() as usize;
            return (first.is_multiple_of(period) && output.elements().is_multiple_of(period))
                .then_some(stride);
        }
        let inner = |ty: &TensorType, axis: usize| ty.dims()[axis + 1..].iter().product::<usize>();
        let axis = (0..ty.dims().len()).find(|&axis| {
            stride.is_multiple_of(inner(ty, axis))
                && (inner(ty, axis) * ty.dims()[axis]).is_multiple_of(period)
        })?;
        let carried = step.op.carried_axis(input, axis)?;
        (output.dims().get(carried) == Some(&ty.dims()[axis]))
            .then(|| stride / inner(ty, axis) * inner(output, carried))
    }

    /// If `value` is the same at every position of `axis`, a fingerprint of what it repeats.
    fn repeated(&self, value: Value, axis: usize) -> Option<u64> {
        let Source::Constant(constant) = self.flow.source(value) else {
            let step = &self.flow.steps[self.facts[value.index()].producer?];
            return step.op.repeats_along(axis).then(|| self.operands(step));
        };
        repeated(constant, axis).map(hash)
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
