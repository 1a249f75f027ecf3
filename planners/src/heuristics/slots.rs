//! Rounds sizes up to a few classes, so that blocks of a class take turns in the same slots.
//!
//! A cache that is copied piece by piece into pieces of another size defeats largest-first: each
//! size gets a grid of its own, and the sizes between two grids fit neither. Blocks of one size,
//! placed in order of time, need only as many slots as are live at once.

use super::layout::{Block, Layout};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

/// A new class must be smaller than the last by more than this share of itself.
const LEAST_SAVING: u64 = 4;

/// `layout` with each size raised to that of its class. Going down the sizes, a class can begin
/// only where one more block is live at once than before: until then, the slots there are suffice.
pub(crate) fn rounded_up(layout: &Layout) -> Layout {
    let (mut crowd, mut classes) = (Crowd::new(layout.sections()), Vec::<u64>::new());
    for id in layout.blocks.order_by(|_, block| Reverse(block.size)) {
        let block = &layout.blocks[id];
        let saves = |&last: &u64| block.size + block.size / LEAST_SAVING < last;
        if crowd.grows_with(block) && classes.last().is_none_or(saves) {
            classes.push(block.size);
        }
    }
    let rounded = |block: &Block| Block {
        size: classes[classes.partition_point(|&class| class >= block.size) - 1],
        ..*block
    };
    Layout::new(layout.blocks.iter().map(rounded).collect())
}

/// The most blocks live at once, in a segment tree over sections.
struct Crowd {
    /// The blocks that cover a node but not its parent.
    covering: Vec<u32>,
    /// Those, and the most in either child.
    most: Vec<u32>,
}

impl Crowd {
    fn new(sections: u32) -> Self {
        let covering = vec![0; 2 * (sections as usize).next_power_of_two()];
        Self {
            most: covering.clone(),
            covering,
        }
    }

    /// Adds a block, and tells whether more are now live at once.
    fn grows_with(&mut self, block: &Block) -> bool {
        let (leaves, before) = (self.most.len() / 2, self.most[1]);
        let (first, last) = (leaves + block.span().start, leaves + block.span().end - 1);
        let (mut from, mut to) = (first, last + 1);
        while from < to {
            for node in [(from % 2 == 1, from), (to % 2 == 1, to - 1)] {
                self.covering[node.1] += u32::from(node.0);
                self.most[node.1] += u32::from(node.0);
            }
            (from, to) = (from.div_ceil(2), to / 2);
        }
        for level in 1..=leaves.ilog2() {
            for node in [first >> level, last >> level] {
                self.most[node] =
                    self.covering[node] + self.most[2 * node].max(self.most[2 * node + 1]);
            }
        }
        self.most[1] > before
    }
}
