//! Letting some elements through: clamps with their bit masks, and dropout.

use super::sweep::{BLOCK, Input};
use super::threads::Target;
use super::vector::dispatch;
use crate::formula::{Bounds, Dropout, MASK_WORDS as WORDS};

// A mask covers a tile with `WORDS` words, where bit `k` of word `w` is set if element
// `k * WORDS + w` was clamped. Both kernels then work lane by lane, with no shuffles.

const TILE: usize = 32 * WORDS;

/// NaN stays NaN.
pub(crate) fn clamp(
    target: Target,
    Bounds { lo, hi }: Bounds,
    input: Input<'_, f32>,
    output: &mut [f32],
) {
    target.spread(output, 16, 1, &|first, output| {
        target
            .isa
            .map(output, input.part(first, output.len()), move |x| {
                let x = if x < lo { lo } else { x };
                if x > hi { hi } else { x }
            });
    });
}

/// Notes which elements of `input` are at or past a bound.
pub(crate) fn mark_clamped(
    target: Target,
    Bounds { lo, hi }: Bounds,
    input: &[f32],
    mask: &mut [u32],
) {
    target.each_row(mask, WORDS, 32, &|tile, output| {
        let tile = &input[tile * TILE..input.len().min((tile + 1) * TILE)];
        dispatch!(target.isa, _simd => {
            let clamped = |y: f32| 0u32.wrapping_sub(u32::from((y <= lo) | (y >= hi)));
            let ((rows, rest), mut words) = (tile.as_chunks::<WORDS>(), [0; WORDS]);
            let mut bit = 1u32;
            for row in rows {
                for lane in 0..WORDS {
                    words[lane] |= clamped(row[lane]) & bit;
                }
                bit <<= 1;
            }
            output.copy_from_slice(&words);
            for (word, &y) in output.iter_mut().zip(rest) {
                *word |= clamped(y) & bit;
            }
        });
    });
}

/// Zeroes the elements that `mask` marks.
pub(crate) fn clear_marked(
    target: Target,
    input: Input<'_, f32>,
    mask: &[u32],
    output: &mut [f32],
) {
    target.each_row(output, TILE, 1, &|tile, output| {
        input.load(output, tile * TILE);
        dispatch!(target.isa, s => clear_tile(s, &mask[tile * WORDS..][..WORDS], output));
    });
}

/// Written in vectors because, left to itself, the compiler would branch on each element.
#[inline(always)]
fn clear_tile<S: super::vector::Simd>(s: S, words: &[u32], output: &mut [f32]) {
    for (bit, row) in output.chunks_mut(WORDS).enumerate() {
        for (row, words) in row.chunks_mut(S::LANES).zip(words.chunks(S::LANES)) {
            let marked = s.has_bit(s.load(bytemuck::cast_slice(words)), bit as u32);
            s.store(row, s.select(marked, s.zero(), s.load(row)));
        }
    }
}

/// `round` is the training step and the part of the batch.
pub(crate) fn drop_out(
    target: Target,
    dropout: Dropout,
    round: [u64; 2],
    input: Input<'_, f32>,
    output: &mut [f32],
) {
    let key = round.into_iter().fold(mix(dropout.seed, dropout.node), mix);
    let threshold = (f64::from(dropout.ratio) * 2f64.powi(32)) as u32;
    let scale = 1.0 / (1.0 - dropout.ratio);
    target.each_row(output, BLOCK, 2, &|block, output| {
        input.load(output, block * BLOCK);
        let key = mix(key, block as u64);
        dispatch!(target.isa, _simd => for (at, x) in output.iter_mut().enumerate() {
            *x *= if draw(key, at as u32) < threshold { 0.0 } else { scale };
        });
    });
}

/// A new key from `key` and `counter`, by SplitMix64's finaliser.
fn mix(key: u64, counter: u64) -> u64 {
    let z = key.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// MurmurHash3's finaliser, which vector instructions can compute, with a key for each half.
#[inline(always)]
fn draw(key: u64, counter: u32) -> u32 {
    let z = counter.wrapping_mul(0x9e37_79b9).wrapping_add(key as u32);
    let z = (z ^ (z >> 16)).wrapping_mul(0x85eb_ca6b) ^ (key >> 32) as u32;
    let z = (z ^ (z >> 13)).wrapping_mul(0xc2b2_ae35);
    z ^ (z >> 16)
}
