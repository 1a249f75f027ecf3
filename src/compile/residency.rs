//! Where the tensors that outlast a run are kept.

use std::sync::Arc;

use super::ALIGNMENT;
use super::extents::Extents;
use super::job::Job;
use super::options::Options;
use crate::graph::Model;
use crate::ir::{Flow, Op, Source, Value};
use crate::select;
use crate::tensor::ElementType::F32;

/// A smaller weight is loaded whole: reading it in pieces would take more room than it saves.
const LEAST_FETCHED: usize = 64 << 10;
/// A decoder reads the rows of a larger table from the file even without a budget.
const LARGEST_HELD_TABLE: usize = 4 << 20;

/// What a program needs in memory. The rest is read from the model's file.
#[derive(Clone, Debug)]
pub(crate) struct Residency {
    /// By weight.
    pub(crate) weights: Vec<bool>,
    /// Whether the optimiser's state is in a file.
    pub(crate) spills: bool,
}

/// How many optimiser moments are kept for each of the model's weights.
pub(crate) fn moment_counts<'a>(
    model: &'a Model,
    options: &'a Options,
) -> impl Iterator<Item = usize> + 'a {
    model
        .weights()
        .iter()
        .map(|(name, weight)| match &options.training {
            Some(training) if weight.tensor_type().element() == F32 && !training.freezes(name) => {
                training.optimizer.moments()
            }
            _ => 0,
        })
}

/// By weight: whether training may change it. A frozen vector may be a running statistic.
pub(crate) fn held_weights(model: &Model, options: &Options) -> Arc<[bool]> {
    let weights = model
        .weights()
        .iter()
        .map(|(name, weight)| (name, weight.tensor_type()));
    weights
        .map(|(name, ty)| {
            options.training.as_ref().is_some_and(|training| {
                ty.element() == F32 && (ty.dims().len() <= 1 || !training.freezes(name))
            })
        })
        .collect()
}

/// How a program reads a weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Never,
    InMemory,
    /// The scheduler may bring it into the arena whole, before each use.
    Scheduled,
    /// Kernels read so many bytes of it from the file in a run, a piece at a time.
    Fetched(usize),
}

/// By value: the weight that it is, or is a view of.
pub(super) fn weights_behind(flow: &Flow) -> Vec<Option<usize>> {
    let own = |value: Value| {
        if let Source::Weight(index, _) = flow.source(value) {
            Some(*index)
        } else {
            None
        }
    };
    let mut weights = Vec::from_iter(flow.values().map(own));
    for step in flow
        .steps()
        .iter()
        .filter(|step| matches!(step.op, Op::View(_)))
    {
        weights[step.outputs[0].index()] = weights[step.inputs[0].index()];
    }
    weights
}

impl Job<'_> {
    /// A weight's room in memory.
    pub(super) fn weight_bytes(&self, index: usize) -> u64 {
        (self.model.weights()[index].1.tensor_type().bytes() as u64).next_multiple_of(ALIGNMENT)
    }

    /// By weight. With `streams`, every one that can stay in the file may.
    pub(super) fn accesses(&self, flow: &Flow, extents: &Extents, streams: bool) -> Vec<Access> {
        let (behind, mut accesses) = (weights_behind(flow), vec![Access::Never; self.held.len()]);
        let mut note = |value: Value, fetched: Option<usize>| {
            if let Some(access) = behind[value.index()].map(|weight| &mut accesses[weight]) {
                *access = match (*access, fetched) {
                    (Access::Never, Some(bytes)) => Access::Fetched(bytes),
                    (Access::Fetched(earlier), Some(bytes)) => Access::Fetched(earlier + bytes),
                    _ => Access::Scheduled,
                };
            }
        };
        for step in flow
            .steps()
            .iter()
            .filter(|step| !matches!(step.op, Op::View(_)))
        {
            let (fetchable, is_gather) = (
                extents.ask(step, select::fetchable_inputs),
                matches!(step.op, Op::Gather { .. }),
            );
            for (position, value) in step.reads().enumerate() {
                let is_fetchable = fetchable.contains(&position) && (streams || is_gather);
                note(
                    value,
                    is_fetchable
                        .then(|| extents.bytes(if is_gather { step.outputs[0] } else { value })),
                );
            }
        }
        flow.outputs.iter().for_each(|&output| note(output, None));
        let weights = self
            .model
            .weights()
            .iter()
            .zip(self.held.iter())
            .zip(accesses);
        let settled = weights.map(|(((_, weight), &held), access)| {
            match (access, weight.tensor_type().bytes()) {
                (Access::Never, _) if !held => Access::Never,
                _ if held || weight.file_range().is_none() => Access::InMemory,
                (Access::Fetched(_), bytes)
                    if (streams && bytes >= LEAST_FETCHED)
                        || (self.decoding.is_some() && bytes > LARGEST_HELD_TABLE) =>
                {
                    access
                }
                _ if streams => Access::Scheduled,
                _ => Access::InMemory,
            }
        });
        settled.collect()
    }
}
