//! Overlaps under a dependency graph of steps.
//!
//! "Every use precedes every use" is transitive, so the buffers that hold any one byte are safe
//! if each precedes the next in order of first step. A sweep through time collects those pairs.
//!
//! They are then tested against one batch of steps at a time: those of the batch that use the
//! earlier buffer must be ancestors of all the later buffer's uses. A batch is a chain of steps of
//! any length, or else any 64 steps, so a few streams take a few passes over the graph.

use super::{Violation, overlap};
use crate::{Buffer, Plan, Problem, StepGraph};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{vec, vec::Vec};

/// Pairs `(earlier, later)` that hold some byte one after the other, perhaps repeated.
fn successions(problem: &Problem, plan: &Plan) -> Vec<(u32, u32)> {
    let buffers = problem.buffers().iter().zip(0_u32..);
    let mut arrivals: Vec<_> = buffers
        .filter(|(buffer, _)| buffer.lower() < buffer.upper())
        .map(|(buffer, index)| (plan.memory(index as usize), buffer.lower() as u32, index))
        .collect();
    arrivals.sort_unstable();
    let mut pairs = Vec::new();
    for memory in arrivals.chunk_by(|a, b| a.0 == b.0) {
        // Disjoint ranges of bytes by their end, each with its start and its latest holder.
        let mut holders = BTreeMap::<u64, (u64, u32)>::new();
        for &(_, _, later) in memory {
            let start = plan.offsets()[later as usize];
            let end = start.saturating_add(problem.buffers()[later as usize].size());
            if start == end {
                continue;
            }
            while let Some((&to, held)) = holders.range_mut(start + 1..).next() {
                let (from, earlier) = *held;
                if from >= end {
                    break;
                }
                pairs.push((earlier, later));
                if to > end {
                    held.0 = end;
                } else if to < end {
                    holders.remove(&to);
                }
                if from < start {
                    holders.insert(start, (from, earlier));
                }
                if to >= end {
                    break;
                }
            }
            holders.insert(end, (start, later));
        }
    }
    pairs
}

/// A batch of steps, and how a word stands for a set of them.
#[derive(Clone, Copy)]
enum Batch {
    /// Each step precedes the next, and `n` stands for the first `n`. Whatever follows one of them
    /// follows all before it, so a set may as well include those.
    Chain,
    /// A bit for each step.
    Any64,
}

impl Batch {
    fn union(self, a: u64, b: u64) -> u64 {
        match self {
            Self::Chain => a.max(b),
            Self::Any64 => a | b,
        }
    }

    fn intersection(self, a: u64, b: u64) -> u64 {
        match self {
            Self::Chain => a.min(b),
            Self::Any64 => a & b,
        }
    }
}

/// For each step, the set that holds just it if it is in the batch, and the set of its ancestors.
struct Pass {
    batch: Batch,
    own: Vec<u64>,
    ancestors: Vec<u64>,
    size: u64,
}

impl Pass {
    /// Takes the earliest steps that are not yet `tested` and that the batch can hold.
    fn new(batch: Batch, steps: &StepGraph, tested: &[bool], first: usize) -> Self {
        let (mut own, mut ancestors) = (vec![0; tested.len()], vec![0; tested.len()]);
        let skipped = steps
            .edges()
            .partition_point(|edge| (edge.0 as usize) < first);
        let (mut edges, mut size) = (steps.edges()[skipped..].iter().peekable(), 0);
        for step in first..tested.len() {
            own[step] = match batch {
                Batch::Chain if !tested[step] && ancestors[step] == size => size + 1,
                Batch::Any64 if !tested[step] && size < 64 => 1 << size,
                _ => 0,
            };
            size += u64::from(own[step] != 0);
            let handed_on = batch.union(ancestors[step], own[step]);
            while let Some(&(_, to)) = edges.next_if(|edge| edge.0 as usize == step) {
                ancestors[to as usize] = batch.union(ancestors[to as usize], handed_on);
            }
        }
        Self {
            batch,
            own,
            ancestors,
            size,
        }
    }
}

/// For each buffer, the `words` of its uses combined. Combining a word twice must change nothing.
fn over_uses(buffers: &[Buffer], words: &[u64], combine: impl Fn(u64, u64) -> u64) -> Vec<u64> {
    // Only whole lifetimes need the tree, in which node `n` combines `2n` and `2n + 1`.
    let mut tree = Vec::new();
    let of_buffer = |buffer: &Buffer| {
        let listed = buffer.uses().iter().map(|&step| words[step as usize]);
        if let Some(word) = listed.reduce(&combine) {
            return word;
        } else if buffer.lower() >= buffer.upper() {
            return 0;
        } else if tree.is_empty() {
            tree = words.repeat(2);
            for node in (1..words.len()).rev() {
                tree[node] = combine(tree[2 * node], tree[2 * node + 1]);
            }
        }
        let leaf = |step: i64| words.len() + step as usize;
        let (mut from, mut to) = (leaf(buffer.lower()), leaf(buffer.upper()));
        let mut word = tree[from];
        while from < to {
            word = combine(word, combine(tree[from], tree[to - 1]));
            (from, to) = (from.div_ceil(2), to / 2);
        }
        word
    };
    buffers.iter().map(of_buffer).collect()
}

pub(super) fn find_overlaps(
    problem: &Problem,
    steps: &StepGraph,
    plan: &Plan,
    limit: usize,
    found: &mut Vec<Violation>,
) {
    let (buffers, pairs) = (problem.buffers(), successions(problem, plan));
    let (mut tested, mut reported) = (vec![false; steps.count() as usize], BTreeSet::new());
    while let Some(first) = tested.iter().position(|&tested| !tested) {
        let mut pass = Pass::new(Batch::Chain, steps, &tested, first);
        if pass.size < 64 {
            pass = Pass::new(Batch::Any64, steps, &tested, first);
        }
        let batch = pass.batch;
        let users = over_uses(buffers, &pass.own, |a, b| batch.union(a, b));
        let awaited = over_uses(buffers, &pass.ancestors, |a, b| batch.intersection(a, b));
        for (earlier, later) in pairs.iter().map(|&(a, b)| (a as usize, b as usize)) {
            let is_ordered = batch.union(users[earlier], awaited[later]) == awaited[later];
            if !is_ordered && reported.insert((earlier, later)) {
                if found.len() >= limit {
                    return;
                }
                let offset = plan.offsets()[earlier].max(plan.offsets()[later]);
                found.push(overlap(earlier, later, buffers[later].lower(), offset));
            }
        }
        for (tested, &own) in tested.iter_mut().zip(&pass.own) {
            *tested |= own != 0;
        }
    }
}
