//! The weights' gradient: the gradient of the filters' points, summed over tiles and transformed back.

use super::tiles::{Band, POINTS, SIDE, Spacing, get, point_pitch, put, staging_len, unstage};
use super::{MAX_TILES, fewest_parts, transform};
use crate::kernels::conv::plan::Plan;
use crate::kernels::conv::shape::{Epilogue, Shape};
use crate::kernels::dense::block::{Block, Cut, Grid, Matrix};
use crate::kernels::dense::panels::Panels;
use crate::kernels::dense::tile::{Finish, multiply};
use crate::kernels::threads::{Crew, Target, steps};
use crate::kernels::vector::{Isa, MAX_LANES, Simd, dispatch};

/// Input and output channels in a cell. Each cell transforms its own tiles, so larger ones repeat
/// less work, but need more scratch.
const CHANNELS: usize = 64;

#[derive(Debug)]
pub(crate) struct WeightGradient {
    isa: Isa,
    shape: Shape,
    /// The images and rows of tiles in each pass.
    images: Cut,
    bands: Cut,
    /// Floats for each point of the inputs or of the gradients.
    pitch: usize,
    sums: Spacing,
    grid: Grid,
    crew: Crew,
}

impl WeightGradient {
    pub(crate) fn new(target: Target, shape: Shape) -> Self {
        let (isa, window) = (target.isa, shape.window);
        let [down, across] = window.output.map(|len| len.div_ceil(SIDE));
        let [image_parts, band_parts] = fewest_parts(&shape, MAX_TILES);
        let (images, bands) = (
            Cut::new(shape.batch, 1, image_parts),
            Cut::new(down, 1, band_parts),
        );
        let rows = Cut::up_to(shape.outputs, isa.lanes(), CHANNELS);
        let parts = shape
            .inputs
            .div_ceil(CHANNELS)
            .max(target.threads.div_ceil(rows.parts()));
        let columns = Cut::new(shape.filter_len(), 9 * isa.lanes(), parts);
        let grid = Grid {
            matrices: Cut::whole(1),
            rows,
            columns,
        };

        let pitch = point_pitch(Panels::len(
            isa,
            images.longest() * bands.longest() * across,
            CHANNELS,
        ));
        let sums = Spacing {
            tile: rows.longest(),
            point: point_pitch(columns.longest() / 9 * rows.longest()),
        };
        let staging = staging_len(&window, bands.longest()).max(9 * CHANNELS * MAX_LANES);
        let crew = Crew::new(
            target,
            grid.cells(),
            POINTS * (2 * pitch + sums.point) + staging,
        );
        Self {
            isa,
            shape,
            images,
            bands,
            pitch,
            sums,
            grid,
            crew,
        }
    }

    /// Transforms the sums for a vector of output channels, and stores their filters in `block`.
    #[inline(always)]
    fn write_filters<S: Simd>(
        &self,
        simd: S,
        sums: &[f32],
        block: &mut Block<'_>,
        finish: &Finish<'_>,
        staging: &mut [f32],
    ) {
        for (input, taps) in staging
            .chunks_exact_mut(9 * S::LANES)
            .take(block.columns() / 9)
            .enumerate()
        {
            let sums = &sums[input * self.sums.tile..];
            transform::filter_gradient(
                simd,
                #[inline(always)]
                |y, x| get(simd, sums, (y * 6 + x) * self.sums.point),
                #[inline(always)]
                |y, x, value| put(simd, taps, (y * 3 + x) * S::LANES, value),
            );
        }
        unstage(simd, staging, block, finish);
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
        let (isa, lanes, shape) = (self.isa, self.isa.lanes(), &self.shape);
        let spacing = Spacing {
            tile: lanes,
            point: self.pitch,
        };
        self.grid.for_each(self.crew, dw, scratch, |place, mut cell, scratch| {
            let (points, scratch) = scratch.split_at_mut(POINTS * self.pitch);
            let (gradients, scratch) = scratch.split_at_mut(POINTS * self.pitch);
            let (sums, staging) = scratch.split_at_mut(POINTS * self.sums.point);
            let (inputs, outputs) = (place.columns.start / 9..place.columns.end / 9, place.rows);
            let columns = outputs.len().next_multiple_of(lanes);
            let passes = self.images.ranges().flat_map(|images| self.bands.ranges().map(move |rows| (images.clone(), rows)));
            for (pass, (images, rows)) in passes.enumerate() {
                let band = Band { window: &shape.window, rows };
                let tiles = images.len() * band.tiles();
                let strip_pitch = Panels::len(isa, tiles, 1);
                for (image, at) in images.zip((0..).step_by(band.tiles() * lanes)) {
                    for (strip, channels) in steps(inputs.clone(), lanes).enumerate() {
                        let planes = Matrix::row_major(x, shape.window.input_len()).from(image * shape.inputs + channels.start, 0);
                        let points = &mut points[strip * strip_pitch + at..];
                        dispatch!(isa, simd => band.read_inputs(simd, (planes, channels.len()), points, spacing, staging));
                    }
                    for (strip, channels) in steps(outputs.clone(), lanes).enumerate() {
                        let planes = Matrix::row_major(dy, shape.window.output_len()).from(image * shape.outputs + channels.start, 0);
                        let points = &mut gradients[strip * strip_pitch + at..];
                        dispatch!(isa, simd => band.read_gradients(simd, (planes, channels.len()), points, spacing, staging));
                    }
                }
                let finish = Finish::default().pass(pass == 0, false);
                for point in 0..POINTS {
                    let right = Panels::new(isa, &mut gradients[point * self.pitch..], tiles, columns);
                    let mut sums = Block::new(&mut sums[point * self.sums.point..], inputs.len(), columns, self.sums.tile);
                    for (strip, rows) in steps(0..inputs.len(), lanes).enumerate() {
                        let left = Matrix::row_major(&points[point * self.pitch + strip * strip_pitch..], lanes);
                        multiply(left.transposed(), &right, &mut sums.some_rows(rows), &finish);
                    }
                }
            }
            let mut block = cell.block(0);
            for rows in steps(0..outputs.len(), lanes) {
                let (sums, channel) = (&sums[rows.start..], outputs.start + rows.start);
                let finish = epilogue.finish(channel, channel, place.columns.start);
                dispatch!(isa, simd => self.write_filters(simd, sums, &mut block.some_rows(rows), &finish, staging));
            }
        });
    }
}
