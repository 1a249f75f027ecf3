//! Puts each block in turn at the lowest offset that is free.

use super::Limit;
use super::layout::{Block, Layout, Offsets};
use super::occupancy::{Occupancy, Patch};
use crate::index::BlockId;

/// Lowest fit is quadratic on deeply nested lifetimes; it gives up past this work per block.
const MOST_WORK_PER_BLOCK: u64 = 1_000;

/// The offset of a block that has no place yet.
pub(crate) const UNPLACED: u64 = u64::MAX;

/// What came of [`place`].
pub(crate) struct Fitted {
    pub offsets: Offsets,
    /// Whether every block was placed.
    pub complete: bool,
    /// Tree nodes and ranges looked at.
    pub work: u64,
}

fn patch(block: &Block) -> [Patch; 1] {
    [Patch {
        lower: block.lower,
        upper: block.upper,
        from: 0,
        to: block.size,
    }]
}

/// Keeps the `settled` blocks at their offsets, and places the others in `order`. Gives up once
/// more than `excused` blocks end above the limit.
pub(crate) fn place(
    layout: &Layout,
    settled: &[(BlockId, u64)],
    order: &[BlockId],
    mut limit: Limit,
    excused: usize,
) -> Fitted {
    let spans = layout.blocks.iter().map(|block| (block.lower, block.upper));
    let mut occupancy = Occupancy::new(layout.sections(), spans);
    let mut offsets = Offsets::filled(UNPLACED, layout.blocks.len());
    for &(id, offset) in settled {
        occupancy.occupy(&patch(&layout.blocks[id]), offset);
        offsets[id] = offset;
    }
    let (mut above, mut work, most_work) = (0, 0, MOST_WORK_PER_BLOCK * order.len() as u64);
    let complete = order.iter().all(|&id| {
        let (block, offset) = (&layout.blocks[id], &mut offsets[id]);
        if *offset == UNPLACED {
            *offset = occupancy.lowest(&patch(block), block.alignment, 0, &mut work);
            occupancy.occupy(&patch(block), *offset);
            above += usize::from(*offset + block.size > limit.height);
        }
        above <= excused && work <= most_work && !limit.halts()
    });
    Fitted {
        offsets,
        complete,
        work,
    }
}
