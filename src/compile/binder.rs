//! Turning the scheduler's places into operands, and collecting the requests that they need.

use std::collections::HashMap;
use std::sync::Arc;

use super::abstraction::Abstraction;
use super::passes::Lowered;
use super::program::{Launch, Operand, Task};
use super::requests::{Requests, Root};
use super::{ALIGNMENT, Job, Residency};
use crate::ops::view::View;
use crate::ops::{Source, Value};
use crate::pool::Order;
use crate::schedule::{Entry, Place, Schedule, Storage, StorageKind, ValueId};

pub(super) struct Binder<'a> {
    lowered: &'a Lowered,
    abstraction: &'a Abstraction,
    schedule: &'a Schedule,
    streams: bool,
    pub(super) requests: Requests,
    /// By storage, for those in the arena.
    roots: Vec<Option<usize>>,
    views: HashMap<(usize, u64, u64), usize>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(
        job: &Job<'_>,
        lowered: &'a Lowered,
        abstraction: &'a Abstraction,
        schedule: &'a Schedule,
    ) -> Self {
        let mut binder = Self {
            lowered,
            abstraction,
            schedule,
            streams: matches!(job.residency, Residency::StreamedWeights),
            requests: Requests::default(),
            roots: Vec::new(),
            views: HashMap::new(),
        };
        binder.requests.steps = schedule.entries.len() as Order;
        let names = lowered.draft.names.iter().rev();
        let names = names.map(|(value, name)| (*value, name.as_str())).collect();
        for (index, storage) in schedule.storages.iter().enumerate() {
            let in_arena = storage.bytes > 0 && !matches!(storage.kind, StorageKind::External(_));
            binder
                .roots
                .push(in_arena.then_some(binder.requests.roots.len()));
            if in_arena {
                let root = binder.root(job, index, storage, &names);
                binder.requests.roots.push(root);
            }
        }
        binder
    }

    fn root(
        &self,
        job: &Job<'_>,
        index: usize,
        storage: &Storage,
        names: &HashMap<Value, &str>,
    ) -> Root {
        let (mut label, mut file) = (self.label(index, storage, names), None);
        // Whole cache lines keep the bound within the planner's reach; a file's extent is exact.
        let mut bytes = storage.bytes.next_multiple_of(ALIGNMENT);
        if let StorageKind::Streamed(id) = storage.kind
            && let Source::Weight(index, weight) = self.source(id)
        {
            label = job.model.weights()[*index].0.as_str().into();
            (file, bytes) = (weight.file_range().cloned(), storage.bytes);
        }
        Root {
            label,
            bytes,
            orders: storage.uses.iter().map(|&entry| entry as Order).collect(),
            exposed: false,
            lasting: matches!(storage.kind, StorageKind::State(_)),
            swaps: storage.swaps(),
            file,
        }
    }

    /// The model's name for the first value in a storage, or else its node's name and its role.
    fn label(&self, index: usize, storage: &Storage, names: &HashMap<Value, &str>) -> Arc<str> {
        let Some(entry) = storage
            .uses
            .first()
            .map(|&entry| &self.schedule.entries[entry])
        else {
            return "unused".into();
        };
        let draft = &self.lowered.draft;
        let step = &draft.flow.steps[self.abstraction.steps[entry.step.index()].0];
        let written = entry
            .writes
            .iter()
            .position(|place| place.storage.index() == index);
        if let Some(&name) = written.and_then(|output| names.get(&step.outputs[output])) {
            return name.into();
        }
        let node = &draft.origins.nodes[step.origin];
        let role = match storage.kind {
            StorageKind::Scratch => "scratch",
            StorageKind::State(_) => "total",
            _ if node.backward => "backward",
            _ => step.op.name(),
        };
        format!("{} ({role})", node.name).into()
    }

    fn source(&self, id: ValueId) -> &'a Source {
        self.lowered
            .draft
            .flow
            .source(self.abstraction.values[id.index()])
    }

    fn operand(&mut self, place: &Place) -> Operand {
        let range = place.offset as usize..(place.offset + place.bytes) as usize;
        let storage = &self.schedule.storages[place.storage.index()];
        match (self.roots[place.storage.index()], storage.kind) {
            _ if range.is_empty() => Operand::Nothing,
            (Some(root), _) if place.bytes == self.requests.roots[root].bytes => {
                Operand::Arena(root)
            }
            (Some(root), _) => {
                let Requests { roots, views, .. } = &mut self.requests;
                let view = (root, place.offset, place.bytes);
                Operand::Arena(*self.views.entry(view).or_insert_with(|| {
                    views.push(view);
                    roots.len() + views.len() - 1
                }))
            }
            (None, StorageKind::External(id)) => match self.source(id) {
                &Source::Input(index) => {
                    let split = self.lowered.inputs[index].1;
                    let stride = if split { storage.bytes as usize } else { 0 };
                    Operand::Input {
                        index,
                        range,
                        stride,
                    }
                }
                &Source::WholeInput(index) => Operand::Input {
                    index,
                    range,
                    stride: 0,
                },
                &Source::Weight(index, _) if !self.streams => Operand::Weight(index, range),
                &Source::Moment(weight, moment) => Operand::Moment(weight, moment),
                Source::Weight(_, constant) | Source::Constant(constant) => {
                    Operand::Constant(constant.clone(), range)
                }
                Source::Computed | Source::Accumulator => Operand::Nothing,
            },
            (None, _) => Operand::Nothing,
        }
    }

    /// Where a value that is read after the last step lies.
    pub(super) fn result(&mut self, value: Value) -> Operand {
        let id = self.abstraction.ids[value.index()];
        let Some(place) = id.and_then(|id| self.schedule.place_of(id)) else {
            return Operand::Nothing;
        };
        if let Some(root) = self.roots[place.storage.index()] {
            self.requests.roots[root].exposed = true;
        }
        self.operand(&place)
    }

    pub(super) fn task(&mut self, entry: &Entry) -> Task {
        let (index, last_part_only) = self.abstraction.steps[entry.step.index()];
        let step = &self.lowered.draft.flow.steps[index];
        let in_place = entry.in_place.map(|granted| granted.input);
        let (op, launches) = match entry.parts_in_place.contains(&true) {
            true => (Arc::new(View::WHOLE) as _, self.copies(entry)),
            false => (
                step.op.clone(),
                [self.launch(entry, step.inputs.len(), in_place)].into(),
            ),
        };
        Task {
            op,
            launches,
            guard: entry
                .reads
                .get(step.inputs.len())
                .map(|place| self.operand(place)),
            in_place,
            origin: step.origin,
            last_part_only,
            recomputed: entry.recomputation,
        }
    }

    fn launch(&mut self, entry: &Entry, inputs: usize, in_place: Option<usize>) -> Launch {
        let reads = entry.reads[..inputs]
            .iter()
            .enumerate()
            .map(|(input, place)| match in_place == Some(input) {
                true => Operand::Nothing,
                false => self.operand(place),
            });
        let reads = reads.collect();
        let scratch = entry
            .scratch
            .map_or(Operand::Nothing, |place| self.operand(&place));
        let writes = entry
            .writes
            .iter()
            .chain(&entry.updates)
            .map(|place| self.operand(place));
        Launch {
            reads,
            writes: writes.chain([scratch]).collect(),
        }
    }

    /// A part to be copied may lie inside the result too, so each copy borrows only its own range.
    fn copies(&mut self, entry: &Entry) -> Box<[Launch]> {
        let (mut target, mut copies) = (entry.writes[0], Vec::new());
        for (part, &in_place) in entry.reads.iter().zip(&entry.parts_in_place) {
            target.bytes = part.bytes;
            if !in_place {
                copies.push(Launch {
                    reads: [self.operand(part)].into(),
                    writes: [self.operand(&target), Operand::Nothing].into(),
                });
            }
            target.offset += part.bytes;
        }
        copies.into()
    }
}
