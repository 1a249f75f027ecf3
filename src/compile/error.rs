//! Why a model cannot be compiled.

use std::collections::HashMap;
use std::fmt;

use crate::ir::Fault;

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

impl NodeFault {
    pub(crate) fn new(node: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self {
            node: node.to_string(),
            cause: cause.to_string(),
        }
    }

    /// What stands in brackets after a node's name.
    fn operator(&self) -> &str {
        let bracketed = self.node.rsplit_once("\" (");
        bracketed.map_or("", |(_, operator)| operator)
    }
}

/// A line for each operator and cause.
fn list(faults: &[NodeFault]) -> String {
    const MOST_LINES: usize = 50;
    let (mut groups, mut known) = (Vec::new(), HashMap::new());
    for fault in faults {
        let key = (fault.operator(), &fault.cause);
        let group = *known.entry(key).or_insert(groups.len());
        match groups.get_mut(group) {
            Some((_, others)) => *others += 1,
            None => groups.push((fault, 0usize)),
        }
    }
    let lines = groups
        .iter()
        .take(MOST_LINES)
        .map(|&(fault, others)| match others {
            0 => format!("\n  {fault}"),
            _ => format!("\n  {} nodes, such as {fault}", others + 1),
        });
    let rest = groups
        .len()
        .checked_sub(MOST_LINES)
        .filter(|&rest| rest > 0);
    lines
        .chain(rest.map(|rest| format!("\n  and {rest} more causes")))
        .collect()
}

impl CompileError {
    pub(super) fn at(node: impl fmt::Display, fault: Fault) -> Self {
        let located = NodeFault::new(node, &fault);
        match fault {
            Fault::Unsupported(_) => Self::Unsupported(vec![located]),
            _ => Self::Invalid(located),
        }
    }
}
