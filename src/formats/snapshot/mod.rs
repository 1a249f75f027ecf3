//! PyTorch's CUDA memory snapshots, as `torch.cuda.memory._dump_snapshot` writes them.

mod pickle;
mod segments;
mod stacks;

use super::draft::{Draft, MAX_BUFFERS};
use super::{FormatError, NamedProblem, ReadOptions};
use crate::planners::{Buffer, Memory, Plan};
use pickle::{Pickle, Value};
use stacks::Stacks;
use std::collections::HashMap;

/// PyTorch's allocator rounds every request up to a multiple of this.
const BLOCK_BYTES: u64 = 512;

/// Each kind of dictionary has at most one of the keys that share a slot.
fn slot_of(key: &[u8]) -> Option<usize> {
    match key {
        b"device_traces" | b"action" | b"filename" | b"state" => Some(0),
        b"segments" | b"addr" | b"line" | b"address" => Some(1),
        b"size" | b"name" | b"blocks" => Some(2),
        b"frames" => Some(3),
        b"device" => Some(4),
        _ => None,
    }
}

pub(super) fn read(
    bytes: &[u8],
    options: &ReadOptions,
) -> Result<(NamedProblem, Plan), FormatError> {
    let (pickle, root) = Pickle::parse(bytes, slot_of)?;
    let traces = pickle
        .dict(root)
        .and_then(|&[traces, ..]| pickle.list(traces));
    let traces = traces.ok_or_else(|| {
        FormatError::malformed(
            "there is no device_traces list, so this is not a PyTorch memory snapshot",
        )
    })?;
    let mut draft = Draft::default();
    let device = choose_device(&pickle, traces, options.device, &mut draft.remarks)?;
    let events = pickle.list(traces[device]).unwrap_or_default();
    // A recording may skip either kind of event; the first is when the memory is really free.
    let frees = [&b"free_completed"[..], b"free", b"free_requested"];
    let is_recorded = |&free: &&[u8]| {
        events
            .iter()
            .any(|&event| action(&pickle, event) == Some(free))
    };
    let free = frees.into_iter().find(is_recorded);
    if events
        .iter()
        .filter(|&&event| action(&pickle, event) == Some(b"alloc"))
        .count()
        > MAX_BUFFERS
    {
        return Err(FormatError::over_limit(MAX_BUFFERS, "buffers"));
    }

    let (mut live, mut stacks) = (HashMap::new(), Stacks::default());
    // A step is a run of allocations and the frees after it, which loses no order that matters.
    let (mut step, mut freeing, mut earlier) = (0, false, 0u64);
    for (position, &event) in events.iter().enumerate() {
        let lacks = |what| {
            FormatError::malformed(format_args!(
                "event {position} of the trace lacks a valid {what}"
            ))
        };
        let number = |value, what| {
            pickle
                .integer(value)
                .and_then(|number| u64::try_from(number).ok())
                .ok_or_else(|| lacks(what))
        };
        let &[action, address, size, frames, _] =
            pickle.dict(event).ok_or_else(|| lacks("action"))?;
        let size = || {
            let rounded = number(size, "size")?.checked_next_multiple_of(BLOCK_BYTES);
            rounded.ok_or_else(|| lacks("size"))
        };
        match pickle.text(action).ok_or_else(|| lacks("action"))? {
            b"alloc" => {
                let index = draft.buffers.len();
                step += i64::from(std::mem::take(&mut freeing));
                live.try_reserve(1)?;
                if live.insert(number(address, "addr")?, index).is_some() {
                    return Err(frees_missing(format_args!(
                        "event {position} allocates an address that is in use"
                    )));
                }
                draft.push(&index.to_string(), Buffer::new(step, i64::MAX, size()?))?;
                stacks.push(&pickle, frames)?;
            }
            action if Some(action) == free => {
                // An unknown address was allocated before the recording began.
                let Some(index) = live.remove(&number(address, "addr")?) else {
                    earlier = earlier.saturating_add(size()?);
                    continue;
                };
                end_at(&mut draft.buffers[index], step + 1);
                freeing = true;
            }
            _ => {}
        }
    }
    let pending_counts = free != Some(b"free_requested");
    let held = segments::held_blocks(&pickle, root, device, pending_counts)?;
    let (has_segments, held) = (held.is_some(), held.unwrap_or_default());
    if free.is_none() && has_segments && live.keys().any(|address| !held.contains_key(address)) {
        return Err(frees_missing(
            "a block that is never freed is not in use at the end",
        ));
    }
    if earlier > 0 {
        draft.remarks.push(format!("{earlier} bytes from before the recording are freed during it, yet count throughout, so the process may have needed less"));
    }
    let kept = held
        .iter()
        .filter(|(address, _)| !live.contains_key(address));
    earlier = kept.fold(earlier, |sum, (_, &size)| sum.saturating_add(size));
    for unfreed in draft
        .buffers
        .iter_mut()
        .filter(|buffer| buffer.upper() == i64::MAX)
    {
        end_at(unfreed, step + 1);
    }
    draft.memories.clone_from(&options.memories);
    if let Some((
        _,
        Memory {
            capacity: Some(capacity),
            ..
        },
    )) = draft.memories.first_mut()
    {
        *capacity = capacity.saturating_sub(earlier);
    }
    let (mut named, plan) = draft.finish(|error, _, _| error)?;
    named.earlier_bytes = earlier;
    stacks.finish(&mut named)?;
    Ok((named, plan))
}

fn frees_missing(evidence: impl std::fmt::Display) -> FormatError {
    FormatError::ambiguous(format_args!(
        "{evidence}, so frees are missing from the trace; record it without skip_actions"
    ))
}

fn end_at(buffer: &mut Buffer, upper: i64) {
    *buffer = Buffer::new(buffer.lower(), upper, buffer.size());
}

fn action<'a>(pickle: &Pickle<'a>, event: Value) -> Option<&'a [u8]> {
    pickle.text(pickle.dict(event)?[0])
}

fn choose_device(
    pickle: &Pickle<'_>,
    traces: &[Value],
    wanted: Option<usize>,
    remarks: &mut Vec<String>,
) -> Result<usize, FormatError> {
    const MAX_DEVICES: usize = 256;
    if traces.len() > MAX_DEVICES {
        return Err(FormatError::over_limit(MAX_DEVICES, "devices"));
    }
    let events = |device: usize| pickle.list(traces[device]).unwrap_or_default();
    let allocates = |&device: &usize| {
        events(device)
            .iter()
            .any(|&event| action(pickle, event) == Some(b"alloc"))
    };
    let active: Vec<usize> = (0..traces.len()).filter(allocates).collect();
    let Some(&first) = active.first() else {
        return Err(FormatError::malformed(
            "the snapshot records no allocations; call torch.cuda.memory._record_memory_history() before the code to measure",
        ));
    };
    let device = wanted.unwrap_or(first);
    if !active.contains(&device) {
        return Err(FormatError::malformed(format_args!(
            "device {device} allocates nothing in this snapshot; devices {active:?} do"
        )));
    }
    if wanted.is_none() && active.len() > 1 {
        remarks.push(format!(
            "read device {device} of {active:?}; --device chooses another"
        ));
    }
    Ok(device)
}
