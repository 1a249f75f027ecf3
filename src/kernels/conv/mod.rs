//! Convolutions over one or two spatial axes, and their gradients.

mod depthwise;
mod direct;
mod plan;
mod pooled;
mod shape;
#[cfg(test)]
mod tests;
mod three;
mod winograd;

pub(crate) use plan::{Pass, Plan};
pub(crate) use pooled::Pooled;
pub(crate) use shape::{Epilogue, Shape};

use super::threads::Target;

/// Gives `then` the fastest algorithm for a pass. The choice depends on the shape alone.
pub(crate) fn with_plan<R>(
    target: Target,
    shape: Shape,
    pass: Pass,
    then: impl FnOnce(&dyn Plan) -> R,
) -> R {
    let target = target.for_work(&shape.work());
    if let Some(plan) = depthwise::Depthwise::new(target, shape, pass) {
        return then(&plan);
    }
    match (pass, winograd::shape_for(shape, pass)) {
        (Pass::Weights, Some(shape)) => then(&winograd::WeightGradient::new(target, shape)),
        (_, Some(shape)) => then(&winograd::Convolve::new(target, shape, pass == Pass::Input)),
        (Pass::Forward, None) => then(&direct::Forward::new(target, shape)),
        (Pass::Input, None) => then(&direct::InputGradient::new(target, shape)),
        (Pass::Weights, None) => then(&direct::WeightGradient::new(target, shape)),
    }
}
