//! Why an operator cannot be lowered or run. The caller adds the node.

use crate::graph::{GraphError, OperatorError};

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// Valid in ONNX, but not something we compute.
    #[error("{0}")]
    Unsupported(String),
    /// Wrong in any runtime: shapes that disagree, an index out of range.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Host(OperatorError),
    #[error("cannot reach its data: {0}")]
    Io(#[from] std::io::Error),
    /// No fault of the node's.
    #[error("{0}")]
    TemporaryFile(std::io::Error),
}

impl From<GraphError> for Fault {
    fn from(error: GraphError) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// A [`Fault::Invalid`] from format arguments.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::ir::Fault::Invalid(format!($($message)*)) };
}

/// A [`Fault::Unsupported`] from format arguments.
macro_rules! unsupported {
    ($($message:tt)*) => { $crate::ir::Fault::Unsupported(format!($($message)*)) };
}

pub(crate) use {invalid, unsupported};
