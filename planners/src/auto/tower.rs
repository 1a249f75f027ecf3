//! Proves a plan with gaps optimal, where the bytes live at once cannot.
//!
//! Buffers with gaps can exclude each other in pairs with no step at which all are live. A *tower*
//! is such a set that stands in the plan from the ground to the top with no byte between them.

use crate::conflicts::Group;
use crate::heuristics::portfolio::Packing;
use crate::index::BlockId;
use alloc::{vec, vec::Vec};

/// The pairs that may be compared, for each buffer and besides.
const PAIRS_PER_BUFFER: usize = 20;
const PAIRS: usize = 100_000;

/// Whether a tower is found, from the top down.
pub(super) fn stands_in(group: &Group, plan: &Packing) -> bool {
    let end = |block: BlockId| plan.offsets[block] + group.buffer(block).size();
    let by_end = plan.offsets.order_by(|block, _| end(block));
    let ending_at = |height: u64| {
        let from = by_end.partition_point(|&block| end(block) < height);
        by_end[from..by_end.partition_point(|&block| end(block) <= height)].iter()
    };
    let mut pairs = PAIRS + PAIRS_PER_BUFFER * by_end.len();
    // For each storey and the one below them, the blocks that have not been tried there.
    let (mut storeys, mut untried) = (Vec::<BlockId>::new(), vec![ending_at(plan.height)]);
    while let Some(candidates) = untried.last_mut().filter(|_| pairs > 0) {
        let Some(&block) = candidates.next() else {
            untried.pop();
            storeys.pop();
            continue;
        };
        let excludes = |&above: &BlockId| {
            pairs = pairs.saturating_sub(1);
            group
                .conflicts
                .exclude(group.members[above], group.members[block])
        };
        if storeys.iter().all(excludes) {
            if plan.offsets[block] == 0 {
                return true;
            }
            storeys.push(block);
            untried.push(ending_at(plan.offsets[block]));
        }
    }
    false
}
