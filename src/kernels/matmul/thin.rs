//! Products with so few rows or columns that each operand is read once, where it lies.

use crate::kernels::dense::block::{Block, Matrix};
use crate::kernels::dense::product::Passes;
use crate::kernels::dense::tile::Finish;
use crate::kernels::threads::steps;
use crate::kernels::vector::{Simd, unroll};

/// The widest block for [`rows`], whose sums then stay in L1.
pub(super) const MAX_COLUMNS: usize = 2048;

/// For operands that are both contiguous along the inner axis.
#[inline(always)]
pub(super) fn dots<S: Simd>(
    simd: S,
    [left, right]: [Matrix<'_>; 2],
    depth: usize,
    block: &mut Block<'_>,
    finish: &Finish<'_>,
) {
    const TOGETHER: usize = 4;
    let whole = depth - depth % S::LANES;
    for columns in steps(0..block.columns(), TOGETHER) {
        let vectors: [&[f32]; TOGETHER] = std::array::from_fn(|i| {
            &right.from(0, (columns.start + i).min(columns.end - 1)).data[..depth]
        });
        for row in 0..block.rows() {
            let values = &left.from(row, 0).data[..depth];
            let mut sums = [simd.zero(); TOGETHER];
            for start in (0..whole).step_by(S::LANES) {
                let factor = simd.load(&values[start..start + S::LANES]);
                unroll!(i in 0..TOGETHER => {
                    let vector = simd.load(&vectors[i][start..start + S::LANES]);
                    sums[i] = simd.mul_add(factor, vector, sums[i]);
                });
            }
            let factor = simd.load(&values[whole..]);
            unroll!(i in 0..TOGETHER => {
                sums[i] = simd.mul_add(factor, simd.load(&vectors[i][whole..]), sums[i]);
            });
            for (column, sum) in columns.clone().zip(sums) {
                finish.element(simd.sum(sum), [row, column], &mut block.row(row)[column]);
            }
        }
    }
}

/// Adds up the right operand's rows, several at a time, so that memory is read in long runs.
#[inline(always)]
pub(super) fn rows<S: Simd>(
    s: S,
    [left, right]: [Matrix<'_>; 2],
    passes: Passes,
    block: &mut Block<'_>,
    finish: Finish<'_>,
    scratch: &mut [f32],
) {
    const TOGETHER: usize = 8;
    let (columns, pitch) = (block.columns(), block.columns().next_multiple_of(S::LANES));
    let scratch = &mut scratch[..block.rows() * pitch];
    right.assert_covers(passes.depth, columns);
    for pass in passes.ranges() {
        scratch.fill(0.0);
        for inner in steps(pass.clone(), TOGETHER) {
            let mut lines = [right.data.as_ptr(); TOGETHER];
            unroll!(i in 0..TOGETHER => { lines[i] = lines[i].wrapping_add((inner.start + i) * right.row_stride); });
            for (row, sums) in scratch.chunks_exact_mut(pitch).enumerate() {
                let mut factors = [s.zero(); TOGETHER];
                unroll!(i in 0..TOGETHER => {
                    if i < inner.len() {
                        factors[i] = s.splat(left.from(row, inner.start + i).data[0]);
                    }
                });
                for (index, to) in sums.chunks_exact_mut(S::LANES).enumerate() {
                    let (mut sum, at) = (s.load(to), index * S::LANES);
                    let mask = s.first(columns - at);
                    unroll!(i in 0..TOGETHER => {
                        if i < inner.len() {
                            let from = lines[i].wrapping_add(at);
                            s.prefetch(from.wrapping_add(TOGETHER * right.row_stride));
                            // SAFETY: the line is below the depth and the mask ends with the
                            // block's columns, which were asserted to lie in `right`.
                            sum = s.mul_add(factors[i], unsafe { s.read_masked(from, mask) }, sum);
                        }
                    });
                    s.store(to, sum);
                }
            }
        }
        let finish = finish.pass(pass.start == 0, pass.end == passes.depth);
        for (row, sums) in scratch.chunks_exact(pitch).enumerate() {
            finish.finish_row(s, row, sums, block.row(row));
        }
    }
}
