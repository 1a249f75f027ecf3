//! tenpool's own format: one JSON object that holds everything about a problem or a plan.

use super::draft::{Draft, MAX_BUFFERS, MAX_COLUMNS, MAX_MEMORIES, Offsets};
use super::named::Note;
use super::text::{decode, for_each, printable, quoted};
use super::{FormatError, NamedProblem, Place, ReadOptions, csv};
use crate::planners::{Buffer, Gap, Memory, Plan, StepGraph, VerifiedPlan};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;
use std::io::{self, Write};

const VERSION: u64 = 1;
const PROBLEM: &str = "tenpool-problem";
const PLAN: &str = "tenpool-plan";

/// A first pass that allocates nothing for lists, so that the version and the limits come first.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with a format, a version and buffers")]
struct Outline {
    format: String,
    version: Option<u64>,
    buffers: Vec<IgnoredAny>,
    memories: Vec<IgnoredAny>,
    notes: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    #[serde(rename = "version")]
    _version: IgnoredAny,
    /// What the writer found. A reader trusts none of it.
    #[serde(rename = "result", default)]
    _result: IgnoredAny,
    #[serde(default)]
    memories: Vec<NamedMemory>,
    steps: Option<StepGraph>,
    buffers: Rows,
    #[serde(default)]
    notes: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedMemory {
    name: String,
    capacity: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Row<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    lower: i64,
    upper: i64,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    alignment: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    benefit: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    uses: Vec<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    weight_gradient: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    placed: Option<Placed>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Placed {
    #[serde(default)]
    memory: usize,
    offset: u64,
}

impl<'a> Row<'a> {
    fn new(id: &'a str, buffer: &Buffer, placed: Option<Placed>) -> Self {
        Self {
            id: id.into(),
            lower: buffer.lower(),
            upper: buffer.upper(),
            size: buffer.size(),
            alignment: Some(buffer.alignment()).filter(|&alignment| alignment != 1),
            offset: buffer.offset(),
            hint: buffer.hint(),
            memory: buffer.memory(),
            benefit: Some(buffer.benefit()).filter(|&benefit| benefit != buffer.size()),
            gaps: buffer.gaps().to_vec(),
            uses: buffer.uses().to_vec(),
            weight_gradient: buffer.is_weight_gradient(),
            placed,
        }
    }

    fn buffer(&mut self) -> Result<Buffer, FormatError> {
        let mut buffer = Buffer::new(self.lower, self.upper, self.size);
        if !self.uses.is_empty() {
            buffer = Buffer::used_by(self.uses.drain(..), self.size);
            if (buffer.lower(), buffer.upper()) != (self.lower, self.upper) {
                return Err(FormatError::malformed(
                    "lower must be the first of the uses, and upper one past the last",
                ));
            }
        }
        self.gaps.sort_by_key(|gap| (gap.lower, gap.upper));
        Ok(self
            .gaps
            .drain(..)
            .fold(buffer, Buffer::with_gap)
            .with_alignment(self.alignment.unwrap_or(1))
            .with_offset(self.offset)
            .with_hint(self.hint)
            .with_memory(self.memory)
            .with_benefit(self.benefit.unwrap_or(self.size))
            .with_weight_gradient(self.weight_gradient))
    }
}

#[derive(Default)]
struct Rows {
    draft: Draft,
    placed: Vec<Option<Placed>>,
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut rows = Self::default();
        for_each(deserializer, |mut row: Row<'de>| {
            let buffer = row.buffer()?;
            rows.placed.try_reserve(1)?;
            rows.placed.push(row.placed);
            rows.draft.push(&row.id, buffer)
        })?;
        Ok(rows)
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, FormatError> {
    serde_json::from_str(text).map_err(|error| {
        let message = error.to_string();
        let cause = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(cause, _)| cause);
        FormatError::malformed(printable(cause, 300)).at(Place::Text {
            line: error.line() as u64,
            column: error.column().max(1) as u64,
        })
    })
}

fn check_outline(outline: &Outline) -> Result<(), FormatError> {
    if ![PROBLEM, PLAN].contains(&outline.format.as_str()) {
        return Err(FormatError::unsupported(format_args!(
            r#""format" must be "{PROBLEM}" or "{PLAN}""#
        )));
    }
    if outline.version != Some(VERSION) {
        let found = outline
            .version
            .map_or("none".to_owned(), |version| version.to_string());
        return Err(FormatError::unsupported(format_args!(
            "this tenpool reads version {VERSION}, and the file's version is {found}"
        )));
    }
    let counts = [
        (outline.buffers.len(), MAX_BUFFERS, "buffers"),
        (outline.memories.len(), MAX_MEMORIES, "memories"),
        (outline.notes.len(), MAX_COLUMNS, "notes"),
    ];
    match counts.into_iter().find(|(count, limit, _)| count > limit) {
        Some((_, limit, what)) => Err(FormatError::over_limit(limit, what)),
        None => Ok(()),
    }
}

pub(super) fn read(
    bytes: &[u8],
    options: &ReadOptions,
    offsets: Offsets,
) -> Result<(NamedProblem, Plan), FormatError> {
    let text = decode(bytes)?;
    check_outline(&parse(text)?)?;
    let file: File = parse(text)?;
    let Rows { mut draft, placed } = file.buffers;
    for note in &file.notes {
        if note.cells.len() != placed.len() || !csv::is_note(&note.title) {
            return Err(FormatError::malformed(format_args!(
                "the note {} needs one cell per buffer, and a title that is not a CSV column's",
                quoted(&note.title)
            )));
        }
    }
    draft.notes = file.notes;
    draft.steps = file.steps;
    draft.memories = memories(file.memories, options)?;
    for (index, placed) in placed.into_iter().enumerate() {
        let buffer = &mut draft.buffers[index];
        let fault = |cause| {
            FormatError::malformed(format_args!(
                "buffer {} {cause}",
                quoted(draft.names.get(index))
            ))
        };
        match (offsets, placed) {
            (Offsets::Planned, Some(at)) => draft.place(at.memory, at.offset)?,
            (Offsets::Planned, None) => {
                return Err(fault("is not placed, so this is a problem and not a plan"));
            }
            (Offsets::Fixed, Some(at)) => {
                if buffer.offset().is_some_and(|fixed| fixed != at.offset)
                    || buffer.memory().is_some_and(|pin| pin != at.memory)
                {
                    return Err(fault("is placed away from its fixed offset or memory"));
                }
                *buffer = buffer.clone().with_offset(at.offset).with_memory(at.memory);
            }
            (Offsets::Freed, _) if buffer.offset().is_some() => {
                *buffer = buffer.clone().with_offset(None)
            }
            _ => {}
        }
    }
    draft.finish(|error, _, _| error)
}

/// The file's memories with the caller's capacities, or the caller's if the file has none.
fn memories(
    listed: Vec<NamedMemory>,
    options: &ReadOptions,
) -> Result<Vec<(String, Memory)>, FormatError> {
    if listed.is_empty() {
        return Ok(options.memories.clone());
    }
    let with_name = |memory: NamedMemory| {
        (
            memory.name,
            memory.capacity.map_or(Memory::UNLIMITED, Memory::new),
        )
    };
    let mut memories: Vec<_> = listed.into_iter().map(with_name).collect();
    for (name, given) in &options.memories {
        let Some((_, memory)) = memories.iter_mut().find(|(listed, _)| listed == name) else {
            return Err(FormatError::ambiguous(format_args!(
                "the file lists its own memories, and {} is not among them",
                quoted(name)
            )));
        };
        *memory = *given;
    }
    Ok(memories)
}

/// Writes a buffer per line, which keeps large files small and their differences readable.
pub(super) fn write(
    out: &mut dyn Write,
    named: &NamedProblem,
    plan: Option<&VerifiedPlan>,
) -> io::Result<()> {
    let problem = named.problem();
    let format = if plan.is_some() { PLAN } else { PROBLEM };
    write!(
        out,
        "{{\n  \"format\": \"{format}\",\n  \"version\": {VERSION}"
    )?;
    if let Some(plan) = plan {
        let result = serde_json::json!({
            "arena_bytes": plan.arena_bytes(),
            "lower_bound": plan.lower_bound(),
            "optimal": named.has_optimum(plan),
        });
        write!(out, ",\n  \"result\": {result}")?;
    }
    if named.has_memories() || problem.memories() != [Memory::UNLIMITED] {
        let memories = named.memory_names.iter().zip(problem.memories());
        write_list(
            out,
            "memories",
            memories.map(|(name, memory)| NamedMemory {
                name: name.clone(),
                capacity: memory.capacity,
            }),
        )?;
    }
    if let Some(steps) = problem.steps() {
        out.write_all(b",\n  \"steps\": ")?;
        serde_json::to_writer(&mut *out, steps)?;
    }
    let rows = problem.buffers().iter().enumerate().map(|(index, buffer)| {
        let placed = plan.map(|plan| Placed {
            memory: plan.memory(index),
            offset: plan.offsets()[index],
        });
        Row::new(named.name(index), buffer, placed)
    });
    write_list(out, "buffers", rows)?;
    if !named.notes.is_empty() {
        write_list(out, "notes", named.notes.iter())?;
    }
    out.write_all(b"\n}\n")
}

fn write_list(
    out: &mut dyn Write,
    key: &str,
    items: impl Iterator<Item = impl Serialize>,
) -> io::Result<()> {
    write!(out, ",\n  \"{key}\": [")?;
    for (index, item) in items.enumerate() {
        out.write_all(if index == 0 { b"\n    " } else { b",\n    " })?;
        serde_json::to_writer(&mut *out, &item)?;
    }
    out.write_all(b"\n  ]")
}
