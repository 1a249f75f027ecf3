//! Operators that compute each element alone, with NumPy's broadcasting.

mod arithmetic;
mod clamp;
mod function;
mod general;
mod select;
mod unary;

pub(crate) use arithmetic::{Arithmetic, Binary, add, divide, multiply, scaled, shifted, subtract};
pub(crate) use clamp::{Clamp, clamp_gradient};
pub(crate) use function::Function;
pub(crate) use general::{Rule, combine};
pub(crate) use select::{select, where_true};
pub(crate) use unary::{Unary, unary};

pub(super) const DEFINITIONS: &[&[super::Definition]] = &[
    arithmetic::DEFINITIONS,
    clamp::DEFINITIONS,
    general::DEFINITIONS,
    select::DEFINITIONS,
    unary::DEFINITIONS,
];
