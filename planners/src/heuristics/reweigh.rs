//! Skyline passes that learn from each other.
//!
//! After each pass, the blocks that cross the section where it ended highest become more urgent.
//! They then lie lower, with less waste between them. Promoting only the topmost blocks does not
//! work: the waste is further down.

use super::portfolio::{Goal, Packing};
use super::{Limit, layout::Layout, skyline, waiting::Lifetimes};
use crate::index::{BlockId, Table};
use crate::search::Random;
use alloc::vec::Vec;

/// The best of up to `passes` passes from randomly drawn priorities, and how many were run.
pub(crate) fn run(
    layout: &Layout,
    passes: u64,
    random: &mut Random,
    goal: &Goal,
) -> (Packing, u64) {
    // Urgency is on a logarithmic scale; a float's bits are close enough to its logarithm.
    let log = |value: u64| (value as f32).to_bits() as f32 / (1 << 23) as f32 - 127.0;
    let size_weight = 1.2 * random.fraction();
    let promotion = [0.5, 2.0, 6.0, 100.0][random.below(4)];
    let noise = random.fraction() * random.fraction();
    let mut urgency: Table<BlockId, f32> = (layout.blocks.iter())
        .map(|block| {
            log(block.duration().into()) + size_weight * log(block.size) + noise * random.fraction()
        })
        .collect();
    let lifetimes = Lifetimes::new(layout);
    let mut order = Vec::from_iter(layout.blocks.ids());
    let mut best = Packing::none();
    for pass in 1..=passes {
        order.sort_by(|&a, &b| urgency[b].total_cmp(&urgency[a]));
        let halt = || goal.control.stopped();
        let Some(offsets) = skyline::place(layout, &lifetimes, &order, Limit::new(u64::MAX, &halt))
        else {
            break;
        };
        let packing = Packing::new(layout, offsets);
        let section = packing.tightest_section(layout);
        for (block, urgency) in layout.blocks.iter().zip(urgency.iter_mut()) {
            if block.span().contains(&section) {
                *urgency += promotion;
            }
        }
        best.keep_lower(packing);
        if best.height <= goal.height || goal.control.stopped() {
            return (best, pass);
        }
    }
    (best, passes)
}
