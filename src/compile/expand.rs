//! From a model to a flow: shapes are worked out, constants folded and calls expanded.

use std::collections::HashMap;

use super::draft::Draft;
use super::origin::Scope;
use super::{CompileError, NodeFault, support};
use crate::graph::{Attribute, Graph, Model, Node, NodeKind};
use crate::ops::cast::cast;
use crate::ops::{self, Fault, Site, Source, Value, branch, custom, invalid, unsupported};
use crate::tensor::ElementType;

/// `None` for an optional value that was left out.
type Slots = Vec<Option<Value>>;
type Attributes<'m> = Vec<(&'m str, &'m Attribute)>;

/// Adds the model's steps to `draft`, and gives its outputs.
pub(super) fn expand(
    draft: &mut Draft,
    model: &Model,
    inputs: &[Value],
) -> Result<Vec<Value>, CompileError> {
    let mut expander = Expander {
        draft,
        model,
        unsupported: Vec::new(),
    };
    let inputs: Slots = inputs.iter().copied().map(Some).collect();
    let frame = Frame {
        values: HashMap::new(),
        outer: None,
        attributes: &[],
        opset: model.entry().opset,
        scope: 0,
    };
    let outputs = expander.graph(model.entry(), &inputs, frame);
    if !expander.unsupported.is_empty() {
        return Err(CompileError::Unsupported(expander.unsupported));
    }
    let outputs = outputs?.into_iter().flatten().zip(model.outputs());
    let missing = |name| CompileError::at(format!("output {name:?}"), invalid!("it has no value"));
    outputs
        .map(|(value, name)| value.ok_or_else(|| missing(name)))
        .collect()
}

/// The names visible in one expansion of a graph.
struct Frame<'f, 'm> {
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
    model: &'m Model,
    /// Expansion goes on past these, skipping what depends on them, so as to list them all.
    unsupported: Vec<NodeFault>,
}

/// `None` when the result depends on an unsupported node.
type Expanded = Result<Option<Slots>, CompileError>;

impl<'m> Expander<'_, 'm> {
    fn graph(
        &mut self,
        graph: &'m Graph,
        inputs: &[Option<Value>],
        mut frame: Frame<'_, 'm>,
    ) -> Expanded {
        support::check_opset(graph)?;
        for (index, name) in graph.parameters.iter().enumerate() {
            frame
                .values
                .insert(name, inputs.get(index).copied().flatten());
        }
        for (index, (name, initial)) in (graph.first_weight..).zip(&graph.weights) {
            let (ty, source) = (
                initial.tensor_type(),
                Source::Weight(index, initial.clone()),
            );
            let Draft { flow, weights, .. } = &mut *self.draft;
            weights[index].get_or_insert_with(|| flow.new_value(ty.clone(), source));
            frame.values.insert(name, weights[index]);
        }
        for node in graph.nodes() {
            let outputs = match self.node(node, graph.needed_outputs(node), &frame) {
                Err(CompileError::Unsupported(faults)) => {
                    self.unsupported.extend(faults);
                    None
                }
                outputs => outputs?,
            };
            for (name, slot) in node.outputs.iter().zip(outputs.into_iter().flatten()) {
                frame.values.insert(name, slot);
                self.draft
                    .names
                    .extend(slot.map(|value| (value, name.clone())));
            }
        }
        Ok(frame.slots(&graph.outputs))
    }

    fn node(&mut self, node: &'m Node, needed: usize, frame: &Frame<'_, 'm>) -> Expanded {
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
        let site = Site {
            opset: frame.opset,
            inputs: &inputs,
            output_count: node
                .outputs
                .iter()
                .rposition(|name| !name.is_empty())
                .map_or(0, |last| last + 1),
            attributes: &attributes,
        };
        let outputs = match &node.kind {
            NodeKind::Call(name) => self.call(node, name, &inputs, &attributes, frame.scope)?,
            NodeKind::Standard(name) if name == "If" => {
                self.draft.record(&inputs, &[]);
                self.branch(node, &site, frame)?
            }
            kind => {
                let outputs = match self.draft.build(|flow| lower(flow, kind, &site)) {
                    Err(CompileError::Unsupported(faults)) => {
                        self.unsupported.extend(faults);
                        return Ok(self.as_if_in_f32(kind, &site));
                    }
                    outputs => outputs?,
                };
                self.draft.record(&inputs, &outputs);
                Some(outputs.into_iter().map(Some).collect())
            }
        };
        match outputs {
            Some(outputs) if outputs.len() < needed => {
                let fault = unsupported!("output {} is not computed", outputs.len());
                Err(CompileError::at(node, fault))
            }
            outputs => Ok(outputs),
        }
    }

    /// Stand-ins for the outputs of a node that was refused for its type of float. With them the
    /// nodes after it can be checked too.
    fn as_if_in_f32(&mut self, kind: &NodeKind, site: &Site<'_>) -> Option<Slots> {
        let flow = &mut self.draft.flow;
        let mut elements = site
            .inputs
            .iter()
            .flatten()
            .map(|&input| flow.element(input));
        let float = elements.find(|&element| element.is_float() && element != ElementType::F32)?;
        let retype = |flow: &mut ops::Flow, value, from, to| match flow.element(value) == from {
            true => cast(flow, value, to).ok(),
            false => Some(value),
        };
        let inputs = site.inputs.iter();
        let inputs = inputs.map(|&input| retype(flow, input?, float, ElementType::F32));
        let inputs = &inputs.collect::<Slots>();
        let outputs = lower(flow, kind, &Site { inputs, ..*site })
            .ok()?
            .into_iter();
        Some(
            outputs
                .map(|output| retype(flow, output, ElementType::F32, float))
                .collect(),
        )
    }

    fn scope(&mut self, graph: &Graph, parent: usize) -> usize {
        let name = graph.name.as_str().into();
        self.draft.origins.scopes.push(Scope { name, parent });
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
        let callee = &self.model.subgraphs()[name];
        if inputs.len() > callee.parameters.len() {
            let fault = invalid!("the subgraph has only {} inputs", callee.parameters.len());
            return Err(CompileError::at(node, fault));
        }
        let defaults = callee.defaults.iter().map(|(name, value)| (&**name, value));
        let attributes: Attributes<'m> = defaults.chain(given.iter().copied()).collect();
        let frame = Frame {
            values: HashMap::new(),
            outer: None,
            attributes: &attributes,
            opset: callee.opset,
            scope: self.scope(callee, parent),
        };
        self.graph(callee, inputs, frame)
    }

    fn branch(&mut self, node: &'m Node, site: &Site<'_>, frame: &Frame<'_, 'm>) -> Expanded {
        let origin = self.draft.flow.origin;
        let (condition, known) = self.draft.build(|flow| {
            let condition = site.input(0)?;
            let ty = flow.ty(condition);
            if site.inputs.len() > 1 || ty.element() != ElementType::Bool || ty.elements() != 1 {
                return Err(invalid!("its only input must be one boolean, not {ty}"));
            }
            let known = flow.known(condition)?;
            Ok((condition, known.map(|flag| flag.bytes() != Some(&[0]))))
        })?;
        if let Some(side) = known {
            return self.side(node, side, frame);
        }

        let enclosing = self.draft.flow.guard;
        let mut guarded = |side| {
            self.draft.flow.origin = origin;
            let guard = self
                .draft
                .build(|flow| branch::guard(flow, condition, side))?;
            self.draft.flow.guard = Some(guard);
            let outputs = self.side(node, side, frame);
            self.draft.flow.guard = enclosing;
            Ok::<_, CompileError>((guard, outputs?))
        };
        let ((guard, Some(taken)), (_, Some(other))) = (guarded(true)?, guarded(false)?) else {
            return Ok(None);
        };
        self.draft.flow.origin = origin;
        self.draft.build(|flow| {
            let merged = taken.into_iter().zip(other).map(|pair| match pair {
                (Some(taken), Some(other)) => branch::merge(flow, guard, taken, other).map(Some),
                _ => Err(invalid!("a branch leaves an output without a value")),
            });
            merged.collect::<ops::Result<_>>().map(Some)
        })
    }

    fn side(&mut self, node: &'m Node, side: bool, frame: &Frame<'_, 'm>) -> Expanded {
        let wanted = if side { "then_branch" } else { "else_branch" };
        let graph = match node.attributes.iter().rfind(|(name, _)| name == wanted) {
            Some((_, Attribute::Graph(graph))) if graph.parameters.is_empty() => graph,
            _ => {
                let fault = invalid!("{wanted} must be a graph without inputs");
                return Err(CompileError::at(node, fault));
            }
        };
        let inner = Frame {
            values: HashMap::new(),
            outer: Some(frame),
            scope: self.scope(graph, frame.scope),
            ..*frame
        };
        self.graph(graph, &[], inner)
    }
}

fn lower(flow: &mut ops::Flow, kind: &NodeKind, site: &Site<'_>) -> ops::Result<ops::Values> {
    match kind {
        NodeKind::Custom(operator) => {
            let inputs = (0..site.inputs.len()).map(|index| site.input(index));
            custom::add_custom(flow, operator, &inputs.collect::<ops::Result<Vec<_>>>()?)
        }
        NodeKind::Standard(name) | NodeKind::Call(name) => {
            let definition = ops::find(name).ok_or_else(|| unsupported!("operator {name}"))?;
            if site.inputs.len() > definition.max_inputs {
                return Err(invalid!(
                    "it takes at most {} inputs",
                    definition.max_inputs
                ));
            }
            (definition.lower)(flow, site)
        }
    }
}
