//! The exact product of matrices of bytes, each less its zero points.
//!
//! The left operand is copied as unsigned bytes and the right packed as signed ones. With `K` for
//! the depth, `Σ(a − x)(b − y)` is then `Σab − x Σb − y (Σa − K x)`.

use std::ops::Range;

use crate::kernels::dense::block::{Block, Cut, Grid};
use crate::kernels::stored::Stored;
use crate::kernels::threads::{Crew, Target, steps, whole_lines};
use crate::kernels::vector::dot::{Dot, Integers, dispatch_dot};
use crate::kernels::vector::{MAX_LANES, Simd, unroll};
use crate::kernels::walk::Walk;

/// Vectors across a tile.
const STRIPS: usize = 3;
/// Bytes of a cell's packed columns. Those from a file are wider, for longer reads.
const PACKED_BYTES: [usize; 2] = [96 << 10, 384 << 10];

/// How far down the right operand to prefetch, since its rows are too far apart for the processor to.
const ROWS_AHEAD: usize = 12;

pub(crate) struct ByteOperands<'a> {
    pub left: &'a [u8],
    pub right: Stored<'a>,
    pub signed: [bool; 2],
    /// For each row of the left operand and column of the right, repeated if there are fewer.
    pub zeros: [&'a [u8]; 2],
    /// The operands' matrices for each of the result's.
    pub matrices: Walk<2>,
    /// By column, repeated likewise. With them the result is `f32`, and else `i32`.
    pub scales: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
}

pub(crate) struct ByteProduct {
    target: Target,
    integers: Integers,
    rows: usize,
    depth: usize,
    columns: usize,
    /// Rows of the left operand, in all its matrices.
    left_rows: usize,
    grid: Grid,
    crew: Crew,
}

/// What a cell keeps for each of its columns.
struct Columns<'a> {
    /// Strips a vector wide, with four consecutive bytes of a column in each lane.
    packed: &'a mut [f32],
    sums: &'a mut [i32],
    zeros: &'a mut [i32],
    scales: &'a mut [f32],
    bias: &'a mut [f32],
    /// Four rows of bytes as a file has them, and then interleaved.
    staging: &'a mut [f32],
    words: &'a mut [u32],
}

impl ByteProduct {
    /// `matrices` counts the left operand's and the result's.
    pub(crate) fn new(
        target: Target,
        integers: Integers,
        matrices: [usize; 2],
        [rows, depth, columns]: [usize; 3],
        fetches: bool,
    ) -> Self {
        let (target, tile) = (
            target.for_work(&[matrices[1], rows.max(16), depth, columns / 4]),
            STRIPS * integers.lanes(),
        );
        let widest = (PACKED_BYTES[usize::from(fetches)] / depth.max(1)).min(4096) / tile * tile;
        let parts = columns
            .div_ceil(widest.max(tile))
            .next_multiple_of(target.threads);
        let grid = Grid {
            matrices: Cut::each(matrices[1]),
            rows: Cut::whole(rows),
            columns: Cut::new(columns, tile, parts),
        };
        let crew = Crew::new(
            target,
            grid.cells(),
            (depth.div_ceil(4) + 6) * whole_lines(grid.columns.longest()),
        );
        Self {
            target,
            integers,
            rows,
            depth,
            columns,
            left_rows: matrices[0] * rows,
            grid,
            crew,
        }
    }

    /// Lanes in a copied row, which ends with its zero point and its sum less the zero points.
    fn pitch(&self) -> usize {
        self.depth.div_ceil(4) + 2
    }

    pub(crate) fn scratch_len(&self) -> usize {
        whole_lines(self.left_rows * self.pitch()) + self.crew.scratch_len()
    }

    pub(crate) fn run(&self, operands: &ByteOperands<'_>, result: &mut [f32], scratch: &mut [f32]) {
        let (left, scratch) = scratch.split_at_mut(whole_lines(self.left_rows * self.pitch()));
        let left = &mut left[..self.left_rows * self.pitch()];
        self.target.each_row(left, self.pitch(), 1, &|row, copy| {
            dispatch_dot!(self.integers, _dot => self.copy_row(operands, row, bytemuck::cast_slice_mut(copy)));
        });
        self.grid.for_each(self.crew, result, scratch, |place, mut cell, scratch| {
            let (width, mut sides) = (whole_lines(self.grid.columns.longest()), [0; 2]);
            operands.matrices.runs(place.matrices.start, 1, |_, offsets| sides = offsets.map(|offset| offset as usize));
            let (packed, mut rest) = scratch.split_at_mut(self.depth.div_ceil(4) * width);
            let [sums, zeros, scales, bias, staging, words] = [(); 6].map(|()| rest.split_off_mut(..width).unwrap_or_default());
            let mut columns = Columns { packed, sums: bytemuck::cast_slice_mut(sums), zeros: bytemuck::cast_slice_mut(zeros), scales, bias, staging, words: bytemuck::cast_slice_mut(words) };
            let (left, block) = (&left[sides[0] * self.rows * self.pitch()..], &mut cell.block(place.matrices.start));
            let is_small = dispatch_dot!(self.integers, dot => self.pack(dot, operands, sides[1], place.columns.clone(), &mut columns));
            match is_small {
                true => dispatch_dot!(self.integers, dot => self.multiply::<_, true>(dot, left, &columns, operands.scales.is_some(), block)),
                false => dispatch_dot!(self.integers, dot => self.multiply::<_, false>(dot, left, &columns, operands.scales.is_some(), block)),
            }
        });
    }

    #[inline(always)]
    fn copy_row(&self, operands: &ByteOperands<'_>, row: usize, copy: &mut [i32]) {
        let (flip, zeros) = (if operands.signed[0] { 0x80 } else { 0 }, operands.zeros[0]);
        let (lanes, ending) = copy.split_at_mut(self.pitch() - 2);
        let (mut sum, zero) = (0i32, i32::from(zeros[row % zeros.len()] ^ flip));
        for (to, &byte) in bytemuck::cast_slice_mut::<_, u8>(lanes)
            .iter_mut()
            .zip(&operands.left[row * self.depth..][..self.depth])
        {
            *to = byte ^ flip;
            sum = sum.wrapping_add((byte ^ flip).into());
        }
        ending.copy_from_slice(&[zero, sum.wrapping_sub(zero.wrapping_mul(self.depth as i32))]);
    }

    /// Tells whether every byte is from -64 to 64.
    #[inline(always)]
    fn pack<D: Dot>(
        &self,
        dot: D,
        operands: &ByteOperands<'_>,
        matrix: usize,
        range: Range<usize>,
        columns: &mut Columns<'_>,
    ) -> bool {
        let (s, lanes, quads) = (dot.floats(), D::Floats::LANES, self.depth.div_ceil(4));
        let (flip, width) = (
            if operands.signed[1] { 0 } else { 0x80 },
            range.len().next_multiple_of(lanes),
        );
        let (len, flips) = (range.len(), u32::from_ne_bytes([flip; 4]));
        columns.words[len..width].fill(0);
        for quad in 0..quads {
            // Rows past the depth repeat the last, and are then cleared.
            let present = (self.depth - 4 * quad).min(4);
            let (mut rooms, mut rows) = (columns.staging.chunks_mut(width / 4), [&[][..]; 4]);
            for (index, bytes) in rows.iter_mut().enumerate() {
                let start = (matrix * self.depth + 4 * quad + index.min(present - 1))
                    * self.columns
                    + range.start;
                *bytes = operands
                    .right
                    .fetch(start..start + len, rooms.next().unwrap_or_default());
                for at in (0..len + 63).step_by(64) {
                    s.prefetch(
                        bytes
                            .as_ptr()
                            .wrapping_add(ROWS_AHEAD * self.columns + at)
                            .cast(),
                    );
                }
            }
            let ([a, b, c, d], kept) = (rows, u32::MAX >> (32 - 8 * present));
            for ((((word, &a), &b), &c), &d) in columns.words.iter_mut().zip(a).zip(b).zip(c).zip(d)
            {
                *word =
                    ((u32::from(a) | u32::from(b) << 8 | u32::from(c) << 16 | u32::from(d) << 24)
                        ^ flips)
                        & kept;
            }
            for (strip, words) in columns.words[..width].chunks_exact(lanes).enumerate() {
                s.store(
                    &mut columns.packed[(strip * quads + quad) * lanes..][..lanes],
                    s.load(bytemuck::cast_slice(words)),
                );
            }
        }
        let bytes: &[u8] = bytemuck::cast_slice(&columns.packed[..quads * width]);
        let mut farthest = 0;
        for byte in bytes {
            farthest = byte.wrapping_add(64).max(farthest);
        }
        let ones = s.splat(f32::from_ne_bytes([(1 + D::BIAS) as u8; 4]));
        for strip in 0..width / lanes {
            let mut sums = s.zero();
            for vector in
                columns.packed[strip * quads * lanes..][..quads * lanes].chunks_exact(lanes)
            {
                sums = dot.add_bytes::<true>(sums, ones, s.load(vector));
            }
            s.store(
                bytemuck::cast_slice_mut(&mut columns.sums[strip * lanes..][..lanes]),
                sums,
            );
        }
        for (at, column) in range.enumerate() {
            let of =
                |values: Option<&[f32]>| values.map_or(0.0, |values| values[column % values.len()]);
            let zeros = operands.zeros[1];
            columns.zeros[at] =
                ((zeros[(matrix * self.columns + column) % zeros.len()] ^ flip) as i8).into();
            (columns.scales[at], columns.bias[at]) = (of(operands.scales), of(operands.bias));
        }
        farthest <= 128
    }

    #[inline(always)]
    fn multiply<D: Dot, const SMALL: bool>(
        &self,
        dot: D,
        left: &[f32],
        columns: &Columns<'_>,
        is_scaled: bool,
        block: &mut Block<'_>,
    ) {
        let (s, lanes, quads) = (dot.floats(), D::Floats::LANES, self.depth.div_ceil(4));
        // Without a single instruction for a product, fewer rows leave registers for the steps between.
        let height = if D::Floats::ROWS == 8 { 6 } else { 3 };
        for across in steps(0..block.columns(), STRIPS * lanes) {
            // A narrow tile repeats its last strip, and a short one its last row.
            let strip = |j: usize| (across.start / lanes + j).min((across.end - 1) / lanes);
            let strips: [&[f32]; STRIPS] = std::array::from_fn(|j| {
                &columns.packed[strip(j) * quads * lanes..][..quads * lanes]
            });
            for down in steps(0..block.rows(), height) {
                let rows: [&[f32]; 6] = std::array::from_fn(|i| {
                    &left[(down.start + i).min(down.end - 1) * self.pitch()..][..self.pitch()]
                });
                let mut sums = [[s.zero(); STRIPS]; 6];
                for quad in 0..quads {
                    let mut vectors = [s.zero(); STRIPS];
                    // SAFETY: each strip was just cut to `quads` vectors, and each row to more lanes.
                    unsafe {
                        unroll!(j in 0..STRIPS => { vectors[j] = s.read(strips[j].as_ptr().add(quad * lanes)); });
                        unroll!(i in 0..6 => { if i < height {
                            let bytes = s.splat(*rows[i].get_unchecked(quad));
                            unroll!(j in 0..STRIPS => { sums[i][j] = dot.add_bytes::<SMALL>(sums[i][j], bytes, vectors[j]); });
                        }});
                    }
                }
                let mut tile = [[0.0; STRIPS * MAX_LANES]; 6];
                unroll!(i in 0..6 => { unroll!(j in 0..STRIPS => { s.store(&mut tile[i][j * lanes..], sums[i][j]); }); });
                for ((row, products), copy) in down.zip(&tile).zip(rows) {
                    let (zero, sum) = (
                        copy[quads].to_bits() as i32 - D::BIAS,
                        copy[quads + 1].to_bits() as i32,
                    );
                    columns.finish(
                        across.start,
                        products,
                        [zero, sum],
                        is_scaled,
                        &mut block.row(row)[across.clone()],
                    );
                }
            }
        }
    }
}

impl Columns<'_> {
    #[inline(always)]
    fn finish(
        &self,
        first: usize,
        products: &[f32],
        [zero, sum]: [i32; 2],
        is_scaled: bool,
        output: &mut [f32],
    ) {
        let (len, range) = (output.len(), first..first + output.len());
        let (sums, zeros, products) = (
            &self.sums[range.clone()],
            &self.zeros[range.clone()],
            &products[..len],
        );
        let (scales, bias) = (&self.scales[range.clone()], &self.bias[range]);
        for at in 0..len {
            let exact = (products[at].to_bits() as i32)
                .wrapping_sub(zero.wrapping_mul(sums[at]))
                .wrapping_sub(zeros[at].wrapping_mul(sum));
            output[at] = if is_scaled {
                exact as f32 * scales[at] + bias[at]
            } else {
                f32::from_bits(exact as u32)
            };
        }
    }
}
