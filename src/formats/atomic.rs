//! Writing a file so that a failure, or a kill, leaves the old one whole.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Streams `write`'s output to a temporary file beside `path`, then renames it into place.
///
/// If anything fails, `path` keeps its old contents. A replaced file keeps its permissions and a
/// new one gets the usual ones. A symbolic link is followed. A device or pipe, such as
/// `/dev/stdout`, cannot be replaced and is written directly.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("note.txt");
/// tenpool::formats::write_atomically(&path, |out| out.write_all(b"whole or not at all"))?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn write_atomically<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|old| !old.is_file()) {
        return write_buffered(&fs::File::options().write(true).open(path)?, write);
    }
    let target = match existing {
        Some(_) => fs::canonicalize(path)?,
        None => std::path::absolute(path)?,
    };
    let folder = target.parent().unwrap_or(&target);
    // tempfile's own way of opening would make the result private to its owner.
    let temporary = tempfile::Builder::new()
        .prefix(".tenpool-")
        .make_in(folder, |path| fs::File::create_new(path))?;
    if let Some(old) = existing {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    write_buffered(temporary.as_file(), write)?;
    temporary.as_file().sync_all()?;
    temporary.persist(&target).map_err(|failed| failed.error)?;
    Ok(())
}

fn write_buffered<E: From<io::Error>>(
    file: &fs::File,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    write(&mut out)?;
    Ok(out.flush()?)
}
