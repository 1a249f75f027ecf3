//! Conversion between element types.

use super::check;
use super::definition::Accepts::{self, Any, Int, Text};
use super::definition::Halves::Untouched;
use super::definition::{Definition, define, one};

// ONNX applies these two only to 8-bit floats, which are refused.
const SATURATE: Accepts = Int("saturate", &[0, 1]);
const ROUND_MODE: Accepts = Text("round_mode", &["up", "down", "nearest"]);

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Cast", 1, &[Any("to"), SATURATE, ROUND_MODE], |b, site| {
        let to = check::element_type(check::required(site.int("to")?, "attribute to")?)?;
        one(b.cast(site.input(0)?, to))
    })
    .with(Untouched),
    define("CastLike", 2, &[SATURATE, ROUND_MODE], |b, site| {
        let to = b.element(site.input(1)?);
        one(b.cast(site.input(0)?, to))
    })
    .with(Untouched),
];
