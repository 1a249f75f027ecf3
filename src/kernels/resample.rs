//! Tables of where a resized or padded axis takes its values from, and applying them.

use super::sweep::Input::InOutput;
use super::threads::Target;
use super::walk::Around;
use crate::formula::{Border, Coordinates, Filter, Rounding};

/// Kept as it was stated, so that a position which falls on an element is not rounded off it.
#[derive(Clone, Copy)]
pub(crate) enum Scale {
    Factor(f32),
    Ratio { to: usize, from: usize },
}

impl Scale {
    fn undo(self, at: f64) -> f64 {
        match self {
            // Rounded as the factor was, so that 3 / 0.6 is 5.
            Self::Factor(factor) => (at as f32 / factor).into(),
            Self::Ratio { to, from } => at * from as f64 / to as f64,
        }
    }
}

/// How one axis changes.
pub(crate) struct Change {
    pub from: usize,
    pub to: usize,
    pub scale: Scale,
    pub coordinates: Coordinates,
}

impl Change {
    /// Where output position `at` falls in the input.
    fn source(&self, at: usize) -> f64 {
        let (at, from, to) = (at as f64, self.from as f64, self.to as f64);
        let centred = self.scale.undo(at + 0.5) - 0.5;
        match self.coordinates {
            Coordinates::AlignCorners | Coordinates::PytorchHalfPixel if self.to == 1 => 0.0,
            Coordinates::AlignCorners => at * (from - 1.0) / (to - 1.0),
            Coordinates::Asymmetric => self.scale.undo(at),
            Coordinates::TensorflowNearest => self.scale.undo(at + 0.5),
            Coordinates::HalfPixelSymmetric => centred + (from - self.scale.undo(to)) / 2.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centred,
        }
    }

    fn last(&self) -> i64 {
        (self.from as i64 - 1).max(0)
    }

    pub(crate) fn nearest(&self, rounding: Rounding, sources: &mut [i64]) {
        for (at, source) in sources.iter_mut().enumerate() {
            let place = self.source(at);
            let rounded = match rounding {
                Rounding::Down => place.floor(),
                Rounding::Up => place.ceil(),
                Rounding::HalfUp => (place + 0.5).floor(),
                Rounding::HalfDown => (place - 0.5).ceil(),
            };
            *source = (rounded as i64).clamp(0, self.last());
        }
    }

    /// A row of [`Filter::taps`] sources and weights for each output position.
    pub(crate) fn neighbours(&self, filter: &Filter, sources: &mut [i64], weights: &mut [f32]) {
        let rows = sources
            .chunks_mut(filter.taps())
            .zip(weights.chunks_mut(filter.taps()));
        for (at, (sources, weights)) in rows.enumerate() {
            let place = self.source(at);
            let first = (place - filter.reach()).floor() as i64 + 1;
            let weight =
                |from: i64| match filter.excludes_outside && !(0..=self.last()).contains(&from) {
                    true => 0.0,
                    false => weigh(filter, (from as f64 - place).abs() / filter.width),
                };
            let sum: f64 = (first..).take(sources.len()).map(weight).sum();
            for ((source, share), from) in sources.iter_mut().zip(weights).zip(first..) {
                (*source, *share) = (from.clamp(0, self.last()), (weight(from) / sum) as f32);
            }
        }
    }
}

fn weigh(filter: &Filter, d: f64) -> f64 {
    match (filter.cubic.map(f64::from), d) {
        (None, ..1.0) => 1.0 - d,
        (Some(a), ..1.0) => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        (Some(a), ..2.0) => a * (((d - 5.0) * d + 8.0) * d - 4.0),
        _ => 0.0,
    }
}

/// The source of each position of an axis of `length` that is padded with `front` before it.
pub(crate) fn extend(border: Border, front: i64, length: i64, sources: &mut [i64]) {
    let last = length - 1;
    for (source, at) in sources.iter_mut().zip(-front..) {
        *source = match border {
            Border::Wrap => at.rem_euclid(length),
            Border::Reflect if last > 0 => last - (at.rem_euclid(2 * last) - last).abs(),
            _ => at.clamp(0, last),
        };
    }
}

/// A sparse matrix with `taps` entries in each row.
pub(crate) struct Neighbours<'a> {
    pub sources: &'a [i64],
    pub weights: &'a [f32],
    pub taps: usize,
    pub transposed: bool,
}

/// Applies `matrix` along the axis of `input` that `around` describes, whose new length is `to`.
pub(crate) fn resample(
    target: Target,
    matrix: &Neighbours<'_>,
    around: Around,
    to: usize,
    input: &[f32],
    output: &mut [f32],
) {
    let Around { length, inner, .. } = around;
    target.each_row(output, to * inner, 2, &|group, output| {
        let input = &input[group * length * inner..][..length * inner];
        output.fill(0.0);
        let rows = matrix
            .sources
            .chunks(matrix.taps)
            .zip(matrix.weights.chunks(matrix.taps));
        for (row, (sources, weights)) in rows.enumerate() {
            // A neighbour of no weight must not bring its infinity along.
            for (&source, &weight) in sources
                .iter()
                .zip(weights)
                .filter(|(_, weight)| **weight != 0.0)
            {
                let (to, from) = if matrix.transposed {
                    (source as usize, row)
                } else {
                    (row, source as usize)
                };
                if inner == 1 {
                    output[to] += weight * input[from];
                } else {
                    let (sums, line) = (&mut output[to * inner..][..inner], &input[from * inner..]);
                    target
                        .isa
                        .zip(sums, InOutput, line, move |sum, x| sum + weight * x);
                }
            }
        }
    });
}
