//! Batch normalisation, with stored statistics or with the batch's own.

use smallvec::smallvec;

use super::affine::{channel_affine, channel_dims};
use super::{epsilon, vector, with_channels};
use crate::graph::TensorType;
use crate::ops::Accepts::{Any, Int};
use crate::ops::elementwise::{Function, add, divide, multiply, scaled, shifted, subtract, unary};
use crate::ops::reduce::sum_to;
use crate::ops::registry::{define, one};
use crate::ops::sweep::{dot, each_row, map, overwrites, part, total, zip};
use crate::ops::view::reshape;
use crate::ops::walk::Around;
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value, Values};
use crate::ops::{check, invalid};
use crate::tensor::ElementType::F32;

pub(super) const DEFINITIONS: &[Definition] = &[define(
    "BatchNormalization",
    5,
    &[
        Any("epsilon"),
        Any("momentum"),
        Int("training_mode", &[0, 1]),
        Int("spatial", &[1]),
    ],
    lower,
)];

fn lower(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    let (x, channels) = with_channels(flow, site)?;
    let [gain, bias, mean, variance] =
        [1, 2, 3, 4].map(|index| vector(flow, site, index, channels));
    let (gain, bias, stored) = (gain?, bias?, [mean?, variance?]);
    stored
        .iter()
        .for_each(|&statistic| flow.exclude_from_training(statistic));
    // Before operator set 14, asking for the statistics is what states the mode.
    if !check::flag(
        site,
        "training_mode",
        site.opset < 14 && site.output_count > 1,
    )? {
        let deviation = deviation(flow, stored[1], epsilon(site)?)?;
        let scale = divide(flow, gain, deviation)?;
        let centre = multiply(flow, stored[0], scale)?;
        let shift = subtract(flow, bias, centre)?;
        return one(channel_affine(flow, x, scale, shift));
    }
    let dims = flow.dims(x);
    let (around, ty) = (Around::axis(&dims, 1), TensorType::new(F32, &[channels])?);
    if around.outer * around.inner == 0 {
        return Err(invalid!("an empty batch has no statistics"));
    }
    let batch = flow.add_many(Moments(around), &[x], &[ty.clone(), ty])?;
    let deviation = deviation(flow, batch[1], epsilon(site)?)?;
    let inputs = [x, batch[0], deviation, gain, bias];
    let mut outputs: Values = smallvec![flow.add(Normalize(around), &inputs, F32, &dims)?];
    let momentum = site.float("momentum")?.unwrap_or(0.9);
    for (stored, &batch) in stored.into_iter().zip(&batch) {
        let (old, new) = (
            scaled(flow, stored, momentum)?,
            scaled(flow, batch, 1.0 - momentum)?,
        );
        let next = add(flow, old, new)?;
        flow.track_statistic(stored, next);
        outputs.push(next);
    }
    if site.opset < 14 {
        outputs.extend(batch);
    }
    Ok(outputs)
}

fn deviation(flow: &mut Flow, variance: Value, epsilon: f32) -> Result<Value> {
    let padded = shifted(flow, variance, epsilon)?;
    unary(flow, Function::Sqrt, padded)
}

/// Fills `output` with each channel's sum of `of_plane(channel, first element)`, times `factor`.
fn sum_planes(
    around: Around,
    output: &mut [f32],
    factor: f64,
    of_plane: &(dyn Fn(usize, usize) -> f32 + Sync),
) {
    each_row(
        output,
        1,
        around.outer * around.inner,
        &|channel, output| {
            let starts =
                (0..around.outer).map(|sample| (sample * around.length + channel) * around.inner);
            let sum: f64 = starts
                .map(|start| f64::from(of_plane(channel, start)))
                .sum();
            output[0] = (sum * factor) as f32;
        },
    );
}

/// Each channel's mean and population variance.
#[derive(Debug)]
struct Moments(Around);

impl Op for Moments {
    fn name(&self) -> &str {
        "BatchStatistics"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (x, means, variances) = (io.input::<f32>(0)?, io.output(0)?, io.output(1)?);
        let plane = |start| part(x, start, self.0.inner);
        let share = 1.0 / (self.0.outer * self.0.inner) as f64;
        sum_planes(self.0, means, share, &|_, start| total(plane(start)));
        sum_planes(self.0, variances, share, &|channel, start| {
            dot(plane(start), plane(start), [means[channel]; 2])
        });
        Ok(())
    }

    /// [`Normalize`] accounts for the statistics itself, so only other readers send seeds here.
    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (x, share) = (at.inputs[0], 1.0 / (self.0.outer * self.0.inner) as f32);
        let zeros = flow.literal(&[self.0.length], &vec![0f32; check::table(self.0.length)?])?;
        let by_mean = scaled(flow, at.seeds[0].unwrap_or(zeros), share)?;
        let scale = scaled(flow, at.seeds[1].unwrap_or(zeros), 2.0 * share)?;
        let centre = multiply(flow, at.outputs[0], scale)?;
        let shift = subtract(flow, by_mean, centre)?;
        Ok(smallvec![Some(channel_affine(flow, x, scale, shift)?)])
    }
}

/// `(x - mean) / deviation * gain + bias`, where the mean and deviation are those of `x`.
#[derive(Debug)]
struct Normalize(Around);

impl Op for Normalize {
    fn name(&self) -> &str {
        "BatchNormalization"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (x, Around { length, inner, .. }) = (io.input(0)?, self.0);
        let vectors: [&[f32]; 4] = [io.input(1)?, io.input(2)?, io.input(3)?, io.input(4)?];
        each_row(io.output(0)?, inner, 1, &|plane, y| {
            let [mean, deviation, gain, bias] = vectors.map(|vector| vector[plane % length]);
            let scale = gain / deviation;
            map(y, part(x, plane * inner, inner), move |x| {
                (x - mean) * scale + bias
            });
        });
        Ok(())
    }

    overwrites!(0);

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (seed, [x, mean, deviation, gain]) = (at.seed()?, [0, 1, 2, 3].map(|i| at.inputs[i]));
        let (dims, vector) = (flow.dims(x), [self.0.length]);
        let by_bias = sum_to(flow, seed, &channel_dims(&dims))?;
        let by_bias = reshape(flow, by_bias, &vector)?;
        let covariance = flow.add(Covariance(self.0), &[seed, x, mean], F32, &vector)?;
        let by_gain = divide(flow, covariance, deviation)?;
        let inputs = [seed, x, mean, deviation, gain, by_gain, by_bias];
        let by_x = flow.add(NormalizeGradient(self.0), &inputs, F32, &dims)?;
        Ok(smallvec![
            Some(by_x),
            None,
            None,
            Some(by_gain),
            Some(by_bias)
        ])
    }
}

/// Each channel's sum of `seed * (x - mean)`.
#[derive(Debug)]
struct Covariance(Around);

impl Op for Covariance {
    fn name(&self) -> &str {
        "BatchCovariance"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (seed, x, means) = (io.input(0)?, io.input(1)?, io.input::<f32>(2)?);
        sum_planes(self.0, io.output(0)?, 1.0, &|channel, start| {
            let [seed, x] = [seed, x].map(|all| part(all, start, self.0.inner));
            dot(seed, x, [0.0, means[channel]])
        });
        Ok(())
    }
}

#[derive(Debug)]
struct NormalizeGradient(Around);

impl Op for NormalizeGradient {
    fn name(&self) -> &str {
        "BatchNormalizationGradient"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (
            seed,
            x,
            Around {
                outer,
                length,
                inner,
            },
        ) = (io.input(0)?, io.input(1)?, self.0);
        let vectors: [&[f32]; 5] = [
            io.input(2)?,
            io.input(3)?,
            io.input(4)?,
            io.input(5)?,
            io.input(6)?,
        ];
        let count = (outer * inner) as f32;
        each_row(io.output(0)?, inner, 2, &|plane, output| {
            let [mean, deviation, gain, by_gain, by_bias] =
                vectors.map(|vector| vector[plane % length]);
            let (scale, level, tilt) = (
                gain / deviation,
                by_bias / count,
                by_gain / (deviation * count),
            );
            let [seed, x] = [seed, x].map(|all| part(all, plane * inner, inner));
            zip(output, seed, x, move |seed, x| {
                scale * (seed - level - (x - mean) * tilt)
            });
        });
        Ok(())
    }

    overwrites!(0);
}
