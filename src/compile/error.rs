//! Why a model cannot be compiled.

use std::fmt;

use crate::ops::Fault;

/// Why a model cannot be compiled for the given shapes and options.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CompileError {
    /// Every node that needs something that tenpool lacks.
    #[error("the model needs what tenpool does not support:{}", list(.0))]
    Unsupported(Vec<NodeFault>),
    /// A node that no runtime could compute, such as one whose shapes disagree.
    #[error("{0}")]
    Invalid(NodeFault),
    /// An option is out of range, or names something that the model lacks.
    #[error("{0}")]
    Options(String),
    /// Nothing that is allowed meets the budget.
    #[error(
        "the model does not fit in {budget} bytes; the smallest workable budget is {smallest}{}",
        unsplit.as_ref().map_or(String::new(), |why| format!(" (the batch cannot be split: {why})"))
    )]
    #[non_exhaustive]
    DoesNotFit {
        /// The budget asked for.
        budget: u64,
        /// The smallest budget that was found to work.
        smallest: u64,
        /// Why the batch could not be split, if that was allowed.
        unsplit: Option<String>,
    },
    /// The tensors could not be placed.
    #[error(transparent)]
    Pool(#[from] crate::pool::Error),
    /// The steps could not be scheduled.
    #[error("cannot schedule the model: {0}")]
    Schedule(String),
}

/// A node and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeFault {
    /// The node's name and operator, or the input, output or weight at fault.
    pub node: String,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for NodeFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.node, self.cause)
    }
}

fn list(faults: &[NodeFault]) -> String {
    faults
        .iter()
        .flat_map(|fault| ["\n  ".into(), fault.to_string()])
        .collect::<Vec<String>>()
        .concat()
}

impl CompileError {
    pub(super) fn at(node: impl fmt::Display, fault: Fault) -> Self {
        let located = NodeFault {
            node: node.to_string(),
            cause: fault.to_string(),
        };
        match fault {
            Fault::Unsupported(_) => Self::Unsupported(vec![located]),
            _ => Self::Invalid(located),
        }
    }
}
