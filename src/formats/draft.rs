//! What a reader gathers, and the checks that all readers share.

use super::named::Note;
use super::text::{Texts, quoted};
use super::{FormatError, NamedProblem};
use crate::planners::{Buffer, Memory, Plan, Problem, ProblemError, StepGraph};

/// The most buffers in a file.
pub(super) const MAX_BUFFERS: usize = 10_000_000;
pub(super) const MAX_MEMORIES: usize = 1 << 16;
/// The most columns in a table.
pub(super) const MAX_COLUMNS: usize = 1 << 14;

/// What to make of the offsets that a file gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offsets {
    Fixed,
    Freed,
    /// They are a plan to verify, so they are no part of the problem and none may be missing.
    Planned,
}

/// The first memory whose name may be an earlier one's as someone else typed it, and that in words.
pub(super) fn lookalikes(memories: &[(String, Memory)]) -> Option<(usize, String)> {
    let mut seen = std::collections::HashMap::new();
    memories.iter().enumerate().find_map(|(at, (name, _))| {
        let letters: String = name.to_lowercase().split_whitespace().collect();
        let (earlier, name) = (quoted(seen.insert(letters, name)?), quoted(name));
        let doubt = format!("the memories {earlier} and {name} differ only in case or spaces");
        Some((at, doubt))
    })
}

#[derive(Default)]
pub(super) struct Draft {
    pub(super) buffers: Vec<Buffer>,
    pub(super) names: Texts,
    pub(super) memories: Vec<(String, Memory)>,
    pub(super) steps: Option<StepGraph>,
    pub(super) notes: Vec<Note>,
    pub(super) remarks: Vec<String>,
    planned_offsets: Vec<u64>,
    planned_memories: Vec<usize>,
}

impl Draft {
    pub(super) fn push(&mut self, name: &str, buffer: Buffer) -> Result<(), FormatError> {
        if self.buffers.len() == MAX_BUFFERS {
            return Err(FormatError::over_limit(MAX_BUFFERS, "buffers"));
        }
        if name.is_empty() {
            return Err(FormatError::malformed("the buffer's id is empty"));
        }
        self.names.push(name)?;
        self.buffers.try_reserve(1)?;
        self.buffers.push(buffer);
        Ok(())
    }

    /// Records where the plan puts the next buffer.
    pub(super) fn place(&mut self, memory: usize, offset: u64) -> Result<(), FormatError> {
        self.planned_offsets.try_reserve(1)?;
        self.planned_memories.try_reserve(1)?;
        self.planned_offsets.push(offset);
        self.planned_memories.push(memory);
        Ok(())
    }

    /// Validates the whole. `locate` adds a place to an error about one buffer, given that
    /// buffer's index and, unless its name is at fault, what is.
    pub(super) fn finish(
        mut self,
        locate: impl Fn(FormatError, usize, Option<crate::planners::BufferFault>) -> FormatError,
    ) -> Result<(NamedProblem, Plan), FormatError> {
        if let Some(repeat) = self.names.first_repeat()? {
            let name = quoted(self.names.get(repeat));
            let error =
                FormatError::ambiguous(format_args!("an earlier buffer has the id {name} too"));
            return Err(locate(error, repeat, None));
        }
        if self.memories.is_empty() {
            self.memories.push(("0".to_owned(), Memory::UNLIMITED));
        }
        // Listed one by one, they are as likely meant as not.
        if let Some((_, doubt)) = lookalikes(&self.memories) {
            let remark = format!("{doubt}; each has offsets of its own");
            self.remarks.push(remark);
        }
        let (memory_names, memories): (Vec<String>, Vec<Memory>) =
            self.memories.into_iter().unzip();
        let mut distinct = std::collections::HashSet::new();
        if let Some(name) = memory_names
            .iter()
            .find(|&name| name.is_empty() || !distinct.insert(name))
        {
            return Err(FormatError::ambiguous(format_args!(
                "the memory name {} is empty or repeated",
                quoted(name)
            )));
        }
        let mut builder = Problem::builder(self.buffers).memories(memories);
        if let Some(steps) = self.steps {
            builder = builder.steps(steps);
        }
        let problem = builder.build().map_err(|error| match error {
            ProblemError::Buffer { buffer, fault } => {
                let name = quoted(self.names.get(buffer));
                locate(
                    FormatError::malformed(format_args!("buffer {name}: {fault}")),
                    buffer,
                    Some(fault),
                )
            }
            ProblemError::TooMany { what, limit, .. } => FormatError::over_limit(limit, what),
            other => FormatError::malformed(other),
        })?;
        let named = NamedProblem {
            problem,
            names: self.names,
            memory_names,
            notes: self.notes,
            origins: Default::default(),
            remarks: self.remarks,
            earlier_bytes: 0,
            omits_needs: false,
        };
        Ok((
            named,
            Plan::new(self.planned_offsets).with_memories(self.planned_memories),
        ))
    }
}
