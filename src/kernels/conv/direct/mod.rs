//! Any convolution, as products of the weights with blocks of the patch matrix.

mod input;
mod weights;

use std::ops::Range;

use super::plan::Plan;
use super::shape::{Epilogue, Shape};
use crate::kernels::dense::block::{Block, Grid, Matrix};
use crate::kernels::dense::panels::Panels;
use crate::kernels::dense::patches::gather;
use crate::kernels::dense::product::{MAX_DEPTH, Passes, grid};
use crate::kernels::threads::{Crew, Target, even_step};
use crate::kernels::vector::Isa;

pub(super) use input::InputGradient;
pub(super) use weights::WeightGradient;

/// Channels whose rows of the patch matrix make one block.
fn channels_per_block(shape: &Shape) -> usize {
    even_step(shape.inputs, MAX_DEPTH / shape.window.taps())
}

/// Computes any block of the forward pass.
#[derive(Debug)]
pub(super) struct Filtering {
    shape: Shape,
    pub passes: Passes,
}

impl Filtering {
    pub(super) fn new(isa: Isa, shape: Shape) -> Self {
        let step = channels_per_block(&shape) * shape.window.taps();
        Self {
            shape,
            passes: Passes {
                isa,
                depth: shape.filter_len(),
                step,
                transposed: false,
            },
        }
    }

    /// The block starts in a group of an image, at a channel of that group and at a position.
    pub(super) fn run(
        &self,
        [x, weights]: [&[f32]; 2],
        epilogue: &Epilogue<'_>,
        [matrix, row, first]: [usize; 3],
        block: &mut Block<'_>,
        scratch: &mut [f32],
    ) {
        let (shape, window) = (&self.shape, &self.shape.window);
        let planes = Matrix::row_major(x, window.input_len()).from(matrix * shape.inputs, 0);
        let mut pack = |rows: Range<usize>, panels: &mut Panels<'_>| {
            let planes = planes.from(rows.start / window.taps(), 0);
            if window.is_pointwise() {
                panels.fill(0, rows.len(), planes.from(0, first));
            } else {
                gather(window, planes.data, first, panels);
            }
        };
        let channel = matrix % shape.groups * shape.outputs + row;
        let filters = Matrix::row_major(weights, shape.filter_len()).from(channel, 0);
        let finish = epilogue.finish(channel, matrix * shape.outputs + row, first);
        self.passes.run(filters, &mut pack, block, finish, scratch);
    }
}

#[derive(Debug)]
pub(super) struct Forward {
    filtering: Filtering,
    grid: Grid,
    crew: Crew,
}

impl Forward {
    pub(super) fn new(target: Target, shape: Shape) -> Self {
        let filtering = Filtering::new(target.isa, shape);
        let (matrices, passes) = (shape.batch * shape.groups, filtering.passes);
        let grid = grid(
            target,
            matrices,
            shape.outputs,
            shape.window.output_len(),
            passes.step,
        );
        let crew = Crew::new(
            target,
            grid.cells(),
            passes.scratch_len(grid.columns.longest()),
        );
        Self {
            filtering,
            grid,
            crew,
        }
    }
}

impl Plan for Forward {
    fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    fn run(
        &self,
        operands: [&[f32]; 2],
        epilogue: Epilogue<'_>,
        y: &mut [f32],
        scratch: &mut [f32],
    ) {
        self.grid
            .for_each(self.crew, y, scratch, |place, mut cell, scratch| {
                let corner = [place.matrices.start, place.rows.start, place.columns.start];
                self.filtering.run(
                    operands,
                    &epilogue,
                    corner,
                    &mut cell.block(corner[0]),
                    scratch,
                );
            });
    }
}
