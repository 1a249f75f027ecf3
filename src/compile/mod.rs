//! From a model to a program for a range of sizes: a file per pass.
//!
//! `passes` expands, fuses and differentiates the model; `abstraction` hands the steps to the
//! scheduler; `program` turns the schedule into pool requests; `budget` searches among the results.

mod abstraction;
mod binder;
mod budget;
mod cache;
mod candidate;
pub(crate) mod code;
mod domain;
mod draft;
mod error;
mod expand;
mod extents;
mod fuse;
mod gradient;
mod job;
pub(crate) mod labels;
mod objective;
mod options;
pub(crate) mod origin;
mod passes;
pub(crate) mod program;
mod report;
pub(crate) mod requests;
mod residency;
mod samples;
mod signature;
mod support;
#[cfg(test)]
mod tests;
mod train;

pub(crate) use domain::Domain;
pub use error::{CompileError, NodeFault};
pub(crate) use job::{Decoding, Job, Limits};
pub use options::{Allow, Options, Training};
pub use report::MemoryReport;
pub(crate) use residency::{held_weights, moment_counts};
pub(crate) use signature::{Form, Mode, Signature, converts};
pub(crate) use support::with_all_refusals;

/// Every tensor starts on a cache line.
pub(crate) const ALIGNMENT: u64 = 64;
