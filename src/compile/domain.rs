//! The sizes that a program is compiled for.

use crate::ir::{Shape, Size, Symbol, Symbols};

/// The inputs' shapes, in terms of dimensions that each have a range.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Domain {
    names: Vec<String>,
    ranges: Vec<[i64; 2]>,
    pub(crate) inputs: Vec<Shape>,
    /// Dimensions that the model ties to the others, each with its length in their terms.
    solved: Vec<(Symbol, Size)>,
}

fn substitute(size: &Size, symbol: Symbol, by: &Size) -> Size {
    size.rewritten(
        &|other| {
            if other == symbol {
                by.clone()
            } else {
                other.into()
            }
        },
        &Size::least,
    )
}

impl Domain {
    pub(crate) fn add(&mut self, name: &str, range: [usize; 2]) -> Symbol {
        self.names.push(name.into());
        self.ranges
            .push(range.map(|length| i64::try_from(length).unwrap_or(i64::MAX)));
        Symbol(self.names.len() - 1)
    }

    pub(crate) fn name(&self, symbol: Symbol) -> &str {
        &self.names[symbol.0]
    }

    pub(crate) fn range(&self, symbol: Symbol) -> [i64; 2] {
        self.ranges[symbol.0]
    }

    pub(super) fn varies(&self) -> bool {
        self.ranges.iter().any(|[least, most]| least < most)
    }

    pub(crate) fn largest(&self) -> Vec<i64> {
        let mut lengths = Vec::from_iter(self.ranges.iter().map(|range| range[1]));
        self.complete(&mut lengths);
        lengths
    }

    /// Sets the dimensions that follow from the others.
    pub(super) fn complete(&self, lengths: &mut [i64]) {
        self.solved
            .iter()
            .for_each(|(symbol, size)| lengths[symbol.0] = size.at(lengths));
    }

    pub(super) fn admits(&self, lengths: &[i64]) -> bool {
        self.ranges
            .iter()
            .zip(lengths)
            .all(|([least, most], length)| (least..=most).contains(&length))
            && self
                .solved
                .iter()
                .all(|(symbol, size)| lengths[symbol.0] == size.at(lengths))
    }

    /// The same with each dimension at its length, or with only those that have no range.
    pub(crate) fn at(&self, lengths: &[i64], keeps_ranges: bool) -> Self {
        let ranges = self.ranges.iter().zip(lengths).map(|(&range, &length)| {
            if keeps_ranges && range[0] < range[1] {
                range
            } else {
                [length; 2]
            }
        });
        Self {
            ranges: ranges.collect(),
            ..self.clone()
        }
    }

    /// The symbols, and each dimension's size in their terms.
    pub(super) fn symbols(&self) -> (Symbols, Vec<Size>) {
        let (mut symbols, largest) = (Symbols::default(), self.largest());
        let is_solved = |index: usize| self.solved.iter().any(|(symbol, _)| symbol.0 == index);
        let range = |index: usize| {
            if is_solved(index) {
                [largest[index]; 2]
            } else {
                self.ranges[index]
            }
        };
        let mut sizes = Vec::from_iter(
            self.names
                .iter()
                .enumerate()
                .map(|(index, name)| symbols.add(name, range(index))),
        );
        for (symbol, size) in &self.solved {
            let [least, most] = self.ranges[symbol.0];
            symbols.at_least(size, least);
            symbols.at_least(&most.into(), size);
            sizes[symbol.0] = size.clone();
        }
        (symbols, sizes)
    }

    /// The same with one dimension stated by the others, so that `difference` is zero at every size.
    pub(super) fn solve(&self, difference: &Size) -> Option<Self> {
        let largest = self.largest();
        let solutions = difference
            .symbols()
            .into_iter()
            .filter(|symbol| symbol.0 < self.ranges.len())
            .filter_map(|symbol| {
                let rest = substitute(difference, symbol, &Size::ZERO);
                let slope = (difference - &rest).exact_div(&symbol.into())?.fixed()?;
                let (size, [least, most]) = (
                    rest.exact_div(&slope.checked_neg()?.into())?,
                    self.ranges[symbol.0],
                );
                (least..=most)
                    .contains(&size.at(&largest))
                    .then_some((symbol, size))
            });
        // Sizes that only grow with the others are best; next, a length that may be zero.
        let shrinks = |size: &Size| {
            size.symbols()
                .iter()
                .any(|&other| substitute(size, other, &Size::ZERO).at(&largest) > size.at(&largest))
        };
        let (symbol, size) =
            solutions.min_by_key(|(symbol, size)| (shrinks(size), self.ranges[symbol.0][0]))?;
        let mut narrower = self.clone();
        narrower
            .solved
            .iter_mut()
            .for_each(|(_, earlier)| *earlier = substitute(earlier, symbol, &size));
        narrower.solved.push((symbol, size));
        Some(narrower)
    }

    /// The dimensions that have a range, with these lengths.
    pub(super) fn describe(&self, lengths: &[i64]) -> String {
        let ranged =
            (0..self.names.len()).filter(|&index| self.ranges[index][0] < self.ranges[index][1]);
        Vec::from_iter(ranged.map(|index| format!("{}={}", self.names[index], lengths[index])))
            .join(", ")
    }
}
