//! Sliding a window over one plane at a time, for depthwise convolution and pooling.
//!
//! A band of rows is first copied between margins, with the columns of each phase of the stride
//! side by side. Every tap of a vector of outputs is then one plain load.

use std::ops::Range;

use super::window::Window;
use crate::kernels::threads::{Target, steps, whole_lines};
use crate::kernels::vector::{Simd, unroll};

/// Output rows computed together, to hide the latency of each one's chain of taps.
const ROWS: usize = 4;
/// Floats in a band: half of L1.
const BAND_FLOATS: usize = 4 << 10;

/// The most scratch that callers should give a stencil. Only huge rows or windows need more.
pub(crate) const MAX_STENCIL_FLOATS: usize = 1 << 26;

/// How planes are staged for a window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stencil {
    window: Window,
    /// The distance at which inputs are laid out, with padding between them.
    spread: [usize; 2],
    lanes: usize,
    /// Floats for one phase of one row.
    pitch: usize,
    /// Output rows in a band.
    band: usize,
}

impl Stencil {
    pub(crate) fn new(target: Target, window: Window) -> Self {
        Self::spread(target, window, [1; 2])
    }

    /// For [`Window::reversed`], where `spread` is the original stride.
    pub(crate) fn spread(target: Target, window: Window, spread: [usize; 2]) -> Self {
        let (lanes, stride) = (target.isa.lanes(), window.stride[1]);
        let read = window.output[1].next_multiple_of(lanes) + window.reach(1) / stride;
        let written = window.pad[1].div_ceil(stride)
            + window.input[1].div_ceil(stride).next_multiple_of(lanes) * spread[1];
        let pitch = read.max(written).next_multiple_of(lanes);
        let fit = BAND_FLOATS / pitch / stride / window.stride[0];
        let band = (fit / ROWS * ROWS).max(ROWS).min(window.output[0]).max(1);
        Self {
            window,
            spread,
            lanes,
            pitch,
            band,
        }
    }

    pub(crate) fn window(&self) -> &Window {
        &self.window
    }

    fn row_len(&self) -> usize {
        self.pitch * self.window.stride[1]
    }

    /// Staged rows under `rows` rows of outputs.
    pub(crate) fn height(&self, rows: usize) -> usize {
        (rows - 1) * self.window.stride[0] + self.window.reach(0) + 1
    }

    /// Floats of scratch for a [`Stage`].
    pub(crate) fn scratch_len(&self) -> usize {
        let band = self.height(self.band).saturating_mul(self.row_len());
        whole_lines(self.window.taps()).saturating_add(band)
    }

    /// The output rows of each band.
    pub(crate) fn bands(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        steps(0..self.window.output[0], self.band)
    }

    /// Prepares scratch for planes that are padded with `padding`.
    pub(crate) fn stage<'a>(&'a self, scratch: &'a mut [f32], padding: f32) -> Stage<'a> {
        let Window {
            kernel,
            dilation,
            stride,
            ..
        } = self.window;
        let (taps, band) =
            scratch[..self.scratch_len()].split_at_mut(whole_lines(self.window.taps()));
        let taps: &mut [u32] = bytemuck::cast_slice_mut(&mut taps[..self.window.taps()]);
        assert!(u32::try_from(band.len()).is_ok());
        for (tap, offset) in taps.iter_mut().enumerate() {
            let (y, x) = (tap / kernel[1] * dilation[0], tap % kernel[1] * dilation[1]);
            *offset = (y * self.row_len() + x % stride[1] * self.pitch + x / stride[1]) as u32;
        }
        band.fill(padding);
        Stage {
            stencil: self,
            taps,
            band,
            padding,
            rows: 0..0,
        }
    }
}

/// A band of one plane, between its margins.
pub(crate) struct Stage<'a> {
    stencil: &'a Stencil,
    /// Where each tap of the band's first output is.
    taps: &'a mut [u32],
    band: &'a mut [f32],
    padding: f32,
    /// The output rows that the band serves.
    rows: Range<usize>,
}

impl Stage<'_> {
    /// Numbers the taps from the window's last corner.
    pub(crate) fn reverse_taps(&mut self) {
        self.taps.reverse();
    }

    /// Copies in what the output rows `rows`, one of [`Stencil::bands`], see of `plane`.
    #[inline(always)]
    pub(crate) fn load<S: Simd>(&mut self, simd: S, plane: &[f32], rows: Range<usize>) {
        self.load_part(simd, plane, 0, rows);
    }

    /// As [`Self::load`], for no more rows than a band has, from a plane's row `first` onwards.
    #[inline(always)]
    pub(crate) fn load_part<S: Simd>(
        &mut self,
        simd: S,
        part: &[f32],
        first: usize,
        rows: Range<usize>,
    ) {
        let Stencil {
            window,
            spread,
            pitch,
            ..
        } = *self.stencil;
        assert!(
            S::LANES == self.stencil.lanes && !rows.is_empty() && rows.len() <= self.stencil.band
        );
        let (width, pad, stride) = (window.input[1], window.pad[1], window.stride[1]);
        let padding = simd.splat(self.padding);
        // Rows of padding are where they were for the last plane, unless the band has moved.
        let moved = std::mem::replace(&mut self.rows, rows.clone()) != rows;
        let staged = self.band.chunks_exact_mut(self.stencil.row_len());
        let top = rows.start * window.stride[0];
        let tail = width % (S::LANES * if stride == 2 { 2 } else { 1 });
        let masks = [simd.first(tail), simd.first(tail.saturating_sub(S::LANES))];
        for (y, to) in (top..top + self.stencil.height(rows.len())).zip(staged) {
            let y = match y.checked_sub(window.pad[0]) {
                Some(y) if spread[0] == 1 => y,
                Some(y) if y % spread[0] == 0 => y / spread[0],
                _ => usize::MAX,
            };
            if y >= window.input[0] {
                if moved {
                    to.fill(self.padding);
                }
                continue;
            }
            let row = &part[(y - first) * width..][..width];
            let (from, whole) = (row.as_ptr(), width - tail);
            // SAFETY: reads are of whole vectors before `whole`, and masked to the tail after it.
            // The pitch has room for the padding and then the row in whole vectors.
            unsafe {
                macro_rules! each_vector {
                    ($count:literal, |$x:ident, $values:ident| $body:expr) => {{
                        let (mut $x, mut $values) = (0, [padding; $count]);
                        while $x < whole {
                            for (i, value) in $values.iter_mut().enumerate() {
                                *value = simd.read(from.add($x + i * S::LANES));
                            }
                            $body;
                            $x += $count * S::LANES;
                        }
                        if tail > 0 {
                            for (i, value) in $values.iter_mut().enumerate() {
                                let read = simd
                                    .read_masked(from.wrapping_add($x + i * S::LANES), masks[i]);
                                *value = simd.select(masks[i], read, padding);
                            }
                            $body;
                        }
                    }};
                }
                let start = to.as_mut_ptr();
                match (stride, spread[1]) {
                    (1, 1) => {
                        each_vector!(1, |x, values| simd.write(start.add(pad + x), values[0]))
                    }
                    (2, 1) => each_vector!(2, |x, values| {
                        let [even, odd] = simd.unzip(values[0], values[1]);
                        simd.write(start.add(pad % 2 * pitch + pad / 2 + x / 2), even);
                        simd.write(
                            start.add((pad + 1) % 2 * pitch + pad.div_ceil(2) + x / 2),
                            odd,
                        );
                    }),
                    (1, 2) => each_vector!(1, |x, values| {
                        let [low, high] = simd.zip(values[0], padding);
                        simd.write(start.add(pad + 2 * x), low);
                        simd.write(start.add(pad + 2 * x + S::LANES), high);
                    }),
                    _ => {
                        for (x, &value) in row.iter().enumerate() {
                            let x = pad + x * spread[1];
                            to[x % stride * pitch + x / stride] = value;
                        }
                    }
                }
            }
        }
    }

    /// Folds the taps of each vector of outputs in the band, and hands the result to `finish`
    /// with its row and first column in the output plane.
    ///
    /// Where rows are narrower than a vector, results come in order, so spare lanes may be stored
    /// over outputs yet to come. A result may come twice.
    #[inline(always)]
    pub(crate) fn sweep<S: Simd, T: Copy>(
        &self,
        simd: S,
        start: T,
        fold: impl Fn(T, usize, S::Vector) -> T,
        mut finish: impl FnMut(usize, usize, T),
    ) {
        assert_eq!(S::LANES, self.stencil.lanes);
        let width = self.stencil.window.output[1];
        let down = self.stencil.window.stride[0] * self.stencil.row_len();
        let mut first = 0;
        while first < self.rows.len() {
            let rows: [usize; ROWS] = std::array::from_fn(|i| (first + i).min(self.rows.len() - 1));
            let mut next = 0;
            while next < width {
                // The last vector of a row steps back, to end with the row.
                let x = next.min(width.saturating_sub(S::LANES));
                let mut results = [start; ROWS];
                for (tap, &offset) in self.taps.iter().enumerate() {
                    for (result, row) in results.iter_mut().zip(rows) {
                        // SAFETY: the band has room for every tap of its rows, in whole vectors.
                        let value = unsafe {
                            simd.read(self.band.as_ptr().add(row * down + x + offset as usize))
                        };
                        *result = fold(*result, tap, value);
                    }
                }
                for (result, row) in results.into_iter().zip(rows) {
                    finish(self.rows.start + row, x, result);
                }
                next += S::LANES;
            }
            first += ROWS;
        }
    }

    /// Adds to each tap's total its products with the band's part of `outputs`, a whole plane.
    #[inline(always)]
    pub(crate) fn correlate<S: Simd>(&self, simd: S, outputs: &[f32], totals: &mut [f32]) {
        const TAPS: usize = 5;
        assert_eq!(S::LANES, self.stencil.lanes);
        let width = self.stencil.window.output[1];
        let down = self.stencil.window.stride[0] * self.stencil.row_len();
        for (taps, totals) in self.taps.chunks(TAPS).zip(totals.chunks_mut(TAPS)) {
            let offsets: [usize; TAPS] =
                std::array::from_fn(|i| taps[i.min(taps.len() - 1)] as usize);
            let mut sums = [simd.zero(); TAPS];
            for (row, y) in self.rows.clone().enumerate() {
                for (index, outputs) in outputs[y * width..][..width].chunks(S::LANES).enumerate() {
                    let (factor, at) = (simd.load(outputs), row * down + index * S::LANES);
                    unroll!(i in 0..TAPS => {
                        // SAFETY: the band has room for every tap of its rows, in whole vectors.
                        let value = unsafe { simd.read(self.band.as_ptr().add(at + offsets[i])) };
                        sums[i] = simd.mul_add(value, factor, sums[i]);
                    });
                }
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += simd.sum(sum);
            }
        }
    }
}
