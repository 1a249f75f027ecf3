//! Runs several heuristics and keeps the best.

use super::priority::Priority::{self, *};
use super::{layout::Layout, occupancy, skyline, waiting::Lifetimes};
use crate::control::{self, Control};
use alloc::vec::Vec;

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

/// Below this many blocks, a pass is over before a thread starts.
const LEAST_FOR_THREADS: usize = 2_000;
/// Passes running at once hold this many blocks at most, which bounds memory on any machine.
const MOST_IN_FLIGHT: usize = 2_000_000;
/// Above this many blocks, lowest fit takes too much time and memory.
const MOST_FOR_LOWEST_FIT: usize = 300_000;
/// Lowest fit is quadratic on deeply nested lifetimes; it gives up past this work per block.
const LOWEST_FIT_WORK: u64 = 1_000;

/// Offsets for a layout's blocks.
#[derive(Clone, Debug)]
pub(crate) struct Packing {
    pub offsets: Vec<u64>,
    pub height: u64,
}

/// When to stop: at this height, or when `control` says so.
pub(crate) struct Goal<'a> {
    pub height: u64,
    pub control: Control<'a>,
}

impl Goal<'_> {
    pub fn threads_for(&self, layout: &Layout) -> usize {
        match layout.blocks.len() {
            ..LEAST_FOR_THREADS => 1,
            blocks => self.control.threads().min(MOST_IN_FLIGHT / blocks).max(1),
        }
    }
}

/// The first of `incumbent` and the `passes` to meet the goal, or else the first of the lowest.
/// That is the same on any number of threads. Without an incumbent, a skyline must come first.
pub(crate) fn best(
    layout: &Layout,
    passes: &[Pass],
    incumbent: Option<Packing>,
    goal: &Goal,
) -> Packing {
    let mut best = incumbent.unwrap_or(Packing {
        offsets: Vec::new(),
        height: u64::MAX,
    });
    let done = |best: &Packing| {
        best.height < u64::MAX && (best.height <= goal.height || goal.control.stopped())
    };
    if done(&best) {
        return best;
    }
    let (lifetimes, threads, blocks) = (
        Lifetimes::new(&layout.blocks),
        goal.threads_for(layout),
        layout.blocks.len(),
    );
    let run = |pass: Pass, limit: u64| match pass {
        Skyline(priority) => skyline::place(layout, &lifetimes, &priority.order(layout), limit),
        LowestFit(_) if blocks > MOST_FOR_LOWEST_FIT => None,
        LowestFit(priority) => occupancy::place(
            layout,
            &priority.order(layout),
            limit,
            LOWEST_FIT_WORK * blocks as u64,
        ),
    };
    for wave in passes.chunks(threads) {
        let limit = best.height - 1;
        for offsets in control::map(threads, wave.len(), |at| run(wave[at], limit))
            .into_iter()
            .flatten()
        {
            let height = layout.height(&offsets);
            if height < best.height && !done(&best) {
                best = Packing { offsets, height };
            }
        }
        if done(&best) {
            break;
        }
    }
    best
}

/// Orders for lowest fit around fixed offsets, gaps and concurrent steps.
pub(crate) const CONSTRAINED: [Priority; 5] = [LargestLate, LargestEarly, Heaviest, Area, Longest];
