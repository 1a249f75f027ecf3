//! What matrix products, convolutions and pooling share: vectors, threads, tiles and windows.
//!
//! Kernels built on this module run on rayon's current pool, allocate nothing and read weights
//! where they lie. Work is divided between threads by output only, so results do not depend on
//! the number of threads.

pub(crate) mod attributes;
pub(crate) mod block;
pub(crate) mod extras;
#[cfg(target_arch = "aarch64")]
mod neon;
pub(crate) mod panels;
pub(crate) mod patches;
mod portable;
pub(crate) mod product;
pub(crate) mod simd;
pub(crate) mod stencil;
pub(crate) mod tasks;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod tile;
pub(crate) mod window;
#[cfg(target_arch = "x86_64")]
mod x86;
