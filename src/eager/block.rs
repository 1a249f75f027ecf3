//! One allocation of the source's, and the ranges of it that are lent out.

use std::collections::BTreeMap;

use super::Source;

pub(super) struct Block {
    start: usize,
    bytes: usize,
    /// Disjoint ranges of addresses, as start and end.
    lent: BTreeMap<usize, usize>,
}

impl Block {
    pub fn new(source: &mut impl Source, bytes: usize) -> Option<Self> {
        Some(Self {
            start: source.allocate(bytes)?,
            bytes,
            lent: BTreeMap::new(),
        })
    }

    /// The address of the bytes at `offset`, unless any of them is lent already.
    pub fn lend(&mut self, offset: usize, bytes: usize) -> Option<usize> {
        assert!(bytes > 0 && offset + bytes <= self.bytes, "a verified plan");
        let (start, end) = (self.start + offset, self.start + offset + bytes);
        // The ranges are disjoint, so the last that starts below `end` also ends last.
        let below = self.lent.range(..end).next_back();
        if below.is_some_and(|(_, &its_end)| its_end > start) {
            return None;
        }
        self.lent.insert(start, end);
        Some(start)
    }

    /// Returns whether there was a loan at `address`.
    pub fn take_back(&mut self, address: usize) -> bool {
        self.lent.remove(&address).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.lent.is_empty()
    }

    pub fn discard_idle(&self, source: &mut impl Source) {
        let end = self.start + self.bytes;
        let mut idle_from = self.start;
        for (&start, &end) in self.lent.iter().chain([(&end, &end)]) {
            if idle_from < start {
                source.discard(idle_from, start - idle_from);
            }
            idle_from = end;
        }
    }

    /// Frees the block, or gives it back if some of it is lent.
    pub fn release(self, source: &mut impl Source) -> Option<Self> {
        if !self.is_empty() {
            return Some(self);
        }
        source.free(self.start, self.bytes);
        None
    }
}
