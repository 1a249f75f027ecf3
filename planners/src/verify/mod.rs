//! The verifier. It shares no code with any planner.
//!
//! Each buffer is first checked alone. Overlaps are then found by one sweep: through time for a
//! single order of steps, and through addresses for a dependency graph.

mod concurrent;
mod sequential;

use crate::{Plan, Problem};
use alloc::{vec, vec::Vec};

/// A rule that a plan breaks. Buffers are named by their index.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Violation {
    /// The plan is for a different number of buffers.
    #[error("the plan places {found} buffers, but the problem has {expected}")]
    WrongLength {
        /// Buffers in the problem.
        expected: usize,
        /// Buffers in the plan.
        found: usize,
    },
    /// Two buffers hold the same byte at the same step, or at steps that may run concurrently.
    #[error("buffers {first} and {second} overlap at step {step}, from byte {offset}")]
    Overlap {
        /// The buffer with the lower index.
        first: usize,
        /// The other.
        second: usize,
        /// The step at which the later one takes the byte.
        step: i64,
        /// The first byte they share.
        offset: u64,
    },
    /// An offset is not a multiple of its buffer's alignment.
    #[error("buffer {buffer} is at {offset}, not a multiple of {alignment}")]
    Misaligned {
        /// The buffer.
        buffer: usize,
        /// Where the plan put it.
        offset: u64,
        /// Its alignment.
        alignment: u64,
    },
    /// A buffer left its fixed offset.
    #[error("buffer {buffer} is at {offset}, but is fixed at {fixed}")]
    Moved {
        /// The buffer.
        buffer: usize,
        /// Where the plan put it.
        offset: u64,
        /// Where it must be.
        fixed: u64,
    },
    /// A buffer is in a memory that does not exist, or not in the one it is pinned to.
    #[error("buffer {buffer} may not be in memory {memory}")]
    WrongMemory {
        /// The buffer.
        buffer: usize,
        /// Where the plan put it.
        memory: usize,
    },
    /// A buffer ends past its memory's capacity, or past the last 64-bit address.
    #[error("buffer {buffer} at {offset} ends past the {capacity} bytes of memory {memory}")]
    OutOfBounds {
        /// The buffer.
        buffer: usize,
        /// Where the plan put it.
        offset: u64,
        /// Its memory.
        memory: usize,
        /// That memory's capacity.
        capacity: u64,
    },
}

/// A plan that passed [`verify`], with the problem it is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedPlan {
    problem: Problem,
    plan: Plan,
    memory_bytes: Vec<u64>,
}

impl VerifiedPlan {
    /// The problem that the plan was verified against.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Whether `problem` equals that one in every lifetime, size and constraint.
    pub fn is_for(&self, problem: &Problem) -> bool {
        self.problem == *problem
    }

    /// The plan itself.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The plan itself, without its proof.
    pub fn into_plan(self) -> Plan {
        self.plan
    }

    /// Each buffer's offset in bytes from the start of its memory.
    pub fn offsets(&self) -> &[u64] {
        self.plan.offsets()
    }

    /// The memory that `buffer` is in.
    pub fn memory(&self, buffer: usize) -> usize {
        self.plan.memory(buffer)
    }

    /// The bytes needed in each memory.
    pub fn memory_bytes(&self) -> &[u64] {
        &self.memory_bytes
    }

    /// The bytes needed in all memories together.
    pub fn arena_bytes(&self) -> u64 {
        self.memory_bytes
            .iter()
            .fold(0, |sum, &bytes| sum.saturating_add(bytes))
    }

    /// The problem's [lower bound](Problem::lower_bound).
    pub fn lower_bound(&self) -> u64 {
        self.problem.lower_bound()
    }

    /// Whether no better plan exists: this one meets the bound within the first memory, or its
    /// planner exhausted a search.
    pub fn is_optimal(&self) -> bool {
        let arena = self.arena_bytes();
        self.plan.claims_optimal() || (arena == self.lower_bound() && arena == self.memory_bytes[0])
    }
}

/// Checks `plan` against every rule of `problem`, in O(n log n) for a single order of steps.
///
/// ```
/// use tenpool_planners::{Buffer, Plan, Problem, Violation, verify};
///
/// let problem = Problem::new([Buffer::new(0, 2, 16), Buffer::new(1, 3, 16)])?;
/// assert_eq!(verify(&problem, Plan::new(vec![0, 16]))?.arena_bytes(), 32);
/// let overlap = Violation::Overlap { first: 0, second: 1, step: 1, offset: 8 };
/// assert_eq!(verify(&problem, Plan::new(vec![0, 8])), Err(overlap));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// The first [`Violation`]; [`violations`] lists more.
pub fn verify(problem: &Problem, plan: Plan) -> Result<VerifiedPlan, Violation> {
    if let Some(violation) = violations(problem, &plan, 1).pop() {
        return Err(violation);
    }
    let mut memory_bytes = vec![0; problem.memories().len()];
    for (index, buffer) in problem.buffers().iter().enumerate() {
        if buffer.lower() < buffer.upper() && buffer.size() > 0 {
            let bytes = &mut memory_bytes[plan.memory(index)];
            *bytes = (plan.offsets()[index] + buffer.size()).max(*bytes);
        }
    }
    Ok(VerifiedPlan {
        problem: problem.clone(),
        plan,
        memory_bytes,
    })
}

/// The rules that `plan` breaks, up to `limit` of them. Each overlapping pair appears once.
///
/// With a step graph, a buffer is compared only with those that hold its bytes just before and
/// after it, so mending the listed overlaps may reveal others.
pub fn violations(problem: &Problem, plan: &Plan, limit: usize) -> Vec<Violation> {
    let mut found = Vec::new();
    let expected = problem.buffers().len();
    if let Some(length) = plan.wrong_length(expected) {
        found.push(Violation::WrongLength {
            expected,
            found: length,
        });
    } else {
        for buffer in 0..expected {
            if found.len() < limit {
                check_alone(problem, plan, buffer, &mut found);
            }
        }
        match problem.steps() {
            None => sequential::find_overlaps(problem, plan, limit, &mut found),
            Some(steps) => concurrent::find_overlaps(problem, steps, plan, limit, &mut found),
        }
    }
    found.truncate(limit);
    found
}

fn check_alone(problem: &Problem, plan: &Plan, buffer: usize, found: &mut Vec<Violation>) {
    let request = &problem.buffers()[buffer];
    let (offset, memory, alignment) = (
        plan.offsets()[buffer],
        plan.memory(buffer),
        request.alignment(),
    );
    if offset % alignment != 0 {
        found.push(Violation::Misaligned {
            buffer,
            offset,
            alignment,
        });
    }
    if let Some(fixed) = request.offset().filter(|&fixed| fixed != offset) {
        found.push(Violation::Moved {
            buffer,
            offset,
            fixed,
        });
    }
    if memory >= problem.memories().len() || request.memory().is_some_and(|pin| pin != memory) {
        found.push(Violation::WrongMemory { buffer, memory });
    } else if request.lower() < request.upper() && request.size() > 0 {
        let capacity = problem.memories()[memory].capacity.unwrap_or(u64::MAX);
        if offset
            .checked_add(request.size())
            .is_none_or(|end| end > capacity)
        {
            found.push(Violation::OutOfBounds {
                buffer,
                offset,
                memory,
                capacity,
            });
        }
    }
}

fn overlap(one: usize, other: usize, step: i64, offset: u64) -> Violation {
    Violation::Overlap {
        first: one.min(other),
        second: one.max(other),
        step,
        offset,
    }
}
