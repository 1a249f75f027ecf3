//! The settings of convolutions, matrix products and attention, with the steps that they absorb.

use super::flow::{Value, Values};
use super::size::Size;
use super::types::Axes;
use crate::formula::Bounds;

/// What follows a product, in order: `clamp(product * scale + bias + residual)`.
///
/// `T` is a [`Value`] while a step is built, and an input's position in the finished step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extras<T> {
    /// By channel.
    pub scale: Option<T>,
    /// By channel, or by column of a matrix.
    pub bias: Option<T>,
    /// As large as the result.
    pub residual: Option<T>,
    pub clamp: Option<Bounds>,
    /// Whether the result is added to a sum over the parts of a batch, in place of a residual.
    pub accumulates: bool,
}

impl<T> Default for Extras<T> {
    fn default() -> Self {
        Self {
            scale: None,
            bias: None,
            residual: None,
            clamp: None,
            accumulates: false,
        }
    }
}

impl<T> Extras<T> {
    fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Extras<U> {
        Extras {
            scale: self.scale.map(&mut convert),
            bias: self.bias.map(&mut convert),
            residual: self.residual.map(&mut convert),
            clamp: self.clamp,
            accumulates: self.accumulates,
        }
    }
}

impl Extras<Value> {
    /// The positions of these values, and the step's inputs.
    pub(crate) fn after(self, operands: &[Value]) -> (Extras<usize>, Values) {
        let mut inputs = Values::from_slice(operands);
        let positions = self.map(|value| {
            inputs.push(value);
            inputs.len() - 1
        });
        (positions, inputs)
    }
}

impl Extras<usize> {
    pub(crate) fn values(self, inputs: &[Value]) -> Extras<Value> {
        self.map(|position| inputs[position])
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MatMul {
    /// For each operand, its input's axis for each of its own.
    pub orders: [Axes; 2],
    pub alpha: f32,
    /// With no scale.
    pub extras: Extras<usize>,
    /// If the right operand is quantised: how, and the position of its scales among the inputs.
    /// Any zero points follow them.
    pub quantized: Option<(Grouping, usize)>,
}

/// Which elements of a quantised tensor share a scale, unless there is only one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Grouping {
    pub axis: usize,
    /// Positions along the axis that share one; zero if the scales follow that axis alone.
    pub block: usize,
}

/// Each pair is vertical, then horizontal. A signal is a plane one row high.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub before: [Size; 2],
    pub after: [Size; 2],
}

impl Window {
    /// The most taps of which a byte can tell the one that won.
    pub(crate) const MAX_MARKED_TAPS: usize = 256;
    pub(super) fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.before.iter().chain(&self.after)
    }

    pub(crate) fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }
}

/// Which of a convolution's three tensors is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// From the input and the weights.
    Forward,
    /// From the output's gradient and the weights.
    Input,
    /// From the input and the output's gradient.
    Weights,
}

#[derive(Clone, Debug)]
pub(crate) struct Conv {
    pub pass: Pass,
    pub groups: usize,
    /// Whether each channel has one filter of its own. It then takes no residual.
    pub is_depthwise: bool,
    pub window: Window,
    pub extras: Extras<usize>,
    /// Max pooling of the result, after which it takes on nothing more.
    pub pool: Option<Window>,
}

impl Conv {
    pub(super) fn name(&self) -> &'static str {
        match self.pass {
            _ if self.pool.is_some() => "ConvMaxPool",
            Pass::Forward => "Conv",
            Pass::Input => "ConvTranspose",
            Pass::Weights => "ConvWeightGradient",
        }
    }
}

/// One digit of a position: how many values it takes, and how far each moves in memory.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Digit {
    pub len: Size,
    pub stride: Size,
}

/// Matrices at regular places in an input.
#[derive(Clone, Debug)]
pub(crate) struct Stack {
    pub first: Size,
    /// The digits of a matrix's number, outermost first.
    pub matrices: Vec<Digit>,
    pub rows: Digit,
    pub columns: Digit,
}

/// `softmax(scale * queries × keysᵀ + bias) × values`. The inputs are those that the stacks lie
/// in, and last the positions that a band starts from.
#[derive(Clone, Debug)]
pub(crate) struct Attention {
    /// Queries, keys, values and perhaps a bias.
    pub stacks: Vec<Stack>,
    pub scale: f32,
    pub cap: Option<f32>,
    /// As [`Op::Band`](super::Op::Band) has it.
    pub behind: Option<usize>,
    /// Whether a query that sees nothing gives zeros.
    pub masked: bool,
    /// Whether one whose scores are not numbers does too.
    pub hides_nan: bool,
    /// How many consecutive matrices of the result lie side by side, sharing its rows.
    pub abreast: Size,
}

impl Attention {
    pub(super) fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.stacks.iter().flat_map(|stack| {
            let digits = stack.matrices.iter().chain([&stack.rows, &stack.columns]);
            digits
                .flat_map(|digit| [&digit.len, &digit.stride])
                .chain([&stack.first])
        })
    }
}
