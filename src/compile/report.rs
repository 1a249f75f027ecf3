//! Accounting for every byte of tensor memory that a program needs.

use std::collections::HashSet;

use serde::Serialize;

use super::abstraction::Abstraction;
use super::passes::Lowered;
use super::program::Task;
use super::requests::Requests;
use super::{ALIGNMENT, Job, Residency, moment_counts};
use crate::graph::TensorType;
use crate::ops::Source;
use crate::pool::Pool;
use crate::schedule::Schedule;

/// The memory that one execution needs for one set of shapes, and what was done to lower it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemoryReport {
    /// All that a budget covers: the sum of the next five.
    pub arena_bytes: u64,
    /// The planned arena: activations, gradients, scratch and any streamed weights.
    pub planned_bytes: u64,
    /// Weights that stay in memory, shared by all executions.
    pub weight_bytes: u64,
    /// Optimiser state that stays in memory.
    pub optimizer_bytes: u64,
    /// Small tensors that were computed when compiling.
    pub constant_bytes: u64,
    /// The inputs, labels and outputs in the caller's memory.
    pub binding_bytes: u64,
    /// What `arena_bytes` would be if the planner wasted nothing.
    pub lower_bound: u64,
    /// Whether no smaller arena exists for this schedule.
    pub optimal: bool,
    /// How many equal parts the batch runs in.
    pub batch_parts: usize,
    /// The threads that kernels have scratch for: all of them, unless the budget needs fewer.
    pub threads: usize,
    /// The node of each step that runs again.
    pub recomputed: Vec<String>,
    /// The tensors that leave the arena for a temporary file.
    pub swapped: Vec<String>,
    /// The weights that are read from the model's file on every run.
    pub streamed: Vec<String>,
    /// Whether the optimiser state is kept in a temporary file.
    pub optimizer_swapped: bool,
    /// The nodes that could have overwritten an input and did not, each with the reason.
    pub refused_in_place: Vec<(String, String)>,
}

impl MemoryReport {
    /// The bytes of weights and of optimiser state that stay in memory.
    pub(super) fn resident_state(job: &Job<'_>) -> (u64, u64) {
        let (mut weights, mut state) = (0, 0);
        let moments = moment_counts(job.model, job.options);
        for ((_, weight), moments) in job.model.weights().iter().zip(moments) {
            let bytes = (weight.tensor_type().bytes() as u64).next_multiple_of(ALIGNMENT);
            if !matches!(job.residency, Residency::StreamedWeights) || weight.file_range().is_none()
            {
                weights += bytes;
            }
            if !matches!(job.residency, Residency::SpilledMoments(_)) {
                state += bytes * moments as u64;
            }
        }
        (weights, state)
    }

    /// The report of a program with an empty arena.
    pub(super) fn outside_arena(
        job: &Job<'_>,
        lowered: &Lowered,
        abstraction: &Abstraction,
    ) -> Self {
        let mut report = Self {
            batch_parts: lowered.parts,
            threads: job.threads,
            optimizer_swapped: matches!(job.residency, Residency::SpilledMoments(_)),
            ..Self::default()
        };
        (report.weight_bytes, report.optimizer_bytes) = Self::resident_state(job);
        let flow = &lowered.draft.flow;
        let values = abstraction.values.iter();
        let constants = values.filter(|&&value| matches!(flow.source(value), Source::Constant(_)));
        report.constant_bytes = total(constants.map(|&value| flow.ty(value)));
        let outputs = lowered.outputs.iter().filter(|(_, value)| value.is_some());
        report.binding_bytes =
            total(lowered.inputs.iter().map(|(ty, _)| ty)) + total(outputs.map(|(ty, _)| ty));
        report.arena_bytes = report.weight_bytes
            + report.optimizer_bytes
            + report.constant_bytes
            + report.binding_bytes;
        report
    }

    pub(super) fn new(
        job: &Job<'_>,
        (lowered, abstraction): (&Lowered, &Abstraction),
        schedule: &Schedule,
        tasks: &[Task],
        requests: &Requests,
        pool: &Pool<'_>,
    ) -> Self {
        let outside = Self::outside_arena(job, lowered, abstraction);
        let name = |origin: usize| lowered.draft.origins.nodes[origin].name.to_string();
        let leaving = |from_file| {
            let roots = requests.roots.iter();
            let roots = roots.filter(|root| root.swaps && root.file.is_some() == from_file);
            roots.map(|root| root.label.to_string()).collect()
        };
        let mut seen = HashSet::new();
        let refusals = schedule.refusals.iter().filter(|refusal| {
            let task = &tasks[refusal.entry];
            task.in_place.is_none() && !task.recomputed && seen.insert(refusal.entry)
        });
        let refusals = refusals.map(|refusal| {
            let reason = match refusal.reason {
                crate::schedule::RefusalReason::LaterReader(step) => {
                    let origin = lowered.draft.flow.steps[abstraction.steps[step.index()].0].origin;
                    format!(
                        "{} reads the input later",
                        lowered.draft.origins.nodes[origin]
                    )
                }
                other => other.to_string(),
            };
            (name(tasks[refusal.entry].origin), reason)
        });
        let recomputed = tasks.iter().filter(|task| task.recomputed);
        Self {
            arena_bytes: outside.arena_bytes + pool.planned_bytes(),
            planned_bytes: pool.planned_bytes(),
            lower_bound: outside.arena_bytes + pool.minimum_bytes(),
            optimal: pool.arenas().iter().all(|arena| arena.optimal),
            recomputed: recomputed.map(|task| name(task.origin)).collect(),
            swapped: leaving(false),
            streamed: leaving(true),
            refused_in_place: refusals.collect(),
            ..outside
        }
    }
}

fn total<'a>(types: impl Iterator<Item = &'a TensorType>) -> u64 {
    types.map(|ty| ty.bytes() as u64).sum()
}
