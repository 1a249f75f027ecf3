//! The blocks that a snapshot lists as in use at its end.

use std::collections::HashMap;

use super::pickle::{Pickle, Value};
use crate::formats::FormatError;
use crate::formats::draft::MAX_BUFFERS;

/// Each block's size by its address, if the device has segments. `pending_counts` keeps those whose free is only requested.
pub(super) fn held_blocks(
    pickle: &Pickle<'_>,
    root: Value,
    device: usize,
    pending_counts: bool,
) -> Result<Option<HashMap<u64, u64>>, FormatError> {
    let number = |value| {
        pickle
            .integer(value)
            .and_then(|number| u64::try_from(number).ok())
    };
    let segments = pickle
        .dict(root)
        .and_then(|&[_, segments, ..]| pickle.list(segments));
    let (mut held, mut seen) = (HashMap::new(), 0);
    for (position, &segment) in segments.unwrap_or_default().iter().enumerate() {
        let lacks =
            |what| FormatError::malformed(format_args!("segment {position} lacks a valid {what}"));
        let &[_, address, blocks, _, owner] =
            pickle.dict(segment).ok_or_else(|| lacks("address"))?;
        if number(owner).unwrap_or(0) != device as u64 {
            continue;
        }
        let blocks = pickle.list(blocks).unwrap_or_default();
        seen += blocks.len();
        if seen > MAX_BUFFERS {
            return Err(FormatError::over_limit(MAX_BUFFERS, "blocks"));
        }
        // Older versions give no block's address, but list them end to end.
        let mut next = number(address).ok_or_else(|| lacks("address"))?;
        for &block in blocks {
            let &[state, address, size, ..] = pickle.dict(block).ok_or_else(|| lacks("block"))?;
            let (address, size) = (
                number(address).unwrap_or(next),
                number(size).ok_or_else(|| lacks("block size"))?,
            );
            next = address.saturating_add(size);
            let state = pickle.text(state).ok_or_else(|| lacks("block state"))?;
            if state == b"active_allocated" || (pending_counts && state.starts_with(b"active")) {
                held.try_reserve(1)?;
                held.insert(address, size);
            }
        }
    }
    Ok((seen > 0).then_some(held))
}
