//! Models as their author states them: named values, nodes and subgraphs, before shapes are known.
//!
//! A [`Model`] comes from an ONNX file or from a [`GraphBuilder`]. Nodes use ONNX's operator
//! names and attributes, call other graphs, or run a host's own [`Operator`].
//!
//! ```
//! use tenpool::graph::{Constant, Dim, GraphBuilder, Model, Node};
//! use tenpool::tensor::ElementType;
//!
//! let graph = GraphBuilder::new("dense")
//!     .input("x", ElementType::F32, [Dim::symbol("batch"), Dim::Fixed(2)])
//!     .weight("w", Constant::new(&[2, 1], &[0.5f32, -1.0])?)
//!     .node(Node::new("MatMul", ["x", "w"], ["h"]))
//!     .node(Node::new("Relu", ["h"], ["y"]))
//!     .output("y")
//!     .build()?;
//! let model = Model::new(graph, [])?;
//! assert_eq!(model.inputs()[0].name(), "x");
//! # Ok::<(), tenpool::graph::GraphError>(())
//! ```

mod builder;
mod constant;
mod error;
mod model;
mod node;
mod operator;
mod types;

pub use builder::{Graph, GraphBuilder};
pub use constant::Constant;
pub use error::GraphError;
pub use model::Model;
pub use node::{Attribute, Node};
pub use operator::{Call, Operator, OperatorError};
pub use types::{Dim, Port, TensorType};

pub(crate) use constant::FileRange;
pub(crate) use node::NodeKind;
pub(crate) use types::{Dims, onnx_element};

/// The most axes a tensor may have.
pub(crate) const MAX_RANK: usize = 12;
/// The most bytes one tensor may have.
pub(crate) const MAX_TENSOR_BYTES: u64 = 1 << 42;
/// The most nodes a model may have once its calls are expanded.
pub(crate) const MAX_NODES: usize = 1_000_000;
/// The deepest that calls and branches may nest.
pub(crate) const MAX_NESTING: usize = 32;
/// The operator set that built graphs use unless they name another.
pub(crate) const DEFAULT_OPSET: i64 = 23;
