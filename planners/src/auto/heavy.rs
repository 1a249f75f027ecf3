//! Packs the heavy buffers on their own, and fits the light ones around them.
//!
//! In a trace, a tenth of the buffers often hold all but a hundredth of the bytes. Those decide the
//! arena, and without the others every stage is many times cheaper.

use super::single::Single;
use super::{passes, searches, stages};
use crate::conflicts::Group;
use crate::heuristics::layout::{Block, Layout};
use crate::heuristics::priority::Priority;
use crate::index::{BlockId, BufferId};
use alloc::{boxed::Box, vec::Vec};

/// The light buffers that are live at once weigh at most the bound over this.
const LIGHT_SHARE: u64 = 100;

/// The peak load of the blocks smaller than `size`.
fn light_load(hull: &Layout, size: u64) -> u64 {
    let light = |block: &&Block| block.size < size;
    Layout::new(hull.blocks.iter().filter(light).copied().collect()).peak()
}

/// The heavy members, unless they are most of them.
fn choose(group: &Group, bound: u64) -> Option<Vec<BufferId>> {
    let sizes = Vec::from_iter((0..=bound.ilog2()).map(|power| 1 << power));
    let light = sizes.partition_point(|&size| light_load(&group.hull, size) <= bound / LIGHT_SHARE);
    let is_heavy = |&block: &BlockId| {
        group.hull.blocks[block].size >= sizes[light - 1] || group.buffer(block).offset().is_some()
    };
    let heavy = group.members.ids().filter(is_heavy);
    let heavy = Vec::from_iter(heavy.map(|block| group.members[block]));
    (!heavy.is_empty() && 3 * heavy.len() <= 2 * group.members.len()).then_some(heavy)
}

/// Runs the heuristics on the heavy members, unless that is done or would save little.
pub(super) fn pack(single: &mut Single) {
    if single.is_nested || single.heavy.is_some() {
        return;
    }
    let Some(buffers) = choose(&single.group, single.bound) else {
        return;
    };
    let mut heavy = Box::new(Single::new(single.run, &buffers));
    heavy.is_nested = true;
    stages::run(&mut heavy);
    if !single.group.is_plain() {
        single.work = single.work.saturating_sub(heavy.replayed);
    }
    fit_around(single, &heavy);
    single.heavy = Some(heavy);
}

/// Searches for a lower plan of the heavy members.
pub(super) fn repair(single: &mut Single) {
    let Some(mut heavy) = single.heavy.take() else {
        return;
    };
    // A plain problem's other stages can prove a plan optimal, so this is not at their expense.
    let plain = single.group.is_plain();
    let share = single.work / 6 * if plain { 1 } else { 4 };
    let (before, light) = (heavy.best.height, single.bound / LIGHT_SHARE);
    heavy.control = single.control.for_one_part_in(if plain { 6 } else { 2 });
    (heavy.work, heavy.enough) = (share, single.enough.saturating_sub(light));
    searches::repair_for(&mut heavy, share);
    if !plain {
        single.work -= share - heavy.work;
    }
    single.bound = single.bound.max(heavy.bound);
    if heavy.best.height < before && fit_around(single, &heavy) && single.wants_heuristics() {
        passes::repair(single);
    }
    single.heavy = Some(heavy);
}

/// Tells whether that gave a lower plan.
fn fit_around(single: &mut Single, heavy: &Single) -> bool {
    let before = single.best.height;
    if heavy.best.height < before {
        let mut all = single.group.conflicts.blank_offsets();
        all.fill(u64::MAX);
        heavy.group.scatter(&heavy.best.offsets, &mut all);
        let offsets = single.group.gather(&all);
        let settled = offsets.entries().map(|(block, &offset)| (block, offset));
        let settled = Vec::from_iter(settled.filter(|entry| entry.1 != u64::MAX));
        single.offer_replay(&settled, &Priority::LargestLate.order(&single.group.hull));
    }
    single.best.height < before
}
