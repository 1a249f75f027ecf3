//! Combines recomputation and swapping: for the least time under a budget, or the lowest peak.

use super::draft::Draft;
use super::model::Model;
use super::recompute::{Policy, Request, Timeline, prune};

/// Keeps evenly spaced checkpoints, as tight budgets need.
const SPREAD: Policy = Policy {
    chain_weight: 1.0,
    distance_roots: 0,
    cautious: false,
};
const BALANCED: Policy = Policy {
    chain_weight: 0.125,
    distance_roots: 1,
    ..SPREAD
};
/// Drops what is cheap and stays unread for long.
const FARTHEST: Policy = Policy {
    chain_weight: 0.0,
    ..SPREAD
};
/// Looks at little but the price per byte, which is best under a loose budget.
const CHEAPEST: Policy = Policy {
    distance_roots: 3,
    ..FARTHEST
};
const CAUTIOUS: Policy = Policy {
    cautious: true,
    ..CHEAPEST
};

/// Without a budget, a recomputation must save this many times the share of the peak that it adds
/// to the time.
const NEGLIGIBLE_RETURN: f64 = 4.0;
/// A search for the lowest peak stops when it is within this part of it.
const RESOLUTION: u64 = 256;
/// Above this many steps, that search is coarser and tries fewer policies.
const LARGE_GRAPH: usize = 10_000;
const COARSE_RESOLUTION: u64 = 32;
/// Retries with one step banned: at most this many, over at most `RETRY_ENTRIES` entries in all.
const RETRIES: usize = 32;
const RETRY_ENTRIES: usize = 30_000;

/// The fastest draft within `budget` that any attempt finds, or else the smallest. Attempts take
/// the orders in turn, and each round after the first disturbs the prices in another way.
pub(super) fn best_attempt(
    model: &Model,
    orders: &[Draft],
    budget: u64,
) -> Result<Draft, Box<Draft>> {
    let attempt = |number: usize| {
        let (order, round) = (number % orders.len(), number / orders.len());
        Fitter::new(model, &orders[order], round as u64).within(budget)
    };
    let mut best = attempt(0);
    for number in 1..model.options.attempts {
        if matches!(&best, Ok(draft) if draft.added_seconds() == 0.0) {
            break;
        }
        let other = attempt(number);
        let is_better = match (&other, &best) {
            (Ok(other), Ok(best)) => other.added_seconds() < best.added_seconds(),
            (Err(other), Err(best)) => other.peak < best.peak,
            (other, _) => other.is_ok(),
        };
        if is_better {
            best = other;
        }
    }
    best
}

pub(super) struct Fitter<'a> {
    model: &'a Model<'a>,
    /// Every step once, with nothing swapped.
    ordered: &'a Draft,
    timeline: Timeline<'a>,
}

impl<'a> Fitter<'a> {
    pub fn new(model: &'a Model<'a>, ordered: &'a Draft, seed: u64) -> Self {
        Self {
            model,
            ordered,
            timeline: Timeline::new(model, ordered.sequence(), seed),
        }
    }

    /// The lowest peak that a negligible amount of recomputation reaches.
    pub fn unbudgeted(&self) -> Draft {
        let model = self.model;
        let seconds: f64 = (0..model.steps()).map(|step| model.seconds(step)).sum();
        let max_seconds = seconds * model.options.negligible_share;
        if max_seconds == 0.0 {
            return self.ordered.clone();
        }
        let max_seconds_per_byte = seconds / self.ordered.peak as f64 / NEGLIGIBLE_RETURN;
        self.lowest(&[CAUTIOUS, CHEAPEST], |target, policy| {
            let request = Request {
                max_seconds,
                max_seconds_per_byte,
                ..Request::new(target, policy)
            };
            self.timeline.sweep(request)
        })
    }

    /// The fastest draft found within `budget`, or else the smallest found.
    fn within(&self, budget: u64) -> Result<Draft, Box<Draft>> {
        if let Some(draft) = self.fastest(budget) {
            return Ok(draft);
        }
        // This does not depend on the budget, so every budget from its peak up is met.
        let smallest = self.smallest();
        if smallest.peak > budget {
            return Err(Box::new(smallest));
        }
        let relaxed = self.measure(smallest.sequence().to_vec(), budget);
        Ok(relaxed
            .filter(|relaxed| relaxed.added_seconds() <= smallest.added_seconds())
            .unwrap_or(smallest))
    }

    fn fastest(&self, budget: u64) -> Option<Draft> {
        let (model, options) = (self.model, self.model.options);
        let mut best =
            Some(self.ordered.clone().swapping(model, budget)).filter(|draft| draft.peak <= budget);
        if self.ordered.peak <= budget {
            return best;
        }
        if !options.recompute {
            // Negligible recomputation is always allowed, and may spare some swapping.
            let derived = self.measure(self.unbudgeted().sequence().to_vec(), budget);
            return best
                .into_iter()
                .chain(derived)
                .min_by(|a, b| a.added_seconds().total_cmp(&b.added_seconds()));
        }
        let mut requests = [SPREAD, BALANCED, FARTHEST, CHEAPEST, CAUTIOUS]
            .map(|policy| Request::new(budget, policy))
            .to_vec();
        if options.swap {
            // Recompute what is cheaper than a trip to swap and back, and swap the rest.
            for policy in [BALANCED, CHEAPEST, CAUTIOUS] {
                let max_seconds_per_byte = 2.0 / options.swap_bytes_per_second;
                requests.push(Request {
                    max_seconds_per_byte,
                    best_effort: true,
                    ..Request::new(budget, policy)
                });
            }
        }
        let mut winner = None;
        for request in requests {
            if self.improve(&mut best, request) {
                winner = Some(request);
            }
        }
        if let Some(request) = winner {
            self.retry(&mut best, request);
        }
        best
    }

    /// Replaces `best` by the outcome of `request` if that fits and is faster.
    fn improve(&self, best: &mut Option<Draft>, request: Request) -> bool {
        let to_beat = best.as_ref().map_or(f64::INFINITY, Draft::added_seconds);
        // Pruning rarely takes back more than two thirds of a sweep.
        let sequence = self.timeline.sweep(Request {
            max_seconds: 3.0 * to_beat,
            ..request
        });
        let draft = sequence.and_then(|sequence| self.measure(sequence, request.target));
        let draft = draft.filter(|draft| best.is_none() || draft.added_seconds() < to_beat);
        draft.map(|draft| *best = Some(draft)).is_some()
    }

    /// A sweep is greedy, so sweeps again without each of the dearest steps that it repeated.
    fn retry(&self, best: &mut Option<Draft>, request: Request) {
        let (mut tried, mut banned) = (Vec::new(), Vec::new());
        while let Some(draft) = best
            .as_ref()
            .filter(|draft| tried.len() < RETRIES.min(RETRY_ENTRIES / draft.sequence().len()))
        {
            let steps = draft
                .repeats()
                .map(|entry| draft.sequence()[entry])
                .filter(|step| !tried.contains(step));
            let Some(dearest) =
                steps.max_by(|&a, &b| self.model.seconds(a).total_cmp(&self.model.seconds(b)))
            else {
                return;
            };
            tried.push(dearest);
            banned.push(dearest);
            if !self.improve(
                best,
                Request {
                    banned: &banned,
                    ..request
                },
            ) {
                banned.pop();
            }
        }
    }

    /// The cheapest form of `sequence` that fits `budget`.
    fn measure(&self, sequence: Vec<usize>, budget: u64) -> Option<Draft> {
        let draft = Draft::new(self.model, sequence).swapping(self.model, budget);
        (draft.peak <= budget).then(|| self.pruned(draft, budget, true))
    }

    fn pruned(&self, draft: Draft, budget: u64, may_swap: bool) -> Draft {
        let Some(sequence) = prune(self.model, &draft, budget) else {
            return draft;
        };
        let pruned = Draft::new(self.model, sequence)
            .swapping(self.model, if may_swap { budget } else { u64::MAX });
        if pruned.peak <= budget && pruned.added_seconds() <= draft.added_seconds() {
            pruned
        } else {
            draft
        }
    }

    fn smallest(&self) -> Draft {
        let model = self.model;
        let mut drafts = vec![self.ordered.clone(), self.unbudgeted()];
        if model.options.recompute {
            let policies = if model.steps() > LARGE_GRAPH {
                &[CAUTIOUS, SPREAD][..]
            } else {
                &[CAUTIOUS, SPREAD, BALANCED, FARTHEST]
            };
            drafts.push(self.lowest(policies, |target, policy| {
                self.timeline.sweep(Request::new(target, policy))
            }));
        }
        drafts.dedup_by(|a, b| a.sequence() == b.sequence());
        if model.options.swap {
            let swapped: Vec<_> = drafts
                .iter()
                .map(|draft| draft.clone().swapping(model, 0))
                .collect();
            drafts.extend(swapped);
        }
        let smallest = drafts.into_iter().min_by(|a, b| {
            a.peak
                .cmp(&b.peak)
                .then(a.added_seconds().total_cmp(&b.added_seconds()))
        });
        smallest.unwrap_or_else(|| self.ordered.clone())
    }

    /// Bisects for the lowest target that `sweep` meets with any policy, with nothing swapped.
    fn lowest(
        &self,
        policies: &[Policy],
        sweep: impl Fn(u64, Policy) -> Option<Vec<usize>>,
    ) -> Draft {
        let model = self.model;
        let mut best = self.ordered.clone();
        let (mut low, mut high) = (model.least_peak(), best.peak);
        let resolution = if model.steps() > LARGE_GRAPH {
            COARSE_RESOLUTION
        } else {
            RESOLUTION
        };
        // The first probe asks for any gain at all, which settles most graphs at once.
        let mut target = high.saturating_sub(1);
        while low < high {
            let sequence = policies.iter().find_map(|&policy| sweep(target, policy));
            match sequence.map(|sequence| Draft::new(model, sequence)) {
                Some(draft) => {
                    high = target.min(draft.peak);
                    if draft.peak < best.peak {
                        best = draft;
                    }
                }
                None => low = target + 1,
            }
            if high.saturating_sub(low) <= high / resolution {
                break;
            }
            // The answer may lie orders of magnitude below the start.
            target = ((low.max(1) as f64 * high as f64).sqrt() as u64).clamp(low, high - 1);
        }
        let peak = best.peak;
        self.pruned(best, peak, false)
    }
}
