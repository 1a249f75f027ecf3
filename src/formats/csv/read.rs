//! Turns the rows below the header into buffers.

use super::escape::{trimmed, unescape};
use super::header::{Field, Header, is_note, place, rows};
use super::number::{self, Mark};
use crate::formats::draft::{Draft, MAX_BUFFERS, MAX_MEMORIES, Offsets};
use crate::formats::named::Note;
use crate::formats::text::{Texts, decode, quoted};
use crate::formats::{FormatError, NamedProblem, ReadOptions};
use crate::planners::{Buffer, BufferFault, Gap, Memory, Plan};
use csv::StringRecord;
use std::collections::HashMap;
use std::io::Read;

const MAX_ROW_BYTES: u64 = 16 << 20;

pub(crate) fn read(
    bytes: &[u8],
    options: &ReadOptions,
    offsets: Offsets,
) -> Result<(NamedProblem, Plan), FormatError> {
    let text = decode(bytes)?;
    let header = Header::find(text)?;
    let body = &text.as_bytes()[header.start..];
    // Counting first refuses a huge file before its buffers take any memory.
    let mut lines = body
        .split(|byte| matches!(byte, b'\n' | b'\r'))
        .filter(|line| !line.is_empty());
    if body.len() > 2 * MAX_BUFFERS && lines.nth(MAX_BUFFERS + 1).is_some() {
        return Err(FormatError::over_limit(MAX_BUFFERS, "buffers"));
    }
    let mut reader = rows(body.take(0), header.separator);
    let mut table = Table::new(text, &header, options, offsets)?;
    let mut row = StringRecord::new();
    loop {
        table.start = header.start + reader.position().byte() as usize;
        reader.get_mut().set_limit(MAX_ROW_BYTES);
        if !reader
            .read_record(&mut row)
            .map_err(FormatError::malformed)?
            && reader.get_ref().limit() > 0
        {
            return table.finish();
        }
        if reader.get_ref().limit() == 0 {
            return Err(table.in_column(0, FormatError::over_limit("16 MiB", "in a row")));
        }
        // The parser lets an open quote swallow the rest of the file.
        let raw = &text.as_bytes()[table.start..header.start + reader.position().byte() as usize];
        if row.as_slice().contains(['\n', '\r'])
            && raw.iter().filter(|&&byte| byte == b'"').count() % 2 == 1
        {
            let column = row.iter().position(|cell| cell.contains(['\n', '\r']));
            return Err(table.in_column(
                column.unwrap_or(0),
                FormatError::malformed("this cell's quote is never closed"),
            ));
        }
        if table.start != header.start {
            table.add(&row)?;
        }
    }
}

struct Table<'a> {
    text: &'a str,
    header: &'a Header,
    offsets: Offsets,
    inclusive: bool,
    draft: Draft,
    /// Where the current row starts in the text, and where each buffer's did.
    start: usize,
    starts: Vec<usize>,
    note_columns: Vec<usize>,
    memories: HashMap<String, usize>,
    /// Whether the caller listed the memories, so that rows cannot add any.
    memories_given: bool,
    first_without_memory: Option<usize>,
    /// The marks known to separate thousands, and for others the first number that depends on it.
    group_marks: Vec<char>,
    doubts: Vec<(char, FormatError)>,
}

impl<'a> Table<'a> {
    fn new(
        text: &'a str,
        header: &'a Header,
        options: &ReadOptions,
        offsets: Offsets,
    ) -> Result<Self, FormatError> {
        if offsets == Offsets::Planned && header.column(Field::Offset).is_none() {
            let error = FormatError::malformed(
                "there is no offset column, so this is a problem and not a plan",
            );
            return Err(error.at(place(text, header.start, header.titles.len())));
        }
        let note_columns: Vec<usize> = (0..header.titles.len())
            .filter(|&column| is_note(&header.titles[column]))
            .collect();
        let mut draft = Draft::default();
        draft.memories.clone_from(&options.memories);
        draft.notes.extend(note_columns.iter().map(|&column| Note {
            title: header.titles[column].clone(),
            cells: Texts::default(),
        }));
        if !draft.notes.is_empty() {
            let titles: Vec<String> = draft.notes.iter().map(|note| quoted(&note.title)).collect();
            draft.remarks.push(format!(
                "columns that do not affect the plan: {}",
                titles.join(", ")
            ));
        }
        Ok(Self {
            text,
            header,
            offsets,
            inclusive: header.is_inclusive(),
            draft,
            start: header.start,
            starts: Vec::new(),
            note_columns,
            memories: options
                .memories
                .iter()
                .map(|(name, _)| name.clone())
                .zip(0..)
                .collect(),
            memories_given: !options.memories.is_empty(),
            first_without_memory: None,
            // Where commas separate cells, they are not decimal commas.
            group_marks: Vec::from_iter((header.separator == b',').then_some(',')),
            doubts: Vec::new(),
        })
    }

    fn in_column(&self, column: usize, error: FormatError) -> FormatError {
        error.at(place(self.text, self.start, column))
    }

    fn in_field(&self, field: Field, error: FormatError) -> FormatError {
        let column = self.header.column(field).unwrap_or(0);
        self.in_column(column, error.about(&self.header.titles[column]))
    }

    /// The field's cell, unless it is empty or there is no such column.
    fn cell<'r>(&self, row: &'r StringRecord, field: Field) -> Option<&'r str> {
        Some(trimmed(row.get(self.header.column(field)?)?)).filter(|cell| !cell.is_empty())
    }

    fn add(&mut self, row: &StringRecord) -> Result<(), FormatError> {
        let Some(last) = (0..row.len()).rfind(|&column| !trimmed(&row[column]).is_empty()) else {
            return Ok(());
        };
        // A comment, or the fence around a table pasted from a chat.
        if last == 0 && (row[0].trim().starts_with('#') || row[0].trim() == "```") {
            return Ok(());
        }
        let width = self.header.titles.len();
        if last >= width || row.len() < width {
            let cells = row.len().min(width).max(last + 1);
            let advice = if cells > width {
                "; put a cell in quotes if it holds the separator"
            } else {
                ""
            };
            let error = FormatError::malformed(format_args!(
                "the header has {width} columns, but this row has {cells}{advice}"
            ));
            return Err(self.in_column(cells.min(width), error));
        }
        let mut buffer = self.buffer(row)?;
        let memory = self.memory(row)?;
        match self.offsets {
            Offsets::Fixed => {
                if let Some(offset) = self.number::<u64>(row, Field::Offset)? {
                    buffer = buffer.with_offset(offset);
                }
            }
            Offsets::Freed => {}
            Offsets::Planned => {
                let offset = self.required(row, Field::Offset)?;
                self.draft.place(memory.unwrap_or(0), offset)?;
            }
        }
        if memory.is_some() {
            buffer = buffer.with_memory(memory);
        } else {
            self.first_without_memory.get_or_insert(self.start);
        }
        let id = unescape(self.cell(row, Field::Id).unwrap_or(""));
        self.draft
            .push(id, buffer)
            .map_err(|error| self.in_field(Field::Id, error))?;
        for (note, &column) in self.draft.notes.iter_mut().zip(&self.note_columns) {
            note.cells.push(unescape(trimmed(&row[column])))?;
        }
        self.starts.try_reserve(1)?;
        self.starts.push(self.start);
        Ok(())
    }

    fn buffer(&mut self, row: &StringRecord) -> Result<Buffer, FormatError> {
        let lower = self.required(row, Field::Lower)?;
        let upper = self.required(row, Field::Upper)?;
        let upper = self.exclusive(upper).ok_or_else(|| {
            self.in_field(Field::Upper, FormatError::malformed("it is too large"))
        })?;
        let mut buffer = Buffer::new(lower, upper, self.required(row, Field::Size)?);
        if let Some(alignment) = self.number(row, Field::Alignment)? {
            buffer = buffer.with_alignment(alignment);
        }
        if self
            .number::<i128>(row, Field::Hint)?
            .is_some_and(|hint| hint != -1)
        {
            buffer = buffer.with_hint(self.number::<u64>(row, Field::Hint)?);
        }
        if let Some(benefit) = self.number(row, Field::Benefit)? {
            buffer = buffer.with_benefit(benefit);
        }
        let Some(cell) = self.cell(row, Field::Gaps) else {
            return Ok(buffer);
        };
        let gap = |word| {
            self.gap(word).ok_or_else(|| {
                let error = FormatError::malformed(format_args!(
                    "{} is not L-U or L-U@A:B; if a spreadsheet made a date of it, format the column as text",
                    quoted(word)
                ));
                self.in_field(Field::Gaps, error)
            })
        };
        let mut gaps = cell
            .split_whitespace()
            .map(gap)
            .collect::<Result<Vec<_>, _>>()?;
        gaps.sort_by_key(|gap| (gap.lower, gap.upper));
        Ok(gaps.into_iter().fold(buffer, Buffer::with_gap))
    }

    fn exclusive(&self, upper: i64) -> Option<i64> {
        upper.checked_add(self.inclusive.into())
    }

    fn gap(&self, word: &str) -> Option<Gap> {
        let (span, window) = word
            .split_once('@')
            .map_or((word, None), |(span, window)| (span, Some(window)));
        // The first character may be a minus sign.
        let dash = 1 + span.get(1..)?.find('-')?;
        let gap = Gap::new(
            span[..dash].parse().ok()?,
            self.exclusive(span[dash + 1..].parse().ok()?)?,
        );
        let Some(window) = window else {
            return Some(gap);
        };
        let (from, to) = window.split_once(':')?;
        Some(gap.with_window(from.parse().ok()?..to.parse().ok()?))
    }

    fn memory(&mut self, row: &StringRecord) -> Result<Option<usize>, FormatError> {
        let Some(name) = self.cell(row, Field::Memory).map(unescape) else {
            return Ok(None);
        };
        if let Some(&index) = self.memories.get(name) {
            return Ok(Some(index));
        }
        let index = self.memories.len();
        let error = if self.memories_given {
            FormatError::malformed(format_args!(
                "{} is not among the memories given",
                quoted(name)
            ))
        } else if index == MAX_MEMORIES {
            FormatError::over_limit(MAX_MEMORIES, "memories")
        } else {
            self.memories.insert(name.to_owned(), index);
            self.draft
                .memories
                .push((name.to_owned(), Memory::UNLIMITED));
            return Ok(Some(index));
        };
        Err(self.in_field(Field::Memory, error))
    }

    fn required<T: TryFrom<i128>>(
        &mut self,
        row: &StringRecord,
        field: Field,
    ) -> Result<T, FormatError> {
        self.number(row, field)?
            .ok_or_else(|| self.in_field(field, FormatError::malformed("the cell is empty")))
    }

    fn number<T: TryFrom<i128>>(
        &mut self,
        row: &StringRecord,
        field: Field,
    ) -> Result<Option<T>, FormatError> {
        let Some(cell) = self.cell(row, field) else {
            return Ok(None);
        };
        let (value, mark) = number::parse(cell).map_err(|error| self.in_field(field, error))?;
        match mark {
            Mark::Groups(mark) if !self.group_marks.contains(&mark) => self.group_marks.push(mark),
            Mark::MayGroup(mark) if self.doubts.iter().all(|doubt| doubt.0 != mark) => {
                let error = FormatError::ambiguous(format_args!(
                    "{} may be {value} or a decimal; write whole numbers without separators",
                    quoted(cell)
                ));
                self.doubts.push((mark, self.in_field(field, error)));
            }
            _ => {}
        }
        T::try_from(value).map(Some).map_err(|_| {
            let cause = if value < 0 && T::try_from(-1).is_err() {
                "is negative"
            } else {
                "is out of range"
            };
            self.in_field(
                field,
                FormatError::malformed(format_args!("{} {cause}", quoted(cell))),
            )
        })
    }

    fn ends_in_a_total(&self) -> bool {
        let [others @ .., last] = &self.draft.buffers[..] else {
            return false;
        };
        let name = self.draft.names.get(others.len()).to_lowercase();
        let sum = || {
            others
                .iter()
                .map(|buffer| u128::from(buffer.size()))
                .sum::<u128>()
        };
        ["total", "totals", "grand total"].contains(&name.trim_end_matches(':'))
            && others.len() > 1
            && sum() == u128::from(last.size())
    }

    fn finish(mut self) -> Result<(NamedProblem, Plan), FormatError> {
        if let Some(doubt) = self
            .doubts
            .iter()
            .position(|doubt| !self.group_marks.contains(&doubt.0))
        {
            return Err(self.doubts.swap_remove(doubt).1);
        }
        if self.ends_in_a_total() {
            self.start = self.starts[self.starts.len() - 1];
            let error = FormatError::ambiguous(
                "this row looks like the sum of the others; remove it, or rename it if it is a buffer",
            );
            return Err(self.in_field(Field::Id, error));
        }
        if let Some(start) = self.first_without_memory {
            self.start = start;
            let cause = if self.offsets == Offsets::Planned && self.memories.len() > 1 {
                Some("a plan with several memories must say which one each buffer is in")
            } else {
                (!self.memories_given && !self.memories.is_empty())
                    .then_some("this buffer names no memory, so the memories and their order must be given (--memory)")
            };
            if let Some(cause) = cause {
                return Err(self.in_field(Field::Memory, FormatError::ambiguous(cause)));
            }
        }
        self.draft.finish(|error, buffer, fault| {
            let field = match fault {
                None => Field::Id,
                Some(BufferFault::Reversed) => Field::Upper,
                Some(BufferFault::ZeroAlignment) => Field::Alignment,
                Some(BufferFault::MisalignedOffset) => Field::Offset,
                Some(BufferFault::Gap | BufferFault::Window) => Field::Gaps,
                Some(_) => Field::Size,
            };
            error.at(place(
                self.text,
                self.starts[buffer],
                self.header.column(field).unwrap_or(0),
            ))
        })
    }
}
