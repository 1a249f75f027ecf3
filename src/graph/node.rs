//! Nodes and their attributes.

use std::fmt;
use std::sync::Arc;

use super::{Constant, Graph, Operator};

/// The value of a node's attribute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attribute {
    /// An integer or a flag.
    Int(i64),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A number.
    Float(f32),
    /// A list of numbers.
    Floats(Vec<f32>),
    /// Text.
    Text(String),
    /// A list of texts.
    Texts(Vec<String>),
    /// A tensor.
    Tensor(Constant),
    /// A branch, which may read the values of the graphs around it.
    Graph(Box<Graph>),
    /// Inside a called subgraph: the calling node's attribute of this name.
    Reference(String),
    /// A value that no operator takes: its kind in the file, or why it cannot be read.
    Other(String),
}

macro_rules! attribute_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Attribute {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
attribute_from!(i64 => Int, Vec<i64> => Ints, f32 => Float, Vec<f32> => Floats, &str => Text,
    Constant => Tensor, Graph => Graph);

impl<const N: usize> From<[i64; N]> for Attribute {
    fn from(values: [i64; N]) -> Self {
        Self::Ints(values.into())
    }
}

#[derive(Clone)]
pub(crate) enum NodeKind {
    /// An ONNX operator. Outside ONNX's own domain the name is `domain.Name`.
    Standard(String),
    Call(String),
    Custom(Arc<dyn Operator>),
}

/// One operation. It names the values that it reads and writes; `""` skips an optional one.
#[derive(Clone)]
pub struct Node {
    pub(crate) name: String,
    pub(crate) kind: NodeKind,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) attributes: Vec<(String, Attribute)>,
}

impl Node {
    /// The ONNX operator `operator`.
    pub fn new(
        operator: impl Into<String>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        outputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::of_kind(NodeKind::Standard(operator.into()), inputs, outputs)
    }

    /// A call of the model's subgraph named `subgraph`.
    pub fn call(
        subgraph: impl Into<String>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        outputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::of_kind(NodeKind::Call(subgraph.into()), inputs, outputs)
    }

    /// A host's own operator.
    pub fn custom(
        operator: Arc<dyn Operator>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        outputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::of_kind(NodeKind::Custom(operator), inputs, outputs)
    }

    fn of_kind(
        kind: NodeKind,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        outputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            name: String::new(),
            kind,
            inputs: inputs.into_iter().map(Into::into).collect(),
            outputs: outputs.into_iter().map(Into::into).collect(),
            attributes: Vec::new(),
        }
    }

    /// Names the node for errors and traces, which otherwise use its first output.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Adds an attribute. Of two with one name, the later counts.
    #[must_use]
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.attributes.push((name.into(), value.into()));
        self
    }

    pub(crate) fn operator_name(&self) -> &str {
        match &self.kind {
            NodeKind::Standard(name) | NodeKind::Call(name) => name,
            NodeKind::Custom(operator) => operator.name(),
        }
    }

    pub(crate) fn label(&self) -> &str {
        match self.outputs.first() {
            Some(output) if self.name.is_empty() => output,
            _ => &self.name,
        }
    }

    /// The names that it reads, in its branches too.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &String> {
        let captured = self.branches().flat_map(|branch| &branch.captures);
        let named = self.inputs.iter().filter(|name| !name.is_empty());
        named.chain(captured)
    }

    pub(crate) fn branches(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().filter_map(|(_, value)| match value {
            Attribute::Graph(graph) => Some(&**graph),
            _ => None,
        })
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = self.operator_name().escape_debug();
        write!(f, "node {:?} ({operator})", self.label())
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}: {:?} -> {:?}", self.inputs, self.outputs)
    }
}
