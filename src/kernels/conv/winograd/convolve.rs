//! The forward pass, and the input's gradient as a forward pass with the filters turned round.

use std::ops::Range;

use super::tiles::{Band, POINTS, SIDE, Spacing, get, point_pitch, put, staging_len, unstage};
use super::{BLOCK, MAX_TILES, fewest_parts, transform};
use crate::kernels::conv::plan::Plan;
use crate::kernels::conv::shape::{Epilogue, Shape};
use crate::kernels::dense::block::{Block, Cut, Grid, Matrix};
use crate::kernels::dense::panels::{Panels, transpose_strip};
use crate::kernels::dense::tile::{Finish, multiply};
use crate::kernels::threads::{Crew, Target, even_step, steps};
use crate::kernels::vector::{Isa, MAX_LANES, Simd, dispatch};

/// Input channels whose filters are transformed at once.
const DEPTH: usize = 64;
/// The tiles and depth of a block for a single image, where larger blocks, though somewhat faster,
/// would take more memory than the image's planes do.
const FRUGAL: [usize; 2] = [16, 32];
/// Vectors of output channels whose filters are transformed at once: the width of a product tile.
const STRIPS: usize = 3;

#[derive(Debug)]
pub(crate) struct Convolve {
    isa: Isa,
    shape: Shape,
    /// Whether the weights are stored input channel first, with their taps reversed.
    turned: bool,
    depth: usize,
    /// How the inputs' points and the sums are laid out.
    inputs: Spacing,
    sums: Spacing,
    filter_pitch: usize,
    grid: Grid,
    crew: Crew,
}

impl Convolve {
    pub(crate) fn new(target: Target, shape: Shape, turned: bool) -> Self {
        let (isa, window) = (target.isa, shape.window);
        let tile_row = SIDE * window.output[1];
        let tile_rows = |grid: &Grid| grid.columns.longest() / tile_row;
        let tiles = |grid: &Grid| {
            grid.matrices.longest() * tile_rows(grid) * window.output[1].div_ceil(SIDE)
        };
        let [most_tiles, depth] = if shape.batch == 1 {
            FRUGAL
        } else {
            [MAX_TILES, DEPTH]
        };
        let [image_parts, band_parts] = fewest_parts(&shape, most_tiles.min(BLOCK / shape.inputs));
        let cut = |more: usize, channel_parts: usize| {
            let more_images = more.min(shape.batch - image_parts);
            Grid {
                matrices: Cut::new(shape.batch, 1, image_parts + more_images),
                rows: Cut::new(shape.outputs, isa.lanes(), channel_parts),
                columns: Cut::new(
                    window.output_len(),
                    tile_row,
                    band_parts + more - more_images,
                ),
            }
        };
        // Transforming the filters costs as much as 8 more tiles, and the inputs 12 more channels.
        let time = |grid: &Grid| {
            let cell = (tiles(grid).next_multiple_of(isa.rows()) + 8) * (grid.rows.longest() + 12);
            grid.cells().div_ceil(target.threads) * cell
        };
        let most_parts = |more: usize| (target.threads.div_ceil(more + 1) + 1).min(target.threads);
        let cuts = (0..target.threads)
            .flat_map(|more| (1..=most_parts(more)).map(move |parts| cut(more, parts)));
        let grid = cuts.min_by_key(time).unwrap_or(cut(0, 1));

        let widest = |rows: Range<usize>| {
            Cut::up_to(rows.len(), isa.lanes(), STRIPS * isa.lanes()).longest()
        };
        let width = grid.rows.ranges().map(widest).fold(0, usize::max);
        let spacing = |tile: usize| Spacing {
            tile,
            point: point_pitch(tiles(&grid) * tile),
        };
        let (inputs, sums) = (spacing(point_pitch(shape.inputs)), spacing(width));
        let filter_pitch = point_pitch(Panels::len(isa, depth, sums.tile));
        let staging = staging_len(&window, tile_rows(&grid)).max(9 * depth * MAX_LANES);
        let crew = Crew::new(
            target,
            grid.cells(),
            POINTS * (inputs.point + sums.point + filter_pitch) + staging,
        );
        Self {
            isa,
            shape,
            turned,
            depth,
            inputs,
            sums,
            filter_pitch,
            grid,
            crew,
        }
    }

    /// Transforms the filters between some input and output channels into panels for each point.
    #[inline(always)]
    fn read_filters<S: Simd>(
        &self,
        simd: S,
        (weights, scale): (&[f32], Option<&[f32]>),
        [inputs, outputs]: [Range<usize>; 2],
        points: &mut [f32],
        staging: &mut [f32],
    ) {
        let strip_pitch = Panels::len(self.isa, inputs.len(), 1);
        let staging = &mut staging[..inputs.len() * 9 * S::LANES];
        for (strip, outputs) in steps(outputs, S::LANES).enumerate() {
            if self.turned {
                for (input, to) in inputs.clone().zip(staging.chunks_exact_mut(9 * S::LANES)) {
                    let from = Matrix::row_major(weights, 9)
                        .from(input * self.shape.outputs + outputs.start, 0);
                    transpose_strip(simd, from, outputs.len(), to, S::LANES);
                    let factor = simd.splat(scale.map_or(1.0, |scale| scale[input]));
                    for tap in 0..5 {
                        let [near, far] = [tap * S::LANES, (8 - tap) * S::LANES];
                        let (first, last) = (get(simd, to, near), get(simd, to, far));
                        put(simd, to, near, simd.mul(last, factor));
                        put(simd, to, far, simd.mul(first, factor));
                    }
                }
            } else {
                let from = Matrix::row_major(weights, self.shape.filter_len())
                    .from(outputs.start, inputs.start * 9);
                transpose_strip(simd, from, outputs.len(), staging, S::LANES);
            }
            for (row, taps) in staging.chunks_exact(9 * S::LANES).enumerate() {
                let points = &mut points[strip * strip_pitch + row * S::LANES..];
                transform::filter(
                    simd,
                    #[inline(always)]
                    |y, x| get(simd, taps, (y * 3 + x) * S::LANES),
                    #[inline(always)]
                    |y, x, value| put(simd, points, (y * 6 + x) * self.filter_pitch, value),
                );
            }
        }
    }
}

impl Plan for Convolve {
    fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    fn run(
        &self,
        [x, weights]: [&[f32]; 2],
        mut epilogue: Epilogue<'_>,
        y: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (isa, lanes) = (self.isa, self.isa.lanes());
        let Shape {
            inputs,
            outputs,
            window,
            ..
        } = self.shape;
        let weights = (weights, epilogue.scale.take_if(|_| self.turned));
        self.grid.for_each(self.crew, y, scratch, |place, mut cell, scratch| {
            let (points, scratch) = scratch.split_at_mut(POINTS * self.inputs.point);
            let (sums, scratch) = scratch.split_at_mut(POINTS * self.sums.point);
            let (filters, staging) = scratch.split_at_mut(POINTS * self.filter_pitch);
            let tile_row = SIDE * window.output[1];
            let band = Band { window: &window, rows: place.columns.start / tile_row..place.columns.end.div_ceil(tile_row) };
            let images = || place.matrices.clone().zip((0..).step_by(band.tiles()));
            let tiles = place.matrices.len() * band.tiles();

            for (image, tile) in images() {
                for channels in steps(0..inputs, lanes) {
                    let planes = Matrix::row_major(x, window.input_len()).from(image * inputs + channels.start, 0);
                    let points = &mut points[tile * self.inputs.tile + channels.start..];
                    dispatch!(isa, simd => band.read_inputs(simd, (planes, channels.len()), points, self.inputs, staging));
                }
            }
            for rows in Cut::up_to(place.rows.len(), lanes, self.sums.tile).ranges() {
                let channels = place.rows.start + rows.start..place.rows.start + rows.end;
                // Spare lanes are computed too, so that they hold no stray denormals.
                let columns = channels.len().next_multiple_of(lanes);
                for pass in steps(0..inputs, even_step(inputs, self.depth)) {
                    let part = [pass.clone(), channels.clone()];
                    dispatch!(isa, simd => self.read_filters(simd, weights, part, filters, staging));
                    let finish = Finish::default().pass(pass.start == 0, false);
                    for point in 0..POINTS {
                        let left = Matrix::row_major(&points[point * self.inputs.point + pass.start..], self.inputs.tile);
                        let right = Panels::new(isa, &mut filters[point * self.filter_pitch..], pass.len(), columns);
                        let mut sums = Block::new(&mut sums[point * self.sums.point..], tiles, columns, self.sums.tile);
                        multiply(left, &right, &mut sums, &finish);
                    }
                }
                for (image, tile) in images() {
                    for strip in steps(rows.clone(), lanes) {
                        let sums = &sums[tile * self.sums.tile + strip.start - rows.start..];
                        let channel = place.rows.start + strip.start;
                        let finish = epilogue.finish(channel, image * outputs + channel, place.columns.start);
                        let mut block = cell.block(image);
                        dispatch!(isa, simd => {
                            band.stage_outputs(simd, sums, self.sums, staging);
                            unstage(simd, staging, &mut block.some_rows(strip), &finish);
                        });
                    }
                }
            }
        });
    }
}
