//! Writing a file so that a failure, or a kill, leaves the old one whole.

use std::fs;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

const PREFIX: &str = ".tenpool-";
const SUFFIX: &str = ".partial";
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Streams `write`'s output to a temporary file beside `path`, then renames it into place.
///
/// If anything fails, `path` keeps its old contents. A replaced file keeps its permissions and a
/// new one gets the usual ones. A symbolic link is followed, even to a file that does not exist
/// yet. A device, a pipe, or the file that standard output or error goes to cannot be replaced,
/// and is written directly. A read-only file is refused, as is a link to a cache's blob.
/// Temporary files that killed writers left in the folder are removed.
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
    let target = replaceable_target(path)?;
    let folder = target.parent().unwrap_or(&target);
    remove_abandoned(folder);
    let temporary = temporary_in(folder)?;
    if let Some(old) = existing {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    write_buffered(temporary.as_file(), write)?;
    temporary.as_file().sync_all()?;
    temporary.persist(&target).map_err(|failed| failed.error)?;
    // The file is in place by now, and not every system can sync a folder.
    let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Fails if [`write_atomically`] would refuse `path`. For the `tenpool` command alone.
#[doc(hidden)]
pub fn check_writable(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => Ok(()),
        _ => {
            let target = replaceable_target(path)?;
            temporary_in(target.parent().unwrap_or(&target)).map(drop)
        }
    }
}

/// The file that `path` leads to, which need not exist.
fn replaceable_target(path: &Path) -> io::Result<PathBuf> {
    let mut target = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        if !target.is_symlink() {
            break;
        }
        let next = fs::read_link(&target)?;
        target.pop();
        target.push(next);
    }
    // A rename needs no permission on the file, so it would go where a plain write is refused.
    let cause = match fs::metadata(&target) {
        _ if target.is_symlink() => "its links never end",
        Ok(_) if path.is_symlink() && is_blob(&target) => "it is a link into a model cache",
        Ok(old) if old.permissions().readonly() => "it is read-only",
        _ => return Ok(target),
    };
    let message = format!("{cause}; choose another path");
    Err(io::Error::new(ErrorKind::PermissionDenied, message))
}

/// Whether a file is named for the hash of its contents, in a folder `blobs` or just below one.
pub(super) fn is_blob(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    let mut folders = file.ancestors().skip(1).take(2);
    matches!(name.len(), 40 | 64)
        && name.iter().all(u8::is_ascii_hexdigit)
        && folders.any(|folder| folder.ends_with("blobs"))
}

/// Locked for as long as its writer lives, where the file system has locks.
fn temporary_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    // tempfile's own way of opening would make the result private to its owner.
    let mut builder = tempfile::Builder::new();
    let builder = builder.prefix(PREFIX).suffix(SUFFIX);
    let temporary = builder.make_in(folder, |path| fs::File::create_new(path))?;
    let _ = temporary.as_file().lock();
    Ok(temporary)
}

fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_ours = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
        // A file that is new and empty may be about to be locked.
        let was_locked = |found: fs::Metadata| {
            let age = found.modified().ok().and_then(|time| time.elapsed().ok());
            found.is_file() && (found.len() > 0 || age.is_some_and(|age| age.as_secs() > 0))
        };
        if name.to_str().is_some_and(is_ours)
            && entry.metadata().is_ok_and(was_locked)
            && fs::File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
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
