//! Takes out the recomputations that a budget does not need.
//!
//! A temporary takes room at each entry that touches it, and between two such entries exactly
//! when the second one reads it. So removing an entry changes levels only as far as the
//! neighbouring uses of its operands.

use std::ops::Range;

use smallvec::SmallVec;

use crate::schedule::draft::Draft;
use crate::schedule::levels::Levels;
use crate::schedule::lists::Lists;
use crate::schedule::model::Model;

/// The most entries that one trial removes: a recomputation, and those that only fed it.
const MAX_CASCADE: usize = 8;

struct Pruner<'a> {
    model: &'a Model<'a>,
    sequence: &'a [usize],
    /// By temporary: the entries that write or read it.
    uses: Lists,
    removed: Vec<bool>,
    levels: Levels,
    /// The changes of the current trial, which reach `levels` when it is judged.
    changes: Vec<(Range<usize>, i64)>,
}

/// The draft's sequence without the recomputations that `budget` can spare, the dearest tried
/// first; `None` if all are needed. Swapping and concatenation are taken to stay as they are, so
/// the result has to be measured again.
pub(in crate::schedule) fn prune(model: &Model, draft: &Draft, budget: u64) -> Option<Vec<usize>> {
    let sequence = draft.sequence();
    let mut latest_first: Vec<usize> = draft.repeats().collect();
    latest_first.reverse();
    let mut dearest_first = latest_first.clone();
    dearest_first.sort_by(|&a, &b| {
        model
            .seconds(sequence[b])
            .total_cmp(&model.seconds(sequence[a]))
    });
    let mut uses = Vec::new();
    // An output's only uses here are its writer's runs, so a repeat's copy of it counts as unread.
    for (entry, &step) in sequence.iter().enumerate() {
        let operands = model
            .temporary_inputs(step)
            .chain(model.results[step].iter().copied());
        uses.extend(operands.map(|value| (value, entry)));
    }
    let mut pruner = Pruner {
        model,
        sequence,
        uses: Lists::group(model.values(), &uses),
        removed: vec![false; sequence.len()],
        levels: Levels::new(&draft.profile),
        changes: Vec::new(),
    };
    if !pruner.pass(&dearest_first, budget) {
        return None;
    }
    // One removal can free the room for another, or leave an entry with no reader.
    pruner.pass(&latest_first, budget);
    Some(
        (0..sequence.len())
            .filter(|&entry| !pruner.removed[entry])
            .map(|entry| sequence[entry])
            .collect(),
    )
}

impl Pruner<'_> {
    fn pass(&mut self, entries: &[usize], budget: u64) -> bool {
        let mut any = false;
        let mut trial = Vec::new();
        for &entry in entries {
            if self.removed[entry] {
                continue;
            }
            trial.clear();
            trial.push(entry);
            self.changes.clear();
            let mut next = 0;
            while next < trial.len() {
                self.remove(trial[next], &mut trial);
                next += 1;
            }
            if self.commit_within(budget) {
                any = true;
            } else {
                trial.iter().for_each(|&entry| self.removed[entry] = false);
            }
        }
        any
    }

    /// Applies the trial's changes, unless they break the budget.
    fn commit_within(&mut self, budget: u64) -> bool {
        // Most trials fail before they free anything, which one look shows.
        let freeing = self
            .changes
            .iter()
            .filter(|(span, bytes)| *bytes < 0 && !span.is_empty());
        let first_freed = freeing
            .map(|(span, _)| span.start)
            .min()
            .unwrap_or(usize::MAX);
        if let Some((span, bytes)) = self.changes.first()
            && span.start < span.end.min(first_freed)
            && self
                .levels
                .max(span.start..span.end.min(first_freed))
                .saturating_add_signed(*bytes)
                > budget
        {
            return false;
        }
        self.apply(1);
        let fits = self.levels.peak() <= budget;
        if !fits {
            self.apply(-1);
        }
        fits
    }

    fn apply(&mut self, sign: i64) {
        for (span, bytes) in &self.changes {
            self.levels.add(span.clone(), sign * bytes);
        }
    }

    /// Removes `entry`, and appends to `trial` the recomputations that it alone read.
    fn remove(&mut self, entry: usize, trial: &mut Vec<usize>) {
        let model = self.model;
        let step = self.sequence[entry];
        let operands = model
            .temporary_inputs(step)
            .chain(model.results[step].iter().copied());
        let mut neighbours: SmallVec<[usize; 4]> = operands
            .filter_map(|value| self.use_before(value, entry))
            .collect();
        neighbours.sort_unstable();
        neighbours.dedup();
        let saved: SmallVec<[i64; 4]> =
            neighbours.iter().map(|&other| self.saving(other)).collect();

        let mut own = self.saving(entry) - model.demand[step] as i64;
        self.removed[entry] = true;
        for &value in &model.results[step] {
            if self.is_read_after(value, entry) {
                own += model.bytes[value] as i64;
                self.change_since_last_use(value, entry, entry, 1);
            }
        }
        for value in model.temporary_inputs(step) {
            if !self.is_read_after(value, entry) {
                self.change_since_last_use(value, entry, entry + 1, -1);
            }
        }
        self.changes.push((entry..entry + 1, own));
        for (other, saved) in neighbours.into_iter().zip(saved) {
            self.changes
                .push((other..other + 1, saved - self.saving(other)));
            if trial.len() < MAX_CASCADE && self.is_unread_repeat(other) && !trial.contains(&other)
            {
                trial.push(other);
            }
        }
    }

    fn change_since_last_use(&mut self, value: usize, entry: usize, end: usize, sign: i64) {
        if let Some(before) = self.use_before(value, entry) {
            self.changes
                .push((before + 1..end, sign * self.model.bytes[value] as i64));
        }
    }

    fn is_unread_repeat(&self, entry: usize) -> bool {
        let results = &self.model.results[self.sequence[entry]];
        results
            .first()
            .is_some_and(|&value| self.uses[value][0] != entry)
            && !results
                .iter()
                .any(|&value| self.is_read_after(value, entry))
    }

    fn saving(&self, entry: usize) -> i64 {
        self.model.saving(self.sequence[entry], |value| {
            !self.is_read_after(value, entry)
        }) as i64
    }

    fn use_before(&self, value: usize, entry: usize) -> Option<usize> {
        let uses = &self.uses[value];
        uses[..uses.partition_point(|&other| other < entry)]
            .iter()
            .copied()
            .rfind(|&other| !self.removed[other])
    }

    fn is_read_after(&self, value: usize, entry: usize) -> bool {
        let uses = &self.uses[value];
        let next = uses[uses.partition_point(|&other| other <= entry)..]
            .iter()
            .find(|&&other| !self.removed[other]);
        next.is_some_and(|&next| Some(self.sequence[next]) != self.model.writer(value))
    }
}
