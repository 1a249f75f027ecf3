//! The fast engine, for items that are solid rectangles: it fills the valleys of an outline from
//! the bottom up.

mod descent;
mod grid;
mod outline;
mod part;
mod survey;

use super::engine::{Component, Engine};
use alloc::boxed::Box;
pub(super) use grid::parts;

impl Component for part::Part {
    fn items(&self) -> &[usize] {
        &self.items
    }

    fn engine(&self, lane: usize) -> Box<dyn Engine + '_> {
        Box::new(descent::Descent::new(self, lane as u64))
    }
}
