//! Tensors whose value the model states.

use std::fmt;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::{GraphError, TensorType};
use crate::tensor::Element;

/// A weight or other fixed tensor. Clones share the data, which may still be in the model's file.
#[derive(Clone)]
pub struct Constant {
    ty: TensorType,
    data: Data,
}

#[derive(Clone)]
enum Data {
    /// Words, so that every element type is aligned.
    Memory(Arc<Vec<u64>>),
    File(FileRange),
}

/// Where a constant's little-endian bytes start in an open file.
#[derive(Clone, Debug)]
pub(crate) struct FileRange {
    pub(crate) file: Arc<File>,
    pub(crate) offset: u64,
}

impl Constant {
    /// Copies `values`, which must fill `dims` exactly.
    pub fn new<T: Element>(dims: &[usize], values: &[T]) -> Result<Self, GraphError> {
        Self::from_bytes(
            TensorType::new(T::TYPE, dims)?,
            bytemuck::cast_slice(values),
        )
    }

    /// Copies `bytes`, which must fill `ty` exactly and may be misaligned.
    pub fn from_bytes(ty: TensorType, bytes: &[u8]) -> Result<Self, GraphError> {
        if bytes.len() != ty.bytes() {
            return Err(GraphError::Length {
                expected: ty.bytes(),
                actual: bytes.len(),
            });
        }
        let mut words = vec![0u64; bytes.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok(Self::from_words(ty, words))
    }

    /// `words` must hold at least `ty.bytes()` bytes.
    pub(crate) fn from_words(ty: TensorType, words: Vec<u64>) -> Self {
        let data = Data::Memory(Arc::new(words));
        Self { ty, data }
    }

    /// A constant that stays in its file until it is needed.
    pub(crate) fn in_file(ty: TensorType, range: FileRange) -> Self {
        let data = Data::File(range);
        Self { ty, data }
    }

    /// The element type and shape.
    pub fn tensor_type(&self) -> &TensorType {
        &self.ty
    }

    /// A copy of the elements. Fails on another element type, or if the file cannot be read.
    pub fn to_vec<T: Element>(&self) -> io::Result<Vec<T>> {
        if T::TYPE != self.ty.element() {
            let message = format!("{} does not hold {}", self.ty, T::TYPE);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut values = Vec::new();
        values.try_reserve_exact(self.ty.elements())?;
        values.resize(self.ty.elements(), T::zeroed());
        self.read_at(0, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// The bytes, unless they are still in a file.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        match &self.data {
            Data::Memory(words) => Some(&bytemuck::cast_slice(words)[..self.ty.bytes()]),
            Data::File(_) => None,
        }
    }

    pub(crate) fn file_range(&self) -> Option<&FileRange> {
        match &self.data {
            Data::Memory(_) => None,
            Data::File(range) => Some(range),
        }
    }

    /// Fills `target` from byte `at` on, within this constant's size.
    pub(crate) fn read_at(&self, at: usize, target: &mut [u8]) -> io::Result<()> {
        match &self.data {
            Data::Memory(words) => {
                target.copy_from_slice(&bytemuck::cast_slice(words)[at..][..target.len()]);
                Ok(())
            }
            Data::File(range) => {
                crate::arena::Store::read(&*range.file, range.offset + at as u64, target)
            }
        }
    }

    /// The same constant with its bytes in memory.
    pub(crate) fn load(&self) -> io::Result<Self> {
        if self.bytes().is_some() {
            return Ok(self.clone());
        }
        let mut words = Self::zeroed_words(&self.ty)?;
        self.read_at(
            0,
            &mut bytemuck::cast_slice_mut(&mut words)[..self.ty.bytes()],
        )?;
        Ok(Self::from_words(self.ty.clone(), words))
    }

    pub(crate) fn zeroed_words(ty: &TensorType) -> io::Result<Vec<u64>> {
        let mut words = Vec::new();
        words.try_reserve_exact(ty.bytes().div_ceil(8))?;
        words.resize(ty.bytes().div_ceil(8), 0);
        Ok(words)
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Constant({})", self.ty)
    }
}
