//! Depthwise 3×3 filters, the common case, straight from the plane.
//!
//! A vector of columns walks down the plane, so each input is loaded once for all three rows of
//! the filter, and the padding at the sides is a constant mask.

use std::ops::Range;

use crate::kernels::dense::window::Window;
use crate::kernels::vector::{Simd, unroll};

/// Output rows walked at a time, so that neighbouring columns find them in L1.
const BAND: usize = 28;

pub(super) fn suits(window: &Window) -> bool {
    (window.kernel, window.dilation) == ([3; 2], [1; 2]) && matches!(window.stride, [1, 1] | [2, 2])
}

/// Filters `plane`, and stores `finish` of each sum in `result`. Spare lanes may spill past the
/// output plane, as far as `result` reaches.
#[inline(always)]
pub(super) fn filter<S: Simd, const STRIDE: usize>(
    simd: S,
    window: &Window,
    plane: &[f32],
    taps: &[S::Vector; 9],
    result: &mut [f32],
    finish: impl Fn(S::Vector) -> S::Vector,
) {
    let width = window.output[1];
    let plane = &plane[..window.input_len()];
    let mut first = 0;
    while first < window.output[0] {
        let rows = first..window.output[0].min(first + BAND);
        let mut next = 0;
        while next < width {
            // The last vector of a row steps back, to end with the row.
            let x = next.min(width.saturating_sub(S::LANES));
            let columns = Columns::<S, STRIDE>::new(simd, window, plane, x);
            columns.walk(
                rows.clone(),
                taps,
                #[inline(always)]
                |y, sum| simd.store(&mut result[y * width + x..], finish(sum)),
            );
            next += S::LANES;
        }
        first += BAND;
    }
}

/// The inputs under a vector of outputs.
struct Columns<'a, S: Simd, const STRIDE: usize> {
    simd: S,
    window: &'a Window,
    plane: &'a [f32],
    /// The input column under the first lane's first tap.
    left: isize,
    /// The lanes inside the row, for loads at each of `OFFSETS`.
    masks: [S::Mask; 4],
}

impl<'a, S: Simd, const STRIDE: usize> Columns<'a, S, STRIDE> {
    const OFFSETS: [usize; 4] = if STRIDE == 1 {
        [0, 1, 2, 0]
    } else {
        [0, S::LANES, 1, S::LANES + 1]
    };

    #[inline(always)]
    fn new(simd: S, window: &'a Window, plane: &'a [f32], x: usize) -> Self {
        let left = (x * STRIDE) as isize - window.pad[1] as isize;
        let below = |column: isize| (1u64 << (column - left).clamp(0, 48)) - 1;
        let inside = below(window.input[1] as isize) & !below(0);
        let mut masks = [simd.mask(0); 4];
        unroll!(i in 0..4 => { masks[i] = simd.mask((inside >> Self::OFFSETS[i]) as u32); });
        Self {
            simd,
            window,
            plane,
            left,
            masks,
        }
    }

    /// What each column of the filter sees in a row of the padded plane.
    #[inline(always)]
    fn load(&self, padded_row: usize) -> [S::Vector; 3] {
        let (simd, y) = (self.simd, padded_row.wrapping_sub(self.window.pad[0]));
        if y >= self.window.input[0] {
            return [simd.zero(); 3];
        }
        let row = self
            .plane
            .as_ptr()
            .wrapping_add(y * self.window.input[1])
            .wrapping_offset(self.left);
        let mut loads = [simd.zero(); 4];
        for (i, load) in loads[..2 + STRIDE].iter_mut().enumerate() {
            // SAFETY: the row is in the plane, and the mask has only lanes inside the row.
            *load = unsafe { simd.read_masked(row.wrapping_add(Self::OFFSETS[i]), self.masks[i]) };
        }
        if STRIDE == 1 {
            return [loads[0], loads[1], loads[2]];
        }
        let [middle, right] = simd.unzip(loads[2], loads[3]);
        [simd.unzip(loads[0], loads[1])[0], middle, right]
    }

    #[inline(always)]
    fn add(&self, mut sum: S::Vector, inputs: &[S::Vector; 3], taps: &[S::Vector]) -> S::Vector {
        unroll!(i in 0..3 => { sum = self.simd.mul_add(inputs[i], taps[i], sum); });
        sum
    }

    #[inline(always)]
    fn walk(
        &self,
        rows: Range<usize>,
        taps: &[S::Vector; 9],
        mut emit: impl FnMut(usize, S::Vector),
    ) {
        let (zero, [top, middle, bottom]) =
            (self.simd.zero(), [&taps[..3], &taps[3..6], &taps[6..]]);
        let mut sum = self.add(zero, &self.load(rows.start * STRIDE), top);
        if STRIDE == 1 {
            let inputs = self.load(rows.start + 1);
            let (mut sum, mut below) =
                (self.add(sum, &inputs, middle), self.add(zero, &inputs, top));
            for y in rows {
                let inputs = self.load(y + 2);
                emit(y, self.add(sum, &inputs, bottom));
                (sum, below) = (
                    self.add(below, &inputs, middle),
                    self.add(zero, &inputs, top),
                );
            }
        } else {
            for y in rows {
                sum = self.add(sum, &self.load(2 * y + 1), middle);
                let inputs = self.load(2 * y + 2);
                emit(y, self.add(sum, &inputs, bottom));
                sum = self.add(zero, &inputs, top);
            }
        }
    }
}
