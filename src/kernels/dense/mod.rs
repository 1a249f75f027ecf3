//! What matrix products, convolutions and pooling share: tiles, panels and windows.
//!
//! Weights are read where they lie, and work is divided between threads by output only.

pub(crate) mod block;
pub(crate) mod panels;
pub(crate) mod patches;
pub(crate) mod product;
pub(crate) mod stencil;
pub(crate) mod tile;
pub(crate) mod window;
