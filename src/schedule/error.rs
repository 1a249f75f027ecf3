//! Why a graph was refused or could not be scheduled.

use std::fmt;

use thiserror::Error;

use super::graph::{StepId, ValueId};
use super::output::{Schedule, StorageId};

/// A value, view or step that cannot be added to a [`Graph`](super::Graph).
#[derive(Clone, Debug, Error, PartialEq)]
#[non_exhaustive]
pub enum GraphError {
    /// The handle comes from another graph.
    #[error("{value} is not in this graph")]
    UnknownValue {
        /// The handle.
        value: ValueId,
    },
    /// Values and scratch would add up to more than 2^56 bytes.
    #[error("{bytes} more bytes would take the graph past its limit of 2^56")]
    TooLarge {
        /// The size that was refused.
        bytes: u64,
    },
    /// A cost is negative, infinite or not a number.
    #[error("a cost must be a finite number of seconds, zero or more, not {seconds}")]
    BadTime {
        /// The cost.
        seconds: f64,
    },
    /// A view passes the end of its source.
    #[error("a view of {bytes} bytes at offset {offset} passes the end of {value}")]
    ViewOutOfRange {
        /// The source.
        value: ValueId,
        /// Where the view starts.
        offset: u64,
        /// The view's size.
        bytes: u64,
    },
    /// Steps were added in an order in which they cannot run.
    #[error("{step} reads {value}, which no earlier step writes")]
    ReadBeforeWrite {
        /// The reader.
        step: StepId,
        /// What it reads.
        value: ValueId,
    },
    /// A step writes a view, or a value that exists before the run.
    #[error("{step} writes {value}, which is not a whole temporary or output")]
    NotWritable {
        /// The writer.
        step: StepId,
        /// What it writes.
        value: ValueId,
    },
    /// A value would have two writers.
    #[error("{step} writes {value}, which is written already")]
    WrittenTwice {
        /// The second writer.
        step: StepId,
        /// What it writes.
        value: ValueId,
    },
    /// A step updates a temporary, an input, an output or a streamed value.
    #[error("{step} updates {value}, which is neither external nor state")]
    NotUpdatable {
        /// The step.
        step: StepId,
        /// What it updates.
        value: ValueId,
    },
    /// An in-place request names a position that the step lacks.
    #[error("{step} offers output {output} in place of input {input}, but lacks one of them")]
    NoSuchOperand {
        /// The step.
        step: StepId,
        /// The position among its reads.
        input: usize,
        /// The position among its writes.
        output: usize,
    },
    /// A concatenation does something other than join its reads.
    #[error(
        "{step} is a concatenation: it must write one value as large as its reads together, with no update or in-place request"
    )]
    BadConcatenation {
        /// The step.
        step: StepId,
    },
}

/// Why [`Graph::schedule`](super::Graph::schedule) returned no schedule.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// Nothing that the options allow meets the budget.
    #[error("a budget of {budget} bytes is too small; the smallest found to work is {}", smallest.peak_bytes)]
    OverBudget {
        /// The budget asked for.
        budget: u64,
        /// The schedule with the smallest peak found. Any budget from its peak up succeeds.
        smallest: Box<Schedule>,
    },
    /// No step writes an output.
    #[error("{value} is an output, but no step writes it")]
    UnwrittenOutput {
        /// The output.
        value: ValueId,
    },
    /// A field of [`Options`](super::Options) is out of range.
    #[error("option `{name}` must be {expected}")]
    BadOption {
        /// The field.
        name: &'static str,
        /// What it may hold.
        expected: &'static str,
    },
}

impl fmt::Display for ValueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "value {}", self.0)
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {}", self.0)
    }
}

impl fmt::Display for StorageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "storage {}", self.0)
    }
}
