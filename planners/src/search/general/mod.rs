//! The engine for what the valley search cannot take: gaps, windows and concurrent streams.

mod conflicts;
mod descent;

pub(super) use conflicts::Conflicts;
