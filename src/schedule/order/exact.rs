//! Exhaustive search for a better order of the steps around the peak.
//!
//! The bytes held between two steps depend only on the set of steps that have run. So a window of
//! the order can be permuted without changing any level outside it, and a set from which the
//! search failed once need never be tried again.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use smallvec::SmallVec;

use crate::schedule::layout::Layout;
use crate::schedule::levels::Levels;
use crate::schedule::model::Model;

/// The windows tried, as their length and how many of their steps come before the peak.
const WINDOWS: [(usize, usize); 5] = [(14, 7), (32, 16), (64, 32), (64, 56), (64, 8)];
/// Enough to exhaust any window of 14 steps.
const SETS_PER_WINDOW: usize = 20_000;
/// The whole refinement visits at most this many sets, and `SETS_PER_STEP` for each step.
const SETS_PER_GRAPH: usize = 40_000;
const SETS_PER_STEP: usize = 12;

/// A step of a window. Masks have a bit for each step of the window.
struct Move {
    step: usize,
    after: u64,
    /// Inputs that die in the window: their readers, and their size.
    dying: SmallVec<[(u64, u64); 3]>,
    /// Those among them that the step can overwrite, largest first.
    reusable: SmallVec<[(u64, u64); 1]>,
}

impl Move {
    /// The level while the step runs and the bytes held afterwards. `done` includes the step.
    fn apply(&self, model: &Model, done: u64, held: u64) -> (u64, u64) {
        let is_dead = |input: &&(u64, u64)| input.0 & !done == 0;
        let saved = self
            .reusable
            .iter()
            .find(is_dead)
            .map_or(0, |input| input.1);
        let freed: u64 = self.dying.iter().filter(is_dead).map(|input| input.1).sum();
        (
            held + model.demand[self.step] - saved,
            held + model.kept[self.step] - freed,
        )
    }
}

struct Search<'a> {
    model: &'a Model<'a>,
    moves: &'a [Move],
    /// Every level must stay below this.
    bound: u64,
    hopeless: HashSet<u64>,
    allowance: usize,
    /// The moves of the order found, last first, with their levels.
    found: Vec<(usize, u64)>,
}

impl Search<'_> {
    fn complete(&mut self, done: u64, held: u64) -> bool {
        if done.count_ones() as usize == self.moves.len() {
            return true;
        }
        if self.allowance == 0 || self.hopeless.contains(&done) {
            return false;
        }
        self.allowance -= 1;
        let mut options = SmallVec::<[(usize, u64, u64); 8]>::new();
        for (index, next) in self
            .moves
            .iter()
            .enumerate()
            .skip(done.trailing_ones() as usize)
        {
            if done >> index & 1 == 1 || next.after & !done != 0 {
                continue;
            }
            let (level, after) = next.apply(self.model, done | 1 << index, held);
            if level < self.bound {
                // A step that fits and leaves no more held can only lower the levels of the
                // steps that it overtakes, so no other choice is better.
                if after <= held {
                    options.clear();
                    options.push((index, level, after));
                    break;
                }
                options.push((index, level, after));
            }
        }
        for (index, level, after) in options {
            if self.complete(done | 1 << index, after) {
                self.found.push((index, level));
                return true;
            }
        }
        self.hopeless.insert(done);
        false
    }
}

struct Refiner<'a> {
    model: &'a Model<'a>,
    order: Vec<usize>,
    position: Vec<usize>,
    /// By value: the position of its last reader.
    last_read: Vec<usize>,
    levels: Levels,
    allowance: usize,
}

/// An order with a lower peak than `order`, concatenations counted as copies, if one is found.
pub(super) fn refine(model: &Model, order: &[usize]) -> Option<Vec<usize>> {
    let mut refiner = Refiner {
        model,
        order: order.to_vec(),
        position: vec![0; order.len()],
        last_read: vec![0; model.values()],
        levels: Levels::new(&Layout::new(model, order.to_vec()).profile(model)),
        allowance: SETS_PER_GRAPH + SETS_PER_STEP * order.len(),
    };
    refiner.index(0..order.len());
    let before = refiner.levels.peak();
    while refiner.allowance > 0 && refiner.lower_peak() {}
    (refiner.levels.peak() < before).then_some(refiner.order)
}

impl Refiner<'_> {
    fn index(&mut self, window: Range<usize>) {
        for at in window.clone() {
            self.position[self.order[at]] = at;
            for &value in &self.model.inputs[self.order[at]] {
                if self.last_read[value] < window.end {
                    self.last_read[value] = at;
                }
            }
        }
    }

    fn lower_peak(&mut self) -> bool {
        let (peak, steps) = (self.levels.peak_time(), self.order.len());
        let mut tried = 0..0;
        WINDOWS.iter().any(|&(length, before)| {
            let start = peak
                .saturating_sub(before)
                .min(steps.saturating_sub(length));
            let window = start..steps.min(start + length);
            std::mem::replace(&mut tried, window.clone()) != window && self.improve(window)
        })
    }

    /// Lowers the window's peak as far as it goes, or until the peak lies outside the window.
    fn improve(&mut self, window: Range<usize>) -> bool {
        let moves = self.moves(&window);
        // Describing a step with very many inputs is work too.
        let operands: usize = moves
            .iter()
            .map(|next| self.model.inputs[next.step].len())
            .sum();
        self.allowance = self.allowance.saturating_sub(operands / 16);
        let outside = self
            .levels
            .max(0..window.start)
            .max(self.levels.max(window.end..self.order.len()));
        let first = moves[0].step;
        let saved = self
            .model
            .saving(first, |value| self.last_read[value] == window.start);
        let held =
            self.levels.max(window.start..window.start + 1) + saved - self.model.demand[first];
        let granted = self.allowance.min(SETS_PER_WINDOW);
        let mut search = Search {
            model: self.model,
            moves: &moves,
            bound: self.levels.peak(),
            hopeless: HashSet::new(),
            allowance: granted,
            found: Vec::new(),
        };
        let mut best = Vec::new();
        while search.bound >= outside && search.complete(0, held) {
            best = std::mem::take(&mut search.found);
            search.bound = best.iter().map(|&(_, level)| level).max().unwrap_or(0);
        }
        self.allowance -= granted - search.allowance;
        if best.is_empty() {
            return false;
        }
        for (at, &(index, level)) in window.clone().zip(best.iter().rev()) {
            self.order[at] = moves[index].step;
            self.levels.add(
                at..at + 1,
                level as i64 - self.levels.max(at..at + 1) as i64,
            );
        }
        self.index(window);
        true
    }

    fn moves(&self, window: &Range<usize>) -> Vec<Move> {
        let model = self.model;
        let steps = &self.order[window.clone()];
        let mut readers = BTreeMap::<usize, u64>::new();
        for (index, &step) in steps.iter().enumerate() {
            for &value in &model.inputs[step] {
                if model.is_temporary(value) && self.last_read[value] < window.end {
                    *readers.entry(value).or_default() |= 1 << index;
                }
            }
        }
        let dying = |value: usize| readers.get(&value).map(|&mask| (mask, model.bytes[value]));
        let bit = |step: usize| {
            self.position[step]
                .checked_sub(window.start)
                .map_or(0, |index| 1u64 << index)
        };
        let describe = |&step: &usize| Move {
            step,
            after: model
                .predecessors(step)
                .fold(0, |mask, earlier| mask | bit(earlier)),
            dying: by_readers(
                model.inputs[step]
                    .iter()
                    .filter_map(|&value| dying(value))
                    .collect(),
            ),
            reusable: model.offers[step]
                .iter()
                .filter(|offer| offer.obstacle.is_none())
                .filter_map(|offer| dying(offer.value))
                .collect(),
        };
        steps.iter().map(describe).collect()
    }
}

/// Adds up the inputs that have the same readers, so that a wide step is no slower to search.
fn by_readers(mut inputs: SmallVec<[(u64, u64); 3]>) -> SmallVec<[(u64, u64); 3]> {
    inputs.sort_unstable();
    let groups = inputs.chunk_by(|a, b| a.0 == b.0);
    groups
        .map(|group| (group[0].0, group.iter().map(|input| input.1).sum()))
        .collect()
}
