//! Named tensors in safetensors files, read a piece at a time so that a data set of any size fits.
//!
//! ```
//! use tenpool::formats::safetensors::{self, TensorFile};
//! use tenpool::graph::TensorType;
//! use tenpool::tensor::ElementType;
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("data.safetensors");
//! let ty = TensorType::new(ElementType::U8, &[3, 2])?;
//! safetensors::write(&path, &[("x", ty, &[1, 2, 3, 4, 5, 6])])?;
//!
//! let mut row = [0; 2];
//! TensorFile::open(&path)?.tensor("x")?.read_rows(2, &mut row)?;
//! assert_eq!(row, [5, 6]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;

use std::path::Path;
use std::sync::Arc;

use ::safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::{FormatError, seekable, write_atomically};
use crate::arena::Store;
use crate::graph::{Constant, FileRange, TensorType};
use crate::tensor::{Element, ElementType};

/// Room for about 70,000 tensors. Parsing can take some 30 times the header's size.
const MAX_HEADER_BYTES: u64 = 8 << 20;
/// The header's length comes first, as a little-endian `u64`.
const PREFIX_BYTES: u64 = 8;
pub(super) const RESERVED_NAME: &str = "__metadata__";

const TYPES: [(Dtype, ElementType); 13] = [
    (Dtype::F32, ElementType::F32),
    (Dtype::F16, ElementType::F16),
    (Dtype::BF16, ElementType::BF16),
    (Dtype::F64, ElementType::F64),
    (Dtype::I8, ElementType::I8),
    (Dtype::I16, ElementType::I16),
    (Dtype::I32, ElementType::I32),
    (Dtype::I64, ElementType::I64),
    (Dtype::U8, ElementType::U8),
    (Dtype::U16, ElementType::U16),
    (Dtype::U32, ElementType::U32),
    (Dtype::U64, ElementType::U64),
    (Dtype::BOOL, ElementType::Bool),
];

/// An open safetensors file, of which only the header has been read.
#[derive(Debug)]
pub struct TensorFile {
    pub(super) file: Arc<File>,
    pub(super) length: u64,
    pub(super) header: Metadata,
    data_start: u64,
}

/// One tensor of a [`TensorFile`], still on disk.
#[derive(Clone, Debug)]
pub struct StoredTensor {
    ty: TensorType,
    range: FileRange,
}

impl TensorFile {
    /// Reads the header, and checks that it accounts for the whole file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FormatError> {
        let (file, length) = seekable::open(path.as_ref())?;
        let after_prefix = length.checked_sub(PREFIX_BYTES);
        let after_prefix = after_prefix.ok_or_else(|| corrupt("it has no header"))?;
        let mut prefix = [0; PREFIX_BYTES as usize];
        Store::read(&*file, 0, &mut prefix)?;
        let header_bytes = u64::from_le_bytes(prefix);
        let data_bytes = after_prefix.checked_sub(header_bytes);
        let data_bytes = data_bytes.ok_or_else(|| corrupt("its header is longer than the file"))?;
        check_header_size(header_bytes)?;
        let mut text = vec![0; header_bytes as usize];
        Store::read(&*file, PREFIX_BYTES, &mut text)?;
        let header: Metadata = serde_json::from_slice(&text).map_err(corrupt)?;
        if header.data_len() as u64 != data_bytes {
            let claimed = header.data_len();
            let cause = format!("its header lists {claimed} bytes, and {data_bytes} follow");
            return Err(corrupt(cause));
        }
        Ok(Self {
            file,
            length,
            header,
            data_start: PREFIX_BYTES + header_bytes,
        })
    }

    /// The tensors' names, sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.header.offset_keys();
        names.sort();
        names
    }

    /// The tensor called `name`. Fails if there is none, or its element type is not supported.
    pub fn tensor(&self, name: &str) -> Result<StoredTensor, FormatError> {
        let info = self.header.info(name).ok_or_else(|| self.missing(name))?;
        let known = TYPES.iter().find(|(dtype, _)| *dtype == info.dtype);
        let (_, element) = known.ok_or_else(|| {
            let dtype = info.dtype;
            FormatError::unsupported(format!("tensor {name:?}: type {dtype} is not supported"))
        })?;
        Ok(StoredTensor {
            ty: TensorType::new(*element, &info.shape)?,
            range: FileRange {
                file: Arc::clone(&self.file),
                offset: self.data_start + info.data_offsets.0 as u64,
            },
        })
    }

    fn missing(&self, name: &str) -> FormatError {
        const LISTED: usize = 8;
        let names = self.names();
        let (listed, rest) = names.split_at(names.len().min(LISTED));
        let more = match rest.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        FormatError::malformed(format!("no tensor {name:?}; the file has {listed:?}{more}"))
    }
}

impl StoredTensor {
    /// The element type and shape.
    pub fn tensor_type(&self) -> &TensorType {
        &self.ty
    }

    /// Reads the whole tensor. Fails on another element type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, FormatError> {
        Ok(self.clone().into_constant().to_vec()?)
    }

    pub(super) fn into_constant(self) -> Constant {
        Constant::in_file(self.ty, self.range)
    }

    /// Fills `target` from index `first` of the outermost axis onwards. Fails past the end.
    pub fn read_rows(&self, first: usize, target: &mut [u8]) -> Result<(), FormatError> {
        let rows = self.ty.dims().first().map_or(1, |&rows| rows.max(1));
        self.read_bytes(first.saturating_mul(self.ty.bytes() / rows), target)
    }

    fn read_bytes(&self, start: usize, target: &mut [u8]) -> Result<(), FormatError> {
        if start.saturating_add(target.len()) > self.ty.bytes() {
            let message = format!("a read past the end of {}", self.ty);
            return Err(FormatError::malformed(message));
        }
        let offset = self.range.offset + start as u64;
        Ok(Store::read(&*self.range.file, offset, target)?)
    }
}

/// Writes each name, type and little-endian data to `path`, whole or not at all.
pub fn write(
    path: impl AsRef<Path>,
    tensors: &[(&str, TensorType, &[u8])],
) -> Result<(), FormatError> {
    // With the widest elements first, every tensor is aligned for readers that map the file.
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|(_, ty, _)| Reverse(ty.element().bits()));
    if let Some((name, ty, bytes)) = tensors.iter().find(|(_, ty, b)| b.len() != ty.bytes()) {
        let message = format!("tensor {name:?} is {ty}, but has {} bytes", bytes.len());
        return Err(FormatError::malformed(message));
    }
    let header = header(tensors.iter().map(|(name, ty, _)| (*name, ty)), None)?;
    write_atomically(path.as_ref(), |out: &mut dyn Write| {
        out.write_all(&header)?;
        Ok(tensors
            .iter()
            .try_for_each(|(.., bytes)| out.write_all(bytes))?)
    })
}

/// All that comes before the data of `tensors`.
pub(super) fn header<'a>(
    tensors: impl Iterator<Item = (&'a str, &'a TensorType)>,
    metadata: Option<HashMap<String, String>>,
) -> Result<Vec<u8>, FormatError> {
    let mut taken = HashSet::from([RESERVED_NAME]);
    let (mut infos, mut end) = (Vec::new(), 0);
    for (name, ty) in tensors {
        let known = TYPES.iter().find(|(_, element)| *element == ty.element());
        let refuse = |why| FormatError::unsupported(format!("tensor {name:?}: {why}"));
        let (dtype, _) = known.ok_or_else(|| refuse("safetensors has no quantised types"))?;
        if !taken.insert(name) {
            return Err(refuse("the name is taken"));
        }
        let info = TensorInfo {
            dtype: *dtype,
            shape: ty.dims().to_vec(),
            data_offsets: (end, end + ty.bytes()),
        };
        infos.push((name.to_owned(), info));
        end += ty.bytes();
    }
    let header = Metadata::new(metadata, infos).map_err(FormatError::malformed)?;
    let mut text = serde_json::to_vec(&header).map_err(FormatError::malformed)?;
    text.resize(text.len().next_multiple_of(8), b' ');
    check_header_size(text.len() as u64)?;
    Ok([&(text.len() as u64).to_le_bytes(), &text[..]].concat())
}

fn check_header_size(bytes: u64) -> Result<(), FormatError> {
    if bytes > MAX_HEADER_BYTES {
        return Err(FormatError::over_limit(MAX_HEADER_BYTES, "bytes of header"));
    }
    Ok(())
}

fn corrupt(cause: impl std::fmt::Display) -> FormatError {
    FormatError::malformed(format!(
        "not a safetensors file, or a damaged one ({cause})"
    ))
}
