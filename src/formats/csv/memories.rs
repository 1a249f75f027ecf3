//! The memories that a table's rows name.

use super::number;
use crate::formats::FormatError;
use crate::formats::draft::{MAX_MEMORIES, lookalikes};
use crate::formats::text::quoted;
use crate::planners::Memory;
use std::collections::HashMap;

/// A number up to this, or up to the count of memories, is taken for an index.
const SMALL_INDEX: usize = 7;

pub(super) struct Memories {
    pub(super) list: Vec<(String, Memory)>,
    /// Whether the caller listed them, so that rows cannot add any.
    pub(super) given: bool,
    indices: HashMap<String, usize>,
    /// For each, where the first row that names it starts.
    first_rows: Vec<Option<usize>>,
}

impl Memories {
    pub(super) fn new(given: &[(String, Memory)]) -> Self {
        Self {
            list: given.to_vec(),
            given: !given.is_empty(),
            indices: given
                .iter()
                .map(|(name, _)| name.clone())
                .zip(0..)
                .collect(),
            first_rows: vec![None; given.len()],
        }
    }

    /// The index of the memory that the row at `start` names.
    pub(super) fn index(&mut self, name: &str, start: usize) -> Result<usize, FormatError> {
        if let Some(&index) = self.indices.get(name) {
            self.first_rows[index].get_or_insert(start);
            return Ok(index);
        }
        let index = self.list.len();
        if self.given {
            return Err(FormatError::malformed(format_args!(
                "{} is not among the memories given",
                quoted(name)
            )));
        }
        if index == MAX_MEMORIES {
            return Err(FormatError::over_limit(MAX_MEMORIES, "memories"));
        }
        self.indices.insert(name.to_owned(), index);
        self.list.push((name.to_owned(), Memory::UNLIMITED));
        self.first_rows.push(Some(start));
        Ok(index)
    }

    /// A row whose memory may be a mistake, and why it is refused: it would put buffers in
    /// separate memories, where no overlap is found.
    pub(super) fn doubt(&self) -> Option<(usize, FormatError)> {
        self.taken_for_a_size().or_else(|| self.spelt_twice())
    }

    fn spelt_twice(&self) -> Option<(usize, FormatError)> {
        let (at, doubt) = lookalikes(&self.list).filter(|_| !self.given)?;
        let error = FormatError::ambiguous(format_args!(
            "{doubt}; spell them alike if they are one memory, or else list both (--memory)"
        ));
        Some((self.first_rows[at]?, error))
    }

    fn taken_for_a_size(&self) -> Option<(usize, FormatError)> {
        let most = self.list.len().max(SMALL_INDEX);
        let is_index = |name: &str| name.parse().is_ok_and(|index: usize| index <= most);
        let at = self
            .list
            .iter()
            .position(|(name, _)| !self.given && is_byte_count(name) && !is_index(name))?;
        let error = FormatError::ambiguous(format_args!(
            "{} looks like a size, not the name of a memory; rename the column, or list the memories (--memory)",
            quoted(&self.list[at].0)
        ));
        Some((self.first_rows[at]?, error))
    }

    pub(super) fn remark(&self) -> Option<String> {
        match self.first_rows.iter().flatten().count() {
            0 => None,
            1 => Some("the memory column names 1 memory".to_owned()),
            count => Some(format!(
                "the memory column names {count} memories, each with offsets of its own"
            )),
        }
    }
}

/// Such as `4096`, `4,096`, `1.05E+06` or `1.5 MiB`.
fn is_byte_count(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let amount = ["bytes", "byte", "ib", "b"]
        .iter()
        .find_map(|unit| name.strip_suffix(unit))
        .unwrap_or(&name);
    let amount = amount
        .strip_suffix(['k', 'm', 'g', 't'])
        .unwrap_or(amount)
        .trim_end();
    name.starts_with(|c: char| c.is_ascii_digit())
        && (number::parse(amount).is_ok() || amount.replace(',', ".").parse::<f64>().is_ok())
}
