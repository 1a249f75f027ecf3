//! Turns the rows below the header into buffers.

use super::escape::unescape;
use super::header::{Field, Header, is_note, place};
use super::memories::Memories;
use super::number::{self, Mark};
use super::split::{LINE_ENDS, comment, split};
use crate::formats::draft::{Draft, MAX_BUFFERS, Offsets};
use crate::formats::named::Note;
use crate::formats::text::{Texts, decode, quoted};
use crate::formats::{FormatError, NamedProblem, ReadOptions};
use crate::planners::{Buffer, BufferFault, Gap, Plan};
use std::borrow::Cow;

type Row<'a> = [Cow<'a, str>];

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
    let mut table = Table::new(text, &header, options, offsets)?;
    let (mut rest, mut row) = (&text[header.start..], Vec::new());
    while !rest.is_empty() {
        table.start = text.len() - rest.len();
        let length = table.take_row(rest, &mut row)?;
        rest = rest[length..].trim_start_matches(LINE_ENDS);
    }
    table.finish()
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
    /// The columns with no title that have held nothing so far.
    untitled: Vec<usize>,
    memories: Memories,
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
            untitled: (0..header.titles.len())
                .filter(|&column| header.titles[column].is_empty())
                .collect(),
            memories: Memories::new(&options.memories),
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
    fn cell<'r>(&self, row: &'r Row<'_>, field: Field) -> Option<&'r str> {
        Some(&**row.get(self.header.column(field)?)?).filter(|cell| !cell.is_empty())
    }

    /// Reads the header, comment or buffer that starts `rest`, and returns its length.
    fn take_row(
        &mut self,
        rest: &'a str,
        row: &mut Vec<Cow<'a, str>>,
    ) -> Result<usize, FormatError> {
        let header = self.header;
        let is_header = self.start == header.start;
        if let Some(line) = comment(rest, header.separator).filter(|_| !is_header) {
            if header.looks_like_a_buffer(line) {
                let error = FormatError::ambiguous(
                    "this may be a comment or a buffer; quote the id to keep it, or delete the line",
                );
                return Err(self.in_column(0, error));
            }
            return Ok(line.len());
        }
        let length =
            split(rest, header.separator, row).map_err(|error| self.in_column(row.len(), error))?;
        let before = self.starts.len();
        if !is_header {
            self.add(row)?;
        }
        // Two stray quotes make one cell of all the lines between them.
        let raw = &rest[..length];
        if raw.contains('"') && raw.contains(LINE_ENDS) {
            let mut buffers = raw
                .split(LINE_ENDS)
                .filter(|line| header.looks_like_a_buffer(line));
            if buffers.nth(self.starts.len() - before).is_some() {
                let column = row.iter().position(|cell| cell.contains(LINE_ENDS));
                let error = FormatError::ambiguous(
                    "this cell's quotes take in a line that looks like a buffer; remove them if they are stray, or else the line break",
                );
                return Err(self.in_column(column.unwrap_or(0), error));
            }
        }
        Ok(length)
    }

    fn add(&mut self, row: &Row<'_>) -> Result<(), FormatError> {
        let Some(last) = row.iter().rposition(|cell| !cell.is_empty()) else {
            return Ok(());
        };
        // A comment that a spreadsheet has quoted, or the fence around a table pasted from a chat.
        if last == 0 && (row[0].starts_with('#') || row[0] == "```") {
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
            note.cells.push(unescape(&row[column]))?;
        }
        for column in self
            .untitled
            .extract_if(.., |column| !row[*column].is_empty())
        {
            self.draft.remarks.push(format!(
                "column {} holds data but has no title, so it is left out",
                column + 1
            ));
        }
        self.starts.try_reserve(1)?;
        self.starts.push(self.start);
        Ok(())
    }

    fn buffer(&mut self, row: &Row<'_>) -> Result<Buffer, FormatError> {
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

    fn memory(&mut self, row: &Row<'_>) -> Result<Option<usize>, FormatError> {
        let Some(name) = self.cell(row, Field::Memory).map(unescape) else {
            return Ok(None);
        };
        let index = self.memories.index(name, self.start);
        index
            .map(Some)
            .map_err(|error| self.in_field(Field::Memory, error))
    }

    fn required<T: TryFrom<i128>>(
        &mut self,
        row: &Row<'_>,
        field: Field,
    ) -> Result<T, FormatError> {
        self.number(row, field)?
            .ok_or_else(|| self.in_field(field, FormatError::malformed("the cell is empty")))
    }

    fn number<T: TryFrom<i128>>(
        &mut self,
        row: &Row<'_>,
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
        if let Some((start, error)) = self.memories.doubt() {
            self.start = start;
            return Err(self.in_field(Field::Memory, error));
        }
        if let Some(start) = self.first_without_memory {
            self.start = start;
            let cause = if self.offsets == Offsets::Planned && self.memories.list.len() > 1 {
                Some("a plan with several memories must say which one each buffer is in")
            } else {
                (!self.memories.given && !self.memories.list.is_empty())
                    .then_some("this buffer names no memory, so the memories and their order must be given (--memory)")
            };
            if let Some(cause) = cause {
                return Err(self.in_field(Field::Memory, FormatError::ambiguous(cause)));
            }
        }
        self.draft.remarks.extend(self.memories.remark());
        self.draft.memories = self.memories.list;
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
