//! Max pooling. For the backward pass it keeps which tap won, as a byte.

use rayon::prelude::*;
use smallvec::smallvec;

use super::planes::Planes;
use crate::graph::TensorType;
use crate::ops::dense::simd::{Simd, dispatch};
use crate::ops::dense::window::Window;
use crate::ops::{Backward, Flow, Gradients, Io, Op, Result, Site, Values, unsupported};
use crate::tensor::ElementType;

/// The most taps that a byte can tell apart.
const MAX_TAPS: usize = 256;

pub(super) fn lower(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    let (planes, dims) = Planes::of(flow, site)?;
    let mut types = vec![TensorType::new(ElementType::F32, &dims)?];
    if flow.training && planes.window().taps() <= MAX_TAPS {
        types.push(TensorType::new(ElementType::U8, &dims)?);
    }
    Ok(smallvec![
        flow.add_many(MaxPool(planes), &[site.input(0)?], &types)?[0]
    ])
}

#[derive(Debug)]
pub(crate) struct MaxPool(pub(super) Planes);

impl MaxPool {
    pub(crate) fn window(&self) -> Window {
        *self.0.window()
    }

    /// NaN wins, and otherwise the first of equal taps. `winners` may be empty.
    pub(super) fn pool(&self, x: &[f32], y: &mut [f32], winners: &mut [u8], scratch: &mut [f32]) {
        let (isa, shares) = (self.0.isa, self.0.shares(x, y, scratch));
        if winners.is_empty() {
            shares.for_each(|(x, y, scratch)| dispatch!(isa, simd => self.share::<_, false>(simd, x, y, &mut [], scratch)));
        } else {
            let shares =
                shares.zip(winners.par_chunks_mut(self.0.share * self.0.window().output_len()));
            shares.for_each(|((x, y, scratch), winners)| dispatch!(isa, simd => self.share::<_, true>(simd, x, y, winners, scratch)));
        }
    }

    #[inline(always)]
    fn share<S: Simd, const WINNERS: bool>(
        &self,
        simd: S,
        x: &[f32],
        y: &mut [f32],
        winners: &mut [u8],
        scratch: &mut [f32],
    ) {
        let (stencil, window) = (&self.0.stencil, self.0.window());
        let mut stage = stencil.stage(scratch, f32::NEG_INFINITY);
        for (index, plane) in x.chunks_exact(window.input_len()).enumerate() {
            for rows in stencil.bands() {
                stage.load(simd, plane, rows);
                stage.sweep(
                    simd,
                    (simd.splat(f32::NEG_INFINITY), simd.zero()),
                    #[inline(always)]
                    |(best, winner), tap, value| {
                        // The tap's number rides in the bits of a float, which are only selected.
                        let (wins, tap) = (
                            simd.beats(value, best),
                            simd.splat(f32::from_bits(tap as u32)),
                        );
                        (
                            simd.select(wins, value, best),
                            simd.select(wins, tap, winner),
                        )
                    },
                    #[inline(always)]
                    |row, column, (best, winner)| {
                        let at = index * window.output_len() + row * window.output[1] + column;
                        simd.store(&mut y[at..], best);
                        if WINNERS {
                            let taps = simd.to_array(winner).map(|tap| tap.to_bits() as u8);
                            match winners.get_mut(at..at + S::LANES) {
                                Some(to) => to.copy_from_slice(&taps[..S::LANES]),
                                None => winners[at..]
                                    .iter_mut()
                                    .zip(taps)
                                    .for_each(|(to, tap)| *to = tap),
                            }
                        }
                    },
                );
            }
        }
    }
}

impl Op for MaxPool {
    fn name(&self) -> &str {
        "MaxPool"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let winners = if io.outputs.len() > 1 {
            io.output(1)?
        } else {
            &mut []
        };
        self.pool(io.input(0)?, io.output(0)?, winners, io.scratch()?);
        Ok(())
    }

    fn scratch_bytes(&self) -> usize {
        self.0.scratch_len() * size_of::<f32>()
    }

    fn flops(&self) -> f64 {
        self.0.flops()
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis < 2).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let winners = at
            .outputs
            .get(1)
            .ok_or_else(|| unsupported!("a window of over {MAX_TAPS} elements has no gradient"))?;
        let (inputs, dims) = ([at.seed()?, *winners], flow.dims(at.inputs[0]));
        Ok(smallvec![Some(flow.add(
            MaxPoolGradient(self.0),
            &inputs,
            ElementType::F32,
            &dims
        )?)])
    }
}

#[derive(Debug)]
pub(super) struct MaxPoolGradient(pub Planes);

impl MaxPoolGradient {
    pub(super) fn spread(&self, dy: &[f32], winners: &[u8], dx: &mut [f32]) {
        let window = *self.0.window();
        let taps: [[u8; 2]; MAX_TAPS] = std::array::from_fn(|tap| {
            [tap / window.kernel[1], tap % window.kernel[1]].map(|at| at as u8)
        });
        self.0.backward(dx, |plane, dx| {
            for row in 0..window.output[0] {
                let start = plane * window.output_len() + row * window.output[1];
                let outputs = dy[start..][..window.output[1]]
                    .iter()
                    .zip(&winners[start..]);
                for (column, (gradient, &winner)) in outputs.enumerate() {
                    let [down, across] = taps[usize::from(winner)].map(usize::from);
                    if let (Some(y), Some(x)) = (
                        window.source(0, row, down),
                        window.source(1, column, across),
                    ) {
                        dx[y * window.input[1] + x] += gradient;
                    }
                }
            }
        });
    }
}

impl Op for MaxPoolGradient {
    fn name(&self) -> &str {
        "MaxPoolGradient"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.spread(io.input(0)?, io.input(1)?, io.output(0)?);
        Ok(())
    }
}
