//! Sizing a node that cannot be run, by the types that the model's file states.

use super::{Expanded, Expander, Frame};
use crate::graph::{Dim, Graph, Node};
use crate::ir::{MAX_INPUTS, MAX_OUTPUTS, Op, Shape, Size, Type, shape};
use crate::tensor::ElementType::U8;

/// The indices of the weights in a graph and in those inside it.
fn weights_within(graph: &Graph) -> Vec<usize> {
    let inner = graph
        .nodes()
        .flat_map(Node::branches)
        .flat_map(weights_within);
    (graph.first_weight..)
        .take(graph.weights.len())
        .chain(inner)
        .collect()
}

impl<'m> Expander<'_, 'm> {
    /// Exporters also write sums and products of names.
    fn length(&self, dim: &Dim) -> Option<Size> {
        let named = |name: &str| {
            let given = || {
                self.job
                    .options
                    .dims
                    .get(name)
                    .copied()
                    .or(name.parse::<u32>().ok().map(|number| number as usize))
            };
            self.draft
                .dimensions
                .get(name)
                .cloned()
                .or_else(|| given().map(Size::from))
        };
        let term = |text: &str| {
            text.splitn(4, '*').try_fold(Size::ONE, |product, name| {
                Some(product * named(name.trim())?)
            })
        };
        match (dim, dim.shared_name()) {
            (Dim::Fixed(length), _) => Some((*length).into()),
            (_, name) => named(name?).or_else(|| {
                name?
                    .splitn(4, '+')
                    .try_fold(Size::ZERO, |sum, text| Some(sum + term(text)?))
            }),
        }
    }

    /// `None` unless the options allow it and every output's shape is stated.
    pub(super) fn as_stated(&mut self, node: &'m Node, frame: &Frame<'_, 'm>) -> Expanded {
        let types = node.outputs[..frame.graph.needed_outputs(node)]
            .iter()
            .map(|name| match frame.graph.stated.get(name) {
                Some((element, dims)) => Some(Type::new(
                    *element,
                    &dims
                        .iter()
                        .map(|dim| self.length(dim))
                        .collect::<Option<Shape>>()?,
                )),
                None => name.is_empty().then(|| Type::new(U8, &shape![0])),
            });
        let types = types
            .collect::<Option<Vec<_>>>()
            .filter(|_| self.job.options.plan_only);
        let (Some(types), Some(mut inputs)) = (
            types,
            node.reads()
                .map(|name| frame.slot(name)?)
                .collect::<Option<Vec<_>>>(),
        ) else {
            return Ok(None);
        };
        for index in node.branches().flat_map(weights_within) {
            inputs.push(self.weight(index)?);
        }
        self.draft
            .enter(node.label(), node.operator_name(), frame.scope, false);
        self.draft.build(|b| {
            // What one step cannot take is read by steps before and after it, which keeps it alive.
            let (first, rest) = inputs.split_at(inputs.len().min(MAX_INPUTS));
            let mut outputs = Vec::new();
            for types in types.chunks(MAX_OUTPUTS) {
                outputs.extend(b.add_many(Op::Opaque, first, types)?);
            }
            for more in rest.chunks(MAX_INPUTS - 1) {
                outputs[0] = b.add_alike(Op::Opaque, &[&outputs[..1], more].concat())?;
            }
            Ok(Some(outputs.into_iter().map(Some).collect()))
        })
    }
}
