//! Everything that a step can do. Whatever follows from its operands' types is left out.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::products::{Attention, Conv, Grouping, MatMul, Window};
use super::size::Size;
use super::types::Axes;
use crate::formula::{
    Arithmetic, Border, Bounds, Cell, Coordinates, Dropout, Filter, Fold, Function,
};
use crate::formula::{Optimizer, Reduction, Rounding, Rule};
use crate::graph::{Operator, TensorType};

/// The most inputs of one step, so that a run gathers them on the stack.
pub(crate) const MAX_INPUTS: usize = 64;
/// The most tensors that one step writes, scratch aside.
pub(crate) const MAX_OUTPUTS: usize = 7;

#[derive(Clone, Debug)]
pub(crate) enum Op {
    /// The input's elements from this one on. It runs only when it is folded, or as a copy.
    View(usize),
    /// These numbers.
    Sizes(Arc<[Size]>),
    /// This number and those after it.
    Count(Size),
    Cast,
    Broadcast,
    /// For each axis of the output, the input's axis.
    Transpose(Axes),
    /// The output's elements lie at these places in the input.
    Slice(Vec<Span>),
    /// Input 0 goes to these places in the output, and the scalar input 1 to all others.
    Surround(Vec<Span>),
    Concat {
        axis: usize,
    },
    Gather {
        axis: usize,
    },
    /// Input 0 with input 2 written or added at the indices in input 1.
    Scatter {
        axis: usize,
        adds: bool,
    },
    /// Row numbers from tuples of indices. `base` has the stride of each axis of the output, and
    /// `indexed` the length and stride of the axis that each index runs along.
    Addresses {
        base: Vec<Size>,
        indexed: Vec<[Size; 2]>,
    },
    /// The source of each position of a padded axis.
    Extension {
        border: Border,
        front: Size,
        length: Size,
    },
    /// The nearest source of each position of a resized axis.
    Nearest(Resize, Rounding),
    /// The sources and the weights of each position of a resized axis.
    Neighbours(Resize, Filter),
    /// Input 0 through the sources and weights in inputs 1 and 2, or back.
    Resample {
        axis: usize,
        transposed: bool,
    },

    Unary(Function),
    /// From the seed, and the input or output that the function keeps.
    UnaryGradient(Function),
    /// On `f32`.
    Binary(Arithmetic),
    Combine(Rule),
    /// Input 1 where input 0 holds, and else input 2.
    Select,
    Clamp(Bounds),
    /// A bit for each element at a bound.
    ClampMask(Bounds),
    /// Input 0, less the elements that such a mask marks.
    ClampGradient,
    Dropout(Dropout),

    /// Makes adjacent axes one element long.
    Reduce(Fold, Range<usize>),
    ProductOfOthers(Range<usize>),
    Extreme {
        axis: usize,
        largest: bool,
        last: bool,
    },
    RunningSum {
        axis: usize,
        exclusive: bool,
        reverse: bool,
    },
    Softmax(Softmax),
    /// From the seed and the forward output.
    SoftmaxGradient(Softmax),
    /// Optional inputs 1 and 2, each as long as a row, scale and shift the result.
    Standardize(Standardize),
    /// From the seed, the forward input and any scale.
    StandardizeGradient(Standardize),
    /// `x * scale + shift`, by the channel on axis 1.
    ChannelAffine,
    /// Each channel's mean and population variance.
    Moments,
    /// `(x - mean) / deviation * gain + bias`, where the mean and deviation are those of `x`.
    Normalize,
    /// Each channel's sum of `seed * (x - mean)`.
    Covariance,
    NormalizeGradient,
    /// The sum of each channel with so many before and after it.
    NeighbourSum([usize; 2]),

    /// Both take scales as input 1, and any zero points as input 2.
    Quantize(Grouping),
    Dequantize(Grouping),
    /// The scale and zero point that spread the input over a `u8`.
    Calibrate,

    /// The right operand may be of half precision.
    MatMul(MatMul),
    /// Of two operands less their zero points, which follow them. With a scale for each column,
    /// and perhaps a bias, the result is `f32`.
    ByteProduct,
    /// Floats, rounded to bytes in blocks of this length, times the transpose of 4-bit weights.
    /// Their scales follow, and any zero points.
    NibbleProduct {
        block: usize,
    },
    /// From the projected inputs, the weights and bias on the state, the lengths, the first state,
    /// and an LSTM's first memory and peepholes: every state, the last, and the last memory.
    Recurrent(Cell),
    /// Turns pairs along the last axis by the cosines and sines in inputs 1 and 2.
    Rotate {
        interleaved: bool,
        back: bool,
    },
    /// Along the last axis but one: input 0 up to each sample's start in input 2, then input 1,
    /// then zeros.
    Place,
    /// Writes input 0 into a cache, along this axis from each sample's start in input 1.
    Append {
        axis: usize,
    },
    Conv(Box<Conv>),
    /// An optional second output tells which tap won.
    MaxPool(Box<Window>),
    MaxPoolGradient(Box<Window>),
    AveragePool {
        window: Box<Window>,
        counts_padding: bool,
        transposed: bool,
    },
    Attention(Box<Attention>),
    /// Zero where a query sees a key and else minus infinity, from the first query's position in
    /// each sample. It sees its own key, and at most so many before it.
    Band {
        behind: usize,
    },

    /// Whether input 0 is `side`, and any input 1 holds.
    Guard {
        side: bool,
    },
    /// Input 1 if input 0 holds; otherwise input 2, or zeros without one.
    Merge,
    /// From scores, labels and the whole batch's labels: the loss, and perhaps its gradient.
    Loss(Labels, Reduction),
    /// Adds to a sum over the parts of a batch.
    Accumulate,
    /// From a gradient and perhaps a clipping factor, updates a weight and then its moments.
    Update(Optimizer),
    /// The same where the moments of the weight with this index are in a file.
    SpilledUpdate(Optimizer, usize),
    /// Input 0, in `f64`, plus the squares of input 1.
    AddSquares,
    /// From the gradients' sum of squares, the factor that brings their norm down to this.
    ClipFactor(f32),
    /// Replaces a running statistic with input 0.
    Assign,
    /// Stands for the parts of its input, which end at these positions. It cannot run.
    Sequence {
        axis: usize,
        ends: Vec<usize>,
        keeps_axis: bool,
    },
    Host(Arc<Host>),
    /// Stands for a node of which only the types are known. It cannot run.
    Opaque,
}

/// A host's operator, which takes concrete types.
#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) operator: Arc<dyn Operator>,
    pub(crate) inputs: Vec<TensorType>,
    pub(crate) outputs: Vec<TensorType>,
    pub(crate) scratch_bytes: usize,
}

/// Evenly spaced positions along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: Size,
    pub(crate) count: Size,
    pub(crate) step: i64,
}

impl Span {
    pub(crate) fn new(start: impl Into<Size>, count: impl Into<Size>) -> Self {
        Self {
            start: start.into(),
            count: count.into(),
            step: 1,
        }
    }

    pub(crate) fn is_all_of(&self, length: &Size) -> bool {
        self.start.is(0) && self.count == *length && self.step == 1
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Resize {
    pub(crate) from: Size,
    pub(crate) scale: Scale,
    pub(crate) coordinates: Coordinates,
}

#[derive(Clone, Debug)]
pub(crate) enum Scale {
    Factor(f32),
    Ratio { to: Size, from: Size },
}

/// Over rows that span the axes from `first_axis` on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Softmax {
    pub(crate) first_axis: usize,
    pub(crate) logarithm: bool,
    /// Whether a row that is all minus infinity gives zeros, and not NaN.
    pub(crate) masked: bool,
}

/// Gives rows, which span the axes from `first_axis` on, unit variance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standardize {
    pub(crate) first_axis: usize,
    pub(crate) epsilon: f32,
    /// Whether the mean is subtracted first.
    pub(crate) centres: bool,
}

/// What a loss's labels are, and so which loss it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Labels {
    Classes { axis: usize },
    Probabilities { axis: usize },
    Targets,
    Binary,
}

impl fmt::Debug for dyn Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Op {
    /// What traces and plans call it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::View(_) => "View",
            Self::Sizes(_) => "Shape",
            Self::Count(_) => "Range",
            Self::Cast => "Cast",
            Self::Broadcast => "Expand",
            Self::Transpose(_) => "Transpose",
            Self::Slice(_) => "Slice",
            Self::Surround(_) => "Pad",
            Self::Concat { .. } => "Concat",
            Self::Gather { .. } => "Gather",
            Self::Scatter { .. } => "Scatter",
            Self::Addresses { .. }
            | Self::Extension { .. }
            | Self::Nearest(..)
            | Self::Neighbours(..) => "Addresses",
            Self::Resample { .. } => "Resize",
            Self::Unary(function) => function.name(),
            Self::UnaryGradient(function) => function.gradient_name(),
            Self::Binary(kind) => kind.name(),
            Self::Combine(rule) => rule.name(),
            Self::Select => "Where",
            Self::Clamp(Bounds {
                lo: 0.0,
                hi: f32::INFINITY,
            }) => "Relu",
            Self::Clamp(_) => "Clip",
            Self::ClampMask(_) => "ClampMask",
            Self::ClampGradient => "ClampGradient",
            Self::Dropout(_) => "Dropout",
            Self::Reduce(fold, _) => fold.name(),
            Self::ProductOfOthers(_) => "ReduceProdGradient",
            Self::Extreme { largest: true, .. } => "ArgMax",
            Self::Extreme { .. } => "ArgMin",
            Self::RunningSum { .. } => "CumSum",
            Self::Softmax(Softmax {
                logarithm: true, ..
            }) => "LogSoftmax",
            Self::Softmax(_) => "Softmax",
            Self::SoftmaxGradient(_) => "SoftmaxGradient",
            Self::Standardize(Standardize { centres: true, .. }) => "LayerNormalization",
            Self::Standardize(_) => "RMSNormalization",
            Self::StandardizeGradient(_) => "NormalizationGradient",
            Self::ChannelAffine => "ChannelAffine",
            Self::Moments => "BatchStatistics",
            Self::Normalize => "BatchNormalization",
            Self::Covariance => "BatchCovariance",
            Self::NormalizeGradient => "BatchNormalizationGradient",
            Self::NeighbourSum(_) => "NeighbourSum",
            Self::Quantize(_) => "QuantizeLinear",
            Self::Dequantize(_) => "DequantizeLinear",
            Self::Calibrate => "Calibrate",
            Self::MatMul(_) => "MatMul",
            Self::ByteProduct => "MatMulInteger",
            Self::NibbleProduct { .. } => "MatMulNBits",
            Self::Recurrent(_) => "Recurrent",
            Self::Rotate { .. } => "RotaryEmbedding",
            Self::Place => "Place",
            Self::Append { .. } => "Append",
            Self::Conv(conv) => conv.name(),
            Self::MaxPool(_) => "MaxPool",
            Self::MaxPoolGradient(_) => "MaxPoolGradient",
            Self::AveragePool {
                transposed: false, ..
            } => "AveragePool",
            Self::AveragePool { .. } => "AveragePoolGradient",
            Self::Attention(_) => "Attention",
            Self::Band { .. } => "CausalMask",
            Self::Guard { .. } => "Guard",
            Self::Merge => "Merge",
            Self::Loss(..) => "Loss",
            Self::Accumulate => "Accumulate",
            Self::Update(_) | Self::SpilledUpdate(..) => "Update",
            Self::AddSquares => "AddSquares",
            Self::ClipFactor(_) => "ClipFactor",
            Self::Assign => "Assign",
            Self::Sequence { .. } => "SplitToSequence",
            Self::Host(host) => host.operator.name(),
            Self::Opaque => "Opaque",
        }
    }

    /// The inputs that output 0 may overwrite, if it has their size.
    pub(crate) fn in_place_inputs(&self) -> &[usize] {
        match self {
            Self::Binary(_) => &[0, 1],
            Self::Select | Self::Merge => &[1, 2],
            Self::MatMul(MatMul { extras, .. }) => extras.residual.as_slice(),
            Self::Conv(conv) => conv.extras.residual.as_slice(),
            Self::Scatter { .. }
            | Self::Unary(_)
            | Self::UnaryGradient(_)
            | Self::Clamp(_)
            | Self::ClampGradient
            | Self::Dropout(_)
            | Self::Rotate { .. }
            | Self::RunningSum { .. }
            | Self::Softmax(_)
            | Self::SoftmaxGradient(_)
            | Self::Standardize(_)
            | Self::StandardizeGradient(_)
            | Self::ChannelAffine
            | Self::Normalize
            | Self::NormalizeGradient => &[0],
            _ => &[],
        }
    }

    /// Whether its inputs alone decide its result, so that it can be computed when compiling.
    pub(crate) fn folds(&self) -> bool {
        !matches!(
            self,
            Self::Dropout(_) | Self::Sequence { .. } | Self::Opaque
        )
    }

    /// The sizes that it states, beyond its operands' types.
    pub(crate) fn sizes(&self) -> Vec<&Size> {
        match self {
            Self::Sizes(sizes) => sizes.iter().collect(),
            Self::Count(first) => vec![first],
            Self::Slice(spans) | Self::Surround(spans) => {
                spans.iter().map(|span| &span.start).collect()
            }
            Self::Addresses { base, indexed } => {
                base.iter().chain(indexed.iter().flatten()).collect()
            }
            Self::Extension { front, length, .. } => vec![front, length],
            Self::Nearest(resize, _) | Self::Neighbours(resize, _) => match &resize.scale {
                Scale::Factor(_) => vec![&resize.from],
                Scale::Ratio { to, from } => vec![&resize.from, to, from],
            },
            Self::Conv(conv) => [&conv.window]
                .into_iter()
                .chain(&conv.pool)
                .flat_map(Window::sizes)
                .collect(),
            Self::MaxPool(window)
            | Self::MaxPoolGradient(window)
            | Self::AveragePool { window, .. } => window.sizes().collect(),
            Self::Attention(attention) => attention.sizes().collect(),
            _ => Vec::new(),
        }
    }
}
