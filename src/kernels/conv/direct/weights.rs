//! The weights' gradient.

use std::ops::Range;

use crate::kernels::conv::plan::Plan;
use crate::kernels::conv::shape::{Epilogue, Shape};
use crate::kernels::dense::block::{Grid, Matrix};
use crate::kernels::dense::panels::{Panels, transpose_strip};
use crate::kernels::dense::patches::gather_strip;
use crate::kernels::dense::product::{MAX_DEPTH, STAGED_ROWS, grid};
use crate::kernels::dense::tile::{Addend, multiply};
use crate::kernels::threads::{Crew, Target, even_step, steps, whole_lines};
use crate::kernels::vector::{Isa, MAX_LANES, Simd, dispatch};

/// Multiplies the gradient by the transposed patch matrix, summing over images and positions.
#[derive(Debug)]
pub(crate) struct WeightGradient {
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
    pub(crate) fn new(target: Target, shape: Shape) -> Self {
        let (isa, plane) = (target.isa, shape.window.output_len());
        let images = even_step(shape.batch, (MAX_DEPTH + MAX_LANES) / plane.max(1));
        let positions = even_step(plane, MAX_DEPTH).next_multiple_of(MAX_LANES);
        let depth = images * positions.min(plane);
        let grid = grid(
            target,
            shape.groups,
            shape.outputs,
            shape.filter_len(),
            depth,
        );
        let strip_len = (grid.columns.longest() + 2 * shape.window.taps()) * isa.lanes();
        let staging_len =
            whole_lines(strip_len.max(if images > 1 { STAGED_ROWS * depth } else { 0 }));
        let crew = Crew::new(
            target,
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
