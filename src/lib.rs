//! Memory planning, a tensor pool and a small executor for ML runtimes.

pub use tenpool_planners as planners;

pub mod arena;
#[cfg(feature = "exec")]
mod compile;
#[cfg(feature = "exec")]
pub mod exec;
#[cfg(feature = "formats")]
pub mod formats;
#[cfg(feature = "exec")]
pub mod graph;
#[cfg(feature = "exec")]
mod ops;
pub mod pool;
#[cfg(feature = "formats")]
pub mod report;
#[cfg(feature = "schedule")]
pub mod schedule;
pub mod tensor;
