//! Quantities as people read them. Each honours a format's width and alignment.

use std::fmt::{self, Display, Formatter};

/// A size in binary units, such as `402.9 MiB`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

/// A whole number with its thousands separated, such as `1,048,576`.
#[derive(Clone, Copy, Debug)]
pub struct Count(pub u64);

/// A part of a whole, such as `12.50%`. It shows 0% or 100% only if that is exact.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub u64, pub u64);

/// A duration, such as `1.25 ms`.
#[derive(Clone, Copy, Debug)]
pub struct Seconds(pub f64);

fn scaled(f: &mut Formatter<'_>, value: f64, unit: &str) -> fmt::Result {
    let (decimals, scale) = if value < 10.0 { (2, 100.0) } else { (1, 10.0) };
    // Halves round up, as in the page's script.
    f.pad(&format!(
        "{:.decimals$} {unit}",
        (value * scale).round() / scale
    ))
}

impl Display for Bytes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        match self.0.max(1).ilog(1024) {
            0 => f.pad(&format!("{} B", self.0)),
            power => scaled(
                f,
                self.0 as f64 / (1_u64 << (10 * power)) as f64,
                UNITS[power as usize - 1],
            ),
        }
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            small @ ..1000 => f.pad(&small.to_string()),
            large => f.pad(&format!("{},{:03}", Self(large / 1000), large % 1000)),
        }
    }
}

impl Display for Percent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(part, whole) = *self;
        match 100.0 * part as f64 / whole.max(1) as f64 {
            _ if part == 0 => f.pad("0%"),
            ..0.01 => f.pad("<0.01%"),
            99.99.. if part < whole => f.pad(">99.99%"),
            percent => f.pad(&format!("{percent:.2}%")),
        }
    }
}

impl Display for Seconds {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            seconds @ ..1e-3 => scaled(f, seconds * 1e6, "µs"),
            seconds @ ..1.0 => scaled(f, seconds * 1e3, "ms"),
            seconds => scaled(f, seconds, "s"),
        }
    }
}
