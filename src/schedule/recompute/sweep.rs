//! Walks an order under a memory target, dropping values when it must and deriving them again
//! when they are next read.
//!
//! A value is dropped only with a proof that it can be had again: its writer becomes a debt, and
//! so do the writers of any inputs that are gone. Recomputations are walked like any other step,
//! so under a tight target they drop values in turn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::debts::Debts;
use super::timeline::Timeline;
use crate::schedule::model::Model;

/// The most steps that dropping one value may bring back from the dead.
const MAX_REVIVED: usize = 64;
const MAX_REVIVED_CAUTIOUSLY: usize = 4;
/// A sweep gives up at this many entries for each step, or in a large graph at two for each step
/// and `SPARE_ENTRIES` more.
const MAX_ENTRIES_PER_STEP: usize = 8;
const SPARE_ENTRIES: usize = 60_000;
/// A queued score counts as current if it has grown by less than this factor.
const STALENESS: f64 = 1.05;

/// How a sweep ranks the values that it could drop: by seconds per byte, adjusted.
#[derive(Clone, Copy)]
pub(in crate::schedule) struct Policy {
    /// The weight of the debts that a drop would join. Long chains need room when they run, so a
    /// high weight spreads the values that are kept.
    pub chain_weight: f64,
    /// A score is divided by the distance to the next use, after this many square roots of it.
    pub distance_roots: u32,
    /// Drop a value only if it is larger than the inputs that must then be kept longer. Otherwise
    /// the sweep counts on dropping those in their turn, which suits chains but not tangles.
    pub cautious: bool,
}

/// What one sweep is to achieve, and at what price.
#[derive(Clone, Copy)]
pub(in crate::schedule) struct Request<'a> {
    pub target: u64,
    pub policy: Policy,
    /// The highest price of any one drop.
    pub max_seconds_per_byte: f64,
    /// The most time for all recomputations together.
    pub max_seconds: f64,
    /// Carry on past entries that stay above the target, for swapping to deal with.
    pub best_effort: bool,
    /// Steps not to repeat.
    pub banned: &'a [usize],
}

impl Request<'_> {
    pub fn new(target: u64, policy: Policy) -> Self {
        Self {
            target,
            policy,
            max_seconds_per_byte: f64::INFINITY,
            max_seconds: f64::INFINITY,
            best_effort: false,
            banned: &[],
        }
    }
}

impl Timeline<'_> {
    /// The order with recomputations inserted, unless the request cannot be met.
    pub fn sweep(&self, request: Request) -> Option<Vec<usize>> {
        let model = self.model;
        let mut sweep = Sweep {
            model,
            timeline: self,
            request,
            now: 0,
            running: 0,
            held: model.persistent_bytes,
            values: vec![Tracked::default(); model.values()],
            debts: Debts::new(model),
            queue: BinaryHeap::new(),
            revived: Vec::new(),
            seconds: 0.0,
            sequence: Vec::with_capacity(2 * self.order.len()),
        };
        for value in model.given() {
            sweep.values[value].resident = true;
            sweep.held += model.bytes[value];
        }
        let mut stack = Vec::new();
        for (at, &step) in self.order.iter().enumerate() {
            sweep.now = at;
            sweep.pin(step);
            stack.push((step, 0));
            while let Some((step, checked)) = stack.pop() {
                let inputs = &model.inputs[step];
                let is_missing = |&input: &usize| {
                    model.is_temporary(inputs[input]) && !sweep.values[inputs[input]].resident
                };
                if let Some(missing) = (checked..inputs.len()).find(is_missing) {
                    let writer = model.writer(inputs[missing])?;
                    sweep.pin(writer);
                    stack.extend([(step, missing + 1), (writer, 0)]);
                } else {
                    sweep.run(step, !stack.is_empty())?;
                }
            }
        }
        Some(sweep.sequence)
    }
}

#[derive(Clone, Default)]
struct Tracked {
    resident: bool,
    /// How many steps that are about to run need it.
    pins: u32,
    /// How many of its reads in the order have run.
    reads_done: usize,
    /// Entries in the queue with another stamp are out of date.
    stamp: usize,
}

struct Sweep<'a> {
    model: &'a Model<'a>,
    timeline: &'a Timeline<'a>,
    request: Request<'a>,
    now: usize,
    /// The step that room is being made for.
    running: usize,
    held: u64,
    values: Vec<Tracked>,
    debts: Debts<'a>,
    /// Score (as bits, which sort alike), value and stamp. Scores mostly grow, so each is a lower
    /// bound that is brought up to date only when it reaches the front.
    queue: BinaryHeap<Reverse<(u64, usize, usize)>>,
    /// The steps that the last value priced would need.
    revived: Vec<usize>,
    /// The time of all recomputations promised so far.
    seconds: f64,
    sequence: Vec<usize>,
}

impl Sweep<'_> {
    fn pin(&mut self, step: usize) {
        self.model
            .temporary_inputs(step)
            .for_each(|value| self.values[value].pins += 1);
    }

    fn next_use(&self, value: usize) -> Option<usize> {
        let read = self.timeline.reads[value]
            .get(self.values[value].reads_done)
            .copied();
        read.into_iter()
            .chain(self.debts.holders(value, 0).next().map(|(due, _)| due))
            .min()
    }

    fn can_repeat(&self, step: usize, due: usize) -> bool {
        due <= self.timeline.deadlines[step] && !self.request.banned.contains(&step)
    }

    fn run(&mut self, step: usize, repeat: bool) -> Option<()> {
        let model = self.model;
        if repeat {
            self.debts.settle(step);
            model.results[step]
                .iter()
                .for_each(|&value| self.release(value));
        } else {
            model
                .temporary_inputs(step)
                .for_each(|value| self.values[value].reads_done += 1);
        }
        self.running = step;
        while self.level() > self.request.target && self.drop_cheapest() {}
        // A concatenation may turn out to need no room of its own.
        let excused =
            self.request.best_effort || (model.nests && model.graph.steps[step].concatenation);
        let too_large = self.level() > self.request.target && !excused;
        let max_entries =
            (MAX_ENTRIES_PER_STEP * model.steps()).min(2 * model.steps() + SPARE_ENTRIES);
        let too_long = self.sequence.len() >= max_entries;
        if too_large || too_long {
            return None;
        }
        self.sequence.push(step);
        for value in model.temporary_inputs(step) {
            self.values[value].pins -= 1;
            self.touch(value);
        }
        for &value in &model.results[step] {
            if model.is_temporary(value) {
                self.held += model.bytes[value];
                self.values[value].resident = true;
                self.touch(value);
            } else if !repeat {
                self.held += model.bytes[value];
            }
        }
        Some(())
    }

    /// A drop can raise this, by holding an input that the running step would have overwritten.
    fn level(&self) -> u64 {
        let saved = self
            .model
            .saving(self.running, |value| self.next_use(value).is_none());
        self.held + self.model.demand[self.running] - saved
    }

    fn release(&mut self, value: usize) {
        // An empty value only orders steps, and keeping it spares running its writer again.
        let bytes = self.model.bytes[value];
        if bytes > 0 && std::mem::take(&mut self.values[value].resident) {
            self.held -= bytes;
        }
    }

    /// Frees a value that was just used, or queues it as one that could be dropped.
    fn touch(&mut self, value: usize) {
        self.values[value].stamp += 1;
        let Some(due) = self.next_use(value) else {
            return self.release(value);
        };
        let (Some(writer), bytes) = (self.model.writer(value), self.model.bytes[value]) else {
            return;
        };
        if bytes > 0 && self.values[value].pins == 0 && self.can_repeat(writer, due) {
            let price = self.model.seconds(writer) / bytes as f64;
            if price <= self.request.max_seconds_per_byte {
                self.enqueue(value, price / self.reach(value, due));
            }
        }
    }

    fn enqueue(&mut self, value: usize, score: f64) {
        self.queue
            .push(Reverse((score.to_bits(), value, self.values[value].stamp)));
    }

    /// What the price of dropping `value` until `due` is divided by.
    fn reach(&self, value: usize, due: usize) -> f64 {
        let roots = 0..self.request.policy.distance_roots;
        let distance = roots.fold((due - self.now) as f64 + 0.5, |distance, _| distance.sqrt());
        distance / self.timeline.disturbance(value)
    }

    fn drop_cheapest(&mut self) -> bool {
        while let Some(Reverse((queued, value, stamp))) = self.queue.pop() {
            let tracked = &self.values[value];
            if !tracked.resident || tracked.pins > 0 || tracked.stamp != stamp {
                continue;
            }
            let Some(due) = self.next_use(value) else {
                continue;
            };
            let Some(score) = self.score(value, due) else {
                continue;
            };
            let rival = self
                .queue
                .peek()
                .map_or(f64::INFINITY, |next| f64::from_bits(next.0.0));
            if score > rival.max(f64::from_bits(queued) * STALENESS) {
                self.enqueue(value, score);
                continue;
            }
            for &step in &self.revived {
                if !self.debts.is_owed(step) {
                    self.seconds += self.model.seconds(step);
                }
                self.debts.owe(step, due);
            }
            self.release(value);
            return true;
        }
        false
    }

    /// What dropping `value` until `due` would cost, if it can be done. Fills `revived`.
    fn score(&mut self, value: usize, due: usize) -> Option<f64> {
        let model = self.model;
        let bytes = model.bytes[value] as f64;
        let (mut seconds, mut chained, mut gain) = (0.0, 0.0, bytes);
        self.revived.clear();
        self.revived.push(model.writer(value)?);
        let mut visited = 0;
        while let Some(&step) = self.revived.get(visited) {
            visited += 1;
            if self.debts.is_owed(step) {
                continue;
            }
            if !self.can_repeat(step, due) {
                return None;
            }
            seconds += model.seconds(step);
            if self.request.policy.chain_weight > 0.0 {
                chained += self.debts.neighbouring_seconds(step);
            }
            for input in model.temporary_inputs(step) {
                let writer = model.writer(input);
                if !self.values[input].resident {
                    let writer = writer?;
                    let coming = writer == self.running || self.debts.is_owed(writer);
                    if !coming && !self.revived.contains(&writer) {
                        self.revived.push(writer);
                    }
                    if self.revived.len() > MAX_REVIVED {
                        return None;
                    }
                } else if !self.lasts_until(input, due) {
                    // The input must be kept longer, or be dropped in its turn.
                    let kept = model.bytes[input] as f64;
                    if let Some(writer) = writer
                        && !self.request.policy.cautious
                        && self.can_repeat(writer, due)
                    {
                        seconds += model.seconds(writer) * (kept / bytes).min(1.0);
                    } else {
                        gain -= kept;
                    }
                }
            }
        }
        if self.request.policy.cautious
            && (gain <= 0.0 || self.revived.len() > MAX_REVIVED_CAUTIOUSLY)
        {
            return None;
        }
        // Even a drop that gains nothing later makes room now.
        let gain = gain.max(bytes / 16.0);
        let score =
            (seconds + self.request.policy.chain_weight * chained) / gain / self.reach(value, due);
        let affordable = self.seconds + seconds <= self.request.max_seconds;
        (affordable && seconds / gain <= self.request.max_seconds_per_byte).then_some(score)
    }

    fn lasts_until(&self, value: usize, due: usize) -> bool {
        self.timeline.reads[value]
            .last()
            .is_some_and(|&last| last >= due)
            || self.debts.holders(value, due).next().is_some()
    }
}
