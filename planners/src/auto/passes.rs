//! The heuristic stages: each costs a few passes over the buffers.

use super::single::Single;
use crate::heuristics::portfolio::{self, Goal, Packing, Pass};
use crate::heuristics::priority::Priority;
use crate::heuristics::slots;
use crate::repair::Repair;
use crate::search::{Budget, WORK_PER_SECOND};
use crate::space::Space;
use crate::{Buffer, MAX_TOTAL_BYTES};
use core::cmp::Reverse;

/// No further replay is begun once the replays have cost this much.
pub(super) const MOST_REPLAY_WORK: u64 = WORK_PER_SECOND * 3 / 4;
/// The work of a quick repair, for each buffer and at most.
const REPAIR_WORK_PER_BUFFER: u64 = 4_000;
const MOST_REPAIR_WORK: u64 = WORK_PER_SECOND / 40;

fn may_replay(single: &Single) -> bool {
    single.wants_heuristics() && single.replayed < MOST_REPLAY_WORK
}

/// Keeps the hints that are free, and then tries only their order.
pub(super) fn hints(single: &mut Single) {
    let group = &single.group;
    let hint = |buffer: &Buffer| buffer.hint().filter(|&hint| hint <= MAX_TOTAL_BYTES);
    let order = group.members.order_by(|_, &id| {
        let buffer = group.conflicts.buffer(id);
        (hint(buffer).unwrap_or(u64::MAX), Reverse(buffer.size()), id)
    });
    single.offer(Space::new(group.conflicts, &group.members).fill_all(&order, hint));
    if single.wants_heuristics() && !single.control.stopped() {
        let lower = single.replay(&[], &order, single.best.height - 1);
        lower.map(|offsets| single.offer(offsets));
    }
}

pub(super) fn main(single: &mut Single) {
    single.with_solid(|single, solid| single.offer_hull(solid.offsets()));
}

pub(super) fn extra(single: &mut Single) {
    single.with_solid(|single, solid| {
        if solid.try_passes(portfolio::EXTRA, single.control) {
            single.offer_hull(solid.offsets());
        }
    });
}

/// Lowest fit in orders that suit fixed offsets, gaps and concurrent steps.
pub(super) fn orders(single: &mut Single) {
    for priority in portfolio::CONSTRAINED {
        if may_replay(single) {
            single.offer_replay(&[], &priority.order(&single.group.hull));
        }
    }
}

/// Packs the hull with its sizes rounded up to classes, and replays that with the true sizes.
pub(super) fn slots(single: &mut Single) {
    let rounded = slots::rounded_up(&single.group.hull);
    let goal = Goal {
        height: 0,
        control: single.control,
    };
    for priority in [Priority::LargestLate, Priority::LargestEarly] {
        // Rounding may waste much that the replay wins back, but not as much as this.
        let hopeless = Packing {
            height: 2 * single.best.height.min(MAX_TOTAL_BYTES),
            ..Packing::none()
        };
        if !may_replay(single) {
            return;
        }
        let packing = portfolio::best(&rounded, &[Pass::LowestFit(priority)], hopeless, &goal);
        if !packing.offsets.is_empty() {
            single.offer_replay(&[], &packing.offsets.order_by(|_, &offset| offset));
        }
    }
}

/// Replays the best plan from its top down, and that one likewise. Turned over, a plan is as valid
/// as before but has its slack elsewhere, so the replay closes some of its holes.
pub(super) fn flips(single: &mut Single) {
    let mut offsets = single.best.offsets.clone();
    for _ in 0..2 {
        if !may_replay(single) {
            return;
        }
        let group = &single.group;
        let order = offsets.order_by(|block, offset| Reverse(offset + group.buffer(block).size()));
        let Some(flipped) = single.replay(&[], &order, single.best.height) else {
            return;
        };
        single.offer(flipped.clone());
        offsets = flipped;
    }
}

/// A few milliseconds of local search.
pub(super) fn repair(single: &mut Single) {
    let mut budget = Budget {
        work: (REPAIR_WORK_PER_BUFFER * single.count() as u64).min(MOST_REPAIR_WORK),
        threads: 1,
        stop: &|| single.control.stopped(),
    };
    let mut offsets = single.best.offsets.clone();
    Repair::new(&single.group, 0).lower(&single.group, &mut offsets, single.bound, 0, &mut budget);
    single.offer(offsets);
}
