//! Choosing an algorithm for each pass of a convolution.

use std::fmt::Debug;

use super::shape::{Epilogue, Shape};
use super::{depthwise, direct, winograd};
use crate::ops::dense::tasks::Machine;

/// One pass of one shape of convolution.
pub(super) trait Plan: Debug + Send + Sync {
    /// Floats of scratch that `run` needs.
    fn scratch_len(&self) -> usize;

    /// Whether `run` honours [`Epilogue::residual`].
    fn takes_residual(&self) -> bool {
        true
    }

    /// Computes `result` from the operands that [`Pass`] names.
    fn run(
        &self,
        operands: [&[f32]; 2],
        epilogue: Epilogue<'_>,
        result: &mut [f32],
        scratch: &mut [f32],
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// From the input and the weights to the output.
    Forward,
    /// From the output's gradient and the weights to the input's gradient.
    Input,
    /// From the input and the output's gradient to the weights' gradient. Of the epilogue, only
    /// the scale and the residual apply.
    Weights,
}

pub(super) fn plan(machine: Machine, shape: Shape, pass: Pass) -> Box<dyn Plan> {
    let machine = machine.for_work(&shape.work());
    depthwise::plan(machine, shape, pass)
        .or_else(|| winograd::plan(machine, shape, pass))
        .unwrap_or_else(|| direct::plan(machine, shape, pass))
}
