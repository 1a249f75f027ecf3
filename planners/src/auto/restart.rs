//! Frees a local search that is stuck, by starting it again from other plans.
//!
//! Under gaps and streams a few long buffers in the wrong order can hold a plan up, and no move of
//! one buffer at a time changes that order.

use super::single::Single;
use crate::index::{BlockId, Table};
use crate::repair::Repair;
use crate::search::{Budget, Random};
use core::cmp::Reverse;

/// The work of repairing one new plan, for each buffer.
const WORK_PER_BUFFER: u64 = 10_000;
/// A new plan that is higher than the best by more than this share of it is not repaired.
const HOPELESS_SHARE: u64 = 8;

/// How urgent a block is, from its size, its duration and whether it has gaps: a class, and a
/// weight within it.
type Urgency = fn(f64, f64, bool) -> (bool, f64);

const URGENCIES: [Urgency; 3] = [
    |size, duration, has_gaps| (has_gaps, if has_gaps { size } else { size * duration }),
    |size, duration, _| (false, size * duration),
    |_, duration, _| (false, duration),
];

pub(super) struct Restarts {
    random: Random,
    count: usize,
    /// How many new plans in a row were hopeless.
    hopeless: usize,
}

impl Restarts {
    pub fn new() -> Self {
        Self {
            random: Random(1),
            count: 0,
            hopeless: 0,
        }
    }

    /// Repairs new plans until one is the best or only `reserve` work is left, and tells which.
    pub fn run(&mut self, single: &mut Single, repair: &mut Repair, reserve: u64) -> bool {
        debug_assert!(single.group.loose, "only then does a replay use up work");
        while single.wants_search() && single.work > reserve && self.hopeless < URGENCIES.len() {
            let order = self.weights(single).order_by(|_, &weight| Reverse(weight));
            let most = single.best.height + single.best.height / HOPELESS_SHARE;
            let Some(mut offsets) = single.replay(&[], &order, most) else {
                self.hopeless += 1;
                continue;
            };
            self.hopeless = 0;
            let spare = single.work.saturating_sub(reserve);
            let work = spare.min(WORK_PER_BUFFER * single.count() as u64);
            let mut budget = Budget {
                work,
                threads: 1,
                stop: &|| single.control.stopped(),
            };
            repair.forget_failures();
            repair.lower(
                &single.group,
                &mut offsets,
                single.bound,
                single.enough,
                &mut budget,
            );
            single.work -= work - budget.work;
            if single.offer(offsets) {
                return true;
            }
        }
        false
    }

    /// The next urgency of each block, times a random factor of one to two.
    fn weights(&mut self, single: &Single) -> Table<BlockId, (bool, u64)> {
        let (group, urgency) = (&single.group, URGENCIES[self.count % URGENCIES.len()]);
        self.count += 1;
        let blocks = group.hull.blocks.iter().zip(group.members.iter());
        let weights = blocks.map(|(block, &id)| {
            let has_gaps = group.conflicts.has_gaps(id);
            let (class, weight) = urgency(block.size as f64, block.duration().into(), has_gaps);
            // Positive floats sort as their bits do.
            (
                class,
                (weight * (1000 + self.random.below(1000)) as f64).to_bits(),
            )
        });
        weights.collect()
    }
}
