//! Runs a schedule on the pool that it makes.

use tenpool::arena::Memory;
use tenpool::planners::{Auto, Effort, Options};
use tenpool::pool::{Allocation, Order, Pool};
use tenpool::schedule::{Place, Schedule, StorageKind, Tensors};

use super::{Outcome, RUNS, digest, kernel, lasting, noise};
use crate::program::Program;

struct Host<'a> {
    program: &'a Program,
    schedule: &'a Schedule,
    pool: Pool<'static>,
    tensors: Tensors,
}

pub fn pooled(program: &Program, schedule: &Schedule) -> Vec<Outcome> {
    let (mut pool, tensors) = schedule.to_pool().unwrap();
    let options = Options::default().with_effort(Effort::Fast).with_threads(1);
    pool.finalize_with(&Auto, tensors.window(), &options)
        .unwrap();
    // Sizes are rounded in the schedule's peak, and only aligned in the pool.
    assert!(schedule.waits.is_some() || pool.minimum_bytes() <= schedule.peak_bytes);
    pool.allocate_with(Allocation::new().poison(true)).unwrap();
    let mut host = Host {
        program,
        schedule,
        pool,
        tensors,
    };
    for storage in &schedule.storages {
        use StorageKind::{External, State, Streamed};
        if let External(value) | State(value) | Streamed(value) = storage.kind {
            let place = schedule.place_of(value).unwrap();
            if storage.kind == External(value) {
                let memory = Memory::zeroed(storage.bytes, 1).unwrap();
                let tensor = host.tensors.get(&place).unwrap();
                host.pool.fill(tensor, memory).unwrap();
            }
            if host.fetch(&place) {
                host.write(&place, &noise(value.index(), storage.bytes as usize));
            }
        }
    }
    (0..RUNS).map(|_| host.run()).collect()
}

impl Host<'_> {
    /// Brings in a storage that swaps. One that is never used never comes.
    fn fetch(&mut self, place: &Place) -> bool {
        let storage = &self.schedule.storages[place.storage.index()];
        let first = storage.uses.first().filter(|_| storage.swaps());
        first.inspect(|&&entry| self.pool.begin(entry as Order).unwrap());
        first.is_some() || !storage.swaps()
    }

    fn read(&self, place: &Place) -> Vec<u8> {
        let tensor = self.tensors.get(place).unwrap();
        self.pool.read(tensor).unwrap().to_vec()
    }

    fn write(&mut self, place: &Place, bytes: &[u8]) {
        let tensor = self.tensors.get(place).unwrap();
        self.pool.write(tensor).unwrap().copy_from_slice(bytes);
    }

    /// Writes the values that no step does, and that do not outlast a run.
    fn write_inputs(&mut self) {
        let program = self.program;
        for (index, name) in program.names.iter().enumerate() {
            let is_written = program.operations.iter().any(|o| o.writes.contains(&index));
            let is_input =
                name.root == index && !is_written && lasting(program).all(|n| n != index);
            if let Some(place) = self.schedule.place_of(name.id).filter(|_| is_input) {
                self.write(&place, &noise(index, name.bytes));
            }
        }
    }

    fn run(&mut self) -> Outcome {
        let (program, schedule) = (self.program, self.schedule);
        let mut digests = vec![0; program.operations.len()];
        self.pool.rewind();
        self.pool.begin(0).unwrap();
        self.write_inputs();
        for (order, entry) in (0..).zip(&schedule.entries) {
            self.pool.begin(order).unwrap();
            let operands = entry.reads.iter().chain(&entry.updates);
            let inputs: Vec<_> = operands.map(|place| self.read(place)).collect();
            digests[entry.step.index()] = digest(&inputs);
            if let Some(scratch) = &entry.scratch {
                self.write(scratch, &noise(order, scratch.bytes as usize));
            }
            if entry.parts_in_place.is_empty() {
                let results = kernel(program, entry.step.index(), &inputs);
                for (place, bytes) in entry.writes.iter().chain(&entry.updates).zip(results) {
                    self.write(place, &bytes);
                }
            } else {
                let mut target = entry.writes[0];
                for (part, &in_place) in inputs.iter().zip(&entry.parts_in_place) {
                    target.bytes = part.len() as u64;
                    if !in_place {
                        self.write(&target, part);
                    }
                    target.offset += target.bytes;
                }
            }
            self.pool.end(order).unwrap();
        }
        // Fetching what has swapped leaves the last order, so the outputs are read first.
        let place = |name: usize| schedule.place_of(program.names[name].id).unwrap();
        let mut names: Vec<_> = lasting(program).collect();
        names.sort_by_key(|&name| schedule.storages[place(name).storage.index()].swaps());
        let mut values = std::collections::BTreeMap::new();
        for name in names {
            let place = place(name);
            let value = match self.fetch(&place) {
                true => self.read(&place),
                false => {
                    let end = (place.offset + place.bytes) as usize;
                    noise(program.names[name].root, end).split_off(place.offset as usize)
                }
            };
            values.insert(name, value);
        }
        Outcome {
            lasting: values.into_values().collect(),
            digests,
        }
    }
}
