//! Attention, a block of queries and keys at a time, so that the scores are never held whole.
//!
//! Each query keeps a running maximum, sum and weighted total, which are rescaled when a later
//! block of keys raises the maximum.

mod few;
mod many;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::dense::block::Matrix;
use super::threads::Target;
use super::vector::{Simd, math};

/// Matrices at regular places in one tensor.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub first: Matrix<'a>,
    /// The length and stride of each digit of a matrix's number, outermost first.
    pub digits: &'a [(usize, usize)],
}

impl<'a> Stack<'a> {
    fn matrix(&self, number: usize) -> Matrix<'a> {
        let (start, _) = self
            .digits
            .iter()
            .rfold((0, number), |(start, rest), &(len, stride)| {
                (start + rest % len * stride, rest / len)
            });
        let data = self.first.data.get(start..).unwrap_or_default();
        Matrix { data, ..self.first }
    }

    /// How many consecutive matrices are the same one.
    fn repeats(&self) -> usize {
        let digits = self.digits.iter().rev();
        let repeating = digits.take_while(|&&(len, stride)| stride == 0 || len == 1);
        repeating.map(|&(len, _)| len).product()
    }
}

/// Which keys a query sees, by their distance from its own position.
#[derive(Clone, Copy)]
pub(crate) struct Band<'a> {
    /// The position among the keys of the first query, for equal runs of matrices.
    pub starts: &'a [i64],
    /// How many keys before its own it sees. It sees none after it.
    pub behind: usize,
}

impl Band<'_> {
    fn visible(self, start: usize, query: usize, keys: usize) -> Range<usize> {
        let own = (self.starts[start].max(0) as usize).saturating_add(query);
        own.saturating_sub(self.behind).min(keys)..own.saturating_add(1).min(keys)
    }

    /// A matrix for each start: zero where a query sees a key, and else minus infinity.
    pub(crate) fn write_mask(self, [queries, keys]: [usize; 2], mask: &mut [f32]) {
        for (index, row) in mask.chunks_mut(keys).enumerate() {
            row.fill(f32::NEG_INFINITY);
            row[self.visible(index / queries, index % queries, keys)].fill(0.0);
        }
    }
}

pub(crate) struct Operands<'a> {
    pub queries: Stack<'a>,
    pub keys: Stack<'a>,
    pub values: Stack<'a>,
    /// Added to the scores, with a row for each query.
    pub bias: Option<Stack<'a>>,
    pub band: Option<Band<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Attention {
    pub target: Target,
    pub matrices: usize,
    /// How many consecutive matrices of the result lie side by side, sharing its rows.
    pub abreast: usize,
    pub queries: usize,
    pub keys: usize,
    /// The length of a query or key, and of a value.
    pub depth: usize,
    pub width: usize,
    /// Whether the elements of each query, key and value are adjacent.
    pub contiguous: bool,
    pub scale: f32,
    /// Scores become `cap * tanh(score / cap)`, before the bias.
    pub cap: Option<f32>,
    /// Whether a query that sees nothing gives zeros, and not NaN.
    pub masked: bool,
    /// Whether one whose scores are not numbers does too.
    pub hides_nan: bool,
}

impl Attention {
    /// With so few queries, a lane for each would leave most of a vector idle.
    fn has_few_queries(&self) -> bool {
        self.queries <= 4 && self.contiguous
    }

    fn busy_threads(&self) -> Target {
        self.target.for_work(&[
            self.matrices,
            self.queries.max(8),
            self.keys,
            self.depth + self.width,
        ])
    }

    pub(crate) fn scratch_len(&self) -> usize {
        if self.has_few_queries() {
            few::scratch_len(self)
        } else {
            many::scratch_len(self)
        }
    }

    pub(crate) fn run(&self, operands: &Operands<'_>, result: &mut [f32], scratch: &mut [f32]) {
        if self.keys == 0 {
            result.fill(0.0);
        } else if self.has_few_queries() {
            few::run(self, operands, result, scratch);
        } else {
            many::run(self, operands, result, scratch);
        }
    }

    /// Whether a query whose shares have this sum gives zeros.
    #[inline(always)]
    fn is_blank(&self, sum: f32) -> bool {
        (self.masked && sum == 0.0) || (self.hides_nan && sum.is_nan())
    }

    /// The keys that a query sees.
    fn visible(&self, band: Option<Band<'_>>, matrix: usize, query: usize) -> Range<usize> {
        band.map_or(0..self.keys, |band| {
            band.visible(
                matrix / (self.matrices / band.starts.len()),
                query,
                self.keys,
            )
        })
    }

    #[inline(always)]
    fn score<S: Simd>(&self, s: S, product: S::Vector) -> S::Vector {
        match self.cap {
            None => s.mul(product, s.splat(self.scale)),
            Some(cap) => s.mul(
                s.splat(cap),
                math::tanh(s, s.mul(product, s.splat(self.scale / cap))),
            ),
        }
    }
}
