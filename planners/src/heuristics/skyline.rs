//! Fills the arena from the bottom, keeping only the top outline of what is placed.
//!
//! A valley is a flat stretch of the outline that is lower than both its neighbours. It takes the
//! most urgent block that lies inside it; if there is none, it rises to its lower neighbour.

use super::Limit;
use super::layout::{Layout, Offsets, align};
use super::waiting::{Lifetimes, Waiting};
use crate::index::BlockId;
use alloc::{vec, vec::Vec};

#[derive(Clone, Copy)]
struct Stretch {
    lower: u32,
    upper: u32,
    height: u64,
}

/// Each block's offset, or `None` as soon as one is sure to end above the limit, or it halts.
pub(crate) fn place(
    layout: &Layout,
    lifetimes: &Lifetimes,
    order: &[BlockId],
    mut limit: Limit,
) -> Option<Offsets> {
    let mut waiting = Waiting::new(lifetimes, order);
    let mut offsets = Offsets::filled(0, layout.blocks.len());
    let peak = layout.peak_section();
    let mut height_at_peak = layout.peak();
    // The outline is `left`, which descends, and then `right` reversed.
    let mut left = Vec::<Stretch>::new();
    let mut right = vec![Stretch {
        lower: 0,
        upper: layout.sections(),
        height: 0,
    }];
    while let Some(mut valley) = right.pop() {
        while let Some(before) = left.pop_if(|before| before.height <= valley.height) {
            if before.height == valley.height {
                valley.lower = before.lower;
            } else {
                right.push(core::mem::replace(&mut valley, before));
            }
        }
        while let Some(after) = right.pop_if(|after| after.height == valley.height) {
            valley.upper = after.upper;
        }
        if right
            .last()
            .is_some_and(|after| after.height < valley.height)
        {
            left.push(valley);
        } else if let Some(index) = waiting.take(valley.lower, valley.upper) {
            let block = &layout.blocks[index];
            offsets[index] = align(valley.height, block.alignment);
            let height = offsets[index] + block.size;
            if height > limit.height || limit.halts() {
                return None;
            }
            let stretches = [
                Stretch {
                    lower: block.upper,
                    ..valley
                },
                Stretch {
                    lower: block.lower,
                    upper: block.upper,
                    height,
                },
                Stretch {
                    upper: block.lower,
                    ..valley
                },
            ];
            right.extend(
                stretches
                    .into_iter()
                    .filter(|stretch| stretch.lower < stretch.upper),
            );
        } else if let Some(height) = left
            .last()
            .into_iter()
            .chain(right.last())
            .map(|s| s.height)
            .min()
        {
            if (valley.lower..valley.upper).contains(&peak) {
                // Bytes skipped here are lost to the blocks that are still to come.
                height_at_peak += height - valley.height;
                if height_at_peak > limit.height {
                    return None;
                }
            }
            right.push(Stretch { height, ..valley });
        }
    }
    debug_assert!(waiting.take(0, layout.sections()).is_none());
    Some(offsets)
}
