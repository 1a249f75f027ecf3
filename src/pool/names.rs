//! Tensor names, kept in one string so that a name costs no allocation.

use alloc::{string::String, vec, vec::Vec};
use core::hash::BuildHasher;
#[cfg(not(target_os = "none"))]
use std::hash::RandomState as Hashing;

/// Firmware has no source of random keys, and its names are its own.
#[cfg(target_os = "none")]
#[expect(deprecated, reason = "it is the only hasher in `core`")]
type Hashing = core::hash::BuildHasherDefault<core::hash::SipHasher>;

/// A set of names, numbered in the sequence they were added.
#[derive(Debug, Default)]
pub(super) struct Names {
    text: String,
    ends: Vec<usize>,
    /// Open addressing, at most half full: a name's hash and its number plus one, or zeros.
    buckets: Vec<(u32, u32)>,
    hasher: Hashing,
}

/// Proof that a name is new.
pub(super) struct Vacancy {
    hash: u32,
}

impl Names {
    pub fn get(&self, number: u32) -> &str {
        let number = number as usize;
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[number]]
    }

    pub fn find(&self, name: &str) -> Result<u32, Vacancy> {
        let hash = self.hasher.hash_one(name) as u32;
        probe(self.buckets.len(), hash)
            .map(|bucket| self.buckets[bucket])
            .take_while(|&(_, entry)| entry != 0)
            .find(|&(other, entry)| other == hash && self.get(entry - 1) == name)
            .map(|(_, entry)| entry - 1)
            .ok_or(Vacancy { hash })
    }

    pub fn add(&mut self, name: &str, Vacancy { hash }: Vacancy) -> u32 {
        if 2 * self.ends.len() >= self.buckets.len() {
            let larger = vec![(0, 0); (2 * self.buckets.len()).max(16)];
            let old = core::mem::replace(&mut self.buckets, larger);
            for (hash, entry) in old.into_iter().filter(|&(_, entry)| entry != 0) {
                self.occupy(hash, entry);
            }
        }
        self.text.push_str(name);
        self.ends.push(self.text.len());
        let entry = self.ends.len() as u32;
        self.occupy(hash, entry);
        entry - 1
    }

    fn occupy(&mut self, hash: u32, entry: u32) {
        let free = probe(self.buckets.len(), hash).find(|&bucket| self.buckets[bucket].1 == 0);
        self.buckets[free.expect("half the buckets are free")] = (hash, entry);
    }
}

/// Every bucket of a table whose length is a power of two, starting at the hash's own.
fn probe(buckets: usize, hash: u32) -> impl Iterator<Item = usize> {
    (0..buckets).map(move |step| (hash as usize).wrapping_add(step) & (buckets - 1))
}
