//! Chooses the storages that leave the arena between uses.

use std::ops::Range;

use super::graph::ValueKind;
use super::levels::Levels;
use super::model::Model;
use super::output::{Storage, StorageKind};

/// What swapping one storage would do.
struct Choice {
    storage: usize,
    bytes: u64,
    seconds: f64,
    idle: Vec<Range<usize>>,
    /// The look-ahead before a temporary's first use, which costs room only if it swaps.
    lead: Range<usize>,
    taken: bool,
}

impl Choice {
    fn new(model: &Model, index: usize, storage: &Storage) -> Option<Self> {
        let round_trip = 2.0 * storage.bytes as f64 / model.options.swap_bytes_per_second;
        let seconds_per_load = match storage.kind {
            StorageKind::Temporary => round_trip,
            StorageKind::State(value) | StorageKind::Streamed(value) => match model.kind(value.0) {
                ValueKind::State { swappable: true } => round_trip,
                ValueKind::Streamed { load_seconds } => load_seconds,
                _ => return None,
            },
            _ => return None,
        };
        let arrival = |entry: usize| entry.saturating_sub(model.options.look_ahead);
        let mut idle = Vec::new();
        // An input is written into the arena, and stays there until its first use.
        let mut free_from = match storage.kind {
            StorageKind::Temporary => storage.uses[0],
            _ => storage.live.start,
        };
        for &entry in &storage.uses {
            if free_from < arrival(entry) {
                idle.push(free_from..arrival(entry));
            }
            free_from = entry + 1;
        }
        // A value that outlasts the run is loaded for its first use, however early that is.
        let loaded_at_once = storage.kind != StorageKind::Temporary
            && storage
                .uses
                .first()
                .is_some_and(|&first| arrival(first) == 0);
        let loads = idle.len() + usize::from(loaded_at_once);
        if free_from < storage.live.end {
            idle.push(free_from..storage.live.end);
        }
        (storage.bytes > 0 && !idle.is_empty()).then(|| Self {
            storage: index,
            bytes: model.round(storage.bytes),
            seconds: loads as f64 * seconds_per_load,
            idle,
            lead: arrival(storage.live.start)..storage.live.start,
            taken: false,
        })
    }

    fn highest_while_idle(&self, levels: &Levels) -> u64 {
        self.idle
            .iter()
            .map(|span| levels.max(span.clone()))
            .max()
            .unwrap_or(0)
    }

    fn toggle(&mut self, levels: &mut Levels) {
        self.taken = !self.taken;
        let freed = if self.taken {
            self.bytes as i64
        } else {
            -(self.bytes as i64)
        };
        self.idle
            .iter()
            .for_each(|span| levels.add(span.clone(), -freed));
        levels.add(self.lead.clone(), freed);
    }
}

/// Swaps storages until `profile` is within `budget` or nothing more helps, and updates both.
/// Returns the time that the transfers take.
pub(super) fn choose(
    model: &Model,
    storages: &mut [Storage],
    profile: &mut [u64],
    budget: u64,
) -> f64 {
    let mut levels = Levels::new(profile);
    let mut choices = ranked_choices(model, storages, profile, &levels, budget);
    let mut dearest_first: Vec<usize> = (0..choices.len()).rev().collect();
    dearest_first.sort_by(|&a, &b| choices[b].seconds.total_cmp(&choices[a].seconds));
    // The second round makes room for the look-ahead that the first one added.
    for _ in 0..2 {
        for choice in &mut choices {
            if !choice.taken && choice.highest_while_idle(&levels) > budget {
                choice.toggle(&mut levels);
            }
        }
        for &index in &dearest_first {
            let choice = &mut choices[index];
            if choice.taken
                && choice.highest_while_idle(&levels) + choice.bytes <= budget.max(levels.peak())
            {
                choice.toggle(&mut levels);
            }
        }
        if levels.peak() <= budget {
            break;
        }
    }
    for (entry, level) in profile.iter_mut().enumerate() {
        *level = levels.max(entry..entry + 1);
    }
    let mut seconds = 0.0;
    for choice in choices.into_iter().filter(|choice| choice.taken) {
        seconds += choice.seconds;
        storages[choice.storage].live.start = choice.lead.start;
        storages[choice.storage].idle = choice.idle;
    }
    seconds
}

/// Every choice, with the cheapest for the excess that it removes first.
fn ranked_choices(
    model: &Model,
    storages: &[Storage],
    profile: &[u64],
    levels: &Levels,
    budget: u64,
) -> Vec<Choice> {
    let mut over_before = vec![0; profile.len() + 1];
    for (entry, &level) in profile.iter().enumerate() {
        over_before[entry + 1] = over_before[entry] + usize::from(level > budget);
    }
    let price = |choice: &Choice| {
        let entries: usize = choice
            .idle
            .iter()
            .map(|span| over_before[span.end] - over_before[span.start])
            .sum();
        let useful = choice
            .bytes
            .min(choice.highest_while_idle(levels).saturating_sub(budget));
        if entries == 0 {
            f64::INFINITY
        } else {
            choice.seconds / (useful as f64 * (entries as f64).sqrt())
        }
    };
    let choices = storages
        .iter()
        .enumerate()
        .filter_map(|(index, storage)| Choice::new(model, index, storage));
    let mut ranked: Vec<_> = choices.map(|choice| (price(&choice), choice)).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().map(|(_, choice)| choice).collect()
}
