//! Putting a plan into a model without repacking it.
//!
//! A FlatBuffer's offsets are relative, so the whole file stays valid behind a prefix. The prefix
//! holds a new root, whose lists of buffers and metadata lead to the old entries and to the plan.
//! Nothing else needs to be understood, except the two fields that count from the file's start.

use super::graph::Graph;
use super::schema::{IDENTIFIER, PLAN_NAME, model};
use super::wire::{File, malformed_at};
use crate::formats::FormatError;
use std::io::Write;

/// The prefix is a multiple of this, so that weights keep their alignment.
const KEPT_ALIGNMENT: usize = 64;
/// What the schema asks of a buffer's data.
const DATA_ALIGNMENT: usize = 16;

pub(super) fn write(
    out: &mut dyn Write,
    bytes: &[u8],
    graph: &Graph<'_>,
    plan: &[u8],
) -> Result<(), FormatError> {
    if let Some(at) = reusable_plan(graph, plan.len()) {
        for part in [&bytes[..at], plan, &bytes[at + plan.len()..]] {
            out.write_all(part)?;
        }
        return Ok(());
    }
    let prefix = prefix(bytes, graph, plan)?;
    let (mut moved, mut end) = (Vec::new(), 0);
    for &(at, offset) in &graph.file_offsets {
        if at < end || offset > bytes.len() as u64 {
            return Err(malformed_at(at, "an offset leads nowhere in the file"));
        }
        moved.push((at, (offset + prefix.len() as u64).to_le_bytes()));
        end = at + size_of::<u64>();
    }
    out.write_all(&prefix)?;
    let mut copied = 0;
    for (at, offset) in moved {
        out.write_all(&bytes[copied..at])?;
        out.write_all(&offset)?;
        copied = at + offset.len();
    }
    Ok(out.write_all(&bytes[copied..])?)
}

/// Where an earlier plan of the same length lies, if nothing else uses its bytes.
fn reusable_plan(graph: &Graph<'_>, length: usize) -> Option<usize> {
    let index = graph.plan_buffer()?;
    let data = &graph.buffers[index].data;
    let mut buffers = graph.buffers.iter().enumerate();
    let shared = graph.tensors.iter().any(|tensor| tensor.buffer == index)
        || (graph.metadata.iter()).any(|entry| entry.is_plan != (entry.buffer == index))
        || buffers.any(|(n, other)| {
            n != index && other.data.start < data.end && data.start < other.data.end
        });
    (data.len() == length && !shared).then_some(data.start)
}

fn prefix(bytes: &[u8], graph: &Graph<'_>, plan: &[u8]) -> Result<Vec<u8>, FormatError> {
    let file = File::new(bytes);
    let old_root = file.root()?;
    let mut prefix = Prefix::default();
    let root_link = prefix.word(0);
    prefix.bytes.extend(IDENTIFIER);

    let slots = old_root.slot_count().max(model::KNOWN_FIELDS);
    let (layout, root) = prefix.table(root_link, model::KNOWN_FIELDS, slots);
    let field = |slot: usize| root + 4 + 4 * slot;
    prefix.set(field(model::VERSION), old_root.scalar::<4>(model::VERSION)?);
    for slot in (1..model::KNOWN_FIELDS).filter(|n| ![model::BUFFERS, model::METADATA].contains(n))
    {
        match old_root.target(slot)? {
            Some(target) => prefix.old_links.push((field(slot), target)),
            None => prefix.set(layout + 4 + 2 * slot, [0, 0]),
        }
    }

    let buffers = graph.buffers.iter().map(|buffer| buffer.table_at);
    let buffer_link = prefix.longer_list(field(model::BUFFERS), buffers.collect());
    let others = graph.metadata.iter().filter(|entry| !entry.is_plan);
    let others = others.map(|entry| entry.table_at);
    let entry_link = prefix.longer_list(field(model::METADATA), others.collect());
    let (_, entry) = prefix.table(entry_link, 2, 2);
    prefix.data(entry + 4, PLAN_NAME);
    prefix.set(entry + 8, (graph.buffers.len() as u32).to_le_bytes());
    let (_, buffer) = prefix.table(buffer_link, 1, 1);
    prefix.data(buffer + 4, plan);
    prefix.pad(KEPT_ALIGNMENT, 0);

    let shift = prefix.bytes.len();
    // A field of a newer schema may be a number or an offset. Either keeps its meaning where it
    // is, so the new root's layout reaches over to it.
    for slot in model::KNOWN_FIELDS..slots {
        if let Some(at) = old_root.field(slot) {
            let distance = shift + at - root;
            let size = u16::try_from(distance + size_of::<u64>()).map_err(|_| {
                FormatError::unsupported(format_args!(
                    "the model's field {slot} is unknown, and too far into the file to be kept"
                ))
            })?;
            prefix.set(layout + 4 + 2 * slot, (distance as u16).to_le_bytes());
            let known = u16::from_le_bytes([prefix.bytes[layout + 2], prefix.bytes[layout + 3]]);
            prefix.set(layout + 2, size.max(known).to_le_bytes());
        }
    }
    for (at, target) in std::mem::take(&mut prefix.old_links) {
        let distance = i32::try_from(shift + target - at)
            .map_err(|_| FormatError::over_limit(i32::MAX, "bytes in a FlatBuffer"))?;
        prefix.set(at, distance.to_le_bytes());
    }
    Ok(prefix.bytes)
}

/// Built front to back. Each method that takes a `link` makes that word lead to what it adds.
#[derive(Default)]
struct Prefix {
    bytes: Vec<u8>,
    /// Words that must lead to a position in the old file, once the prefix's length is known.
    old_links: Vec<(usize, usize)>,
}

impl Prefix {
    fn word(&mut self, value: usize) -> usize {
        self.bytes.extend((value as u32).to_le_bytes());
        self.bytes.len() - 4
    }

    fn set<const N: usize>(&mut self, at: usize, value: [u8; N]) {
        self.bytes[at..at + N].copy_from_slice(&value);
    }

    /// Pads until `ahead` more bytes would end on a multiple of `alignment`.
    fn pad(&mut self, alignment: usize, ahead: usize) {
        let length = (self.bytes.len() + ahead).next_multiple_of(alignment) - ahead;
        self.bytes.resize(length, 0);
    }

    fn start(&mut self, link: usize, first_word: usize) -> usize {
        let at = self.word(first_word);
        self.set(link, ((at - link) as u32).to_le_bytes());
        at
    }

    /// A table whose first `fields` slots are zeroed words; returns where its layout and it lie.
    fn table(&mut self, link: usize, fields: usize, slots: usize) -> (usize, usize) {
        let layout = self.bytes.len();
        let distances = (0..slots).map(|slot| if slot < fields { 4 + 4 * slot } else { 0 });
        for entry in [4 + 2 * slots, 4 + 4 * fields].into_iter().chain(distances) {
            self.bytes.extend((entry as u16).to_le_bytes());
        }
        self.pad(4, 0);
        let at = self.start(link, self.bytes.len() - layout);
        self.bytes.resize(at + 4 + 4 * fields, 0);
        (layout, at)
    }

    /// A list of old tables and one more; returns the link to that one.
    fn longer_list(&mut self, link: usize, tables: Vec<usize>) -> usize {
        self.start(link, tables.len() + 1);
        for table in tables {
            let at = self.word(0);
            self.old_links.push((at, table));
        }
        self.word(0)
    }

    /// A list of bytes, with the terminator that text needs.
    fn data(&mut self, link: usize, data: &[u8]) {
        self.pad(DATA_ALIGNMENT, 4);
        self.start(link, data.len());
        self.bytes.extend(data);
        self.bytes.push(0);
        self.pad(4, 0);
    }
}
