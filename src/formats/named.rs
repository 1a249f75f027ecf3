//! A problem with the names that people know its parts by.

use super::FormatError;
use super::origins::Origins;
use super::text::Texts;
use crate::planners::Problem;
use std::collections::HashSet;

/// A [`Problem`] with a distinct name for each buffer and memory.
///
/// ```
/// use tenpool::formats::NamedProblem;
/// use tenpool::planners::{Buffer, Problem};
///
/// let problem = Problem::new([Buffer::new(0, 2, 16), Buffer::new(1, 3, 16)])?;
/// let named = NamedProblem::new(problem, ["relu", "relu"])?;
/// assert_eq!((named.name(0), named.name(1)), ("relu", "relu#1"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedProblem {
    pub(super) problem: Problem,
    pub(super) names: Texts,
    pub(super) memory_names: Vec<String>,
    pub(crate) notes: Vec<Note>,
    pub(crate) origins: Origins,
    /// Choices made in reading the file, which a summary should mention.
    pub(crate) remarks: Vec<String>,
    pub(super) earlier_bytes: u64,
    /// Whether the file has parts whose needs are unknown, and so in no buffer.
    pub(super) omits_needs: bool,
}

/// A column of text about each buffer, which is carried along and not interpreted.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Note {
    pub(crate) title: String,
    pub(crate) cells: Texts,
}

impl NamedProblem {
    /// Names the buffers in order, and the memories by number. A name that is missing, empty or
    /// already taken gets `#` and its buffer's index appended.
    ///
    /// # Errors
    /// There is not enough memory for the names.
    pub fn new(
        problem: Problem,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, FormatError> {
        let (mut given, mut names) = (names.into_iter(), Texts::default());
        let mut taken = HashSet::new();
        for index in 0..problem.buffers().len() {
            let mut name = given
                .next()
                .map_or_else(String::new, |name| name.as_ref().to_owned());
            while name.is_empty() || taken.contains(&name) {
                name = format!("{name}#{index}");
            }
            names.push(&name)?;
            taken.insert(name);
        }
        Ok(Self {
            memory_names: (0..problem.memories().len())
                .map(|index| index.to_string())
                .collect(),
            problem,
            names,
            notes: Vec::new(),
            origins: Origins::default(),
            remarks: Vec::new(),
            earlier_bytes: 0,
            omits_needs: false,
        })
    }

    /// The problem itself.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The name of the buffer with this index.
    ///
    /// # Panics
    /// If the problem has no such buffer.
    pub fn name(&self, buffer: usize) -> &str {
        self.names.get(buffer)
    }

    /// The names of the problem's memories, in order.
    pub fn memory_names(&self) -> &[String] {
        &self.memory_names
    }

    /// For a snapshot, the memory that was in use when its recording began. No buffer stands for
    /// it, so it is needed beside the arena. The first memory's capacity has been lowered by it.
    pub fn earlier_bytes(&self) -> u64 {
        self.earlier_bytes
    }

    /// Whether `plan` is optimal, and this problem is all that its file needs.
    ///
    /// For the `tenpool` command alone; this is no part of the API.
    #[doc(hidden)]
    pub fn has_optimum(&self, plan: &crate::planners::VerifiedPlan) -> bool {
        plan.is_optimal() && !self.omits_needs
    }

    /// Whether the memories are worth mentioning: there are several, or one with a name.
    pub(crate) fn has_memories(&self) -> bool {
        self.memory_names != ["0"]
    }
}
