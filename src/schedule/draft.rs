//! A candidate schedule, measured exactly, so that heuristics can be compared and never trusted.

use super::emit::{self, Storages};
use super::layout::Layout;
use super::model::Model;
use super::output::Schedule;
use super::{concat, swap};

#[derive(Clone)]
pub(super) struct Draft {
    layout: Layout,
    /// Present once swapping has been decided.
    storages: Option<Storages>,
    /// The bytes resident at each entry.
    pub profile: Vec<u64>,
    pub peak: u64,
    repeat_seconds: f64,
    transfer_seconds: f64,
}

impl Draft {
    /// Lays out `sequence` with nothing swapped.
    pub fn new(model: &Model, sequence: Vec<usize>) -> Self {
        Self::nesting_up_to(model, sequence, 0)
    }

    fn nesting_up_to(model: &Model, sequence: Vec<usize>, ceiling: u64) -> Self {
        let mut layout = Layout::new(model, sequence);
        concat::nest(model, &mut layout, ceiling);
        let profile = layout.profile(model);
        let mut draft = Self {
            layout,
            storages: None,
            peak: highest(&profile),
            profile,
            repeat_seconds: 0.0,
            transfer_seconds: 0.0,
        };
        draft.repeat_seconds = draft.repeats().fold(0.0, |sum, entry| {
            sum + model.seconds(draft.sequence()[entry])
        });
        draft
    }

    /// Swaps what it takes to meet `budget`, if swapping is allowed.
    pub fn swapping(mut self, model: &Model, budget: u64) -> Self {
        if model.options.swap && self.peak > budget {
            let mut storages = Storages::new(model, &self.layout);
            self.transfer_seconds =
                swap::choose(model, &mut storages.list, &mut self.profile, budget);
            self.peak = highest(&self.profile);
            self.storages = Some(storages);
        }
        self
    }

    pub fn sequence(&self) -> &[usize] {
        &self.layout.sequence
    }

    /// The entries that are recomputations.
    pub fn repeats(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.layout.repeats.len()).filter(|&entry| self.layout.repeats[entry])
    }

    pub fn added_seconds(&self) -> f64 {
        self.repeat_seconds + self.transfer_seconds
    }

    pub fn finish(mut self, model: &Model) -> Schedule {
        // With the peak settled, the room below it can save more copies.
        if model.nests && self.storages.is_none() {
            let relaxed = Self::nesting_up_to(model, self.sequence().to_vec(), self.peak);
            if relaxed.peak == self.peak {
                self = relaxed;
            }
        }
        let storages = self
            .storages
            .unwrap_or_else(|| Storages::new(model, &self.layout));
        emit::emit(
            model,
            &self.layout,
            storages,
            self.peak,
            self.transfer_seconds,
        )
    }
}

fn highest(profile: &[u64]) -> u64 {
    profile.iter().copied().max().unwrap_or(0)
}
