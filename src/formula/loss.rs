//! What training minimises.

/// How far an output is from its labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Softmax cross-entropy over the class axis, which holds logits or comes from a `Softmax` or
    /// `LogSoftmax`. Labels are class indices, where -100 is ignored, or probabilities of the
    /// output's shape.
    CrossEntropy,
    /// The squared difference from labels of the output's shape.
    SquaredError,
    /// Cross-entropy of each element alone, which is a logit or comes from a `Sigmoid`. Labels are
    /// from 0 to 1, in the output's shape.
    BinaryCrossEntropy,
}

/// How a loss's terms are combined: one per label that is not ignored for cross-entropy, one per
/// element otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, or 0 if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
}
