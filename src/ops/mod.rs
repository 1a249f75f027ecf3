//! ONNX operators, a module for each family: each checks its node and states it in the
//! intermediate form.
//!
//! Families use the [`Builder`](crate::ir::Builder) and the helpers `check`, `definition`, `heads`,
//! `site` and `window`, and never each other. An operator that existing steps can express needs
//! nothing but its [`Definition`]: kernels, gradients and fusion belong to the steps.

mod activation;
mod arithmetic;
mod attention;
mod cast;
mod check;
mod conv;
mod definition;
mod dropout;
mod gather;
mod generate;
mod grouped_attention;
mod heads;
mod logic;
mod low_bit;
mod matmul;
mod movement;
mod norm;
mod pad;
mod pooling;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod rotary;
mod sequence;
mod shape;
mod site;
mod slice;
mod softmax;
#[cfg(test)]
mod tests;
mod window;

#[cfg(test)]
pub(crate) use definition::Accepts;
pub(crate) use definition::{Definition, Halves};
pub(crate) use site::Site;

/// The newest version of ONNX's operator set that the definitions follow.
pub(crate) const NEWEST_OPSET: i64 = 29;

const FAMILIES: &[&[Definition]] = &[
    activation::DEFINITIONS,
    arithmetic::DEFINITIONS,
    attention::DEFINITIONS,
    cast::DEFINITIONS,
    conv::DEFINITIONS,
    dropout::DEFINITIONS,
    gather::DEFINITIONS,
    generate::DEFINITIONS,
    grouped_attention::DEFINITIONS,
    logic::DEFINITIONS,
    low_bit::DEFINITIONS,
    matmul::DEFINITIONS,
    movement::DEFINITIONS,
    norm::DEFINITIONS,
    pad::DEFINITIONS,
    pooling::DEFINITIONS,
    quantize::DEFINITIONS,
    recurrent::DEFINITIONS,
    reduce::DEFINITIONS,
    resize::DEFINITIONS,
    rotary::DEFINITIONS,
    sequence::DEFINITIONS,
    shape::DEFINITIONS,
    slice::DEFINITIONS,
    softmax::DEFINITIONS,
];

pub(crate) fn definitions() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

pub(crate) fn find(name: &str) -> Option<&'static Definition> {
    definitions().find(|definition| definition.name == name)
}
