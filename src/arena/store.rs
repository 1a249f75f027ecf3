//! Byte storage outside the arena.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use tempfile::TempPath;

use super::Memory;

/// Somewhere to keep tensors that are not in the arena: a file, flash, another device.
pub trait Store: Send + Sync {
    /// Fills all of `bytes` from `position`.
    ///
    /// # Errors
    /// Any failure, a short read included.
    fn read(&self, position: u64, bytes: &mut [u8]) -> io::Result<()>;

    /// Writes all of `bytes` at `position`, growing the store if need be.
    ///
    /// # Errors
    /// Any failure, a short write included.
    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()>;

    /// How many bytes can be read. An [`Extent`] is checked against it.
    ///
    /// # Errors
    /// Any failure to find out.
    fn size(&self) -> io::Result<u64>;

    /// The file that holds exactly these bytes, if there is one. It lets a virtual tensor be
    /// mapped instead of copied.
    fn as_file(&self) -> Option<&File> {
        None
    }
}

#[cfg(unix)]
impl Store for File {
    fn read(&self, position: u64, bytes: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, bytes, position)
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(self, bytes, position)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn as_file(&self) -> Option<&File> {
        Some(self)
    }
}

#[cfg(not(unix))]
impl Store for File {
    fn read(&self, position: u64, bytes: &mut [u8]) -> io::Result<()> {
        at(self, position, |mut file| {
            io::Read::read_exact(&mut file, bytes)
        })
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        at(self, position, |mut file| {
            io::Write::write_all(&mut file, bytes)
        })
    }

    fn size(&self) -> io::Result<u64> {
        self.metadata().map(|metadata| metadata.len())
    }
}

/// Seeks and transfers as one step, since pools may share a file and so its cursor.
#[cfg(not(unix))]
fn at(
    mut file: &File,
    position: u64,
    transfer: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = CURSOR.lock();
    io::Seek::seek(&mut file, io::SeekFrom::Start(position))?;
    transfer(file)
}

/// Where a read-only tensor's bytes lie in a store. The pool never writes there.
#[derive(Clone)]
pub struct Extent {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) position: u64,
    pub(crate) bytes: u64,
    mappable: bool,
}

impl Extent {
    /// `bytes` bytes at `position`, which needs no alignment. Extents can share one `Arc<File>`.
    pub fn new(store: Arc<dyn Store>, position: u64, bytes: u64) -> Self {
        Self {
            store,
            position,
            bytes,
            mappable: false,
        }
    }

    /// The same, in a file that this opens for reading.
    ///
    /// # Errors
    /// If the file cannot be opened.
    pub fn open(path: impl AsRef<Path>, position: u64, bytes: u64) -> io::Result<Self> {
        Ok(Self::new(Arc::new(File::open(path)?), position, bytes))
    }

    /// Lets a virtual tensor be mapped from the store's file, where it would otherwise be copied.
    ///
    /// # Safety
    /// While the tensor is active, nothing may change these bytes or shorten the file.
    #[must_use]
    pub unsafe fn mappable(mut self) -> Self {
        self.mappable = true;
        self
    }

    /// Fails unless the store holds the whole extent.
    pub(crate) fn check(&self) -> io::Result<()> {
        let size = self.store.size()?;
        match self.position.checked_add(self.bytes) {
            Some(end) if end <= size => Ok(()),
            _ => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                format!(
                    "{} bytes at {} pass the end of a store of {size}",
                    self.bytes, self.position
                ),
            )),
        }
    }

    /// Maps the bytes, or copies them where a mapping is not allowed or would be misaligned.
    pub(crate) fn map(&self, alignment: u64) -> io::Result<Memory<'static>> {
        self.check()?;
        let file = self.store.as_file().filter(|_| self.mappable);
        if let (Some(file), Ok(len @ 1..)) = (file, usize::try_from(self.bytes)) {
            let mut options = memmap2::MmapOptions::new();
            // SAFETY: the mapping is read-only and lies within the file. That nobody changes the
            // file meanwhile was promised to `mappable`.
            let map = unsafe { options.offset(self.position).len(len).map(file)? };
            if (map.as_ptr().addr() as u64).is_multiple_of(alignment) {
                return Ok(Memory::mapped(map));
            }
        }
        let mut copy = Memory::zeroed(self.bytes, alignment).ok_or(io::ErrorKind::OutOfMemory)?;
        self.store
            .read(self.position, copy.bytes_mut().unwrap_or_default())?;
        Ok(copy.read_only())
    }
}

impl fmt::Debug for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Extent({} bytes at {})", self.bytes, self.position)
    }
}

/// A pool's own backing file, removed on drop.
pub(crate) struct SwapFile {
    file: File,
    path: Option<TempPath>,
}

impl SwapFile {
    pub fn create(directory: &Path, named: bool) -> io::Result<Self> {
        Self::open(directory, named).map_err(|error| {
            let message = format!(
                "cannot make a swap file in {}: {error}",
                directory.display()
            );
            io::Error::new(error.kind(), message)
        })
    }

    fn open(directory: &Path, named: bool) -> io::Result<Self> {
        let (file, path) = if named {
            let mut builder = tempfile::Builder::new();
            let named = builder.prefix("tenpool-").suffix(".swap");
            let (file, path) = named.tempfile_in(directory)?.into_parts();
            (file, Some(path))
        } else {
            (tempfile::tempfile_in(directory)?, None)
        };
        Ok(Self { file, path })
    }
}

impl Store for SwapFile {
    fn read(&self, position: u64, bytes: &mut [u8]) -> io::Result<()> {
        Store::read(&self.file, position, bytes)
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        // Someone who deleted the file wants its space back: add nothing, but keep reading.
        if let Some(path) = &self.path {
            path.metadata()?;
        }
        Store::write(&self.file, position, bytes)
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }
}
