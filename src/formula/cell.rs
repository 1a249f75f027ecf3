//! What a recurrent layer computes at each time step.

use super::Function;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub(crate) kind: CellKind,
    /// For the gates, the candidate and an LSTM's output.
    pub(crate) activations: [Function; 3],
    /// The largest magnitude that reaches a gate or the candidate.
    pub(crate) clip: f32,
    pub(crate) reverse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellKind {
    /// With gates in ONNX's order: input, output, forget, candidate.
    Lstm { couples_gates: bool },
    /// Update, reset, candidate.
    Gru { resets_after_product: bool },
}

impl CellKind {
    pub(crate) fn gates(self) -> usize {
        match self {
            Self::Lstm { .. } => 4,
            Self::Gru { .. } => 3,
        }
    }
}
