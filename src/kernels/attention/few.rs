//! Attention for a few queries, as when text is generated: threads share the keys, not the queries.

use std::ops::Range;

use super::{Attention, Operands};
use crate::kernels::dense::block::Matrix;
use crate::kernels::softmax::{exponentials, largest};
use crate::kernels::sweep::Input::InOutput;
use crate::kernels::threads::{steps, whole_lines};
use crate::kernels::vector::{MAX_LANES, Simd, dispatch, unroll};

/// The keys in a block, and the fewest in a segment.
const KEYS: usize = 128;
const MAX_SEGMENTS: usize = 16;
/// How many keys ahead to prefetch.
const KEYS_AHEAD: usize = 16;

/// A record holds one query's weighted total over one segment, then its largest score and its sum.
fn record_len(attention: &Attention) -> usize {
    whole_lines(attention.width + 2)
}

fn segments(attention: &Attention) -> usize {
    attention.keys.div_ceil(KEYS).min(MAX_SEGMENTS)
}

pub(super) fn scratch_len(attention: &Attention) -> usize {
    attention.matrices * attention.queries * segments(attention) * record_len(attention)
}

pub(super) fn run(
    attention: &Attention,
    operands: &Operands<'_>,
    result: &mut [f32],
    scratch: &mut [f32],
) {
    let &Attention {
        queries,
        width,
        abreast,
        ..
    } = attention;
    let (isa, record, segments) = (
        attention.target.isa,
        record_len(attention),
        segments(attention),
    );
    let span = attention
        .keys
        .div_ceil(segments)
        .next_multiple_of(MAX_LANES);
    // Matrices that share their keys take each segment in turn, while it is in the cache.
    let group = Some(operands.keys.repeats())
        .filter(|&group| attention.matrices.is_multiple_of(group))
        .unwrap_or(1);
    let tasks = scratch[..scratch_len(attention)].chunks_mut(group * queries * record);
    attention
        .busy_threads()
        .each(tasks.enumerate(), |(task, records)| {
            for (index, record) in records.chunks_mut(record).enumerate() {
                let (matrix, query) = (task / segments * group + index / queries, index % queries);
                let (visible, start) = (
                    attention.visible(operands.band, matrix, query),
                    task % segments * span,
                );
                let keys = visible.start.max(start)..visible.end.min(start + span);
                dispatch!(isa, s => attend(s, attention, operands, [matrix, query], keys, index == 0, record));
            }
        });
    for (index, row) in result.chunks_mut(width).enumerate() {
        let (matrix, query) = (
            index / (abreast * queries) * abreast + index % abreast,
            index / abreast % queries,
        );
        let record = |segment: usize| {
            let task = matrix / group * segments + segment;
            &scratch[((task * group + matrix % group) * queries + query) * record..][..record]
        };
        let shift = (0..segments)
            .map(|segment| record(segment)[width])
            .fold(f32::MIN, f32::max);
        let mut sum = 0.0;
        row.fill(0.0);
        for record in (0..segments).map(record) {
            let rescale = (record[width] - shift).exp();
            sum += rescale * record[width + 1];
            isa.zip(row, InOutput, record, move |total, part| {
                total + rescale * part
            });
        }
        let is_kept = !attention.is_blank(sum);
        isa.map(
            row,
            InOutput,
            move |total| if is_kept { total / sum } else { 0.0 },
        );
    }
}

#[inline(always)]
fn attend<S: Simd>(
    s: S,
    attention: &Attention,
    operands: &Operands<'_>,
    [matrix, query]: [usize; 2],
    keys: Range<usize>,
    is_cold: bool,
    record: &mut [f32],
) {
    let vector = &operands.queries.matrix(matrix).from(query, 0).data[..attention.depth];
    let (all_keys, values) = (operands.keys.matrix(matrix), operands.values.matrix(matrix));
    let (totals, rest) = record.split_at_mut(attention.width);
    let (mut top, mut sum, mut scores) = (f32::MIN, 0.0, [0.0; KEYS]);
    totals.fill(0.0);
    for block in steps(keys, KEYS) {
        let scores = &mut scores[..block.len()];
        for (index, to) in scores.chunks_mut(S::LANES).enumerate() {
            let first = block.start + index * S::LANES;
            let keys = all_keys.from(first, 0);
            if is_cold {
                for key in first..first + to.len() {
                    prefetch_row(s, all_keys, key + KEYS_AHEAD, attention.depth);
                    prefetch_row(s, values, key, attention.width);
                }
            }
            s.store(to, attention.score(s, products(s, vector, keys, to.len())));
        }
        if let Some(bias) = operands.bias {
            let row = bias.matrix(matrix).from(query, block.start);
            scores
                .iter_mut()
                .enumerate()
                .for_each(|(key, score)| *score += row.data[key * row.column_stride]);
        }
        let raised = top.max(largest(s, scores));
        let rescale = (top - raised).exp();
        (top, sum) = (
            raised,
            sum * rescale + exponentials::<S, true>(s, scores, raised),
        );
        weigh(s, scores, values.from(block.start, 0), rescale, totals);
    }
    rest[..2].copy_from_slice(&[top, sum]);
}

#[inline(always)]
fn prefetch_row<S: Simd>(s: S, matrix: Matrix<'_>, row: usize, len: usize) {
    for at in (0..len).step_by(MAX_LANES) {
        s.prefetch(
            matrix
                .data
                .as_ptr()
                .wrapping_add(row * matrix.row_stride + at),
        );
    }
}

/// The products of `query` with the first `count` rows of `keys`, a lane each.
#[inline(always)]
fn products<S: Simd>(s: S, query: &[f32], keys: Matrix<'_>, count: usize) -> S::Vector {
    keys.assert_covers(count, query.len());
    let mut sums = [s.zero(); MAX_LANES];
    for (index, factors) in query.chunks(S::LANES).enumerate() {
        let (mask, factors) = (s.first(factors.len()), s.load(factors));
        for (key, sum) in sums[..S::LANES].iter_mut().enumerate() {
            let from = keys
                .data
                .as_ptr()
                .wrapping_add(key.min(count - 1) * keys.row_stride + index * S::LANES);
            // SAFETY: the row is below `count`, and the mask ends with the query's length; both
            // were asserted to lie in `keys`, whose columns are adjacent.
            *sum = s.mul_add(factors, unsafe { s.read_masked(from, mask) }, *sum);
        }
    }
    s.sums(sums)
}

/// `totals = totals * rescale + shares × values`.
#[inline(always)]
fn weigh<S: Simd>(s: S, shares: &[f32], values: Matrix<'_>, rescale: f32, totals: &mut [f32]) {
    const VECTORS: usize = 4;
    values.assert_covers(shares.len(), totals.len());
    for (index, totals) in totals.chunks_mut(VECTORS * S::LANES).enumerate() {
        let (mut sums, mut masks, len) = ([s.zero(); VECTORS], [s.first(0); VECTORS], totals.len());
        unroll!(i in 0..VECTORS => {
            masks[i] = s.first(len.saturating_sub(i * S::LANES));
            sums[i] = s.mul(s.load(&totals[len.min(i * S::LANES)..]), s.splat(rescale));
        });
        for (key, &share) in shares.iter().enumerate() {
            let row = values
                .data
                .as_ptr()
                .wrapping_add(key * values.row_stride + index * VECTORS * S::LANES);
            unroll!(i in 0..VECTORS => {
                // SAFETY: the masks end with `totals`, and that many adjacent columns of each of
                // these rows were asserted to lie in `values`.
                let value = unsafe { s.read_masked(row.wrapping_add(i * S::LANES), masks[i]) };
                sums[i] = s.mul_add(s.splat(share), value, sums[i]);
            });
        }
        unroll!(i in 0..VECTORS => { s.store(&mut totals[len.min(i * S::LANES)..], sums[i]); });
    }
}
