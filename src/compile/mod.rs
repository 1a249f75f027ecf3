//! From a model to a program for given shapes: a file per pass.
//!
//! `passes` expands, fuses and differentiates the model; `abstraction` hands the steps to the
//! scheduler; `program` turns the schedule into pool requests; `budget` searches among the results.

mod abstraction;
mod binder;
mod budget;
mod differentiate;
mod draft;
mod error;
mod expand;
mod fuse;
mod objective;
mod options;
pub(crate) mod origin;
mod passes;
pub(crate) mod program;
mod proportion;
mod prune;
mod report;
pub(crate) mod requests;
mod samples;
mod signature;
mod support;
mod train;

use std::sync::Arc;

pub use error::{CompileError, NodeFault};
pub use options::{Allow, Options, Training};
pub use report::MemoryReport;
pub(crate) use signature::{Form, Mode, Signature, converts};
pub(crate) use support::with_all_refusals;

use crate::graph::Model;
use crate::ops::spill::MomentFile;
use crate::tensor::ElementType;

/// Every tensor starts on a cache line.
pub(crate) const ALIGNMENT: u64 = 64;

/// Where the tensors that outlast a run are kept. All of a model's programs agree on it.
#[derive(Clone, Debug)]
pub(crate) enum Residency {
    /// Weights and optimiser state are in memory, shared by all executions.
    Shared,
    /// Each execution reads the weights from the model's file into its own arena.
    StreamedWeights,
    /// As `Shared`, with the optimiser state in a file.
    SpilledMoments(Arc<MomentFile>),
}

/// Everything that a program depends on.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) model: &'a Model,
    pub(crate) options: &'a Options,
    pub(crate) threads: usize,
    pub(crate) residency: &'a Residency,
    pub(crate) signature: &'a Signature,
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
            Some(training)
                if weight.tensor_type().element() == ElementType::F32
                    && !training.freezes(name) =>
            {
                training.optimizer.moments()
            }
            _ => 0,
        })
}
