//! Solid items in the form that the search reads: time in sections, bytes in units.

use super::obstacles::Obstacles;
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// An item over sections `start..end`. Sizes and offsets are in units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Block {
    pub start: u32,
    pub end: u32,
    pub size: i64,
    pub alignment: i64,
    pub fixed: Option<i64>,
    /// Bytes by which the size was rounded up; they may pass the capacity.
    pub padding: u64,
    pub hint: Option<i64>,
    pub item: usize,
}

impl Block {
    pub fn sections(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn area(&self) -> f32 {
        (self.end - self.start) as f32 * self.size as f32
    }

    pub fn same_span(&self, other: &Self) -> bool {
        (self.start, self.end) == (other.start, other.end)
    }

    pub fn interchangeable(&self, other: &Self) -> bool {
        let shape = |b: &Self| (b.size, b.alignment, b.fixed, b.padding);
        self.same_span(other) && shape(self) == shape(other)
    }

    pub fn align(&self, offset: i64) -> i64 {
        if self.alignment == 1 {
            return offset;
        }
        (offset + self.alignment - 1) / self.alignment * self.alignment
    }
}

/// Rows of `Part::ending_after`; longer parts share a row among several sections.
const ROWS: usize = 512;

/// Blocks that overlap no others in time, sorted by start.
pub(crate) struct Part {
    pub items: Vec<usize>,
    /// Bytes per unit: a plan pushed as low as it goes has only multiples of this as offsets.
    pub unit: u64,
    /// No plan pushed as low as it goes is taller.
    ceiling: i64,
    pub blocks: Vec<Block>,
    pub sections: usize,
    /// Units live in each section.
    pub load: Vec<i64>,
    /// Blocks that cover both section `s - 1` and section `s`.
    pub crossing: Vec<u32>,
    /// The first block that starts at or after each section.
    pub first: Vec<u32>,
    pub obstacles: Obstacles,
    /// Whether a block's floor is always the highest section under it.
    pub plain: bool,
    /// Per row, a bit for each block that ends after the row's first section.
    ending_after: Vec<u64>,
    row_shift: u32,
}

impl Part {
    /// `blocks` are sorted, and the first starts at section 0. `None` if too many are fixed.
    pub fn new(blocks: Vec<Block>, unit: u64, ceiling: i64) -> Option<Self> {
        let sections = blocks
            .iter()
            .map(|block| block.end as usize)
            .max()
            .unwrap_or(0);
        let row_shift = sections.div_ceil(ROWS).next_power_of_two().ilog2();
        let words = blocks.len().div_ceil(64);
        let mut ending_after = vec![0; ((sections >> row_shift) + 1) * words];
        let mut load = vec![0; sections + 1];
        let mut crossing = vec![0u32; sections + 1];
        for (index, block) in blocks.iter().enumerate() {
            let Range { start, end } = block.sections();
            load[start] += block.size;
            load[end] -= block.size;
            crossing[start + 1] = crossing[start + 1].wrapping_add(1);
            crossing[end] = crossing[end].wrapping_sub(1);
            ending_after[((end - 1) >> row_shift) * words + index / 64] |= 1 << (index % 64);
        }
        for section in 1..=sections {
            load[section] += load[section - 1];
            crossing[section] = crossing[section].wrapping_add(crossing[section - 1]);
        }
        load.pop();
        for word in (words..ending_after.len()).rev() {
            ending_after[word - words] |= ending_after[word];
        }
        let first = (0..=sections as u32)
            .map(|section| blocks.partition_point(|block| block.start < section) as u32)
            .collect();
        let obstacles = Obstacles::new(&blocks)?;
        let plain = blocks
            .iter()
            .all(|block| block.alignment == 1 && block.fixed.is_none());
        let items = blocks.iter().map(|block| block.item).collect();
        Some(Self {
            items,
            unit,
            ceiling,
            blocks,
            sections,
            load,
            crossing,
            first,
            obstacles,
            plain,
            ending_after,
            row_shift,
        })
    }

    /// The highest offset at which `block` ends within `capacity` bytes.
    pub fn limit(&self, block: &Block, capacity: u64) -> i64 {
        let carry = block.padding >= self.unit - capacity % self.unit;
        let top = (capacity / self.unit + u64::from(carry)).min(self.ceiling as u64);
        (top as i64 - block.size).min(block.fixed.unwrap_or(i64::MAX))
    }

    /// Visits the members of `set` that overlap `range`, and returns the work done.
    #[inline]
    pub fn overlapping(
        &self,
        set: &[u64],
        range: Range<usize>,
        mut visit: impl FnMut(usize),
    ) -> u64 {
        let count = self.first[range.end] as usize;
        let row = &self.ending_after[(range.start >> self.row_shift) * set.len()..];
        let mut work = 0;
        for (word, (members, late)) in set.iter().zip(row).take(count.div_ceil(64)).enumerate() {
            let mut bits = members & late & low_bits(count - word * 64);
            while bits != 0 {
                let index = word * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                work += 2;
                if self.row_shift == 0 || self.blocks[index].end as usize > range.start {
                    visit(index);
                }
            }
            work += 1;
        }
        work
    }

    /// Visits, by start, the members of `set` that lie inside `range`, and returns the work done.
    #[inline]
    pub fn inside(&self, set: &[u64], range: Range<usize>, mut visit: impl FnMut(usize)) -> u64 {
        let (from, to) = (
            self.first[range.start] as usize,
            self.first[range.end] as usize,
        );
        let mut work = 0;
        for (word, members) in set.iter().enumerate().take(to.div_ceil(64)).skip(from / 64) {
            let wanted = low_bits(to - word * 64) & !low_bits(from.saturating_sub(word * 64));
            let mut bits = members & wanted;
            while bits != 0 {
                let index = word * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                work += 4;
                if self.blocks[index].end as usize <= range.end {
                    visit(index);
                }
            }
        }
        work
    }
}

fn low_bits(count: usize) -> u64 {
    if count >= 64 {
        u64::MAX
    } else {
        (1 << count) - 1
    }
}
