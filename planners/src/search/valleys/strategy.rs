//! The order in which one attempt tries things. No one order suits every problem, so each attempt
//! draws its own, and all of them lean towards where recent attempts failed.

use super::outline::Outline;
use super::part::Part;
use super::survey::Valley;
use crate::search::numbers::Random;
use alloc::{vec, vec::Vec};

/// What is left of each failure count after an attempt.
const MEMORY: f32 = 0.75;

/// The most by which chance raises a priority.
const NOISE: f32 = 0.2;

/// The factor for each end of a block that touches a wall of its valley.
const FLUSH_BONUS: f32 = 2.0;

/// Which section to branch on. All but `Tight` favour those with recent failures.
#[derive(Clone, Copy)]
enum Focus {
    FewOptions,
    FewOptionsAndTight,
    FewOptionsAndLow,
    Tight,
    Lowest,
}

const FOCI: [Focus; 5] = [
    Focus::FewOptions,
    Focus::FewOptionsAndTight,
    Focus::FewOptionsAndLow,
    Focus::Tight,
    Focus::Lowest,
];

/// Which block to try first.
#[derive(Clone, Copy)]
enum Order {
    Longest,
    LongAndLarge,
    AmongMostFailures,
}

const ORDERS: [Order; 3] = [
    Order::Longest,
    Order::LongAndLarge,
    Order::AmongMostFailures,
];

pub(super) struct Strategy {
    focus: Focus,
    /// Of two blocks that could lie at a height, the one with more goes first.
    pub priority: Vec<f32>,
    /// The factor for a block whose top is level with the wall that it touches.
    level_bonus: f32,
    hinted: bool,
    /// Recent failures in each section.
    failures: Vec<f32>,
    /// Recent failures in which each block had been left too high.
    stranded: Vec<f32>,
}

impl Strategy {
    pub fn new(part: &Part) -> Self {
        let blocks = part.blocks.len();
        Self {
            focus: Focus::Lowest,
            priority: vec![0.0; blocks],
            level_bonus: 1.0,
            hinted: false,
            failures: vec![0.0; part.sections],
            stranded: vec![0.0; blocks],
        }
    }

    /// Draws the next attempt's orders. With `hinted`, a block at its hint goes first.
    pub fn redraw(&mut self, outline: &mut Outline, hinted: bool, random: &mut Random) {
        let part = outline.part;
        self.hinted = hinted;
        self.failures.iter_mut().for_each(|count| *count *= MEMORY);
        self.focus = FOCI[random.below(FOCI.len())];
        let order = ORDERS[random.below(ORDERS.len())];
        self.level_bonus = [1.0, 8.0][random.below(2)];
        let most_stranded = self.stranded.iter().copied().fold(1.0, f32::max);
        for (index, block) in part.blocks.iter().enumerate() {
            let (span, size) = (block.sections().len() as f32, block.size as f32);
            let urgency = 1.0 + 2.0 * self.stranded[index] / most_stranded;
            self.stranded[index] *= MEMORY;
            outline.work += 12;
            self.priority[index] = if !outline.is_unplaced(index) {
                // Nothing may be refused for belonging beneath the foundation.
                f32::INFINITY
            } else if index > 0
                && part.blocks[index - 1].interchangeable(block)
                && outline.is_unplaced(index - 1)
            {
                self.priority[index - 1]
            } else {
                let score = match order {
                    Order::Longest => span,
                    Order::LongAndLarge => span * span * size,
                    Order::AmongMostFailures => {
                        outline.work += span as u64;
                        self.failures[block.sections()].iter().sum::<f32>() + 0.01 * span
                    }
                };
                score * urgency * (1.0 + NOISE * random.fraction())
            };
        }
    }

    pub fn learn(&mut self, outline: &mut Outline, section: usize) {
        self.failures[section] += 1.0;
        let height = outline.level[section].height();
        outline.work +=
            outline
                .part
                .overlapping(&outline.unplaced, section..section + 1, |index| {
                    self.stranded[index] += f32::from(outline.floor[index].height() > height);
                });
    }

    /// The section of least cost is branched on first.
    pub fn cost(&self, outline: &Outline, section: usize, options: i32) -> f32 {
        if options == 1 {
            return -1.0;
        }
        let (options, capacity) = (options as f32, outline.capacity as f32);
        let height = outline.level[section].height();
        let slack = (outline.room[section] - height) as f32 / capacity + 0.01;
        let weight = self.failures[section] + 1.0;
        match self.focus {
            Focus::FewOptions => options / weight,
            Focus::FewOptionsAndTight => options * slack / weight,
            Focus::FewOptionsAndLow => options * (height as f32 / capacity + 0.05) / weight,
            Focus::Tight => options * slack,
            Focus::Lowest => height as f32 + options / weight * 0.001,
        }
    }

    /// The block of highest score is tried first.
    pub fn score(&self, part: &Part, valley: &Valley, index: usize) -> f32 {
        let block = &part.blocks[index];
        if self.hinted && block.hint == Some(valley.height) {
            return f32::INFINITY;
        }
        let flush = [
            block.start as usize == valley.sections.start,
            block.end as usize == valley.sections.end,
        ];
        let bonus = |(flush, wall): (bool, i64)| match flush {
            true if wall == valley.height + block.size => FLUSH_BONUS * self.level_bonus,
            true => FLUSH_BONUS,
            false => 1.0,
        };
        self.priority[index]
            * flush
                .into_iter()
                .zip(valley.walls)
                .map(bonus)
                .product::<f32>()
    }
}
