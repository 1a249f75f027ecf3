//! A node as its operator's definition sees it.

use crate::graph::{Attribute, Constant};
use crate::ir::{Result, Value, invalid};

pub(crate) struct Site<'a> {
    pub(crate) opset: i64,
    /// `None` where an optional input is skipped.
    pub(crate) inputs: &'a [Option<Value>],
    /// How many outputs the node lists, not counting skipped ones at the end.
    pub(crate) output_count: usize,
    pub(crate) attributes: &'a [(&'a str, &'a Attribute)],
}

macro_rules! attribute_getters {
    ($($getter:ident: $variant:ident($value:ident) => $result:expr, $ty:ty, $kind:literal;)*) => {$(
        pub(crate) fn $getter(&self, name: &str) -> Result<Option<$ty>> {
            match self.attribute(name) {
                None => Ok(None),
                Some(Attribute::$variant($value)) => Ok(Some($result)),
                Some(_) => Err(invalid!("attribute {name} must be {}", $kind)),
            }
        }
    )*};
}

impl<'a> Site<'a> {
    pub(crate) fn input(&self, index: usize) -> Result<Value> {
        let input = self.optional(index);
        input.ok_or_else(|| invalid!("input {index} is missing"))
    }

    pub(crate) fn optional(&self, index: usize) -> Option<Value> {
        self.inputs.get(index).copied().flatten()
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&'a Attribute> {
        let found = self.attributes.iter().rfind(|(key, _)| *key == name);
        found.map(|&(_, value)| value)
    }

    attribute_getters! {
        int: Int(value) => *value, i64, "an integer";
        ints: Ints(values) => values, &'a [i64], "a list of integers";
        float: Float(value) => *value, f32, "a number";
        floats: Floats(values) => values, &'a [f32], "a list of numbers";
        text: Text(text) => text, &'a str, "text";
        texts: Texts(texts) => texts, &'a [String], "a list of texts";
        tensor: Tensor(tensor) => tensor, &'a Constant, "a tensor";
    }
}
