//! What can be wrong with a model's structure.

/// A model that cannot be put together.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// Two values of one graph have the same name.
    #[error("graph {graph:?} defines {name:?} twice")]
    DuplicateValue {
        /// The graph's name.
        graph: String,
        /// The value's name.
        name: String,
    },
    /// A value is read but never defined.
    #[error("graph {graph:?} reads {name:?}, which nothing defines")]
    UndefinedValue {
        /// The graph's name.
        graph: String,
        /// The value's name.
        name: String,
    },
    /// A node depends on its own result.
    #[error("graph {graph:?} has a cycle through {node}")]
    Cycle {
        /// The graph's name.
        graph: String,
        /// A node on the cycle.
        node: String,
    },
    /// Two subgraphs have the same name.
    #[error("two subgraphs are named {0:?}")]
    DuplicateSubgraph(String),
    /// A node calls a subgraph that the model lacks.
    #[error("{node} calls {name:?}, which is not a subgraph of the model")]
    UnknownSubgraph {
        /// The calling node.
        node: String,
        /// The name it calls.
        name: String,
    },
    /// An input of the entry graph has no type.
    #[error("input {0:?} of the entry graph has no type")]
    UntypedInput(String),
    /// A constant's data does not match its shape.
    #[error("a tensor of {expected} bytes was given {actual}")]
    Length {
        /// Bytes that the shape needs.
        expected: usize,
        /// Bytes given.
        actual: usize,
    },
    /// A stated limit was passed.
    #[error("too many {what}: the limit is {limit}")]
    Limit {
        /// What was counted.
        what: &'static str,
        /// The most allowed.
        limit: u64,
    },
}
