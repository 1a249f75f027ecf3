//! Places solid blocks, part by part.

use crate::control::Control;
use crate::heuristics::layout::Layout;
use crate::heuristics::parts::{self, Part};
use crate::heuristics::portfolio::{self, Goal, Packing, Pass};
use alloc::{vec, vec::Vec};

/// A layout split into parts, each with its best packing so far.
pub(super) struct Solid<'a> {
    /// Right for the blocks that are in no part.
    offsets: Vec<u64>,
    parts: Vec<(Part, Packing)>,
    /// No part needs to end lower than this.
    enough: u64,
    control: Control<'a>,
}

impl<'a> Solid<'a> {
    /// Runs the main heuristics.
    pub fn new(layout: &Layout, enough: u64, control: Control<'a>) -> Self {
        let (mut offsets, enough) = (vec![0; layout.blocks.len()], enough.max(layout.peak()));
        let pack = |part: Part| {
            let goal = Goal {
                height: enough - part.base,
                control,
            };
            let packing = portfolio::best(&part.layout, portfolio::MAIN, None, &goal);
            (part, packing)
        };
        let parts = parts::split(layout, enough, &mut offsets)
            .into_iter()
            .map(pack)
            .collect();
        Self {
            offsets,
            parts,
            enough,
            control,
        }
    }

    /// Whether every part is low enough.
    pub fn is_done(&self) -> bool {
        self.parts
            .iter()
            .all(|(part, packing)| part.base + packing.height <= self.enough)
    }

    /// Tries more heuristics on the parts that are too high.
    pub fn try_passes(&mut self, passes: &[Pass]) {
        for (part, packing) in &mut self.parts {
            let goal = Goal {
                height: self.enough - part.base,
                control: self.control,
            };
            let incumbent = Packing {
                offsets: core::mem::take(&mut packing.offsets),
                ..*packing
            };
            *packing = portfolio::best(&part.layout, passes, Some(incumbent), &goal);
        }
    }

    /// Each block's offset.
    pub fn offsets(&self) -> Vec<u64> {
        let mut offsets = self.offsets.clone();
        for (part, packing) in &self.parts {
            for (&index, offset) in part.indices.iter().zip(&packing.offsets) {
                offsets[index as usize] = part.base + offset;
            }
        }
        offsets
    }
}
