//! Batches of matrix products over operands with any strides.

mod slabs;
#[cfg(test)]
mod tests;
mod thin;

use std::ops::Range;

use smallvec::SmallVec;

use crate::kernels::dense::block::{Cut, Grid, Matrix};
use crate::kernels::dense::panels::Panels;
use crate::kernels::dense::product::{MAX_DEPTH, Passes, grid};
use crate::kernels::dense::tile::Finish;
use crate::kernels::threads::{Crew, Target, even_step};
use crate::kernels::vector::dispatch;
pub(crate) use slabs::Slabs;

/// An axis of a product: its length, and its stride in the left and the right operand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub len: usize,
    pub strides: [usize; 2],
}

/// The result is contiguous: batch axes, rows, columns.
#[derive(Clone, Debug)]
pub(crate) struct Axes {
    pub batch: SmallVec<[Axis; 10]>,
    pub rows: Axis,
    pub inner: Axis,
    pub columns: Axis,
}

/// How a block of the result is computed. A thin one is not worth packing an operand for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Tiles,
    /// Both operands are contiguous along the inner axis.
    Dots,
    /// The right operand's rows are contiguous, and the result is a weighted sum of them.
    Rows,
}

#[derive(Clone, Debug)]
pub(crate) struct Product {
    axes: Axes,
    method: Method,
    passes: Passes,
    grid: Grid,
    crew: Crew,
}

impl Product {
    pub(crate) fn new(target: Target, mut axes: Axes) -> Self {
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
        let (rows, columns) = (axes.rows.len, axes.columns.len);
        let method = if rows.min(columns) <= 2 && axes.inner.strides == [1; 2] {
            Method::Dots
        } else if rows <= 2 && axes.columns.strides[1] == 1 {
            Method::Rows
        } else {
            Method::Tiles
        };
        Self::by_method(target, axes, method)
    }

    fn by_method(target: Target, axes: Axes, method: Method) -> Self {
        let (rows, depth, columns) = (axes.rows.len, axes.inner.len, axes.columns.len);
        let matrices = axes.batch.iter().map(|axis| axis.len).product();
        // Reading an operand takes as long as several multiply-adds.
        let target = target.for_work(&[matrices, rows.max(4), depth, columns.max(4)]);
        let transposed = axes.inner.strides[0] != 1 && axes.rows.strides[0] == 1;
        let passes = Passes {
            isa: target.isa,
            depth,
            step: even_step(depth, MAX_DEPTH),
            transposed,
        };
        let mut grid = grid(target, matrices, rows, columns, passes.step);
        let scratch = match method {
            Method::Tiles => passes.scratch_len(grid.columns.longest()),
            Method::Dots => 0,
            Method::Rows => {
                let parts = columns
                    .div_ceil(thin::MAX_COLUMNS)
                    .next_multiple_of(target.threads.div_ceil(matrices.max(1)));
                grid.columns = Cut::new(columns, target.isa.lanes(), parts);
                rows * grid.columns.longest()
            }
        };
        Self {
            axes,
            method,
            passes,
            grid,
            crew: Crew::new(target, grid.cells(), scratch),
        }
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    fn columns(&self) -> usize {
        self.axes.columns.len
    }

    /// `finish` has nothing by row but an addend, whose rows run through the whole batch.
    pub(crate) fn run(
        &self,
        operands: [&[f32]; 2],
        finish: Finish<'_>,
        result: &mut [f32],
        scratch: &mut [f32],
    ) {
        self.run_within(operands, finish, (result, self.columns(), 0), scratch);
    }

    /// [`run`](Self::run) for a result with rows of some stride, from some column on.
    fn run_within(
        &self,
        operands: [&[f32]; 2],
        finish: Finish<'_>,
        result: (&mut [f32], usize, usize),
        scratch: &mut [f32],
    ) {
        let Axes {
            batch,
            rows,
            inner,
            columns,
        } = &self.axes;
        self.grid.for_each_within(self.crew, result, scratch, |place, mut cell, scratch| {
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
            let (isa, depth) = (self.passes.isa, inner.len);
            match self.method {
                Method::Dots => dispatch!(isa, s => thin::dots(s, [left, right], depth, block, &finish)),
                Method::Rows => dispatch!(isa, s => thin::rows(s, [left, right], self.passes, block, finish, scratch)),
                Method::Tiles => {
                    let mut pack = |pass: Range<usize>, panels: &mut Panels<'_>| panels.fill(0, pass.len(), right.from(pass.start, 0));
                    self.passes.run(left, &mut pack, block, finish, scratch);
                }
            }
        });
    }
}
