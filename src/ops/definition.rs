//! How an operator is declared.

use super::site::Site;
use crate::graph::Attribute;
use crate::ir::{Builder, Result, Value, Values};

type Lower = fn(&mut Builder, &Site<'_>) -> Result<Values>;

/// How one ONNX operator becomes steps.
pub(crate) struct Definition {
    pub(crate) name: &'static str,
    /// A node with more inputs is refused.
    pub(crate) max_inputs: usize,
    /// A node with any other attribute, or any other value, is refused before compiling.
    pub(crate) attributes: &'static [Accepts],
    pub(crate) halves: Halves,
    /// Checks types and shapes, and gives the outputs. A node that uses more is refused.
    pub(crate) lower: Lower,
}

/// What becomes of inputs in `f16` or `bf16`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halves {
    /// The operator sees `f32`, and its results are narrowed for whoever needs them so.
    Widened,
    /// The same, but only its first result is narrowed.
    WidenedWithStatistics,
    /// It only moves elements, and takes them in the width that they already have.
    Moved,
    Untouched,
}

/// An attribute that a definition honours.
pub(crate) enum Accepts {
    Any(&'static str),
    Int(&'static str, &'static [i64]),
    Text(&'static str, &'static [&'static str]),
}

pub(super) const fn define(
    name: &'static str,
    max_inputs: usize,
    attributes: &'static [Accepts],
    lower: Lower,
) -> Definition {
    Definition {
        name,
        max_inputs,
        attributes,
        halves: Halves::Widened,
        lower,
    }
}

/// The outputs of an operator that has one.
pub(super) fn one(output: Result<Value>) -> Result<Values> {
    Ok(smallvec::smallvec![output?])
}

impl Definition {
    pub(super) const fn with(mut self, halves: Halves) -> Self {
        self.halves = halves;
        self
    }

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
