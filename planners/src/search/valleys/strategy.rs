//! The order in which one attempt tries things. No one order suits every problem, so each attempt
//! draws its own, and all of them lean towards where recent attempts failed.

use super::outline::Outline;
use super::part::Part;
use super::survey::Valley;
use crate::search::numbers::Random;
use alloc::{vec, vec::Vec};

pub(super) struct Strategy {
    mode: usize,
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
            mode: 0,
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
        self.failures.iter_mut().for_each(|count| *count *= 0.7f32);
        let pick = |random: &mut Random, mask: f32| loop {
            let k = random.below(8);
            if (mask as u32) >> k & 1 == 1 {
                break k;
            }
        };
        self.mode = pick(random, 115.0f32);
        let order = pick(random, 73.0f32);
        self.level_bonus = [1.0f32, 8.0f32][random.below(2)];
        let most_stranded = self.stranded.iter().copied().fold(1.0, f32::max);
        for (index, block) in part.blocks.iter().enumerate() {
            let (span, size) = (block.sections().len() as f32, block.size as f32);
            let urgency = 1.0 + 2.0f32 * self.stranded[index] / most_stranded;
            self.stranded[index] *= 0.8f32;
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
                    0 => span,
                    1 => span * size,
                    3 => {
                        outline.work += span as u64;
                        self.failures[block.sections()].iter().sum::<f32>() + 0.01 * span
                    }
                    5 => size,
                    6 => span * span * size,
                    _ => 1.0,
                };
                score * urgency * (1.0 + 0.2f32 * random.fraction())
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
        match self.mode {
            0 => options / weight,
            1 => options * slack / weight,
            4 => options * (height as f32 / capacity + 0.05) / weight,
            5 => options * slack,
            _ => height as f32 + options / weight * 0.001,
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
            true if wall == valley.height + block.size => 2.0f32 * self.level_bonus,
            true => 2.0f32,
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
