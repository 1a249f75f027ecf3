//! The stages that spend the budget of work.

use super::restart::Restarts;
use super::single::Single;
use super::stages::{MEDIUM, SMALL};
use super::{exact, tower};
use crate::heuristics::portfolio::Packing;
use crate::repair::Repair;
use crate::search::{self, Best, Budget, WORK_PER_SECOND};
use core::sync::atomic::{AtomicBool, Ordering};

/// The work spent on a gap that is only padding.
const PADDING_WORK: u64 = WORK_PER_SECOND / 200;
/// The work spent on learning how many bytes are missing, once some are proved to be.
const SHORTFALL_WORK: u64 = WORK_PER_SECOND / 10;
/// The most work of a repair for each buffer, while the exact search is still to come.
const REPAIR_WORK_PER_BUFFER: u64 = 500_000;
/// The work of a repair's first round, for each buffer. Later rounds double it.
const ROUND_WORK_PER_BUFFER: u64 = 10_000;

/// Solves the hull's peaks first.
pub(super) fn peaks(single: &mut Single) {
    let (work, count, loose) = (single.work, single.count(), single.group.loose);
    let share = match count {
        ..=SMALL => work.min(WORK_PER_SECOND / 20),
        _ if count <= MEDIUM || loose => (work / 3).min(WORK_PER_SECOND),
        _ if single.control.is_timed() => work,
        _ => work / 6 * 5,
    };
    let unlimited = count > MEDIUM && !loose && single.is_open_ended();
    let mut left = if unlimited { u64::MAX } else { share };
    single.with_solid(|single, solid| {
        while single.wants_search()
            && !single.is_padding()
            && solid.lower(single.goal(), &mut left, single.control)
        {
            single.offer_hull(solid.offsets());
        }
        // Only then is the hull the problem itself, with no size rounded up.
        if !loose && single.group.buffers().all(|buffer| buffer.alignment() == 1) {
            single.bound = single.bound.max(solid.bound);
        }
    });
    single.work = single.work.saturating_sub(share.saturating_sub(left));
}

/// Searches the hull exactly: solid blocks are searched much faster than gaps and streams.
pub(super) fn hull(single: &mut Single) {
    let (offsets, bound) = single.with_solid(|_, solid| (solid.offsets(), solid.bound));
    let hull = &single.group.hull;
    let (found, spent) = single.run.with_budget(single.work / 3, |budget| {
        let start = Packing::new(hull, offsets);
        exact::minimize_layout(hull, start, bound, single.goal(), budget).0
    });
    single.work -= spent;
    single.offer_hull(found.offsets);
}

/// The exact search, under all constraints.
pub(super) fn exact(single: &mut Single) {
    let work = match single.work {
        work if single.is_padding() => work.min(PADDING_WORK),
        _ if single.is_open_ended() => u64::MAX,
        work => work,
    };
    let (run, enough) = (single.run, single.enough);
    let start = Best {
        offsets: single.best.offsets.to_vec(),
        height: single.best.height,
        bound: single.bound,
    };
    let refutes = |best: &Best| (1..best.bound).contains(&enough);
    let refuted = AtomicBool::new(refutes(&start));
    let mut hear = |best: &Best| {
        run.report(best.height, best.bound);
        refuted.store(refutes(best), Ordering::Relaxed);
    };
    let mut budget = Budget {
        work,
        threads: run.threads(),
        stop: &|| single.control.stopped() || refuted.load(Ordering::Relaxed),
    };
    let best = exact::with_task(run.conflicts, &single.group.members, |task| {
        let best = search::minimize(task, start, enough, &mut budget, &mut hear);
        if !refutes(&best) {
            return best;
        }
        let measure = |budget: &mut Budget| search::minimize(task, best, 0, budget, &mut hear);
        run.with_budget(SHORTFALL_WORK, measure).0
    });
    let spent = work - budget.work;
    single.work = if refutes(&best) {
        0
    } else {
        single.work.saturating_sub(spent)
    };
    if run.conflicts.is_exact() {
        single.bound = best.bound;
    }
    (single.best.offsets, single.best.height) = (best.offsets.into(), best.height);
}

/// Local search, with all the work if the problem is too large for the exact search.
pub(super) fn repair(single: &mut Single) {
    if single.count() > MEDIUM {
        return repair_to_the_end(single);
    }
    let most = match single.control.is_timed() {
        true => u64::MAX,
        false => REPAIR_WORK_PER_BUFFER * single.count() as u64,
    };
    let share = if single.count() > SMALL {
        single.work / 3 * 2
    } else {
        single.work / 3
    };
    repair_for(single, share.min(most));
}

pub(super) fn repair_to_the_end(single: &mut Single) {
    if single.is_open_ended() {
        single.work = u64::MAX;
    }
    repair_for(single, single.work);
}

/// Spends up to `share` of the work on local search, in rounds. After each that helps, the plan is
/// pressed down, since the search leaves blocks hanging.
pub(super) fn repair_for(single: &mut Single, share: u64) {
    let (reserve, mut repair) = (single.work - share, Repair::new(&single.group, 1));
    let mut round = ROUND_WORK_PER_BUFFER * single.count() as u64;
    let may_have_tower = single.group.loose && single.run.conflicts.streams.is_none();
    let (mut is_new, mut restarts) = (may_have_tower, Restarts::new());
    while single.wants_search() && single.work > reserve {
        if is_new {
            let order = single.best.offsets.order_by(|_, &offset| offset);
            if let Some(pressed) = single.replay(&[], &order, single.best.height) {
                let pressed = Packing {
                    height: single.run.conflicts.height(&single.group.members, &pressed),
                    offsets: pressed,
                };
                if may_have_tower && tower::stands_in(&single.group, &pressed) {
                    single.bound = pressed.height;
                }
                single.offer(pressed.offsets);
            }
        }
        let work = round.min(single.work.saturating_sub(reserve));
        let mut budget = Budget {
            work,
            threads: 1,
            stop: &|| single.control.stopped(),
        };
        let mut offsets = single.best.offsets.clone();
        repair.lower(
            &single.group,
            &mut offsets,
            single.bound,
            single.enough,
            &mut budget,
        );
        single.work -= work - budget.work;
        is_new = single.offer(offsets);
        if !is_new && single.group.loose && single.gap_exceeds(100) {
            let reserve = single.work.saturating_sub(2 * work).max(reserve);
            is_new = restarts.run(single, &mut repair, reserve);
        }
        round = (2 * round).min(WORK_PER_SECOND);
    }
}
