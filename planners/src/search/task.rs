//! What the search is asked to place, and what it answers.

use super::numbers::gcd;
use alloc::vec::Vec;

/// Bytes `from..to` of an item, in use during `lower..upper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Piece {
    pub lower: i64,
    pub upper: i64,
    pub from: u64,
    pub to: u64,
}

/// A buffer of at least one byte and one step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Item {
    pub lower: i64,
    pub upper: i64,
    pub size: u64,
    pub alignment: u64,
    pub fixed: Option<u64>,
    pub hint: Option<u64>,
    /// All that the item occupies, disjoint in time; `None` for the whole rectangle.
    pub pieces: Option<Vec<Piece>>,
}

impl Item {
    pub fn new(lower: i64, upper: i64, size: u64) -> Self {
        Self {
            lower,
            upper,
            size,
            alignment: 1,
            fixed: None,
            hint: None,
            pieces: None,
        }
    }

    pub(super) fn whole(&self) -> Piece {
        Piece {
            lower: self.lower,
            upper: self.upper,
            from: 0,
            to: self.size,
        }
    }

    pub(super) fn occupied(&self) -> impl Iterator<Item = Piece> {
        let whole = self.pieces.is_none().then(|| self.whole());
        let pieces = self.pieces.iter().flatten().copied();
        pieces
            .chain(whole)
            .filter(|piece| piece.lower < piece.upper && piece.from < piece.to)
    }
}

/// Items that share one memory.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub items: &'a [Item],
    /// Pairs that may share no byte even though their lifetimes are apart.
    pub concurrent: Option<&'a (dyn Fn(usize, usize) -> bool + Sync)>,
}

impl<'a> Task<'a> {
    pub fn new(items: &'a [Item]) -> Self {
        Self {
            items,
            concurrent: None,
        }
    }

    /// Visits the open intervals in which `a`'s offset less `b`'s would make them collide.
    pub(super) fn collisions(&self, a: usize, b: usize, mut visit: impl FnMut(i128, i128)) {
        let (first, second) = (&self.items[a], &self.items[b]);
        let mut collide = |mine: Piece, theirs: Piece| {
            let difference = |x: u64, y: u64| i128::from(x) - i128::from(y);
            visit(
                difference(theirs.from, mine.to),
                difference(theirs.to, mine.from),
            );
        };
        if self.concurrent.is_some_and(|concurrent| concurrent(a, b)) {
            collide(first.whole(), second.whole());
        } else if first.lower < second.upper && second.lower < first.upper {
            for mine in first.occupied() {
                let together =
                    |theirs: &Piece| mine.lower < theirs.upper && theirs.lower < mine.upper;
                second
                    .occupied()
                    .filter(together)
                    .for_each(|theirs| collide(mine, theirs));
            }
        }
    }

    /// A number that divides the height of every plan pushed as low as it goes.
    pub(super) fn granule(&self) -> u64 {
        let mut granule = 0;
        for item in self.items {
            granule = gcd(gcd(granule, item.size), item.fixed.unwrap_or(0));
            granule = item
                .occupied()
                .fold(granule, |all, piece| gcd(gcd(all, piece.from), piece.to));
        }
        compatible_unit(granule, self.items)
    }
}

/// A divisor of `unit` whose multiples stay multiples when they are aligned for any of `items`.
pub(super) fn compatible_unit(mut unit: u64, items: &[Item]) -> u64 {
    let alignments = || {
        items
            .iter()
            .filter(|item| item.fixed.is_none())
            .map(|item| item.alignment)
    };
    while let Some(odd) =
        alignments().find(|&step| !unit.is_multiple_of(step) && !step.is_multiple_of(unit))
    {
        unit = gcd(unit, odd);
    }
    unit.max(1)
}

/// Each lifetime's range of sections, with one section per maximal set that is live together.
pub(super) fn sections(lifetimes: impl Iterator<Item = (i64, i64)>) -> Vec<[u32; 2]> {
    let mut events: Vec<_> = (lifetimes.enumerate())
        .flat_map(|(index, (lower, upper))| [(lower, true, index), (upper, false, index)])
        .collect();
    events.sort_unstable();
    let mut spans = alloc::vec![[0; 2]; events.len() / 2];
    let (mut section, mut growing) = (0, false);
    for (_, starts, index) in events {
        section += u32::from(growing && !starts);
        growing = starts;
        spans[index][usize::from(!starts)] = section;
    }
    spans
}

/// Whether a task fits a capacity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    /// An offset per item.
    Found(Vec<u64>),
    /// Proved by an exhausted search.
    Impossible,
    /// The budget ran out first.
    Unknown,
}

/// The smallest plan known, which is optimal once `height <= bound`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Best {
    pub offsets: Vec<u64>,
    pub height: u64,
    /// No plan is smaller.
    pub bound: u64,
}
