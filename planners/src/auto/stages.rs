//! What is tried on one memory, in what order, and on which problems.

use super::single::Single;
use super::solid::MOST_FOR_EVERY_PASS;
use super::{heavy, passes, searches};
use crate::heuristics::portfolio;
use crate::search::WORK_PER_SECOND;
use core::ops::RangeInclusive;

/// Up to this many buffers, the exact search needs no help.
pub(super) const TINY: usize = 24;
/// Up to this many, it often closes a wide gap at once.
pub(super) const SMALL: usize = 1_000;
/// Up to this many, it can place every buffer many times over.
pub(super) const MEDIUM: usize = 5_000;
/// Up to this many, a pass takes milliseconds under any constraint.
const LARGE: usize = 50_000;
const ANY: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Runs at any effort and whatever the capacity, while the plan is above the bound.
    Heuristic,
    /// Runs while there is work left and the plan is above both the bound and the capacity.
    Search,
}
use Kind::{Heuristic, Search};

struct Stage {
    kind: Kind,
    /// The numbers of buffers that it is for.
    sizes: RangeInclusive<usize>,
    when: fn(&Single) -> bool,
    run: fn(&mut Single),
}

const fn stage(
    kind: Kind,
    sizes: RangeInclusive<usize>,
    when: fn(&Single) -> bool,
    run: fn(&mut Single),
) -> Stage {
    Stage {
        kind,
        sizes,
        when,
        run,
    }
}

#[rustfmt::skip]
const STAGES: &[Stage] = &[
    stage(Heuristic, 0..=ANY,          is_hinted,       passes::hints),
    stage(Heuristic, LARGE + 1..=ANY,  is_constrained,  heavy::pack),
    stage(Heuristic, 0..=ANY,          has_no_heavy,    passes::main),
    stage(Heuristic, LARGE + 1..=ANY,  is_replayed,     passes::flips),
    stage(Heuristic, 0..=ANY,          is_replayed,     passes::orders),
    stage(Search,    0..=SMALL,        is_only_tight,   searches::exact),
    stage(Heuristic, 0..=MEDIUM,       always,          passes::extra),
    stage(Heuristic, TINY + 1..=LARGE, suits_slots,     passes::slots),
    stage(Heuristic, SMALL + 1..=ANY,  suits_heavy,     heavy::pack),
    stage(Heuristic, TINY + 1..=LARGE, is_replayed,     passes::flips),
    stage(Heuristic, TINY + 1..=ANY,   is_constrained,  passes::repair),
    stage(Search,    0..=SMALL,        is_tight,        searches::exact),
    stage(Search,    SMALL + 1..=ANY,  suits_heavy,     heavy::repair),
    stage(Search,    TINY + 1..=ANY,   hull_may_help,   searches::peaks),
    // After the peaks, because work on those nearly always makes it needless.
    stage(Search,    MEDIUM + 1..=ANY, extra_may_help,  passes::extra),
    stage(Search,    TINY + 1..=ANY,   is_constrained,  searches::repair),
    stage(Search,    TINY..=MEDIUM,    is_only_loose,   searches::hull),
    stage(Search,    0..=ANY,          always,          searches::exact),
    // The exact search leaves work over only if it declined.
    stage(Search,    TINY + 1..=ANY,   is_not_padding,  searches::repair_to_the_end),
];

pub(super) fn run(single: &mut Single) {
    if single.count() == 0 {
        single.offer(Default::default());
    }
    for stage in STAGES {
        let wanted = match stage.kind {
            Heuristic => single.wants_heuristics(),
            Search => single.wants_search() && !is_too_costly(single),
        };
        debug_assert!(stage.kind == Heuristic || !wanted || single.packed);
        if wanted && stage.sizes.contains(&single.count()) && (stage.when)(single) {
            (stage.run)(single);
        }
    }
    debug_assert_eq!(single.best.offsets.len(), single.count());
}

/// On a huge problem one attempt at anything costs more than the default work. Where the replays
/// alone have been slow, half a percent is not worth seconds more, unless a capacity needs it.
fn is_too_costly(single: &Single) -> bool {
    let is_slow = single.group.loose && single.replayed >= passes::MOST_REPLAY_WORK;
    let is_near = single.enough == 0 && !single.gap_exceeds(200);
    !single.control.is_timed() && (single.count() > MOST_FOR_EVERY_PASS || (is_slow && is_near))
}

fn always(_: &Single) -> bool {
    true
}

fn is_hinted(single: &Single) -> bool {
    single.group.buffers().any(|buffer| buffer.hint().is_some())
}

fn is_not_padding(single: &Single) -> bool {
    !single.is_padding()
}

fn is_constrained(single: &Single) -> bool {
    !single.group.is_plain() && !single.is_padding()
}

fn is_only_loose(single: &Single) -> bool {
    single.group.loose && !single.group.fixed
}

fn has_no_heavy(single: &Single) -> bool {
    single.heavy.is_none()
}

/// Whether plans come from lowest fit over all the members.
fn is_replayed(single: &Single) -> bool {
    !single.group.is_plain() && has_no_heavy(single)
}

fn has_gap(single: &Single) -> bool {
    single.gap_exceeds(100)
}

/// Slots are packed as the hull, which says little once streams have stretched it past the plan.
fn suits_slots(single: &Single) -> bool {
    let is_stretched = single.run.conflicts.streams.is_some()
        && single.count() > MEDIUM
        && single.group.hull.peak() > single.best.height;
    has_gap(single) && !is_stretched
}

fn suits_heavy(single: &Single) -> bool {
    is_constrained(single) || (has_gap(single) && single.count() <= MOST_FOR_EVERY_PASS)
}

/// Hard instances for the heuristics, and easy ones for the valley search.
fn is_tight(single: &Single) -> bool {
    single.group.is_plain() && single.gap_exceeds(20) && !single.is_padding()
}

/// With no capacity or clock to end it early, the search may as well go before the last heuristics.
fn is_only_tight(single: &Single) -> bool {
    single.enough == 0 && !single.control.is_timed() && is_tight(single)
}

/// A lower hull is replayed, which on a large problem pays only if the hull could win by itself.
fn hull_may_help(single: &Single) -> bool {
    let may_win = single.count() <= MEDIUM || single.group.hull.peak() < single.best.height;
    !single.group.fixed && may_win && !single.is_padding()
}

fn extra_may_help(single: &Single) -> bool {
    let work = portfolio::passes_work(&single.group.hull, portfolio::EXTRA.len());
    work <= WORK_PER_SECOND && hull_may_help(single)
}
