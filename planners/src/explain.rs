//! Reasons why buffers do not fit.

use crate::index::{BufferId, Id, MemoryId};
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

/// The fewest of some buffers with their bytes that hold more than `bytes`, or all if none do.
fn largest(sized: impl Iterator<Item = (BufferId, u64)>, bytes: u64) -> Vec<usize> {
    let mut sized = Vec::from_iter(sized.filter(|entry| entry.1 > 0));
    sized.sort_unstable_by_key(|&(id, size)| (Reverse(size), id));
    let mut total = 0;
    let needed = sized.into_iter().take_while(|&(_, size)| {
        total += size;
        total - size <= bytes
    });
    needed.map(|entry| entry.0.index()).collect()
}

/// The same for those of `members` that are live at `step`.
fn largest_at(
    problem: &Problem,
    members: impl Iterator<Item = BufferId>,
    step: i64,
    bytes: u64,
) -> Vec<usize> {
    largest(
        members.map(|id| (id, held(problem, problem.buffer(id), step))),
        bytes,
    )
}

/// Proof that `members` cannot fit in `capacity`, if they need more than that at once.
pub(crate) fn check_room(
    problem: &Problem,
    members: impl Iterator<Item = BufferId> + Clone,
    capacity: u64,
) -> Result<(), DoesNotFit> {
    let peak = (capacity < problem.lower_bound()).then(|| bound::peak(problem, members.clone()));
    let Some(peak) = peak.flatten().filter(|peak| peak.bytes > capacity) else {
        return Ok(());
    };
    let sized = |id: BufferId| (id, problem.buffer(id).size());
    Err(DoesNotFit {
        proved: true,
        capacity,
        missing_bytes: peak.bytes - capacity,
        step: peak.step,
        buffers: match peak.concurrent {
            Some(concurrent) => largest(concurrent.into_iter().map(sized), capacity),
            None => largest_at(problem, members, peak.step, capacity),
        },
        memory: None,
    })
}

/// [`check_room`] for all the buffers.
pub(crate) fn check_all(problem: &Problem, capacity: u64) -> Result<(), DoesNotFit> {
    check_room(problem, problem.ids(), capacity)
}

/// Proof that `groups` in memories of their own cannot fit in `total`, if their peaks pass it.
pub(crate) fn check_apart(
    problem: &Problem,
    groups: &[Vec<BufferId>],
    total: u64,
) -> Result<(), DoesNotFit> {
    let (mut needed, mut culprits) = (0, Vec::new());
    for group in groups {
        let Some(peak) = bound::peak(problem, group.iter().copied()) else {
            continue;
        };
        needed += peak.bytes;
        let is_live = |&&id: &&BufferId| held(problem, problem.buffer(id), peak.step) > 0;
        match peak.concurrent {
            Some(concurrent) => culprits.extend(concurrent),
            None => culprits.extend(group.iter().filter(is_live)),
        }
    }
    match needed.saturating_sub(total) {
        0 => Ok(()),
        missing_bytes => Err(proved(problem, &culprits, total, missing_bytes)),
    }
}

/// Proof that a buffer cannot fit in `capacity` even alone, if so.
pub(crate) fn check_alone(
    problem: &Problem,
    id: BufferId,
    capacity: u64,
) -> Result<(), DoesNotFit> {
    let buffer = problem.buffer(id);
    match (buffer.offset().unwrap_or(0) + buffer.size()).saturating_sub(capacity) {
        0 => Ok(()),
        missing_bytes => Err(DoesNotFit {
            proved: true,
            capacity,
            missing_bytes,
            step: buffer.lower(),
            buffers: vec![id.index()],
            memory: None,
        }),
    }
}

/// Describes `culprits`, at least one, which are known to need `missing_bytes` past `capacity`.
pub(crate) fn proved(
    problem: &Problem,
    culprits: &[BufferId],
    capacity: u64,
    missing_bytes: u64,
) -> DoesNotFit {
    let tightest = bound::peak(problem, culprits.iter().copied());
    DoesNotFit {
        proved: true,
        capacity,
        missing_bytes,
        step: tightest.map_or(problem.buffer(culprits[0]).lower(), |peak| peak.step),
        buffers: culprits.iter().map(|id| id.index()).collect(),
        memory: None,
    }
}

/// Describes the best plan found for the non-empty `members`, which ends above `capacity`.
/// `offsets` are those of all the problem's buffers.
pub(crate) fn unproved(
    problem: &Problem,
    members: &[BufferId],
    offsets: &[u64],
    capacity: u64,
) -> DoesNotFit {
    let end = |&id: &BufferId| {
        let buffer = problem.buffer(id);
        (offsets[id.index()] + buffer.size(), buffer.lower())
    };
    let (top, step) = members.iter().map(end).max().unwrap_or_default();
    DoesNotFit {
        proved: false,
        capacity,
        missing_bytes: top.saturating_sub(capacity),
        step,
        buffers: largest_at(problem, members.iter().copied(), step, capacity),
        memory: None,
    }
}

/// The bytes that a valid plan needs in all memories.
fn arena(problem: &Problem, plan: &Plan) -> u64 {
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
    check_all(problem, capacity).err().unwrap_or_else(|| {
        let members = Vec::from_iter(problem.ids().filter(|&id| !problem.buffer(id).is_empty()));
        DoesNotFit {
            missing_bytes: arena(problem, plan) - capacity,
            ..unproved(problem, &members, plan.offsets(), capacity)
        }
    })
}

/// Two fixed buffers that collide, and a step, if each of `members` is in the memory given.
pub(crate) fn fixed_overlap(
    problem: &Problem,
    members: impl Iterator<Item = (BufferId, MemoryId)>,
) -> Option<(usize, usize, i64)> {
    let fixed = |(id, memory): (BufferId, MemoryId)| {
        Some((id.index(), (problem.buffer(id).offset()?, memory.index())))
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
    let settled = |id| Some((id, MemoryId::new(problem.buffer(id).memory().or(only)?)));
    match fixed_overlap(problem, problem.ids().filter_map(settled)) {
        Some((first, second, step)) => Err(PlanError::FixedOverlap {
            first,
            second,
            step,
        }),
        None => Ok(()),
    }
}
