//! Keeps users' text from acting as a spreadsheet formula, without losing any of it.
//!
//! Text that would be a formula gains a leading apostrophe. Text with space at either end, which
//! reading would trim, gains one at each end. Both tests look past apostrophes that are already
//! there, so escaping never changes which rule applies and can always be undone.

use std::borrow::Cow;

fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let is_number = |rest: &str| {
        rest.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    text.starts_with(['=', '@'])
        || text
            .strip_prefix(['+', '-'])
            .is_some_and(|rest| !is_number(rest))
}

fn is_padded(text: &str) -> bool {
    let text = text.trim_matches('\'');
    text.trim().len() != text.len()
}

/// `text` as a cell, in quotes if any spreadsheet might split it or it could start a comment.
pub(super) fn escape(text: &str) -> Cow<'_, str> {
    let guarded = if is_padded(text) {
        format!("'{text}'").into()
    } else if is_formula(text) {
        format!("'{text}").into()
    } else {
        Cow::Borrowed(text)
    };
    if guarded.starts_with('#') || guarded.contains([',', ';', '\t', '"', '\n', '\r', '\u{feff}']) {
        format!("\"{}\"", guarded.replace('"', "\"\"")).into()
    } else {
        guarded
    }
}

/// The text of a cell that has lost its padding and quotes.
pub(super) fn unescape(cell: &str) -> &str {
    let Some(rest) = cell.strip_prefix('\'') else {
        return cell;
    };
    match rest.strip_suffix('\'') {
        Some(inner) if is_padded(cell) => inner,
        _ if is_formula(cell) => rest,
        _ => cell,
    }
}
