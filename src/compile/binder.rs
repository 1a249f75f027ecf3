//! Turning the scheduler's places into operands, and collecting the requests that they need.

use std::collections::HashMap;
use std::sync::Arc;

use super::ALIGNMENT;
use super::candidate::Candidate;
use super::code::{Home, Launch, Mention, Operand, Task};
use super::requests::{Requests, Root};
use crate::ir::{Op, Source, Value};
use crate::pool::Order;
use crate::schedule::{Entry, Place, Schedule, Storage, StorageKind, ValueId};

pub(super) struct Binder<'a> {
    candidate: &'a Candidate<'a>,
    schedule: &'a Schedule,
    pub(super) requests: Requests,
    /// The weights that the scheduler found room for throughout.
    pub(super) pinned: Vec<usize>,
    /// By storage.
    homes: Vec<Home>,
    /// The model's names for computed values.
    names: HashMap<Value, Arc<str>>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(candidate: &'a Candidate<'a>, schedule: &'a Schedule) -> Self {
        let names = candidate.lowered.draft.names.iter().rev();
        let mut binder = Self {
            candidate,
            schedule,
            requests: Requests::default(),
            pinned: Vec::new(),
            homes: Vec::new(),
            names: names
                .map(|(value, name)| (*value, name.as_str().into()))
                .collect(),
        };
        binder.requests.steps = schedule.entries.len() as Order;
        for (index, storage) in schedule.storages.iter().enumerate() {
            let home = match storage.kind {
                _ if storage.bytes == 0 => Home::Nowhere,
                StorageKind::External(id) => binder.outside(id),
                StorageKind::Streamed(id) if !storage.swaps() => {
                    let home = binder.outside(id);
                    binder
                        .pinned
                        .extend(if let Home::State { weight, .. } = home {
                            Some(weight)
                        } else {
                            None
                        });
                    home
                }
                _ => {
                    let root = binder.root(index, storage);
                    binder.requests.roots.push(root);
                    Home::Arena(binder.requests.roots.len() - 1)
                }
            };
            binder.homes.push(home);
        }
        binder.link_recomputed();
        binder
    }

    fn root_of(&self, place: &Place) -> Option<usize> {
        match self.homes[place.storage.index()] {
            Home::Arena(root) => Some(root),
            _ => None,
        }
    }

    /// Ties each root that a repeated step begins to the root of that step's first run.
    fn link_recomputed(&mut self) {
        let mut first_runs = HashMap::new();
        for entry in &self.schedule.entries {
            let first: &Entry = first_runs.entry(entry.step).or_insert(entry);
            for (before, again) in first
                .writes
                .iter()
                .zip(&entry.writes)
                .filter(|_| entry.recomputation)
            {
                if let Some((before, again)) = self.root_of(before).zip(self.root_of(again)) {
                    let roots = &mut self.requests.roots;
                    let original = *roots[before].first_computed_in.get_or_insert(before);
                    roots[again].first_computed_in.get_or_insert(original);
                }
            }
        }
    }

    fn kind(&self, storage: &Storage) -> &'static str {
        let first = storage
            .uses
            .first()
            .map(|&entry| self.schedule.entries[entry].step);
        let origins = &self.candidate.lowered.draft.origins;
        let is_backward =
            first.is_some_and(|step| origins[self.candidate.step(step).origin].backward);
        match storage.kind {
            StorageKind::Scratch => "scratch",
            StorageKind::Streamed(id) if matches!(self.source(id), Source::Weight(..)) => "weight",
            StorageKind::Streamed(_) => "state",
            _ if is_backward => "gradient",
            StorageKind::State(_) => "state",
            StorageKind::Output => "output",
            _ => "activation",
        }
    }

    fn mention(&self, place: &Place, value: Value) -> Mention {
        let model = self.candidate.job.model;
        let name = match *self.candidate.lowered.draft.flow.source(value) {
            Source::Weight(index, _) => Some(model.weights()[index].0.as_str().into()),
            Source::Input(index) | Source::WholeInput(index) => Some(
                model
                    .inputs()
                    .get(index)
                    .map_or("labels", |port| port.name())
                    .into(),
            ),
            Source::Moment { .. } => Some("optimiser state".into()),
            Source::Cache(_) => Some("cache".into()),
            _ => self.names.get(&value).cloned(),
        };
        Mention {
            name,
            root: self.root_of(place),
            ty: self.candidate.extents.of(value),
        }
    }

    fn source(&self, id: ValueId) -> &'a Source {
        self.candidate
            .lowered
            .draft
            .flow
            .source(self.candidate.abstraction.values[id.index()])
    }

    fn outside(&self, id: ValueId) -> Home {
        let lowered = self.candidate.lowered;
        match *self.source(id) {
            Source::Input(index) => Home::Input {
                index,
                is_split: lowered.inputs[index]
                    .as_ref()
                    .is_some_and(|ty| lowered.draft.splits(&ty.dims)),
            },
            Source::WholeInput(index) => Home::Input {
                index,
                is_split: false,
            },
            Source::Weight(weight, _) => Home::State { weight, copy: 0 },
            Source::Moment { weight, moment } => Home::State {
                weight,
                copy: moment + 1,
            },
            Source::Constant(ref constant) => Home::Constant(constant.clone()),
            Source::Cache(index) => Home::Cache(index),
            Source::Computed | Source::Accumulator => Home::Nowhere,
        }
    }

    fn root(&self, index: usize, storage: &Storage) -> Root {
        // Whole cache lines keep the bound within the planner's reach; a file's extent is exact.
        let (mut label, mut file, mut bytes) = (
            self.label(index, storage),
            None,
            storage.bytes.next_multiple_of(ALIGNMENT),
        );
        if let StorageKind::Streamed(id) = storage.kind
            && let Source::Weight(index, weight) = self.source(id)
        {
            (label, file, bytes) = (
                self.candidate.job.model.weights()[*index].0.as_str().into(),
                weight.file_range().cloned(),
                storage.bytes,
            );
        }
        Root {
            label,
            kind: self.kind(storage),
            first_computed_in: None,
            bytes,
            tenants: Default::default(),
            orders: storage.uses.iter().map(|&entry| entry as Order).collect(),
            exposed: false,
            lasting: matches!(storage.kind, StorageKind::State(_)),
            swaps: storage.swaps(),
            file,
        }
    }

    /// The model's name for the first value in a storage, or else its node's name and its role.
    fn label(&self, index: usize, storage: &Storage) -> Arc<str> {
        let Some(entry) = storage
            .uses
            .first()
            .map(|&entry| &self.schedule.entries[entry])
        else {
            return "unused".into();
        };
        let step = self.candidate.step(entry.step);
        let written = entry
            .writes
            .iter()
            .position(|place| place.storage.index() == index);
        if let Some(name) = written.and_then(|output| self.names.get(&step.outputs[output])) {
            return name.clone();
        }
        let node = &self.candidate.lowered.draft.origins[step.origin];
        let role = match storage.kind {
            StorageKind::Scratch => "scratch",
            StorageKind::State(_) => "total",
            _ if node.backward => "backward",
            _ => step.op.name(),
        };
        format!("{} ({role})", node.name).into()
    }

    fn operand(&mut self, place: &Place, value: Value) -> Operand {
        let (offset, ty) = (place.offset as usize, self.candidate.extents.of(value));
        let home = if place.bytes == 0 {
            Home::Nowhere
        } else {
            self.homes[place.storage.index()].clone()
        };
        if let Home::Arena(root) = home
            && let tenants = &mut self.requests.roots[root].tenants
            && !tenants
                .iter()
                .rev()
                .take(8)
                .any(|&tenant| tenant == (offset, ty))
        {
            tenants.push((offset, ty));
        }
        Operand { home, offset, ty }
    }

    /// Where a value that is read after the last step lies.
    pub(super) fn result(&mut self, value: Value) -> Operand {
        let Some(place) =
            self.candidate.abstraction.ids[value.index()].and_then(|id| self.schedule.place_of(id))
        else {
            return Operand {
                home: Home::Nowhere,
                offset: 0,
                ty: self.candidate.extents.of(value),
            };
        };
        if let Home::Arena(root) = self.homes[place.storage.index()] {
            self.requests.roots[root].exposed = true;
        }
        self.operand(&place, value)
    }

    pub(super) fn task(&mut self, entry: &Entry) -> Task {
        let (step, index) = (
            self.candidate.step(entry.step),
            self.candidate.abstraction.steps[entry.step.index()],
        );
        let (op, launches) = if entry.parts_in_place.contains(&true) {
            (Op::View(0), self.copies(entry, &step.inputs))
        } else {
            let writes = entry.writes.iter().chain(&entry.updates).zip(step.writes());
            let operands = entry
                .reads
                .iter()
                .zip(step.inputs.iter().copied())
                .chain(writes)
                .map(|(place, value)| self.operand(place, value));
            (
                step.op.clone(),
                [Launch::new(operands.collect(), step.inputs.len())].into(),
            )
        };
        let reads = entry.reads.iter().zip(step.inputs.iter().copied());
        let writes = entry.writes.iter().chain(&entry.updates).zip(step.writes());
        let mention = |(place, value)| self.mention(place, value);
        Task {
            mentions: [reads.map(mention).collect(), writes.map(mention).collect()],
            op,
            launches,
            guard: entry
                .reads
                .last()
                .zip(step.guard)
                .map(|(place, guard)| self.operand(place, guard)),
            scratch: entry.scratch.and_then(|place| self.root_of(&place)),
            in_place: entry.in_place.map(|granted| granted.input),
            fetches: self.candidate.fetches[index],
            origin: step.origin,
            last_only: self.candidate.lowered.last_only[index],
            recomputed: entry.recomputation,
        }
    }

    /// A part to be copied may lie inside the result too, so each copy borrows only its own range.
    fn copies(&mut self, entry: &Entry, parts: &[Value]) -> Box<[Launch]> {
        let (mut target, mut copies) = (entry.writes[0], Vec::new());
        for ((place, &part), &in_place) in entry.reads.iter().zip(parts).zip(&entry.parts_in_place)
        {
            target.bytes = place.bytes;
            let operands = vec![self.operand(place, part), self.operand(&target, part)];
            copies.extend((!in_place).then(|| Launch::new(operands, 1)));
            target.offset += place.bytes;
        }
        copies.into()
    }
}
