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

impl Component for part::Part {
    fn items(&self) -> &[usize] {
        &self.items
    }

    fn engine(&self, style: Style, seed: u64) -> Box<dyn Engine + '_> {
        Box::new(descent::Descent::new(self, style, seed))
    }
}
