//! Average pooling.

use rayon::prelude::*;
use smallvec::smallvec;

use super::planes::Planes;
use crate::ops::dense::simd::{Simd, dispatch};
use crate::ops::dense::tasks::whole_lines;
use crate::ops::{Backward, Flow, Gradients, Io, Op, Result, Site, Values};
use crate::tensor::ElementType;

pub(super) fn lower(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    let (planes, dims) = Planes::of(flow, site)?;
    let counts_padding = site.int("count_include_pad")?.unwrap_or(0) != 0;
    Ok(smallvec![flow.add(
        AveragePool {
            planes,
            counts_padding
        },
        &[site.input(0)?],
        ElementType::F32,
        &dims
    )?])
}

#[derive(Clone, Copy, Debug)]
pub(super) struct AveragePool {
    pub planes: Planes,
    pub counts_padding: bool,
}

impl AveragePool {
    /// One over the number of taps that count along an axis. Those past the padding, which
    /// rounding the output's size up can add, never do.
    fn weight(&self, axis: usize, output: usize) -> f32 {
        let window = self.planes.window();
        let (before, end) = (window.pad[axis], window.pad[axis] + window.input[axis]);
        let counted = if self.counts_padding {
            [0, end + self.planes.pad_after[axis]]
        } else {
            [before, end]
        };
        let [first, last] = counted.map(|bound| {
            let distance = bound.saturating_sub(output * window.stride[axis]);
            distance
                .div_ceil(window.dilation[axis])
                .min(window.kernel[axis])
        });
        1.0 / (last - first).max(1) as f32
    }

    /// Floats of scratch for [`Self::column_weights`].
    fn weights_len(&self) -> usize {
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

    pub(super) fn pool(&self, x: &[f32], y: &mut [f32], scratch: &mut [f32]) {
        let (weights, scratch) = self.column_weights(scratch);
        let shares = self.planes.shares(x, y, scratch);
        shares.for_each(|(x, y, scratch)| dispatch!(self.planes.isa, simd => self.share(simd, x, weights, y, scratch)));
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

    pub(super) fn spread(&self, dy: &[f32], dx: &mut [f32], scratch: &mut [f32]) {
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

impl Op for AveragePool {
    fn name(&self) -> &str {
        "AveragePool"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.pool(io.input(0)?, io.output(0)?, io.scratch()?);
        Ok(())
    }

    fn scratch_bytes(&self) -> usize {
        (self.weights_len() + self.planes.scratch_len()) * size_of::<f32>()
    }

    fn flops(&self) -> f64 {
        self.planes.flops()
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis < 2).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let dims = flow.dims(at.inputs[0]);
        Ok(smallvec![Some(flow.add(
            AveragePoolGradient(*self),
            &[at.seed()?],
            ElementType::F32,
            &dims
        )?)])
    }
}

#[derive(Debug)]
struct AveragePoolGradient(AveragePool);

impl Op for AveragePoolGradient {
    fn name(&self) -> &str {
        "AveragePoolGradient"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.0.spread(io.input(0)?, io.output(0)?, io.scratch()?);
        Ok(())
    }

    fn scratch_bytes(&self) -> usize {
        self.0.weights_len() * size_of::<f32>()
    }
}
