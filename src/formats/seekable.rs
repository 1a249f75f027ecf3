//! Opening the files that are read a piece at a time.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use super::FormatError;

/// The file and its length. Pipes are refused unopened, because opening one can block.
pub(super) fn open(path: &Path) -> Result<(Arc<File>, u64), FormatError> {
    if !fs::metadata(path)?.is_file() {
        return Err(FormatError::unsupported("not a regular file"));
    }
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    Ok((Arc::new(file), length))
}
