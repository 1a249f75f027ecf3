//! The input's gradient.

use std::ops::Range;

use super::channels_per_block;
use crate::kernels::conv::plan::Plan;
use crate::kernels::conv::shape::{Epilogue, Shape};
use crate::kernels::dense::block::{Block, Cut, Grid, Matrix};
use crate::kernels::dense::panels::Panels;
use crate::kernels::dense::patches::scatter;
use crate::kernels::dense::product::{MAX_DEPTH, Passes, grid, max_columns};
use crate::kernels::dense::tile::{Addend, Finish};
use crate::kernels::threads::{Crew, Target, even_step, whole_lines};

/// Multiplies the transposed weights by the gradient. Unless the convolution is pointwise, that
/// gives the gradient of the patch matrix, which is then scattered.
#[derive(Debug)]
pub(crate) struct InputGradient {
    shape: Shape,
    passes: Passes,
    /// The output positions of each block of patches.
    positions: Cut,
    patches_len: usize,
    grid: Grid,
    crew: Crew,
}

impl InputGradient {
    pub(crate) fn new(target: Target, shape: Shape) -> Self {
        let (isa, window, matrices) = (target.isa, shape.window, shape.batch * shape.groups);
        let step = even_step(shape.outputs, MAX_DEPTH);
        let passes = Passes {
            isa,
            depth: shape.outputs,
            step,
            transposed: true,
        };
        let positions = Cut::up_to(
            window.output_len(),
            isa.lanes(),
            max_columns(isa, MAX_DEPTH),
        );
        let (grid, columns, patches_len) = if window.is_pointwise() {
            let grid = grid(target, matrices, shape.inputs, window.input_len(), step);
            (grid, grid.columns.longest(), 0)
        } else {
            let mut parts = shape.inputs.div_ceil(channels_per_block(&shape));
            if matrices % target.threads != 0 && matrices < 4 * target.threads {
                parts = parts.next_multiple_of(target.threads);
            }
            let (rows, columns) = (
                Cut::new(shape.inputs, 1, parts),
                Cut::whole(window.input_len()),
            );
            let patches_len = whole_lines(rows.longest() * window.taps() * positions.longest());
            (
                Grid {
                    matrices: Cut::each(matrices),
                    rows,
                    columns,
                },
                positions.longest(),
                patches_len,
            )
        };
        let crew = Crew::new(
            target,
            grid.cells(),
            patches_len + passes.scratch_len(columns),
        );
        Self {
            shape,
            passes,
            positions,
            patches_len,
            grid,
            crew,
        }
    }
}

impl Plan for InputGradient {
    fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    fn run(
        &self,
        [dy, weights]: [&[f32]; 2],
        epilogue: Epilogue<'_>,
        dx: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Shape {
            groups,
            inputs,
            outputs,
            window,
            ..
        } = self.shape;
        self.grid
            .for_each(self.crew, dx, scratch, |place, mut cell, scratch| {
                let (matrix, row) = (place.matrices.start, place.rows.start);
                let group = matrix % groups;
                let filters = Matrix::row_major(weights, self.shape.filter_len());
                let left = filters
                    .from(group * outputs, row * window.taps())
                    .transposed();
                let (patches, scratch) = scratch.split_at_mut(self.patches_len);
                let mut product = |first: usize, block: &mut Block<'_>, finish: Finish<'_>| {
                    let mut pack = |rows: Range<usize>, panels: &mut Panels<'_>| {
                        let planes = Matrix::row_major(dy, window.output_len());
                        panels.fill(
                            0,
                            rows.len(),
                            planes.from(matrix * outputs + rows.start, first),
                        );
                        if let Some(scale) = epilogue.scale {
                            panels.scale_rows(&scale[group * outputs..][rows]);
                        }
                    };
                    self.passes.run(left, &mut pack, block, finish, scratch);
                };
                let unscaled = Epilogue {
                    scale: None,
                    ..epilogue
                };
                let finish = unscaled.finish(
                    group * inputs + row,
                    matrix * inputs + row,
                    place.columns.start,
                );
                let mut block = cell.block(matrix);
                if window.is_pointwise() {
                    return product(place.columns.start, &mut block, finish);
                }
                let planes = block.into_slice();
                start_sums(planes, window.input_len(), &finish);
                let (rows, pitch) = (place.rows.len() * window.taps(), self.positions.longest());
                for columns in self
                    .positions
                    .ranges()
                    .filter(|columns| !columns.is_empty())
                {
                    product(
                        columns.start,
                        &mut Block::new(patches, rows, columns.len(), pitch),
                        Finish::default(),
                    );
                    scatter(self.passes.isa, &window, patches, pitch, columns, planes);
                }
                if let Some([low, high]) = finish.clamp {
                    planes
                        .iter_mut()
                        .for_each(|value| *value = value.clamp(low, high));
                }
            });
    }
}

/// Sets planes to their bias and addend.
fn start_sums(planes: &mut [f32], plane: usize, finish: &Finish<'_>) {
    match finish.addend {
        Addend::Nothing => planes.fill(0.0),
        Addend::Output => {}
        Addend::Rows(addend, _) => planes.copy_from_slice(&addend[..planes.len()]),
    }
    for (plane, bias) in planes
        .chunks_exact_mut(plane)
        .zip(finish.row_bias.unwrap_or_default())
    {
        plane.iter_mut().for_each(|value| *value += bias);
    }
}
