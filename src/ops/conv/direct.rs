//! Any convolution, as products of the weights with blocks of the patch matrix.

use std::ops::Range;

use super::plan::{Pass, Plan};
use super::shape::{Epilogue, Shape};
use crate::ops::dense::block::{Block, Cut, Grid, Matrix};
use crate::ops::dense::panels::{Panels, transpose_strip};
use crate::ops::dense::patches::{gather, gather_strip, scatter};
use crate::ops::dense::product::{MAX_DEPTH, Passes, STAGED_ROWS, grid, max_columns};
use crate::ops::dense::simd::{Isa, MAX_LANES, Simd, dispatch};
use crate::ops::dense::tasks::{Crew, Machine, even_step, steps, whole_lines};
use crate::ops::dense::tile::{Addend, Finish, multiply};

pub(super) fn plan(machine: Machine, shape: Shape, pass: Pass) -> Box<dyn Plan> {
    match pass {
        Pass::Forward => Box::new(Forward::new(machine, shape)),
        Pass::Input => Box::new(InputGradient::new(machine, shape)),
        Pass::Weights => Box::new(WeightGradient::new(machine, shape)),
    }
}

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
struct Forward {
    filtering: Filtering,
    grid: Grid,
    crew: Crew,
}

impl Forward {
    fn new(machine: Machine, shape: Shape) -> Self {
        let filtering = Filtering::new(machine.isa, shape);
        let (matrices, passes) = (shape.batch * shape.groups, filtering.passes);
        let grid = grid(
            machine,
            matrices,
            shape.outputs,
            shape.window.output_len(),
            passes.step,
        );
        let crew = Crew::new(
            machine,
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

/// Multiplies the transposed weights by the gradient. Unless the convolution is pointwise, that
/// gives the gradient of the patch matrix, which is then scattered.
#[derive(Debug)]
struct InputGradient {
    shape: Shape,
    passes: Passes,
    /// The output positions of each block of patches.
    positions: Cut,
    patches_len: usize,
    grid: Grid,
    crew: Crew,
}

impl InputGradient {
    fn new(machine: Machine, shape: Shape) -> Self {
        let (isa, window, matrices) = (machine.isa, shape.window, shape.batch * shape.groups);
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
            let grid = grid(machine, matrices, shape.inputs, window.input_len(), step);
            (grid, grid.columns.longest(), 0)
        } else {
            let mut parts = shape.inputs.div_ceil(channels_per_block(&shape));
            if matrices % machine.threads != 0 && matrices < 4 * machine.threads {
                parts = parts.next_multiple_of(machine.threads);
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
            machine,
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

/// Multiplies the gradient by the transposed patch matrix, summing over images and positions.
#[derive(Debug)]
struct WeightGradient {
    isa: Isa,
    shape: Shape,
    /// Images and positions in one pass. Small planes are taken several at a time, because each
    /// pass reads and writes the whole result.
    images: usize,
    positions: usize,
    /// Floats for a strip of patches, or for rows of the gradient from several images.
    staging_len: usize,
    grid: Grid,
    crew: Crew,
}

impl WeightGradient {
    fn new(machine: Machine, shape: Shape) -> Self {
        let (isa, plane) = (machine.isa, shape.window.output_len());
        let images = even_step(shape.batch, (MAX_DEPTH + MAX_LANES) / plane.max(1));
        let positions = even_step(plane, MAX_DEPTH).next_multiple_of(MAX_LANES);
        let depth = images * positions.min(plane);
        let grid = grid(
            machine,
            shape.groups,
            shape.outputs,
            shape.filter_len(),
            depth,
        );
        let strip_len = (grid.columns.longest() + 2 * shape.window.taps()) * isa.lanes();
        let staging_len =
            whole_lines(strip_len.max(if images > 1 { STAGED_ROWS * depth } else { 0 }));
        let crew = Crew::new(
            machine,
            grid.cells(),
            staging_len + Panels::len(isa, depth, grid.columns.longest()),
        );
        Self {
            isa,
            shape,
            images,
            positions,
            staging_len,
            grid,
            crew,
        }
    }

    /// Puts the transpose of some rows and columns of an image's patch matrix at row `first`.
    #[inline(always)]
    fn pack<S: Simd>(
        &self,
        simd: S,
        image: &[f32],
        [rows, positions]: [Range<usize>; 2],
        first: usize,
        panels: &mut Panels<'_>,
        staging: &mut [f32],
    ) {
        let (window, taps) = (&self.shape.window, self.shape.window.taps());
        let channels = rows.start / taps..rows.end.div_ceil(taps);
        let planes = &image[channels.start * window.input_len()..];
        for outputs in steps(positions.clone(), S::LANES) {
            gather_strip(
                simd,
                window,
                planes,
                channels.len(),
                outputs.clone(),
                staging,
            );
            let patches = Matrix::row_major(staging, S::LANES).from(rows.start % taps, 0);
            let row = first + outputs.start - positions.start;
            for (rows, strip) in steps(0..rows.len(), S::LANES).zip(panels.strips()) {
                let to = &mut strip[row * S::LANES..][..outputs.len() * S::LANES];
                transpose_strip(simd, patches.from(rows.start, 0), rows.len(), to, S::LANES);
            }
        }
    }
}

impl Plan for WeightGradient {
    fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    fn run(
        &self,
        [x, dy]: [&[f32]; 2],
        epilogue: Epilogue<'_>,
        dw: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Shape {
            batch,
            groups,
            inputs,
            outputs,
            window,
        } = self.shape;
        let plane = window.output_len();
        self.grid.for_each(self.crew, dw, scratch, |place, mut cell, scratch| {
            let (group, columns) = (place.matrices.start, place.columns);
            let channel = group * outputs + place.rows.start;
            let mut finish = epilogue.finish(channel, channel, columns.start);
            let mut block = cell.block(group);
            let (staging, scratch) = scratch.split_at_mut(self.staging_len);
            let gradient = |image: usize| Matrix::row_major(dy, plane).from(image * groups * outputs + channel, 0);
            for images in steps(0..batch, self.images) {
                for positions in steps(0..plane, self.positions) {
                    let depth = images.len() * positions.len();
                    let mut panels = Panels::new(self.isa, scratch, depth, columns.len());
                    for (index, image) in images.clone().enumerate() {
                        let image = &x[(image * groups + group) * inputs * window.input_len()..];
                        if window.is_pointwise() {
                            let planes = Matrix::row_major(image, plane).from(columns.start, positions.start);
                            panels.fill(index * plane, positions.len(), planes.transposed());
                        } else {
                            let part = [columns.clone(), positions.clone()];
                            dispatch!(self.isa, simd => self.pack(simd, image, part, index * plane, &mut panels, staging));
                        }
                    }
                    if images.len() == 1 {
                        multiply(gradient(images.start).from(0, positions.start), &panels, &mut block, &finish);
                    } else {
                        for rows in steps(0..block.rows(), STAGED_ROWS) {
                            for (row, staged) in rows.clone().zip(staging.chunks_exact_mut(depth)) {
                                for (image, to) in images.clone().zip(staged.chunks_exact_mut(plane)) {
                                    to.copy_from_slice(&gradient(image).from(row, 0).data[..plane]);
                                }
                            }
                            let finish = finish.from(rows.start, 0);
                            multiply(Matrix::row_major(staging, depth), &panels, &mut block.some_rows(rows), &finish);
                        }
                    }
                    finish.addend = Addend::Output;
                }
            }
        });
    }
}
