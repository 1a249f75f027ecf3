//! Max pooling. For the backward pass it keeps which tap won, as a byte.

use super::planes::Planes;

use crate::kernels::vector::{Simd, dispatch};

/// The most taps that a byte can tell apart.
const MAX_TAPS: usize = 256;

#[derive(Debug)]
pub(crate) struct MaxPool(pub Planes);

impl MaxPool {
    /// NaN wins, and otherwise the first of equal taps.
    pub(crate) fn pool(
        &self,
        x: &[f32],
        y: &mut [f32],
        winners: Option<&mut [u8]>,
        scratch: &mut [f32],
    ) {
        let (isa, crew, shares) = (self.0.target.isa, self.0.crew, self.0.shares(x, y));
        let Some(winners) = winners else {
            return crew.run(shares, scratch, |(x, y), scratch| {
                dispatch!(isa, simd => self.share::<_, false>(simd, x, y, &mut [], scratch));
            });
        };
        let winners = winners.chunks_mut(self.0.share * self.0.window().output_len());
        crew.run(
            shares.zip(winners),
            scratch,
            |((x, y), winners), scratch| {
                dispatch!(isa, simd => self.share::<_, true>(simd, x, y, winners, scratch));
            },
        );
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
    pub(crate) fn spread(&self, dy: &[f32], winners: &[u8], dx: &mut [f32]) {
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
