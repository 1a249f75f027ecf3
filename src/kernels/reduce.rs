//! Reducing one group of adjacent axes.

use std::ops::Range;

use super::sweep::BLOCK;
use super::sweep::Input::InOutput;
use super::threads::Target;
use super::vector::dispatch;
use super::walk::Around;
use super::wide::Wide;
use crate::formula::Fold;
use crate::tensor::ElementType::{self, Bool};

pub(crate) struct Reduce {
    pub target: Target,
    pub kind: Fold,
    pub around: Around,
}

fn larger(a: f32, b: f32) -> f32 {
    if (a > b) | a.is_nan() { a } else { b }
}

fn smaller(a: f32, b: f32) -> f32 {
    if (a < b) | a.is_nan() { a } else { b }
}

impl Reduce {
    /// The result for no elements.
    fn identity(&self) -> f32 {
        match self.kind {
            Fold::Max => f32::NEG_INFINITY,
            Fold::Min => f32::INFINITY,
            Fold::Product => 1.0,
            _ => 0.0,
        }
    }

    fn of_row(&self, a: &[f32], b: &[f32]) -> f32 {
        match self.kind {
            Fold::Sum | Fold::Mean => self.target.isa.total(a),
            Fold::Dot => self.target.isa.dot(a, b, [0.0; 2]),
            Fold::Max => a.iter().copied().fold(self.identity(), larger),
            Fold::Min => a.iter().copied().fold(self.identity(), smaller),
            Fold::Product => a.iter().product(),
        }
    }

    fn absorb(&self, results: &mut [f32], a: &[f32], b: &[f32]) {
        match self.kind {
            Fold::Sum | Fold::Mean => self.target.isa.zip(results, InOutput, a, |sum, a| sum + a),
            Fold::Max => self.target.isa.zip(results, InOutput, a, larger),
            Fold::Min => self.target.isa.zip(results, InOutput, a, smaller),
            Fold::Product => self
                .target
                .isa
                .zip(results, InOutput, a, |product, a| product * a),
            Fold::Dot => {
                dispatch!(self.target.isa, _simd => for ((sum, a), b) in results.iter_mut().zip(a).zip(b) {
                    *sum += a * b;
                })
            }
        }
    }

    /// Reduces up to [`BLOCK`] neighbouring columns, from `start` in each input.
    fn of_columns(&self, results: &mut [f32], start: usize, a: &[f32], b: &[f32]) {
        /// The rows that are summed apart from the rest, so that long sums stay accurate.
        const BAND: usize = 256;
        let (Around { length, inner, .. }, width) = (self.around, results.len());
        let absorb = |results: &mut [f32], rows: Range<usize>| {
            results.fill(self.identity());
            for at in rows.map(|row| start + row * inner) {
                self.absorb(results, &a[at..][..width], &b[at..][..width]);
            }
        };
        if length <= BAND || !matches!(self.kind, Fold::Sum | Fold::Mean | Fold::Dot) {
            return absorb(results, 0..length);
        }
        let band = &mut [0.0; BLOCK][..width];
        results.fill(0.0);
        for first in (0..length).step_by(BAND) {
            absorb(band, first..length.min(first + BAND));
            self.target
                .isa
                .zip(results, InOutput, band, |sum, band| sum + band);
        }
    }

    /// `b` counts only for [`Fold::Dot`].
    pub(crate) fn on_floats(&self, a: &[f32], b: &[f32], output: &mut [f32]) {
        let Around { length, inner, .. } = self.around;
        let unit = if inner == 1 { 1 } else { 64 };
        self.target.spread(output, unit, length, &|first, output| {
            let mut done = 0;
            while done < output.len() {
                let (lane, rest) = (first + done, &mut output[done..]);
                if inner == 1 {
                    let row = lane * length..(lane + 1) * length;
                    rest[0] = self.of_row(&a[row.clone()], &b[row]);
                    done += 1;
                } else {
                    let width = (inner - lane % inner).min(rest.len()).min(BLOCK);
                    self.of_columns(&mut rest[..width], self.around.index(lane, 0), a, b);
                    done += width;
                }
            }
            if self.kind == Fold::Mean {
                self.target
                    .isa
                    .map(output, InOutput, move |sum| sum / length as f32);
            }
        });
    }

    pub(crate) fn on_integers(&self, element: ElementType, input: &[u8], output: &mut [u8]) {
        // Stored as a float, the identity saturates to the type's own bound.
        let (element, identity) = match (element, self.kind) {
            (Bool, Fold::Max) => (Bool, 0.0),
            (element, _) => (element, self.identity().into()),
        };
        for lane in 0..self.around.outer * self.around.inner {
            let line = (0..self.around.length).map(|at| self.around.index(lane, at));
            let line = line.map(|index| i64::at(element, input, index));
            let result = line.reduce(match self.kind {
                Fold::Max => i64::max,
                Fold::Min => i64::min,
                Fold::Product => i64::wrapping_mul,
                _ => i64::wrapping_add,
            });
            match result {
                Some(result) => i64::write(element, output, lane, &[result]),
                None => f64::write(element, output, lane, &[identity]),
            }
        }
    }
}

/// The product of the other elements of each line. It never divides, since some may be zero.
pub(crate) fn products_of_others(around: Around, input: &[f32], output: &mut [f32]) {
    for lane in 0..around.outer * around.inner {
        let line = (0..around.length).map(|at| around.index(lane, at));
        let (mut before, mut after) = (1.0, 1.0);
        for index in line.clone() {
            output[index] = before;
            before *= input[index];
        }
        for index in line.rev() {
            output[index] *= after;
            after *= input[index];
        }
    }
}
