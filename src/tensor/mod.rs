//! What a tensor is, apart from where it lives.

mod element;
mod layout;

pub use element::{Bf16, Bool, Element, ElementType, F16};
pub use layout::Layout;
