//! Completing a training step: which weights train, their updates, and where those run.

use super::differentiate::differentiate;
use super::draft::Draft;
use super::{CompileError, Job, Residency, Training};
use crate::graph::Model;
use crate::ops::optimizer::{AddSquares, Assign, ClipFactor, Update};
use crate::ops::spill::SpilledUpdate;
use crate::ops::{self, Flow, Source, Value};
use crate::tensor::ElementType;

/// The weights to train, by index in the model. Call this before fusion rewrites the steps.
pub(super) fn trained_weights(
    draft: &Draft,
    model: &Model,
    training: &Training,
) -> Vec<(usize, Value)> {
    let flow = &draft.flow;
    let mut excluded = vec![false; flow.value_count()];
    for value in &flow.untrained {
        excluded[value.index()] = true;
    }
    for step in flow.steps.iter().rev() {
        if step.outputs.iter().any(|output| excluded[output.index()]) {
            for input in &step.inputs {
                excluded[input.index()] = true;
            }
        }
    }
    let reached = draft.weights.iter().enumerate();
    reached
        .filter_map(|(index, value)| Some((index, (*value)?)))
        .filter(|&(index, value)| {
            flow.element(value) == ElementType::F32
                && !excluded[value.index()]
                && !training.freezes(&model.weights()[index].0)
        })
        .collect()
}

/// What the backward pass starts from.
pub(super) struct Objective {
    /// How many of the flow's steps come before the losses.
    pub(super) forward_steps: usize,
    /// Each output that has a loss, with the loss's gradient by it.
    pub(super) seeds: Vec<(Value, Value)>,
    pub(super) losses: Vec<Value>,
}

/// Appends the backward pass and the updates.
pub(super) fn add_training(
    draft: &mut Draft,
    job: &Job<'_>,
    training: &Training,
    objective: &Objective,
    trained: &[(usize, Value)],
    batched: &[bool],
) -> Result<(), CompileError> {
    let model = job.model;
    let forward = draft.flow.steps[..objective.forward_steps].to_vec();
    let weights: Vec<_> = trained.iter().map(|&(_, value)| value).collect();
    let gradients = differentiate(draft, &forward, &objective.seeds, &weights, batched)?;
    let pairs = trained.iter().zip(gradients);
    let pairs: Vec<_> = pairs
        .filter_map(|(&weight, gradient)| Some((weight, gradient?)))
        .collect();
    if pairs.is_empty() {
        let cause = "the loss depends on no weight that can be trained";
        return Err(CompileError::Options(cause.into()));
    }

    draft.enter("gradients", "Clip", 0, true);
    let gradients = pairs.iter().map(|&(_, gradient)| gradient);
    let clip = training
        .clip_norm
        .map(|limit| draft.build(|flow| clip_factor(flow, gradients, limit)));
    let clip = clip.transpose()?;
    for ((index, weight), gradient) in pairs {
        draft.enter(&model.weights()[index].0, "Update", 0, true);
        let flow = &mut draft.flow;
        let inputs: Vec<_> = [gradient].into_iter().chain(clip).collect();
        let (update, ty) = (Update(training.optimizer), flow.ty(weight).clone());
        if let Residency::SpilledMoments(file) = job.residency {
            let update = SpilledUpdate {
                update,
                file: file.clone(),
                weight: index,
                bytes: ty.bytes(),
                threads: job.threads,
            };
            flow.add_update(update, &inputs, &[weight]);
        } else {
            let moments = 0..training.optimizer.moments();
            let moments =
                moments.map(|moment| flow.new_value(ty.clone(), Source::Moment(index, moment)));
            let updates: Vec<_> = [weight].into_iter().chain(moments).collect();
            flow.add_update(update, &inputs, &updates);
        }
    }
    update_statistics(draft, model, &objective.losses);
    Ok(())
}

fn clip_factor(
    flow: &mut Flow,
    gradients: impl DoubleEndedIterator<Item = Value>,
    limit: f32,
) -> ops::Result<Value> {
    let mut total = flow.literal(&[], &[0.0f64])?;
    for gradient in gradients.rev() {
        total = flow.add(AddSquares, &[total, gradient], ElementType::F64, &[])?;
    }
    flow.add(ClipFactor(limit), &[total], ElementType::F32, &[])
}

fn update_statistics(draft: &mut Draft, model: &Model, losses: &[Value]) {
    let producers = draft.flow.producers();
    for (statistic, next) in std::mem::take(&mut draft.flow.statistics) {
        if let Source::Weight(index, _) = *draft.flow.source(statistic) {
            draft.enter(&model.weights()[index].0, "Update", 0, true);
            let flow = &mut draft.flow;
            flow.guard = producers[next.index()].and_then(|step| flow.steps[step].guard);
            // Waiting for the losses means that a bad label leaves the statistics as they were.
            let inputs: Vec<_> = [next]
                .iter()
                .chain(losses)
                .copied()
                .take(ops::MAX_INPUTS)
                .collect();
            flow.add_update(Assign, &inputs, &[statistic]);
        }
    }
    draft.flow.guard = None;
}

/// Moves updates, and the summaries that gradients keep, to the earliest step that allows them.
pub(super) fn hoist(flow: &mut Flow) {
    let mut early = vec![false; flow.value_count()];
    for value in &flow.kept {
        early[value.index()] = true;
    }
    // Steps are sorted by the position of the step that they follow; zero is the start.
    let mut roots: Vec<_> = flow.values().collect();
    let mut written = vec![0; flow.value_count()];
    let mut touched = vec![0; flow.value_count()];
    let mut placed = Vec::with_capacity(flow.steps.len());
    for (index, step) in std::mem::take(&mut flow.steps).into_iter().enumerate() {
        let reads = || step.inputs.iter().chain(&step.guard);
        let is_view = step.op.view_offset().is_some();
        let moves =
            is_view || !step.updates.is_empty() || step.outputs.iter().any(|v| early[v.index()]);
        let position = if moves {
            let ready = reads().map(|v| written[v.index()].max(written[roots[v.index()].index()]));
            let free = step.updates.iter().map(|v| touched[v.index()]);
            ready.chain(free).max().unwrap_or(0)
        } else {
            index + 1
        };
        for value in reads().chain(&step.updates) {
            let last = &mut touched[roots[value.index()].index()];
            *last = position.max(*last);
        }
        for value in step.outputs.iter().chain(&step.updates) {
            written[value.index()] = position;
        }
        if is_view {
            roots[step.outputs[0].index()] = roots[step.inputs[0].index()];
        }
        placed.push((position, step));
    }
    placed.sort_by_key(|&(position, _)| position);
    flow.steps = placed.into_iter().map(|(_, step)| step).collect();
}
