//! The most bytes live at once.

use crate::Buffer;
use alloc::vec::Vec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Peak {
    pub bytes: u64,
    pub step: i64,
}

/// The first step with the most bytes live. `gaps_free` is false where steps run concurrently.
pub(crate) fn peak<'a>(
    buffers: impl IntoIterator<Item = &'a Buffer>,
    gaps_free: bool,
) -> Option<Peak> {
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    let mut hold = |lower: i64, upper: i64, bytes: u64| {
        starts.push((lower, bytes));
        ends.push((upper, bytes));
    };
    for buffer in buffers.into_iter().filter(|buffer| !buffer.is_empty()) {
        if gaps_free && !buffer.gaps().is_empty() {
            buffer
                .pieces()
                .for_each(|p| hold(p.lower, p.upper, p.bytes.end - p.bytes.start));
        } else {
            hold(buffer.lower(), buffer.upper(), buffer.size());
        }
    }
    starts.sort_unstable_by_key(|event| event.0);
    ends.sort_unstable_by_key(|event| event.0);
    let (mut ends, mut live, mut peak) = (ends.into_iter().peekable(), 0, None::<Peak>);
    for (step, bytes) in starts {
        while let Some((_, freed)) = ends.next_if(|end| end.0 <= step) {
            live -= freed;
        }
        live += bytes;
        if peak.is_none_or(|peak| live > peak.bytes) {
            peak = Some(Peak { bytes: live, step });
        }
    }
    peak
}
