//! What every sweep of one order needs to know about it.

use crate::schedule::lists::Lists;
use crate::schedule::model::Model;

/// Steps with more operands are not repeated, since pricing each would take quadratic time.
const MAX_OPERANDS: usize = 256;
/// A seed multiplies each value's price by one of these, so that a greedy sweep goes another way.
const DISTURBANCES: [f64; 8] = [1.0, 1.0, 1.0, 1.0, 0.5, 0.75, 1.5, 2.0];

/// An order, indexed for sweeps.
pub(in crate::schedule) struct Timeline<'a> {
    pub(super) model: &'a Model<'a>,
    pub(super) order: &'a [usize],
    /// By temporary: the positions that read it.
    pub(super) reads: Lists,
    /// By step: the last position before which it can run again with the same result.
    pub(super) deadlines: Vec<usize>,
    seed: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(model: &'a Model<'a>, order: &'a [usize], seed: u64) -> Self {
        let reads = order
            .iter()
            .enumerate()
            .flat_map(|(at, &step)| model.temporary_inputs(step).map(move |value| (value, at)));
        let mut next_update = vec![usize::MAX; model.values()];
        let mut deadlines = vec![0; order.len()];
        for (at, &index) in order.iter().enumerate().rev() {
            let step = &model.graph.steps[index];
            if step.repeatable
                && step.reads.len() + step.writes.len() <= MAX_OPERANDS
                && step.updates.is_empty()
            {
                deadlines[index] = model.inputs[index]
                    .iter()
                    .fold(usize::MAX, |soonest, &value| {
                        soonest.min(next_update[value])
                    });
            }
            for &value in &step.updates {
                next_update[model.graph.root(value).root] = at;
            }
        }
        Self {
            model,
            order,
            reads: Lists::group(model.values(), &reads.collect::<Vec<_>>()),
            deadlines,
            seed,
        }
    }

    /// The factor on the price of dropping `value`. With the seed zero it is one.
    pub(super) fn disturbance(&self, value: usize) -> f64 {
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        let mixed = self
            .seed
            .wrapping_mul(GOLDEN)
            .wrapping_mul(value as u64 + 1);
        DISTURBANCES[((mixed ^ mixed >> 29).wrapping_mul(GOLDEN) >> 61) as usize]
    }
}
