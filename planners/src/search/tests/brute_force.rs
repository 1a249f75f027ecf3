//! Answers found by trying every offset and comparing byte by byte, step by step.

use crate::search::{Item, Task};
use alloc::vec::Vec;

fn uses(item: &Item, offset: u64, step: i64) -> u128 {
    let bytes = |from: u64, to: u64| (from..to).fold(0, |all, byte| all | 1u128 << (offset + byte));
    match &item.pieces {
        None if (item.lower..item.upper).contains(&step) => bytes(0, item.size),
        None => 0,
        Some(pieces) => (pieces
            .iter()
            .filter(|piece| (piece.lower..piece.upper).contains(&step)))
        .fold(0, |all, piece| all | bytes(piece.from, piece.to)),
    }
}

fn collide(task: &Task, (a, at): (usize, u64), (b, other_at): (usize, u64)) -> bool {
    let (item, other) = (&task.items[a], &task.items[b]);
    at < other_at + other.size
        && other_at < at + item.size
        && (task.concurrent.is_some_and(|concurrent| concurrent(a, b))
            || (item.lower..item.upper)
                .any(|step| uses(item, at, step) & uses(other, other_at, step) != 0))
}

fn allowed(
    task: &Task,
    (index, offset): (usize, u64),
    earlier: &[(usize, u64)],
    capacity: u64,
) -> bool {
    let item = &task.items[index];
    offset + item.size <= capacity
        && offset.is_multiple_of(item.alignment)
        && item.fixed.is_none_or(|fixed| fixed == offset)
        && earlier
            .iter()
            .all(|&other| !collide(task, (index, offset), other))
}

/// Whether `plan`, a list of items and their offsets, is valid.
pub fn valid(task: &Task, plan: &[(usize, u64)], capacity: u64) -> bool {
    (0..plan.len()).all(|at| allowed(task, plan[at], &plan[..at], capacity))
}

pub fn fits(task: &Task, members: &[usize], capacity: u64) -> bool {
    let choices = |&index: &usize| {
        let offsets = (0..capacity).filter(|&offset| allowed(task, (index, offset), &[], capacity));
        (index, offsets.collect())
    };
    extend(task, members.iter().map(choices).collect())
}

/// Tries every offset left to the item with the fewest.
fn extend(task: &Task, mut open: Vec<(usize, Vec<u64>)>) -> bool {
    open.sort_by_key(|(_, offsets)| usize::MAX - offsets.len());
    let Some((index, offsets)) = open.pop() else {
        return true;
    };
    offsets.into_iter().any(|offset| {
        let mut rest = open.clone();
        for (other, theirs) in &mut rest {
            theirs.retain(|&at| !collide(task, (index, offset), (*other, at)));
        }
        extend(task, rest)
    })
}
