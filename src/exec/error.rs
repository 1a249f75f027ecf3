//! Why a call on a compiled model or an execution failed.

use std::fmt;

use crate::compile::{CompileError, NodeFault};
use crate::tensor::ElementType;

/// One of an execution's bindings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot {
    /// The input with this index.
    Input(usize),
    /// The output with this index.
    Output(usize),
    /// The labels of the output with this index.
    Labels(usize),
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(index) => write!(f, "input {index}"),
            Self::Output(index) => write!(f, "output {index}"),
            Self::Labels(index) => write!(f, "the labels of output {index}"),
        }
    }
}

/// Why a model could not be compiled or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model cannot be compiled for these shapes and options.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The index is out of range, or the output has no loss.
    #[error("the model does not have {0}")]
    NoSuchSlot(Slot),
    /// The index is not one of [`Model::weights`](crate::graph::Model::weights).
    #[error("the model has no weight {0}")]
    NoSuchWeight(usize),
    /// Nothing is bound there.
    #[error("nothing is bound to {0}")]
    Unbound(Slot),
    /// A shared slice was bound where memory must be written.
    #[error("the memory bound to {0} is read-only")]
    ReadOnly(Slot),
    /// A binding's memory is too short for its tensor.
    #[error("the memory for {slot} has {actual} bytes, but the tensor needs {needed}")]
    TooShort {
        /// The binding.
        slot: Slot,
        /// The tensor's size.
        needed: usize,
        /// The memory's size.
        actual: usize,
    },
    /// The element types do not convert.
    #[error("{slot}: {from} cannot be taken as {to}")]
    Conversion {
        /// The binding.
        slot: Slot,
        /// The type that the values have.
        from: ElementType,
        /// The type that is wanted.
        to: ElementType,
    },
    /// A shape disagrees with the model, another input or the layout.
    #[error("{slot}: {cause}")]
    Shape {
        /// The binding.
        slot: Slot,
        /// How it disagrees.
        cause: String,
    },
    /// The model was compiled without [`Training`](super::Training).
    #[error("the model was compiled for inference only")]
    InferenceOnly,
    /// No training or validation step has finished.
    #[error("no loss has been computed yet")]
    NoLossYet,
    /// A started run has not been waited for.
    #[error("a run is in progress")]
    Running,
    /// There is no started run to wait for.
    #[error("no run was started")]
    NotStarted,
    /// A host's operator or observer panicked, in this run or in an earlier training step.
    #[error("a run panicked")]
    Panicked,
    /// A step failed on its data, as when an index is out of range.
    #[error("{0}")]
    Step(NodeFault),
    /// Memory could not be allocated, lent or swapped.
    #[error(transparent)]
    Pool(#[from] crate::pool::Error),
    /// The system refused something.
    #[error("cannot {doing}: {source}")]
    Io {
        /// What was being done.
        doing: String,
        /// The system's error.
        source: std::io::Error,
    },
    /// The file that a budget swaps tensors to could not be made, written or read.
    #[error(
        "cannot use a temporary file in {}: {}; set TMPDIR to a folder with room",
        std::env::temp_dir().display(), .0.kind()
    )]
    TemporaryFile(#[source] std::io::Error),
}
