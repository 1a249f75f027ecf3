//! Memory planning, a tensor pool and a small executor for ML runtimes.
//!
//! | Enter at | To | Feature |
//! |---|---|---|
//! | [`planners`] | give buffers with lifetimes their offsets | |
//! | [`pool`] | request tensors and borrow them, with your own kernels | `swap` adds swapping |
//! | `eager` | serve a runtime's own allocations from one planned block | |
//! | `schedule` | lower the peak of your own graph of steps | `schedule` |
//! | `graph`, `exec` | run and train models within a budget | `exec` |
//! | `formats`, `report` | read and write problems, plans and models, and draw plans | `formats` |
//!
//! All features are on by default. Without them, the crate needs no `std` on a target that has
//! no operating system.
#![cfg_attr(target_os = "none", no_std)]

extern crate alloc;

pub use tenpool_planners as planners;

pub mod arena;
#[cfg(feature = "formats")]
mod bands;
#[cfg(feature = "exec")]
mod compile;
#[cfg(not(target_os = "none"))]
pub mod eager;
#[cfg(feature = "exec")]
pub mod exec;
#[cfg(feature = "formats")]
pub mod formats;
#[cfg(feature = "exec")]
mod formula;
#[cfg(feature = "exec")]
pub mod graph;
#[cfg(feature = "exec")]
mod ir;
#[cfg(feature = "exec")]
mod kernels;
#[cfg(feature = "exec")]
mod ops;
pub mod pool;
#[cfg(feature = "formats")]
pub mod report;
#[cfg(feature = "schedule")]
pub mod schedule;
#[cfg(feature = "exec")]
mod select;
pub mod tensor;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/planners.md")]
struct PlannersPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/resizing.md")]
struct ResizingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/pool.md")]
struct PoolPage;

#[cfg(all(doctest, feature = "swap"))]
#[doc = include_str!("../docs/swap.md")]
struct SwapPage;

#[cfg(all(doctest, feature = "schedule"))]
#[doc = include_str!("../docs/scheduling.md")]
struct SchedulingPage;

#[cfg(all(doctest, feature = "exec"))]
#[doc = include_str!("../docs/executor-api.md")]
struct ExecutorPage;

#[cfg(all(doctest, feature = "exec"))]
#[doc = include_str!("../docs/generation.md")]
struct GenerationPage;
