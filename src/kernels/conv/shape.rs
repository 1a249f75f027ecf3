//! The sizes of a convolution, and what may be done to its result on the way out.

use crate::kernels::dense::tile::{Addend, Finish};
use crate::kernels::dense::window::Window;

/// Inputs are `[batch, groups * inputs, height, width]`, outputs likewise, and weights
/// `[groups * outputs, inputs, height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub batch: usize,
    pub groups: usize,
    /// Input channels in a group.
    pub inputs: usize,
    /// Output channels in a group.
    pub outputs: usize,
    pub window: Window,
}

impl Shape {
    /// Weights for one output channel.
    pub(super) fn filter_len(&self) -> usize {
        self.inputs * self.window.taps()
    }

    pub(super) fn is_depthwise(&self) -> bool {
        self.inputs == 1 && self.outputs == 1
    }

    /// The factors of the number of multiply-adds.
    pub(crate) fn work(&self) -> [usize; 4] {
        [
            self.batch * self.groups,
            self.outputs,
            self.filter_len(),
            self.window.output_len(),
        ]
    }
}

/// Turns a sum into `clamp(sum * scale[c] + bias[c] + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Epilogue<'a> {
    /// By output channel. Passes that run backward apply it to the gradient that they read.
    pub scale: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    /// With a row for each plane of the result.
    pub residual: Addend<'a>,
    pub clamp: Option<[f32; 2]>,
}

impl<'a> Epilogue<'a> {
    /// For a block of the result that starts at a channel, at a plane of the whole batch and at a
    /// position in it.
    pub(super) fn finish(&self, channel: usize, plane: usize, position: usize) -> Finish<'a> {
        Finish {
            row_scale: self.scale.map(|scale| &scale[channel..]),
            row_bias: self.bias.map(|bias| &bias[channel..]),
            clamp: self.clamp,
            ..Finish {
                addend: self.residual,
                ..Finish::default()
            }
            .from(plane, position)
        }
    }
}
