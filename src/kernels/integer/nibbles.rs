//! Floats times 4-bit weights, with each block of the floats rounded to bytes first.
//!
//! Weights are read as the file has them: a column at a time, two elements to a byte. For a few
//! rows, a vector holds part of a column. For more, it holds a row in each lane, so that the
//! weights need only be unpacked, and it is the small result that is transposed.

use std::ops::Range;

use super::rounded::{GROUP, Record};
use crate::kernels::dense::block::{Block, Cut, Grid, Matrix};
use crate::kernels::dense::panels::transpose_strip;
use crate::kernels::quantize::Numbers;
use crate::kernels::stored::Stored;
use crate::kernels::threads::{Crew, Target, steps, whole_lines};
use crate::kernels::vector::dot::{Bits, Dot, Integers, dispatch_dot};
use crate::kernels::vector::{MAX_LANES, Simd, unroll};

const FEW_ROWS: usize = 4;
/// Vectors of rows in a tile.
const STRIPS: usize = 3;
/// Bytes of weights in a cell, which stay in L2 when they are read from a file.
const CELL_BYTES: usize = 96 << 10;
/// The zero point where none is stored.
const MIDDLE: f32 = 8.0;

pub(crate) struct NibbleWeights<'a> {
    pub nibbles: Stored<'a>,
    /// An `f32` for each block of each column.
    pub scales: Stored<'a>,
    /// With how many there are for each column.
    pub zeros: Option<(Numbers<'a>, usize)>,
}

pub(crate) struct NibbleProduct {
    integers: Integers,
    rows: usize,
    depth: usize,
    blocks: usize,
    record: Record,
    /// A worker's floats for fetched nibbles, fetched scales, and what it works on.
    lengths: [usize; 3],
    grid: Grid,
    crew: Crew,
}

/// The weights of one cell.
struct Columns<'a> {
    first: usize,
    lanes: &'a [f32],
    scales: &'a [f32],
    zeros: Option<(Numbers<'a>, usize)>,
}

impl NibbleProduct {
    /// `block` is a multiple of 32.
    pub(crate) fn new(
        target: Target,
        integers: Integers,
        [rows, depth, columns]: [usize; 3],
        block: usize,
        fetches: bool,
    ) -> Self {
        let target = target.for_work(&[rows, depth, columns]);
        let (blocks, together) = (depth.div_ceil(block), block / GROUP);
        let record = Record {
            groups: blocks * together,
            together,
            copies: if rows <= FEW_ROWS { 4 } else { 1 },
        };
        let parts = (columns * record.groups * GROUP / 2)
            .div_ceil(CELL_BYTES)
            .max(2 * target.threads);
        let columns = Cut::new(columns, MAX_LANES, parts.next_multiple_of(target.threads));
        let grid = Grid {
            matrices: Cut::whole(1),
            rows: Cut::whole(rows),
            columns,
        };
        let fetched = if fetches { columns.longest() } else { 0 };
        let working = match rows <= FEW_ROWS {
            true => 2 * (record.groups + MAX_LANES),
            false => MAX_LANES * (10 * record.groups + 3 * MAX_LANES).max(record.len()),
        };
        let lengths = [4 * record.groups * fetched, blocks * fetched, working].map(whole_lines);
        Self {
            integers,
            rows,
            depth,
            blocks,
            record,
            lengths,
            grid,
            crew: Crew::new(target, grid.cells(), lengths.iter().sum()),
        }
    }

    fn rounded_len(&self) -> usize {
        self.record.len()
            * if self.rows <= FEW_ROWS {
                self.rows
            } else {
                self.rows.next_multiple_of(self.integers.lanes())
            }
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.rounded_len() + self.crew.scratch_len()
    }

    pub(crate) fn run(
        &self,
        left: &[f32],
        weights: &NibbleWeights<'_>,
        result: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (rounded, scratch) = scratch.split_at_mut(self.rounded_len());
        let (len, lanes) = (self.record.len(), self.integers.lanes());
        if self.rows <= FEW_ROWS {
            dispatch_dot!(self.integers, dot => self.round(dot, left, rounded));
        } else {
            self.crew.run(left.chunks(lanes * self.depth).zip(rounded.chunks_mut(lanes * len)), scratch, |(rows, strip), records| {
                dispatch_dot!(self.integers, dot => {
                    self.round(dot, rows, records);
                    transpose_strip(dot.floats(), Matrix::row_major(records, len), rows.len() / self.depth, strip, lanes);
                });
            });
        }
        let rounded = &*rounded;
        self.grid.for_each(self.crew, result, scratch, |place, mut cell, mut scratch| {
            let [nibbles, scales, working] = self.lengths.map(|len| scratch.split_off_mut(..len).unwrap_or_default());
            let bytes = |each: usize| place.columns.start * each..place.columns.end * each;
            let columns = Columns {
                first: place.columns.start,
                lanes: bytemuck::cast_slice(weights.nibbles.fetch(bytes(self.record.groups * GROUP / 2), nibbles)),
                scales: bytemuck::cast_slice(weights.scales.fetch(bytes(self.blocks * 4), scales)),
                zeros: weights.zeros,
            };
            match self.rows <= FEW_ROWS {
                true => dispatch_dot!(self.integers, dot => self.few(dot, rounded, &columns, &mut cell.block(0), working)),
                false => dispatch_dot!(self.integers, dot => self.many(dot, rounded, &columns, &mut cell.block(0), working)),
            }
        });
    }

    #[inline(always)]
    fn round<D: Dot>(&self, dot: D, rows: &[f32], records: &mut [f32]) {
        for (row, record) in rows
            .chunks(self.depth)
            .zip(records.chunks_mut(self.record.len()))
        {
            self.record.write(dot.floats(), row, record);
        }
    }

    /// Writes a column's scale and zero point for each of its groups.
    #[inline(always)]
    fn describe(
        &self,
        columns: &Columns<'_>,
        column: usize,
        scales: &mut [f32],
        zeros: &mut [f32],
    ) {
        scales[..self.blocks]
            .copy_from_slice(&columns.scales[column * self.blocks..][..self.blocks]);
        match columns.zeros {
            Some((numbers, pitch)) => {
                numbers.widen((columns.first + column) * pitch, &mut zeros[..self.blocks])
            }
            None => zeros[..self.blocks].fill(MIDDLE),
        }
        if self.record.together > 1 {
            for group in (0..self.record.groups).rev() {
                let block = group / self.record.together;
                (scales[group], zeros[group]) = (scales[block], zeros[block]);
            }
        }
    }

    #[inline(always)]
    fn few<D: Dot>(
        &self,
        dot: D,
        rounded: &[f32],
        columns: &Columns<'_>,
        block: &mut Block<'_>,
        working: &mut [f32],
    ) {
        let (s, groups) = (dot.floats(), self.record.groups);
        let is_plain = self.record.together == 1 && columns.zeros.is_none();
        let (scales, zeros) = working.split_at_mut(groups + MAX_LANES);
        for (row, record) in rounded.chunks(self.record.len()).enumerate() {
            for across in steps(0..block.columns(), D::Floats::LANES) {
                let mut sums = [s.zero(); MAX_LANES];
                for (sum, column) in sums.iter_mut().zip(across.clone()) {
                    let lanes = &columns.lanes[column * 4 * groups..][..4 * groups];
                    *sum = if is_plain {
                        column_sums(
                            dot,
                            record,
                            lanes,
                            &columns.scales[column * groups..][..groups],
                            None,
                        )
                    } else {
                        self.describe(columns, column, scales, zeros);
                        column_sums(
                            dot,
                            record,
                            lanes,
                            &scales[..groups],
                            Some(&zeros[..groups]),
                        )
                    };
                }
                s.store(&mut block.row(row)[across], s.sums(sums));
            }
        }
    }

    #[inline(always)]
    fn many<D: Dot>(
        &self,
        dot: D,
        rounded: &[f32],
        columns: &Columns<'_>,
        block: &mut Block<'_>,
        working: &mut [f32],
    ) {
        let (s, lanes, groups) = (dot.floats(), D::Floats::LANES, self.record.groups);
        // For each column: its even elements, its odd ones, its scales and its zero points.
        let (unpacked, sums) = working.split_at_mut(MAX_LANES * 10 * groups);
        let (sums, strip_len) = (
            &mut sums[..STRIPS * lanes * lanes],
            self.record.len() * lanes,
        );
        for across in steps(0..block.columns(), lanes) {
            for (index, to) in unpacked.chunks_mut(10 * groups).take(lanes).enumerate() {
                let column = (across.start + index).min(across.end - 1);
                let (evens, rest) = to.split_at_mut(4 * groups);
                let (odds, rest) = rest.split_at_mut(4 * groups);
                let (scales, zeros) = rest.split_at_mut(groups);
                self.describe(columns, column, scales, zeros);
                for (at, bytes) in (0..)
                    .step_by(lanes)
                    .zip(columns.lanes[column * 4 * groups..][..4 * groups].chunks(lanes))
                {
                    let [even, odd] = dot.nibbles(s.load(bytes));
                    s.store(&mut evens[at..], even);
                    s.store(&mut odds[at..], odd);
                }
            }
            for down in steps(0..self.rows, STRIPS * lanes) {
                let strips = &rounded[down.start / lanes * strip_len..];
                sums.fill(0.0);
                match down.len().div_ceil(lanes) {
                    1 => self.tiles::<D, 1>(dot, strips, unpacked, sums),
                    2 => self.tiles::<D, 2>(dot, strips, unpacked, sums),
                    _ => self.tiles::<D, STRIPS>(dot, strips, unpacked, sums),
                }
                for (rows, square) in steps(down, lanes).zip(sums.chunks(lanes * lanes)) {
                    store_transposed(s, square, rows, across.clone(), block);
                }
            }
        }
    }

    /// Adds to `sums`, which has a square for each strip with a vector for each column.
    #[inline(always)]
    fn tiles<D: Dot, const WIDTH: usize>(
        &self,
        dot: D,
        strips: &[f32],
        unpacked: &[f32],
        sums: &mut [f32],
    ) {
        const COLUMNS: usize = 4;
        let (s, lanes, groups) = (dot.floats(), D::Floats::LANES, self.record.groups);
        let ([evens, odds, scales, _], strip_len) =
            (self.record.parts(), self.record.len() * lanes);
        assert!(
            strips.len() >= WIDTH * strip_len
                && unpacked.len() >= lanes * 10 * groups
                && sums.len() >= WIDTH * lanes * lanes
        );
        let (strips, sums) = (strips.as_ptr(), sums.as_mut_ptr());
        for group in 0..groups {
            for first in (0..lanes).step_by(COLUMNS) {
                // SAFETY: each lane of a record is one of its `len`, each of a column one of its
                // `10 * groups`, and the assertion finds `WIDTH` strips and squares and `lanes` columns.
                unsafe {
                    let weights = unpacked.as_ptr().add(first * 10 * groups);
                    let mut partials = [[s.zero(); WIDTH]; COLUMNS];
                    for half in 0..2 {
                        for lane in 4 * group..4 * group + 4 {
                            let mut rows = [s.zero(); WIDTH];
                            unroll!(j in 0..WIDTH => { rows[j] = s.read(strips.add(j * strip_len + (half * evens + lane) * lanes)); });
                            unroll!(i in 0..COLUMNS => {
                                let nibbles = s.splat(*weights.add((10 * i + 4 * half) * groups + lane));
                                unroll!(j in 0..WIDTH => { partials[i][j] = dot.add_nibbles(partials[i][j], nibbles, rows[j]); });
                            });
                        }
                    }
                    unroll!(j in 0..WIDTH => {
                        let row_scales = strips.add(j * strip_len + (evens + odds + group) * lanes);
                        let (row_scales, row_sums) = (s.read(row_scales), s.read(row_scales.add(scales * lanes)));
                        unroll!(i in 0..COLUMNS => {
                            let (scale, to) = (weights.add((10 * i + 8) * groups + group), sums.add((j * lanes + first + i) * lanes));
                            let exact = s.mul_add(s.splat(*scale.add(groups)), row_sums, dot.total(partials[i][j]));
                            s.write(to, s.mul_add(exact, s.mul(row_scales, s.splat(*scale)), s.read(to)));
                        });
                    });
                }
            }
        }
    }
}

#[inline(always)]
fn store_transposed<S: Simd>(
    s: S,
    square: &[f32],
    rows: Range<usize>,
    columns: Range<usize>,
    block: &mut Block<'_>,
) {
    let mut vectors = [s.zero(); MAX_LANES];
    for (vector, lanes) in vectors.iter_mut().zip(square.chunks_exact(S::LANES)) {
        *vector = s.load(lanes);
    }
    s.transpose(&mut vectors);
    for (row, &vector) in rows.zip(&vectors) {
        s.store(&mut block.row(row)[columns.clone()], vector);
    }
}

/// Lanes that add up to the product of one row's record and one column.
#[inline(always)]
fn column_sums<D: Dot>(
    dot: D,
    record: &[f32],
    weights: &[f32],
    scales: &[f32],
    zeros: Option<&[f32]>,
) -> Bits<D> {
    /// Lanes ahead to fetch, which the processor does not do across pages.
    const AHEAD: usize = 512;
    let (s, lanes, part) = (dot.floats(), D::Floats::LANES, record.len() / 4);
    assert!(weights.len().next_multiple_of(lanes) <= part && 4 * scales.len() == weights.len());
    assert!(zeros.is_none_or(|zeros| zeros.len() == scales.len()));
    let mut sum = s.zero();
    s.prefetch(scales.as_ptr().wrapping_add(AHEAD / 4));
    macro_rules! add {
        ($at:expr, $bytes:expr, $groups:expr) => {
            // SAFETY: a whole vector from `$at` lies in each of the record's four parts, and the
            // masks end with the column's weights, or with their groups' scales and zero points.
            unsafe {
                let (row, from) = (record.as_ptr().add($at), weights.as_ptr().add($at));
                s.prefetch(from.wrapping_add(AHEAD));
                let [even, odd] = dot.nibbles(match $bytes {
                    Some(mask) => s.read_masked(from, mask),
                    None => s.read(from),
                });
                let partial = dot.add_nibbles(
                    dot.add_nibbles(s.zero(), even, s.read(row)),
                    odd,
                    s.read(row.add(part)),
                );
                let zero = match zeros {
                    Some(zeros) => fourfold(s, s.read_masked(zeros.as_ptr().add($at / 4), $groups)),
                    None => s.splat(MIDDLE),
                };
                let scale = s.mul(
                    fourfold(s, s.read_masked(scales.as_ptr().add($at / 4), $groups)),
                    s.read(row.add(2 * part)),
                );
                sum = s.mul_add(
                    s.mul_add(zero, s.read(row.add(3 * part)), dot.total(partial)),
                    scale,
                    sum,
                );
            }
        };
    }
    let (whole, rest, groups) = (
        weights.len() / lanes * lanes,
        weights.len() % lanes,
        s.first(lanes / 4),
    );
    for at in (0..whole).step_by(lanes) {
        add!(at, None, groups);
    }
    if rest > 0 {
        add!(whole, Some(s.first(rest)), s.first(rest / 4));
    }
    sum
}

/// Each of the first lanes four times over.
#[inline(always)]
fn fourfold<S: Simd>(s: S, lanes: S::Vector) -> S::Vector {
    let twofold = s.zip(lanes, lanes)[0];
    s.zip(twofold, twofold)[0]
}
