//! Writing a file so that a failure, or a kill, leaves the old one whole.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Streams `write`'s output to a temporary file beside `path`, then renames it into place.
///
/// If anything fails, `path` keeps its old contents. A replaced file keeps its permissions and a
/// new one gets the usual ones. A symbolic link is followed. A device, a pipe, or the file that
/// standard output or error goes to cannot be replaced, and is written directly.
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
    #[cfg(unix)]
    if let Some(stream) = existing.as_ref().and_then(standard_stream) {
        return write_buffered(&stream, write);
    }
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

/// Standard output or error, if it goes to `target`. The copy shares the stream's position, so
/// `>> log.txt` still appends.
#[cfg(unix)]
fn standard_stream(target: &fs::Metadata) -> Option<fs::File> {
    use std::os::{fd::AsFd, unix::fs::MetadataExt};
    let streams = [
        io::stdout().as_fd().try_clone_to_owned(),
        io::stderr().as_fd().try_clone_to_owned(),
    ];
    streams
        .into_iter()
        .flatten()
        .map(fs::File::from)
        .find(|stream| {
            stream
                .metadata()
                .is_ok_and(|found| (found.dev(), found.ino()) == (target.dev(), target.ino()))
        })
}

fn write_buffered<E: From<io::Error>>(
    file: &fs::File,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    write(&mut out)?;
    Ok(out.flush()?)
}
