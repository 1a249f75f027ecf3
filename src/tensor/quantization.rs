use serde::{Deserialize, Serialize};

/// How a quantised element `q` stands for the real number `scale * (q - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Quantization {
    /// One scale for the whole tensor. It takes no tensor memory.
    PerTensor {
        /// The step between neighbouring values; finite and positive.
        scale: f32,
        /// The element that stands for zero.
        zero_point: i32,
    },
    /// One `f32` scale for each position of the last axis, stored after the elements.
    PerChannel {
        /// The element that stands for zero.
        zero_point: i32,
    },
}

impl Default for Quantization {
    fn default() -> Self {
        Self::PerChannel { zero_point: 0 }
    }
}
