//! Changing a model's operators so that it needs a smaller arena.
//!
//! Whatever is estimated here only picks what to try. Each attempt is written as a file, read
//! again, placed and checked like any model, and that gives its size.

mod axes;
mod banded;
mod layers;
mod order;
mod recipes;
mod trials;
mod windows;

use super::file::edit::{Edit, Listed};
use super::file::graph::Graph;
use super::file::rewrite;
use super::host::{Arena, Host};
use super::placing::{Placed, Rules, Sharing, choice};
use crate::formats::FormatError;
use trials::Trials;

/// Larger models are only placed.
const MAX_OPERATORS: usize = 2048;

/// The means of meeting a budget.
#[derive(Clone, Copy, Debug)]
pub struct Allow {
    /// Running operators in another order.
    pub reorder: bool,
    /// Letting tensors share bytes.
    pub in_place: bool,
    /// Bands of rows.
    pub rows: bool,
    /// Bands of channels.
    pub channels: bool,
}

/// Operators that now run in bands.
#[derive(Clone, Debug)]
pub struct Banded {
    /// Their numbers in the original.
    pub operators: Vec<usize>,
    /// How many bands there are.
    pub bands: usize,
}

/// A model and its offsets.
#[derive(Clone)]
pub struct Variant {
    /// The model, unless it is the original.
    pub bytes: Option<Vec<u8>>,
    pub placed: Placed,
    pub is_reordered: bool,
    pub banded: Vec<Banded>,
}

impl Variant {
    pub fn unchanged(placed: Placed) -> Self {
        Self {
            bytes: None,
            placed,
            is_reordered: false,
            banded: Vec::new(),
        }
    }

    fn total(&self) -> u64 {
        self.placed.arena.total()
    }
}

/// What a variant must fit, in the host's bytes.
#[derive(Clone, Copy)]
pub struct Goal {
    pub total: u64,
    pub planned: u64,
}

impl Goal {
    fn below(total: u64) -> Self {
        Self {
            total: total.saturating_sub(1),
            planned: u64::MAX,
        }
    }
    fn is_met_by(self, arena: Arena) -> bool {
        arena.total() <= self.total && arena.planned <= self.planned
    }
}

pub fn multiplies(graph: &Graph<'_>) -> u64 {
    let operators = graph.operators[graph.main().operators.clone()].iter();
    operators
        .map(|operator| layers::multiplies(graph, operator))
        .sum()
}

/// Whether each tensor of the main subgraph is written once, so that only data ties its operators.
fn is_single_assignment(graph: &Graph<'_>) -> bool {
    let (main, mut is_written) = (graph.main(), vec![false; graph.tensors.len()]);
    let results = graph.operators[main.operators.clone()]
        .iter()
        .flat_map(|op| op.outputs.iter());
    (main.inputs.iter().chain(results))
        .all(|tensor| !std::mem::replace(&mut is_written[tensor], true))
}

pub struct Shrinker<'s> {
    pub host: &'s Host<'s>,
    pub rules: Rules,
    pub allow: Allow,
    pub is_cancelled: &'s dyn Fn() -> bool,
}

impl Shrinker<'_> {
    /// The variant that meets `goal` with the least change, or else the smallest. A goal below the
    /// smallest is never met by luck, so that one figure tells which budgets work.
    pub fn shrink(&self, plain: Placed, goal: Option<Goal>) -> Result<Variant, FormatError> {
        let meets_goal =
            |variant: &Variant| goal.is_some_and(|goal| goal.is_met_by(variant.placed.arena));
        let (host, mut best) = (self.host, Variant::unchanged(plain));
        let size = host.graph.operators.len().max(host.requests.len() / 4);
        if meets_goal(&best) || host.fragility().is_some() || size > MAX_OPERATORS {
            return Ok(best);
        }
        let may_edit = is_single_assignment(&host.graph);
        let shared = Rules {
            sharing: if self.allow.in_place {
                Sharing::Parts
            } else {
                self.rules.sharing
            },
            ..self.rules
        };
        let (reorders, shares_more) = (
            may_edit && self.allow.reorder,
            shared.sharing > self.rules.sharing,
        );
        let means = [
            (self.rules, true, reorders),
            (shared, false, shares_more),
            (shared, true, reorders && shares_more),
        ];
        let mut best_order = None;
        for (rules, is_reordered, _) in means.into_iter().filter(|&(_, _, is_allowed)| is_allowed) {
            let order = is_reordered
                .then(|| order::lower_peak(host, rules))
                .flatten();
            let bytes = order
                .as_ref()
                .map(|order| self.reordered(order))
                .transpose()?;
            let most = best.placed.arena.planned.saturating_sub(1);
            let placed = match &bytes {
                Some(bytes) => choice::packed(&Host::read(bytes)?, rules, most),
                None if is_reordered => continue,
                None => choice::packed(host, rules, most),
            };
            if let Some(placed) = placed {
                (best, best_order) = (
                    Variant {
                        bytes,
                        placed,
                        is_reordered,
                        banded: Vec::new(),
                    },
                    order,
                );
                if meets_goal(&best) {
                    return Ok(best);
                }
            }
        }
        if !may_edit || !(self.allow.rows || self.allow.channels) {
            return Ok(best);
        }
        let banded = {
            let reordered = best.bytes.as_deref().map(Host::read).transpose()?;
            let ordered = reordered.as_ref().unwrap_or(host);
            let recipes = recipes::recipes(&ordered.graph, self.allow);
            let trials = Trials {
                original: &host.graph,
                graph: &ordered.graph,
                numbers: best_order
                    .unwrap_or_else(|| host.graph.main().operators.clone().collect()),
                network: layers::network(ordered, &recipes, best.placed.arena, shared),
                recipes,
                rules: shared,
                is_cancelled: self.is_cancelled,
            };
            trials.choose(best.total(), goal)?
        };
        Ok(banded.unwrap_or(best))
    }

    fn reordered(&self, order: &[usize]) -> Result<Vec<u8>, FormatError> {
        let operators = order.iter().copied().map(Listed::Old).collect();
        rewrite::with_edit(
            &self.host.graph,
            &Edit {
                tensors: Vec::new(),
                operators,
            },
        )
    }
}
