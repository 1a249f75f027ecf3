//! NNTrainer's planners that keep a stack of slots.

use crate::Options;
use crate::conflicts::{Conflicts, Members};
use crate::heuristics::layout::{Offsets, align, sections};
use crate::heuristics::occupancy::{Occupancy, Patch};
use crate::index::{BlockId, BufferId, Table};
use alloc::collections::{BTreeSet, BinaryHeap};
use alloc::vec::Vec;
use core::cmp::Reverse;

pub(super) fn v1(conflicts: &Conflicts, members: &Members, _: &Options) -> Offsets {
    let mut offsets = Offsets::filled(0, members.len());
    // Each slot's offset, and the size and alignment that a later tenant must have.
    let mut slots: Vec<(u64, (u64, u64))> = Vec::new();
    let (mut held, mut expired) = (BinaryHeap::<Reverse<(i64, usize)>>::new(), BTreeSet::new());
    for member in members.order_by(|_, &index| conflicts.span(index)) {
        let index = members[member];
        let (buffer, (lower, upper)) = (conflicts.buffer(index), conflicts.span(index));
        while let Some(&Reverse((_, slot))) = held.peek().filter(|soonest| soonest.0.0 <= lower) {
            held.pop();
            expired.insert((slots[slot].1, slot));
        }
        while slots
            .last()
            .is_some_and(|top| expired.remove(&(top.1, slots.len() - 1)))
        {
            slots.pop();
        }
        let shape = (buffer.size(), buffer.alignment());
        let highest = expired.range((shape, 0)..=(shape, usize::MAX)).next_back();
        let slot = highest.map_or(slots.len(), |entry| entry.1);
        if !expired.remove(&(shape, slot)) {
            let end = slots.last().map_or(0, |&(offset, (size, _))| offset + size);
            slots.push((align(end, buffer.alignment()), shape));
        }
        held.push(Reverse((upper, slot)));
        offsets[member] = slots[slot].0;
    }
    offsets
}

pub(super) fn v2(conflicts: &Conflicts, members: &Members, options: &Options) -> Offsets {
    let is_gradient = |index: &BufferId| conflicts.buffer(*index).is_weight_gradient();
    let (gradients, others): (Vec<_>, Vec<_>) = members.iter().copied().partition(is_gradient);
    let (gradients, others) = (Members::from(gradients), Members::from(others));
    let below = v1(conflicts, &others, options);
    let above = gradient_slots(conflicts, &gradients, conflicts.height(&others, &below));
    let (mut below, mut above) = (below.iter().copied(), above.iter().copied());
    members
        .iter()
        .filter_map(|index| {
            if is_gradient(index) {
                above.next()
            } else {
                below.next()
            }
        })
        .collect()
}

/// From the largest down, each gradient takes the first slot that is free for its whole life.
fn gradient_slots(conflicts: &Conflicts, gradients: &Members, mut end: u64) -> Offsets {
    let (spans, count) = sections(gradients.iter().map(|&index| conflicts.span(index)));
    let spans = Table::<BlockId, _>::from(spans);
    // One unit of this occupancy stands for one slot.
    let mut occupancy = Occupancy::new(count, spans.iter().copied());
    let mut slots = Vec::<u64>::new();
    let mut offsets = Offsets::filled(0, gradients.len());
    for member in gradients.order_by(|_, &index| {
        (
            Reverse(conflicts.buffer(index).size()),
            conflicts.span(index),
        )
    }) {
        let (buffer, (lower, upper)) = (conflicts.buffer(gradients[member]), spans[member]);
        let patch = [Patch {
            lower,
            upper,
            from: 0,
            to: 1,
        }];
        let mut slot = occupancy.lowest(&patch, 1, 0, &mut 0);
        while slots
            .get(slot as usize)
            .is_some_and(|offset| offset % buffer.alignment() != 0)
        {
            slot = occupancy.lowest(&patch, 1, slot + 1, &mut 0);
        }
        if slot as usize == slots.len() {
            slots.push(align(end, buffer.alignment()));
            end = slots[slot as usize] + buffer.size();
        }
        occupancy.occupy(&patch, slot);
        offsets[member] = slots[slot as usize];
    }
    offsets
}
