//! An entry graph with the subgraphs that it calls.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::builder::check_limits;
use super::{Attribute, Constant, Graph, GraphError, NodeKind, Port};

/// A whole model, checked for structure. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Model {
    parts: Arc<Parts>,
}

#[derive(Debug)]
struct Parts {
    entry: Graph,
    subgraphs: BTreeMap<String, Graph>,
    weights: Vec<(String, Constant)>,
}

impl Model {
    /// `entry` defines the model's inputs and outputs; any graph may call any of `subgraphs`.
    ///
    /// Fails on an undefined value, an unknown or duplicate subgraph, or recursion.
    pub fn new(
        mut entry: Graph,
        subgraphs: impl IntoIterator<Item = Graph>,
    ) -> Result<Self, GraphError> {
        check_closed(&entry)?;
        let mut ports = entry.ports.iter().map(Port::name);
        let mut parameters = entry.parameters.iter();
        if let Some(name) = parameters.find(|name| ports.next() != Some(name)) {
            return Err(GraphError::UntypedInput(name.clone()));
        }
        let mut weights = Vec::new();
        number_weights(&mut entry, &mut weights);
        let mut by_name = BTreeMap::new();
        for mut graph in subgraphs {
            check_closed(&graph)?;
            number_weights(&mut graph, &mut weights);
            if let Some(twin) = by_name.insert(graph.name.clone(), graph) {
                return Err(GraphError::DuplicateSubgraph(twin.name));
            }
        }
        let mut sizes = HashMap::new();
        for graph in by_name.values().chain([&entry]) {
            expanded_size(graph, &by_name, 0, &mut sizes)?;
        }
        let parts = Arc::new(Parts {
            entry,
            subgraphs: by_name,
            weights,
        });
        Ok(Self { parts })
    }

    /// The inputs, in the order that bindings use.
    pub fn inputs(&self) -> &[Port] {
        &self.parts.entry.ports
    }

    /// The outputs' names, in the order that bindings use.
    pub fn outputs(&self) -> &[String] {
        &self.parts.entry.outputs
    }

    /// Every weight with its initial value. A graph's own weights come before those of its
    /// branches, in the order that nodes and attributes were added; subgraphs follow the entry.
    pub fn weights(&self) -> &[(String, Constant)] {
        &self.parts.weights
    }

    pub(crate) fn entry(&self) -> &Graph {
        &self.parts.entry
    }

    pub(crate) fn subgraphs(&self) -> &BTreeMap<String, Graph> {
        &self.parts.subgraphs
    }
}

fn check_closed(graph: &Graph) -> Result<(), GraphError> {
    match graph.captures.first() {
        None => Ok(()),
        Some(name) => Err(GraphError::UndefinedValue {
            graph: graph.name.clone(),
            name: name.clone(),
        }),
    }
}

fn number_weights(graph: &mut Graph, all: &mut Vec<(String, Constant)>) {
    graph.first_weight = all.len();
    all.extend(graph.weights.iter().cloned());
    for node in graph.dag.node_weights_mut() {
        for (_, attribute) in &mut node.attributes {
            if let Attribute::Graph(branch) = attribute {
                number_weights(branch, all);
            }
        }
    }
}

/// A graph's nodes and levels of nesting once calls are expanded, refused past the limits.
fn expanded_size<'a>(
    graph: &'a Graph,
    subgraphs: &'a BTreeMap<String, Graph>,
    depth: usize,
    known: &mut HashMap<&'a str, (usize, usize)>,
) -> Result<(usize, usize), GraphError> {
    check_limits(0, depth)?;
    let (mut nodes, mut nesting) = (graph.dag.node_count(), 0);
    for node in graph.nodes() {
        let mut inner = Vec::new();
        for branch in node.branches() {
            inner.push(expanded_size(branch, subgraphs, depth + 1, known)?);
        }
        if let NodeKind::Call(name) = &node.kind {
            let callee = subgraphs
                .get(name)
                .ok_or_else(|| GraphError::UnknownSubgraph {
                    node: node.to_string(),
                    name: name.clone(),
                })?;
            let size = match known.get(name.as_str()) {
                Some(&size) => size,
                None => expanded_size(callee, subgraphs, depth + 1, known)?,
            };
            known.insert(name, size);
            inner.push(size);
        }
        for (inner_nodes, inner_nesting) in inner {
            nodes += inner_nodes;
            nesting = nesting.max(inner_nesting + 1);
            check_limits(nodes, nesting)?;
        }
    }
    Ok((nodes, nesting))
}
