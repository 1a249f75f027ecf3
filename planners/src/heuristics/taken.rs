//! Sets of taken bytes, and the lowest offset that avoids several of them.

use super::layout::align;
use super::occupancy::Patch;
use smallvec::SmallVec;

/// Ascending ranges of bytes that do not touch.
#[derive(Clone, Default)]
pub(super) struct Taken(SmallVec<[(u64, u64); 1]>);

impl Taken {
    /// Adds `start..end`, and tells whether any of it was free.
    pub fn add(&mut self, start: u64, end: u64) -> bool {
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

/// The bytes `start..end`, taken over the sections `lower..upper`.
#[derive(Clone, Copy, Default)]
pub(super) struct Scrap {
    pub start: u64,
    pub end: u64,
    pub lower: u32,
    pub upper: u32,
}

impl Scrap {
    /// Puts it in order of start among `scraps`, whose last is spare.
    pub fn insert(self, scraps: &mut [Self]) {
        let mut at = scraps.len() - 1;
        while at > 0 && scraps[at - 1].start > self.start {
            scraps[at] = scraps[at - 1];
            at -= 1;
        }
        scraps[at] = self;
    }
}

/// Ranges that the bytes `from..to` of a buffer must avoid.
struct Cursor<'a> {
    ranges: &'a [(u64, u64)],
    from: u64,
    to: u64,
}

/// All that a buffer must avoid.
#[derive(Default)]
pub(crate) struct Avoided<'a> {
    taken: SmallVec<[Cursor<'a>; 64]>,
    /// A patch avoids those of the scraps that share a section with it.
    scraps: SmallVec<[(&'a [Scrap], Patch); 20]>,
}

impl<'a> Avoided<'a> {
    #[inline]
    pub(super) fn add(&mut self, taken: &'a Taken, &Patch { from, to, .. }: &Patch) {
        let ranges = taken.0.as_slice();
        if !ranges.is_empty() {
            self.taken.push(Cursor { ranges, from, to });
        }
    }

    #[inline]
    pub(super) fn add_scraps(&mut self, scraps: &'a [Scrap], patch: &Patch) {
        if !scraps.is_empty() {
            self.scraps.push((scraps, *patch));
        }
    }

    /// The lowest aligned offset from `least` up that avoids it all. Counts its `work` in ranges.
    #[inline]
    pub fn lowest(&mut self, alignment: u64, least: u64, work: &mut u64) -> u64 {
        let (mut offset, mut looked_at) = (align(least, alignment), 48);
        loop {
            let before = offset;
            for cursor in self.taken.iter_mut().rev() {
                while let Some((&(start, end), rest)) = cursor.ranges.split_first() {
                    looked_at += 1;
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
            for (scraps, patch) in &mut self.scraps {
                while let Some(scrap) = scraps.first().filter(|s| s.start < offset + patch.to) {
                    let meets = (scrap.lower < patch.upper) & (patch.lower < scrap.upper);
                    if meets & (scrap.end > offset + patch.from) {
                        offset = align(scrap.end - patch.from, alignment);
                    }
                    *scraps = &scraps[1..];
                }
            }
            if offset == before {
                *work += looked_at;
                return offset;
            }
        }
    }
}
