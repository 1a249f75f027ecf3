//! What a tensor is, apart from where it lives.

mod element;
mod initializer;
mod layout;
mod quantization;

pub use element::{Bf16, Bool, Element, ElementType, F16};
pub use initializer::Initializer;
pub use layout::Layout;
pub use quantization::Quantization;
