//! Checked steps through a FlatBuffer, by position, since the rewrite must know where things lie.

use crate::formats::{FormatError, Place};
use std::ops::Range;

pub fn malformed_at(at: usize, message: impl std::fmt::Display) -> FormatError {
    FormatError::malformed(message).at(Place::Byte(at as u64))
}

fn slice(file: &[u8], at: usize, length: usize) -> Result<&[u8], FormatError> {
    let found = file.get(at..).and_then(|rest| rest.get(..length));
    found.ok_or_else(|| malformed_at(at, format_args!("{length} bytes run past the file's end")))
}

pub fn array<const N: usize>(file: &[u8], at: usize) -> Result<[u8; N], FormatError> {
    let mut array = [0; N];
    array.copy_from_slice(slice(file, at, N)?);
    Ok(array)
}

fn follow(file: &[u8], at: usize) -> Result<usize, FormatError> {
    let distance = u32::from_le_bytes(array(file, at)?) as usize;
    at.checked_add(distance)
        .filter(|&target| distance > 0 && target < file.len())
        .ok_or_else(|| malformed_at(at, "an offset leads nowhere in the file"))
}

#[derive(Clone, Copy, Default)]
pub struct Table<'a> {
    pub file: &'a [u8],
    pub at: usize,
    /// The bytes that its fields take, as its layout states them.
    pub size: u16,
    /// Each field's distance from `at`, or zero if it is absent.
    slots: &'a [[u8; 2]],
}

impl<'a> Table<'a> {
    pub fn root(file: &'a [u8]) -> Result<Self, FormatError> {
        Self::new(file, follow(file, 0)?)
    }

    fn new(file: &'a [u8], at: usize) -> Result<Self, FormatError> {
        let back = i32::from_le_bytes(array(file, at)?);
        let layout = usize::try_from(at as i64 - i64::from(back))
            .map_err(|_| malformed_at(at, "a table's layout lies before the file"))?;
        let length = u16::from_le_bytes(array(file, layout)?).into();
        let [_, size, slots @ ..] = slice(file, layout, length)?.as_chunks().0 else {
            return Err(malformed_at(layout, "a table's layout is too short"));
        };
        let size = u16::from_le_bytes(*size);
        Ok(Self {
            file,
            at,
            size,
            slots,
        })
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// Where a field is stored.
    pub fn field(&self, slot: usize) -> Option<usize> {
        let distance = u16::from_le_bytes(*self.slots.get(slot)?);
        (distance > 0).then(|| self.at + usize::from(distance))
    }

    /// A scalar whose default is zero.
    pub fn scalar<const N: usize>(&self, slot: usize) -> Result<[u8; N], FormatError> {
        (self.field(slot)).map_or(Ok([0; N]), |at| array(self.file, at))
    }

    pub fn index(&self, slot: usize) -> Result<usize, FormatError> {
        Ok(u32::from_le_bytes(self.scalar(slot)?) as usize)
    }

    /// An operator's option. One that is damaged reads as `None`, and the operator is left alone.
    pub fn integer(&self, slot: usize, default: i32) -> Option<i32> {
        match self.field(slot) {
            Some(_) => self.scalar(slot).ok().map(i32::from_le_bytes),
            None => Some(default),
        }
    }

    /// As [`integer`](Self::integer), for a flag or an enumeration.
    pub fn byte(&self, slot: usize) -> Option<u8> {
        self.scalar(slot).ok().map(u8::from_le_bytes)
    }

    /// Where the list, text or table that a field refers to starts.
    pub fn target(&self, slot: usize) -> Result<Option<usize>, FormatError> {
        self.field(slot).map(|at| follow(self.file, at)).transpose()
    }

    pub fn table(&self, slot: usize) -> Result<Option<Self>, FormatError> {
        (self.target(slot)?.map(|at| Self::new(self.file, at))).transpose()
    }

    /// Where a list's entries lie; an absent list is empty.
    pub fn span(&self, slot: usize, width: usize) -> Result<Range<usize>, FormatError> {
        let Some(at) = self.target(slot)? else {
            return Ok(0..0);
        };
        let count = u32::from_le_bytes(array(self.file, at)?) as usize;
        let entries = slice(self.file, at + 4, count.saturating_mul(width))?;
        Ok(at + 4..at + 4 + entries.len())
    }

    pub fn bytes(&self, slot: usize) -> Result<&'a [u8], FormatError> {
        Ok(&self.file[self.span(slot, 1)?])
    }

    pub fn integers(&self, slot: usize) -> Result<Integers<'a>, FormatError> {
        Ok(Integers::new(&self.file[self.span(slot, 4)?]))
    }

    pub fn tables(
        &self,
        slot: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self, FormatError>> + use<'a>, FormatError>
    {
        let (file, entries) = (self.file, self.span(slot, 4)?.step_by(4));
        Ok(entries.map(move |at| Self::new(file, follow(file, at)?)))
    }
}

/// A list of `int32`, left in the file.
#[derive(Clone, Copy)]
pub struct Integers<'a>(&'a [[u8; 4]]);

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
