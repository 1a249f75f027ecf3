//! Where buffers and steps come from, for reports. None of it affects a plan.

use super::NamedProblem;
use super::text::{Texts, printable};

/// The titles of the carried columns that reports understand.
pub(crate) mod title {
    /// What a buffer holds, such as `activation`.
    pub(crate) const KIND: &str = "kind";
    /// The line of code that allocated it.
    pub(crate) const SOURCE: &str = "source";
    /// `recomputed`, `swapped` or `streamed`, if its tensor is not in the arena throughout.
    pub(crate) const EVICTED: &str = "evicted";
    /// The first of the buffers that hold such a tensor in turn.
    pub(crate) const PIECE_OF: &str = "piece_of";
}

/// What a model or a snapshot tells, and a problem file does not hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origins {
    /// Ascending by step.
    pub(crate) operations: Vec<Operation>,
    /// The distinct stacks, each with its innermost frame first.
    pub(crate) stacks: Vec<Vec<String>>,
    /// For each buffer an index into `stacks`, unless there are none.
    pub(crate) stack_of: Vec<usize>,
    /// Weights that kernels read from the model's file, and that have no buffer.
    pub(crate) fetched: Vec<String>,
}

/// What runs at a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operation {
    pub(crate) step: i64,
    pub(crate) name: String,
    /// Whether it ran before, and runs again to save memory.
    pub(crate) is_repeat: bool,
    pub(crate) inputs: Vec<Operand>,
    pub(crate) outputs: Vec<Operand>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Operand {
    pub(crate) name: String,
    /// `None` for what lies outside the arena, such as a constant.
    pub(crate) buffer: Option<usize>,
}

impl Operand {
    pub(crate) fn new(name: &str, shape: impl std::fmt::Debug, buffer: Option<usize>) -> Self {
        let name = format!("{shape:?} {}", printable(name, 120));
        Self { name, buffer }
    }
}

impl NamedProblem {
    /// The index of the carried column with this title, in any letter case.
    pub(crate) fn column_index(&self, title: &str) -> Option<usize> {
        let mut notes = self.notes.iter();
        notes.position(|note| note.title.eq_ignore_ascii_case(title) && !note.cells.all_empty())
    }

    pub(crate) fn column(&self, title: &str) -> Option<&Texts> {
        Some(&self.notes[self.column_index(title)?].cells)
    }

    /// Carries a cell for each buffer, unless all are empty.
    pub(crate) fn add_column(
        &mut self,
        title: &str,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), super::FormatError> {
        let mut cells = Texts::default();
        for text in texts {
            cells.push(text.as_ref())?;
        }
        debug_assert_eq!(cells.len(), self.names.len());
        if !cells.all_empty() {
            let title = title.to_owned();
            self.notes.push(super::named::Note { title, cells });
        }
        Ok(())
    }

    pub(crate) fn operation_at(&self, step: i64) -> Option<&Operation> {
        let operations = &self.origins.operations;
        let found = operations.binary_search_by_key(&step, |operation| operation.step);
        found.ok().map(|index| &operations[index])
    }
}
