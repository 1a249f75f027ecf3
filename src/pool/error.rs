//! Why a call was rejected.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use core::fmt;
#[cfg(feature = "swap")]
use std::{io, sync::Arc};

use super::Order;
use crate::planners::{PlanError, ProblemError};
use crate::tensor::ElementType;

/// The result of a pool's calls.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Something in which two descriptions of a tensor must agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Property {
    /// The length of every axis.
    Shape,
    /// The number of axes.
    Rank,
    /// The element type.
    Type,
    /// The layout.
    Layout,
    /// The scale and zero point.
    Quantization,
    /// The initializer.
    Initializer,
    /// The memory that the root is in.
    Memory,
    /// The fixed offset of the root.
    Offset,
}

/// The cause of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A request has no name.
    #[error("a tensor needs a name")]
    EmptyName,
    /// A name or builder index is taken.
    #[error("already registered")]
    Duplicate,
    /// No tensor has this name or builder index.
    #[error("not registered")]
    Unknown,
    /// The handle's tensor was freed, or its pool was reset.
    #[error("the handle is stale")]
    StaleHandle,
    /// The handle came from another pool.
    #[error("the handle belongs to another pool")]
    ForeignHandle,
    /// A size, offset, order or count is too large.
    #[error("a size, offset, order or count overflows")]
    Overflow,
    /// An argument makes no sense, for the reason given.
    #[error("{0}")]
    Invalid(&'static str),
    /// A request disagrees with the tensor that it extends or lies in.
    #[error("its {} differs from that of the tensor it joins", format!("{:?}", .0).to_lowercase())]
    Mismatch(Property),
    /// A view or sub-tensor passes the end of what it lies in.
    #[error("it passes the end of the tensor it lies in")]
    Overrun,
    /// An offset or address is not a multiple of this many bytes.
    #[error("not aligned to {0} bytes")]
    Misaligned(u64),
    /// The call would mix memory that the pool manages with memory that it does not.
    #[error("managed and unmanaged memory cannot be mixed")]
    Unmanaged,
    /// A tensor would come to lie inside itself.
    #[error("it would lie inside itself")]
    Cycle,
    /// The call needs a pool that is not allocated.
    #[error("the pool is allocated; deallocate it first")]
    Allocated,
    /// The call needs an allocated pool.
    #[error("the pool is not allocated")]
    NotAllocated,
    /// The pool was never finalized, or was edited since.
    #[error("the pool has no current plan; finalize it first")]
    NoPlan,
    /// The requests pass a limit of the planners.
    #[error(transparent)]
    Problem(ProblemError),
    /// Planning failed, or the plan is invalid. [`Pool::problem`](super::Pool::problem) gives the
    /// tensor of each buffer.
    #[error("memory {memory}: {error}")]
    Plan {
        /// The memory that was being planned.
        memory: u8,
        /// What went wrong.
        error: PlanError,
    },
    /// The system could not supply this many bytes.
    #[error("cannot allocate {0} bytes")]
    OutOfMemory(u64),
    /// The host's buffer or file range has the wrong length.
    #[error("{needed} bytes are needed, but {found} were given")]
    WrongSize {
        /// The bytes needed.
        needed: u64,
        /// The bytes given.
        found: u64,
    },
    /// A slice has another element type than the tensor.
    #[error("it holds {expected}, not {found}")]
    WrongType {
        /// The tensor's type.
        expected: ElementType,
        /// The slice's type.
        found: ElementType,
    },
    /// The order is not in the planned window.
    #[error("order {0} is outside the planned window")]
    OutsideWindow(Order),
    /// The tensor is not valid at the pool's current order, which is given if it has one.
    #[error("not valid {}", .0.map_or("before an order is begun".into(), |n| format!("at order {n}")))]
    NotValid(Option<Order>),
    /// The tensor was not placed, filled or activated.
    #[error("it has no memory")]
    NoMemory,
    /// The tensor is swapped out.
    #[error("it is swapped out, and the current order does not bring it back")]
    NotResident,
    /// A prefetch reaches past the look-ahead, into bytes that are still in use.
    #[error("order {0} is beyond the look-ahead")]
    TooEarly(Order),
    /// The tensor lies in memory that cannot be written.
    #[error("it is read-only")]
    ReadOnly,
    /// The tensor shares bytes with one that is lent for writing.
    #[error("it overlaps a tensor that is being written")]
    Overlap,
    /// A strided sub-tensor was asked for as a plain slice.
    #[error("its elements are not contiguous; borrow its span")]
    NotContiguous,
    /// A builder's call came before or after the stage it belongs to.
    #[error("{0}")]
    WrongStage(&'static str),
    /// A builder's use notices are not one first use followed by one last use.
    #[error("it needs exactly one first use, then one last use")]
    BadNotices,
    /// A store failed. The error's source has the details.
    #[cfg(not(target_os = "none"))]
    #[error("input or output failed: {0}")]
    Io(std::io::ErrorKind),
    /// A new shape has more elements than the requested one.
    #[error("{elements} elements are above its maximum of {maximum}")]
    AboveMaximum {
        /// The elements of the new shape.
        elements: u64,
        /// The elements that it was requested with.
        maximum: u64,
    },
    /// The call would move tensors that may be in use at this order.
    #[error("an iteration is in progress, at order {0}; rewind first")]
    MidIteration(Order),
    /// The call would move tensors while a ticket's transfers are under way.
    #[error("a transfer is under way; wait for its ticket first")]
    Transferring,
    /// The call needs bytes in a memory that the host's processor cannot reach.
    #[error("the memory is not addressable")]
    NotAddressable,
}

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    tensor: Option<String>,
    reason: Option<&'static str>,
    #[cfg(feature = "swap")]
    source: Option<Arc<io::Error>>,
}

/// A rejected call: its cause, and the tensor concerned.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The name of the tensor concerned, if there is one.
    pub fn tensor(&self) -> Option<&str> {
        self.0.tensor.as_deref()
    }

    #[cold]
    pub(super) fn at(mut self, tensor: impl ToString) -> Self {
        self.0.tensor = Some(tensor.to_string());
        self
    }

    /// Adds what the kind alone does not say.
    #[cold]
    pub(super) fn because(mut self, reason: &'static str) -> Self {
        self.0.reason = Some(reason);
        self
    }

    #[cfg(feature = "swap")]
    pub(super) fn io(source: impl Into<Arc<io::Error>>) -> Self {
        let source = source.into();
        let mut error = Self::from(ErrorKind::Io(source.kind()));
        error.0.source = Some(source);
        error
    }
}

impl ErrorKind {
    #[cold]
    pub(super) fn at(self, tensor: impl ToString) -> Error {
        Error::from(self).at(tensor)
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details {
            kind,
            tensor: None,
            reason: None,
            #[cfg(feature = "swap")]
            source: None,
        }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(tensor) = self.tensor() {
            write!(f, "tensor {tensor:?}: ")?;
        }
        #[cfg(feature = "swap")]
        if let Some(source) = &self.0.source {
            return write!(f, "input or output failed: {source}");
        }
        self.0.kind.fmt(f)?;
        self.0
            .reason
            .map_or(Ok(()), |reason| write!(f, ": {reason}"))
    }
}

impl core::error::Error for Error {
    #[cfg(feature = "swap")]
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// Passes if `holds`, and otherwise fails with `kind`.
pub(super) fn ensure(holds: bool, kind: ErrorKind) -> Result<(), ErrorKind> {
    if holds { Ok(()) } else { Err(kind) }
}
