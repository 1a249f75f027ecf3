//! Finds the header row, and with it the separator and the meaning of each column.

use super::escape::unescape;
use super::number;
use super::split::{comment, split};
use crate::formats::draft::MAX_COLUMNS;
use crate::formats::text::{line_after, quoted};
use crate::formats::{FormatError, Place};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header starts within this many lines that are not empty.
const MAX_TITLE_LINES: usize = 100;
const MAX_HEADER_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Id,
    Lower,
    Upper,
    Size,
    Alignment,
    Hint,
    Gaps,
    Memory,
    Benefit,
    Offset,
}

const REQUIRED: [(Field, &str); 4] = [
    (Field::Id, "id (or buffer, buffer_id)"),
    (Field::Lower, "lower (or start, begin)"),
    (Field::Upper, "upper (or end, which is inclusive)"),
    (Field::Size, "size"),
];

impl Field {
    pub(super) fn titled(title: &str) -> Option<Self> {
        let title = title.to_ascii_lowercase().replace([' ', '_', '-'], "");
        Some(match title.as_str() {
            "id" | "buffer" | "bufferid" => Self::Id,
            "lower" | "start" | "begin" => Self::Lower,
            "upper" | "end" => Self::Upper,
            "size" | "size(bytes)" => Self::Size,
            "alignment" | "alignment(bytes)" => Self::Alignment,
            "hint" | "hint(bytes)" => Self::Hint,
            "gaps" => Self::Gaps,
            "memory" => Self::Memory,
            "benefit" => Self::Benefit,
            "offset" | "offset(bytes)" => Self::Offset,
            _ => return None,
        })
    }
}

/// Whether a column with this title is only carried along.
pub(crate) fn is_note(title: &str) -> bool {
    !title.is_empty() && Field::titled(title).is_none()
}

pub(super) struct Header {
    pub(super) separator: u8,
    /// Where the header starts in the text.
    pub(super) start: usize,
    /// Up to the last that is not empty.
    pub(super) titles: Vec<String>,
    columns: [Option<usize>; Field::Offset as usize + 1],
}

impl Header {
    /// The first row that, under some separator, has every required column. One that starts with
    /// `#` serves only if there is no other.
    pub(super) fn find(text: &str) -> Result<Self, FormatError> {
        let mut next = 0;
        let lines = text.split_inclusive(['\n', '\r']).filter_map(|line| {
            next += line.len();
            (!line.trim().is_empty()).then_some((next - line.len(), line))
        });
        let (mut above, mut closest) = (Vec::new(), None::<Self>);
        let mut commented = None;
        for (start, line) in lines.take(MAX_TITLE_LINES) {
            for separator in SEPARATORS {
                // A quote may run on for a megabyte, so most lines are ruled out unparsed.
                let mut cells = line.split(char::from(separator)).take(MAX_COLUMNS);
                let is_title = |cell: &str| Field::titled(cell.trim().trim_matches('"')).is_some();
                if closest.is_some() && !cells.any(is_title) {
                    continue;
                }
                let header = Self::at(text, start, separator);
                if header.missing().is_empty() {
                    if comment(line, separator).is_none() {
                        return header.check(text, &above);
                    }
                    commented = Some((header, above.len()));
                    continue;
                }
                if closest
                    .as_ref()
                    .is_none_or(|best| header.missing().len() < best.missing().len())
                {
                    closest = Some(header);
                }
            }
            above.push((start, line));
        }
        if let Some((header, lines_above)) = commented {
            return header.check(text, &above[..lines_above]);
        }
        let Some(closest) = closest else {
            let error = FormatError::malformed(
                "the file is empty; it needs the header id,lower,upper,size",
            );
            return Err(error.at(Place::Text { line: 1, column: 1 }));
        };
        let missing = closest.missing().join("; ");
        let error = FormatError::malformed(format_args!(
            "no header with every required column; this line lacks {missing}"
        ));
        Err(error.at(place(text, closest.start, 0)))
    }

    fn at(text: &str, start: usize, separator: u8) -> Self {
        let mut end = text.len().min(start + MAX_HEADER_BYTES);
        while !text.is_char_boundary(end) {
            end -= 1;
        }
        let mut cells = Vec::new();
        // A title line may hold any quotes. The header's are checked when the table is read.
        let _ = split(&text[start..end], separator, &mut cells);
        let mut titles: Vec<String> = cells.iter().map(|cell| unescape(cell).to_owned()).collect();
        while titles.pop_if(|title| title.is_empty()).is_some() {}
        let mut columns = [None; _];
        for (column, title) in titles.iter().enumerate() {
            if let Some(field) = Field::titled(title) {
                columns[field as usize].get_or_insert(column);
            }
        }
        Self {
            separator,
            start,
            titles,
            columns,
        }
    }

    fn missing(&self) -> Vec<&'static str> {
        let missing = REQUIRED
            .iter()
            .filter(|(field, _)| self.column(*field).is_none());
        missing.map(|(_, title)| *title).collect()
    }

    /// Refuses a column given twice, and a buffer among the lines `above` that would pass for a title.
    fn check(self, text: &str, above: &[(usize, &str)]) -> Result<Self, FormatError> {
        if self.titles.len() > MAX_COLUMNS {
            return Err(FormatError::over_limit(MAX_COLUMNS, "columns").at(place(
                text,
                self.start,
                MAX_COLUMNS,
            )));
        }
        for (column, title) in self.titles.iter().enumerate() {
            let first = Field::titled(title).and_then(|field| self.column(field));
            if let Some(first) = first.filter(|&first| first != column) {
                let (title, other) = (quoted(title), quoted(&self.titles[first]));
                let error = FormatError::ambiguous(format_args!(
                    "the columns {other} and {title} give the same thing; remove or rename one"
                ));
                return Err(error.at(place(text, self.start, column)));
            }
        }
        for &(start, line) in above {
            if self.looks_like_a_buffer(line) {
                let error = FormatError::ambiguous(
                    "this looks like a buffer, but the header comes after it; move the header up",
                );
                return Err(error.at(place(text, start, 0)));
            }
        }
        Ok(self)
    }

    /// Whether `line` has numbers where a buffer has them, with its quotes heeded or taken as stray.
    pub(super) fn looks_like_a_buffer(&self, line: &str) -> bool {
        let mut cells = Vec::new();
        // The cells before a stray quote still count.
        let _ = split(line, self.separator, &mut cells);
        let columns = [Field::Lower, Field::Upper, Field::Size].map(|field| self.column(field));
        let is_number = |cell: &str| number::parse(cell.trim().trim_matches('"')).is_ok();
        let heeded = |column: usize| cells.get(column).is_some_and(|cell| is_number(cell));
        let stray = |column| {
            line.split(char::from(self.separator))
                .nth(column)
                .is_some_and(is_number)
        };
        columns.iter().all(|column| column.is_some_and(heeded))
            || columns.iter().all(|column| column.is_some_and(stray))
    }

    pub(super) fn column(&self, field: Field) -> Option<usize> {
        self.columns[field as usize]
    }

    /// Whether lifetimes and gaps give their last step, not the one after it.
    pub(super) fn is_inclusive(&self) -> bool {
        let title = self.column(Field::Upper).map(|column| &self.titles[column]);
        title.is_some_and(|title| !title.contains(['u', 'U']))
    }
}

/// The place of a cell in the row that follows `start`, after any empty lines.
pub(super) fn place(text: &str, start: usize, column: usize) -> Place {
    let bytes = text.as_bytes();
    let skipped = bytes[start..]
        .iter()
        .take_while(|byte| matches!(byte, b'\n' | b'\r'));
    Place::Text {
        line: line_after(&bytes[..start + skipped.count()]),
        column: column as u64 + 1,
    }
}
