//! Finds the header row, and with it the separator and the meaning of each column.

use super::escape::{trimmed, unescape};
use crate::formats::draft::MAX_COLUMNS;
use crate::formats::text::{line_after, quoted};
use crate::formats::{FormatError, Place};
use std::io::Read;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header starts within this many lines that are not empty.
const MAX_TITLE_LINES: usize = 100;
const MAX_HEADER_BYTES: u64 = 1 << 20;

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
        Some(match title.strip_suffix("(bytes)").unwrap_or(&title) {
            "id" | "buffer" | "bufferid" => Self::Id,
            "lower" | "start" | "begin" => Self::Lower,
            "upper" | "end" => Self::Upper,
            "size" => Self::Size,
            "alignment" => Self::Alignment,
            "hint" => Self::Hint,
            "gaps" => Self::Gaps,
            "memory" => Self::Memory,
            "benefit" => Self::Benefit,
            "offset" => Self::Offset,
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

pub(super) fn rows<R: Read>(input: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(input)
}

impl Header {
    /// The first row that, under some separator, has every required column.
    pub(super) fn find(text: &str) -> Result<Self, FormatError> {
        let mut next = 0;
        let lines = text.split_inclusive(['\n', '\r']).filter_map(|line| {
            next += line.len();
            (!line.trim().is_empty()).then_some((next - line.len(), line))
        });
        let (mut above, mut closest) = (Vec::new(), None::<Self>);
        for (start, line) in lines.take(MAX_TITLE_LINES) {
            for separator in SEPARATORS {
                // A parser is costly to set up, so most lines are ruled out without one.
                let mut cells = line.split(char::from(separator)).take(MAX_COLUMNS);
                let is_title = |cell: &str| Field::titled(cell.trim().trim_matches('"')).is_some();
                if closest.is_some() && !cells.any(is_title) {
                    continue;
                }
                let header = Self::at(text, start, separator);
                if header.missing().is_empty() {
                    return header.check(text, &above);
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
        let mut row = csv::ByteRecord::new();
        // A flexible reader of bytes in memory has no way to fail.
        let _ = rows(text.as_bytes()[start..].take(MAX_HEADER_BYTES), separator)
            .read_byte_record(&mut row);
        let title = |cell| unescape(trimmed(&String::from_utf8_lossy(cell))).to_owned();
        let mut titles: Vec<String> = row.iter().take(MAX_COLUMNS + 1).map(title).collect();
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
        let has_cells = |(_, line): &&(usize, &str)| line.contains(char::from(self.separator));
        for &(start, _) in above.iter().filter(has_cells) {
            let cells = Self::at(text, start, self.separator).titles;
            let is_number = |field| {
                let cell = self.column(field).and_then(|column| cells.get(column));
                cell.is_some_and(|cell| cell.parse::<i128>().is_ok())
            };
            if [Field::Lower, Field::Upper, Field::Size]
                .into_iter()
                .all(is_number)
            {
                let error = FormatError::ambiguous(
                    "this looks like a buffer, but the header comes after it; move the header up",
                );
                return Err(error.at(place(text, start, 0)));
            }
        }
        Ok(self)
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
