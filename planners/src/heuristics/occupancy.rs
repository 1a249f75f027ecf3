//! Which bytes are taken when, indexed to find the lowest offset that is free for a lifetime.
//!
//! A segment tree over sections holds merged ranges of bytes, so pairs of buffers are never listed.

use super::layout::{Block, Layout, align};
use alloc::{vec, vec::Vec};
use smallvec::SmallVec;

/// The bytes `from..to` of a buffer, in use over the sections `lower..upper`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patch {
    pub lower: u32,
    pub upper: u32,
    pub from: u64,
    pub to: u64,
}

/// Ascending ranges of bytes that do not touch.
#[derive(Clone, Default)]
struct Taken(SmallVec<[(u64, u64); 1]>);

impl Taken {
    /// Adds `start..end`, and tells whether any of it was free.
    fn add(&mut self, start: u64, end: u64) -> bool {
        let ranges = self.0.as_mut_slice();
        let first = ranges.partition_point(|range| range.1 < start);
        let touching = ranges[first..]
            .iter()
            .take_while(|range| range.0 <= end)
            .count();
        if touching == 0 {
            // These lists are most of a pass's memory, so they grow by less than double.
            if self.0.len() == self.0.capacity() {
                self.0.reserve_exact(self.0.len() / 4 + 1);
            }
            self.0.insert(first, (start, end));
            return true;
        }
        let merged = (
            start.min(ranges[first].0),
            end.max(ranges[first + touching - 1].1),
        );
        let grew = core::mem::replace(&mut ranges[first], merged) != merged;
        if touching > 1 {
            self.0.drain(first + 1..first + touching);
            if 2 * self.0.len() <= self.0.capacity() {
                self.0.shrink_to_fit();
            }
        }
        grew
    }
}

#[derive(Clone, Default)]
struct Node {
    /// Taken throughout this node's sections, by patches that do not cover its parent's.
    throughout: Taken,
    /// Those, and all that is recorded below this node.
    sometime: Taken,
}

/// Ranges that the bytes `from..to` of a buffer must avoid.
struct Cursor<'a> {
    ranges: &'a [(u64, u64)],
    from: u64,
    to: u64,
}

pub(crate) struct Occupancy {
    nodes: Vec<Node>,
    /// Ranges looked at so far.
    work: u64,
}

/// Visits the fewest nodes that cover a patch (with `true`), then each of their ancestors.
#[inline(always)]
fn walk(leaves: usize, patch: &Patch, mut visit: impl FnMut(usize, bool) -> bool) {
    let (first, last) = (
        leaves + patch.lower as usize,
        leaves + patch.upper as usize - 1,
    );
    let (mut from, mut to, mut level) = (first, last + 1, 0);
    loop {
        if from < to && from % 2 == 1 {
            visit(from, true);
            from += 1;
        }
        if from < to && to % 2 == 1 {
            visit(to - 1, true);
        }
        (from, to, level) = (from.div_ceil(2), to / 2, level + 1);
        let (left, right) = (first >> level, last >> level);
        let covered = |node| (from..to).contains(&node);
        if left == 0 || (left == right && !covered(left) && !visit(left, false)) {
            return;
        }
        for node in [left, right] {
            if left != right && !covered(node) {
                visit(node, false);
            }
        }
    }
}

impl Occupancy {
    pub fn new(sections: u32) -> Self {
        Self {
            nodes: vec![Node::default(); 2 * (sections as usize).next_power_of_two()],
            work: 0,
        }
    }

    pub fn occupy(&mut self, patches: &[Patch], offset: u64) {
        for patch in patches {
            let (start, end) = (offset + patch.from, offset + patch.to);
            walk(self.nodes.len() / 2, patch, |node, covered| {
                if covered && node < self.nodes.len() / 2 {
                    self.nodes[node].throughout.add(start, end);
                }
                self.nodes[node].sometime.add(start, end)
            });
        }
    }

    /// The lowest aligned offset from `least` up at which all `patches` are free.
    pub fn lowest(&mut self, patches: &[Patch], alignment: u64, least: u64) -> u64 {
        let mut cursors = SmallVec::<[Cursor; 64]>::new();
        for patch in patches {
            walk(self.nodes.len() / 2, patch, |node, covered| {
                let node = &self.nodes[node];
                let ranges = if covered {
                    &node.sometime.0
                } else {
                    &node.throughout.0
                };
                if !ranges.is_empty() {
                    cursors.push(Cursor {
                        ranges,
                        from: patch.from,
                        to: patch.to,
                    });
                }
                true
            });
        }
        let (mut offset, mut work) = (align(least, alignment), 64);
        loop {
            let before = offset;
            for cursor in cursors.iter_mut().rev() {
                while let Some((&(start, end), rest)) = cursor.ranges.split_first() {
                    work += 1;
                    if start >= offset + cursor.to {
                        break;
                    }
                    cursor.ranges = rest;
                    if end > offset + cursor.from {
                        offset = align(end - cursor.from, alignment);
                    } else if rest.get(8).is_some_and(|far| far.1 <= offset + cursor.from) {
                        cursor.ranges =
                            &rest[rest.partition_point(|range| range.1 <= offset + cursor.from)..];
                    }
                }
            }
            if offset == before {
                self.work += work;
                return offset;
            }
        }
    }
}

/// Lowest fit is quadratic on deeply nested lifetimes; it gives up past this work per block.
const MOST_WORK_PER_BLOCK: u64 = 1_000;

/// The offset of a block that [`place`] did not get to.
pub(crate) const UNPLACED: u64 = u64::MAX;

/// What came of [`place`].
pub(crate) struct Fitted {
    pub offsets: Vec<u64>,
    /// Whether every block was placed.
    pub complete: bool,
    /// Tree nodes and ranges looked at.
    pub work: u64,
}

/// Keeps the `settled` blocks at their offsets, and puts each other block in turn at the lowest
/// offset that is free. Gives up once more than `excused` blocks end above `limit`.
pub(crate) fn place(
    layout: &Layout,
    settled: &[(usize, u64)],
    order: &[u32],
    limit: u64,
    excused: usize,
) -> Fitted {
    let mut occupancy = Occupancy::new(layout.sections());
    let mut offsets = vec![UNPLACED; layout.blocks.len()];
    let patch = |block: &Block| {
        [Patch {
            lower: block.lower,
            upper: block.upper,
            from: 0,
            to: block.size,
        }]
    };
    for &(index, offset) in settled {
        occupancy.occupy(&patch(&layout.blocks[index]), offset);
        offsets[index] = offset;
    }
    let (mut above, most_work) = (0, MOST_WORK_PER_BLOCK * order.len() as u64);
    let complete = order.iter().all(|&index| {
        let (block, offset) = (&layout.blocks[index as usize], &mut offsets[index as usize]);
        if *offset == UNPLACED {
            *offset = occupancy.lowest(&patch(block), block.alignment, 0);
            occupancy.occupy(&patch(block), *offset);
            above += usize::from(*offset + block.size > limit);
        }
        above <= excused && occupancy.work <= most_work
    });
    Fitted {
        offsets,
        complete,
        work: occupancy.work,
    }
}
