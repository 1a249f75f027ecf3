//! Lowers a finished plan by local search, under every constraint.
//!
//! A block that ends above a ceiling is forced below it, where it overlaps least. Overlapping
//! blocks then take turns in moving to where they overlap least. A pair that keeps overlapping
//! counts for more and more, so the trouble moves on until it reaches room. If it does not, all is
//! undone. Only the blocks near a peak are ever looked at, however large the problem.

mod neighbours;
mod position;

use crate::Buffer;
use crate::conflicts::Group;
use crate::heuristics::layout::Offsets;
use crate::index::{BlockId, Table};
use crate::search::{Budget, Random, luby};
use alloc::vec::Vec;
use core::cmp::Reverse;
use neighbours::{Lists, Neighbours};
use position::Sweep;

/// The share of the gap that a ceiling closes, in sixteenths. After a failure comes the next.
const STRIDES: [u64; 6] = [8, 4, 16, 2, 12, 1];
/// The moves that the shortest attempt can afford.
const PATIENCE: u64 = 200;
/// The work of a move, for each neighbour.
const MOVE_WORK: u64 = 20;
/// The factors on the weight of the slightest overlap and of the deepest, in each round.
const GROWTH: [f32; 2] = [1.2, 2.0];
/// The factor on the weight of a pair that has stopped overlapping.
const DECAY: f32 = 0.8;
/// Past this, sums of weighted bytes would lose their small terms.
const MOST_WEIGHT: f32 = 1e7;

/// The bytes that a block has.
#[derive(Clone, Copy)]
struct Extent {
    start: u64,
    end: u64,
}

impl Extent {
    fn overlap(self, other: Self) -> u64 {
        (self.end.min(other.end)).saturating_sub(self.start.max(other.start))
    }
}

/// What a search has learnt about one group, from one call to the next.
pub(crate) struct Repair {
    lists: Lists,
    random: Random,
    stride: usize,
    /// Since the last success.
    failures: u64,
}

struct Attempts<'a> {
    group: &'a Group<'a>,
    /// A valid plan between attempts.
    extents: Table<BlockId, Extent>,
    neighbours: Neighbours<'a>,
    sweep: Sweep,
    /// The attempt's moves, each with where the block was.
    trail: Vec<(BlockId, Extent)>,
    /// The blocks that have a neighbour of more than the usual weight.
    burdened: Vec<BlockId>,
    random: &'a mut Random,
    work: u64,
}

impl Repair {
    pub fn new(group: &Group, seed: u64) -> Self {
        Self {
            lists: Lists::new(group),
            random: Random(seed),
            stride: 0,
            failures: 0,
        }
    }

    /// Starts on another plan with short attempts again.
    pub fn forget_failures(&mut self) {
        (self.stride, self.failures) = (0, 0);
    }

    /// Lowers valid `offsets` towards `bound`, which no block may pass by itself, until they end
    /// within `enough` or the budget is spent. They stay valid and never rise.
    pub fn lower(
        &mut self,
        group: &Group,
        offsets: &mut Offsets,
        bound: u64,
        enough: u64,
        budget: &mut Budget,
    ) {
        let extent = |(&start, buffer): (&u64, &Buffer)| Extent {
            start,
            end: start + buffer.size(),
        };
        let mut attempts = Attempts {
            group,
            extents: offsets.iter().zip(group.buffers()).map(extent).collect(),
            neighbours: Neighbours {
                group,
                lists: &mut self.lists,
            },
            sweep: Sweep::default(),
            trail: Vec::new(),
            burdened: Vec::new(),
            random: &mut self.random,
            work: 0,
        };
        while attempts.work < budget.work && !(budget.stop)() {
            let extents = &attempts.extents;
            let height = extents.iter().map(|extent| extent.end).max();
            let Some(gap) = height.filter(|&h| h > enough.max(bound)).map(|h| h - bound) else {
                break;
            };
            let stride = STRIDES[self.stride % STRIDES.len()];
            let ceiling = bound + (u128::from(gap) * u128::from(16 - stride) / 16) as u64;
            let mut above = Vec::from_iter(extents.ids().filter(|&b| extents[b].end > ceiling));
            above.sort_by_key(|&block| Reverse(extents[block].end));
            attempts.work += (extents.len() + 20 * above.len()) as u64;
            for block in above {
                if attempts.extents[block].end <= ceiling {
                    continue;
                } else if !attempts.bring_under(block, ceiling, luby(self.failures), budget) {
                    (self.stride, self.failures) = (self.stride + 1, self.failures + 1);
                    break;
                }
                self.failures = 0;
                if attempts.work >= budget.work || (budget.stop)() {
                    break;
                }
            }
        }
        budget.work = budget.work.saturating_sub(attempts.work);
        *offsets = attempts.extents.iter().map(|extent| extent.start).collect();
    }
}

impl Attempts<'_> {
    /// One attempt. False if it ran out of patience, and so changed nothing.
    fn bring_under(&mut self, block: BlockId, ceiling: u64, length: u64, budget: &Budget) -> bool {
        self.neighbours.trim();
        let degree = self.neighbours.of(block, &mut self.work).list.len() as u64;
        let patience = PATIENCE * length * MOVE_WORK * (degree + 5);
        let until = budget.work.min(self.work.saturating_add(patience));
        self.shift(block, ceiling);
        let mut crowded = self.reweigh(&[block]);
        while !crowded.is_empty() && self.may_go_on(until, budget) {
            for at in 0..crowded.len() {
                let other = at + self.random.below(crowded.len() - at);
                crowded.swap(at, other);
                if self.work < until && self.is_crowded(crowded[at]) {
                    self.shift(crowded[at], ceiling);
                }
            }
            crowded = self.reweigh(&crowded);
        }
        for block in self.burdened.drain(..) {
            self.neighbours.of(block, &mut self.work).unburden();
        }
        let settled = crowded.is_empty();
        for (block, extent) in self.trail.drain(..).rev().filter(|_| !settled) {
            self.extents[block] = extent;
        }
        settled
    }

    fn may_go_on(&self, until: u64, budget: &Budget) -> bool {
        self.work < until && self.has_room() && !(budget.stop)()
    }

    /// Bounds the memory of one attempt.
    fn has_room(&self) -> bool {
        self.trail.len() < 1 << 20 && !self.neighbours.is_overfull()
    }

    fn is_crowded(&mut self, block: BlockId) -> bool {
        let (around, extents) = (self.neighbours.of(block, &mut self.work), &self.extents);
        self.work += around.list.len() as u64;
        let overlaps = |other: BlockId| extents[block].overlap(extents[other]) > 0;
        around.list.iter().any(|other| overlaps(other.block))
    }

    fn shift(&mut self, block: BlockId, ceiling: u64) {
        let buffer = self.group.buffer(block);
        debug_assert!(buffer.offset().unwrap_or(0) + buffer.size() <= ceiling);
        if buffer.offset().is_some() {
            return;
        }
        let around = self.neighbours.of(block, &mut self.work);
        self.work += MOVE_WORK * (around.list.len() as u64 + 5);
        self.work += self.sweep.load(around, &self.extents);
        let start = self.sweep.cheapest(buffer, ceiling, self.random);
        let end = start + buffer.size();
        let old = core::mem::replace(&mut self.extents[block], Extent { start, end });
        self.trail.push((block, old));
    }

    /// Ends a round in which only `moved` blocks moved or overlapped, so that every overlap has
    /// one of them. Returns the blocks that overlap now, and adjusts the weights.
    fn reweigh(&mut self, moved: &[BlockId]) -> Vec<BlockId> {
        let (mut crowded, mut deepest, extents) = (Vec::new(), 1, &self.extents);
        for &block in moved {
            let around = self.neighbours.of(block, &mut self.work);
            self.work += around.list.len() as u64;
            for other in &around.list {
                let overlap = extents[block].overlap(extents[other.block]);
                if overlap > 0 {
                    deepest = overlap.max(deepest);
                    crowded.extend([block, other.block]);
                }
            }
        }
        self.work += 100 + 10 * crowded.len() as u64;
        crowded.sort_unstable();
        crowded.dedup();
        let growth =
            |overlap: u64| GROWTH[0] + (GROWTH[1] - GROWTH[0]) * overlap as f32 / deepest as f32;
        for &block in &crowded {
            let around = self.neighbours.of(block, &mut self.work);
            self.work += around.list.len() as u64;
            if around.heavy.is_empty() {
                self.burdened.push(block);
            }
            for (other, at) in around.list.iter_mut().zip(0..) {
                let overlap = extents[block].overlap(extents[other.block]);
                if overlap > 0 {
                    if other.weight == 1.0 {
                        around.heavy.push(at);
                    }
                    // Every heavy pair decays below.
                    other.weight = (other.weight * growth(overlap) / DECAY).min(MOST_WEIGHT);
                }
            }
        }
        self.burdened.retain(|&block| {
            let around = self.neighbours.of(block, &mut self.work);
            self.work += 5 + 2 * around.heavy.len() as u64;
            around.heavy.retain(|&at| {
                let weight = &mut around.list[at as usize].weight;
                *weight = (*weight * DECAY).max(1.0);
                *weight > 1.0
            });
            !around.heavy.is_empty()
        });
        crowded
    }
}
