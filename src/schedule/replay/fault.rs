//! What a replay can find wrong.

use thiserror::Error;

use crate::schedule::graph::{StepId, ValueId};
use crate::schedule::output::StorageId;

/// The first fault that [`Graph::replay`](crate::schedule::Graph::replay) met.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[error("{}{fault}", entry.map(|entry| format!("entry {entry}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct ReplayError {
    /// The position of the entry at fault, if the fault lies in one.
    pub entry: Option<usize>,
    /// What is wrong.
    pub fault: Fault,
}

/// A way in which a schedule fails to compute its graph.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The entry's step is unknown, or its operands, sizes or flags are not the step's.
    #[error("it does not match its step")]
    Mismatch,
    /// The step never runs.
    #[error("{0} never runs")]
    Skipped(StepId),
    /// The step runs twice, though it is not repeatable or updates a value.
    #[error("{0} runs again, but may run only once")]
    Repeated(StepId),
    /// The value was never put where it is read, or has been overwritten.
    #[error("{0} is not where it is expected")]
    Missing(ValueId),
    /// The value has had more or fewer updates than in the graph's own order.
    #[error("{0} is used on the wrong side of an update")]
    WrongVersion(ValueId),
    /// The storage is unknown or too small, does not list the entry as a use, or is not resident
    /// in time.
    #[error("{0} is not available")]
    Unavailable(StorageId),
    /// An entry writes into an external, state or streamed value.
    #[error("{0} must not be overwritten")]
    Protected(StorageId),
    /// The storage's kind, size or spans do not suit what it holds.
    #[error("{0} is malformed")]
    BadStorage(StorageId),
    /// In a concurrent schedule, the entry does not wait for this one, whose bytes it touches.
    #[error("it races with entry {0}")]
    Race(usize),
    /// The storages peak at this many bytes, which is not what the schedule says.
    #[error("the peak is really {0} bytes")]
    WrongPeak(u128),
}
