//! The right operand of a product, copied into the order in which tiles read it.

use super::block::Matrix;
use crate::kernels::threads::whole_lines;
use crate::kernels::vector::{Isa, MAX_LANES, Simd, dispatch};

/// A matrix of `depth` rows, stored as strips one vector wide. Spare lanes of the last strip
/// may hold anything.
pub(crate) struct Panels<'a> {
    pub(super) isa: Isa,
    pub(super) data: &'a mut [f32],
    pub(super) depth: usize,
    pub(super) columns: usize,
    /// Floats from one strip to the next.
    pub(super) pitch: usize,
}

/// An odd number of cache lines, so that strips fall into different cache sets.
fn pitch(lanes: usize, depth: usize) -> usize {
    whole_lines(depth * lanes) | MAX_LANES
}

impl<'a> Panels<'a> {
    /// Floats that hold panels of up to this size.
    pub(crate) fn len(isa: Isa, depth: usize, columns: usize) -> usize {
        columns.div_ceil(isa.lanes()) * pitch(isa.lanes(), depth)
    }

    pub(crate) fn new(isa: Isa, scratch: &'a mut [f32], depth: usize, columns: usize) -> Self {
        let data = &mut scratch[..Self::len(isa, depth, columns)];
        Self {
            isa,
            data,
            depth,
            columns,
            pitch: pitch(isa.lanes(), depth),
        }
    }

    /// Each strip: `depth` vectors and some padding.
    pub(crate) fn strips(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.data.chunks_exact_mut(self.pitch)
    }

    /// Copies `count` rows of `source` to row `first` and those after it.
    pub(crate) fn fill(&mut self, first: usize, count: usize, source: Matrix<'_>) {
        assert!(first + count <= self.depth);
        source.assert_covers(count, self.columns);
        if count == 0 || self.columns == 0 {
        } else if source.column_stride == 1 {
            dispatch!(self.isa, simd => self.copy(simd, first, count, source));
        } else if source.row_stride == 1 {
            dispatch!(self.isa, simd => self.transpose(simd, first, count, source));
        } else {
            let lanes = self.isa.lanes();
            for column in 0..self.columns.next_multiple_of(lanes) {
                let to = &mut self.data[column / lanes * self.pitch + column % lanes..];
                let from = source.from(0, column.min(self.columns - 1));
                for row in 0..count {
                    to[(first + row) * lanes] = from.data[row * from.row_stride];
                }
            }
        }
    }

    /// Multiplies each row by its factor.
    pub(crate) fn scale_rows(&mut self, factors: &[f32]) {
        dispatch!(self.isa, simd => self.scale(simd, factors));
    }

    #[inline(always)]
    fn scale<S: Simd>(&mut self, simd: S, factors: &[f32]) {
        for strip in self.strips() {
            for (row, &factor) in strip.chunks_exact_mut(S::LANES).zip(factors) {
                simd.store(row, simd.mul(simd.load(row), simd.splat(factor)));
            }
        }
    }

    #[inline(always)]
    fn copy<S: Simd>(&mut self, simd: S, first: usize, count: usize, source: Matrix<'_>) {
        // Rows are too short and far apart for the processor to fetch ahead by itself.
        const ROWS_AHEAD: usize = 8;
        let (whole, rest, pitch) = (self.columns / S::LANES, self.columns % S::LANES, self.pitch);
        let (panels, tail) = (self.data.as_mut_ptr(), simd.first(rest));
        for row in 0..count {
            // SAFETY: `fill` checked the source's extent and that these rows are in every strip.
            unsafe {
                let from = source.data.as_ptr().add(row * source.row_stride);
                let to = panels.add((first + row) * S::LANES);
                for strip in 0..whole {
                    let from = from.add(strip * S::LANES);
                    simd.prefetch(from.wrapping_add(ROWS_AHEAD * source.row_stride));
                    simd.write(to.add(strip * pitch), simd.read(from));
                }
                if rest > 0 {
                    let last = simd.read_masked(from.add(whole * S::LANES), tail);
                    simd.write(to.add(whole * pitch), last);
                }
            }
        }
    }

    #[inline(always)]
    fn transpose<S: Simd>(&mut self, simd: S, first: usize, count: usize, source: Matrix<'_>) {
        let columns = self.columns;
        for (index, strip) in self.strips().enumerate() {
            let column = index * S::LANES;
            let to = &mut strip[first * S::LANES..][..count * S::LANES];
            let from = source.from(0, column).transposed();
            transpose_strip(simd, from, S::LANES.min(columns - column), to, S::LANES);
        }
    }
}

/// Writes column `i` of `from`, which has `rows` contiguous rows and at most `LANES`, as a vector
/// at `to[i * step]`, for as long as `to` lasts. Spare lanes repeat the last row.
#[inline(always)]
pub(crate) fn transpose_strip<S: Simd>(
    simd: S,
    from: Matrix<'_>,
    rows: usize,
    to: &mut [f32],
    step: usize,
) {
    let count = (to.len() + step - S::LANES) / step;
    assert!(rows > 0 && from.column_stride == 1);
    from.assert_covers(rows, count);
    let (source, target) = (from.data.as_ptr(), to.as_mut_ptr());
    let mut square = [simd.zero(); MAX_LANES];
    let (whole, rest) = (count - count % S::LANES, count % S::LANES);
    // SAFETY: reads stay in the `rows` by `count` elements checked above, and `count` is the
    // number of vectors that fit in `to`.
    unsafe {
        for column in (0..whole).step_by(S::LANES) {
            for (row, vector) in square[..S::LANES].iter_mut().enumerate() {
                *vector = simd.read(source.add(row.min(rows - 1) * from.row_stride + column));
            }
            simd.transpose(&mut square);
            for (i, &vector) in square[..S::LANES].iter().enumerate() {
                simd.write(target.add((column + i) * step), vector);
            }
        }
        if rest > 0 {
            let (mut square, tail) = ([simd.zero(); MAX_LANES], simd.first(rest));
            for (row, vector) in square[..S::LANES].iter_mut().enumerate() {
                *vector = simd.read_masked(
                    source.add(row.min(rows - 1) * from.row_stride + whole),
                    tail,
                );
            }
            simd.transpose(&mut square);
            for (i, &vector) in square[..S::LANES].iter().enumerate() {
                if i < rest {
                    simd.write(target.add((whole + i) * step), vector);
                }
            }
        }
    }
}
