//! Where each position of a resized or padded axis takes its value from.

/// How an axis goes on past its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Border {
    Edge,
    Reflect,
    Wrap,
}

/// ONNX's ways to lay a resized axis over the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TensorflowNearest,
}

/// Which neighbour is the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Down,
    Up,
    HalfDown,
    HalfUp,
}

/// How neighbours are weighed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Filter {
    /// The coefficient of a cubic filter; none for a linear one.
    pub(crate) cubic: Option<f32>,
    /// How much wider than usual it is, against aliasing.
    pub(crate) width: f64,
    /// Whether neighbours past the ends have no weight, in place of the end's value.
    pub(crate) excludes_outside: bool,
}

impl Filter {
    /// The distance at which its weight ends.
    pub(crate) fn reach(&self) -> f64 {
        self.width * if self.cubic.is_some() { 2.0 } else { 1.0 }
    }

    /// The most neighbours that have a weight.
    pub(crate) fn taps(&self) -> usize {
        (2.0 * self.reach()).ceil() as usize
    }
}
