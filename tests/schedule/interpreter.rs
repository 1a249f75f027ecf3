//! Runs a program on real bytes: once with a buffer for each value, and once in a planned arena.

pub mod pooled;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use tenpool::planners::{self, Auto, Effort};
use tenpool::schedule::{Entry, Place, Schedule, StorageKind, ValueKind};

use crate::program::Program;

const POISON: u8 = 0xDD;
/// Two, so that state must survive between runs.
const RUNS: usize = 2;

/// What a run leaves behind: every value that outlasts it, and a digest of each step's inputs.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    lasting: Vec<Vec<u8>>,
    digests: Vec<u64>,
}

fn noise(seed: impl Hash, bytes: usize) -> Vec<u8> {
    let seed = digest(seed) | 1;
    let states = std::iter::successors(Some(seed), |state| {
        Some(state.wrapping_mul(0x9E37_79B9_7F4A_7C15))
    });
    states
        .take(bytes)
        .map(|state| (state >> 56) as u8)
        .collect()
}

fn digest(data: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    data.hash(&mut hasher);
    hasher.finish()
}

/// The new contents of a step's writes, then of its updates. `inputs` are its reads and updates.
fn kernel(program: &Program, step: usize, inputs: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let operation = &program.operations[step];
    if operation.concatenation {
        return vec![inputs.concat()];
    }
    let seed = digest((step, inputs));
    let results = operation.writes.iter().chain(&operation.updates);
    results
        .map(|&name| noise((seed, name), program.names[name].bytes))
        .collect()
}

fn lasting(program: &Program) -> impl Iterator<Item = usize> {
    (0..program.names.len())
        .filter(|&name| !matches!(program.kind(name), ValueKind::Temporary | ValueKind::Input))
}

/// The given order, with no reuse.
pub fn reference(program: &Program) -> Vec<Outcome> {
    let mut memory: Vec<_> = program
        .names
        .iter()
        .map(|name| noise(name.root, name.bytes))
        .collect();
    let span = |name: usize| {
        program.names[name].offset..program.names[name].offset + program.names[name].bytes
    };
    let load =
        |memory: &[Vec<u8>], name: usize| memory[program.names[name].root][span(name)].to_vec();
    let run = |_| {
        let mut digests = Vec::new();
        for (step, operation) in program.operations.iter().enumerate() {
            let inputs: Vec<_> = operation
                .reads
                .iter()
                .chain(&operation.updates)
                .map(|&name| load(&memory, name))
                .collect();
            digests.push(digest(&inputs));
            for (&name, bytes) in operation
                .writes
                .iter()
                .chain(&operation.updates)
                .zip(kernel(program, step, &inputs))
            {
                memory[program.names[name].root][span(name)].copy_from_slice(&bytes);
            }
        }
        Outcome {
            lasting: lasting(program).map(|name| load(&memory, name)).collect(),
            digests,
        }
    };
    (0..RUNS).map(run).collect()
}

struct Machine<'a> {
    program: &'a Program,
    schedule: &'a Schedule,
    /// For each buffer of the plan: its storage, its entries and its bytes in the arena.
    buffers: Vec<(usize, Range<usize>, Range<usize>)>,
    arena: Vec<u8>,
    /// By storage: its bytes in the arena while it is there.
    homes: Vec<Option<Range<usize>>>,
    /// By storage: its contents while it is external or swapped out.
    outside: Vec<Option<Vec<u8>>>,
}

/// The schedule in a planned arena, with every byte poisoned as soon as it is given up.
pub fn scheduled(program: &Program, schedule: &Schedule) -> Vec<Outcome> {
    let (problem, owners) = schedule.to_problem().unwrap();
    let plan = planners::plan(
        &problem,
        &Auto,
        &planners::Options::default().with_effort(Effort::Fast),
    )
    .unwrap();
    let buffers = problem
        .buffers()
        .iter()
        .zip(owners)
        .zip(plan.offsets())
        .map(|((buffer, owner), &offset)| {
            let start = if buffer.size() == 0 {
                0
            } else {
                offset as usize
            };
            let bytes = schedule.storages[owner.index()].bytes as usize;
            (
                owner.index(),
                buffer.lower() as usize..buffer.upper() as usize,
                start..start + bytes,
            )
        });
    let initial = schedule.storages.iter().map(|storage| match storage.kind {
        StorageKind::External(value) | StorageKind::State(value) | StorageKind::Streamed(value) => {
            Some(noise(value.index(), storage.bytes as usize))
        }
        _ => None,
    });
    let mut machine = Machine {
        program,
        schedule,
        buffers: buffers.collect(),
        arena: vec![POISON; plan.arena_bytes() as usize],
        homes: vec![None; schedule.storages.len()],
        outside: initial.collect(),
    };
    (0..RUNS).map(|_| machine.run()).collect()
}

impl Machine<'_> {
    fn run(&mut self) -> Outcome {
        let mut digests = vec![0; self.program.operations.len()];
        for (at, entry) in self.schedule.entries.iter().enumerate() {
            self.move_storages(at);
            if at == 0 {
                self.write_inputs();
            }
            let seen = self.execute(entry);
            let first = &mut digests[entry.step.index()];
            if entry.recomputation {
                assert!(self.program.operations[entry.step.index()].repeatable);
                assert_eq!(
                    *first, seen,
                    "entry {at} saw other inputs than the first run of its step"
                );
            }
            *first = seen;
        }
        let places: Vec<_> = lasting(self.program)
            .map(|name| self.schedule.place_of(self.program.names[name].id).unwrap())
            .collect();
        Outcome {
            lasting: places
                .iter()
                .map(|place| self.bytes(place).to_vec())
                .collect(),
            digests,
        }
    }

    fn write_inputs(&mut self) {
        for (index, name) in self.program.names.iter().enumerate() {
            if name.root == index
                && name.kind == ValueKind::Input
                && let Some(place) = self.schedule.place_of(name.id)
            {
                self.bytes(&place)
                    .copy_from_slice(&noise(index, name.bytes));
            }
        }
    }

    fn move_storages(&mut self, at: usize) {
        let previous = at.checked_sub(1).unwrap_or(self.schedule.entries.len() - 1);
        for (index, entries, bytes) in &self.buffers {
            let storage = &self.schedule.storages[*index];
            let stays = matches!(
                storage.kind,
                StorageKind::State(_) | StorageKind::Streamed(_)
            ) && !storage.swaps();
            if entries.end == previous + 1 && !stays && self.homes[*index].take().is_some() {
                self.outside[*index] = storage.swaps().then(|| self.arena[bytes.clone()].to_vec());
                self.arena[bytes.clone()].fill(POISON);
            }
        }
        for (index, _, bytes) in self
            .buffers
            .iter()
            .filter(|(_, entries, _)| entries.start == at)
        {
            self.homes[*index] = Some(bytes.clone());
            if let Some(saved) = self.outside[*index].take() {
                self.arena[bytes.clone()].copy_from_slice(&saved);
            }
        }
    }

    fn bytes(&mut self, place: &Place) -> &mut [u8] {
        let whole = match self.homes[place.storage.index()].clone() {
            Some(home) => &mut self.arena[home],
            None => self.outside[place.storage.index()].as_mut().unwrap(),
        };
        &mut whole[place.offset as usize..][..place.bytes as usize]
    }

    /// Returns a digest of the inputs.
    fn execute(&mut self, entry: &Entry) -> u64 {
        // A real kernel may write before it has read everything.
        let mut targets: Vec<Place> = entry.writes.to_vec();
        if let Some(request) = entry.in_place {
            targets.remove(request.output);
        }
        if entry.parts_in_place.contains(&true) {
            let mut slot = targets.remove(0);
            for (part, &in_place) in entry.reads.iter().zip(&entry.parts_in_place) {
                slot.bytes = part.bytes;
                targets.extend((!in_place).then_some(slot));
                slot.offset += part.bytes;
            }
        }
        targets
            .iter()
            .chain(&entry.scratch)
            .for_each(|place| self.bytes(place).fill(POISON));
        let inputs: Vec<_> = entry
            .reads
            .iter()
            .chain(&entry.updates)
            .map(|place| self.bytes(place).to_vec())
            .collect();
        for (place, bytes) in entry.writes.iter().chain(&entry.updates).zip(kernel(
            self.program,
            entry.step.index(),
            &inputs,
        )) {
            self.bytes(place).copy_from_slice(&bytes);
        }
        digest(&inputs)
    }
}
