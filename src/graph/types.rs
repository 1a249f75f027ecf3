//! Declared and concrete tensor types.

use std::fmt;

use smallvec::SmallVec;

use super::{GraphError, MAX_RANK, MAX_TENSOR_BYTES};
use crate::tensor::ElementType;

pub(crate) type Dims = SmallVec<[usize; 5]>;

/// One declared dimension of a model's input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// A known length.
    Fixed(usize),
    /// A length chosen later. Dimensions with the same name are equal, unless it is a placeholder
    /// that converters give every unknown length, such as `None`, `*` or `-1`.
    Symbol(String),
    /// A length chosen later, equal to no other.
    Unknown,
}

impl Dim {
    /// A named dimension.
    pub fn symbol(name: impl Into<String>) -> Self {
        Self::Symbol(name.into())
    }

    /// The name, if it ties this dimension to others.
    pub(crate) fn shared_name(&self) -> Option<&String> {
        const PLACEHOLDERS: [&str; 12] = [
            "", "?", "*", "-1", "-", "_", "none", "null", "unk", "unknown", "dynamic", "any",
        ];
        let is_placeholder = |name: &str| {
            PLACEHOLDERS
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name.trim()))
        };
        match self {
            Self::Symbol(name) if !is_placeholder(name) => Some(name),
            _ => None,
        }
    }
}

impl From<usize> for Dim {
    fn from(length: usize) -> Self {
        Self::Fixed(length)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => write!(f, "{length}"),
            Self::Symbol(name) => write!(f, "{}", name.escape_debug()),
            Self::Unknown => f.write_str("?"),
        }
    }
}

/// A declared input of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub(crate) name: String,
    pub(crate) element: ElementType,
    pub(crate) dims: Vec<Dim>,
}

impl Port {
    /// The input's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The declared element type.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The declared dimensions.
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }
}

/// An element type and a concrete shape, whose size is known not to overflow.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    element: ElementType,
    dims: Dims,
}

impl Clone for TensorType {
    fn clone(&self) -> Self {
        Self {
            element: self.element,
            dims: self.dims.clone(),
        }
    }

    /// Keeps the room for its axes, so that a run need not allocate.
    fn clone_from(&mut self, source: &Self) {
        self.element = source.element;
        self.dims.clone_from(&source.dims);
    }
}

/// The type that ONNX numbers `code`.
pub(crate) fn onnx_element(code: i64) -> Option<ElementType> {
    use ElementType::*;
    let known = [
        (1, F32),
        (2, U8),
        (3, I8),
        (4, U16),
        (5, I16),
        (6, I32),
        (7, I64),
        (9, Bool),
        (10, F16),
        (11, F64),
        (12, U32),
        (13, U64),
        (16, BF16),
        (21, QU4),
        (22, QI4),
    ];
    known
        .into_iter()
        .find(|&(own, _)| own == code)
        .map(|(_, element)| element)
}

impl TensorType {
    /// Fails above 12 axes or 4 TiB.
    pub fn new(element: ElementType, dims: &[usize]) -> Result<Self, GraphError> {
        Self::check(element, dims)?;
        Ok(Self {
            element,
            dims: dims.into(),
        })
    }

    /// Changes it where it is. After a failure it must be set again.
    pub(crate) fn set(
        &mut self,
        element: ElementType,
        dims: impl Iterator<Item = usize>,
    ) -> Result<(), GraphError> {
        self.element = element;
        self.dims.clear();
        self.dims.extend(dims);
        Self::check(element, &self.dims)
    }

    fn check(element: ElementType, dims: &[usize]) -> Result<(), GraphError> {
        if dims.len() > MAX_RANK {
            return Err(GraphError::Limit {
                what: "axes in a tensor",
                limit: MAX_RANK as u64,
            });
        }
        // Empty axes count as one, so that no product of some of the axes overflows either.
        let limit = MAX_TENSOR_BYTES.min(isize::MAX as u64 / 8);
        dims.iter()
            .try_fold((element.bits() as u64).div_ceil(8), |bytes, &dim| {
                bytes.checked_mul(dim.max(1) as u64)
            })
            .filter(|&bytes| bytes <= limit)
            .ok_or(GraphError::Limit {
                what: "bytes in a tensor",
                limit,
            })?;
        Ok(())
    }

    /// The element type.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The length of each axis, outermost first.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.dims.iter().product()
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        (self.elements() * self.element.bits() as usize).div_ceil(8)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, self.dims)
    }
}
