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

/// Calls `each` with an offset and a buffer for every part of `length` bytes in turn.
pub(super) fn in_chunks(
    length: u64,
    mut each: impl FnMut(u64, &mut [u8]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    const CHUNK_BYTES: u64 = 256 << 10;
    let mut buffer = vec![0; length.min(CHUNK_BYTES) as usize];
    (0..length)
        .step_by(CHUNK_BYTES as usize)
        .try_for_each(|at| each(at, &mut buffer[..(length - at).min(CHUNK_BYTES) as usize]))
}
