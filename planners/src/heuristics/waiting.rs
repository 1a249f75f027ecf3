//! The unplaced blocks, indexed to find the most urgent one that lies inside a span of sections.
//!
//! The blocks that start in a span are a run, since blocks are in order of start. A block is
//! *short* if few others start before it ends; all the short blocks of the run but its last few
//! then lie inside the span, and the best of them is the minimum of a range. Most blocks are short
//! and most spans narrow, so the slower index of [`Long`] blocks is small and seldom asked.

use super::layout::Layout;
use super::long::{Long, NONE, Rank, Tree, least};
use crate::index::{BlockId, Id, Table};
use alloc::{vec, vec::Vec};

/// The most blocks that start from a short one on, before it ends.
const SHORT: usize = 64;
/// The ranks under one entry of the level above.
const FAN: usize = 16;
/// The slot of a short block.
const NOT_LONG: u32 = u32::MAX;

/// The index's shape, which every order shares.
pub(crate) struct Lifetimes {
    /// For each section, the first block that starts there or later.
    firsts: Vec<BlockId>,
    uppers: Vec<u32>,
    /// Each long block's slot in the tree.
    slots: Table<BlockId, u32>,
    tree: Tree,
}

impl Lifetimes {
    pub fn new(layout: &Layout) -> Self {
        let (firsts, blocks) = (layout.firsts(), &layout.blocks);
        let is_long =
            |&id: &BlockId| firsts[blocks[id].upper as usize].index() > id.index() + SHORT;
        let long: Vec<BlockId> = blocks.ids().filter(is_long).collect();
        let tree = Tree::new(long.iter().map(|&id| (blocks[id].lower, blocks[id].upper)));
        let mut slots = Table::filled(NOT_LONG, blocks.len());
        for (&id, &slot) in long.iter().zip(&tree.slots) {
            slots[id] = slot;
        }
        Self {
            uppers: blocks.iter().map(|block| block.upper).collect(),
            firsts,
            slots,
            tree,
        }
    }
}

pub(crate) struct Waiting<'a> {
    lifetimes: &'a Lifetimes,
    order: &'a [BlockId],
    /// The ranks of the short blocks, then the least of each `FAN` of those, and so on.
    levels: Vec<Vec<Rank>>,
    long: Long<'a>,
}

fn minimum(ranks: &[Rank]) -> Rank {
    ranks.iter().copied().fold(NONE, Rank::min)
}

impl<'a> Waiting<'a> {
    pub fn new(lifetimes: &'a Lifetimes, order: &'a [BlockId]) -> Self {
        let mut ranks = vec![NONE; order.len().next_multiple_of(FAN)];
        for (block, rank) in order.iter().zip(0..) {
            ranks[block.index()] = rank;
        }
        let slots = ranks.iter_mut().zip(lifetimes.slots.iter());
        let long = slots.filter(|entry| *entry.1 != NOT_LONG);
        let long = Long::new(
            &lifetimes.tree,
            long.map(|(rank, _)| core::mem::replace(rank, NONE)),
        );
        let mut levels = vec![ranks];
        while let Some(below) = levels.last().filter(|below| below.len() > FAN) {
            let mut level: Vec<Rank> = below.chunks(FAN).map(minimum).collect();
            level.resize(level.len().next_multiple_of(FAN), NONE);
            levels.push(level);
        }
        Self {
            lifetimes,
            order,
            levels,
            long,
        }
    }

    /// Removes and returns the most urgent block inside `lower..upper`.
    pub fn take(&mut self, lower: u32, upper: u32) -> Option<BlockId> {
        let Lifetimes { firsts, uppers, .. } = self.lifetimes;
        let (from, to) = (
            firsts[lower as usize].index(),
            firsts[upper as usize].index(),
        );
        let doubtful = from.max(to.saturating_sub(SHORT));
        let last_few = self.levels[0][doubtful..to]
            .iter()
            .zip(&uppers[doubtful..to]);
        let mut rank = least(last_few.map(|(&rank, &end)| (rank, end > upper)), NONE);
        // More blocks than `SHORT` start within a long one, so a shorter run holds none.
        if from < doubtful {
            rank = rank.min(self.best_short(from, doubtful));
            rank = self.long.best_inside(lower, upper, rank);
        }
        let block = *self.order.get(rank as usize)?;
        match self.lifetimes.slots[block] {
            NOT_LONG => self.remove_short(block.index(), rank),
            slot => self.long.remove(slot as usize),
        }
        Some(block)
    }

    fn best_short(&self, mut from: usize, mut to: usize) -> Rank {
        let mut best = NONE;
        for level in &self.levels {
            if to - from <= 2 * FAN {
                return best.min(minimum(&level[from..to]));
            }
            let (above_from, above_to) = (from.div_ceil(FAN), to / FAN);
            best = best.min(minimum(&level[from..above_from * FAN]));
            best = best.min(minimum(&level[above_to * FAN..to]));
            (from, to) = (above_from, above_to);
        }
        best
    }

    fn remove_short(&mut self, mut at: usize, rank: Rank) {
        let mut best = NONE;
        for level in &mut self.levels {
            if level[at] != rank {
                return;
            }
            level[at] = best;
            at /= FAN;
            best = minimum(&level[at * FAN..][..FAN]);
        }
    }
}
