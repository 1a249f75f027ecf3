//! The smallest arena for some buffers in one memory.

use super::{
    Run, exact, peaks,
    solid::{MOST_FOR_EVERY_PASS, Solid},
};
use crate::conflicts::{Space, order_by};
use crate::heuristics::{layout::Layout, portfolio};
use crate::search::{self, Best, Budget, WORK_PER_SECOND};
use crate::{Buffer, MAX_TOTAL_BYTES, bound};
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::sync::atomic::{AtomicBool, Ordering};

/// Up to this many buffers, the search always gets its whole budget.
const MOST_TINY: usize = 24;
/// Up to this many, the search comes straight after the main heuristics if they leave a wide gap.
const MOST_SMALL: usize = 1_000;
/// Up to this many, every heuristic is tried at any effort, and the search gets most of the work.
const MOST_MEDIUM: usize = 5_000;
/// Up to this many, every order is tried around fixed offsets, gaps and concurrent steps.
const MOST_FOR_EVERY_ORDER: usize = 50_000;
/// The work spent on a gap that is only padding.
const PADDING_WORK: u64 = WORK_PER_SECOND / 200;
/// The work spent on learning how many bytes are missing, once some are proved to be.
const SHORTFALL_WORK: u64 = WORK_PER_SECOND / 10;

/// What to solve, and how hard to try.
pub(super) struct Request<'a> {
    pub members: &'a [usize],
    /// Stop at this height, even if it is above the bound; zero if there is none.
    pub enough: u64,
    /// Zero for heuristics only.
    pub work: u64,
    /// Valid offsets to start from.
    pub start: Option<Vec<u64>>,
}

/// An offset for each member, as low as could be found.
pub(super) fn solve(run: &Run, request: Request) -> Best {
    let Request {
        members,
        enough,
        work,
        start,
    } = request;
    let conflicts = &run.conflicts;
    let mut single = Single {
        run,
        members,
        enough: enough.min(MAX_TOTAL_BYTES),
        fixed: members
            .iter()
            .any(|&index| conflicts.buffer(index).offset().is_some()),
        loose: members
            .iter()
            .any(|&index| conflicts.is_looser_than_span(index)),
        best: Best {
            offsets: Vec::new(),
            height: u64::MAX,
            bound: lower_bound(run, members),
        },
    };
    if let Some(offsets) = start {
        single.offer(offsets);
    }
    single.try_hints();
    if !single.is_done() {
        single.improve(work);
    }
    single.best
}

struct Single<'a> {
    run: &'a Run<'a>,
    members: &'a [usize],
    enough: u64,
    /// Whether any member has a fixed offset.
    fixed: bool,
    /// Whether gaps or concurrent steps allow more than solid blocks do.
    loose: bool,
    best: Best,
}

/// The members as solid blocks, with no fixed offsets.
struct Hull {
    layout: Layout,
    rows: Vec<u32>,
}

impl<'a> Single<'a> {
    fn buffers(&self) -> impl Iterator<Item = &'a Buffer> {
        self.members
            .iter()
            .map(|&index| self.run.conflicts.buffer(index))
    }

    fn goal(&self) -> u64 {
        self.enough.max(self.best.bound)
    }

    fn is_done(&self) -> bool {
        self.best.height <= self.goal()
            || (self.best.height < u64::MAX && self.run.control.stopped())
    }

    fn offer(&mut self, offsets: Vec<u64>) {
        let height = self.run.conflicts.height(self.members, &offsets);
        if height < self.best.height {
            (self.best.offsets, self.best.height) = (offsets, height);
            self.run.report(&self.best);
        }
    }

    fn offer_lowest_fit(&mut self, order: impl FnOnce() -> Vec<u32>) {
        if !self.is_done() {
            self.offer(Space::new(&self.run.conflicts, self.members).fill(&order(), |_| None));
        }
    }

    /// Offers offsets for the hull. Where the members differ from it, they are also placed again
    /// from its bottom up.
    fn offer_hull(&mut self, hull: &Hull, offsets: &[u64]) {
        if !self.fixed {
            self.offer(Layout::by_row(&hull.rows, offsets));
        }
        if self.fixed || self.loose {
            self.offer_lowest_fit(|| {
                let mut blocks: Vec<usize> = (0..offsets.len()).collect();
                blocks.sort_by_key(|&block| offsets[block]);
                blocks.iter().map(|&block| hull.rows[block]).collect()
            });
        }
    }

    /// Keeps the hints that are free, and then tries only their order.
    fn try_hints(&mut self) {
        if self.is_done() || self.buffers().all(|buffer| buffer.hint().is_none()) {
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

    fn improve(&mut self, mut work: u64) {
        let (layout, rows) = self.run.conflicts.layout(self.members);
        let (hull, count) = (Hull { layout, rows }, self.members.len());
        let mut solid = Solid::new(&hull.layout, self.goal(), self.run.control);
        self.offer_hull(&hull, &solid.offsets());
        if self.fixed || self.loose {
            let passes = if count <= MOST_FOR_EVERY_ORDER {
                usize::MAX
            } else {
                2
            };
            for priority in portfolio::CONSTRAINED.into_iter().take(passes) {
                let row = |block: u32| hull.rows[block as usize];
                self.offer_lowest_fit(|| {
                    priority.order(&hull.layout).into_iter().map(row).collect()
                });
            }
        }
        if self.is_done() {
            return;
        }
        let plain = !self.fixed && !self.loose;
        let tight =
            count <= MOST_SMALL && self.best.height - self.best.bound > self.best.bound / 20;
        if work > 0 && plain && tight && !self.is_padding(&hull) {
            self.search(core::mem::take(&mut work), true);
        }
        if !self.is_done() && count <= MOST_MEDIUM {
            solid.try_passes(portfolio::EXTRA);
            self.offer_hull(&hull, &solid.offsets());
        }
        // One attempt on the peaks of a huge problem costs more than the default work.
        let too_large = count > MOST_FOR_EVERY_PASS && !self.run.control.is_timed();
        if work == 0 || too_large || self.is_done() {
            return;
        }
        if count > MOST_TINY && !self.fixed && !self.is_padding(&hull) {
            work -= self.solve_peaks(&hull, &mut solid, work);
        }
        let affordable =
            peaks::passes_work(&hull.layout, portfolio::EXTRA.len()) <= WORK_PER_SECOND;
        if count > MOST_MEDIUM && affordable && !self.is_done() && !self.is_padding(&hull) {
            // Last, because work on the peaks nearly always makes these needless.
            solid.try_passes(portfolio::EXTRA);
            self.offer_hull(&hull, &solid.offsets());
        }
        if self.loose && !self.fixed && !self.is_done() && (MOST_TINY..MOST_MEDIUM).contains(&count)
        {
            work -= self.search_hull(&hull, solid, work / 3);
        }
        if self.is_padding(&hull) {
            self.search(work.min(PADDING_WORK), false);
        } else {
            self.search(work, true);
        }
    }

    /// Whether all that is left above the bound is a little padding for alignment. The bound does
    /// not count padding, so a search would spend its budget to save a few bytes.
    fn is_padding(&self, hull: &Hull) -> bool {
        if self.members.len() <= MOST_TINY || self.enough > 0 || self.run.control.is_timed() {
            return false;
        }
        let widest = self.buffers().map(Buffer::alignment).max().unwrap_or(1);
        let unavoidable = if self.loose {
            self.best.bound
        } else {
            hull.layout.peak().max(self.best.bound)
        };
        let padding = (widest - 1)
            .saturating_mul(self.members.len() as u64)
            .min(unavoidable / 20_000);
        self.best.height <= unavoidable + padding
    }

    /// Returns how much of `work` it spent.
    fn solve_peaks(&mut self, hull: &Hull, solid: &mut Solid, work: u64) -> u64 {
        let share = match self.members.len() {
            count if count <= MOST_SMALL => work.min(WORK_PER_SECOND / 20),
            count if count <= MOST_MEDIUM => (work / 3).min(WORK_PER_SECOND),
            _ if self.run.control.is_timed() => work,
            _ => work / 6 * 5,
        };
        let unlimited = self.members.len() > MOST_MEDIUM && self.run.is_open_ended();
        let mut left = if unlimited { u64::MAX } else { share };
        while !self.is_done() && !self.is_padding(hull) && solid.lower(&mut left) {
            self.offer_hull(hull, &solid.offsets());
        }
        if !self.loose && self.buffers().all(|buffer| buffer.alignment() == 1) {
            self.best.bound = self.best.bound.max(solid.bound);
        }
        share.saturating_sub(left)
    }

    /// Solid blocks are searched much faster than gaps and streams. Returns the work spent.
    fn search_hull(&mut self, hull: &Hull, solid: Solid, work: u64) -> u64 {
        let offsets = solid.offsets();
        let start = Best {
            height: hull.layout.height(&offsets),
            offsets,
            bound: solid.bound,
        };
        let (found, spent) = self.run.with_budget(work, |budget| {
            exact::minimize_layout(&hull.layout, start, self.goal(), budget)
        });
        self.offer_hull(hull, &found.offsets);
        spent
    }

    /// With a time limit, the `last` stage may use all the time that is left.
    fn search(&mut self, work: u64, last: bool) {
        if self.is_done() {
            return;
        }
        let (run, enough, bound) = (self.run, self.enough, self.best.bound);
        let start = Best {
            offsets: core::mem::take(&mut self.best.offsets),
            ..self.best
        };
        let work = if last && run.is_open_ended() {
            u64::MAX
        } else {
            work
        };
        let refutes = |best: &Best| (1..best.bound).contains(&enough);
        let refuted = AtomicBool::new(refutes(&start));
        let mut hear = |best: &Best| {
            run.report(best);
            refuted.store(refutes(best), Ordering::Relaxed);
        };
        let stop = || run.control.stopped() || refuted.load(Ordering::Relaxed);
        self.best = exact::with_task(&run.conflicts, self.members, |task| {
            let mut budget = Budget {
                work,
                threads: run.threads(),
                stop: &stop,
            };
            let best = search::minimize(task, start, enough, &mut budget, &mut hear);
            if !refutes(&best) {
                return best;
            }
            run.with_budget(SHORTFALL_WORK, |budget| {
                search::minimize(task, best, 0, budget, &mut hear)
            })
            .0
        });
        if !run.conflicts.is_exact() {
            self.best.bound = bound;
        }
    }
}

/// The most bytes live at once, or the end of the highest buffer that cannot be lower.
fn lower_bound(run: &Run, members: &[usize]) -> u64 {
    let problem = run.conflicts.problem;
    let buffers = members.iter().map(|&index| run.conflicts.buffer(index));
    let live = if members.len() == run.occupants.len() {
        problem.lower_bound()
    } else {
        bound::peak(buffers.clone(), problem.steps().is_none()).map_or(0, |peak| peak.bytes)
    };
    buffers
        .map(|buffer| buffer.offset().unwrap_or(0) + buffer.size())
        .fold(live, u64::max)
}
