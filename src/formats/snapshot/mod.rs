//! PyTorch's CUDA memory snapshots, as `torch.cuda.memory._dump_snapshot` writes them.

mod pickle;

use super::draft::{Draft, MAX_BUFFERS};
use super::named::Note;
use super::text::{Texts, printable};
use super::{FormatError, NamedProblem, ReadOptions};
use crate::planners::{Buffer, Plan};
use pickle::{Pickle, Value};
use std::collections::HashMap;

/// PyTorch's allocator rounds every request up to a multiple of this.
const BLOCK_BYTES: u64 = 512;
/// How far up a stack to look for the user's code.
const MAX_FRAMES: usize = 256;

/// The root, an event and a stack frame have no key in common, so they can share the slots.
fn slot_of(key: &[u8]) -> Option<usize> {
    match key {
        b"device_traces" | b"action" | b"filename" => Some(0),
        b"addr" | b"line" => Some(1),
        b"size" | b"name" => Some(2),
        b"frames" => Some(3),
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
    let events = choose_device(&pickle, traces, options.device, &mut draft.remarks)?;
    if events
        .iter()
        .filter(|&&event| action(&pickle, event) == Some(b"alloc"))
        .count()
        > MAX_BUFFERS
    {
        return Err(FormatError::over_limit(MAX_BUFFERS, "buffers"));
    }

    let (mut live, mut sources) = (HashMap::new(), Texts::default());
    // A step is a run of allocations and the frees after it, which loses no order that matters.
    let (mut step, mut freeing) = (0, false);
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
        let &[action, address, size, frames] = pickle.dict(event).ok_or_else(|| lacks("action"))?;
        match pickle.text(action).ok_or_else(|| lacks("action"))? {
            b"alloc" => {
                let size = number(size, "size")?
                    .checked_next_multiple_of(BLOCK_BYTES)
                    .ok_or_else(|| lacks("size"))?;
                let index = draft.buffers.len();
                step += i64::from(std::mem::take(&mut freeing));
                live.try_reserve(1)?;
                live.insert(number(address, "addr")?, index);
                draft.push(&index.to_string(), Buffer::new(step, i64::MAX, size))?;
                sources.push(&source(&pickle, frames).unwrap_or_default())?;
            }
            b"free_completed" => {
                // An unknown address was allocated before the recording began.
                let Some(index) = live.remove(&number(address, "addr")?) else {
                    continue;
                };
                end_at(&mut draft.buffers[index], step + 1);
                freeing = true;
            }
            _ => {}
        }
    }
    for unfreed in draft
        .buffers
        .iter_mut()
        .filter(|buffer| buffer.upper() == i64::MAX)
    {
        end_at(unfreed, step + 1);
    }
    if !sources.all_empty() {
        draft.notes.push(Note {
            title: "source".to_owned(),
            cells: sources,
        });
    }
    draft.memories.clone_from(&options.memories);
    draft.finish(|error, _, _| error)
}

fn end_at(buffer: &mut Buffer, upper: i64) {
    *buffer = Buffer::new(buffer.lower(), upper, buffer.size());
}

fn action<'a>(pickle: &Pickle<'a>, event: Value) -> Option<&'a [u8]> {
    pickle.text(pickle.dict(event)?[0])
}

fn choose_device<'p>(
    pickle: &'p Pickle<'_>,
    traces: &[Value],
    wanted: Option<usize>,
    remarks: &mut Vec<String>,
) -> Result<&'p [Value], FormatError> {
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
    Ok(events(device))
}

/// The innermost Python frame outside PyTorch, or failing that inside it.
fn source(pickle: &Pickle<'_>, frames: Value) -> Option<String> {
    let frames = pickle.list(frames)?.iter().take(MAX_FRAMES);
    let mut python = frames.filter_map(|&frame| {
        let &[file, line, function, _] = pickle.dict(frame)?;
        let folders = pickle
            .text(file)
            .filter(|file| file.ends_with(b".py") && file.len() <= 1024)?;
        Some((
            folders.rsplit(|byte| matches!(byte, b'/' | b'\\')),
            line,
            function,
        ))
    });
    let innermost = python.clone().next()?;
    let users = python.find(|(folders, ..)| !folders.clone().any(|folder| folder == b"torch"));
    let (mut folders, line, function) = users.unwrap_or(innermost);
    let shown = |text: &[u8]| printable(&String::from_utf8_lossy(&text[..text.len().min(256)]), 60);
    Some(format!(
        "{}:{} {}",
        shown(folders.next()?),
        pickle.integer(line)?,
        shown(pickle.text(function)?)
    ))
}
