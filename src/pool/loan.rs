//! A borrowed tensor, and the slices it can become.

use bytemuck::{Pod, PodCastError};

use super::{Error, ErrorKind, Result, TensorInfo};
use crate::tensor::{Element, ElementType};

impl TensorInfo<'_> {
    /// Where the elements end and the stored scales start, in a loan of `len` bytes.
    fn divide(self, len: usize) -> (usize, usize) {
        let root = self.storage();
        match root.scales().filter(|_| self.is_root()) {
            Some(scales) => (root.bytes_of(root.elements) as usize, scales.start as usize),
            None => (len, len),
        }
    }

    fn check_type<T: Element>(self) -> Result<()> {
        let (expected, found) = (self.element_type(), T::TYPE);
        if found == expected.storage() || expected == ElementType::U8 {
            return Ok(());
        }
        Err(ErrorKind::WrongType { expected, found }.at(self.name()))
    }

    fn check_contiguous(self) -> Result<()> {
        if self.is_contiguous() {
            return Ok(());
        }
        Err(ErrorKind::NotContiguous.at(self.name()))
    }

    fn cast_error<T>(self, error: PodCastError) -> Error {
        let kind = match error {
            PodCastError::TargetAlignmentGreaterAndInputNotAligned => {
                ErrorKind::Misaligned(align_of::<T>() as u64)
            }
            _ => ErrorKind::Invalid("its bytes are not a whole number of such elements"),
        };
        kind.at(self.name())
    }

    /// An empty loan may have any address, so it is never cast.
    fn cast<T: Pod>(self, bytes: &[u8]) -> Result<&[T]> {
        match bytes {
            [] => Ok(&[]),
            _ => bytemuck::try_cast_slice(bytes).map_err(|error| self.cast_error::<T>(error)),
        }
    }

    fn cast_mut<T: Pod>(self, bytes: &mut [u8]) -> Result<&mut [T]> {
        match bytes {
            [] => Ok(&mut []),
            _ => bytemuck::try_cast_slice_mut(bytes).map_err(|error| self.cast_error::<T>(error)),
        }
    }
}

/// A tensor borrowed for reading.
#[derive(Clone, Copy, Debug)]
pub struct TensorRef<'a> {
    info: TensorInfo<'a>,
    bytes: &'a [u8],
}

impl<'a> TensorRef<'a> {
    pub(super) fn new(info: TensorInfo<'a>, bytes: &'a [u8]) -> Self {
        Self { info, bytes }
    }

    /// Its description.
    pub fn info(self) -> TensorInfo<'a> {
        self.info
    }

    /// All its [bytes](TensorInfo::bytes), whatever its type.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Its elements. `T` is its type's [storage](ElementType::storage); a `U8` tensor is raw
    /// bytes, and lends as any type that its length and address suit.
    ///
    /// # Errors
    /// Another type, or a sub-tensor with gaps.
    pub fn slice<T: Element>(self) -> Result<&'a [T]> {
        self.info.check_contiguous()?;
        self.span()
    }

    /// Everything from its first element to its last. A sub-tensor's own elements lie at its
    /// [indices](TensorInfo::indices), and the rest are its parent's.
    ///
    /// # Errors
    /// Another type.
    pub fn span<T: Element>(self) -> Result<&'a [T]> {
        self.info.check_type::<T>()?;
        self.info
            .cast(&self.bytes[..self.info.divide(self.bytes.len()).0])
    }

    /// The scales stored with a root that is quantised per channel. Other tensors have none.
    ///
    /// # Errors
    /// Memory that is not aligned for them.
    pub fn scales(self) -> Result<&'a [f32]> {
        self.info
            .cast(&self.bytes[self.info.divide(self.bytes.len()).1..])
    }
}

/// A tensor borrowed for writing.
#[derive(Debug)]
pub struct TensorMut<'a> {
    info: TensorInfo<'a>,
    bytes: &'a mut [u8],
}

impl<'a> TensorMut<'a> {
    pub(super) fn new(info: TensorInfo<'a>, bytes: &'a mut [u8]) -> Self {
        Self { info, bytes }
    }

    /// Its description.
    pub fn info(&self) -> TensorInfo<'a> {
        self.info
    }

    /// As [`TensorRef::bytes`].
    pub fn into_bytes(self) -> &'a mut [u8] {
        self.bytes
    }

    /// As [`TensorRef::slice`].
    ///
    /// # Errors
    /// The same.
    pub fn into_slice<T: Element>(self) -> Result<&'a mut [T]> {
        self.info.check_contiguous()?;
        self.into_span()
    }

    /// As [`TensorRef::span`].
    ///
    /// # Errors
    /// The same.
    pub fn into_span<T: Element>(self) -> Result<&'a mut [T]> {
        Ok(self.into_quantized()?.0)
    }

    /// Its [span](TensorRef::span) and its [scales](TensorRef::scales).
    ///
    /// # Errors
    /// As those calls.
    pub fn into_quantized<T: Element>(self) -> Result<(&'a mut [T], &'a mut [f32])> {
        self.info.check_type::<T>()?;
        let (elements_end, scales_start) = self.info.divide(self.bytes.len());
        let (elements, scales) = self.bytes.split_at_mut(scales_start);
        Ok((
            self.info.cast_mut(&mut elements[..elements_end])?,
            self.info.cast_mut(scales)?,
        ))
    }
}
