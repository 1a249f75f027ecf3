//! The long blocks, indexed to find the most urgent one that lies inside a span of sections.
//!
//! Lifetimes are points `(lower, upper)` in a k-d tree whose nodes know their best rank.

use alloc::{vec, vec::Vec};

const LEAF: usize = 16;

/// A block's place in the order. Signed, because more processors compare those in vectors.
pub(super) type Rank = i32;
/// The rank of no block.
pub(super) const NONE: Rank = Rank::MAX;

/// The least of the `ranks` that are not `excluded`, without a branch.
#[inline(always)]
pub(super) fn least(ranks: impl Iterator<Item = (Rank, bool)>, start: Rank) -> Rank {
    let masked = |(rank, excluded): (Rank, bool)| rank | (-Rank::from(excluded) & NONE);
    ranks.map(masked).fold(start, Rank::min)
}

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
pub(super) struct Tree {
    bounds: Vec<Bounds>,
    leaves: Vec<Leaf>,
    /// Each lifetime's leaf and position in it.
    pub slots: Vec<u32>,
}

impl Tree {
    pub fn new(lifetimes: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut points: Vec<[u32; 3]> = (lifetimes.zip(0..))
            .map(|((lower, upper), index)| [lower, upper, index])
            .collect();
        let leaves = points.len().div_ceil(LEAF).next_power_of_two();
        let mut tree = Self {
            bounds: vec![Bounds::default(); 2 * leaves],
            leaves: vec![Leaf::default(); leaves],
            slots: vec![0; points.len()],
        };
        tree.build(1, &mut points);
        tree
    }

    fn build(&mut self, node: usize, points: &mut [[u32; 3]]) {
        let mut bounds = Bounds {
            least_lower: u32::MAX,
            least_upper: u32::MAX,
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
            for (at, &[lower, upper, index]) in points.iter().enumerate() {
                (self.leaves[leaf].lowers[at], self.leaves[leaf].uppers[at]) = (lower, upper);
                self.slots[index as usize] = (leaf * LEAF + at) as u32;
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

/// The ranks of the long blocks that are still waiting.
pub(super) struct Long<'a> {
    tree: &'a Tree,
    ranks: Vec<[Rank; LEAF]>,
    best: Vec<Rank>,
}

impl<'a> Long<'a> {
    /// Takes a rank for each of the tree's lifetimes.
    pub fn new(tree: &'a Tree, given: impl Iterator<Item = Rank>) -> Self {
        let leaves = tree.leaves.len();
        let mut ranks = vec![[NONE; LEAF]; leaves];
        for (&slot, rank) in tree.slots.iter().zip(given) {
            ranks.as_flattened_mut()[slot as usize] = rank;
        }
        let mut best = vec![NONE; leaves];
        best.extend(
            ranks
                .iter()
                .map(|ranks| ranks.iter().copied().fold(NONE, Rank::min)),
        );
        for node in (1..leaves).rev() {
            best[node] = best[2 * node].min(best[2 * node + 1]);
        }
        Self { tree, ranks, best }
    }

    pub fn remove(&mut self, slot: usize) {
        let rank = core::mem::replace(&mut self.ranks[slot / LEAF][slot % LEAF], NONE);
        let mut node = self.ranks.len() + slot / LEAF;
        let mut best = self.ranks[slot / LEAF]
            .iter()
            .copied()
            .fold(NONE, Rank::min);
        while node > 0 && self.best[node] == rank {
            self.best[node] = best;
            best = best.min(self.best[node ^ 1]);
            node /= 2;
        }
    }

    /// The best rank inside `lower..upper`, or `found` if that is better.
    pub fn best_inside(&self, lower: u32, upper: u32, mut found: Rank) -> Rank {
        self.find(1, lower, upper, &mut found);
        found
    }

    #[inline(always)]
    fn find(&self, node: usize, lower: u32, upper: u32, found: &mut Rank) {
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

    fn descend(&self, node: usize, lower: u32, upper: u32, found: &mut Rank) {
        if let Some(leaf) = node.checked_sub(self.ranks.len()) {
            let (Leaf { lowers, uppers }, ranks) = (&self.tree.leaves[leaf], &self.ranks[leaf]);
            let outside = |at: usize| (lowers[at] < lower) | (uppers[at] > upper);
            *found = least((0..LEAF).map(|at| (ranks[at], outside(at))), *found);
        } else {
            let first = 2 * node + usize::from(self.best[2 * node + 1] < self.best[2 * node]);
            self.find(first, lower, upper, found);
            self.find(first ^ 1, lower, upper, found);
        }
    }
}
