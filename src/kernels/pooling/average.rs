//! Average pooling.

use super::planes::Planes;
use crate::kernels::threads::whole_lines;
use crate::kernels::vector::{Simd, dispatch};
#[derive(Clone, Copy, Debug)]
pub(crate) struct AveragePool {
    pub planes: Planes,
    /// If padding counts towards an average, how much follows each axis.
    pub counted_padding: Option<[usize; 2]>,
}

impl AveragePool {
    /// One over the number of taps that count along an axis. Those past the padding, which
    /// rounding the output's size up can add, never do.
    fn weight(&self, axis: usize, output: usize) -> f32 {
        let window = self.planes.window();
        let (before, end) = (window.pad[axis], window.pad[axis] + window.input[axis]);
        let counted = match self.counted_padding {
            Some(after) => [0, end + after[axis]],
            None => [before, end],
        };
        let [first, last] = counted.map(|bound| {
            let distance = bound.saturating_sub(output * window.stride[axis]);
            distance
                .div_ceil(window.dilation[axis])
                .min(window.kernel[axis])
        });
        1.0 / (last - first).max(1) as f32
    }

    /// Floats of scratch for [`Self::column_weights`], which is all that the gradient needs.
    pub(crate) fn weights_len(&self) -> usize {
        whole_lines(self.planes.window().output[1])
    }

    /// The weight of each column of outputs, and the rest of the scratch.
    fn column_weights<'a>(&self, scratch: &'a mut [f32]) -> (&'a [f32], &'a mut [f32]) {
        let (weights, rest) = scratch.split_at_mut(self.weights_len());
        weights
            .iter_mut()
            .enumerate()
            .for_each(|(column, weight)| *weight = self.weight(1, column));
        (weights, rest)
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.weights_len() + self.planes.scratch_len()
    }

    pub(crate) fn pool(&self, x: &[f32], y: &mut [f32], scratch: &mut [f32]) {
        let (weights, scratch) = self.column_weights(scratch);
        self.planes
            .crew
            .run(self.planes.shares(x, y), scratch, |(x, y), scratch| {
                dispatch!(self.planes.target.isa, simd => self.share(simd, x, weights, y, scratch));
            });
    }

    #[inline(always)]
    fn share<S: Simd>(
        &self,
        simd: S,
        x: &[f32],
        weights: &[f32],
        y: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (stencil, window) = (&self.planes.stencil, self.planes.window());
        let mut stage = stencil.stage(scratch, 0.0);
        for (index, plane) in x.chunks_exact(window.input_len()).enumerate() {
            for rows in stencil.bands() {
                stage.load(simd, plane, rows);
                stage.sweep(
                    simd,
                    simd.zero(),
                    #[inline(always)]
                    |sum, _, value| simd.add(sum, value),
                    #[inline(always)]
                    |row, column, sum| {
                        let weight = simd.mul(
                            simd.load(&weights[column..]),
                            simd.splat(self.weight(0, row)),
                        );
                        let at = index * window.output_len() + row * window.output[1] + column;
                        simd.store(&mut y[at..], simd.mul(sum, weight));
                    },
                );
            }
        }
    }

    pub(crate) fn spread(&self, dy: &[f32], dx: &mut [f32], scratch: &mut [f32]) {
        let (window, (weights, _)) = (*self.planes.window(), self.column_weights(scratch));
        self.planes.backward(dx, |plane, dx| {
            let rows = dy[plane * window.output_len()..][..window.output_len()]
                .chunks_exact(window.output[1]);
            for (row, gradients) in rows.enumerate() {
                let row_weight = self.weight(0, row);
                for y in (0..window.kernel[0]).filter_map(|tap| window.source(0, row, tap)) {
                    for (column, (gradient, weight)) in gradients.iter().zip(weights).enumerate() {
                        for x in
                            (0..window.kernel[1]).filter_map(|tap| window.source(1, column, tap))
                        {
                            dx[y * window.input[1] + x] += gradient * weight * row_weight;
                        }
                    }
                }
            }
        });
    }
}
