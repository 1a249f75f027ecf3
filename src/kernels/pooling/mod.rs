//! Max and average pooling over one or two spatial axes, and their gradients.

mod average;
mod max;
mod planes;
#[cfg(test)]
mod tests;

pub(crate) use average::AveragePool;
pub(crate) use max::MaxPool;
pub(crate) use planes::Planes;
