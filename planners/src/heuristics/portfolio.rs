//! Runs several heuristics and keeps the best.

use super::layout::{Layout, Offsets};
use super::priority::Priority::{self, *};
use super::{Limit, lowest_fit, skyline, waiting::Lifetimes};
use crate::control::{self, Control};
use crate::search::WORK_PER_SECOND;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pass {
    Skyline(Priority),
    LowestFit(Priority),
}
use Pass::{LowestFit, Skyline};

pub(crate) const SKYLINES: &[Pass] = &[
    Skyline(HeaviestArea),
    Skyline(EarliestStart),
    Skyline(Area),
    Skyline(Longest),
    Skyline(LatestEnd),
    Skyline(Heaviest),
    Skyline(LargestLate),
    Skyline(LargestEarly),
];

/// The passes that win most often.
pub(crate) const MAIN: &[Pass] = &[
    Skyline(HeaviestArea),
    Skyline(EarliestStart),
    Skyline(Area),
    Skyline(Longest),
    LowestFit(LargestLate),
    LowestFit(LargestEarly),
];

/// For the largest layouts: the main skylines, and the lowest fit that suits random lifetimes best.
pub(crate) const MAIN_SKYLINES: &[Pass] = MAIN.split_at(4).0;
pub(crate) const LAST_RESORT: &[Pass] = &[LowestFit(Heaviest)];

/// The passes that win now and then.
pub(crate) const EXTRA: &[Pass] = &[
    Skyline(LatestEnd),
    Skyline(Heaviest),
    Skyline(LargestLate),
    Skyline(LargestEarly),
    LowestFit(Heaviest),
    LowestFit(LargestLong),
    LowestFit(Area),
    LowestFit(Longest),
    LowestFit(EarliestStart),
];

/// The work of placing one block by skyline, and of one range that lowest fit looks at.
pub(crate) const BLOCK_WORK: u64 = WORK_PER_SECOND / 1_500_000;
pub(crate) const RANGE_WORK: u64 = WORK_PER_SECOND / 80_000_000;

/// The work of `count` passes over `layout`.
pub(crate) fn passes_work(layout: &Layout, count: usize) -> u64 {
    BLOCK_WORK * count as u64 * layout.blocks.len() as u64
}

/// Below this many blocks, a pass is over before a thread starts.
const LEAST_FOR_THREADS: usize = 2_000;
/// Passes running at once hold this many blocks at most, which bounds memory on any machine.
const MOST_IN_FLIGHT: usize = 2_000_000;

/// Offsets for a layout's blocks.
#[derive(Clone, Debug)]
pub(crate) struct Packing {
    pub offsets: Offsets,
    pub height: u64,
}

/// When to stop: at this height, or when `control` says so.
pub(crate) struct Goal<'a> {
    pub height: u64,
    pub control: Control<'a>,
}

impl Packing {
    pub fn new(layout: &Layout, offsets: Offsets) -> Self {
        Self {
            height: layout.height(&offsets),
            offsets,
        }
    }

    /// Higher than any real packing.
    pub fn none() -> Self {
        Self {
            offsets: Offsets::default(),
            height: u64::MAX,
        }
    }

    /// Becomes `other` if that is lower, and tells whether it was.
    pub fn keep_lower(&mut self, other: Self) -> bool {
        let lower = other.height < self.height;
        if lower {
            *self = other;
        }
        lower
    }

    /// The heaviest section under a topmost block.
    pub fn tightest_section(&self, layout: &Layout) -> usize {
        let mut placed = layout.blocks.iter().zip(self.offsets.iter());
        let topmost = placed.find(|(block, offset)| *offset + block.size == self.height);
        topmost.map_or(0, |(block, _)| layout.heaviest_in(block))
    }
}

/// How many passes over `layout` to run at once.
pub(crate) fn threads_for(layout: &Layout, control: Control) -> usize {
    match layout.blocks.len() {
        ..LEAST_FOR_THREADS => 1,
        blocks => control.threads().min(MOST_IN_FLIGHT / blocks).max(1),
    }
}

/// The first of `best` and the `passes` to meet the goal, or else the first of the lowest. That is
/// the same on any number of threads. A skyline always gives a packing; lowest fit may give up.
pub(crate) fn best(layout: &Layout, passes: &[Pass], mut best: Packing, goal: &Goal) -> Packing {
    let done = |best: &Packing| {
        best.height < u64::MAX && (best.height <= goal.height || goal.control.stopped())
    };
    if done(&best) {
        return best;
    }
    let threads = threads_for(layout, goal.control);
    // Only skylines need the index, and lowest fit needs the room.
    let has_skyline = passes.iter().any(|pass| matches!(pass, Skyline(_)));
    let lifetimes = has_skyline.then(|| Lifetimes::new(layout));
    let run = |pass: Pass, limit: Limit| match pass {
        Skyline(priority) => {
            skyline::place(layout, lifetimes.as_ref()?, &priority.order(layout), limit)
        }
        LowestFit(priority) => {
            let fitted = lowest_fit::place(layout, &[], &priority.order(layout), limit, 0);
            fitted.complete.then_some(fitted.offsets)
        }
    };
    for wave in passes.chunks(threads) {
        // Some pass that has met the goal. Those after it no longer count, so they end at once.
        let winner = AtomicUsize::new(usize::MAX);
        let pack = |at: usize| {
            let is_first_plan = at == 0 && best.height == u64::MAX;
            let halt = || winner.load(Relaxed) < at || (!is_first_plan && goal.control.stopped());
            let packing = Packing::new(layout, run(wave[at], Limit::new(best.height - 1, &halt))?);
            if packing.height <= goal.height && at < winner.load(Relaxed) {
                winner.store(at, Relaxed);
            }
            Some(packing)
        };
        for packing in control::map(threads, wave.len(), pack)
            .into_iter()
            .flatten()
        {
            if best.height > goal.height || best.height == u64::MAX {
                best.keep_lower(packing);
            }
        }
        if done(&best) {
            break;
        }
    }
    best
}

/// Orders for lowest fit around fixed offsets, gaps and concurrent steps.
pub(crate) const CONSTRAINED: [Priority; 6] = [
    LargestEarly,
    EarliestStart,
    LargestLate,
    Heaviest,
    Area,
    Longest,
];
