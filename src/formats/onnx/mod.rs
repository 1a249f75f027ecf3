//! ONNX models, from operator set 9 to 29.
//!
//! Opening a file reads its graph only. Weights stay on disk until a run needs them, so the file
//! must not be changed in place while the model is in use; replacing it by a rename is safe.
//!
//! An initializer that is also listed as an input counts as a weight. Operators are not checked
//! here: compiling the model lists all those that are unsupported. An input, initializer, node or
//! function that no output depends on is never a reason to refuse a model.
//!
//! ```
//! let model = tenpool::formats::onnx::load("tests/models/data/lenet.onnx")?;
//! assert_eq!(model.inputs()[0].name(), "x");
//! assert_eq!(model.weights()[0].0, "0.weight");
//! # Ok::<(), tenpool::formats::FormatError>(())
//! ```

mod external;
mod import;
mod proto;
mod save;
mod tensor;
mod wire;

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::FormatError;
use crate::exec::CompiledModel;
use crate::graph::Model;
use external::Folder;
use import::Importer;
use wire::Source;

type Result<T> = std::result::Result<T, FormatError>;

/// Reads the model at `path`. Its external data must lie in the same folder, or below it.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    Ok(OnnxFile::open(path)?.model)
}

/// Reads a model that has no external data, and copies its weights.
pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
    let (model, _) = Importer::new(Source::Memory(bytes), None).model()?;
    Ok(model)
}

/// A model together with its file, of which it can write a trained copy.
#[derive(Debug)]
pub struct OnnxFile {
    model: Model,
    file: Arc<std::fs::File>,
    length: u64,
    modified: Option<SystemTime>,
    tensors: import::Tensors,
}

impl OnnxFile {
    /// Reads the model at `path`, as [`load`] does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (file, length) = super::seekable::open(path)?;
        let modified = file.metadata()?.modified().ok();
        let source = Source::File(&file, length);
        let (model, tensors) = Importer::new(source, Some(Folder::of(path)?)).model()?;
        Ok(Self {
            model,
            file,
            length,
            modified,
            tensors,
        })
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Fails if the file has been written in place since it was opened, so that weights read from
    /// it may belong to another model.
    pub fn check_unchanged(&self) -> Result<()> {
        let now = self.file.metadata()?;
        if (now.len(), now.modified().ok()) != (self.length, self.modified) {
            return Err(FormatError::malformed(
                "the model's file was changed while it was in use",
            ));
        }
        Ok(())
    }

    /// Writes a copy of the file with `trained`'s present weights, whole or not at all.
    ///
    /// `trained` must have been compiled from this file's [`model`](Self::model), for training.
    /// All else in the file is kept, and external data is embedded. If that would pass protobuf's
    /// limit of 2 GiB, the weights go to a new file beside `path`, whose name ends in `.data`.
    pub fn save(&self, path: impl AsRef<Path>, trained: &CompiledModel) -> Result<()> {
        if !std::ptr::eq(trained.model().entry(), self.model.entry()) {
            return Err(FormatError::unsupported(
                "the model was not compiled from this file",
            ));
        }
        self.check_unchanged()?;
        save::save(
            self,
            path.as_ref(),
            save::LARGEST_FILE,
            &*trained.lock_state()?,
        )
    }
}
