//! The rules that make a problem well formed.

use crate::{Buffer, MAX_BUFFERS, MAX_STEPS, MAX_TOTAL_BYTES, Memory, StepGraph};

/// Why a [`Problem`](crate::Problem) cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProblemError {
    /// One buffer makes no sense.
    #[error("buffer {buffer}: {fault}")]
    Buffer {
        /// Its index.
        buffer: usize,
        /// What is wrong with it.
        fault: BufferFault,
    },
    /// An edge does not lead from a step of the graph to a later one.
    #[error(
        "edge {from} -> {to} must lead to a higher step below {count}; number steps in an order that could run them"
    )]
    Edge {
        /// The step it leaves.
        from: u32,
        /// The step it enters.
        to: u32,
        /// The number of steps.
        count: u32,
    },
    /// There are more of something than the planners take.
    #[error("{count} {what} are more than the limit of {limit}")]
    TooMany {
        /// What was counted.
        what: &'static str,
        /// How many there are.
        count: u64,
        /// How many there may be.
        limit: u64,
    },
}

/// What is wrong with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BufferFault {
    /// `upper` is below `lower`.
    #[error("its lifetime ends before it starts")]
    Reversed,
    /// The alignment is zero.
    #[error("its alignment is zero")]
    ZeroAlignment,
    /// The fixed offset is not a multiple of the alignment.
    #[error("its fixed offset is not a multiple of its alignment")]
    MisalignedOffset,
    /// A gap is reversed, leaves the lifetime or overlaps another.
    #[error("a gap is reversed, leaves its lifetime or overlaps another gap")]
    Gap,
    /// A gap's window is reversed or leaves the buffer.
    #[error("a gap's window is reversed or ends past its size")]
    Window,
    /// It is pinned to a memory that the problem lacks.
    #[error("it is pinned to a memory that does not exist")]
    UnknownMemory,
    /// Its lifetime leaves the step graph, or does not run from its first use through its last.
    #[error("its lifetime leaves the step graph or does not match its uses")]
    Steps,
    /// With this buffer, the total passes [`MAX_TOTAL_BYTES`].
    #[error("sizes, alignments and offsets add up to more than 2^62 bytes")]
    TooLarge,
}

const MAX_MEMORIES: u64 = 1 << 16;

pub(crate) fn validate(
    buffers: &[Buffer],
    memories: &[Memory],
    steps: Option<&StepGraph>,
) -> Result<(), ProblemError> {
    at_most("buffers", buffers.len() as u64, MAX_BUFFERS as u64)?;
    at_most(
        "gaps",
        buffers.iter().map(|b| b.gaps().len() as u64).sum(),
        MAX_BUFFERS as u64,
    )?;
    at_most("memories", memories.len() as u64, MAX_MEMORIES)?;
    let (mut total, mut highest) = (0_u128, 0);
    for (index, buffer) in buffers.iter().enumerate() {
        total += u128::from(buffer.size()) + u128::from(buffer.alignment());
        highest = highest.max(buffer.offset().unwrap_or(0));
        let too_large = total + u128::from(highest) > u128::from(MAX_TOTAL_BYTES);
        if let Some(fault) =
            fault(buffer, memories, steps).or(too_large.then_some(BufferFault::TooLarge))
        {
            return Err(ProblemError::Buffer {
                buffer: index,
                fault,
            });
        }
    }
    steps.map_or(Ok(()), validate_steps)
}

fn at_most(what: &'static str, count: u64, limit: u64) -> Result<(), ProblemError> {
    if count > limit {
        return Err(ProblemError::TooMany { what, count, limit });
    }
    Ok(())
}

fn validate_steps(steps: &StepGraph) -> Result<(), ProblemError> {
    let count = steps.count();
    // A graph that is too wide for so many is refused when its order is worked out.
    at_most("steps", count.into(), 16 * u64::from(MAX_STEPS))?;
    if let Some(&(from, to)) = steps
        .edges()
        .iter()
        .find(|&&(from, to)| from >= to || to >= count)
    {
        return Err(ProblemError::Edge { from, to, count });
    }
    Ok(())
}

fn fault(buffer: &Buffer, memories: &[Memory], steps: Option<&StepGraph>) -> Option<BufferFault> {
    let (lower, upper) = (buffer.lower(), buffer.upper());
    if upper < lower {
        return Some(BufferFault::Reversed);
    }
    if buffer.alignment() == 0 {
        return Some(BufferFault::ZeroAlignment);
    }
    if buffer
        .offset()
        .is_some_and(|offset| offset % buffer.alignment() != 0)
    {
        return Some(BufferFault::MisalignedOffset);
    }
    if buffer
        .memory()
        .is_some_and(|memory| memory >= memories.len())
    {
        return Some(BufferFault::UnknownMemory);
    }
    let mut earliest = lower;
    for gap in buffer.gaps() {
        if gap.lower < earliest || gap.upper < gap.lower || gap.upper > upper {
            return Some(BufferFault::Gap);
        }
        if gap
            .window
            .as_ref()
            .is_some_and(|w| w.end < w.start || w.end > buffer.size())
        {
            return Some(BufferFault::Window);
        }
        earliest = gap.upper;
    }
    let outside = |steps: &StepGraph| lower < upper && (lower < 0 || upper > steps.count().into());
    let used = buffer.uses().first().zip(buffer.uses().last());
    let mismatched =
        |(&first, &last): (&u32, &u32)| (lower, upper) != (first.into(), i64::from(last) + 1);
    (steps.is_some_and(outside) || used.is_some_and(mismatched)).then_some(BufferFault::Steps)
}
