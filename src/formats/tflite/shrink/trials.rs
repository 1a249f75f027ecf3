//! Building and placing the bandings that the search proposes.

use super::recipes::Recipe;
use super::{Banded, Goal, Variant, banded};
use crate::bands::{self, Banding, Network, Stage};
use crate::formats::FormatError;
use crate::formats::tflite::file::graph::Graph;
use crate::formats::tflite::file::rewrite;
use crate::formats::tflite::host::{Host, aligned};
use crate::formats::tflite::placing::{Rules, choice};

/// How many of the bandings that promise the least are tried for the smallest arena, and how many
/// of the others that still promise less than those gave.
const SMALLEST_TRIALS: usize = 8;
/// How many that promise to fit are tried for a budget.
const BUDGET_TRIALS: usize = 12;
/// Which stages run from their last rows to their first, a bit for each: every other one mostly
/// suits placement best.
const DIRECTIONS: [u8; 4] = [0b1010_1010, 0, 0b1100_1100, 0b0110_0110];

pub struct Trials<'t> {
    pub original: &'t Graph<'t>,
    /// The same tensors, with the operators in the order that `numbers` gives.
    pub graph: &'t Graph<'t>,
    pub numbers: Vec<usize>,
    pub network: Network,
    pub recipes: Vec<Recipe>,
    pub rules: Rules,
    pub is_cancelled: &'t dyn Fn() -> bool,
}

impl Trials<'_> {
    /// `None` if no banding needs less than `unbanded`.
    pub fn choose(
        &self,
        unbanded: u64,
        goal: Option<Goal>,
    ) -> Result<Option<Variant>, FormatError> {
        let mut bandings = bands::search(&self.network, self.is_cancelled);
        bandings.sort_by_key(|banding| (banding.arena_bytes, banding.added_work));
        let mut smallest = None::<Variant>;
        let (mut next, mut stride) = (0, 1);
        for trial in 0..2 * SMALLEST_TRIALS {
            // Bandings that promise alike also fail alike, so the later trials spread out.
            if trial == SMALLEST_TRIALS {
                let least = smallest.as_ref().map_or(unbanded, Variant::total);
                let promising = bandings.partition_point(|banding| banding.arena_bytes < least);
                stride = promising
                    .saturating_sub(next)
                    .div_ceil(SMALLEST_TRIALS)
                    .max(1);
            }
            let Some(banding) = bandings.get(next) else {
                break;
            };
            next += stride;
            for stages in self.directed(banding) {
                let least = smallest.as_ref().map_or(unbanded, Variant::total);
                if banding.arena_bytes < least {
                    smallest = self.variant(&stages, Goal::below(least))?.or(smallest);
                }
            }
        }
        let Some(goal) = goal.filter(|goal| {
            smallest
                .as_ref()
                .is_some_and(|smallest| smallest.total() <= goal.total)
        }) else {
            return Ok(smallest);
        };
        bandings
            .retain(|banding| banding.arena_bytes <= goal.total && banding.peak <= goal.planned);
        bandings.sort_by_key(|banding| (banding.added_work, banding.arena_bytes));
        // Estimates err alike, so after a failure only one that promises more is worth a trial.
        bandings.dedup_by(|later, tried| later.arena_bytes >= tried.arena_bytes);
        for banding in bandings.iter().take(BUDGET_TRIALS) {
            for stages in self.directed(banding) {
                if let Some(variant) = self.variant(&stages, goal)? {
                    return Ok(Some(variant));
                }
            }
        }
        Ok(smallest)
    }

    /// The banding's stages, in each combination of directions that is worth a trial.
    fn directed(&self, banding: &Banding) -> Vec<Vec<Stage>> {
        let mut combinations = Vec::new();
        for directions in DIRECTIONS {
            let stages = Vec::from_iter(banding.stages.iter().enumerate().map(|(index, stage)| {
                let is_reversed = directions >> (index % 8) & 1 == 1;
                let reversed = is_reversed.then(|| stage.reversed(&self.network, banding.peak));
                reversed.flatten().unwrap_or_else(|| Stage::clone(stage))
            }));
            if !combinations.contains(&stages) {
                combinations.push(stages);
            }
        }
        combinations
    }

    /// The model with these stages, if it meets `goal`.
    fn variant(&self, stages: &[Stage], goal: Goal) -> Result<Option<Variant>, FormatError> {
        if (self.is_cancelled)() {
            return Ok(None);
        }
        let edit = banded::edit(
            self.graph,
            &self.numbers,
            &self.network,
            &self.recipes,
            stages,
        );
        let bytes = rewrite::with_edit(self.original, &edit)?;
        let host = Host::read(&bytes)?;
        let room = goal.total.saturating_sub(aligned(host.persistent_bytes()));
        let placed = choice::packed(&host, self.rules, room.min(goal.planned));
        let placed = placed.filter(|placed| goal.is_met_by(placed.arena));
        let banded = stages.iter().map(|stage| {
            let operators = self.recipes[stage.layers()]
                .iter()
                .flat_map(|recipe| recipe.operators.clone());
            Banded {
                operators: operators.map(|operator| self.numbers[operator]).collect(),
                bands: stage.band_count(),
            }
        });
        let is_reordered = !self.numbers.is_sorted();
        Ok(placed.map(|placed| Variant {
            bytes: Some(bytes),
            placed,
            is_reordered,
            banded: banded.collect(),
        }))
    }
}
