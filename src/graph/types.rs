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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    element: ElementType,
    dims: Dims,
}

impl TensorType {
    /// Fails above 12 axes or 4 TiB.
    pub fn new(element: ElementType, dims: &[usize]) -> Result<Self, GraphError> {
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
        Ok(Self {
            element,
            dims: dims.into(),
        })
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
