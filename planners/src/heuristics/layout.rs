//! Buffers reduced to what placing them needs.
//!
//! Only the order of events matters, so time is cut into sections: one for each maximal set of
//! blocks that are live together.

use crate::index::{BlockId, Id, Table};
use alloc::{vec, vec::Vec};

/// Where each block starts, in bytes.
pub(crate) type Offsets = Table<BlockId, u64>;

/// A solid rectangle, live over the sections `lower..upper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Block {
    pub lower: u32,
    pub upper: u32,
    pub size: u64,
    pub alignment: u64,
}

impl Block {
    pub fn duration(&self) -> u32 {
        self.upper - self.lower
    }

    pub fn span(&self) -> core::ops::Range<usize> {
        self.lower as usize..self.upper as usize
    }
}

/// What a block is made from.
pub(crate) struct Shape {
    /// The first step, and the one after the last.
    pub steps: (i64, i64),
    pub size: u64,
    pub alignment: u64,
}

/// `offset` rounded up to a multiple of `alignment`, with no division in the usual case.
pub(crate) fn align(offset: u64, alignment: u64) -> u64 {
    if alignment & (alignment - 1) == 0 {
        (offset + alignment - 1) & !(alignment - 1)
    } else {
        offset.next_multiple_of(alignment)
    }
}

/// Each non-empty span of steps as a span of sections, and the number of sections.
pub(crate) fn sections(spans: impl Iterator<Item = (i64, i64)>) -> (Vec<(u32, u32)>, u32) {
    let (mut starts, mut ends): (Vec<_>, Vec<_>) = spans
        .zip(0_u32..)
        .map(|((lower, upper), index)| ((lower, index), (upper, index)))
        .unzip();
    starts.sort_unstable_by_key(|event| event.0);
    ends.sort_unstable_by_key(|event| event.0);
    let mut result = vec![(0, 0); starts.len()];
    let (mut starts, mut section) = (starts.into_iter().peekable(), 0);
    for (step, index) in ends {
        let current = section;
        while let Some((_, started)) = starts.next_if(|start| start.0 < step) {
            result[started as usize].0 = current;
            section = current + 1;
        }
        result[index as usize].1 = section;
    }
    (result, section)
}

/// Blocks in order of `lower`, with the bytes live in each section.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub blocks: Table<BlockId, Block>,
    pub loads: Vec<u64>,
}

impl Layout {
    pub fn new(blocks: Table<BlockId, Block>) -> Self {
        debug_assert!(blocks.is_sorted_by_key(|block| block.lower));
        debug_assert!(blocks.iter().all(|block| block.lower < block.upper));
        let sections = blocks.iter().map(|block| block.upper).max().unwrap_or(0) as usize;
        let mut loads = vec![0_u64; sections + 1];
        for block in blocks.iter() {
            let span = block.span();
            loads[span.start] = loads[span.start].wrapping_add(block.size);
            loads[span.end] = loads[span.end].wrapping_sub(block.size);
        }
        loads.pop();
        for section in 1..sections {
            loads[section] = loads[section].wrapping_add(loads[section - 1]);
        }
        Self { blocks, loads }
    }

    /// Lays out `rows`, and gives each block's row. The layout does not depend on their order.
    pub fn sorted<R: Copy>(rows: &[R], shape: impl Fn(R) -> Shape) -> (Self, Table<BlockId, R>) {
        let (spans, _) = sections(rows.iter().map(|&row| shape(row).steps));
        let block = |((lower, upper), &row)| {
            let Shape {
                size, alignment, ..
            } = shape(row);
            Block {
                lower,
                upper,
                size,
                alignment,
            }
        };
        let mut blocks: Vec<(Block, u32)> =
            spans.into_iter().zip(rows).map(block).zip(0..).collect();
        // Rows tend to come in order of time, which leaves only short runs to sort.
        if !blocks.is_sorted_by_key(|entry| entry.0.lower) {
            blocks.sort_unstable_by_key(|entry| entry.0.lower);
        }
        for run in blocks.chunk_by_mut(|a, b| a.0.lower == b.0.lower) {
            run.sort_unstable();
        }
        let rows = blocks.iter().map(|entry| rows[entry.1 as usize]).collect();
        (
            Self::new(blocks.iter().map(|entry| entry.0).collect()),
            rows,
        )
    }

    /// For each section and for the end, the first block that starts there or later.
    pub fn firsts(&self) -> Vec<BlockId> {
        let mut firsts = Vec::with_capacity(self.loads.len() + 1);
        for (id, block) in self.blocks.entries() {
            firsts.resize(block.lower as usize + 1, id);
        }
        firsts.resize(self.loads.len() + 1, BlockId::new(self.blocks.len()));
        firsts
    }

    pub fn sections(&self) -> u32 {
        self.loads.len() as u32
    }

    pub fn peak(&self) -> u64 {
        self.loads.iter().copied().max().unwrap_or(0)
    }

    pub fn peak_section(&self) -> u32 {
        (0..self.sections())
            .max_by_key(|&section| self.loads[section as usize])
            .unwrap_or(0)
    }

    /// The section of `block` with the most bytes live.
    pub fn heaviest_in(&self, block: &Block) -> usize {
        block
            .span()
            .max_by_key(|&section| self.loads[section])
            .unwrap_or(0)
    }

    pub fn height(&self, offsets: &Offsets) -> u64 {
        self.blocks
            .iter()
            .zip(offsets.iter())
            .map(|(block, offset)| offset + block.size)
            .max()
            .unwrap_or(0)
    }

    /// For each block, the most bytes live in any section that it crosses.
    pub fn heaviest(&self) -> Table<BlockId, u64> {
        // Sweeping backwards, the stack holds the sections that are heavier than all before them.
        let (mut records, mut next) = (Vec::<u32>::new(), self.sections());
        let mut heaviest = vec![0; self.blocks.len()];
        for (block, heaviest) in self.blocks.iter().zip(&mut heaviest).rev() {
            while next > block.lower {
                next -= 1;
                while records
                    .pop_if(|top| self.loads[*top as usize] <= self.loads[next as usize])
                    .is_some()
                {}
                records.push(next);
            }
            let last = records.partition_point(|&section| section >= block.upper);
            *heaviest = self.loads[records[last] as usize];
        }
        heaviest.into()
    }
}
