//! Reasons why buffers do not fit.

use crate::{Buffer, DoesNotFit, Memory, Plan, PlanError, Problem, Violation, bound, violations};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

/// The bytes that `buffer` holds at `step`.
fn held(problem: &Problem, buffer: &Buffer, step: i64) -> u64 {
    if problem.steps().is_some() {
        return if (buffer.lower()..buffer.upper()).contains(&step) {
            buffer.size()
        } else {
            0
        };
    }
    let piece = buffer
        .pieces()
        .find(|piece| (piece.lower..piece.upper).contains(&step));
    piece.map_or(0, |piece| piece.bytes.end - piece.bytes.start)
}

/// The fewest of `members` live at `step` that hold more than `bytes`, or all if they hold less.
fn largest_at(
    problem: &Problem,
    members: impl Iterator<Item = usize>,
    step: i64,
    bytes: u64,
) -> Vec<usize> {
    let sized = |index: usize| {
        (
            Reverse(held(problem, &problem.buffers()[index], step)),
            index,
        )
    };
    let mut live: Vec<_> = members.map(sized).filter(|entry| entry.0.0 > 0).collect();
    live.sort_unstable();
    let mut total = 0;
    let needed = live.into_iter().take_while(|&(Reverse(size), _)| {
        total += size;
        total - size <= bytes
    });
    needed.map(|entry| entry.1).collect()
}

/// Proof that `members` cannot fit in `capacity`, if more than that is live at one step.
pub(crate) fn overfull(
    problem: &Problem,
    members: impl Iterator<Item = usize> + Clone,
    capacity: u64,
) -> Option<DoesNotFit> {
    let buffers = members.clone().map(|index| &problem.buffers()[index]);
    let peak =
        bound::peak(buffers, problem.steps().is_none()).filter(|peak| peak.bytes > capacity)?;
    Some(DoesNotFit {
        proved: true,
        capacity,
        missing_bytes: peak.bytes - capacity,
        step: peak.step,
        buffers: largest_at(problem, members, peak.step, capacity),
        memory: None,
    })
}

/// Proof that a buffer cannot fit in `capacity` even alone, if so.
pub(crate) fn check_alone(
    problem: &Problem,
    index: usize,
    capacity: u64,
) -> Result<(), DoesNotFit> {
    let buffer = &problem.buffers()[index];
    match (buffer.offset().unwrap_or(0) + buffer.size()).saturating_sub(capacity) {
        0 => Ok(()),
        missing_bytes => {
            let (step, buffers) = (buffer.lower(), vec![index]);
            Err(DoesNotFit {
                proved: true,
                capacity,
                missing_bytes,
                step,
                buffers,
                memory: None,
            })
        }
    }
}

/// The first step at which `members` hold the most bytes.
pub(crate) fn tightest_step(problem: &Problem, members: &[usize]) -> Option<i64> {
    let buffers = members.iter().map(|&index| &problem.buffers()[index]);
    Some(bound::peak(buffers, problem.steps().is_none())?.step)
}

/// Describes `offsets`, the best found for the non-empty `members`, which end above `capacity`.
pub(crate) fn unproved(
    problem: &Problem,
    members: &[usize],
    offsets: &[u64],
    capacity: u64,
) -> DoesNotFit {
    let placed = members
        .iter()
        .zip(offsets)
        .map(|(&index, offset)| (offset, &problem.buffers()[index]));
    let highest = placed
        .map(|(offset, buffer)| (offset + buffer.size(), buffer.lower()))
        .max();
    let (top, step) = highest.unwrap_or_default();
    let buffers = largest_at(problem, members.iter().copied(), step, capacity);
    DoesNotFit {
        proved: false,
        capacity,
        missing_bytes: top.saturating_sub(capacity),
        step,
        buffers,
        memory: None,
    }
}

/// The bytes that a valid plan needs in all memories.
pub(crate) fn arena(problem: &Problem, plan: &Plan) -> u64 {
    let mut tops = vec![0; problem.memories().len()];
    for (index, buffer) in problem
        .buffers()
        .iter()
        .enumerate()
        .filter(|entry| !entry.1.is_empty())
    {
        let top = &mut tops[plan.memory(index)];
        *top = (plan.offsets()[index] + buffer.size()).max(*top);
    }
    tops.into_iter().fold(0, u64::saturating_add)
}

/// Why a valid plan, whose memories add up to more than `capacity`, is too large.
pub(crate) fn too_large(problem: &Problem, plan: &Plan, capacity: u64) -> DoesNotFit {
    let occupants =
        (0..problem.buffers().len()).filter(|&index| !problem.buffers()[index].is_empty());
    overfull(problem, occupants.clone(), capacity).unwrap_or_else(|| {
        let (members, offsets): (Vec<_>, Vec<_>) = occupants
            .map(|index| (index, plan.offsets()[index]))
            .unzip();
        let missing_bytes = arena(problem, plan) - capacity;
        DoesNotFit {
            missing_bytes,
            ..unproved(problem, &members, &offsets, capacity)
        }
    })
}

/// Two fixed buffers that collide, and a step, if each of `members` is in the memory given.
pub(crate) fn fixed_overlap(
    problem: &Problem,
    members: impl Iterator<Item = (usize, usize)>,
) -> Option<(usize, usize, i64)> {
    let fixed = |(index, memory): (usize, usize)| {
        Some((index, (problem.buffers()[index].offset()?, memory)))
    };
    let (indices, (offsets, memories)): (Vec<_>, (Vec<_>, Vec<_>)) =
        members.filter_map(fixed).unzip();
    if indices.len() < 2 {
        return None;
    }
    let buffers = indices
        .iter()
        .map(|&index| problem.buffers()[index].clone().with_memory(None));
    let mut alone =
        Problem::builder(buffers).memories(problem.memories().iter().map(|_| Memory::UNLIMITED));
    if let Some(steps) = problem.steps() {
        alone = alone.steps(steps.clone());
    }
    match violations(
        &alone.build().ok()?,
        &Plan::new(offsets).with_memories(memories),
        1,
    )
    .pop()?
    {
        Violation::Overlap {
            first,
            second,
            step,
            ..
        } => Some((indices[first], indices[second], step)),
        _ => None,
    }
}

/// Fails if two buffers that must be in the same memory are fixed over each other.
pub(crate) fn check_fixed(problem: &Problem) -> Result<(), PlanError> {
    let only = (problem.memories().len() == 1).then_some(0);
    let settled = |(index, buffer): (usize, &Buffer)| Some((index, buffer.memory().or(only)?));
    match fixed_overlap(
        problem,
        problem.buffers().iter().enumerate().filter_map(settled),
    ) {
        Some((first, second, step)) => Err(PlanError::FixedOverlap {
            first,
            second,
            step,
        }),
        None => Ok(()),
    }
}
