//! Model files, and real models against PyTorch's results.
#![cfg(feature = "exec")]

mod onnx_limits;
mod onnx_reading;
mod protobuf;
mod safetensors;

use std::path::{Path, PathBuf};

/// A file under `tests/models/data`.
fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/models/data")
        .join(name)
}
