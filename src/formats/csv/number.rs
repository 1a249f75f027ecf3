//! Whole numbers as people and spreadsheets spell them.

use crate::formats::FormatError;
use crate::formats::text::quoted;

/// How a number's use of `.` or `,` bears on what that mark means in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Absent,
    /// As in `1.048.576`: the mark can only separate thousands.
    Groups(char),
    /// As in `1.024`, read as 1024: right only if the mark is known to separate thousands.
    MayGroup(char),
}

const GROUP_MARKS: [char; 9] = [
    ',', '.', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_',
];

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `1,048,576` as its digits and its mark.
fn ungrouped(text: &str) -> Option<(String, Mark)> {
    let mark = text.chars().find(|c| GROUP_MARKS.contains(c))?;
    let (first, rest) = text.split_once(mark)?;
    let leads = is_digits(first) && first.len() <= 3 && !first.starts_with('0');
    let grouped = leads
        && rest
            .split(mark)
            .all(|group| group.len() == 3 && is_digits(group));
    let meaning = match mark {
        '.' | ',' if rest.len() == 3 => Mark::MayGroup(mark),
        _ => Mark::Groups(mark),
    };
    grouped.then(|| (text.replace(mark, ""), meaning))
}

/// `1024.0` or `1,024.00` as its digits and its mark.
fn without_zero_fraction(text: &str) -> Option<(String, Mark)> {
    let point = text.rfind(['.', ','])?;
    let (whole, fraction) = (&text[..point], &text[point + 1..]);
    if fraction.bytes().any(|digit| digit != b'0') || whole.contains(&text[point..=point]) {
        return None;
    }
    if is_digits(whole) {
        return Some((whole.to_owned(), Mark::Absent));
    }
    ungrouped(whole).map(|(digits, _)| (digits, Mark::Absent))
}

pub(super) fn parse(cell: &str) -> Result<(i128, Mark), FormatError> {
    if let Ok(plain) = cell.parse::<i64>() {
        return Ok((plain.into(), Mark::Absent));
    }
    let (sign, magnitude) = match cell.strip_prefix(['-', '−']) {
        Some(magnitude) => (-1, magnitude),
        None => (1, cell.strip_prefix('+').unwrap_or(cell)),
    };
    let hex = magnitude
        .strip_prefix("0x")
        .or(magnitude.strip_prefix("0X"));
    let hex = hex
        .filter(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let spelled = match hex.or(Some(magnitude).filter(|text| is_digits(text))) {
        Some(digits) => Some((digits.to_owned(), Mark::Absent)),
        None => ungrouped(magnitude).or_else(|| without_zero_fraction(magnitude)),
    };
    let shown = quoted(cell);
    let Some((digits, mark)) = spelled else {
        let scientific = cell.contains(['e', 'E']) && cell.replace(',', ".").parse::<f64>().is_ok();
        return Err(if scientific {
            FormatError::ambiguous(format_args!(
                "{shown} is in scientific notation, so a spreadsheet may have rounded it; format the column as a number without decimals, and save again from the original"
            ))
        } else {
            FormatError::malformed(format_args!("{shown} is not a whole number"))
        });
    };
    match u64::from_str_radix(&digits, if hex.is_some() { 16 } else { 10 }) {
        Ok(value) => Ok((sign * i128::from(value), mark)),
        Err(_) => Err(FormatError::malformed(format_args!(
            "{shown} does not fit in 64 bits"
        ))),
    }
}
