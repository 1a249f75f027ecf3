//! Normalising rows by their own statistics, and planes by their channel's.

use super::sweep::Input::{self, InOutput};
use super::threads::Target;
use super::vector::dispatch;
use super::walk::Around;

/// Rows that are given unit variance.
pub(crate) struct Rows {
    pub target: Target,
    pub length: usize,
    pub epsilon: f32,
    /// Whether the mean is subtracted first.
    pub centres: bool,
}

impl Rows {
    fn mean(&self, row: &[f32]) -> f32 {
        if self.centres {
            self.target.isa.total(row) / self.length as f32
        } else {
            0.0
        }
    }

    /// What to subtract from `row`, and what to multiply it by then.
    fn statistics(&self, row: &[f32]) -> (f32, f32) {
        let mean = self.mean(row);
        let variance = self.target.isa.dot(row, row, [mean; 2]) / self.length as f32;
        (mean, 1.0 / (variance + self.epsilon).sqrt())
    }

    /// `biases` count only with `gains`.
    pub(crate) fn standardize(
        &self,
        x: Input<'_, f32>,
        [gains, biases]: [Option<&[f32]>; 2],
        y: &mut [f32],
    ) {
        let isa = self.target.isa;
        self.target.each_row(y, self.length, 2, &|index, row| {
            x.load(row, index * self.length);
            let (mean, scale) = self.statistics(row);
            match (gains, biases) {
                (None, _) => isa.map(row, InOutput, move |x| (x - mean) * scale),
                (Some(gains), None) => isa.zip(row, InOutput, gains, move |x, gain| {
                    (x - mean) * scale * gain
                }),
                (Some(gains), Some(biases)) => dispatch!(isa, _simd => {
                    let (mean, scale) = (mean, scale);
                    for ((x, gain), bias) in row.iter_mut().zip(gains).zip(biases) {
                        *x = (*x - mean) * scale * gain + bias;
                    }
                }),
            }
        });
    }

    /// The statistics are computed again, from the forward `inputs`.
    pub(crate) fn gradient(
        &self,
        seed: Input<'_, f32>,
        inputs: &[f32],
        gains: Option<&[f32]>,
        gradient: &mut [f32],
    ) {
        let (isa, length) = (self.target.isa, self.length);
        self.target.each_row(gradient, length, 4, &|index, row| {
            let (seed, x) = (
                seed.part(index * length, length),
                &inputs[index * length..][..length],
            );
            match gains {
                Some(gains) => isa.zip(row, seed, gains, |seed, gain| seed * gain),
                None => seed.load(row, 0),
            }
            let ((mean, scale), level) = (self.statistics(x), self.mean(row));
            let tilt = isa.dot(row, x, [0.0, mean]) * scale * scale / length as f32;
            isa.zip(row, InOutput, x, move |g, x| {
                scale * (g - level - (x - mean) * tilt)
            });
        });
    }
}

/// A tensor of samples, channels and planes.
pub(crate) struct Channels {
    pub target: Target,
    pub around: Around,
}

impl Channels {
    fn plane<'a>(&self, all: &'a [f32], plane: usize) -> &'a [f32] {
        &all[plane * self.around.inner..][..self.around.inner]
    }

    /// Calls `job` with each plane of `output`, its number, and its channel's value of each vector.
    fn each_plane<const N: usize>(
        &self,
        vectors: [&[f32]; N],
        output: &mut [f32],
        job: impl Fn(usize, [f32; N], &mut [f32]) + Sync,
    ) {
        self.target
            .each_row(output, self.around.inner, 1, &|plane, y| {
                job(
                    plane,
                    vectors.map(|vector| vector[plane % self.around.length]),
                    y,
                );
            });
    }

    /// Fills `output` with each channel's sum of `of_plane(channel, plane)`, times `factor`.
    fn sum_planes(
        &self,
        output: &mut [f32],
        factor: f64,
        of_plane: &(dyn Fn(usize, usize) -> f32 + Sync),
    ) {
        let Around {
            outer,
            length,
            inner,
        } = self.around;
        self.target
            .each_row(output, 1, outer * inner, &|channel, output| {
                let planes = (0..outer).map(|sample| of_plane(channel, sample * length + channel));
                output[0] = (planes.map(f64::from).sum::<f64>() * factor) as f32;
            });
    }

    /// `x * scale + shift`.
    pub(crate) fn affine(&self, x: Input<'_, f32>, vectors: [&[f32]; 2], y: &mut [f32]) {
        self.each_plane(vectors, y, |plane, [scale, shift], y| {
            self.target
                .isa
                .map(y, x.part(plane * y.len(), y.len()), move |x| {
                    x * scale + shift
                });
        });
    }

    /// Each channel's mean and population variance.
    pub(crate) fn moments(&self, x: &[f32], means: &mut [f32], variances: &mut [f32]) {
        let (isa, share) = (
            self.target.isa,
            1.0 / (self.around.outer * self.around.inner) as f64,
        );
        self.sum_planes(means, share, &|_, plane| isa.total(self.plane(x, plane)));
        self.sum_planes(variances, share, &|channel, plane| {
            isa.dot(
                self.plane(x, plane),
                self.plane(x, plane),
                [means[channel]; 2],
            )
        });
    }

    /// `(x - mean) / deviation * gain + bias`.
    pub(crate) fn normalize(&self, x: Input<'_, f32>, vectors: [&[f32]; 4], y: &mut [f32]) {
        self.each_plane(vectors, y, |plane, [mean, deviation, gain, bias], y| {
            let (x, scale) = (x.part(plane * y.len(), y.len()), gain / deviation);
            self.target
                .isa
                .map(y, x, move |x| (x - mean) * scale + bias);
        });
    }

    /// Each channel's sum of `seed * (x - mean)`.
    pub(crate) fn covariance(&self, [seed, x, means]: [&[f32]; 3], output: &mut [f32]) {
        self.sum_planes(output, 1.0, &|channel, plane| {
            self.target.isa.dot(
                self.plane(seed, plane),
                self.plane(x, plane),
                [0.0, means[channel]],
            )
        });
    }

    /// The gradient of [`normalize`](Self::normalize), where the mean and deviation are those of `x`.
    pub(crate) fn gradient(
        &self,
        seed: Input<'_, f32>,
        x: &[f32],
        vectors: [&[f32]; 5],
        gradient: &mut [f32],
    ) {
        let count = (self.around.outer * self.around.inner) as f32;
        self.each_plane(
            vectors,
            gradient,
            |plane, [mean, deviation, gain, by_gain, by_bias], output| {
                let (scale, level, tilt) = (
                    gain / deviation,
                    by_bias / count,
                    by_gain / (deviation * count),
                );
                let seed = seed.part(plane * output.len(), output.len());
                self.target
                    .isa
                    .zip(output, seed, self.plane(x, plane), move |seed, x| {
                        scale * (seed - level - (x - mean) * tilt)
                    });
            },
        );
    }

    /// The sum of each channel with some before and after it.
    pub(crate) fn neighbour_sums(&self, [before, after]: [usize; 2], x: &[f32], y: &mut [f32]) {
        let Around { length, inner, .. } = self.around;
        self.target.each_row(y, inner, 4, &|plane, sums| {
            let channel = plane % length;
            sums.fill(0.0);
            for neighbour in plane - before.min(channel)..=plane + after.min(length - 1 - channel) {
                self.target
                    .isa
                    .zip(sums, InOutput, self.plane(x, neighbour), |sum, x| sum + x);
            }
        });
    }
}
