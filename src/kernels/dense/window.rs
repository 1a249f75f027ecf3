//! A window that slides over a plane.

/// Each pair is vertical, then horizontal. A signal is a plane one row high.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// Padding before the input. That after it follows from the output's size.
    pub pad: [usize; 2],
}

impl Window {
    pub(crate) fn input_len(&self) -> usize {
        self.input[0] * self.input[1]
    }

    pub(crate) fn output_len(&self) -> usize {
        self.output[0] * self.output[1]
    }

    pub(crate) fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// The distance from the first tap to the last.
    pub(crate) fn reach(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilation[axis]
    }

    /// Whether each output sees just the input at its own position.
    pub(crate) fn is_pointwise(&self) -> bool {
        self.taps() == 1 && self.stride == [1; 2] && self.pad == [0; 2] && self.input == self.output
    }

    /// The input position under a tap, unless it is padding.
    pub(crate) fn source(&self, axis: usize, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride[axis] + tap * self.dilation[axis])
            .checked_sub(self.pad[axis])
            .filter(|&position| position < self.input[axis])
    }

    /// The window that carries gradients back, with its taps reversed, over outputs spaced a
    /// stride apart. `None` where some outputs see only padding.
    pub(crate) fn reversed(&self) -> Option<Self> {
        let pad = |axis: usize| self.reach(axis).checked_sub(self.pad[axis]);
        Some(Self {
            input: self.output,
            output: self.input,
            stride: [1; 2],
            pad: [pad(0)?, pad(1)?],
            ..*self
        })
    }
}
