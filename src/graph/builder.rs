//! Building a graph and putting its nodes in order.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};

use petgraph::Direction;
use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{
    Attribute, Constant, DEFAULT_OPSET, Dim, GraphError, MAX_NESTING, MAX_NODES, Node, Port,
};
use crate::tensor::ElementType;

/// An acyclic graph of nodes: a model's entry, a subgraph that it calls, or a branch.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) name: String,
    pub(crate) opset: i64,
    /// Every input's name, typed or not.
    pub(crate) parameters: Vec<String>,
    pub(crate) ports: Vec<Port>,
    pub(crate) outputs: Vec<String>,
    pub(crate) weights: Vec<(String, Constant)>,
    /// The model-wide index of this graph's first weight.
    pub(crate) first_weight: usize,
    /// Values for attributes that a call leaves out.
    pub(crate) defaults: Vec<(String, Attribute)>,
    /// The types that the model's file states for values, which matter only where a node is not understood.
    pub(crate) stated: HashMap<String, (ElementType, Vec<Dim>)>,
    /// Names read here and defined in a graph around this one.
    pub(crate) captures: BTreeSet<String>,
    /// Edges run from producer to consumer. Operand order is in the nodes.
    pub(crate) dag: DiGraph<Node, ()>,
    order: Vec<NodeIndex>,
    /// The names that the outputs depend on.
    needed: HashSet<String>,
    nesting: usize,
}

impl Graph {
    /// The nodes that the outputs need: producers first, and otherwise as their author listed them.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.order.iter().map(|&index| &self.dag[index])
    }

    /// How many of a node's outputs there are up to the last that is needed.
    pub(crate) fn needed_outputs(&self, node: &Node) -> usize {
        let last = node
            .outputs
            .iter()
            .rposition(|name| self.needed.contains(name));
        last.map_or(0, |last| last + 1)
    }

    /// Whether an output depends on a name that this graph does not define. If none does, the name
    /// no longer counts as undefined.
    pub(crate) fn misses(&mut self, name: &str) -> bool {
        self.captures.remove(name) && self.needed.contains(name)
    }

    /// Drops from the order whatever no output depends on.
    fn keep_needed(&mut self) {
        self.needed.extend(self.outputs.iter().cloned());
        for index in std::mem::take(&mut self.order).into_iter().rev() {
            let node = &self.dag[index];
            if self.needed_outputs(node) > 0 {
                let reads = node.reads().cloned();
                self.needed.extend(reads);
                self.order.push(index);
            }
        }
        self.order.reverse();
    }
}

/// Collects a [`Graph`]'s inputs, weights, nodes and outputs. Nodes may come in any order.
#[derive(Clone, Debug)]
#[must_use]
pub struct GraphBuilder {
    graph: Graph,
}

impl GraphBuilder {
    /// An empty graph. Calls find a subgraph by this name.
    pub fn new(name: impl Into<String>) -> Self {
        let graph = Graph {
            name: name.into(),
            opset: DEFAULT_OPSET,
            parameters: Vec::new(),
            ports: Vec::new(),
            outputs: Vec::new(),
            weights: Vec::new(),
            first_weight: 0,
            defaults: Vec::new(),
            stated: HashMap::new(),
            captures: BTreeSet::new(),
            dag: DiGraph::new(),
            order: Vec::new(),
            needed: HashSet::new(),
            nesting: 0,
        };
        Self { graph }
    }

    /// The version of ONNX's operator set that the nodes follow; 23 by default.
    pub fn opset(mut self, version: i64) -> Self {
        self.graph.opset = version;
        self
    }

    /// Adds an input with a declared type, as the entry graph needs.
    pub fn input(
        mut self,
        name: impl Into<String>,
        element: ElementType,
        dims: impl IntoIterator<Item = impl Into<Dim>>,
    ) -> Self {
        let name = name.into();
        self.graph.ports.push(Port {
            name: name.clone(),
            element,
            dims: dims.into_iter().map(Into::into).collect(),
        });
        self.parameter(name)
    }

    /// Adds an input of a subgraph, which takes its type from each call.
    pub fn parameter(mut self, name: impl Into<String>) -> Self {
        self.graph.parameters.push(name.into());
        self
    }

    /// Adds a weight. Training updates those of type `f32`.
    pub fn weight(mut self, name: impl Into<String>, value: Constant) -> Self {
        self.graph.weights.push((name.into(), value));
        self
    }

    /// Sets what an [`Attribute::Reference`] yields when a call gives no such attribute.
    pub fn default_attribute(
        mut self,
        name: impl Into<String>,
        value: impl Into<Attribute>,
    ) -> Self {
        self.graph.defaults.push((name.into(), value.into()));
        self
    }

    /// Adds a node.
    pub fn node(mut self, node: Node) -> Self {
        self.graph.dag.add_node(node);
        self
    }

    /// Makes a value the next output.
    pub fn output(mut self, name: impl Into<String>) -> Self {
        self.graph.outputs.push(name.into());
        self
    }

    /// Links the nodes. Fails on a name defined twice, a cycle, or a passed limit.
    pub fn build(self) -> Result<Graph, GraphError> {
        let mut graph = self.graph;
        let branches = graph.dag.node_weights().flat_map(Node::branches);
        graph.nesting = branches.map(|inner| inner.nesting + 1).max().unwrap_or(0);
        check_limits(graph.dag.node_count(), graph.nesting)?;
        let (edges, captures) = link(&graph)?;
        graph.captures = captures;
        for (producer, reader) in edges {
            graph.dag.add_edge(producer, reader, ());
        }
        if let Err(cycle) = toposort(&graph.dag, None) {
            return Err(GraphError::Cycle {
                node: graph.dag[cycle.node_id()].to_string(),
                graph: graph.name,
            });
        }
        graph.order = stable_order(&graph.dag);
        graph.keep_needed();
        Ok(graph)
    }
}

pub(super) fn check_limits(nodes: usize, nesting: usize) -> Result<(), GraphError> {
    let (what, limit) = if nodes > MAX_NODES {
        ("nodes, with calls expanded", MAX_NODES)
    } else if nesting > MAX_NESTING {
        ("nested or recursive calls and branches", MAX_NESTING)
    } else {
        return Ok(());
    };
    let limit = limit as u64;
    Err(GraphError::Limit { what, limit })
}

type Edges = Vec<(NodeIndex, NodeIndex)>;

/// Finds each read's producer, and the names that have none in this graph.
fn link(graph: &Graph) -> Result<(Edges, BTreeSet<String>), GraphError> {
    let given = graph.weights.iter().map(|(name, _)| name);
    let given = given.chain(&graph.parameters).map(|name| (name, None));
    let computed = graph.dag.node_indices().flat_map(|index| {
        let outputs = graph.dag[index].outputs.iter();
        outputs.map(move |name| (name, Some(index)))
    });
    let mut producers = HashMap::new();
    for (name, producer) in given.chain(computed).filter(|(name, _)| !name.is_empty()) {
        if producers.insert(name, producer).is_some() {
            return Err(GraphError::DuplicateValue {
                graph: graph.name.clone(),
                name: name.clone(),
            });
        }
    }

    let mut edges = Vec::new();
    let mut captures = BTreeSet::new();
    for reader in graph.dag.node_indices() {
        for name in graph.dag[reader].reads() {
            match producers.get(name) {
                Some(producer) => edges.extend(producer.map(|producer| (producer, reader))),
                None => _ = captures.insert(name.clone()),
            }
        }
    }
    let outputs = graph.outputs.iter();
    captures.extend(
        outputs
            .filter(|name| !producers.contains_key(name))
            .cloned(),
    );
    Ok((edges, captures))
}

/// The topological order nearest to the author's; petgraph's own would shuffle branches.
fn stable_order(dag: &DiGraph<Node, ()>) -> Vec<NodeIndex> {
    let mut waiting: Vec<usize> = dag
        .node_indices()
        .map(|node| dag.neighbors_directed(node, Direction::Incoming).count())
        .collect();
    let mut ready: BinaryHeap<_> = dag.externals(Direction::Incoming).map(Reverse).collect();
    let mut order = Vec::with_capacity(dag.node_count());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for reader in dag.neighbors(node) {
            waiting[reader.index()] -= 1;
            if waiting[reader.index()] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    order
}
