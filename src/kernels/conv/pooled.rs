//! A convolution and the max pooling after it, a band of rows at a time.
//!
//! The output of a network's first layer is often its largest tensor, and this never holds it.

use std::ops::Range;

use super::direct::Filtering;
use super::plan::Plan;
use super::shape::{Epilogue, Shape};
use crate::kernels::dense::block::{Block, Cut, Grid};
use crate::kernels::dense::product::max_columns;
use crate::kernels::dense::stencil::Stencil;
use crate::kernels::dense::window::Window;
use crate::kernels::threads::{Crew, Target, whole_lines};
use crate::kernels::vector::{Simd, dispatch};

/// Floats of the convolution's output in a band: 384 KiB.
const BAND_FLOATS: usize = 96 << 10;

#[derive(Debug)]
pub(crate) struct Pooled {
    filtering: Filtering,
    stencil: Stencil,
    /// Floats for each channel's part of a band.
    pitch: usize,
    /// The most positions that are convolved at once.
    width: usize,
    grid: Grid,
    crew: Crew,
}

impl Pooled {
    /// For a convolution of one group.
    pub(crate) fn new(target: Target, shape: Shape, pool: Window) -> Self {
        let (isa, row) = (target.isa, pool.input[1]);
        let (filtering, stencil) = (Filtering::new(isa, shape), Stencil::new(target, pool));
        let fit = (BAND_FLOATS / shape.outputs / row).saturating_sub(pool.reach(0) + 1)
            / pool.stride[0]
            + 1;
        let rows = fit.min(stencil.bands().next().map_or(1, |band| band.len()));
        let bands = pool.output[0]
            .div_ceil(rows)
            .next_multiple_of(target.threads);
        let grid = Grid {
            matrices: Cut::each(shape.batch),
            rows: Cut::whole(shape.outputs),
            columns: Cut::new(pool.output_len(), pool.output[1], bands),
        };
        let pitch = whole_lines(stencil.height(rows) * row);
        let width = max_columns(isa, filtering.passes.step);
        let rest = filtering
            .passes
            .scratch_len(width)
            .max(stencil.scratch_len());
        // Blocks that start within a row claim whole rows, hence the spare one.
        let crew = Crew::new(target, grid.cells(), (shape.outputs + 1) * pitch + rest);
        Self {
            filtering,
            stencil,
            pitch,
            width,
            grid,
            crew,
        }
    }

    /// The rows of the convolution's output under some rows of the result.
    fn rows_under(&self, rows: &Range<usize>) -> Range<usize> {
        let pool = self.stencil.window();
        let row = |padded: usize| padded.saturating_sub(pool.pad[0]).min(pool.input[0]);
        let top = rows.start * pool.stride[0];
        row(top)..row(top + self.stencil.height(rows.len()))
    }

    #[inline(always)]
    fn pool<S: Simd>(
        &self,
        simd: S,
        band: &[f32],
        rows: Range<usize>,
        result: &mut Block<'_>,
        scratch: &mut [f32],
    ) {
        let (first, width) = (
            self.rows_under(&rows).start,
            self.stencil.window().output[1],
        );
        let mut stage = self.stencil.stage(scratch, f32::NEG_INFINITY);
        for (channel, part) in band
            .chunks_exact(self.pitch)
            .take(result.rows())
            .enumerate()
        {
            let to = result.row(channel);
            stage.load_part(simd, part, first, rows.clone());
            stage.sweep(
                simd,
                simd.splat(f32::NEG_INFINITY),
                #[inline(always)]
                |best, _, value| simd.select(simd.beats(value, best), value, best),
                #[inline(always)]
                |y, x, best| simd.store(&mut to[(y - rows.start) * width + x..], best),
            );
        }
    }
}

impl Plan for Pooled {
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
        let (pool, isa) = (self.stencil.window(), self.filtering.passes.isa);
        self.grid.for_each(self.crew, y, scratch, |place, mut cell, scratch| {
            let (image, channels) = (place.matrices.start, place.rows.len());
            let (band, scratch) = scratch.split_at_mut((channels + 1) * self.pitch);
            let rows = place.columns.start / pool.output[1]..place.columns.end / pool.output[1];
            let under = self.rows_under(&rows);
            for columns in Cut::up_to(under.len() * pool.input[1], isa.lanes(), self.width).ranges() {
                let mut block = Block::new(&mut band[columns.start..], channels, columns.len(), self.pitch);
                let corner = [image, 0, under.start * pool.input[1] + columns.start];
                self.filtering.run(operands, &epilogue, corner, &mut block, scratch);
            }
            dispatch!(isa, simd => self.pool(simd, band, rows, &mut cell.block(image), scratch));
        });
    }
}
