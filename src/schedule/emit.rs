//! Writes a layout out as the public [`Schedule`].

use super::graph::{StepId, ValueId, ValueKind};
use super::layout::Layout;
use super::model::Model;
use super::output::{
    Entry, Place, Refusal, RefusalReason, Schedule, Storage, StorageId, StorageKind,
};

/// The storages of a layout, scratch aside, and where each block lies in them.
#[derive(Clone)]
pub(super) struct Storages {
    pub list: Vec<Storage>,
    homes: Vec<(usize, u64)>,
}

impl Storages {
    pub fn new(model: &Model, layout: &Layout) -> Self {
        let mut list = Vec::with_capacity(layout.blocks.len());
        let mut homes = vec![(0, 0); layout.blocks.len()];
        for (index, block) in layout
            .blocks
            .iter()
            .enumerate()
            .filter(|(_, block)| block.inside.is_none())
        {
            let value = &model.graph.values[block.value];
            let kind = match value.kind {
                ValueKind::Temporary | ValueKind::Output | ValueKind::Input => {
                    StorageKind::Temporary
                }
                ValueKind::External => StorageKind::External(ValueId(block.value)),
                ValueKind::State { .. } => StorageKind::State(ValueId(block.value)),
                ValueKind::Streamed { .. } => StorageKind::Streamed(ValueId(block.value)),
            };
            homes[index] = (list.len(), 0);
            list.push(Storage {
                bytes: value.bytes,
                kind,
                uses: Vec::new(),
                live: block.live.clone(),
                idle: Vec::new(),
            });
        }
        // A concatenation's block is made after those of its parts.
        for (index, block) in layout.blocks.iter().enumerate().rev() {
            if let Some((outer, offset)) = block.inside {
                homes[index] = (homes[outer].0, homes[outer].1 + offset);
            }
            if block.holds_output {
                list[homes[index].0].kind = StorageKind::Output;
            }
        }
        for (entry, &step) in layout.sequence.iter().enumerate() {
            let results = (layout.first_result[entry]..).take(model.results[step].len());
            for instance in layout.operands(entry).iter().copied().chain(results) {
                let uses = &mut list[homes[layout.instances[instance].block].0].uses;
                if uses.last() != Some(&entry) {
                    uses.push(entry);
                }
            }
        }
        Self { list, homes }
    }

    fn place(&self, model: &Model, layout: &Layout, instance: usize, view: ValueId) -> Place {
        let (storage, offset) = self.homes[layout.instances[instance].block];
        let view = &model.graph.values[view.0];
        Place {
            storage: StorageId(storage),
            offset: offset + view.offset,
            bytes: view.bytes,
        }
    }
}

/// `transfer_seconds` is the time that the idle spans in `storages` cost.
pub(super) fn emit(
    model: &Model,
    layout: &Layout,
    mut storages: Storages,
    peak_bytes: u64,
    transfer_seconds: f64,
) -> Schedule {
    let entries: Vec<_> = (0..layout.sequence.len())
        .map(|at| entry(model, layout, &mut storages, at))
        .collect();
    let seconds = |entry: &Entry| model.seconds(entry.step.0);
    let repeats = entries.iter().filter(|entry| entry.recomputation);
    Schedule {
        peak_bytes,
        seconds: transfer_seconds + entries.iter().map(seconds).sum::<f64>(),
        added_seconds: transfer_seconds + repeats.map(seconds).sum::<f64>(),
        refusals: refusals(model, layout),
        waits: model.options.concurrent.then(|| waits(model, layout)),
        look_ahead: model.options.look_ahead,
        final_places: final_places(model, layout, &storages),
        alignment: model.options.alignment,
        entries,
        storages: storages.list,
    }
}

fn entry(model: &Model, layout: &Layout, storages: &mut Storages, at: usize) -> Entry {
    let index = layout.sequence[at];
    let step = &model.graph.steps[index];
    let scratch = (step.scratch > 0).then(|| {
        let bytes = step.scratch;
        storages.list.push(Storage {
            bytes,
            kind: StorageKind::Scratch,
            uses: vec![at],
            live: at..at + 1,
            idle: Vec::new(),
        });
        Place {
            storage: StorageId(storages.list.len() - 1),
            offset: 0,
            bytes,
        }
    });
    let place =
        |(instance, &view): (usize, &ValueId)| storages.place(model, layout, instance, view);
    let operands = layout.operands(at).iter().copied();
    let mut entry = Entry {
        step: StepId(index),
        recomputation: layout.repeats[at],
        reads: operands.clone().zip(&step.reads).map(place).collect(),
        writes: (layout.first_result[at]..)
            .zip(&step.writes)
            .map(place)
            .collect(),
        updates: operands
            .skip(step.reads.len())
            .zip(&step.updates)
            .map(place)
            .collect(),
        scratch,
        in_place: layout.granted[at].map(|offer| model.offers[index][offer].request),
        parts_in_place: Vec::new(),
    };
    if step.concatenation {
        let mut slot = entry.writes[0];
        for part in &entry.reads {
            entry
                .parts_in_place
                .push((part.storage, part.offset) == (slot.storage, slot.offset));
            slot.offset += part.bytes;
        }
    }
    entry
}

fn refusals(model: &Model, layout: &Layout) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for (entry, &step) in layout.sequence.iter().enumerate() {
        for (index, offer) in model.offers[step].iter().enumerate() {
            if layout.granted[entry] != Some(index) {
                let reason = layout
                    .obstacle(model, entry, offer)
                    .unwrap_or(RefusalReason::OtherGranted);
                refusals.push(Refusal {
                    entry,
                    request: offer.request,
                    reason,
                });
            }
        }
    }
    refusals
}

fn waits(model: &Model, layout: &Layout) -> Vec<(usize, usize)> {
    let mut writers = vec![None; layout.instances.len()];
    let mut readers = vec![Vec::new(); layout.instances.len()];
    let mut waits = Vec::new();
    for (entry, &step) in layout.sequence.iter().enumerate() {
        let (reads, updates) = layout
            .operands(entry)
            .split_at(model.graph.steps[step].reads.len());
        for &instance in reads {
            waits.extend(writers[instance].map(|writer| (writer, entry)));
            readers[instance].push(entry);
        }
        for &instance in updates {
            let earlier = readers[instance]
                .drain(..)
                .chain(writers[instance].replace(entry));
            waits.extend(
                earlier
                    .filter(|&other| other != entry)
                    .map(|other| (other, entry)),
            );
        }
        writers[layout.first_result[entry]..][..model.results[step].len()].fill(Some(entry));
    }
    waits.sort_unstable();
    waits.dedup();
    waits
}

fn final_places(model: &Model, layout: &Layout, storages: &Storages) -> Vec<Option<Place>> {
    let mut lasting = vec![None; model.values()];
    for (index, instance) in layout.instances.iter().enumerate() {
        if model.kind(instance.value) != ValueKind::Temporary {
            lasting[instance.value].get_or_insert(index);
        }
    }
    let views = model.graph.values.iter().enumerate();
    views
        .map(|(view, value)| {
            lasting[value.root]
                .map(|instance| storages.place(model, layout, instance, ValueId(view)))
        })
        .collect()
}
