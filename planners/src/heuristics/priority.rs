//! Orders in which to place blocks. No one of them wins on every problem.

use super::layout::{Block, Layout};
use crate::index::{BlockId, Table};
use alloc::vec::Vec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    Longest,
    /// Duration times size.
    Area,
    /// The most bytes live in a section that the block crosses, then duration.
    Heaviest,
    HeaviestArea,
    EarliestStart,
    LatestEnd,
    LargestEarly,
    LargestLate,
    LargestLong,
}

impl Priority {
    /// Block indices, the most urgent first. Remaining ties go to the lower index.
    pub fn order(self, layout: &Layout) -> Vec<BlockId> {
        let heaviest = match self {
            Self::Heaviest | Self::HeaviestArea => layout.heaviest(),
            _ => Table::default(),
        };
        let area = |block: &Block| (f64::from(block.duration()) * block.size as f64).to_bits();
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let key = |index: BlockId, block: &Block| match self {
            Self::Longest => (block.duration().into(), block.size),
            Self::Area => (area(block), block.duration().into()),
            Self::Heaviest => (
                heaviest[index],
                pair(block.duration(), (block.size as f32).to_bits()),
            ),
            Self::HeaviestArea => (heaviest[index], area(block)),
            Self::EarliestStart => (pair(!block.lower, block.upper), block.size),
            Self::LatestEnd => (pair(block.upper, !block.lower), block.size),
            Self::LargestEarly => (block.size, pair(!block.lower, block.upper)),
            Self::LargestLate => (block.size, pair(block.upper, !block.lower)),
            Self::LargestLong => (block.size, block.duration().into()),
        };
        let entry = |(index, block)| {
            let (first, second) = key(index, block);
            (!first, !second, index)
        };
        let mut keyed: Vec<_> = layout.blocks.entries().map(entry).collect();
        keyed.sort_unstable();
        keyed.iter().map(|entry| entry.2).collect()
    }
}
