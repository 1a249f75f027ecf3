//! Accounting for every byte of tensor memory that a program needs.

use serde::Serialize;

/// The memory that one execution needs, and what was done to lower it. With
/// [ranges](super::Options::ranges) it is a ceiling for every size in them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemoryReport {
    /// All that a budget covers: the sum of the next six.
    pub arena_bytes: u64,
    /// The planned arena: activations, gradients, scratch and any weights on their way through.
    pub planned_bytes: u64,
    /// Weights that stay in memory, shared by all executions.
    pub weight_bytes: u64,
    /// Optimiser state that stays in memory.
    pub optimizer_bytes: u64,
    /// Small tensors that were computed when compiling.
    pub constant_bytes: u64,
    /// The inputs, labels and outputs in the caller's memory.
    pub binding_bytes: u64,
    /// A decoder's keys and values, for its whole context.
    pub cache_bytes: u64,
    /// What `arena_bytes` would be if the planner wasted nothing.
    pub lower_bound: u64,
    /// Whether no smaller arena exists for this schedule.
    pub optimal: bool,
    /// How many parts the batch runs in.
    pub batch_parts: usize,
    /// The threads that kernels have scratch for: all of them, unless the budget needs fewer.
    pub threads: usize,
    /// The node of each step that runs again.
    pub recomputed: Vec<String>,
    /// The tensors that leave the arena for a temporary file.
    pub swapped: Vec<String>,
    /// The weights that are read from the model's file on every run, whole or in part.
    pub streamed: Vec<String>,
    /// Whether the optimiser state is kept in a temporary file.
    pub optimizer_swapped: bool,
    /// The nodes that could have overwritten an input and did not, each with the reason.
    pub refused_in_place: Vec<(String, String)>,
    /// The operators that were [only sized](super::Options::plan_only). Whatever scratch they need
    /// is missing from these figures.
    pub unknown_scratch: Vec<String>,
}

impl MemoryReport {
    /// All but the planned arena.
    pub(crate) fn outside_bytes(&self) -> u64 {
        self.weight_bytes
            + self.optimizer_bytes
            + self.constant_bytes
            + self.binding_bytes
            + self.cache_bytes
    }
}
