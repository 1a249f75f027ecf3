//! Listing every operator and attribute that we cannot honour, whatever the shapes.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::error::{CompileError, NodeFault};
use crate::graph::{Attribute, Graph, Model, Node, NodeKind};
use crate::ops;

/// The versions of ONNX's operator set whose definitions we follow.
const OPSETS: RangeInclusive<i64> = 9..=ops::NEWEST_OPSET;

/// Adds to a refusal what the nodes that it kept from being expanded would be refused for.
pub(crate) fn with_all_refusals(model: &Model, error: CompileError) -> CompileError {
    let CompileError::Unsupported(mut faults) = error else {
        return error;
    };
    let (mut waiting, mut called) = (vec![model.entry()], HashSet::new());
    let mut listed: HashSet<String> = faults.iter().map(|fault| fault.node.clone()).collect();
    while let Some(graph) = waiting.pop() {
        for node in graph.nodes() {
            let attributes = node.attributes.iter().map(|(name, value)| (&**name, value));
            let causes = refusals(node, attributes);
            if !causes.is_empty() && listed.insert(node.to_string()) {
                faults.push(NodeFault::new(node, causes.join(", ")));
            }
            waiting.extend(node.branches());
            if let NodeKind::Call(name) = &node.kind
                && called.insert(name)
            {
                waiting.push(&model.subgraphs()[name]);
            }
        }
    }
    CompileError::Unsupported(faults)
}

pub(super) fn check_opset(graph: &Graph) -> Result<(), CompileError> {
    if OPSETS.contains(&graph.opset) {
        return Ok(());
    }
    let cause = format!("operator set {}, outside {OPSETS:?}", graph.opset);
    let fault = NodeFault::new(format_args!("graph {:?}", graph.name), cause);
    Err(CompileError::Unsupported(vec![fault]))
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
