//! Moving tiles between planes and their points, a vector of channels at a time.

use std::ops::Range;

use super::transform;
use crate::kernels::dense::block::{Block, Matrix};
use crate::kernels::dense::panels::transpose_strip;
use crate::kernels::dense::tile::{Addend, Finish};
use crate::kernels::dense::window::Window;
use crate::kernels::threads::{steps, whole_lines};
use crate::kernels::vector::{MAX_LANES, Simd};

/// Outputs along a side of a tile.
pub(super) const SIDE: usize = 4;
/// Points of a tile: its inputs, or the independent products that they are transformed for.
pub(super) const POINTS: usize = 36;

/// Floats from one point's matrix to the next: an odd number of cache lines, so that a tile's
/// points fall into different cache sets.
pub(super) fn point_pitch(matrix_len: usize) -> usize {
    whole_lines(matrix_len) | MAX_LANES
}

/// Where the vector of each tile and point lies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spacing {
    pub tile: usize,
    pub point: usize,
}

/// Some rows of tiles in one image.
pub(super) struct Band<'a> {
    pub window: &'a Window,
    pub rows: Range<usize>,
}

/// Floats to stage `rows` rows of tiles, with a vector for each pixel and a spare one.
pub(super) fn staging_len(window: &Window, rows: usize) -> usize {
    let width = window.input[1].max(window.output[1]);
    ((rows * SIDE + 2) * width + MAX_LANES) * MAX_LANES
}

/// Consecutive rows of a plane, staged as a vector for each pixel. One more vector stands for
/// every pixel outside them.
struct Pixels {
    rows: Range<usize>,
    width: usize,
}

impl Pixels {
    fn len(&self) -> usize {
        self.rows.len() * self.width
    }

    /// The pixel number of each place in the tile whose corner is given.
    #[inline(always)]
    fn tile(&self, top: isize, left: isize) -> impl Fn(usize, usize) -> usize + use<> {
        let outside = self.len();
        let (mut rows, mut columns) = ([outside; 6], [outside; 6]);
        for i in 0..6usize {
            let (y, x) = (i.wrapping_add(top as usize), i.wrapping_add(left as usize));
            if self.rows.contains(&y) {
                rows[i] = (y - self.rows.start) * self.width;
            }
            if x < self.width {
                columns[i] = x;
            }
        }
        #[inline(always)]
        move |y, x| (rows[y] + columns[x]).min(outside)
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, planes: Matrix<'_>, channels: usize, staging: &mut [f32]) {
        let (inside, outside) = staging.split_at_mut(self.len() * S::LANES);
        transpose_strip(
            simd,
            planes.from(0, self.rows.start * self.width),
            channels,
            inside,
            S::LANES,
        );
        simd.store(outside, simd.zero());
    }
}

/// The vector at an offset.
#[inline(always)]
pub(super) fn get<S: Simd>(simd: S, data: &[f32], at: usize) -> S::Vector {
    simd.load(&data[at..at + S::LANES])
}

#[inline(always)]
pub(super) fn put<S: Simd>(simd: S, data: &mut [f32], at: usize, value: S::Vector) {
    simd.store(&mut data[at..at + S::LANES], value);
}

impl Band<'_> {
    pub(super) fn tiles(&self) -> usize {
        self.rows.len() * self.window.output[1].div_ceil(SIDE)
    }

    /// The first output of each tile.
    #[inline(always)]
    fn for_each_tile(&self, mut visit: impl FnMut(usize, isize, isize)) {
        let across = self.window.output[1].div_ceil(SIDE);
        for (index, y) in self.rows.clone().enumerate() {
            for x in 0..across {
                visit(index * across + x, (y * SIDE) as isize, (x * SIDE) as isize);
            }
        }
    }

    fn outputs(&self) -> Pixels {
        let [height, width] = self.window.output;
        Pixels {
            rows: self.rows.start * SIDE..height.min(self.rows.end * SIDE),
            width,
        }
    }

    /// Transforms the band's inputs in the first `channels` of `planes`.
    #[inline(always)]
    pub(super) fn read_inputs<S: Simd>(
        &self,
        simd: S,
        (planes, channels): (Matrix<'_>, usize),
        points: &mut [f32],
        spacing: Spacing,
        staging: &mut [f32],
    ) {
        let Window {
            input: [height, width],
            pad,
            ..
        } = *self.window;
        let row = |padded: usize| padded.saturating_sub(pad[0]).min(height);
        let pixels = Pixels {
            rows: row(self.rows.start * SIDE)..row(self.rows.end * SIDE + 2),
            width,
        };
        pixels.load(simd, planes, channels, staging);
        self.for_each_tile(
            #[inline(always)]
            |tile, top, left| {
                let pixel = pixels.tile(top - pad[0] as isize, left - pad[1] as isize);
                let points = &mut points[tile * spacing.tile..];
                transform::input(
                    simd,
                    #[inline(always)]
                    |y, x| get(simd, staging, pixel(y, x) * S::LANES),
                    #[inline(always)]
                    |y, x, value| put(simd, points, (y * 6 + x) * spacing.point, value),
                );
            },
        );
    }

    /// Transforms the gradient of the band's outputs in the first `channels` of `planes`.
    #[inline(always)]
    pub(super) fn read_gradients<S: Simd>(
        &self,
        simd: S,
        (planes, channels): (Matrix<'_>, usize),
        points: &mut [f32],
        spacing: Spacing,
        staging: &mut [f32],
    ) {
        let pixels = self.outputs();
        pixels.load(simd, planes, channels, staging);
        self.for_each_tile(
            #[inline(always)]
            |tile, top, left| {
                let pixel = pixels.tile(top, left);
                let points = &mut points[tile * spacing.tile..];
                transform::output_gradient(
                    simd,
                    #[inline(always)]
                    |y, x| get(simd, staging, pixel(y, x) * S::LANES),
                    #[inline(always)]
                    |y, x, value| put(simd, points, (y * 6 + x) * spacing.point, value),
                );
            },
        );
    }

    /// Transforms points to the band's outputs, as a vector for each pixel.
    #[inline(always)]
    pub(super) fn stage_outputs<S: Simd>(
        &self,
        simd: S,
        points: &[f32],
        spacing: Spacing,
        staging: &mut [f32],
    ) {
        let pixels = self.outputs();
        self.for_each_tile(
            #[inline(always)]
            |tile, top, left| {
                let pixel = pixels.tile(top, left);
                let points = &points[tile * spacing.tile..];
                transform::output(
                    simd,
                    #[inline(always)]
                    |y, x| get(simd, points, (y * 6 + x) * spacing.point),
                    #[inline(always)]
                    |y, x, value| put(simd, staging, pixel(y, x) * S::LANES, value),
                );
            },
        );
    }
}

/// Finishes a block of at most `LANES` rows from `staged`, which has a vector for each column.
#[inline(always)]
pub(super) fn unstage<S: Simd>(
    simd: S,
    staged: &[f32],
    block: &mut Block<'_>,
    finish: &Finish<'_>,
) {
    // Enough columns at a time for long stores, and few enough to stay in L1.
    const COLUMNS: usize = 128;
    let mut rows = [0.0; MAX_LANES * COLUMNS];
    for columns in steps(0..block.columns(), COLUMNS) {
        for square in steps(columns.clone(), S::LANES) {
            let from = Matrix::row_major(staged, S::LANES).from(square.start, 0);
            let to =
                &mut rows[square.start - columns.start..][..(S::LANES - 1) * COLUMNS + S::LANES];
            transpose_strip(simd, from, square.len(), to, COLUMNS);
        }
        for (index, sums) in rows.chunks_exact(COLUMNS).take(block.rows()).enumerate() {
            let row_finish = finish.row(simd, index);
            let row = block.row(index)[columns.clone()].chunks_mut(S::LANES);
            for (vector, (to, sum)) in row.zip(sums.chunks_exact(S::LANES)).enumerate() {
                let addend = match finish.addend {
                    Addend::Nothing => None,
                    Addend::Output => Some(simd.load(to)),
                    Addend::Rows(addend, stride) => Some(
                        simd.load(&addend[index * stride + columns.start + vector * S::LANES..]),
                    ),
                };
                simd.store(to, row_finish.apply(simd.load(sum), addend));
            }
        }
    }
}
