//! Parsers for the values of options.

use std::time::Duration;
use tenpool::planners::Memory;

/// Splits `1.5GiB` into its number and the rest.
fn split_number(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    )
}

/// `1048576`, `64MiB`, `1.5G` or `2MB`. A fraction of a byte is dropped.
pub fn bytes(text: &str) -> Result<u64, String> {
    let parse = || {
        let (number, unit) = split_number(text.trim());
        let unit = unit.trim_start().to_ascii_lowercase();
        let power = |prefix: &str| {
            ["k", "m", "g", "t", "p"]
                .iter()
                .zip(1..)
                .find(|(known, _)| **known == prefix)
                .map(|(_, power)| power)
        };
        let scale = match unit.split_at_checked(1) {
            None | Some(("b", "")) if unit.is_ascii() && !number.contains('.') => 1,
            Some((prefix, "" | "i" | "ib")) => 1024_u128.pow(power(prefix)?),
            Some((prefix, "b")) => 1000_u128.pow(power(prefix)?),
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        u64::try_from(digits.checked_mul(scale)? / 10_u128.checked_pow(fraction.len() as u32)?).ok()
    };
    parse().ok_or_else(|| "expected a number of bytes, such as 1048576 or 64MiB".to_owned())
}

/// Seconds, or MiniMalloc's `500ms`, `10s` and `1m30s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let with_units = || {
        let (mut rest, mut seconds) = (Some(text).filter(|text| !text.is_empty())?, 0.0);
        while !rest.is_empty() {
            let (number, after) = split_number(rest);
            let unit;
            (unit, rest) = after.split_at(
                after
                    .find(|c: char| c.is_ascii_digit())
                    .unwrap_or(after.len()),
            );
            let units = [
                ("ns", 1e-9),
                ("us", 1e-6),
                ("ms", 1e-3),
                ("s", 1.0),
                ("m", 60.0),
                ("h", 3600.0),
            ];
            seconds += number.parse::<f64>().ok()? * units.iter().find(|known| known.0 == unit)?.1;
        }
        Some(seconds)
    };
    match text.parse().ok().or_else(with_units) {
        Some(seconds @ 0.0..) => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        _ => Err("expected seconds, or a duration such as 500ms or 1m30s".to_owned()),
    }
}

/// `sram=256KiB`, or `dram` for a memory with no limit.
pub fn memory(text: &str) -> Result<(String, Memory), String> {
    let (name, memory) = match text.rsplit_once('=') {
        Some((name, capacity)) => (name, Memory::new(bytes(capacity)?)),
        None if bytes(text).is_ok() && text.parse::<u8>().is_err() => {
            return Err(format!("give the memory a name, as in sram={text}"));
        }
        None => (text, Memory::UNLIMITED),
    };
    if name.is_empty() {
        return Err("the memory needs a name".to_owned());
    }
    Ok((name.to_owned(), memory))
}
