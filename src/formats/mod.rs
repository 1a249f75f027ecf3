//! Problem and plan files: MiniMalloc's CSV, versioned JSON and PyTorch memory snapshots.
//!
//! ```
//! use tenpool::formats::{Format, ReadOptions};
//! use tenpool::planners::{Auto, Options, plan};
//!
//! let csv = "id,lower,upper,size\nweights,0,2,64\n";
//! let named = Format::Csv.read_problem(csv.as_bytes(), &ReadOptions::default())?;
//! let plan = plan(named.problem(), &Auto, &Options::default())?;
//! let mut out = Vec::new();
//! Format::Csv.write_plan(&mut out, &named, &plan)?;
//! assert_eq!(out, b"id,lower,upper,size,offset\nweights,0,2,64,0\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
#[cfg(feature = "exec")]
pub mod checkpoint;
#[cfg(feature = "exec")]
mod compiled;
mod csv;
mod draft;
mod error;
mod format;
mod json;
mod named;
#[cfg(feature = "exec")]
pub mod onnx;
pub(crate) mod origins;
#[cfg(feature = "exec")]
pub mod safetensors;
#[cfg(feature = "exec")]
mod seekable;
mod snapshot;
pub(crate) mod text;
pub mod tflite;

pub use atomic::{check_writable, write_atomically};
pub use error::{FormatError, FormatErrorKind, Place};
pub use format::{Format, ReadOptions};
pub use named::NamedProblem;
