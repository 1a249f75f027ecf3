//! The smallest arena for some buffers in one memory: the state that the `stages` work on.

use super::Run;
use super::solid::Solid;
use super::stages;
use crate::conflicts::{AllOffsets, Group};
use crate::control::Control;
use crate::heuristics::Limit;
use crate::heuristics::layout::Offsets;
use crate::heuristics::portfolio::{self, Packing};
use crate::index::{BlockId, BufferId};
use crate::space::Space;
use crate::{Buffer, MAX_TOTAL_BYTES, bound};
use alloc::boxed::Box;

/// What to solve, and how hard to try.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub buffers: &'a [BufferId],
    /// The search ends at this height, even if it is above the bound; zero if there is none.
    pub enough: u64,
    /// Zero for heuristics only.
    pub work: u64,
    /// Whether the buffers have valid offsets already, which are kept unless bettered.
    pub placed: bool,
}

impl<'a> Request<'a> {
    pub fn heuristics(buffers: &'a [BufferId]) -> Self {
        Self {
            buffers,
            enough: 0,
            work: 0,
            placed: false,
        }
    }
}

/// How high some buffers end.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub height: u64,
    /// No plan for them is lower.
    pub bound: u64,
    /// How much of the request's work that took.
    pub spent: u64,
}

/// Gives the buffers `offsets` as low as could be found.
pub(super) fn solve(run: &Run, request: Request, offsets: &mut AllOffsets) -> Reach {
    let mut single = Single::new(run, request.buffers);
    (single.enough, single.work) = (request.enough.min(MAX_TOTAL_BYTES), request.work);
    if request.placed {
        single.offer(single.group.gather(offsets));
    }
    stages::run(&mut single);
    single.group.scatter(&single.best.offsets, offsets);
    Reach {
        height: single.best.height,
        bound: single.bound,
        spent: request.work.saturating_sub(single.work),
    }
}

pub(super) struct Single<'a> {
    pub run: &'a Run<'a>,
    /// The run's, perhaps with less time.
    pub control: Control<'a>,
    pub group: Group<'a>,
    /// Valid under every constraint, or else [`Packing::none`].
    pub best: Packing,
    /// No plan is lower. It is never below the end of a fixed buffer, or any buffer's size.
    pub bound: u64,
    pub enough: u64,
    /// What is left for searching.
    pub work: u64,
    /// What the replays have cost.
    pub replayed: u64,
    /// Whether a heuristic has made a plan. Until then, nothing stops the work: a plan that was
    /// given or hinted may reuse no bytes at all.
    pub packed: bool,
    /// The hull's packing, once a stage has needed it.
    pub solid: Option<Solid>,
    /// The heavy members on their own, once they have been packed.
    pub heavy: Option<Box<Single<'a>>>,
    /// Whether these are the heavy members of a larger group.
    pub is_nested: bool,
}

impl<'a> Single<'a> {
    pub fn new(run: &'a Run<'a>, buffers: &[BufferId]) -> Self {
        let group = Group::new(run.conflicts, buffers);
        let problem = run.conflicts.problem;
        let at_once = if buffers.len() == run.occupants.len() {
            problem.lower_bound()
        } else {
            bound::peak(problem, buffers.iter().copied()).map_or(0, |peak| peak.bytes)
        };
        let least_end = |buffer: &Buffer| buffer.offset().unwrap_or(0) + buffer.size();
        Self {
            run,
            control: run.control,
            best: Packing::none(),
            bound: group.buffers().map(least_end).fold(at_once, u64::max),
            group,
            enough: 0,
            work: 0,
            replayed: 0,
            packed: false,
            solid: None,
            heavy: None,
            is_nested: false,
        }
    }

    pub fn count(&self) -> usize {
        self.group.members.len()
    }

    /// The height at which searching ends. Heuristics aim at the bound whatever this is.
    pub fn goal(&self) -> u64 {
        self.enough.max(self.bound)
    }

    /// Whether heuristics should go on.
    pub fn wants_heuristics(&self) -> bool {
        self.best.height > self.bound && !(self.packed && self.control.stopped())
    }

    /// Whether searching should go on.
    pub fn wants_search(&self) -> bool {
        self.best.height > self.goal() && self.work > 0 && !self.control.stopped()
    }

    /// Whether the plan is above the bound by more than this share of it.
    pub fn gap_exceeds(&self, share: u64) -> bool {
        self.best.height - self.bound > self.bound / share
    }

    /// Whether a stage with no successor may run until the time is up.
    pub fn is_open_ended(&self) -> bool {
        self.control.is_timed() && self.run.has_one_memory()
    }

    /// Whether all that is left above the bound is a little padding for alignment. The bound does
    /// not count padding, so a search would spend its budget to save a few bytes.
    pub fn is_padding(&self) -> bool {
        if self.count() <= stages::TINY || self.enough > 0 || self.control.is_timed() {
            return false;
        }
        let widest = self.group.buffers().map(Buffer::alignment).max();
        let unavoidable = match self.group.loose {
            true => self.bound,
            false => self.group.hull.peak().max(self.bound),
        };
        let padding = (widest.unwrap_or(1) - 1).saturating_mul(self.count() as u64);
        self.best.height <= unavoidable + padding.min(unavoidable / 20_000)
    }

    /// Keeps valid `offsets` if they are lower than the best, and tells whether they were.
    pub fn offer(&mut self, offsets: Offsets) -> bool {
        debug_assert_eq!(offsets.len(), self.count());
        let height = self.group.conflicts.height(&self.group.members, &offsets);
        debug_assert!(height >= self.bound, "a plan is below a bound");
        let lower = self.best.keep_lower(Packing { offsets, height });
        if lower && !self.is_nested {
            self.run.report(height, self.bound);
        }
        lower
    }

    /// Places the `settled` members where they are and the rest in `order`, by lowest fit under the
    /// real constraints. `None` if one would end above `most`, or if the work is to stop.
    pub fn replay(
        &mut self,
        settled: &[(BlockId, u64)],
        order: &[BlockId],
        most: u64,
    ) -> Option<Offsets> {
        let mut space = Space::new(self.group.conflicts, &self.group.members);
        for &(member, offset) in settled {
            space.occupy(member, offset);
        }
        let halt = || self.packed && self.control.stopped();
        let offsets = space.fill(order, Limit::new(most, &halt));
        let work = portfolio::passes_work(&self.group.hull, 1) + portfolio::RANGE_WORK * space.work;
        self.replayed += work;
        if !self.group.is_plain() {
            self.work = self.work.saturating_sub(work);
        }
        offsets
    }

    pub fn offer_replay(&mut self, settled: &[(BlockId, u64)], order: &[BlockId]) {
        if let Some(offsets) = self.replay(settled, order, self.best.height - 1) {
            self.offer(offsets);
        }
        self.packed = true;
    }

    /// Offers a packing of the hull. Where the members differ from it, they are also placed again
    /// from its bottom up, which puts none higher unless a fixed one is in the way.
    pub fn offer_hull(&mut self, offsets: Offsets) {
        let order = (!self.group.is_plain()).then(|| offsets.order_by(|_, &offset| offset));
        if !self.group.fixed {
            self.offer(offsets);
            // The hull of streams that seldom meet reuses next to nothing.
            self.packed |= !self.group.loose || !self.gap_exceeds(10);
        }
        if let Some(order) = order.filter(|_| self.wants_heuristics()) {
            self.offer_replay(&[], &order);
        }
    }

    /// Lets `improve` work on the hull's packing, which starts from the main heuristics.
    pub fn with_solid<T>(&mut self, improve: impl FnOnce(&mut Self, &mut Solid) -> T) -> T {
        let mut solid = (self.solid.take())
            .unwrap_or_else(|| Solid::new(&self.group.hull, self.bound, self.control));
        let result = improve(self, &mut solid);
        self.solid = Some(solid);
        result
    }
}
