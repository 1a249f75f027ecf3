//! New tables that go in front of an old file and refer into it.
//!
//! A FlatBuffer's offsets are relative and point forwards, so the whole old file stays valid behind
//! a prefix, and whatever is only referred to keeps its unknown fields without being understood.

use super::schema::{IDENTIFIER, Stored};
use super::wire::{Table, array};
use crate::formats::FormatError;
use flatbuffers::{FlatBufferBuilder, Push, WIPOffset, field_index_to_field_offset};

/// The prefix is a multiple of this, so that weights keep their alignment.
const KEPT_ALIGNMENT: usize = 64;
/// What the schema asks of a buffer's data.
const DATA_ALIGNMENT: usize = 16;
/// The most slots of a table that is built anew.
const MAX_SLOTS: usize = 256;

/// A position counted from the old file's start, so negative in the prefix.
#[derive(Clone, Copy)]
pub struct Link(i64);

impl Link {
    pub fn old(at: usize) -> Self {
        Self(at as i64)
    }

    fn new<T>(built: WIPOffset<T>) -> Self {
        Self(-i64::from(built.value()))
    }
}

impl Push for Link {
    type Output = u32;

    unsafe fn push(&self, word: &mut [u8], bytes_after: usize) {
        let distance = (size_of::<u32>() + bytes_after) as i64 + self.0;
        word[..size_of::<u32>()].copy_from_slice(&(distance as u32).to_le_bytes());
    }
}

#[derive(Clone, Copy)]
pub enum Field {
    Byte(u8),
    Half(u16),
    Word(u32),
    Long(u64),
    Link(Link),
}

/// A table's fields, by slot.
#[derive(Default)]
pub struct Fields(Vec<Option<Field>>);

impl Fields {
    /// The fields of `table`, those past the `known` ones included.
    pub fn of(table: Table<'_>, known: &[Stored]) -> Result<Self, FormatError> {
        Self::of_slots(table, known, table.slot_count())
    }

    fn of_slots(table: Table<'_>, known: &[Stored], slots: usize) -> Result<Self, FormatError> {
        if slots > MAX_SLOTS {
            return Err(FormatError::over_limit(MAX_SLOTS, "fields in a table"));
        }
        let mut fields = Self::default();
        for (slot, at) in (0..slots).filter_map(|slot| Some((slot, table.field(slot)?))) {
            let field = match known.get(slot) {
                Some(Stored::Byte) => Field::Byte(u8::from_le_bytes(table.scalar(slot)?)),
                Some(Stored::Word) => Field::Word(u32::from_le_bytes(table.scalar(slot)?)),
                Some(Stored::Long) => Field::Long(u64::from_le_bytes(table.scalar(slot)?)),
                Some(Stored::Link) => Field::Link(Link::old(table.target(slot)?.unwrap_or(at))),
                None => unknown_field(table, slot, at)?,
            };
            fields = fields.with(slot, field);
        }
        Ok(fields)
    }

    pub fn with(mut self, slot: usize, field: impl Into<Option<Field>>) -> Self {
        self.0.resize(self.0.len().max(slot + 1), None);
        self.0[slot] = field.into();
        self
    }

    pub fn with_link(self, slot: usize, link: Link) -> Self {
        self.with(slot, Field::Link(link))
    }

    pub fn with_index(self, slot: usize, index: usize) -> Self {
        self.with(slot, Field::Word(index as u32))
    }
}

/// A field of a newer schema is a number, which is copied, or an offset, which must be adjusted.
/// It is a number if it cannot be an offset, and an offset if it leads to sound text or a table.
fn unknown_field(table: Table<'_>, slot: usize, at: usize) -> Result<Field, FormatError> {
    let later = (0..table.slot_count()).filter_map(|slot| table.field(slot));
    let end = later.filter(|&next| next > at).min();
    let room = end
        .unwrap_or(table.at + usize::from(table.size))
        .saturating_sub(at);
    let width = [8, 4, 2]
        .into_iter()
        .find(|&width| width <= room && at.is_multiple_of(width));
    let target = table.target(slot).ok().flatten().filter(|target| {
        width >= Some(4)
            && target.is_multiple_of(4)
            && *target >= table.at + usize::from(table.size)
    });
    let Some(target) = target else {
        return Ok(match width {
            Some(8) => Field::Long(u64::from_le_bytes(array(table.file, at)?)),
            Some(4) => Field::Word(u32::from_le_bytes(array(table.file, at)?)),
            Some(_) => Field::Half(u16::from_le_bytes(array(table.file, at)?)),
            None => Field::Byte(u8::from_le_bytes(array(table.file, at)?)),
        });
    };
    let is_text = table.span(slot, 1).is_ok_and(|span| {
        let text = str::from_utf8(&table.file[span.clone()]);
        table.file.get(span.end) == Some(&0)
            && text.is_ok_and(|text| !text.is_empty() && !text.contains('\0'))
    });
    let is_table = table.table(slot).ok().flatten().is_some_and(|inner| {
        let mut fields = (0..inner.slot_count()).filter_map(|slot| inner.field(slot));
        let inside = inner.at + 4..inner.at + usize::from(inner.size);
        inner.size >= 4 && inner.slot_count() <= MAX_SLOTS && fields.all(|at| inside.contains(&at))
    });
    if is_text || is_table {
        return Ok(Field::Link(Link::old(target)));
    }
    Err(FormatError::unsupported(format_args!(
        "field {slot} of the table at byte {} is unknown, and may be a number or an offset, so it cannot be moved",
        table.at
    )))
}

#[derive(Default)]
pub struct Builder(FlatBufferBuilder<'static>);

impl Builder {
    pub fn table(&mut self, fields: &Fields) -> Link {
        let start = self.0.start_table();
        for (slot, field) in (0..).zip(&fields.0) {
            let slot = field_index_to_field_offset(slot);
            match *field {
                Some(Field::Byte(value)) => self.0.push_slot_always(slot, value),
                Some(Field::Half(value)) => self.0.push_slot_always(slot, value),
                Some(Field::Word(value)) => self.0.push_slot_always(slot, value),
                Some(Field::Long(value)) => self.0.push_slot_always(slot, value),
                Some(Field::Link(link)) => self.0.push_slot_always(slot, link),
                None => {}
            }
        }
        Link::new(self.0.end_table(start))
    }

    pub fn list<T: Push + 'static>(&mut self, items: &[T]) -> Link {
        Link::new(self.0.create_vector(items))
    }

    pub fn text(&mut self, text: &[u8]) -> Link {
        Link::new(self.0.create_byte_string(text))
    }

    /// A buffer's data.
    pub fn data(&mut self, data: &[u8]) -> Link {
        self.pad(DATA_ALIGNMENT, data.len());
        self.list(data)
    }

    /// Pads until `ahead` more bytes would make a multiple of `alignment`.
    fn pad(&mut self, alignment: usize, ahead: usize) {
        while !(self.0.unfinished_data().len() + ahead).is_multiple_of(alignment) {
            self.0.push(0_u8);
        }
    }

    /// Ends the prefix with a root that is `old` with some `changes`.
    pub fn finish(
        mut self,
        old: Table<'_>,
        known: &[Stored],
        changes: impl FnOnce(Fields) -> Fields,
    ) -> Result<Vec<u8>, FormatError> {
        // An unknown field keeps its meaning where it is, whatever it holds, so the new root's
        // layout reaches over to it if it can.
        let slots = known.len()..old.slot_count().min(MAX_SLOTS);
        let unknown = Vec::from_iter(slots.filter_map(|slot| Some((slot, old.field(slot)?))));
        let longest_root = size_of::<u64>() * (old.slot_count().max(known.len()) + 2);
        let furthest = unknown.iter().map(|&(_, at)| at + size_of::<u64>()).max();
        let reach = longest_root + self.0.unfinished_data().len() + furthest.unwrap_or(0);
        let reaches = reach <= u16::MAX.into() && old.slot_count() <= MAX_SLOTS;
        let mut fields = match reaches {
            true => Fields::of_slots(old, known, known.len())?,
            false => Fields::of(old, known)?,
        };
        let reached = if reaches { &unknown[..] } else { &[] };
        for &(slot, _) in reached {
            fields = fields.with(slot, Field::Byte(0));
        }
        let Link(root) = self.table(&changes(fields));
        self.pad(KEPT_ALIGNMENT, size_of::<u32>() + IDENTIFIER.len());
        (self.0).finish(WIPOffset::<()>::new(-root as u32), Some(IDENTIFIER));

        let mut prefix = self.0.finished_data().to_vec();
        if prefix.len() + old.at > i32::MAX as usize {
            return Err(FormatError::over_limit(i32::MAX, "bytes in a FlatBuffer"));
        }
        let root_at = prefix.len() - -root as usize;
        let layout =
            (root_at as i64 - i64::from(i32::from_le_bytes(array(&prefix, root_at)?))) as usize;
        let size = furthest.filter(|_| reaches).map(|end| (layout + 2, end));
        let entries = reached
            .iter()
            .map(|&(slot, at)| (layout + 4 + 2 * slot, at));
        for (entry, at) in entries.chain(size) {
            let distance = (at as i64 - root) as u16;
            prefix[entry..entry + 2].copy_from_slice(&distance.to_le_bytes());
        }
        Ok(prefix)
    }
}
