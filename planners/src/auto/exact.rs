//! Hands buffers to the exact search.

use crate::MAX_TOTAL_BYTES;
use crate::conflicts::Conflicts;
use crate::heuristics::layout::{Block, Layout};
use crate::heuristics::portfolio::Packing;
use crate::index::BufferId;
use crate::search::{self, Best, Budget, Fit, Item, Piece, Task};
use alloc::vec::Vec;

/// Calls `solve` with `members` as one task, under all their constraints.
pub(super) fn with_task<T>(
    conflicts: Conflicts,
    members: &[BufferId],
    solve: impl FnOnce(&Task) -> T,
) -> T {
    let item = |&index: &BufferId| {
        let buffer = conflicts.buffer(index);
        let pieces = buffer.pieces().map(|p| Piece {
            lower: p.lower,
            upper: p.upper,
            from: p.bytes.start,
            to: p.bytes.end,
        });
        Item {
            alignment: buffer.alignment(),
            fixed: buffer.offset(),
            hint: buffer.hint().filter(|&hint| hint <= MAX_TOTAL_BYTES),
            pieces: conflicts.has_gaps(index).then(|| pieces.collect()),
            ..Item::new(buffer.lower(), buffer.upper(), buffer.size())
        }
    };
    let items: Vec<Item> = members.iter().map(item).collect();
    let concurrent = |a: usize, b: usize| {
        conflicts
            .streams
            .is_some_and(|streams| !streams.ordered(members[a], members[b]))
    };
    let mut task = Task::new(&items);
    if members.iter().any(|&index| conflicts.lingers(index)) {
        task.concurrent = Some(&concurrent);
    }
    solve(&task)
}

/// A packing no higher than `start`, and a bound no lower than `bound`.
pub(super) fn minimize_layout(
    layout: &Layout,
    start: Packing,
    bound: u64,
    enough: u64,
    budget: &mut Budget,
) -> (Packing, u64) {
    let item = |block: &Block| Item {
        alignment: block.alignment,
        ..Item::new(block.lower.into(), block.upper.into(), block.size)
    };
    let items: Vec<Item> = layout.blocks.iter().map(item).collect();
    let start = Best {
        offsets: start.offsets.into_vec(),
        height: start.height,
        bound,
    };
    let Best {
        offsets,
        height,
        bound,
    } = search::minimize(&Task::new(&items), start, enough, budget, &mut |_| {});
    (
        Packing {
            offsets: offsets.into(),
            height,
        },
        bound,
    )
}

pub(super) fn cannot_fit(
    conflicts: Conflicts,
    members: &[BufferId],
    capacity: u64,
    budget: &mut Budget,
) -> bool {
    conflicts.is_exact()
        && with_task(conflicts, members, |task| {
            matches!(search::fit(task, capacity, budget), Fit::Impossible)
        })
}
