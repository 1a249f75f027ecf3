//! Depth-first search that jumps back over choices that had no part in a failure.

use super::outline::{Blame, Failure, Level, Outline};
use super::part::Part;
use super::strategy::Strategy;
use super::survey::{Move, Survey, hole_could_be_filled};
use crate::search::engine::{Engine, Style, Verdict};
use crate::search::numbers::Random;
use crate::search::restarts::Restarts;
use alloc::vec::Vec;

/// A branching point, one of whose moves is in effect.
struct Choice {
    /// Where its untried moves begin in `Descent::moves`.
    moves: usize,
    /// Explains which moves it had, and why those tried so far failed.
    blame: Blame,
}

pub(super) struct Descent<'a> {
    outline: Outline<'a>,
    survey: Survey,
    strategy: Strategy,
    restarts: Restarts<i64>,
    random: Random,
    choices: Vec<Choice>,
    /// Untried moves with their scores; the last is tried next.
    moves: Vec<(f32, Move)>,
}

impl<'a> Descent<'a> {
    pub fn new(part: &'a Part, style: Style, seed: u64) -> Self {
        Self {
            outline: Outline::new(part),
            survey: Survey::new(part.blocks.len(), part.sections),
            strategy: Strategy::new(part),
            restarts: Restarts::new(style),
            random: Random(seed),
            choices: Vec::new(),
            moves: Vec::new(),
        }
    }

    /// False if the new attempt cannot succeed.
    fn restart(&mut self) -> bool {
        self.choices.clear();
        self.moves.clear();
        let (capacity, first) = (self.restarts.capacity, self.restarts.attempts == 0);
        let possible = self
            .outline
            .reset(capacity, self.restarts.begin(&mut self.random));
        if possible {
            self.strategy
                .redraw(&mut self.outline, first, &mut self.random);
        }
        possible
    }

    /// Opens a choice; false once the plan is complete.
    fn branch(&mut self) -> Result<bool, Failure> {
        let Some(valley) = self.survey.choose(&mut self.outline, &self.strategy)? else {
            return Ok(false);
        };
        let (part, first) = (self.outline.part, self.moves.len());
        self.choices.push(Choice {
            moves: first,
            blame: self.outline.blame(valley.with_walls()),
        });
        let last = valley.forced.or_else(|| {
            self.survey.options(&mut self.outline, &valley, |index| {
                self.moves.push((
                    self.strategy.score(part, &valley, index),
                    Move::Place(index as u32),
                ));
            })
        });
        self.moves.extend(last.map(|last| (-1.0, last)));
        self.moves[first..].sort_by(|a, b| a.0.total_cmp(&b.0));
        self.outline.work += 20 * (self.moves.len() - first) as u64;
        Ok(true)
    }

    /// Makes the next move of the innermost choice.
    fn advance(&mut self) -> Result<(), Failure> {
        match self.moves.pop().expect("an open choice has a move left").1 {
            Move::Place(index) => self.outline.place(index as usize),
            Move::Waste { start, end, height } => {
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
        }
    }

    /// Undoes moves up to the latest that shares the blame and has an alternative. False if there
    /// is none. A move that touched none of the blamed sections did not cause the failure, which
    /// would therefore follow each of its alternatives too.
    fn backjump(&mut self, failure: Failure) -> bool {
        self.strategy.learn(&mut self.outline, failure.section);
        self.restarts.fail(self.outline.area, self.outline.placed());
        let mut blame = failure.blame;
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

    /// Goes one move deeper, backing out of dead ends on the way.
    fn step(&mut self) -> Verdict {
        let mut outcome = match self.branch() {
            Ok(true) => self.advance(),
            Ok(false) => {
                let bytes = |floor: &Level| floor.height() as u64 * self.outline.part.unit;
                return Verdict::Found(self.outline.floor.iter().map(bytes).collect());
            }
            Err(failure) => Err(failure),
        };
        while let Err(failure) = outcome {
            if !self.backjump(failure) {
                return Verdict::Impossible;
            }
            outcome = self.advance();
        }
        Verdict::Paused
    }
}

impl Engine for Descent<'_> {
    fn run(&mut self, capacity: u64, work: u64) -> Verdict {
        self.restarts.aim(capacity);
        let until = self.outline.work + work;
        while self.outline.work < until {
            let verdict = if self.restarts.is_due() && !self.restart() {
                Verdict::Impossible
            } else {
                self.step()
            };
            match verdict {
                Verdict::Impossible if !self.restarts.exhaust() => {}
                Verdict::Paused => {}
                verdict => return verdict,
            }
        }
        Verdict::Paused
    }

    fn take_work(&mut self) -> u64 {
        core::mem::take(&mut self.outline.work)
    }

    fn attempts(&self) -> u64 {
        self.restarts.attempts
    }
}
