//! Depth-first search with backjumping, restarted under changing strategies.

use super::outline::{Blame, Failure, Level, Outline};
use super::part::Part;
use super::survey::{Move, Steering, Survey, Valley, hole_could_be_filled};
use crate::search::engine::{Engine, Verdict};
use crate::search::numbers::{Random, luby};
use alloc::{vec, vec::Vec};

/// A choice with moves left to try.
struct Choice {
    /// Where its moves begin in `Descent::moves`; the last one is tried first.
    moves: usize,
    blame: Blame,
}

pub(super) struct Descent<'a> {
    outline: Outline<'a>,
    survey: Survey,
    choices: Vec<Choice>,
    moves: Vec<(f32, Move)>,
    /// Recent failures per section, in multiples of a growing `bump`.
    failures: Vec<f32>,
    bump: f32,
    priority: Vec<f32>,
    random: Random,
    restarts: u64,
    failures_left: u64,
    mode: usize,
    flush: f32,
    follow: bool,
    saved: Vec<i64>,
    capacity: u64,
}

impl<'a> Descent<'a> {
    pub fn new(part: &'a Part, seed: u64) -> Self {
        Self {
            outline: Outline::new(part),
            survey: Survey::new(part.blocks.len(), part.sections),
            choices: Vec::new(),
            moves: Vec::new(),
            failures: vec![0.0; part.sections],
            bump: 1.0,
            priority: vec![0.0; part.blocks.len()],
            random: Random(seed),
            restarts: 0,
            failures_left: 0,
            mode: 0,
            flush: 2.0,
            follow: false,
            saved: vec![-1; part.blocks.len()],
            capacity: 0,
        }
    }

    fn count(&mut self, failure: &Failure) {
        self.failures_left = self.failures_left.saturating_sub(1);
        self.failures[failure.section] += self.bump;
    }

    fn restart(&mut self) {
        let part = self.outline.part;
        self.choices.clear();
        self.moves.clear();
        self.failures_left =
            (luby(self.restarts).min(1000000000.0f32 as u64) as f32 * 100.0f32) as u64;
        self.restarts += 1;
        self.failures.iter_mut().for_each(|count| *count *= 0.7f32);
        let pick = |random: &mut Random, mask: f32| loop {
            let k = random.below(8);
            if (mask as u32) >> k & 1 == 1 {
                break k;
            }
        };
        self.mode = pick(&mut self.random, 7.0f32);
        let order = pick(&mut self.random, 15.0f32);
        self.flush = 2.0f32;
        self.follow = self.random.fraction() < 0.0f32;
        for (index, block) in part.blocks.iter().enumerate() {
            if index > 0 && part.blocks[index - 1].interchangeable(block) {
                self.priority[index] = self.priority[index - 1];
                continue;
            }
            let span = block.sections().len() as f32;
            let size = block.size as f32;
            let fails = || self.failures[block.sections()].iter().sum::<f32>() + 0.01 * span;
            let score = match order {
                0 => span,
                1 => span * size,
                2 => {
                    let m = *part.load[block.sections()].iter().max().unwrap() as f32
                        / self.outline.capacity as f32;
                    m * m * m * m
                }
                3 => fails(),
                4 => fails() * size,
                5 => size,
                6 => span * span * size,
                _ => 1.0,
            };
            self.outline.work += 10 + span as u64 / 2;
            self.priority[index] = score * (1.0 + 0.1f32 * self.random.fraction());
        }
    }

    /// Opens a choice; false once the plan is complete.
    fn branch(&mut self) -> Result<bool, Failure> {
        let (failures, mode) = (&self.failures, self.mode);
        let base = 1.0f32;
        let cost = |outline: &Outline, section: usize, options: i32| {
            if options == 1 {
                return -1.0;
            }
            let height = outline.level[section].height();
            let slack = (outline.room[section] - height) as f32 / outline.capacity as f32;
            let weight = failures[section] + base;
            match mode {
                0 => options as f32 / weight,
                1 => options as f32 * (slack + 0.01) / weight,
                2 => height as f32 + slack,
                3 => (slack + 0.01) / weight,
                4 => options as f32 * (height as f32 / outline.capacity as f32 + 0.05) / weight,
                5 => options as f32 * (slack + 0.01),
                6 => height as f32 + options as f32 / weight * 0.001,
                _ => 1.0 / weight,
            }
        };
        let steering = Steering {
            priority: &self.priority,
            cost: &cost,
        };
        let Some(valley) = self.survey.choose(&mut self.outline, &steering)? else {
            return Ok(false);
        };
        let first = self.moves.len();
        self.choices.push(Choice {
            moves: first,
            blame: self.outline.blame(valley.with_walls()),
        });
        if let Some(forced) = valley.forced {
            self.moves.push((0.0, forced));
            return Ok(true);
        }
        let waste = self.survey.options(&mut self.outline, &valley, |index| {
            self.moves.push((0.0, Move::Place(index as u32)))
        });
        for at in first..self.moves.len() {
            if let Move::Place(index) = self.moves[at].1 {
                self.moves[at].0 = self.score(&valley, index as usize);
            }
        }
        self.moves.extend(waste.map(|waste| (-1.0, waste)));
        self.moves[first..].sort_by(|a, b| a.0.total_cmp(&b.0));
        self.outline.work += 20 * (self.moves.len() - first) as u64;
        Ok(true)
    }

    fn score(&self, valley: &Valley, index: usize) -> f32 {
        let block = &self.outline.part.blocks[index];
        let mut score = self.priority[index];
        let flush = [
            block.start as usize == valley.sections.start,
            block.end as usize == valley.sections.end,
        ];
        for (flush, wall) in flush.into_iter().zip(valley.walls) {
            if flush {
                score *= self.flush;
                if wall == valley.height + block.size {
                    score *= 1.0f32;
                }
            }
        }
        if self.follow && self.saved[index] == valley.height {
            score *= 100.0f32;
        }
        score
    }

    /// Tries the next move of the innermost choice.
    fn advance(&mut self) -> Result<(), Failure> {
        match self.moves.pop() {
            Some((_, Move::Place(index))) => {
                self.outline.place(index as usize)?;
                self.saved[index as usize] = self.outline.floor[index as usize].height();
                Ok(())
            }
            Some((_, Move::Waste { start, end, height })) => {
                let sections = start as usize..end as usize;
                let pointless = hole_could_be_filled(&mut self.outline, sections.clone(), height);
                self.outline.waste(sections.clone(), height)?;
                if pointless {
                    return Err(Failure {
                        section: sections.start,
                        blame: self.outline.blame(sections),
                    });
                }
                Ok(())
            }
            None => unreachable!("every open choice has a move left"),
        }
    }

    /// Undoes moves up to the latest one that shares the blame and has an alternative. False if
    /// there is none, which proves that nothing fits.
    fn backjump(&mut self, mut blame: Blame) -> bool {
        while let Some(choice) = self.choices.last_mut() {
            if self.outline.undo() & blame != 0 {
                choice.blame |= blame;
                if self.moves.len() > choice.moves {
                    return true;
                }
                blame = choice.blame;
            }
            self.moves.truncate(choice.moves);
            self.choices.pop();
        }
        false
    }
}

impl Engine for Descent<'_> {
    fn run(&mut self, capacity: u64, work: u64) -> Verdict {
        if self.capacity != capacity {
            (self.capacity, self.failures_left) = (capacity, 0);
        }
        let until = self.outline.work + work;
        while self.outline.work < until {
            if self.failures_left == 0 {
                if !self.outline.reset(capacity) {
                    return Verdict::Impossible;
                }
                self.restart();
            }
            let mut outcome = match self.branch() {
                Ok(true) => self.advance(),
                Ok(false) => {
                    let bytes = |floor: &Level| floor.height() as u64 * self.outline.part.unit;
                    return Verdict::Found(self.outline.floor.iter().map(bytes).collect());
                }
                Err(failure) => Err(failure),
            };
            while let Err(failure) = outcome {
                self.count(&failure);
                if !self.backjump(failure.blame) {
                    self.failures_left = 0;
                    return Verdict::Impossible;
                }
                outcome = self.advance();
            }
        }
        Verdict::Paused
    }

    fn take_work(&mut self) -> u64 {
        core::mem::take(&mut self.outline.work)
    }
}
