//! Splits a layout into parts that can be placed on their own.

use super::layout::{Block, Layout, Offsets};
use crate::index::{BlockId, Table};
use alloc::{vec, vec::Vec};

/// Nested lifetimes could be peeled one by one for ever, at quadratic cost and with no gain.
const MOST_ROUNDS: u32 = 3;

/// Blocks that meet no others above `base`.
pub(crate) struct Part {
    pub layout: Layout,
    /// Which block of the whole layout each one is.
    pub origins: Table<BlockId, BlockId>,
    pub base: u64,
}

/// Cuts where no block crosses, and puts blocks that span a whole part at its bottom, which often
/// allows more cuts. Those blocks, and parts that fit under `enough` with no reuse, get their
/// `offsets`; the other parts are returned, the heaviest first.
pub(crate) fn split(layout: &Layout, enough: u64, offsets: &mut Offsets) -> Vec<Part> {
    let block = |index: BlockId| &layout.blocks[index];
    let unaligned = layout.blocks.iter().all(|block| block.alignment == 1);
    let mut parts = Vec::new();
    let mut pending = vec![(Vec::from_iter(layout.blocks.ids()), 0, 0)];
    while let Some((indices, floor, round)) = pending.pop() {
        let mut rest = indices.as_slice();
        while let Some(&first) = rest.first() {
            let Block {
                lower, mut upper, ..
            } = *block(first);
            let (mut count, mut total) = (0, 0);
            while let Some(next) = rest
                .get(count)
                .map(|&index| block(index))
                .filter(|next| next.lower < upper)
            {
                (count, total, upper) = (count + 1, total + next.size, upper.max(next.upper));
            }
            let (mut base, mut above) = (floor, Vec::new());
            for &index in &rest[..count] {
                let spans = round < MOST_ROUNDS && block(index).duration() == upper - lower;
                // A block that meets all the others can go beneath them at no loss: those that were
                // below it rise by its size, which only an alignment could forbid.
                if unaligned && (spans || floor + total <= enough) {
                    offsets[index] = base;
                    base += block(index).size;
                } else {
                    above.push(index);
                }
            }
            rest = &rest[count..];
            if base > floor {
                pending.push((above, base, round + 1));
            } else {
                let shifted = |&index| Block {
                    lower: block(index).lower - lower,
                    upper: block(index).upper - lower,
                    ..*block(index)
                };
                parts.push(Part {
                    layout: Layout::new(above.iter().map(shifted).collect()),
                    origins: above.into(),
                    base,
                });
            }
        }
    }
    parts.sort_by_cached_key(|part| core::cmp::Reverse(part.base + part.layout.peak()));
    parts
}
