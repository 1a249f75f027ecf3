//! The unplaced blocks, indexed to find the most urgent one that lies inside a span of sections.
//!
//! Lifetimes are points `(lower, upper)` in a k-d tree whose nodes know their best rank.

use super::layout::Block;
use alloc::{vec, vec::Vec};

const LEAF: usize = 16;
const NONE: u32 = u32::MAX;

/// The corners of the box around a node's lifetimes.
#[derive(Clone, Copy, Default)]
struct Bounds {
    least_lower: u32,
    most_lower: u32,
    least_upper: u32,
    most_upper: u32,
}

#[derive(Clone, Copy, Default)]
struct Leaf {
    lowers: [u32; LEAF],
    uppers: [u32; LEAF],
}

/// The tree's shape, which every order shares. Node `n` has the children `2n` and `2n + 1`.
pub(crate) struct Lifetimes {
    bounds: Vec<Bounds>,
    leaves: Vec<Leaf>,
    /// Each block's leaf and position in it.
    slots: Vec<u32>,
}

impl Lifetimes {
    pub fn new(blocks: &[Block]) -> Self {
        let leaves = blocks.len().div_ceil(LEAF).next_power_of_two();
        let mut tree = Self {
            bounds: vec![Bounds::default(); 2 * leaves],
            leaves: vec![Leaf::default(); leaves],
            slots: vec![0; blocks.len()],
        };
        let mut points: Vec<[u32; 3]> = blocks
            .iter()
            .zip(0..)
            .map(|(b, i)| [b.lower, b.upper, i])
            .collect();
        tree.build(1, &mut points);
        tree
    }

    fn build(&mut self, node: usize, points: &mut [[u32; 3]]) {
        let mut bounds = Bounds {
            least_lower: NONE,
            least_upper: NONE,
            ..Bounds::default()
        };
        for &[lower, upper, _] in points.iter() {
            bounds.least_lower = bounds.least_lower.min(lower);
            bounds.most_lower = bounds.most_lower.max(lower);
            bounds.least_upper = bounds.least_upper.min(upper);
            bounds.most_upper = bounds.most_upper.max(upper);
        }
        self.bounds[node] = bounds;
        if let Some(leaf) = node.checked_sub(self.leaves.len()) {
            for (at, &[lower, upper, block]) in points.iter().enumerate() {
                (self.leaves[leaf].lowers[at], self.leaves[leaf].uppers[at]) = (lower, upper);
                self.slots[block as usize] = (leaf * LEAF + at) as u32;
            }
            return;
        }
        let middle = points.len() / 2;
        if bounds.most_lower - bounds.least_lower > bounds.most_upper - bounds.least_upper {
            points.select_nth_unstable_by_key(middle, |point| point[0]);
        } else {
            points.select_nth_unstable_by_key(middle, |point| point[1]);
        }
        let (left, right) = points.split_at_mut(middle);
        self.build(2 * node, left);
        self.build(2 * node + 1, right);
    }
}

pub(crate) struct Waiting<'a> {
    tree: &'a Lifetimes,
    order: &'a [u32],
    ranks: Vec<[u32; LEAF]>,
    best: Vec<u32>,
}

impl<'a> Waiting<'a> {
    pub fn new(tree: &'a Lifetimes, order: &'a [u32]) -> Self {
        let leaves = tree.leaves.len();
        let mut ranks = vec![[NONE; LEAF]; leaves];
        for (&block, rank) in order.iter().zip(0..) {
            ranks.as_flattened_mut()[tree.slots[block as usize] as usize] = rank;
        }
        let mut best = vec![NONE; leaves];
        best.extend(
            ranks
                .iter()
                .map(|ranks| ranks.iter().copied().fold(NONE, u32::min)),
        );
        for node in (1..leaves).rev() {
            best[node] = best[2 * node].min(best[2 * node + 1]);
        }
        Self {
            tree,
            order,
            ranks,
            best,
        }
    }

    /// Removes and returns the most urgent block inside `lower..upper`.
    pub fn take(&mut self, lower: u32, upper: u32) -> Option<usize> {
        let mut rank = NONE;
        self.find(1, lower, upper, &mut rank);
        let block = *self.order.get(rank as usize)? as usize;
        let slot = self.tree.slots[block] as usize;
        self.ranks[slot / LEAF][slot % LEAF] = NONE;
        let mut node = self.ranks.len() + slot / LEAF;
        let mut best = self.ranks[slot / LEAF].iter().copied().fold(NONE, u32::min);
        while node > 0 && self.best[node] == rank {
            self.best[node] = best;
            best = best.min(self.best[node ^ 1]);
            node /= 2;
        }
        Some(block)
    }

    #[inline(always)]
    fn find(&self, node: usize, lower: u32, upper: u32, found: &mut u32) {
        let bounds = &self.tree.bounds[node];
        if (self.best[node] < *found) & (bounds.most_lower >= lower) & (bounds.least_upper <= upper)
        {
            if bounds.least_lower >= lower && bounds.most_upper <= upper {
                *found = self.best[node];
            } else {
                self.descend(node, lower, upper, found);
            }
        }
    }

    fn descend(&self, node: usize, lower: u32, upper: u32, found: &mut u32) {
        if let Some(leaf) = node.checked_sub(self.ranks.len()) {
            let (Leaf { lowers, uppers }, ranks) = (&self.tree.leaves[leaf], &self.ranks[leaf]);
            let outside = |at: usize| u32::from((lowers[at] < lower) | (uppers[at] > upper));
            *found = (0..LEAF)
                .map(|at| ranks[at] | outside(at).wrapping_neg())
                .fold(*found, u32::min);
        } else {
            let first = 2 * node + usize::from(self.best[2 * node + 1] < self.best[2 * node]);
            self.find(first, lower, upper, found);
            self.find(first ^ 1, lower, upper, found);
        }
    }
}
