//! One request for bytes over a span of time.

use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;

/// A span of a buffer's life in which other buffers may use its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
#[non_exhaustive]
pub struct Gap {
    /// The first step of the gap.
    pub lower: i64,
    /// The step after its last.
    pub upper: i64,
    /// The bytes that stay in use, counted from the buffer's start.
    #[cfg_attr(
        feature = "serde",
        serde(default, skip_serializing_if = "Option::is_none")
    )]
    pub window: Option<Range<u64>>,
}

impl Gap {
    /// A gap over the steps `lower..upper` that frees the whole buffer.
    pub fn new(lower: i64, upper: i64) -> Self {
        Self {
            lower,
            upper,
            window: None,
        }
    }

    /// Keeps the bytes in `window` in use during the gap.
    #[must_use]
    pub fn with_window(mut self, window: Range<u64>) -> Self {
        self.window = Some(window);
        self
    }
}

/// A block of `size` bytes that is live over the steps `lower..upper`.
///
/// A buffer is known by its index in the [`Problem`](crate::Problem), which also validates it.
///
/// ```
/// use tenpool_planners::{Buffer, Gap};
///
/// let buffer = Buffer::new(0, 10, 4096).with_alignment(64).with_gap(Gap::new(3, 7));
/// assert_eq!((buffer.size(), buffer.alignment()), (4096, 64));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Record", into = "Record"))]
pub struct Buffer {
    lower: i64,
    upper: i64,
    size: u64,
    alignment: u64,
    /// Boxed so that a plain buffer takes 40 bytes; never `Some` of the default.
    extras: Option<Box<Extras>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Extras {
    offset: Option<u64>,
    hint: Option<u64>,
    memory: Option<usize>,
    benefit: Option<u64>,
    gaps: Vec<Gap>,
    uses: Vec<u32>,
    weight_gradient: bool,
}

/// A span of time over which a buffer holds one range of its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub lower: i64,
    pub upper: i64,
    /// Counted from the buffer's start.
    pub bytes: Range<u64>,
}

impl Buffer {
    /// A buffer of `size` bytes, live from step `lower` up to but not including `upper`.
    pub fn new(lower: i64, upper: i64, size: u64) -> Self {
        Self {
            lower,
            upper,
            size,
            alignment: 1,
            extras: None,
        }
    }

    /// A buffer that exactly these steps of a [`StepGraph`](crate::StepGraph) read or write.
    /// It is live from the first of them through the last.
    pub fn used_by(steps: impl IntoIterator<Item = u32>, size: u64) -> Self {
        let mut uses: Vec<u32> = steps.into_iter().collect();
        uses.sort_unstable();
        uses.dedup();
        let (Some(&first), Some(&last)) = (uses.first(), uses.last()) else {
            return Self::new(0, 0, size);
        };
        Self::new(first.into(), i64::from(last) + 1, size).edit(|extras| extras.uses = uses)
    }

    fn edit(mut self, change: impl FnOnce(&mut Extras)) -> Self {
        change(self.extras.get_or_insert_default());
        self.extras.take_if(|extras| **extras == Extras::default());
        self
    }

    /// Requires the offset to be a multiple of `alignment`, which is any positive number.
    #[must_use]
    pub fn with_alignment(mut self, alignment: u64) -> Self {
        self.alignment = alignment;
        self
    }

    /// Fixes the offset; `None` frees it.
    #[must_use]
    pub fn with_offset(self, offset: impl Into<Option<u64>>) -> Self {
        self.edit(|extras| extras.offset = offset.into())
    }

    /// Suggests an offset, such as the one from an earlier plan. A wrong hint costs only time.
    #[must_use]
    pub fn with_hint(self, hint: impl Into<Option<u64>>) -> Self {
        self.edit(|extras| extras.hint = hint.into())
    }

    /// Adds a gap. Gaps lie inside the lifetime and do not overlap each other.
    #[must_use]
    pub fn with_gap(self, gap: Gap) -> Self {
        self.edit(|extras| {
            let at = extras
                .gaps
                .partition_point(|g| (g.lower, g.upper) <= (gap.lower, gap.upper));
            extras.gaps.insert(at, gap);
        })
    }

    /// Pins the buffer to one of the problem's memories; `None` leaves the choice to the planner.
    #[must_use]
    pub fn with_memory(self, memory: impl Into<Option<usize>>) -> Self {
        self.edit(|extras| extras.memory = memory.into())
    }

    /// Sets what placing this buffer in a preferred memory is worth. The default is its size.
    #[must_use]
    pub fn with_benefit(self, benefit: u64) -> Self {
        let benefit = (benefit != self.size).then_some(benefit);
        self.edit(|extras| extras.benefit = benefit)
    }

    /// Marks a weight's gradient, which only [`NntrainerV2`](crate::NntrainerV2) treats differently.
    #[must_use]
    pub fn with_weight_gradient(self, weight_gradient: bool) -> Self {
        self.edit(|extras| extras.weight_gradient = weight_gradient)
    }

    /// The first step at which the buffer is live.
    pub fn lower(&self) -> i64 {
        self.lower
    }

    /// The step after the last at which it is live.
    pub fn upper(&self) -> i64 {
        self.upper
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The number of bytes that its offset is a multiple of.
    pub fn alignment(&self) -> u64 {
        self.alignment
    }

    /// Its fixed offset.
    pub fn offset(&self) -> Option<u64> {
        self.extras.as_ref()?.offset
    }

    /// Its suggested offset.
    pub fn hint(&self) -> Option<u64> {
        self.extras.as_ref()?.hint
    }

    /// The memory it is pinned to.
    pub fn memory(&self) -> Option<usize> {
        self.extras.as_ref()?.memory
    }

    /// What placing it in a preferred memory is worth.
    pub fn benefit(&self) -> u64 {
        self.extras
            .as_ref()
            .and_then(|extras| extras.benefit)
            .unwrap_or(self.size)
    }

    /// Its gaps, in order of time.
    pub fn gaps(&self) -> &[Gap] {
        self.extras.as_ref().map_or(&[], |extras| &extras.gaps)
    }

    /// The steps given to [`Buffer::used_by`], ascending. If there are none, every step of the
    /// lifetime counts as a use.
    pub fn uses(&self) -> &[u32] {
        self.extras.as_ref().map_or(&[], |extras| &extras.uses)
    }

    /// Whether it is marked as a weight's gradient.
    pub fn is_weight_gradient(&self) -> bool {
        self.extras
            .as_ref()
            .is_some_and(|extras| extras.weight_gradient)
    }

    /// Whether it has no bytes or no duration. Such a buffer gets an offset but occupies nothing,
    /// and its end may lie outside the arena.
    pub fn is_empty(&self) -> bool {
        self.size == 0 || self.lower >= self.upper
    }

    /// What the buffer occupies, in order of time. The verifier works this out for itself.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> + '_ {
        let gaps = self.gaps();
        (0..=2 * gaps.len())
            .map(move |at| match gaps.get(at / 2) {
                Some(gap) if at % 2 == 1 => Piece {
                    lower: gap.lower,
                    upper: gap.upper,
                    bytes: gap.window.clone().unwrap_or(0..0),
                },
                next => Piece {
                    lower: if at == 0 {
                        self.lower
                    } else {
                        gaps[at / 2 - 1].upper
                    },
                    upper: next.map_or(self.upper, |gap| gap.lower),
                    bytes: 0..self.size,
                },
            })
            .filter(|piece| piece.lower < piece.upper && !piece.bytes.is_empty())
    }
}

/// A buffer as it is stored: flat, and without the fields that hold their default.
#[cfg(feature = "serde")]
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    lower: i64,
    upper: i64,
    size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    alignment: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hint: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    memory: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    benefit: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    uses: Vec<u32>,
    #[serde(default, skip_serializing_if = "core::ops::Not::not")]
    weight_gradient: bool,
}

#[cfg(feature = "serde")]
impl From<Buffer> for Record {
    fn from(buffer: Buffer) -> Self {
        let Buffer {
            lower,
            upper,
            size,
            alignment,
            extras,
        } = buffer;
        let Extras {
            offset,
            hint,
            memory,
            benefit,
            gaps,
            uses,
            weight_gradient,
        } = extras.map_or_else(Extras::default, |extras| *extras);
        let alignment = (alignment != 1).then_some(alignment);
        Self {
            lower,
            upper,
            size,
            alignment,
            offset,
            hint,
            memory,
            benefit,
            gaps,
            uses,
            weight_gradient,
        }
    }
}

#[cfg(feature = "serde")]
impl From<Record> for Buffer {
    fn from(record: Record) -> Self {
        let Record {
            offset,
            hint,
            memory,
            mut gaps,
            mut uses,
            weight_gradient,
            ..
        } = record;
        gaps.sort_by_key(|gap| (gap.lower, gap.upper));
        uses.sort_unstable();
        uses.dedup();
        let benefit = record.benefit.filter(|&benefit| benefit != record.size);
        Self::new(record.lower, record.upper, record.size)
            .with_alignment(record.alignment.unwrap_or(1))
            .edit(|extras| {
                *extras = Extras {
                    offset,
                    hint,
                    memory,
                    benefit,
                    gaps,
                    uses,
                    weight_gradient,
                }
            })
    }
}
