//! Listing every operator and attribute that we cannot honour, before shapes are known.

use std::ops::RangeInclusive;

use super::{CompileError, NodeFault};
use crate::graph::{Attribute, Graph, Model, Node, NodeKind};
use crate::ops;

/// The versions of ONNX's operator set whose definitions we follow.
const OPSETS: RangeInclusive<i64> = 9..=ops::NEWEST_OPSET;

pub(crate) fn check_support(model: &Model) -> Result<(), CompileError> {
    let mut faults = Vec::new();
    for graph in [model.entry()]
        .into_iter()
        .chain(model.subgraphs().values())
    {
        if !OPSETS.contains(&graph.opset) {
            faults.push(NodeFault {
                node: format!("graph {:?}", graph.name),
                cause: format!("operator set {}, outside {OPSETS:?}", graph.opset),
            });
        }
        check_graph(graph, &mut faults);
    }
    match faults.is_empty() {
        true => Ok(()),
        false => Err(CompileError::Unsupported(faults)),
    }
}

fn check_graph(graph: &Graph, faults: &mut Vec<NodeFault>) {
    for node in graph.nodes() {
        let attributes = node.attributes.iter().map(|(name, value)| (&**name, value));
        let causes = refusals(node, attributes);
        if !causes.is_empty() {
            faults.push(NodeFault {
                node: node.to_string(),
                cause: causes.join(", "),
            });
        }
        node.branches()
            .for_each(|branch| check_graph(branch, faults));
    }
}

/// What cannot be honoured about `node` when it has these attributes.
pub(super) fn refusals<'a>(
    node: &Node,
    attributes: impl Iterator<Item = (&'a str, &'a Attribute)>,
) -> Vec<String> {
    let unknown = |(name, _)| format!("attribute {name:?}");
    match &node.kind {
        NodeKind::Call(_) => Vec::new(),
        NodeKind::Custom(_) => attributes.map(unknown).collect(),
        NodeKind::Standard(name) if name == "If" => {
            let other = |(name, _): &(&str, _)| !matches!(*name, "then_branch" | "else_branch");
            attributes.filter(other).map(unknown).collect()
        }
        NodeKind::Standard(name) => match ops::find(name) {
            None => vec![format!("operator {}", name.escape_debug())],
            Some(definition) => attributes
                .filter_map(|(name, value)| definition.refusal(name, value))
                .collect(),
        },
    }
}
