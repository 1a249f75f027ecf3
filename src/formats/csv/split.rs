//! Splits a row into cells.
//!
//! The `csv` crate guesses at a stray quote, which merges rows or digits, and does not see a quote
//! after padding. Here a quoted cell must close, with nothing but padding around it.

use crate::formats::FormatError;
use crate::formats::draft::MAX_COLUMNS;
use std::borrow::Cow;

const MAX_ROW_BYTES: usize = 16 << 20;
pub(super) const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// Fills `cells` from the row that starts `text`, without padding or quotes, and returns the row's
/// length before its line end. After an error, `cells` holds those before the one at fault.
pub(super) fn split<'a>(
    text: &'a str,
    separator: u8,
    cells: &mut Vec<Cow<'a, str>>,
) -> Result<usize, FormatError> {
    cells.clear();
    let mut rest = text;
    loop {
        let (cell, after) = first_cell(rest, separator)?;
        let length = text.len() - after.len();
        if length > MAX_ROW_BYTES {
            cells.clear();
            return Err(FormatError::over_limit("16 MiB", "in a row"));
        }
        // One cell past the limit is enough to refuse the row.
        if cells.len() <= MAX_COLUMNS {
            cells.push(cell);
        } else if !cell.is_empty() {
            cells[MAX_COLUMNS] = cell;
        }
        if after.as_bytes().first() != Some(&separator) {
            return Ok(length);
        }
        rest = &after[1..];
    }
}

/// The line that starts `text`, if it is a `#` comment.
pub(super) fn comment(text: &str, separator: u8) -> Option<&str> {
    let first = &text[..cell_end(text, separator)];
    if !first.trim_start().starts_with('#') {
        return None;
    }
    text.split(LINE_ENDS).next()
}

fn cell_end(text: &str, separator: u8) -> usize {
    text.bytes()
        .position(|byte| byte == separator || byte == b'\n' || byte == b'\r')
        .unwrap_or(text.len())
}

/// The cell that starts `text`, and the text from its separator or line end on.
fn first_cell(text: &str, separator: u8) -> Result<(Cow<'_, str>, &str), FormatError> {
    let end = cell_end(text, separator);
    let plain = text[..end].trim_start();
    if !plain.starts_with('"') {
        return Ok((plain.trim_end().into(), &text[end..]));
    }
    let inside = &text[end - plain.len() + 1..];
    let mut close = 0;
    loop {
        close += inside[close..]
            .find('"')
            .ok_or_else(|| FormatError::malformed("this cell's quote is never closed"))?;
        if !inside[close + 1..].starts_with('"') {
            break;
        }
        close += 2;
    }
    let (cell, after) = (inside[..close].trim(), &inside[close + 1..]);
    let (padding, after) = after.split_at(cell_end(after, separator));
    if !padding.trim().is_empty() {
        return Err(FormatError::malformed(
            "text follows this cell's closing quote; remove a stray quote, or double one that is part of the text",
        ));
    }
    if cell.contains('"') {
        return Ok((cell.replace("\"\"", "\"").into(), after));
    }
    Ok((cell.into(), after))
}
