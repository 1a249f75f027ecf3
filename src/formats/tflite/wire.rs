//! Checked steps through a FlatBuffer, by position, since the rewrite must know where things lie.

use crate::formats::{FormatError, Place};
use std::cell::Cell;
use std::ops::Range;

/// The most list entries read from one file. Tables may share lists, so its size is no bound.
const MAX_ENTRIES: usize = 1 << 24;

pub(super) fn malformed_at(at: usize, message: impl std::fmt::Display) -> FormatError {
    FormatError::malformed(message).at(Place::Byte(at as u64))
}

pub(super) struct File<'a> {
    bytes: &'a [u8],
    entries_left: Cell<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Table<'f, 'a> {
    file: &'f File<'a>,
    pub at: usize,
    /// Each field's distance from `at`, or zero if it is absent.
    slots: &'a [[u8; 2]],
}

impl<'a> File<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            entries_left: Cell::new(MAX_ENTRIES),
        }
    }

    pub fn root(&self) -> Result<Table<'_, 'a>, FormatError> {
        self.table(self.follow(0)?)
    }

    fn slice(&self, at: usize, length: usize) -> Result<&'a [u8], FormatError> {
        let found = self.bytes.get(at..).and_then(|rest| rest.get(..length));
        found
            .ok_or_else(|| malformed_at(at, format_args!("{length} bytes run past the file's end")))
    }

    fn array<const N: usize>(&self, at: usize) -> Result<[u8; N], FormatError> {
        let mut array = [0; N];
        array.copy_from_slice(self.slice(at, N)?);
        Ok(array)
    }

    fn follow(&self, at: usize) -> Result<usize, FormatError> {
        let distance = u32::from_le_bytes(self.array(at)?) as usize;
        at.checked_add(distance)
            .filter(|&target| distance > 0 && target < self.bytes.len())
            .ok_or_else(|| malformed_at(at, "an offset leads nowhere in the file"))
    }

    fn table(&self, at: usize) -> Result<Table<'_, 'a>, FormatError> {
        let back = i32::from_le_bytes(self.array(at)?);
        let layout = usize::try_from(at as i64 - i64::from(back))
            .map_err(|_| malformed_at(at, "a table's layout lies before the file"))?;
        let length = u16::from_le_bytes(self.array(layout)?).into();
        let slots = self.slice(layout, length)?.get(4..);
        let slots = slots.ok_or_else(|| malformed_at(layout, "a table's layout is too short"))?;
        Ok(Table {
            file: self,
            at,
            slots: slots.as_chunks().0,
        })
    }
}

impl<'f, 'a> Table<'f, 'a> {
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// Where a field is stored.
    pub fn field(&self, slot: usize) -> Option<usize> {
        let distance = u16::from_le_bytes(*self.slots.get(slot)?);
        (distance > 0).then(|| self.at + usize::from(distance))
    }

    /// Every scalar that is read here has zero as its default.
    pub fn scalar<const N: usize>(&self, slot: usize) -> Result<[u8; N], FormatError> {
        self.field(slot)
            .map_or(Ok([0; N]), |at| self.file.array(at))
    }

    pub fn index(&self, slot: usize) -> Result<usize, FormatError> {
        Ok(u32::from_le_bytes(self.scalar(slot)?) as usize)
    }

    /// Where the list, text or table that a field refers to starts.
    pub fn target(&self, slot: usize) -> Result<Option<usize>, FormatError> {
        self.field(slot).map(|at| self.file.follow(at)).transpose()
    }

    pub fn table(&self, slot: usize) -> Result<Option<Self>, FormatError> {
        self.target(slot)?.map(|at| self.file.table(at)).transpose()
    }

    /// Where a list's entries lie; an absent list is empty.
    pub fn span(&self, slot: usize, width: usize) -> Result<Range<usize>, FormatError> {
        let Some(at) = self.target(slot)? else {
            return Ok(0..0);
        };
        let count = u32::from_le_bytes(self.file.array(at)?) as usize;
        let entries = self.file.slice(at + 4, count.saturating_mul(width))?;
        Ok(at + 4..at + 4 + entries.len())
    }

    pub fn bytes(&self, slot: usize) -> Result<&'a [u8], FormatError> {
        Ok(&self.file.bytes[self.span(slot, 1)?])
    }

    fn counted_span(&self, slot: usize) -> Result<Range<usize>, FormatError> {
        let span = self.span(slot, 4)?;
        let left = self.file.entries_left.get().checked_sub(span.len() / 4);
        let left = left.ok_or_else(|| FormatError::over_limit(MAX_ENTRIES, "list entries"))?;
        self.file.entries_left.set(left);
        Ok(span)
    }

    pub fn integers(&self, slot: usize) -> Result<Integers<'a>, FormatError> {
        Ok(Integers::new(&self.file.bytes[self.counted_span(slot)?]))
    }

    pub fn tables(
        &self,
        slot: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self, FormatError>> + use<'f, 'a>, FormatError>
    {
        let (file, entries) = (self.file, self.counted_span(slot)?.step_by(4));
        Ok(entries.map(move |at| file.table(file.follow(at)?)))
    }
}

/// A list of `int32`, left in the file.
#[derive(Clone, Copy)]
pub(super) struct Integers<'a>(&'a [[u8; 4]]);

impl<'a> Integers<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.as_chunks().0)
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = i32> + use<'a> {
        self.0.iter().copied().map(i32::from_le_bytes)
    }

    pub fn get(self, index: usize) -> Option<i32> {
        self.0.get(index).copied().map(i32::from_le_bytes)
    }
}
