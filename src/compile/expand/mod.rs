//! From a model to a flow: shapes are worked out, constants folded and calls expanded.

mod branch;
mod node;
mod stated;

use std::collections::HashMap;

use super::draft::Draft;
use super::error::{CompileError, NodeFault};
use super::job::Job;
use super::origin::Scope;
use super::support;
use crate::graph::{Attribute, Graph, Node, NodeKind};
use crate::ir::{Fault, Source, Value, invalid, unsupported};
use crate::ops::Site;

/// `None` for an optional value that was left out.
type Slots = Vec<Option<Value>>;
type Attributes<'m> = Vec<(&'m str, &'m Attribute)>;
/// `None` when the result depends on an unsupported node.
type Expanded = Result<Option<Slots>, CompileError>;

/// Adds the model's steps to `draft`, and gives its outputs.
pub(super) fn expand(
    draft: &mut Draft,
    job: &Job<'_>,
    inputs: &[Value],
) -> Result<Vec<Value>, CompileError> {
    let (mut expander, graph) = (
        Expander {
            draft,
            job,
            wide: HashMap::new(),
            unsupported: Vec::new(),
        },
        job.model.entry(),
    );
    let frame = Frame {
        graph,
        values: HashMap::new(),
        outer: None,
        attributes: &[],
        opset: graph.opset,
        scope: 0,
    };
    let outputs = expander.graph(&Slots::from_iter(inputs.iter().copied().map(Some)), frame);
    if !expander.unsupported.is_empty() {
        return Err(CompileError::Unsupported(expander.unsupported));
    }
    let outputs = outputs?.into_iter().flatten().zip(job.model.outputs());
    let missing = |name| CompileError::at(format!("output {name:?}"), invalid!("it has no value"));
    outputs
        .map(|(value, name)| value.ok_or_else(|| missing(name)))
        .collect()
}

/// The names visible in one expansion of a graph.
struct Frame<'f, 'm> {
    graph: &'m Graph,
    /// The results of unsupported nodes are absent.
    values: HashMap<&'m str, Option<Value>>,
    outer: Option<&'f Frame<'f, 'm>>,
    /// What an attribute reference resolves to.
    attributes: &'f [(&'m str, &'m Attribute)],
    opset: i64,
    scope: usize,
}

impl<'m> Frame<'_, 'm> {
    fn slot(&self, name: &str) -> Option<Option<Value>> {
        match self.values.get(name) {
            _ if name.is_empty() => Some(None),
            Some(&slot) => Some(slot),
            None => self.outer?.slot(name),
        }
    }

    fn slots(&self, names: &[String]) -> Option<Slots> {
        names.iter().map(|name| self.slot(name)).collect()
    }

    fn resolve(&self, node: &'m Node) -> Attributes<'m> {
        let resolved = node
            .attributes
            .iter()
            .filter_map(|(name, value)| match value {
                Attribute::Reference(target) => {
                    let found = self.attributes.iter().rfind(|(key, _)| key == target);
                    found.map(|&(_, value)| (&**name, value))
                }
                _ => Some((&**name, value)),
            });
        resolved.collect()
    }
}

struct Expander<'d, 'm> {
    draft: &'d mut Draft,
    job: &'d Job<'m>,
    /// For a value of half precision, the `f32` that it was narrowed from.
    wide: HashMap<Value, Value>,
    /// Expansion goes on past these, skipping what depends on them, so as to list them all.
    unsupported: Vec<NodeFault>,
}

impl<'m> Expander<'_, 'm> {
    fn weight(&mut self, index: usize) -> Result<Value, CompileError> {
        let (name, initial) = &self.job.model.weights()[index];
        let value = match self.draft.weights[index] {
            Some(value) => Ok(value),
            None => self.draft.flow.new_value(
                &initial.tensor_type().into(),
                Source::Weight(index, initial.clone()),
            ),
        };
        Ok(*self.draft.weights[index].insert(
            value.map_err(|fault| CompileError::at(format_args!("weight {name:?}"), fault))?,
        ))
    }

    fn graph(&mut self, inputs: &[Option<Value>], mut frame: Frame<'_, 'm>) -> Expanded {
        let graph = frame.graph;
        support::check_opset(graph)?;
        for (index, name) in graph.parameters.iter().enumerate() {
            frame
                .values
                .insert(name, inputs.get(index).copied().flatten());
        }
        for (index, (name, _)) in (graph.first_weight..).zip(&graph.weights) {
            frame.values.insert(name, Some(self.weight(index)?));
        }
        for node in graph.nodes() {
            let outputs = match self.node(node, &frame) {
                Err(CompileError::Unsupported(faults)) => self.stand_in(node, &frame, faults)?,
                outputs => outputs?,
            };
            for (name, slot) in node.outputs.iter().zip(outputs.into_iter().flatten()) {
                frame.values.insert(name, slot);
                let values = slot
                    .iter()
                    .chain(slot.and_then(|value| self.wide.get(&value)))
                    .filter(|_| !name.is_empty());
                self.draft
                    .names
                    .extend(values.map(|&value| (value, name.clone())));
            }
        }
        Ok(frame.slots(&graph.outputs))
    }

    /// What goes on in place of the outputs of a node that is refused.
    fn stand_in(
        &mut self,
        node: &'m Node,
        frame: &Frame<'_, 'm>,
        faults: Vec<NodeFault>,
    ) -> Expanded {
        if let Some(outputs) = self.as_stated(node, frame)? {
            self.draft.opaque.extend(
                faults
                    .into_iter()
                    .map(|fault| (node.operator_name().to_owned(), fault)),
            );
            return Ok(Some(outputs));
        }
        self.unsupported.extend(faults);
        Ok(frame.slots(&node.inputs).and_then(|inputs| {
            self.as_if_in_f32(
                &node.kind,
                &site(node, frame, &inputs, &frame.resolve(node)),
            )
        }))
    }

    fn node(&mut self, node: &'m Node, frame: &Frame<'_, 'm>) -> Expanded {
        let Some(inputs) = frame.slots(&node.inputs) else {
            return Ok(None);
        };
        let attributes = frame.resolve(node);
        let refusals = support::refusals(node, attributes.iter().copied());
        if !refusals.is_empty() {
            return Err(CompileError::at(
                node,
                Fault::Unsupported(refusals.join(", ")),
            ));
        }
        self.draft
            .enter(node.label(), node.operator_name(), frame.scope, false);
        let site = site(node, frame, &inputs, &attributes);
        let outputs = match &node.kind {
            NodeKind::Call(name) => self.call(node, name, &inputs, &attributes, frame.scope)?,
            NodeKind::Standard(name) if name == "If" => self.branch(node, &site, frame)?,
            kind => Some(
                self.draft
                    .build(|b| node::lower(b, &mut self.wide, kind, &site))?
                    .into_iter()
                    .map(Some)
                    .collect(),
            ),
        };
        match outputs {
            Some(outputs) if outputs.len() < frame.graph.needed_outputs(node) => {
                Err(CompileError::at(
                    node,
                    unsupported!("output {} is not computed", outputs.len()),
                ))
            }
            outputs => Ok(outputs),
        }
    }

    fn scope(&mut self, graph: &Graph, parent: usize) -> usize {
        self.draft.origins.scopes.push(Scope {
            name: graph.name.as_str().into(),
            parent,
        });
        self.draft.origins.scopes.len() - 1
    }

    fn call(
        &mut self,
        node: &Node,
        name: &str,
        inputs: &[Option<Value>],
        given: &[(&'m str, &'m Attribute)],
        parent: usize,
    ) -> Expanded {
        let graph = &self.job.model.subgraphs()[name];
        if inputs.len() > graph.parameters.len() {
            return Err(CompileError::at(
                node,
                invalid!("the subgraph has only {} inputs", graph.parameters.len()),
            ));
        }
        let defaults = graph.defaults.iter().map(|(name, value)| (&**name, value));
        let attributes: Attributes<'m> = defaults.chain(given.iter().copied()).collect();
        let frame = Frame {
            graph,
            values: HashMap::new(),
            outer: None,
            attributes: &attributes,
            opset: graph.opset,
            scope: self.scope(graph, parent),
        };
        self.graph(inputs, frame)
    }
}

fn site<'a>(
    node: &Node,
    frame: &Frame<'_, '_>,
    inputs: &'a [Option<Value>],
    attributes: &'a [(&'a str, &'a Attribute)],
) -> Site<'a> {
    let output_count = node
        .outputs
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    Site {
        opset: frame.opset,
        inputs,
        output_count,
        attributes,
    }
}
