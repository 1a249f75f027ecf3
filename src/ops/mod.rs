//! Operators, a module per family: shape rule, aliasing, scratch, gradient and kernel together.
//!
//! A [`Definition`] lowers one ONNX operator to steps of a [`Flow`], where every shape is known.
//! Each step runs an [`Op`]. Gradients are stated for ops, as further steps, so an operator that
//! is lowered to other operators needs none of its own.

pub(crate) mod accumulate;
mod attention;
pub(crate) mod branch;
pub(crate) mod cast;
mod check;
pub(crate) mod conv;
pub(crate) mod custom;
pub(crate) mod dense;
mod dropout;
pub(crate) mod elementwise;
mod fault;
mod flow;
mod fold;
mod gather;
mod generate;
mod kernel;
pub(crate) mod loss;
pub(crate) mod matmul;
pub(crate) mod movement;
pub(crate) mod norm;
pub(crate) mod optimizer;
pub(crate) mod pooling;
pub(crate) mod reduce;
mod registry;
mod resize;
mod sequence;
mod shape;
mod site;
pub(crate) mod softmax;
pub(crate) mod spill;
mod sweep;
#[cfg(test)]
mod tests;
pub(crate) mod view;
mod walk;

pub(crate) use fault::{Fault, Result, invalid, unsupported};
pub(crate) use flow::{Flow, Source, Step, Value, Values};
pub(crate) use kernel::{Backward, Gradients, Io, MAX_INPUTS, MAX_OUTPUTS, Op, Round};
pub(crate) use registry::{Accepts, Definition, apply, find};
pub(crate) use site::Site;

/// The newest version of ONNX's operator set that the definitions follow.
pub(crate) const NEWEST_OPSET: i64 = 29;
