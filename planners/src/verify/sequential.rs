//! Overlaps under one order of steps: a sweep through time over the blocks that are live.

use super::{Violation, overlap};
use crate::{Plan, Problem};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

/// The bytes `start..end` of a memory, held over the steps `lower..upper`.
struct Block {
    lower: i64,
    upper: i64,
    start: u64,
    end: u64,
    buffer: usize,
}

fn blocks(problem: &Problem, plan: &Plan) -> Vec<Block> {
    let mut blocks = Vec::with_capacity(problem.buffers().len());
    for (buffer, (request, &offset)) in problem.buffers().iter().zip(plan.offsets()).enumerate() {
        let mut hold = |lower, upper, from, to| {
            let (start, end) = (offset.saturating_add(from), offset.saturating_add(to));
            if lower < upper && start < end {
                blocks.push(Block {
                    lower,
                    upper,
                    start,
                    end,
                    buffer,
                });
            }
        };
        let mut resumed = request.lower();
        for gap in request.gaps() {
            hold(resumed, gap.lower, 0, request.size());
            if let Some(window) = &gap.window {
                hold(gap.lower, gap.upper, window.start, window.end);
            }
            resumed = gap.upper;
        }
        hold(resumed, request.upper(), 0, request.size());
    }
    blocks
}

pub(super) fn find_overlaps(
    problem: &Problem,
    plan: &Plan,
    limit: usize,
    found: &mut Vec<Violation>,
) {
    let mut blocks = blocks(problem, plan);
    blocks.sort_unstable_by_key(|block| (plan.memory(block.buffer), block.lower, block.buffer));
    let mut reported = BTreeSet::new();
    for memory in blocks.chunk_by(|a, b| plan.memory(a.buffer) == plan.memory(b.buffer)) {
        // Disjoint blocks by start. One that has expired stays until another takes its bytes.
        let mut tenants: BTreeMap<u64, &Block> = BTreeMap::new();
        // Live blocks that overlap a tenant, so there are about `limit` at most.
        let mut intruders: Vec<&Block> = Vec::new();
        let mut met: Vec<&Block> = Vec::new();
        for block in memory {
            if found.len() >= limit {
                return;
            }
            let below_end = tenants.range(..block.end).rev().map(|entry| *entry.1);
            met.extend(below_end.take_while(|tenant| tenant.end > block.start));
            for expired in met.extract_if(.., |tenant| tenant.upper <= block.lower) {
                tenants.remove(&expired.start);
            }
            let blocked = !met.is_empty();
            intruders.retain(|other| other.upper > block.lower);
            met.extend(
                intruders
                    .iter()
                    .filter(|other| other.start < block.end && block.start < other.end),
            );
            for other in met.drain(..) {
                if reported.insert((
                    other.buffer.min(block.buffer),
                    other.buffer.max(block.buffer),
                )) {
                    found.push(overlap(
                        other.buffer,
                        block.buffer,
                        block.lower,
                        other.start.max(block.start),
                    ));
                }
            }
            if blocked {
                intruders.push(block);
            } else {
                tenants.insert(block.start, block);
            }
        }
    }
}
