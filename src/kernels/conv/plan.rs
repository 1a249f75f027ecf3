//! What every algorithm for a convolution offers.

use super::shape::Epilogue;

/// One pass of one shape of convolution.
pub(crate) trait Plan {
    /// Floats of scratch that `run` needs.
    fn scratch_len(&self) -> usize;

    /// Computes `result` from the operands that [`Pass`] names. Depthwise and pooled convolutions
    /// take no [`Epilogue::residual`].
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
