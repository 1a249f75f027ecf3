//! An element type with symbolic dimensions.

use std::fmt;

use smallvec::SmallVec;

use super::size::Size;
use crate::graph::{GraphError, TensorType};
use crate::tensor::ElementType;

/// The length of each axis, outermost first.
pub(crate) type Shape = SmallVec<[Size; 5]>;
/// Positions in a [`Shape`].
pub(crate) type Axes = SmallVec<[usize; 5]>;

/// A [`Shape`] from numbers and sizes.
macro_rules! shape {
    ($($length:expr),* $(,)?) => {
        $crate::ir::Shape::from_iter([$($crate::ir::Size::from($length)),*])
    };
}
pub(crate) use shape;

pub(crate) fn product(dims: &[Size]) -> Size {
    dims.iter().fold(Size::ONE, |product, dim| product * dim)
}

/// `dims` less the listed axes.
pub(crate) fn without(dims: &[Size], axes: &[usize]) -> Shape {
    let kept = (0..dims.len()).filter(|axis| !axes.contains(axis));
    kept.map(|axis| dims[axis].clone()).collect()
}

/// Whether `i64` holds every value of `element`, and it is a number.
pub(crate) fn is_integer(element: ElementType) -> bool {
    use ElementType::{I8, I16, I32, I64, U8, U16, U32};
    matches!(element, I8 | I16 | I32 | I64 | U8 | U16 | U32)
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub(crate) element: ElementType,
    pub(crate) dims: Shape,
}

impl Type {
    pub(crate) fn new(element: ElementType, dims: &[Size]) -> Self {
        Self {
            element,
            dims: dims.into(),
        }
    }

    pub(crate) fn elements(&self) -> Size {
        product(&self.dims)
    }

    pub(crate) fn bytes(&self) -> Size {
        (self.elements() * i64::from(self.element.bits()) + 7).floor_div(8)
    }

    pub(crate) fn is_fixed(&self) -> bool {
        self.dims.iter().all(|dim| dim.fixed().is_some())
    }

    /// The type when the symbols have these values.
    pub(crate) fn at(&self, values: &[i64]) -> Result<TensorType, GraphError> {
        let dims: Axes = self.dims.iter().map(|dim| dim.length(values)).collect();
        TensorType::new(self.element, &dims)
    }
}

impl From<&TensorType> for Type {
    fn from(ty: &TensorType) -> Self {
        let dims = ty.dims().iter().map(|&dim| dim.into()).collect();
        Self {
            element: ty.element(),
            dims,
        }
    }
}

/// Sizes in a message, as they are at the largest.
pub(crate) struct Listed<'a>(pub(crate) &'a [Size], pub(crate) &'a [i64]);

impl fmt::Display for Listed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|size| size.at(self.1)))
            .finish()
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, self.dims)
    }
}
