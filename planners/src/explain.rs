//! Reasons why buffers do not fit.

use crate::{Buffer, DoesNotFit, Memory, Plan, PlanError, Problem, Violation, bound, violations};
use alloc::vec::Vec;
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

/// Why `plan`, whose memories add up to more than `capacity`, is too large.
pub(crate) fn too_large(problem: &Problem, plan: &Plan, capacity: u64) -> DoesNotFit {
    let all = 0..problem.buffers().len();
    overfull(problem, all.clone(), capacity).unwrap_or_else(|| {
        let top = |index: usize| match &problem.buffers()[index] {
            buffer if buffer.is_empty() => 0,
            buffer => plan.offsets()[index] + buffer.size(),
        };
        let mut tops = alloc::vec![0; problem.memories().len()];
        for index in all.clone() {
            tops[plan.memory(index)] = top(index).max(tops[plan.memory(index)]);
        }
        let highest = all
            .clone()
            .max_by_key(|&index| (top(index), Reverse(index)));
        let step = highest.map_or(0, |index| problem.buffers()[index].lower());
        DoesNotFit {
            proved: false,
            capacity,
            missing_bytes: tops.iter().sum::<u64>().saturating_sub(capacity),
            step,
            buffers: largest_at(problem, all, step, capacity),
            memory: None,
        }
    })
}

/// Fails if two buffers that must be in the same memory are fixed over each other.
pub(crate) fn check_fixed(problem: &Problem) -> Result<(), PlanError> {
    let memory = |buffer: &Buffer| {
        buffer
            .memory()
            .or((problem.memories().len() == 1).then_some(0))
    };
    let settled =
        |(index, buffer): (usize, &Buffer)| Some((index, (buffer.offset()?, memory(buffer)?)));
    let (indices, (offsets, memories)): (Vec<_>, (Vec<_>, Vec<_>)) = problem
        .buffers()
        .iter()
        .enumerate()
        .filter_map(settled)
        .unzip();
    if indices.len() < 2 {
        return Ok(());
    }
    let mut fixed = Problem::builder(
        indices
            .iter()
            .map(|&index| problem.buffers()[index].clone()),
    )
    .memories(problem.memories().iter().map(|_| Memory::UNLIMITED));
    if let Some(steps) = problem.steps() {
        fixed = fixed.steps(steps.clone());
    }
    let plan = Plan::new(offsets).with_memories(memories);
    match fixed
        .build()
        .ok()
        .and_then(|fixed| violations(&fixed, &plan, 1).pop())
    {
        Some(Violation::Overlap {
            first,
            second,
            step,
            ..
        }) => Err(PlanError::FixedOverlap {
            first: indices[first],
            second: indices[second],
            step,
        }),
        _ => Ok(()),
    }
}
