//! Lets the parts of a concatenation be produced inside its result.
//!
//! That saves the copy and the moment when parts and result coexist, but the whole result must
//! then exist from the first part's writer to the last part's reader.

use std::ops::Range;

use super::layout::Layout;
use super::levels::Levels;
use super::model::Model;

struct Part {
    block: usize,
    offset: u64,
    bytes: i64,
    live: Range<usize>,
}

/// Moves parts into results wherever that leaves the highest level nearby no higher than it was,
/// or no higher than `ceiling`.
pub(super) fn nest(model: &Model, layout: &mut Layout, ceiling: u64) {
    if !model.nests {
        return;
    }
    let mut levels = Levels::new(&layout.profile(model));
    // By block: whether a step other than a concatenation's own reads a part inside it.
    let mut shared = vec![false; layout.blocks.len()];
    let mut claimed = vec![usize::MAX; layout.blocks.len()];
    for entry in 0..layout.sequence.len() {
        if !model.graph.steps[layout.sequence[entry]].concatenation {
            continue;
        }
        let result = layout.instances[layout.first_result[entry]].block;
        let bytes = model.bytes[layout.blocks[result].value] as i64;
        let live = layout.blocks[result].live.clone();
        let mut parts = movable_parts(model, layout, entry, &shared);
        parts.retain(|part| std::mem::replace(&mut claimed[part.block], entry) != entry);
        parts.sort_by_key(|part| part.live.start);

        // Parts that outlast the result come all together or not at all.
        let mut span = None;
        if parts.iter().any(|part| part.live.end > live.end) {
            span = absorb(&mut levels, &mut parts, bytes, &live, ceiling, 0);
        }
        if span.is_none() {
            parts.retain(|part| part.live.end <= live.end);
            span = absorb(&mut levels, &mut parts, bytes, &live, ceiling, usize::MAX);
        }
        let Some(span) = span else { continue };
        layout.blocks[result].live = span;
        for part in parts {
            layout.blocks[part.block].inside = Some((result, part.offset));
        }
        shared[result] = layout.operands(entry).iter().any(|&operand| {
            let part = &layout.instances[operand];
            let inside = layout.blocks[part.block]
                .inside
                .is_some_and(|(outer, _)| outer == result);
            inside && (part.readers > 1 || shared[part.block])
        });
    }
}

/// The parts that could lie in the result without being overwritten there, or overwriting it.
fn movable_parts(model: &Model, layout: &Layout, entry: usize, shared: &[bool]) -> Vec<Part> {
    let result = &layout.instances[layout.first_result[entry]];
    let reads = &model.graph.steps[layout.sequence[entry]].reads;
    let mut parts = Vec::new();
    let mut offset = 0;
    for (&view, &operand) in reads.iter().zip(layout.operands(entry)) {
        let (bytes, root) = (model.graph.values[view.0].bytes, model.graph.root(view));
        let instance = &layout.instances[operand];
        let block = &layout.blocks[instance.block];
        let unordered =
            model.options.concurrent && (instance.readers > 1 || shared[instance.block]);
        let clobbered = result.overwritten && (block.live.end > result.last_use || unordered);
        let whole = root.kind.is_computed() && bytes == root.bytes && bytes > 0;
        if whole && block.inside.is_none() && !instance.overwritten && !clobbered {
            parts.push(Part {
                block: instance.block,
                offset,
                bytes: model.bytes[instance.value] as i64,
                live: block.live.clone(),
            });
        }
        offset += bytes;
    }
    parts
}

/// Moves `parts` into a result of `bytes` that is `live` so far, leaving out as few of the earliest
/// as it must, and at most `may_skip`. On success `parts` keeps those moved, and the result's new
/// span is returned; on failure nothing changes.
fn absorb(
    levels: &mut Levels,
    parts: &mut Vec<Part>,
    bytes: i64,
    live: &Range<usize>,
    ceiling: u64,
    may_skip: usize,
) -> Option<Range<usize>> {
    let nearby = parts.first()?.live.start..parts.iter().map(|part| part.live.end).max()?;
    let ceiling = ceiling.max(levels.max(nearby.clone()));
    let end = nearby.end.max(live.end);
    levels.add(live.clone(), -bytes);
    parts
        .iter()
        .for_each(|part| levels.add(part.live.clone(), -part.bytes));
    for skipped in 0..parts.len() {
        if skipped <= may_skip {
            let span = parts[skipped].live.start..end;
            levels.add(span.clone(), bytes);
            if levels.max(nearby.clone()) <= ceiling {
                parts.drain(..skipped);
                return Some(span);
            }
            levels.add(span, -bytes);
        }
        levels.add(parts[skipped].live.clone(), parts[skipped].bytes);
    }
    levels.add(live.clone(), bytes);
    None
}
