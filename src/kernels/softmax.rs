//! Softmax, its logarithm and their gradients, a row at a time.

use super::sweep::Input::{self, Apart, InOutput};
use super::sweep::{BLOCK, by_vector};
use super::threads::Target;
use super::vector::{Simd, dispatch, math};

/// The largest of `row`; any element if there is a NaN.
#[inline(always)]
pub(super) fn largest<S: Simd>(s: S, row: &[f32]) -> f32 {
    let lowest = s.splat(f32::NEG_INFINITY);
    let (vectors, mut best) = (row.chunks_exact(S::LANES), lowest);
    let rest = vectors.remainder();
    for vector in vectors {
        best = s.max(best, s.load(vector));
    }
    s.largest(s.max(best, s.select(s.first(rest.len()), s.load(rest), lowest)))
}

/// The sum of `exp(x - shift)`, each of which replaces its `x` if `STORES`.
#[inline(always)]
pub(super) fn exponentials<S: Simd, const STORES: bool>(s: S, row: &mut [f32], shift: f32) -> f32 {
    let (mut sum, shift) = (s.zero(), s.splat(shift));
    for vector in row.chunks_mut(S::LANES) {
        let power = math::exp(s, s.sub(s.load(vector), shift));
        sum = s.add(sum, s.select(s.first(vector.len()), power, s.zero()));
        if STORES {
            s.store(vector, power);
        }
    }
    s.sum(sum)
}

/// A row that is all minus infinity gives zeros if `masked`, and else NaN.
pub(crate) fn softmax(
    target: Target,
    length: usize,
    masked: bool,
    input: Input<'_, f32>,
    output: &mut [f32],
) {
    target.each_row(output, length, 4, &|index, row| {
        input.load(row, index * length);
        if masked && row.iter().all(|&x| x == f32::NEG_INFINITY) {
            return row.fill(0.0);
        }
        let share =
            1.0 / dispatch!(target.isa, s => exponentials::<_, true>(s, row, largest(s, row)));
        target.isa.map(row, InOutput, move |power| power * share);
    });
}

/// Leaves the largest element's term, which is one, out of the sum, so that a probability close to
/// one keeps an accurate logarithm.
pub(crate) fn log_softmax(
    target: Target,
    length: usize,
    input: Input<'_, f32>,
    output: &mut [f32],
) {
    target.each_row(output, length, 4, &|index, row| {
        input.load(row, index * length);
        let top = dispatch!(target.isa, s => largest(s, row));
        let at = row.iter().position(|&x| x == top).unwrap_or(0);
        let own = std::mem::replace(&mut row[at], f32::NEG_INFINITY);
        let logarithm = dispatch!(target.isa, s => exponentials::<_, false>(s, row, top)).ln_1p();
        row[at] = own;
        target.isa.map(row, InOutput, move |x| x - top - logarithm);
    });
}

/// From the seed and the forward output.
pub(crate) fn gradient(
    target: Target,
    length: usize,
    logarithm: bool,
    seed: Input<'_, f32>,
    outputs: &[f32],
    gradient: &mut [f32],
) {
    let isa = target.isa;
    target.each_row(gradient, length, 2, &|index, row| {
        seed.load(row, index * length);
        let y = &outputs[index * length..][..length];
        if !logarithm {
            let level = isa.dot(row, y, [0.0; 2]);
            return isa.zip(row, InOutput, y, move |seed, y| y * (seed - level));
        }
        let sum = isa.total(row);
        for (row, y) in row.chunks_mut(BLOCK).zip(y.chunks(BLOCK)) {
            let shares = &mut [0.0; BLOCK][..y.len()];
            by_vector!(isa, shares, Apart(y), |s, y| math::exp(s, y));
            isa.zip(row, InOutput, shares, move |seed, share| seed - share * sum);
        }
    });
}
