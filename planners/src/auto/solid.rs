//! Places solid blocks, part by part.

use super::peaks::{self, Trial};
use crate::control::{self, Control};
use crate::heuristics::layout::{Layout, Offsets};
use crate::heuristics::parts::{self, Part};
use crate::heuristics::portfolio::{self, Goal, Packing, Pass};
use crate::index::BlockId;
use alloc::vec::Vec;

/// Above this many blocks a pass takes a good part of a second, which a small gap is not worth.
pub(super) const MOST_FOR_EVERY_PASS: usize = 300_000;

struct Packed {
    part: Part,
    best: Packing,
    /// How many trials it has had.
    trials: u64,
    /// The order in which trials fit the rest around a core.
    fill: Vec<BlockId>,
}

impl Packed {
    fn top(&self) -> u64 {
        self.part.base + self.best.height
    }
}

/// A layout split into parts, each with its best packing so far.
pub(super) struct Solid {
    /// Right for the blocks that are in no part.
    offsets: Offsets,
    parts: Vec<Packed>,
    /// No part needs to end lower than this.
    enough: u64,
    /// No packing of the layout is lower.
    pub bound: u64,
}

impl Solid {
    /// Runs the main heuristics.
    pub fn new(layout: &Layout, enough: u64, control: Control) -> Self {
        let (mut offsets, bound) = (Offsets::filled(0, layout.blocks.len()), layout.peak());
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
        };
        if layout.blocks.len() <= MOST_FOR_EVERY_PASS {
            solid.try_passes(portfolio::MAIN, control);
        } else {
            solid.try_passes_above(
                enough.max(bound + bound / 1000),
                portfolio::MAIN_SKYLINES,
                control,
            );
            solid.try_passes_above(
                enough.max(bound + bound / 50),
                portfolio::LAST_RESORT,
                control,
            );
        }
        solid
    }

    /// Tries heuristics on the parts that are too high, and tells whether any became lower.
    pub fn try_passes(&mut self, passes: &[Pass], control: Control) -> bool {
        self.try_passes_above(self.enough, passes, control)
    }

    fn try_passes_above(&mut self, height: u64, passes: &[Pass], control: Control) -> bool {
        let mut lower = false;
        for Packed { part, best, .. } in &mut self.parts {
            let goal = Goal {
                height: height - part.base,
                control,
            };
            let before = best.height;
            *best = portfolio::best(
                &part.layout,
                passes,
                core::mem::replace(best, Packing::none()),
                &goal,
            );
            lower |= best.height < before;
        }
        lower
    }

    /// Works on the highest part until it is lower, and tells whether it is. Trials count in
    /// order of their seeds, so that the number of threads changes nothing.
    pub fn lower(&mut self, enough: u64, work: &mut u64, control: Control) -> bool {
        let enough = enough.max(self.enough);
        *work = work.saturating_sub(self.parts.len() as u64);
        let Some(packed) = self.parts.iter_mut().max_by_key(|packed| packed.top()) else {
            return false;
        };
        let (layout, base) = (&packed.part.layout, packed.part.base);
        let goal = Goal {
            height: enough - base,
            control: control.on_one_thread(),
        };
        let threads = portfolio::threads_for(layout, control);
        while *work > 0 && packed.top() > enough.max(self.bound) && !control.stopped() {
            if packed.fill.is_empty() {
                let spent;
                (packed.fill, spent) = peaks::best_fill(layout, control);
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
    pub fn offsets(&self) -> Offsets {
        let mut offsets = self.offsets.clone();
        for Packed { part, best, .. } in &self.parts {
            for (&index, offset) in part.origins.iter().zip(best.offsets.iter()) {
                offsets[index] = part.base + offset;
            }
        }
        offsets
    }
}
