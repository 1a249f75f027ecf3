//! The replay's checks of storages: their spans, their kinds and their sum.

use std::collections::HashSet;

use super::Fault;
use crate::schedule::graph::{Graph, ValueId, ValueKind};
use crate::schedule::output::{Place, Schedule, Storage, StorageId, StorageKind};

/// The value that a storage holds before the run starts.
pub(super) fn tenant(storage: &Storage) -> Option<ValueId> {
    match storage.kind {
        StorageKind::External(value) | StorageKind::State(value) | StorageKind::Streamed(value) => {
            Some(value)
        }
        StorageKind::Temporary | StorageKind::Output | StorageKind::Scratch => None,
    }
}

pub(super) fn check(graph: &Graph, schedule: &Schedule) -> Result<(), Fault> {
    let horizon = schedule.entries.len().max(1);
    let mut tenants = HashSet::new();
    let mut changes = vec![0i128; horizon + 1];
    for (index, storage) in schedule.storages.iter().enumerate() {
        let gaps = storage.idle.iter().flat_map(|gap| [gap.start, gap.end]);
        let ascending = [storage.live.start]
            .into_iter()
            .chain(gaps)
            .chain([storage.live.end, horizon])
            .is_sorted();
        let unique = tenant(storage).is_none_or(|value| tenants.insert(value));
        if !ascending || !unique || !suits_kind(graph, storage, horizon) {
            return Err(Fault::BadStorage(StorageId(index)));
        }
        let bytes = u128::from(storage.bytes).next_multiple_of(schedule.alignment.into()) as i128;
        for span in storage.resident() {
            changes[span.start] += bytes;
            changes[span.end] -= bytes;
        }
    }
    let (_, peak) = changes.iter().fold((0, 0), |(level, peak), change| {
        (level + change, peak.max(level + change))
    });
    if peak == i128::from(schedule.peak_bytes) {
        Ok(())
    } else {
        Err(Fault::WrongPeak(peak as u128))
    }
}

fn suits_kind(graph: &Graph, storage: &Storage, horizon: usize) -> bool {
    let Some(id) = tenant(storage) else {
        return storage.kind != StorageKind::Output
            || (storage.live.end == horizon && !storage.swaps());
    };
    let Some(value) = graph.values.get(id.0) else {
        return false;
    };
    let may_swap = match (storage.kind, value.kind) {
        (StorageKind::External(_), ValueKind::External) => false,
        (StorageKind::State(_), ValueKind::State { swappable }) => swappable,
        (StorageKind::Streamed(_), ValueKind::Streamed { .. }) => true,
        _ => return false,
    };
    value.root == id.0
        && value.bytes == storage.bytes
        && storage.live == (0..horizon)
        && (may_swap || !storage.swaps())
}

/// Checks that `place` is in the arena when the run starts, and is no other value's for good.
pub(super) fn check_ready_for_input(schedule: &Schedule, place: &Place) -> Result<(), Fault> {
    let storage = schedule.storages.get(place.storage.0).filter(|storage| {
        let first = storage.resident().next();
        tenant(storage).is_none() && first.is_some_and(|span| span.start == 0)
    });
    storage.map(drop).ok_or(Fault::Unavailable(place.storage))
}

pub(super) fn check_available(
    schedule: &Schedule,
    entry: usize,
    place: &Place,
) -> Result<(), Fault> {
    let available = schedule
        .storages
        .get(place.storage.0)
        .is_some_and(|storage| {
            let from = entry.saturating_sub(if storage.swaps() {
                schedule.look_ahead
            } else {
                0
            });
            let next_gap = storage
                .idle
                .get(storage.idle.partition_point(|gap| gap.end <= from));
            place
                .offset
                .checked_add(place.bytes)
                .is_some_and(|end| end <= storage.bytes)
                && storage.uses.binary_search(&entry).is_ok()
                && storage.live.start <= from
                && entry < storage.live.end
                && next_gap.is_none_or(|gap| gap.start > entry)
        });
    if available {
        Ok(())
    } else {
        Err(Fault::Unavailable(place.storage))
    }
}
