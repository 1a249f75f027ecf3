//! Improves a large layout by solving its peaks first.
//!
//! Most of a long trace has room to spare. The core is the blocks that cross a section near the
//! peak load: few enough to place well, often exactly. The rest are then fitted around them, and
//! wherever that overflows, the blocks there join the core.

use super::exact;
use crate::control::Control;
use crate::heuristics::layout::{Block, Layout, Shape};
use crate::heuristics::lowest_fit::{self, Fitted, UNPLACED};
use crate::heuristics::portfolio::{self, BLOCK_WORK, Goal, Packing, RANGE_WORK, passes_work};
use crate::heuristics::priority::Priority;
use crate::heuristics::{Limit, reweigh};
use crate::index::BlockId;
use crate::search::{Budget, Random, WORK_PER_SECOND};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

/// How far below the peak load a section still belongs to the first core, in thousandths.
const MARGINS: [u64; 8] = [20, 40, 3, 10, 80, 6, 30, 1];
/// The orders in which the rest may be fitted around a core.
const FILLS: [Priority; 3] = [
    Priority::LargestLong,
    Priority::LargestLate,
    Priority::LargestEarly,
];
/// How often a core may grow.
const ROUNDS: usize = 10;
/// Reweighing passes from one start.
const PASSES: u64 = 12;
/// Unless a clock limits it, one attempt ends after about this much work.
const MOST_WORK: u64 = WORK_PER_SECOND * 3 / 2;
/// Larger cores are not searched exactly.
const MOST_SEARCHED: usize = 3_000;

/// The order that suits `layout` best with no core, and the work it took to find.
pub(super) fn best_fill(layout: &Layout, control: Control) -> (Vec<BlockId>, u64) {
    let (mut best, mut limit, mut work) = (Vec::new(), u64::MAX, 0);
    for priority in FILLS.into_iter().take_while(|_| !control.stopped()) {
        let order = priority.order(layout);
        // The largest blocks decide it.
        let (largest, halt) = (&order[..order.len().div_ceil(4)], || control.stopped());
        let fitted = lowest_fit::place(layout, &[], largest, Limit::new(limit, &halt), 0);
        work += RANGE_WORK * fitted.work + BLOCK_WORK / 2 * order.len() as u64;
        if fitted.complete {
            limit = placed(layout, &fitted)
                .map(|(_, top)| top - 1)
                .max()
                .unwrap_or(0);
        }
        if fitted.complete || best.is_empty() {
            best = order;
        }
    }
    (best, work)
}

/// One attempt, which depends only on what it is given.
pub(super) struct Trial<'a> {
    layout: &'a Layout,
    goal: &'a Goal<'a>,
    random: Random,
    /// Has no offsets until the attempt beats the height it was given.
    pub best: Packing,
    /// No packing is lower.
    pub bound: u64,
    pub work: u64,
}

impl<'a> Trial<'a> {
    /// Tries to end below `height`.
    pub fn run(
        layout: &'a Layout,
        fill: &[BlockId],
        goal: &'a Goal<'a>,
        height: u64,
        seed: u64,
    ) -> Self {
        let (bound, best) = (
            layout.peak(),
            Packing {
                height,
                ..Packing::none()
            },
        );
        let mut trial = Self {
            layout,
            goal,
            random: Random(seed),
            best,
            bound,
            work: 0,
        };
        let margin = MARGINS[(seed - seed / 6) as usize % MARGINS.len()];
        match seed % 6 {
            // Where nearly every section is a peak, there is no core to speak of.
            5 => {
                let whole = trial.reweigh(layout);
                if whole.height < u64::MAX {
                    trial.offer(whole);
                }
            }
            3 => trial.grow_core(margin, &FILLS[(seed / 6 % 3) as usize].order(layout)),
            _ => trial.grow_core(margin, fill),
        }
        trial
    }

    fn work_left(&self) -> u64 {
        if self.goal.control.is_timed() {
            u64::MAX
        } else {
            MOST_WORK.saturating_sub(self.work)
        }
    }

    fn is_done(&self) -> bool {
        self.best.height <= self.goal.height.max(self.bound)
            || self.work_left() == 0
            || self.goal.control.stopped()
    }

    fn grow_core(&mut self, margin: u64, fill: &[BlockId]) {
        let layout = self.layout;
        let least = self.bound - self.bound / 1000 * margin;
        let mut tight: Vec<bool> = layout.loads.iter().map(|&load| load >= least).collect();
        for round in 0..ROUNDS {
            let core = crossing(layout, &tight);
            if core_work(core.len()) > self.work_left() {
                self.work += core_work(core.len()) / 64;
                return;
            }
            let (core_layout, origins) = Layout::sorted(&core, |id| {
                let block = &layout.blocks[id];
                Shape {
                    steps: (block.lower.into(), block.upper.into()),
                    size: block.size,
                    alignment: block.alignment,
                }
            });
            let solved = self.solve(&core_layout);
            if solved.height >= self.best.height || self.goal.control.stopped() {
                return;
            }
            let settled = Vec::from_iter(origins.iter().copied().zip(solved.offsets.into_vec()));
            let fitted = self.lowest_fit(&settled, fill, round * round);
            let (enough, mut grew) = (solved.height.max(self.goal.height), false);
            let mut above: Vec<_> = placed(layout, &fitted)
                .filter(|&(_, top)| top > enough)
                .collect();
            above.sort_by_key(|&(_, top)| Reverse(top));
            for (block, _) in above.into_iter().take(4 << round) {
                grew |= !core::mem::replace(&mut tight[layout.heaviest_in(block)], true);
            }
            if fitted.complete {
                self.offer(Packing::new(layout, fitted.offsets));
            }
            if !grew || self.is_done() || self.best.height <= enough {
                return;
            }
        }
    }

    fn reweigh(&mut self, layout: &Layout) -> Packing {
        let pass = passes_work(layout, 1);
        let most = (self.work_left() / pass).clamp(1, PASSES);
        let (packing, passes) = reweigh::run(layout, most, &mut self.random, self.goal);
        self.work += passes * pass;
        packing
    }

    fn solve(&mut self, core: &Layout) -> Packing {
        let whole_pass = passes_work(self.layout, 1);
        self.work += core_work(core.blocks.len()) + whole_pass / 8;
        let mut best = portfolio::best(core, portfolio::MAIN, Packing::none(), self.goal);
        if best.height > self.goal.height {
            best.keep_lower(self.reweigh(core));
        }
        if best.height <= self.goal.height || core.blocks.len() > MOST_SEARCHED {
            return best;
        }
        let allowance = (whole_pass << self.random.below(3)).min(WORK_PER_SECOND / 5);
        let mut budget = Budget {
            work: allowance,
            threads: 1,
            stop: &|| self.goal.control.stopped(),
        };
        // What the core cannot fit in, the whole cannot either.
        (best, self.bound) =
            exact::minimize_layout(core, best, self.bound, self.goal.height, &mut budget);
        self.work += allowance - budget.work;
        best
    }

    /// Gives up once more than `excused` blocks end too high to beat the best packing.
    fn lowest_fit(
        &mut self,
        settled: &[(BlockId, u64)],
        order: &[BlockId],
        excused: usize,
    ) -> Fitted {
        let halt = || self.goal.control.stopped();
        let limit = Limit::new(self.best.height - 1, &halt);
        let fitted = lowest_fit::place(self.layout, settled, order, limit, excused);
        self.work +=
            RANGE_WORK * fitted.work + BLOCK_WORK * (settled.len() + order.len() / 8) as u64;
        fitted
    }

    /// Also places the blocks again from the top of `packing` down, which closes some of its holes.
    fn offer(&mut self, packing: Packing) {
        let blocks = &self.layout.blocks;
        let order = blocks.order_by(|id, block| Reverse(packing.offsets[id] + block.size));
        self.best.keep_lower(packing);
        if !self.is_done() {
            let flipped = self.lowest_fit(&[], &order, 0);
            if flipped.complete {
                self.best
                    .keep_lower(Packing::new(self.layout, flipped.offsets));
            }
        }
    }
}

/// The work of the main heuristics on a core.
fn core_work(blocks: usize) -> u64 {
    8 * BLOCK_WORK * blocks as u64
}

/// The blocks that were placed, and where each ends.
fn placed<'a>(layout: &'a Layout, fitted: &'a Fitted) -> impl Iterator<Item = (&'a Block, u64)> {
    let blocks = layout
        .blocks
        .iter()
        .zip(fitted.offsets.iter())
        .filter(|entry| *entry.1 != UNPLACED);
    blocks.map(|(block, offset)| (block, offset + block.size))
}

/// The blocks that cross a chosen section.
fn crossing(layout: &Layout, chosen: &[bool]) -> Vec<BlockId> {
    let mut before = vec![0; chosen.len() + 1];
    for (section, &chosen) in chosen.iter().enumerate() {
        before[section + 1] = before[section] + u32::from(chosen);
    }
    let crosses = |&index: &BlockId| {
        let span = layout.blocks[index].span();
        before[span.start] < before[span.end]
    };
    layout.blocks.ids().filter(crosses).collect()
}
