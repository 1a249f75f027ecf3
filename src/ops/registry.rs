//! The ONNX operators that we compute, by name.

use super::{Flow, Result, Site, Value, Values, unsupported};
use crate::graph::{Attribute, DEFAULT_OPSET};

/// Each family's definitions, a list for each of its modules.
const FAMILIES: &[&[&[Definition]]] = &[
    &[super::attention::DEFINITIONS],
    &[super::cast::DEFINITIONS],
    &[super::conv::DEFINITIONS],
    &[super::dropout::DEFINITIONS],
    super::elementwise::DEFINITIONS,
    super::gather::DEFINITIONS,
    &[super::generate::DEFINITIONS],
    &[super::matmul::DEFINITIONS],
    super::movement::DEFINITIONS,
    super::norm::DEFINITIONS,
    &[super::pooling::DEFINITIONS],
    super::reduce::DEFINITIONS,
    &[super::resize::DEFINITIONS],
    &[super::sequence::DEFINITIONS],
    &[super::shape::DEFINITIONS, super::view::DEFINITIONS],
    &[super::softmax::DEFINITIONS],
];

/// How one ONNX operator becomes steps.
pub(crate) struct Definition {
    pub(crate) name: &'static str,
    /// A node with more inputs is refused.
    pub(crate) max_inputs: usize,
    /// A node with any other attribute, or any other value, is refused before compiling.
    pub(crate) attributes: &'static [Accepts],
    /// Checks types and shapes, and gives the outputs. A node that uses more is refused.
    pub(crate) lower: fn(&mut Flow, &Site<'_>) -> Result<Values>,
}

pub(super) const fn define(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static [Accepts],
    lower: fn(&mut Flow, &Site<'_>) -> Result<Values>,
) -> Definition {
    Definition {
        name,
        max_inputs,
        attributes,
        lower,
    }
}

/// The outputs of an operator that has one.
pub(super) fn one(output: Result<Value>) -> Result<Values> {
    Ok(smallvec::smallvec![output?])
}

/// An attribute that a definition honours.
pub(crate) enum Accepts {
    Any(&'static str),
    Int(&'static str, &'static [i64]),
    Text(&'static str, &'static [&'static str]),
}

impl Definition {
    /// Why the attribute cannot be honoured, if it cannot.
    pub(crate) fn refusal(&self, name: &str, value: &Attribute) -> Option<String> {
        let accepts = self.attributes.iter().find(|accepts| {
            let (Accepts::Any(key) | Accepts::Int(key, _) | Accepts::Text(key, _)) = accepts;
            *key == name
        });
        match (accepts, value) {
            (None, _) => Some(format!("attribute {name:?}")),
            (_, Attribute::Other(kind)) => Some(format!("attribute {name:?} of kind {kind}")),
            (Some(Accepts::Int(_, known)), Attribute::Int(value)) if !known.contains(value) => {
                Some(format!("attribute {name} = {value}"))
            }
            (Some(Accepts::Text(_, known)), Attribute::Text(text)) if !known.contains(&&**text) => {
                Some(format!("attribute {name} = {text:?}"))
            }
            _ => None,
        }
    }
}

pub(super) fn definitions() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten().copied().flatten()
}

pub(crate) fn find(name: &str) -> Option<&'static Definition> {
    definitions().find(|definition| definition.name == name)
}

/// Adds the ONNX operator `name`, as the default operator set defines it, and gives its first
/// output. This is how operators and gradients are written in terms of other families.
pub(crate) fn apply(
    flow: &mut Flow,
    name: &str,
    inputs: &[Value],
    attributes: &[(&str, Attribute)],
) -> Result<Value> {
    let definition = find(name).ok_or_else(|| unsupported!("operator {name}"))?;
    let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
    let attributes: Vec<_> = attributes
        .iter()
        .map(|(key, value)| (*key, value))
        .collect();
    let site = Site {
        opset: DEFAULT_OPSET,
        inputs: &inputs,
        output_count: 1,
        attributes: &attributes,
    };
    Ok((definition.lower)(flow, &site)?[0])
}
