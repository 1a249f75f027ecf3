//! Batches of matrix products over operands with any strides.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ops::dense::block::{Block, Grid, Matrix};
use crate::ops::dense::panels::Panels;
use crate::ops::dense::product::{MAX_DEPTH, Passes, grid};
use crate::ops::dense::simd::{Simd, dispatch, unroll};
use crate::ops::dense::tasks::{Crew, Machine, even_step, steps};
use crate::ops::dense::tile::{Addend, Finish};

/// An axis of a product: its length, and its stride in the left and the right operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub len: usize,
    pub strides: [usize; 2],
}

/// The result is contiguous: batch axes, rows, columns.
#[derive(Clone, Debug)]
pub(super) struct Axes {
    pub batch: SmallVec<[Axis; 3]>,
    pub rows: Axis,
    pub inner: Axis,
    pub columns: Axis,
}

#[derive(Clone, Debug)]
pub(super) struct Product {
    axes: Axes,
    /// Whether the result is so thin that packing would cost more than plain dot products.
    dots: bool,
    passes: Passes,
    grid: Grid,
    crew: Crew,
}

impl Product {
    pub(super) fn new(machine: Machine, mut axes: Axes) -> Self {
        axes.batch.retain(|axis| axis.len != 1);
        // Matrices that share their right operand and lie end to end are one taller matrix.
        while let Some(&Axis {
            len,
            strides: [left, 0],
        }) = axes.batch.last()
        {
            if axes.rows.len == 1 {
                axes.rows.strides[0] = left;
            } else if left != axes.rows.len * axes.rows.strides[0] {
                break;
            }
            axes.rows.len *= len;
            axes.batch.pop();
        }
        let (rows, depth, columns) = (axes.rows.len, axes.inner.len, axes.columns.len);
        let matrices = axes.batch.iter().map(|axis| axis.len).product();
        // Reading an operand takes as long as several multiply-adds.
        let machine = machine.for_work(&[matrices, rows.max(4), depth, columns.max(4)]);
        let dots = rows.min(columns) <= 2 && axes.inner.strides == [1; 2];
        let transposed = axes.inner.strides[0] != 1 && axes.rows.strides[0] == 1;
        let passes = Passes {
            isa: machine.isa,
            depth,
            step: even_step(depth, MAX_DEPTH),
            transposed,
        };
        let grid = grid(machine, matrices, rows, columns, passes.step);
        let scratch = if dots {
            0
        } else {
            passes.scratch_len(grid.columns.longest())
        };
        Self {
            axes,
            dots,
            passes,
            grid,
            crew: Crew::new(machine, grid.cells(), scratch),
        }
    }

    pub(super) fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    pub(super) fn columns(&self) -> usize {
        self.axes.columns.len
    }

    pub(super) fn multiply_adds(&self) -> f64 {
        let Axes {
            batch,
            rows,
            inner,
            columns,
        } = &self.axes;
        batch
            .iter()
            .chain([rows, inner, columns])
            .map(|axis| axis.len as f64)
            .product()
    }

    /// `finish` has nothing by row but an addend, whose rows run through the whole batch.
    pub(super) fn run(
        &self,
        operands: [&[f32]; 2],
        finish: Finish<'_>,
        result: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Axes {
            batch,
            rows,
            inner,
            columns,
        } = &self.axes;
        debug_assert!(!matches!(finish.addend, Addend::Rows(_, stride) if stride != columns.len));
        self.grid.for_each(self.crew, result, scratch, |place, mut cell, scratch| {
            let matrix = place.matrices.start;
            let operand = |side: usize, down: &Axis, across: &Axis| {
                let (start, _) = batch.iter().rfold((0, matrix), |(start, rest), axis| {
                    (start + rest % axis.len * axis.strides[side], rest / axis.len)
                });
                let data = operands[side].get(start..).unwrap_or_default();
                Matrix { data, row_stride: down.strides[side], column_stride: across.strides[side] }
            };
            let left = operand(0, rows, inner).from(place.rows.start, 0);
            let right = operand(1, inner, columns).from(0, place.columns.start);
            let finish = finish.from(matrix * rows.len + place.rows.start, place.columns.start);
            let block = &mut cell.block(matrix);
            if self.dots {
                dispatch!(self.passes.isa, simd => dots(simd, [left, right], inner.len, block, &finish));
            } else {
                let mut pack = |pass: Range<usize>, panels: &mut Panels<'_>| panels.fill(0, pass.len(), right.from(pass.start, 0));
                self.passes.run(left, &mut pack, block, finish, scratch);
            }
        });
    }
}

/// For operands that are both contiguous along the inner axis.
#[inline(always)]
fn dots<S: Simd>(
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
