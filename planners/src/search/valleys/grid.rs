//! Turns items into independent parts of blocks.

use super::part::{Block, Part};
use crate::search::numbers::gcd;
use crate::search::task::{Item, compatible_unit, sections};
use alloc::vec::Vec;

/// The most units that the engine's `i64` heights, with their flag bit, can add up safely.
const MOST_UNITS: u128 = 1 << 60;

/// `None` if the numbers are too large. Gaps are ignored.
pub(crate) fn parts(items: &[Item]) -> Option<Vec<Part>> {
    // Sizes round up to the alignment that all items share, which tightens every bound.
    let common = items
        .iter()
        .fold(0, |all, item| {
            gcd(all, item.fixed.unwrap_or(item.alignment))
        })
        .max(1);
    let mut unit = 0;
    for item in items {
        unit = gcd(
            gcd(unit, item.size.checked_next_multiple_of(common)?),
            item.fixed.unwrap_or(0),
        );
    }
    let unit = compatible_unit(unit, items);
    let units = |bytes: u64| u128::from(bytes.div_ceil(unit));
    let stacked: u128 = items
        .iter()
        .map(|item| units(item.size) + units(item.alignment))
        .sum();
    let ceiling = stacked
        + units(
            items
                .iter()
                .filter_map(|item| item.fixed)
                .max()
                .unwrap_or(0),
        );
    if ceiling > MOST_UNITS || u32::try_from(items.len()).is_err() {
        return None;
    }
    let spans = sections(items.iter().map(|item| (item.lower, item.upper)));
    let mut blocks: Vec<_> = (items.iter().zip(spans).enumerate())
        .map(|(index, (item, [start, end]))| Block {
            start,
            end,
            size: units(item.size) as i64,
            alignment: if item.fixed.is_some() {
                1
            } else {
                units(item.alignment) as i64
            },
            fixed: item.fixed.map(|offset| units(offset) as i64),
            padding: (unit - item.size % unit) % unit,
            hint: item
                .hint
                .and_then(|offset| i64::try_from(offset / unit).ok()),
            item: index,
        })
        .collect();
    blocks.sort_unstable();
    split(&blocks, unit, ceiling as i64)
}

fn split(blocks: &[Block], unit: u64, ceiling: i64) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    let (mut first, mut end) = (0, 0);
    for (index, block) in blocks.iter().enumerate() {
        end = end.max(block.end);
        if blocks.get(index + 1).is_none_or(|next| next.start >= end) {
            let origin = blocks[first].start;
            let shifted = |block: &Block| Block {
                start: block.start - origin,
                end: block.end - origin,
                ..*block
            };
            parts.push(Part::new(
                blocks[first..=index].iter().map(shifted).collect(),
                unit,
                ceiling,
            )?);
            first = index + 1;
        }
    }
    Some(parts)
}
