//! Users' text: held compactly, and shown without letting it act on a terminal.

use super::{FormatError, Place};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::collections::{HashSet, TryReserveError};
use std::fmt;
use std::marker::PhantomData;
use unicode_segmentation::UnicodeSegmentation;

/// A list of strings in one allocation; a million `String`s would cost several times as much.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    pub(crate) fn push(&mut self, text: &str) -> Result<(), TryReserveError> {
        self.joined.try_reserve(text.len())?;
        self.ends.try_reserve(1)?;
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.joined[start..self.ends[index]]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(crate) fn all_empty(&self) -> bool {
        self.joined.is_empty()
    }

    /// The index of the first string that equals an earlier one.
    pub(crate) fn first_repeat(&self) -> Result<Option<usize>, TryReserveError> {
        let mut seen = HashSet::new();
        seen.try_reserve(self.len())?;
        Ok(self.iter().position(|text| !seen.insert(text)))
    }
}

impl Serialize for Texts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut texts = Self::default();
        for_each(deserializer, |text: String| texts.push(&text))?;
        Ok(texts)
    }
}

/// Hands each element of a list to `take` as it is read, so that the list is never held whole.
pub(super) fn for_each<'de, D: Deserializer<'de>, T: Deserialize<'de>, E: fmt::Display>(
    deserializer: D,
    take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), D::Error> {
    struct Each<T, F>(F, PhantomData<T>);

    impl<'de, T: Deserialize<'de>, E: fmt::Display, F: FnMut(T) -> Result<(), E>> de::Visitor<'de>
        for Each<T, F>
    {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
            while let Some(element) = list.next_element()? {
                self.0(element).map_err(de::Error::custom)?;
            }
            Ok(())
        }
    }

    deserializer.deserialize_seq(Each(take, PhantomData))
}

/// The file as text, without a byte-order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<&str, FormatError> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let before = &bytes[..error.valid_up_to()];
        let in_line = before.iter().rev().take_while(|&&byte| byte != b'\n');
        FormatError::malformed("this is not UTF-8 text; save the file as UTF-8").at(Place::Text {
            line: line_after(before),
            column: in_line.count() as u64 + 1,
        })
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// The number of the line that the byte after `before` is on. Lines end in LF, CRLF or CR.
pub(super) fn line_after(before: &[u8]) -> u64 {
    let breaks = before.iter().filter(|&&byte| matches!(byte, b'\n' | b'\r'));
    let pairs = before.windows(2).filter(|pair| pair == b"\r\n");
    (1 + breaks.count() - pairs.count()) as u64
}

/// `text` for one line of a terminal or picture: at most `width` characters, with those that move
/// the cursor or reorder the line written as escapes. It is never cut inside an emoji, or between
/// a letter and its accent.
pub fn printable(text: &str, width: usize) -> String {
    let (kept, ending) = match text.char_indices().nth(width) {
        Some((end, _)) => {
            let last = text[..end].grapheme_indices(true).next_back();
            (&text[..last.map_or(0, |(start, _)| start)], "…")
        }
        None => (text, ""),
    };
    let mut shown = String::new();
    for c in kept.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown + ending
}

/// `text` as an error message cites it.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", printable(text, 80))
}
