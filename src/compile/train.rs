//! Completing a training step: which weights train, their updates, and where those run.

use super::draft::Draft;
use super::error::CompileError;
use super::gradient::{Ledger, differentiate};
use super::objective::Objective;
use super::options::Training;
use crate::graph::Model;
use crate::ir::{self, Builder, Flow, MAX_INPUTS, Op, Source, Value};
use crate::tensor::ElementType::{F32, F64};

/// The weights to train, by index in the model. Call this before fusion rewrites the steps.
pub(super) fn trained_weights(
    draft: &Draft,
    model: &Model,
    training: &Training,
) -> Vec<(usize, Value)> {
    let flow = &draft.flow;
    let mut excluded = vec![false; flow.value_count()];
    flow.learning
        .untrained
        .iter()
        .for_each(|value| excluded[value.index()] = true);
    for step in flow.steps().iter().rev() {
        if step.outputs.iter().any(|output| excluded[output.index()]) {
            step.inputs
                .iter()
                .for_each(|input| excluded[input.index()] = true);
        }
    }
    let reached = draft
        .weights
        .iter()
        .enumerate()
        .filter_map(|(index, value)| Some((index, (*value)?)));
    reached
        .filter(|&(index, value)| {
            flow.element(value) == F32
                && !excluded[value.index()]
                && !training.freezes(&model.weights()[index].0)
        })
        .collect()
}

/// A training step, as far as its loss.
pub(super) struct Lesson<'a> {
    pub(super) model: &'a Model,
    pub(super) training: &'a Training,
    pub(super) objective: &'a Objective,
    pub(super) trained: &'a [(usize, Value)],
    /// Whether the optimiser's state is in a file.
    pub(super) spills: bool,
}

impl Lesson<'_> {
    /// Appends the backward pass and the updates. `batched` marks the values that differ between parts.
    pub(super) fn complete(
        &self,
        draft: &mut Draft,
        ledger: &mut Ledger,
        batched: &[bool],
    ) -> Result<(), CompileError> {
        let forward = draft.flow.steps()[..self.objective.forward_steps].to_vec();
        let weights = Vec::from_iter(self.trained.iter().map(|&(_, value)| value));
        let gradients = differentiate(
            draft,
            ledger,
            &forward,
            &self.objective.seeds,
            &weights,
            batched,
        )?;
        let pairs = Vec::from_iter(
            self.trained
                .iter()
                .zip(gradients)
                .filter_map(|(&weight, gradient)| Some((weight, gradient?))),
        );
        if pairs.is_empty() {
            return Err(CompileError::Options(
                "the loss depends on no weight that can be trained".into(),
            ));
        }
        draft.enter("gradients", "Clip", 0, true);
        let (gradients, optimizer) = (
            pairs.iter().map(|&(_, gradient)| gradient),
            self.training.optimizer,
        );
        let clip = self
            .training
            .clip_norm
            .map(|limit| draft.build(|b| clip_factor(b, gradients, limit)))
            .transpose()?;
        for ((index, weight), gradient) in pairs {
            draft.enter(&self.model.weights()[index].0, "Update", 0, true);
            draft.build(|b| {
                let (ty, mut updates) = (b.ty(weight).clone(), vec![weight]);
                for moment in 0..if self.spills { 0 } else { optimizer.moments() } {
                    updates.push(b.new_value(
                        &ty,
                        Source::Moment {
                            weight: index,
                            moment,
                        },
                    )?);
                }
                let op = if self.spills {
                    Op::SpilledUpdate(optimizer, index)
                } else {
                    Op::Update(optimizer)
                };
                b.add_update(
                    op,
                    &Vec::from_iter([gradient].into_iter().chain(clip)),
                    &updates,
                );
                Ok(())
            })?;
        }
        self.update_statistics(draft);
        Ok(())
    }

    fn update_statistics(&self, draft: &mut Draft) {
        for (statistic, next) in std::mem::take(&mut draft.flow.learning.statistics) {
            if let Source::Weight(index, _) = *draft.flow.source(statistic) {
                draft.enter(&self.model.weights()[index].0, "Update", 0, true);
                draft.flow.cursor.guard = draft.flow.producer(next).and_then(|step| step.guard);
                // Waiting for the losses means that a bad label leaves the statistics as they were.
                let inputs = Vec::from_iter(
                    [next]
                        .iter()
                        .chain(&self.objective.losses)
                        .copied()
                        .take(MAX_INPUTS),
                );
                draft.flow.add_update(Op::Assign, &inputs, &[statistic]);
            }
        }
        draft.flow.cursor.guard = None;
    }
}

fn clip_factor(
    b: &mut Builder,
    gradients: impl DoubleEndedIterator<Item = Value>,
    limit: f32,
) -> ir::Result<Value> {
    let zero = b.literal(&[], &[0.0f64])?;
    let total = gradients.rev().try_fold(zero, |total, gradient| {
        b.add(Op::AddSquares, &[total, gradient], F64, &[])
    })?;
    b.add(Op::ClipFactor(limit), &[total], F32, &[])
}

/// Moves updates, and the summaries that gradients keep, to the earliest step that allows them.
pub(super) fn hoist(flow: &mut Flow, kept: &[Value]) {
    let mut early = vec![false; flow.value_count()];
    kept.iter().for_each(|value| early[value.index()] = true);
    // Steps are sorted by the position of the step that they follow; zero is the start.
    let mut roots: Vec<_> = flow.values().collect();
    let (mut written, mut touched, mut placed) = (
        vec![0; flow.value_count()],
        vec![0; flow.value_count()],
        Vec::new(),
    );
    for (index, step) in flow.take_steps().into_iter().enumerate() {
        let is_view = matches!(step.op, Op::View(_));
        let position = if is_view
            || !step.updates.is_empty()
            || step.outputs.iter().any(|value| early[value.index()])
        {
            let ready = step
                .reads()
                .map(|value| written[value.index()].max(written[roots[value.index()].index()]));
            ready
                .chain(step.updates.iter().map(|value| touched[value.index()]))
                .max()
                .unwrap_or(0)
        } else {
            index + 1
        };
        for value in step.reads().chain(step.updates.iter().copied()) {
            let last = &mut touched[roots[value.index()].index()];
            *last = position.max(*last);
        }
        step.writes()
            .for_each(|value| written[value.index()] = position);
        if is_view {
            roots[step.outputs[0].index()] = roots[step.inputs[0].index()];
        }
        placed.push((position, step));
    }
    placed.sort_by_key(|&(position, _)| position);
    placed.into_iter().for_each(|(_, step)| flow.push(step));
}
