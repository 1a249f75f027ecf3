//! Places solid blocks, part by part.

use super::peaks::{self, Trial};
use crate::control::{self, Control};
use crate::heuristics::layout::Layout;
use crate::heuristics::parts::{self, Part};
use crate::heuristics::portfolio::{self, Goal, Packing, Pass};
use alloc::{vec, vec::Vec};

/// Above this many blocks a pass takes a good part of a second, which a small gap is not worth.
pub(super) const MOST_FOR_EVERY_PASS: usize = 300_000;

struct Packed {
    part: Part,
    best: Packing,
    /// How many trials it has had.
    trials: u64,
    /// The order in which trials fit the rest around a core.
    fill: Vec<u32>,
}

impl Packed {
    fn top(&self) -> u64 {
        self.part.base + self.best.height
    }
}

/// A layout split into parts, each with its best packing so far.
pub(super) struct Solid<'a> {
    /// Right for the blocks that are in no part.
    offsets: Vec<u64>,
    parts: Vec<Packed>,
    /// No part needs to end lower than this.
    enough: u64,
    /// No packing of the layout is lower.
    pub bound: u64,
    control: Control<'a>,
}

impl<'a> Solid<'a> {
    /// Runs the main heuristics.
    pub fn new(layout: &Layout, enough: u64, control: Control<'a>) -> Self {
        let (mut offsets, bound) = (vec![0; layout.blocks.len()], layout.peak());
        let enough = enough.max(bound);
        let unpacked = |part| Packed {
            part,
            best: Packing::none(),
            trials: 0,
            fill: Vec::new(),
        };
        let parts = parts::split(layout, enough, &mut offsets)
            .into_iter()
            .map(unpacked)
            .collect();
        let mut solid = Self {
            offsets,
            parts,
            enough,
            bound,
            control,
        };
        if layout.blocks.len() <= MOST_FOR_EVERY_PASS {
            solid.try_passes(portfolio::MAIN);
        } else {
            solid.try_passes_above(enough.max(bound + bound / 1000), portfolio::MAIN_SKYLINES);
            solid.try_passes_above(enough.max(bound + bound / 50), portfolio::LAST_RESORT);
        }
        solid
    }

    /// Tries heuristics on the parts that are too high.
    pub fn try_passes(&mut self, passes: &[Pass]) {
        self.try_passes_above(self.enough, passes);
    }

    fn try_passes_above(&mut self, height: u64, passes: &[Pass]) {
        for Packed { part, best, .. } in &mut self.parts {
            let goal = Goal {
                height: height - part.base,
                control: self.control,
            };
            *best = portfolio::best(
                &part.layout,
                passes,
                core::mem::replace(best, Packing::none()),
                &goal,
            );
        }
    }

    /// Works on the highest part until it is lower, and tells whether it is. Trials count in
    /// order of their seeds, so that the number of threads changes nothing.
    pub fn lower(&mut self, work: &mut u64) -> bool {
        *work = work.saturating_sub(self.parts.len() as u64);
        let Some(packed) = self.parts.iter_mut().max_by_key(|packed| packed.top()) else {
            return false;
        };
        let (layout, base) = (&packed.part.layout, packed.part.base);
        let goal = Goal {
            height: self.enough - base,
            control: self.control.on_one_thread(),
        };
        let threads = portfolio::threads_for(layout, self.control);
        while *work > 0 && packed.top() > self.enough.max(self.bound) && !self.control.stopped() {
            if packed.fill.is_empty() {
                let spent;
                (packed.fill, spent) = peaks::best_fill(layout, self.control);
                *work = work.saturating_sub(spent);
                continue;
            }
            let (first, height) = (packed.trials, packed.best.height);
            let trial =
                |at: usize| Trial::run(layout, &packed.fill, &goal, height, first + at as u64);
            for trial in control::map(threads, threads, trial) {
                (packed.trials, *work) = (packed.trials + 1, work.saturating_sub(trial.work));
                self.bound = self.bound.max(base + trial.bound);
                if packed.best.keep_lower(trial.best) {
                    return true;
                }
                if *work == 0 || packed.top() <= self.bound {
                    break;
                }
            }
        }
        false
    }

    /// Each block's offset.
    pub fn offsets(&self) -> Vec<u64> {
        let mut offsets = self.offsets.clone();
        for Packed { part, best, .. } in &self.parts {
            for (&index, offset) in part.indices.iter().zip(&best.offsets) {
                offsets[index as usize] = part.base + offset;
            }
        }
        offsets
    }
}
