//! The smallest arena for some buffers in one memory.

use super::{Run, solid::Solid};
use crate::conflicts::{Space, order_by};
use crate::heuristics::{layout::Layout, portfolio};
use crate::{Buffer, MAX_TOTAL_BYTES, bound};
use alloc::vec::Vec;
use core::cmp::Reverse;

/// Up to this many buffers, even `Effort::Fast` tries every heuristic.
const MOST_FOR_EVERY_PASS: usize = 10_000;

/// An offset for each member.
pub(super) struct Solution {
    pub offsets: Vec<u64>,
    pub height: u64,
    /// No solution is lower.
    pub bound: u64,
}

/// One memory's buffers, and the best solution so far.
pub(super) struct Single<'a> {
    run: &'a Run<'a>,
    members: &'a [usize],
    /// Stop at this height, even if it is above the bound.
    enough: u64,
    best: Solution,
}

impl<'a> Single<'a> {
    pub fn solve(run: &'a Run<'a>, members: &'a [usize], enough: u64) -> Solution {
        let bound = lower_bound(run, members);
        let best = Solution {
            offsets: Vec::new(),
            height: u64::MAX,
            bound,
        };
        let mut single = Self {
            run,
            members,
            enough: enough.min(MAX_TOTAL_BYTES),
            best,
        };
        single.try_hints();
        if !single.is_done() {
            single.try_heuristics();
        }
        single.best
    }

    fn buffers(&self) -> impl Iterator<Item = &'a Buffer> {
        self.members
            .iter()
            .map(|&index| self.run.conflicts.buffer(index))
    }

    fn is_done(&self) -> bool {
        let Solution { height, bound, .. } = self.best;
        height <= self.enough.max(bound) || (height < u64::MAX && self.run.control.stopped())
    }

    fn offer(&mut self, offsets: Vec<u64>) {
        let height = self.run.conflicts.height(self.members, &offsets);
        if height < self.best.height {
            (self.best.offsets, self.best.height) = (offsets, height);
            self.run.report(height, self.best.bound);
        }
    }

    fn offer_lowest_fit(&mut self, order: impl FnOnce() -> Vec<u32>) {
        if !self.is_done() {
            self.offer(Space::new(&self.run.conflicts, self.members).fill(&order(), |_| None));
        }
    }

    /// Keeps the hints that are free, and then tries only their order.
    fn try_hints(&mut self) {
        if self.buffers().all(|buffer| buffer.hint().is_none()) {
            return;
        }
        let (conflicts, members) = (&self.run.conflicts, self.members);
        let hint = |buffer: &Buffer| buffer.hint().filter(|&hint| hint <= MAX_TOTAL_BYTES);
        let order = order_by(members, |index| {
            let buffer = conflicts.buffer(index);
            (hint(buffer).unwrap_or(u64::MAX), Reverse(buffer.size()))
        });
        self.offer(Space::new(conflicts, members).fill(&order, hint));
        self.offer_lowest_fit(|| order);
    }

    fn try_heuristics(&mut self) {
        let (conflicts, members) = (&self.run.conflicts, self.members);
        let (layout, rows) = conflicts.layout(members);
        let mut solid = Solid::new(&layout, self.enough.max(self.best.bound), self.run.control);
        if members.len() <= MOST_FOR_EVERY_PASS {
            solid.try_passes(portfolio::EXTRA);
        }
        self.offer_solid(&solid, &rows);
        let gaps = members.iter().any(|&index| conflicts.has_gaps(index));
        if gaps || conflicts.streams.is_some() || self.has_fixed() {
            for priority in portfolio::CONSTRAINED {
                self.offer_lowest_fit(|| {
                    priority
                        .order(&layout)
                        .iter()
                        .map(|&block| rows[block as usize])
                        .collect()
                });
            }
        }
    }

    fn has_fixed(&self) -> bool {
        self.buffers().any(|buffer| buffer.offset().is_some())
    }

    /// Offers a packing that ignores fixed offsets, gaps and the finer order of concurrent steps.
    /// Where there are any, the buffers are placed again from its bottom up.
    fn offer_solid(&mut self, solid: &Solid, rows: &[u32]) {
        let (conflicts, members) = (&self.run.conflicts, self.members);
        let offsets = Layout::by_row(rows, &solid.offsets());
        let fixed = self.has_fixed();
        if !fixed {
            self.offer(offsets.clone());
        }
        if fixed
            || conflicts.streams.is_some()
            || members.iter().any(|&index| conflicts.has_gaps(index))
        {
            self.offer_lowest_fit(|| {
                let mut order: Vec<u32> = (0..members.len() as u32).collect();
                order.sort_by_key(|&member| offsets[member as usize]);
                order
            });
        }
    }
}

/// The most bytes live at once, or the end of the highest buffer that cannot be lower.
fn lower_bound(run: &Run, members: &[usize]) -> u64 {
    let problem = run.conflicts.problem;
    let buffers = members.iter().map(|&index| run.conflicts.buffer(index));
    let live = match members.len() == run.occupants {
        true => problem.lower_bound(),
        false => {
            bound::peak(buffers.clone(), problem.steps().is_none()).map_or(0, |peak| peak.bytes)
        }
    };
    buffers
        .map(|buffer| buffer.offset().unwrap_or(0) + buffer.size())
        .fold(live, u64::max)
}
