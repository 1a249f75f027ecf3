//! What a block's colour stands for: its buffer's kind, or where there are no kinds its size.

use crate::formats::NamedProblem;
use crate::formats::origins::title;
use crate::formats::text::{Texts, printable};
use crate::planners::Buffer;
use std::cmp::Reverse;
use std::collections::HashMap;

/// From the smallest buffers to the largest. Red and amber are kept for faults and searches.
pub(super) const BY_SIZE: [&str; 8] = [
    "#bfe6cf", "#9bd9c3", "#76c8bf", "#58b3c2", "#459ac3", "#4180bd", "#4a66b0", "#584e9e",
];
/// The kinds that models have, as they are stacked: the steadiest at the bottom.
const USUAL_KINDS: [(&str, &str); 7] = [
    ("weight", "#3f8f5b"),
    ("state", "#a5cf7a"),
    ("input", "#8fd8d2"),
    ("output", "#27408b"),
    ("activation", "#5aa5dc"),
    ("gradient", "#8a63c2"),
    ("scratch", "#cbb994"),
];
/// For kinds of the user's own, before the colours of usual kinds that are absent.
const SPARE: [&str; 4] = ["#e3a0cf", "#1f7f86", "#8a6648", "#c3bdf2"];
const OTHER: (&str, &str) = ("other", "#a4adb9");

pub(super) struct Colours {
    pub(super) palette: Vec<&'static str>,
    /// What each colour stands for; empty if they stand for sizes.
    pub(super) kinds: Vec<String>,
    /// The sizes that the first and last colours stand for otherwise.
    pub(super) sizes: (u64, u64),
    /// For each buffer, an index into the palette.
    pub(super) shades: Vec<u8>,
}

impl Colours {
    pub(super) fn of(named: &NamedProblem) -> Self {
        let buffers = named.problem().buffers();
        match named.column(title::KIND) {
            Some(kinds) => Self::by_kind(buffers, kinds),
            None => Self::by_size(buffers),
        }
    }

    fn by_size(buffers: &[Buffer]) -> Self {
        let occupying = buffers.iter().filter(|buffer| !buffer.is_empty());
        let sizes = occupying.map(Buffer::size);
        let (least, most) = (sizes.clone().min().unwrap_or(1), sizes.max().unwrap_or(1));
        // Sizes far below the largest are too thin to tell apart by colour.
        let least = least.max(most >> 10);
        let shade = |buffer: &Buffer| {
            let share =
                (buffer.size() as f64 / least as f64).ln() / (most as f64 / least as f64).ln();
            if least == most {
                BY_SIZE.len() as u8 / 2
            } else {
                (share.min(1.0) * (BY_SIZE.len() - 1) as f64).round() as u8
            }
        };
        Self {
            palette: BY_SIZE.into(),
            kinds: Vec::new(),
            sizes: (least, most),
            shades: buffers.iter().map(shade).collect(),
        }
    }

    /// Past the number of colours, the kinds with the fewest bytes are [`OTHER`], as is no kind.
    fn by_kind(buffers: &[Buffer], cells: &Texts) -> Self {
        let kind_of = |cell: &str| cell.trim().to_lowercase();
        let mut totals = HashMap::<String, u64>::new();
        for (cell, buffer) in cells.iter().zip(buffers) {
            let total = totals.entry(kind_of(cell)).or_default();
            *total = total.saturating_add(buffer.size());
        }
        let (usual, absent): (Vec<_>, Vec<_>) =
            (USUAL_KINDS.into_iter()).partition(|(kind, _)| totals.contains_key(*kind));
        let is_own = |kind: &&str| {
            !["", OTHER.0].contains(kind) && !usual.iter().any(|(usual, _)| usual == kind)
        };
        let mut own = Vec::from_iter(totals.keys().map(String::as_str).filter(is_own));
        own.sort_by_key(|&kind| (Reverse(totals[kind]), kind));
        let spare = absent.iter().rev().map(|&(_, colour)| colour);
        let mut shown = usual.clone();
        shown.extend(own.into_iter().zip(SPARE.into_iter().chain(spare)));
        let shade = |cell| {
            let kind = kind_of(cell);
            let position = shown.iter().position(|&(shown, _)| shown == kind);
            position.unwrap_or(shown.len()) as u8
        };
        let shades = cells.iter().map(shade).collect();
        shown.extend((shown.len() < totals.len()).then_some(OTHER));
        Self {
            palette: shown.iter().map(|&(_, colour)| colour).collect(),
            kinds: shown.iter().map(|(kind, _)| printable(kind, 40)).collect(),
            sizes: (0, 0),
            shades,
        }
    }
}

/// Whether text on this colour should be white.
pub(super) fn is_dark(colour: &str) -> bool {
    let channel = |at: usize| u32::from_str_radix(&colour[at..at + 2], 16).unwrap_or(0);
    3 * channel(1) + 6 * channel(3) + channel(5) < 1400
}
