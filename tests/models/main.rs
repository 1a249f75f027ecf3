//! Model files, and real models against PyTorch's results.
#![cfg(feature = "exec")]

#[cfg(feature = "cli")]
mod blame;
mod checkpoints;
#[cfg(feature = "cli")]
mod command;
mod onnx_limits;
mod onnx_reading;
mod protobuf;
mod pytorch;
mod reference;
#[cfg(feature = "cli")]
mod run_command;
mod safetensors;
#[cfg(feature = "cli")]
mod train_command;

use std::path::{Path, PathBuf};

/// A file under `tests/models/data`.
fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/models/data")
        .join(name)
}
