//! Tensor descriptions.
