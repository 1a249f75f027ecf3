//! Where fixed blocks keep each free block out.

use super::part::Block;
use alloc::vec::Vec;

/// The most ranges listed for one part, at 16 bytes each.
const MOST_RANGES: usize = 1 << 22;

/// For each block, the open intervals in which its offset would hit a fixed block: lowest first,
/// and merged where no offset lies between them.
#[derive(Default)]
pub(crate) struct Obstacles {
    ranges: Vec<(i64, i64)>,
    /// Where each block's ranges start. Empty if no block is fixed.
    starts: Vec<usize>,
}

impl Obstacles {
    /// `None` if the lists would be too long.
    pub fn new(blocks: &[Block]) -> Option<Self> {
        let mut fixed: Vec<_> = blocks
            .iter()
            .filter_map(|block| Some((block.fixed?, block)))
            .collect();
        let mut obstacles = Self::default();
        if fixed.is_empty() {
            return Some(obstacles);
        }
        fixed.sort_unstable_by_key(|fixed| fixed.0);
        let Self { ranges, starts } = &mut obstacles;
        for block in blocks {
            let start = ranges.len();
            starts.push(start);
            let meets =
                |(_, other): &&(i64, &Block)| other.start < block.end && block.start < other.end;
            for (offset, other) in fixed
                .iter()
                .take_while(|_| block.fixed.is_none())
                .filter(meets)
            {
                let (low, high) = (offset - block.size, offset + other.size);
                match ranges[start..].last_mut() {
                    Some(last) if low < last.1 => last.1 = last.1.max(high),
                    _ => ranges.push((low, high)),
                }
            }
            if ranges.len() > MOST_RANGES {
                return None;
            }
        }
        starts.push(ranges.len());
        Some(obstacles)
    }

    /// The ranges of a block that reach above `height`.
    pub fn above(&self, block: usize, height: i64) -> &[(i64, i64)] {
        let Some(&[start, end]) = self.starts.get(block..block + 2) else {
            return &[];
        };
        let ranges = &self.ranges[start..end];
        &ranges[ranges.partition_point(|range| range.1 <= height)..]
    }
}
