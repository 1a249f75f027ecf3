//! The fast engine, for items that are solid rectangles: it fills the valleys of an outline from
//! the bottom up.

mod descent;
mod grid;
mod obstacles;
mod outline;
mod part;
mod strategy;
mod survey;

use super::engine::{Component, Engine, Style};
use alloc::boxed::Box;
pub(super) use grid::parts;

/// The most sections covered plus overlapping pairs in a part: each can take 16 bytes of a lane's
/// undo trail.
const MOST_TRAIL: u64 = 1 << 23;

impl Component for part::Part {
    fn items(&self) -> &[usize] {
        &self.items
    }

    fn descent_work(&self) -> Option<u64> {
        let (mut covered, mut pairs) = (0, 0);
        for (index, block) in self.blocks.iter().enumerate() {
            covered += block.sections().len() as u64;
            pairs += u64::from(self.first[block.end as usize]) - index as u64 - 1;
        }
        let scans = self.blocks.len() as u64 * self.sections as u64;
        (covered + pairs <= MOST_TRAIL).then_some(scans + 2 * (covered + pairs))
    }

    fn engine(&self, style: Style, seed: u64) -> Box<dyn Engine + '_> {
        Box::new(descent::Descent::new(self, style, seed))
    }
}
