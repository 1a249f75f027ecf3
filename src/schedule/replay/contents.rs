//! What each range of each storage holds during a replay.

use std::collections::{BTreeMap, HashMap};

use crate::schedule::output::Place;

/// One copy of a value in memory.
struct Replica {
    intact: bool,
    /// The concatenations that it is a part of, which break when it does.
    wholes: Vec<usize>,
    /// The entry that last wrote or updated it.
    writer: Option<usize>,
    /// The entries that have read it since.
    readers: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Contents {
    replicas: Vec<Replica>,
    /// The newest replica by root value, storage and offset.
    by_address: HashMap<(usize, usize, u64), usize>,
    /// Disjoint written ranges by storage and start: their end, and the replica they belong to.
    ranges: BTreeMap<(usize, u64), (u64, usize)>,
}

impl Contents {
    /// Records that `value` starts at `place`. Its bytes are claimed by `fill` or `include`.
    pub fn create(&mut self, value: usize, place: Place, writer: Option<usize>) -> usize {
        self.replicas.push(Replica {
            intact: true,
            wholes: Vec::new(),
            writer,
            readers: Vec::new(),
        });
        self.by_address.insert(
            (value, place.storage.0, place.offset),
            self.replicas.len() - 1,
        );
        self.replicas.len() - 1
    }

    /// The intact replica of `value` that starts at `offset` in `storage`.
    pub fn find(&self, value: usize, storage: usize, offset: u64) -> Option<usize> {
        self.by_address
            .get(&(value, storage, offset))
            .copied()
            .filter(|&replica| self.is_intact(replica))
    }

    pub fn is_intact(&self, replica: usize) -> bool {
        self.replicas[replica].intact
    }

    /// Writes bytes of `replica`, and appends to `earlier` the users of whatever that destroys.
    pub fn fill(&mut self, replica: usize, place: Place, earlier: &mut Vec<usize>) {
        self.destroy(place, earlier);
        if place.bytes > 0 {
            self.ranges.insert(
                (place.storage.0, place.offset),
                (place.offset + place.bytes, replica),
            );
        }
    }

    /// Makes `part` count as bytes of `whole`.
    pub fn include(&mut self, whole: usize, part: usize) {
        self.replicas[part].wholes.push(whole);
    }

    /// Breaks every replica with bytes in `place`, and appends their users to `earlier`.
    pub fn destroy(&mut self, place: Place, earlier: &mut Vec<usize>) {
        let storage = place.storage.0;
        let mut broken = Vec::new();
        while let Some((&key, &(end, replica))) = self
            .ranges
            .range((storage, 0)..(storage, place.offset + place.bytes))
            .next_back()
        {
            if place.bytes == 0 || end <= place.offset {
                break;
            }
            self.ranges.remove(&key);
            broken.push(replica);
        }
        while let Some(replica) = broken.pop() {
            let replica = &mut self.replicas[replica];
            replica.intact = false;
            earlier.extend(replica.writer);
            earlier.append(&mut replica.readers);
            broken.append(&mut replica.wholes);
        }
    }

    /// Notes a read, and appends to `earlier` the entry that it must come after.
    pub fn read(&mut self, replica: usize, entry: usize, earlier: &mut Vec<usize>) {
        earlier.extend(self.replicas[replica].writer);
        self.replicas[replica].readers.push(entry);
    }

    /// Notes an update, and appends to `earlier` the entries that it must come after.
    pub fn update(&mut self, replica: usize, entry: usize, earlier: &mut Vec<usize>) {
        earlier.extend(self.replicas[replica].writer.replace(entry));
        earlier.append(&mut self.replicas[replica].readers);
    }
}
