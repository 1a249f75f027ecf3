//! The caller's memory for an input or an output.

use std::fmt;

use super::Error;
use crate::graph::{Constant, Dims, TensorType};
use crate::tensor::{Element, ElementType, Layout};

/// Memory for one input or output: a slice, a mutable slice or a `Vec`, through `From`.
///
/// Its element type may differ from the model's, in which case values are converted at the
/// boundary. Floats never convert to integers, nor booleans to or from anything.
///
/// ```
/// use tenpool::exec::Binding;
/// use tenpool::tensor::Layout;
///
/// let pixels = vec![0u8; 2 * 8 * 8 * 3];
/// let images = Binding::from(&pixels[..]).shape(&[2, 3, 8, 8]).layout(Layout::Nhwc);
/// ```
#[must_use]
pub struct Binding<'a> {
    memory: Memory<'a>,
    pub(super) element: ElementType,
    pub(super) shape: Option<Dims>,
    pub(super) layout: Layout,
}

enum Memory<'a> {
    Shared(&'a [u8]),
    Exclusive(&'a mut [u8]),
    /// The storage, and how many of its bytes count.
    Owned(Box<dyn Storage>, usize),
}

trait Storage: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Element> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

impl<'a> Binding<'a> {
    fn new(memory: Memory<'a>, element: ElementType) -> Self {
        Self {
            memory,
            element,
            shape: None,
            layout: Layout::Nchw,
        }
    }

    /// New zeroed memory of this type and shape, which the binding owns.
    pub fn zeroed(ty: &TensorType) -> Result<Self, Error> {
        let words = Constant::zeroed_words(ty).map_err(|source| Error::Io {
            doing: format!("allocate {ty}"),
            source,
        })?;
        let memory = Memory::Owned(Box::new(words), ty.bytes());
        Ok(Self::new(memory, ty.element()).shape(ty.dims()))
    }

    /// States the tensor's shape, in the model's axis order whatever the layout.
    pub fn shape(mut self, dims: &[usize]) -> Self {
        self.shape = Some(dims.into());
        self
    }

    /// States how a tensor of four axes lies in this memory. Models themselves are NCHW.
    pub fn layout(mut self, layout: Layout) -> Self {
        self.layout = layout;
        self
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match &self.memory {
            Memory::Shared(bytes) => bytes,
            Memory::Exclusive(bytes) => bytes,
            Memory::Owned(storage, length) => &storage.bytes()[..*length],
        }
    }

    pub(super) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.memory {
            Memory::Shared(_) => None,
            Memory::Exclusive(bytes) => Some(bytes),
            Memory::Owned(storage, length) => Some(&mut storage.bytes_mut()[..*length]),
        }
    }
}

impl<'a, T: Element> From<&'a [T]> for Binding<'a> {
    fn from(values: &'a [T]) -> Self {
        Self::new(Memory::Shared(bytemuck::cast_slice(values)), T::TYPE)
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Binding<'a> {
    fn from(values: &'a mut [T]) -> Self {
        Self::new(Memory::Exclusive(bytemuck::cast_slice_mut(values)), T::TYPE)
    }
}

impl<T: Element> From<Vec<T>> for Binding<'_> {
    fn from(values: Vec<T>) -> Self {
        let length = size_of_val(&values[..]);
        Self::new(Memory::Owned(Box::new(values), length), T::TYPE)
    }
}

impl fmt::Debug for Binding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Binding({} bytes of {})",
            self.bytes().len(),
            self.element
        )
    }
}
