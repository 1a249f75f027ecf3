//! The intermediate form: typed values whose dimensions are expressions, and steps between them.
//!
//! It says what is computed, and knows nothing of threads, tiles or vectors. One [`Flow`] serves
//! every size for which its [`Symbols`] admit it.

pub(crate) mod build;
mod carry;
mod dump;
mod fault;
mod flow;
mod op;
mod products;
mod size;
mod symbols;
mod types;
mod validate;

pub(crate) use build::Builder;
pub(crate) use fault::{Fault, Result, invalid, unsupported};
pub(crate) use flow::{Flow, OriginId, Source, Step, Value, Values};
pub(crate) use op::{
    Host, Labels, MAX_INPUTS, MAX_OUTPUTS, Op, Resize, Scale, Softmax, Span, Standardize,
};
pub(crate) use products::{Attention, Conv, Digit, Extras, Grouping, MatMul, Pass, Stack, Window};
pub(crate) use size::{Size, Symbol};
pub(crate) use symbols::{Condition, Symbols};
pub(crate) use types::{Axes, Shape, Type, is_integer, product, shape, without};
