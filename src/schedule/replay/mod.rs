//! Proves that a schedule computes its graph. It shares no code with the scheduler.
//!
//! The replay tracks which value each range of each storage holds. If every read finds its value
//! intact, and finds every changing value after as many updates as in the graph's own order, then
//! by induction each entry computes what its step does in that order.

mod contents;
mod fault;
mod storages;

use std::collections::BTreeSet;

use contents::Contents;
pub use fault::{Fault, ReplayError};

use super::graph::{Graph, Step, StepId, ValueId, ValueKind};
use super::output::{Entry, Place, Schedule, StorageId, StorageKind};

impl Graph {
    /// Checks, without running anything, that every step runs, that every read finds its value,
    /// that outputs and state are intact at the end, and that the peak is as stated.
    ///
    /// # Errors
    /// The first fault, and the entry that has it.
    pub fn replay(&self, schedule: &Schedule) -> Result<(), ReplayError> {
        let overall = |fault| ReplayError { entry: None, fault };
        storages::check(self, schedule).map_err(overall)?;
        let mut replay = Replay::new(self, schedule);
        replay.receive_inputs().map_err(overall)?;
        for (at, entry) in schedule.entries.iter().enumerate() {
            replay.run(at, entry).map_err(|fault| ReplayError {
                entry: Some(at),
                fault,
            })?;
        }
        replay.finish().map_err(overall)
    }
}

struct Replay<'a> {
    graph: &'a Graph,
    schedule: &'a Schedule,
    contents: Contents,
    has_run: Vec<bool>,
    /// By value: the steps that update it, and how many of them have run.
    updates: Vec<(Vec<usize>, usize)>,
    /// The schedule's waits, as the later entry and the earlier one.
    waits: Option<BTreeSet<(usize, usize)>>,
    /// The entries that the current one must come after.
    earlier: Vec<usize>,
}

impl<'a> Replay<'a> {
    fn new(graph: &'a Graph, schedule: &'a Schedule) -> Self {
        let mut updates = vec![(Vec::new(), 0); graph.values.len()];
        for (index, step) in graph.steps.iter().enumerate() {
            for value in &step.updates {
                updates[graph.values[value.0].root].0.push(index);
            }
        }
        let mut contents = Contents::default();
        for (index, storage) in schedule.storages.iter().enumerate() {
            if let Some(value) = storages::tenant(storage) {
                contents.create(
                    value.0,
                    Place {
                        storage: StorageId(index),
                        offset: 0,
                        bytes: storage.bytes,
                    },
                    None,
                );
            }
        }
        let waits = schedule.waits.as_ref().map(|waits| {
            waits
                .iter()
                .map(|&(earlier, later)| (later, earlier))
                .collect()
        });
        Self {
            graph,
            schedule,
            contents,
            has_run: vec![false; graph.steps.len()],
            updates,
            waits,
            earlier: Vec::new(),
        }
    }

    /// Writes the inputs where the schedule asks for them. A missing one shows when it is read.
    fn receive_inputs(&mut self) -> Result<(), Fault> {
        for (index, value) in self.graph.values.iter().enumerate() {
            if value.root == index
                && value.kind == ValueKind::Input
                && let Some(place) = self.schedule.place_of(ValueId(index))
            {
                storages::check_ready_for_input(self.schedule, &place)?;
                let replica = self.contents.create(index, place, None);
                self.contents.fill(replica, place, &mut self.earlier);
            }
        }
        Ok(())
    }

    fn run(&mut self, at: usize, entry: &Entry) -> Result<(), Fault> {
        let step = self.graph.steps.get(entry.step.0).ok_or(Fault::Mismatch)?;
        let repeat = std::mem::replace(&mut self.has_run[entry.step.0], true);
        if repeat && !(step.repeatable && step.updates.is_empty()) {
            return Err(Fault::Repeated(entry.step));
        }
        if repeat != entry.recomputation || !self.matches(step, entry) {
            return Err(Fault::Mismatch);
        }
        let results = entry.writes.iter().chain(&entry.scratch);
        for place in entry
            .reads
            .iter()
            .chain(&entry.updates)
            .chain(results.clone())
        {
            storages::check_available(self.schedule, at, place)?;
        }
        if let Some(place) = results
            .clone()
            .find(|place| storages::tenant(&self.schedule.storages[place.storage.0]).is_some())
        {
            return Err(Fault::Protected(place.storage));
        }

        let mut inputs = Vec::new();
        for (&value, place) in step.reads.iter().zip(&entry.reads) {
            let replica = self.current(entry.step, value, place)?;
            self.contents.read(replica, at, &mut self.earlier);
            inputs.push(replica);
        }
        for (&value, place) in step.updates.iter().zip(&entry.updates) {
            let replica = self.current(entry.step, value, place)?;
            self.contents.update(replica, at, &mut self.earlier);
        }
        for value in &step.updates {
            self.updates[self.graph.values[value.0].root].1 += 1;
        }
        let outputs = self.write(at, step, entry, &inputs)?;

        // A step's operands coexist: only the input that it runs in place on may have gone.
        let overwritten = entry.in_place.map(|request| request.input);
        let inputs = step
            .reads
            .iter()
            .zip(inputs)
            .enumerate()
            .filter(|&(position, _)| Some(position) != overwritten);
        let mut operands = inputs
            .map(|(_, input)| input)
            .chain(step.writes.iter().zip(outputs));
        if let Some((&value, _)) = operands.find(|&(_, replica)| !self.contents.is_intact(replica))
        {
            return Err(Fault::Missing(value));
        }
        self.check_waits(at)
    }

    fn matches(&self, step: &Step, entry: &Entry) -> bool {
        let same = |values: &[ValueId], places: &[Place]| {
            values
                .iter()
                .map(|value| self.graph.values[value.0].bytes)
                .eq(places.iter().map(|place| place.bytes))
        };
        same(&step.reads, &entry.reads)
            && same(&step.writes, &entry.writes)
            && same(&step.updates, &entry.updates)
            && entry.scratch.map_or(0, |place| place.bytes) == step.scratch
            && entry.parts_in_place.len()
                == if step.concatenation {
                    step.reads.len()
                } else {
                    0
                }
            && entry.in_place.is_none_or(|request| {
                step.in_place.contains(&request)
                    && entry.reads[request.input] == entry.writes[request.output]
            })
    }

    /// The replica that holds `view` at `place`.
    fn locate(&self, view: ValueId, place: &Place) -> Result<usize, Fault> {
        let value = &self.graph.values[view.0];
        let start = place.offset.checked_sub(value.offset);
        start
            .and_then(|start| self.contents.find(value.root, place.storage.0, start))
            .ok_or(Fault::Missing(view))
    }

    /// As `locate`, and after exactly the updates that precede `step` in the graph.
    fn current(&self, step: StepId, view: ValueId, place: &Place) -> Result<usize, Fault> {
        let (updaters, done) = &self.updates[self.graph.values[view.0].root];
        if updaters.partition_point(|&updater| updater < step.0) != *done {
            return Err(Fault::WrongVersion(view));
        }
        self.locate(view, place)
    }

    fn write(
        &mut self,
        at: usize,
        step: &Step,
        entry: &Entry,
        inputs: &[usize],
    ) -> Result<Vec<usize>, Fault> {
        let mut outputs = Vec::new();
        for (value, &place) in step.writes.iter().zip(&entry.writes) {
            let replica = self.contents.create(value.0, place, Some(at));
            outputs.push(replica);
            if !step.concatenation {
                self.contents.fill(replica, place, &mut self.earlier);
                continue;
            }
            let mut slot = place;
            for ((part, &in_place), &input) in
                entry.reads.iter().zip(&entry.parts_in_place).zip(inputs)
            {
                slot.bytes = part.bytes;
                match in_place {
                    true if slot == *part => self.contents.include(replica, input),
                    true => return Err(Fault::Mismatch),
                    false => self.contents.fill(replica, slot, &mut self.earlier),
                }
                slot.offset += part.bytes;
            }
        }
        if let Some(place) = entry.scratch {
            self.contents.destroy(place, &mut self.earlier);
        }
        Ok(outputs)
    }

    /// Follows waits back from `at` until it has met every entry in `earlier`.
    fn check_waits(&mut self, at: usize) -> Result<(), Fault> {
        let needed = self.earlier.drain(..);
        let Some(waits) = &self.waits else {
            return Ok(());
        };
        let mut needed: BTreeSet<usize> = needed
            .filter(|&other| other != at && !waits.contains(&(at, other)))
            .collect();
        let mut reached = BTreeSet::from([at]);
        while let Some(&latest) = needed.last() {
            let next = reached
                .pop_last()
                .filter(|&next| next >= latest)
                .ok_or(Fault::Race(latest))?;
            needed.remove(&next);
            reached.extend(
                waits
                    .range((next, 0)..(next, next))
                    .map(|&(_, earlier)| earlier),
            );
        }
        Ok(())
    }

    fn finish(&self) -> Result<(), Fault> {
        if let Some(step) = self.has_run.iter().position(|&has_run| !has_run) {
            return Err(Fault::Skipped(StepId(step)));
        }
        for view in (0..self.graph.values.len()).map(ValueId) {
            let kind = self.graph.root(view).kind;
            if matches!(kind, ValueKind::Temporary | ValueKind::Input) {
                continue;
            }
            let place = self.schedule.place_of(view).ok_or(Fault::Missing(view))?;
            self.locate(view, &place)?;
            if kind == ValueKind::Output
                && self.schedule.storages[place.storage.0].kind != StorageKind::Output
            {
                return Err(Fault::BadStorage(place.storage));
            }
        }
        Ok(())
    }
}
