//! Why a planner gave no plan.

use crate::Violation;
use alloc::{string::String, vec::Vec};
use core::fmt;

/// Something a problem may ask of a planner beyond sizes and lifetimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// An alignment above one.
    Alignment,
    /// A fixed offset.
    FixedOffsets,
    /// A suggested offset.
    Hints,
    /// A gap in a lifetime.
    Gaps,
    /// More than one memory.
    Memories,
    /// A dependency graph of steps.
    Streams,
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Alignment => "alignment",
            Self::FixedOffsets => "fixed offsets",
            Self::Hints => "hints",
            Self::Gaps => "lifetime gaps",
            Self::Memories => "several memories",
            Self::Streams => "concurrent streams",
        })
    }
}

/// No plan within the capacity was found, and where it is tightest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct DoesNotFit {
    /// True if no plan exists; false if the planner ran out of budget and one may.
    pub proved: bool,
    /// The bytes that were available.
    pub capacity: u64,
    /// If proved, at least this many more bytes are needed. If not, the best plan needs this many.
    pub missing_bytes: u64,
    /// The step at which memory is tightest.
    pub step: i64,
    /// If proved, a small set of buffers that cannot fit together. If not, those that crowd `step`.
    pub buffers: Vec<usize>,
    /// The memory that is too small, if the problem has several and one is to blame.
    pub memory: Option<usize>,
}

impl fmt::Display for DoesNotFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            capacity,
            missing_bytes,
            step,
            ..
        } = self;
        let unit = if *capacity == 1 { "byte" } else { "bytes" };
        write!(f, "does not fit in {capacity} {unit}")?;
        if let Some(memory) = self.memory {
            write!(f, " of memory {memory}")?;
        }
        if self.proved {
            match self.buffers.len() {
                1 => write!(f, " (proved): 1 buffer at step {step} cannot fit")?,
                count => write!(
                    f,
                    " (proved): {count} buffers at step {step} cannot fit together"
                )?,
            }
            let are = if *missing_bytes == 1 {
                "byte is"
            } else {
                "bytes are"
            };
            write!(f, "; at least {missing_bytes} more {are} needed")
        } else {
            write!(
                f,
                " (out of budget): the best plan needs {missing_bytes} more at step {step}"
            )
        }
    }
}

impl core::error::Error for DoesNotFit {}

/// Why a planner gave no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// The buffers do not fit the capacity or the memories.
    #[error(transparent)]
    DoesNotFit(#[from] DoesNotFit),
    /// Two buffers' fixed offsets overlap, so no capacity is enough.
    #[error("the fixed offsets of buffers {first} and {second} overlap at step {step}")]
    FixedOverlap {
        /// One buffer.
        first: usize,
        /// The other.
        second: usize,
        /// A step at which they collide.
        step: i64,
    },
    /// The planner cannot honour a constraint that the problem has.
    #[error("planner {planner} does not support {constraint}; auto does")]
    Unsupported {
        /// The planner's name.
        planner: String,
        /// What it cannot honour.
        constraint: Constraint,
    },
    /// The planner's plan failed verification.
    #[error("the plan is invalid: {0}")]
    Invalid(#[from] Violation),
    /// An outside planner failed for a reason of its own.
    #[error("{0}")]
    Other(String),
}
