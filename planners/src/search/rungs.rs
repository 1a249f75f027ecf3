//! Which capacity each lane tries while a plan is being minimised.
//!
//! Given slack, a search spends it at the bottom of the arena and has none left for the top. So
//! most lanes climb: they start at the bound, where any partial plan has to be dense, and keep
//! building on that plan while the capacity is raised step by step.

use super::engine::Style;
use super::lanes::LANES;

/// The lane that is best at exhausting a search; those after it may climb.
const PROVER: usize = 2;

/// Attempts that a climber makes at one capacity.
const ATTEMPTS_PER_STEP: u64 = 10;

/// The steps of the slowest climb.
const MOST_STEPS: u64 = 20;

/// The style of each lane when there is a single capacity.
pub(super) fn fitting_style(lane: usize) -> Style {
    if lane == PROVER {
        Style::Proving
    } else {
        Style::Restarting
    }
}

pub(super) fn minimizing_style(lane: usize) -> Style {
    if lane > PROVER {
        Style::Climbing
    } else {
        fitting_style(lane)
    }
}

/// The capacities that are still of interest, in granules.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub bound: u64,
    /// A plan this small ends the search.
    pub goal: u64,
    /// Just under the best plan.
    pub highest: u64,
}

#[derive(Clone, Copy, Default)]
struct Climb {
    capacity: u64,
    steps: u64,
}

#[derive(Default)]
pub(super) struct Rungs {
    climbs: [Climb; LANES],
    pub just_refuted: bool,
}

impl Rungs {
    /// `attempts` are those that the lane has begun at its last capacity.
    pub fn capacity(&mut self, lane: usize, attempts: u64, span: Span) -> u64 {
        let Span {
            bound,
            goal,
            highest,
        } = span;
        match lane {
            // Refutations that come easily are worth a bisection.
            0 if self.just_refuted => goal + (highest - goal) / 2,
            0 | 1 => goal,
            // Exhausting this one proves the best plan optimal.
            PROVER => highest,
            _ => {
                let climb = &mut self.climbs[lane];
                let stuck = attempts > ATTEMPTS_PER_STEP;
                if climb.steps == 0
                    || climb.capacity > highest
                    || stuck && climb.capacity == highest
                {
                    // Quick climbs come first, to give some result on a small budget.
                    climb.steps = (2 * climb.steps).max(1 << (lane - PROVER)).min(MOST_STEPS);
                    climb.capacity = bound;
                } else if stuck {
                    climb.capacity += (highest - bound)
                        .div_ceil(climb.steps)
                        .min(highest - climb.capacity);
                }
                climb.capacity = climb.capacity.max(bound);
                climb.capacity
            }
        }
    }
}
