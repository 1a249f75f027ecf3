//! Overlaps under a dependency graph of steps.
//!
//! "Every use precedes every use" is transitive, so the buffers that hold any one byte are safe
//! if each precedes the next in order of first step. A sweep through addresses collects those
//! neighbours. They are then tested against 64 steps at a time: those that use the earlier
//! buffer must be ancestors of all the later buffer's uses.

use super::{Violation, overlap};
use crate::{Buffer, Plan, Problem, StepGraph};
use alloc::{collections::BTreeSet, vec, vec::Vec};

/// Pairs `(earlier, later)` that hold some byte one after the other.
fn neighbours(problem: &Problem, plan: &Plan) -> Vec<(usize, usize)> {
    let mut events = Vec::new();
    for (index, (buffer, &offset)) in problem.buffers().iter().zip(plan.offsets()).enumerate() {
        let end = offset.saturating_add(buffer.size());
        if buffer.lower() < buffer.upper() && offset < end {
            events.push((plan.memory(index), offset, true, index));
            events.push((plan.memory(index), end, false, index));
        }
    }
    events.sort_unstable();
    let (mut holders, mut pairs) = (BTreeSet::<(i64, usize)>::new(), Vec::new());
    for (_, _, starts, index) in events {
        let key = (problem.buffers()[index].lower(), index);
        if starts {
            pairs.extend(
                holders
                    .range(..key)
                    .next_back()
                    .map(|before| (before.1, index)),
            );
            pairs.extend(holders.range(key..).next().map(|after| (index, after.1)));
            holders.insert(key);
        } else {
            holders.remove(&key);
        }
    }
    pairs
}

/// For each step, which of 64 chosen steps are its ancestors, in a tree that intersects ranges.
struct Ancestors(Vec<u64>);

impl Ancestors {
    fn among(steps: &StepGraph, first: u32) -> Self {
        let (count, edges) = (steps.count() as usize, steps.edges());
        let mut tree = vec![0; 2 * count];
        for &(from, to) in &edges[edges.partition_point(|edge| edge.0 < first)..] {
            tree[count + to as usize] |=
                tree[count + from as usize] | 1_u64.unbounded_shl(from - first);
        }
        for node in (1..count).rev() {
            tree[node] = tree[2 * node] & tree[2 * node + 1];
        }
        Self(tree)
    }

    fn of_every_use(&self, buffer: &Buffer) -> u64 {
        let leaf = |step: i64| self.0.len() / 2 + step as usize;
        let listed = buffer.uses().iter().map(|&step| self.0[leaf(step.into())]);
        listed.reduce(|a, b| a & b).unwrap_or_else(|| {
            let (mut from, mut to, mut common) =
                (leaf(buffer.lower()), leaf(buffer.upper()), u64::MAX);
            while from < to {
                common &= self.0[from] & self.0[to - 1];
                (from, to) = (from.div_ceil(2), to / 2);
            }
            common
        })
    }
}

/// Which of the 64 steps from `first` use `buffer`.
fn uses_among(buffer: &Buffer, first: u32) -> u64 {
    let uses = buffer.uses();
    if uses.is_empty() {
        let from = |step: i64| u64::MAX.unbounded_shl((step as u32).saturating_sub(first));
        return from(buffer.lower()) & !from(buffer.upper());
    }
    let later = uses[uses.partition_point(|&step| step < first)..].iter();
    later
        .map_while(|step| 1_u64.checked_shl(step - first))
        .sum()
}

pub(super) fn find_overlaps(
    problem: &Problem,
    steps: &StepGraph,
    plan: &Plan,
    limit: usize,
    found: &mut Vec<Violation>,
) {
    let (buffers, mut pairs) = (problem.buffers(), neighbours(problem, plan));
    for first in (0..steps.count()).step_by(64) {
        let ancestors = Ancestors::among(steps, first);
        let unordered = |&mut (earlier, later): &mut (usize, usize)| {
            let uses = uses_among(&buffers[earlier], first);
            uses != 0 && uses & !ancestors.of_every_use(&buffers[later]) != 0
        };
        for (earlier, later) in pairs.extract_if(.., unordered) {
            if found.len() >= limit {
                return;
            }
            let offset = plan.offsets()[earlier].max(plan.offsets()[later]);
            found.push(overlap(earlier, later, buffers[later].lower(), offset));
        }
    }
}
