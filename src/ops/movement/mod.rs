//! Operators that copy elements to other places. They see only an element's width, not its type.

mod broadcast;
mod concat;
mod pad;
mod slice;
mod strided;
mod transpose;

pub(crate) use broadcast::broadcast;
pub(super) use concat::concat;
pub(super) use pad::pad;
pub(crate) use slice::slice_axis;
pub(crate) use transpose::{Transpose, transpose};

pub(super) const DEFINITIONS: &[&[super::Definition]] = &[
    broadcast::DEFINITIONS,
    concat::DEFINITIONS,
    pad::DEFINITIONS,
    slice::DEFINITIONS,
    transpose::DEFINITIONS,
];
