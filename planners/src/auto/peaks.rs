//! Improves a large layout by solving its peaks first.
//!
//! Most of a long trace has room to spare. The core is the blocks that cross a section near the
//! peak load: few enough to place well, often exactly. The rest are then fitted around them, and
//! wherever that overflows, the blocks there join the core.

use super::exact;
use crate::heuristics::layout::Layout;
use crate::heuristics::portfolio::{self, Goal, Packing};
use crate::heuristics::priority::Priority;
use crate::heuristics::{occupancy, reweigh};
use crate::search::{Best, Budget, Random, WORK_PER_SECOND};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

/// The work of placing one block by skyline, and by lowest fit.
const SKYLINE_WORK: u64 = WORK_PER_SECOND / 1_500_000;
const LOWEST_FIT_WORK: u64 = WORK_PER_SECOND / 700_000;
/// How far below the peak load a section still belongs to the first core, in thousandths.
const MARGINS: [u64; 8] = [20, 40, 3, 10, 80, 6, 30, 1];
const ROUNDS: usize = 4;
const PASSES: u64 = 12;
/// Larger cores are not searched exactly.
const MOST_SEARCHED: usize = 3_000;

/// One attempt, which depends only on the layout, the goal and its seed.
pub(super) struct Trial<'a> {
    layout: &'a Layout,
    goal: &'a Goal<'a>,
    /// A core that cannot be placed below this height is of no use.
    ceiling: u64,
    random: Random,
    pub best: Packing,
    /// No packing is lower.
    pub bound: u64,
    pub work: u64,
}

impl<'a> Trial<'a> {
    pub fn run(layout: &'a Layout, goal: &'a Goal<'a>, ceiling: u64, seed: u64) -> Self {
        let (bound, best) = (layout.peak(), Packing::none());
        let mut trial = Self {
            layout,
            goal,
            ceiling,
            random: Random(seed),
            best,
            bound,
            work: 0,
        };
        if seed % 3 == 2 {
            trial.best = trial.reweigh(layout);
            trial.flip(&trial.best.clone());
        } else {
            trial.grow_core(MARGINS[(seed - seed / 3) as usize % MARGINS.len()]);
        }
        trial
    }

    fn is_done(&self) -> bool {
        self.best.height <= self.goal.height.max(self.bound) || self.goal.control.stopped()
    }

    fn grow_core(&mut self, margin: u64) {
        let layout = self.layout;
        let least = self.bound - self.bound / 1000 * margin;
        let mut tight: Vec<bool> = layout.loads.iter().map(|&load| load >= least).collect();
        let mut priority = None;
        for _ in 0..ROUNDS {
            let core = crossing(layout, &tight);
            let (core_layout, rows) = Layout::sorted(core.iter().map(|&index| {
                let block = &layout.blocks[index];
                (
                    block.lower.into(),
                    block.upper.into(),
                    block.size,
                    block.alignment,
                )
            }));
            let solved = self.solve(&core_layout);
            if solved.height >= self.ceiling.min(self.best.height) {
                return;
            }
            let settled: Vec<_> = rows
                .iter()
                .map(|&row| core[row as usize])
                .zip(solved.offsets)
                .collect();
            let choices = [
                Priority::LargestLong,
                Priority::LargestLate,
                Priority::LargestEarly,
            ];
            let priority = *priority.get_or_insert_with(|| choices[self.random.below(3)]);
            let Some(whole) = self.lowest_fit(&settled, &priority.order(layout)) else {
                return;
            };
            let enough = solved.height.max(self.goal.height);
            for (block, offset) in layout.blocks.iter().zip(&whole.offsets) {
                if offset + block.size > enough {
                    tight[layout.heaviest_in(block)] = true;
                }
            }
            self.best.keep_lower(whole.clone());
            self.flip(&whole);
            if self.is_done() || self.best.height <= enough {
                return;
            }
        }
    }

    fn reweigh(&mut self, layout: &Layout) -> Packing {
        let (packing, passes) = reweigh::run(layout, PASSES, &mut self.random, self.goal);
        self.work += passes * SKYLINE_WORK * layout.blocks.len() as u64;
        packing
    }

    fn solve(&mut self, core: &Layout) -> Packing {
        let blocks = core.blocks.len() as u64;
        self.work += 6 * SKYLINE_WORK * blocks + SKYLINE_WORK / 4 * self.layout.blocks.len() as u64;
        let mut best = portfolio::best(core, portfolio::MAIN, Packing::none(), self.goal);
        if best.height > self.goal.height {
            best.keep_lower(self.reweigh(core));
        }
        if best.height <= self.goal.height || core.blocks.len() > MOST_SEARCHED {
            return best;
        }
        // As much as a few passes over the whole layout.
        let allowance = 4 * LOWEST_FIT_WORK * self.layout.blocks.len() as u64;
        let mut budget = Budget {
            work: allowance,
            threads: 1,
            stop: &|| self.goal.control.stopped(),
        };
        let start = Best {
            offsets: best.offsets,
            height: best.height,
            bound: self.bound,
        };
        let found = exact::minimize_layout(core, start, self.goal.height, &mut budget);
        self.work += allowance - budget.work;
        self.bound = found.bound;
        Packing {
            offsets: found.offsets,
            height: found.height,
        }
    }

    fn lowest_fit(&mut self, settled: &[(usize, u64)], order: &[u32]) -> Option<Packing> {
        let (offsets, work) = occupancy::place(self.layout, settled, order, u64::MAX);
        self.work += LOWEST_FIT_WORK * order.len() as u64 + 2 * work;
        Some(Packing::new(self.layout, offsets?))
    }

    /// Places the blocks again from the top of `packing` down, which closes some of its holes.
    fn flip(&mut self, packing: &Packing) {
        if self.is_done() {
            return;
        }
        let top = |&index: &u32| {
            packing.offsets[index as usize] + self.layout.blocks[index as usize].size
        };
        let mut order: Vec<u32> = (0..packing.offsets.len() as u32).collect();
        order.sort_by_cached_key(|index| Reverse(top(index)));
        if let Some(flipped) = self.lowest_fit(&[], &order) {
            self.best.keep_lower(flipped);
        }
    }
}

/// The blocks that cross a chosen section.
fn crossing(layout: &Layout, chosen: &[bool]) -> Vec<usize> {
    let mut before = vec![0; chosen.len() + 1];
    for (section, &chosen) in chosen.iter().enumerate() {
        before[section + 1] = before[section] + u32::from(chosen);
    }
    let crosses = |&index: &usize| {
        let span = layout.blocks[index].span();
        before[span.start] < before[span.end]
    };
    (0..layout.blocks.len()).filter(crosses).collect()
}
