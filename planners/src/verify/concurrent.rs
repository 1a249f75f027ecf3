//! Overlaps under a dependency graph of steps.
//!
//! "Every use precedes every use" is transitive, so the buffers that hold any one byte are safe
//! if each precedes the next in order of first step. A sweep through addresses collects those
//! neighbours. They are then tested against one path of the graph at a time: the earlier buffer's
//! last use on the path must be an ancestor of all the later buffer's uses.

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

/// Range minima over one value per step.
struct Minima(Vec<u32>);

impl Minima {
    fn new(values: &[u32]) -> Self {
        let mut tree = values.repeat(2);
        for node in (1..values.len()).rev() {
            tree[node] = tree[2 * node].min(tree[2 * node + 1]);
        }
        Self(tree)
    }

    fn over_uses(&self, buffer: &Buffer) -> u32 {
        let leaves = self.0.len() / 2;
        if let Some(least) = buffer
            .uses()
            .iter()
            .map(|&step| self.0[leaves + step as usize])
            .min()
        {
            return least;
        }
        let (mut from, mut to) = (
            leaves + buffer.lower() as usize,
            leaves + buffer.upper() as usize,
        );
        let mut least = u32::MAX;
        while from < to {
            least = least.min(self.0[from]).min(self.0[to - 1]);
            (from, to) = (from.div_ceil(2), to / 2);
        }
        least
    }
}

pub(super) fn find_overlaps(
    problem: &Problem,
    steps: &StepGraph,
    plan: &Plan,
    limit: usize,
    found: &mut Vec<Violation>,
) {
    let (buffers, edges, count) = (problem.buffers(), steps.edges(), steps.count() as usize);
    let mut pairs = neighbours(problem, plan);
    let mut covered = vec![false; count];
    for head in 0..count {
        if covered[head] {
            continue;
        }
        // Step numbers are stored inverted, so that a minimum finds the last use on the path.
        let mut on_path = vec![u32::MAX; count];
        let mut next = Some(head as u32);
        while let Some(step) = next {
            (covered[step as usize], on_path[step as usize]) = (true, !(step + 1));
            let leaving = edges[edges.partition_point(|edge| edge.0 < step)..].iter();
            next = leaving
                .take_while(|e| e.0 == step)
                .map(|e| e.1)
                .find(|&to| !covered[to as usize]);
        }
        // One more than the last step of the path that each step waits for.
        let mut awaited = vec![0; count];
        for &(from, to) in edges {
            let reached = awaited[from as usize].max(!on_path[from as usize]);
            awaited[to as usize] = awaited[to as usize].max(reached);
        }
        let (on_path, awaited) = (Minima::new(&on_path), Minima::new(&awaited));
        let clock = |buffer: &Buffer| match buffer.lower() < buffer.upper() {
            true => (awaited.over_uses(buffer), !on_path.over_uses(buffer)),
            false => (0, 0),
        };
        let clocks: Vec<(u32, u32)> = buffers.iter().map(clock).collect();
        for (earlier, later) in pairs.extract_if(.., |pair| clocks[pair.0].1 > clocks[pair.1].0) {
            if found.len() >= limit {
                return;
            }
            let offset = plan.offsets()[earlier].max(plan.offsets()[later]);
            found.push(overlap(earlier, later, buffers[later].lower(), offset));
        }
    }
}
