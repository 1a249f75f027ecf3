//! Normalising each row by its own statistics: layer, RMS, instance and group normalisation.

use smallvec::smallvec;

use super::affine::channel_affine;
use super::{epsilon, vector, with_channels};
use crate::graph::Dims;
use crate::ops::Accepts::{Any, Int};
use crate::ops::elementwise::{Function, add, multiply, shifted, subtract, unary};
use crate::ops::reduce::{mean, sum_products_to, sum_to};
use crate::ops::registry::{define, one};
use crate::ops::sweep::{dot, each_row, load, map, overwrites, part, total, vectorized, zip};
use crate::ops::view::reshape;
use crate::ops::walk::broadcast_dims;
use crate::ops::{Accepts, Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value};
use crate::ops::{Values, check, invalid};
use crate::tensor::ElementType::F32;

/// Statistics are computed in `f32`, which ONNX numbers 1.
const STASH_TYPE: Accepts = Int("stash_type", &[1]);
const LAYER: &[Accepts] = &[Any("axis"), Any("epsilon"), STASH_TYPE];

pub(super) const DEFINITIONS: &[Definition] = &[
    define("LayerNormalization", 3, LAYER, |f, s| layer(f, s, true)),
    define("RMSNormalization", 2, LAYER, |f, s| layer(f, s, false)),
    define(
        "InstanceNormalization",
        3,
        &[Any("epsilon")],
        |flow, site| {
            let (x, channels) = with_channels(flow, site)?;
            let (scale, shift) = (
                vector(flow, site, 1, channels)?,
                vector(flow, site, 2, channels)?,
            );
            let y = Standardize::new(flow, x, 2, epsilon(site)?).add(flow, &[x])?;
            one(channel_affine(flow, y, scale, shift))
        },
    ),
    define(
        "GroupNormalization",
        3,
        &[Any("epsilon"), Any("num_groups"), STASH_TYPE],
        |flow, site| one(group(flow, site)),
    ),
];

fn layer(flow: &mut Flow, site: &Site<'_>, centres: bool) -> Result<Values> {
    let x = check::float(flow, site, 0)?;
    let (axis, dims) = (check::axis_of(flow, site, x, -1)?, flow.dims(x));
    let mut inputs = vec![x, check::float(flow, site, 1)?];
    if site.optional(2).is_some() {
        inputs.push(check::float(flow, site, 2)?);
    }
    for &input in &inputs[1..] {
        if broadcast_dims(&dims, &flow.dims(input))? != dims {
            return Err(invalid!("{} does not fit {}", flow.ty(input), flow.ty(x)));
        }
    }
    let op = Standardize {
        centres,
        ..Standardize::new(flow, x, axis, epsilon(site)?)
    };
    let spans_row = |&input: &Value| flow.ty(input).dims() == &dims[axis..];
    let fused = 1 + inputs[1..]
        .iter()
        .take_while(|input| spans_row(input))
        .count();
    let mut y = op.add(flow, &inputs[..fused])?;
    for (index, &input) in inputs.iter().enumerate().skip(fused) {
        y = if index == 1 {
            multiply(flow, y, input)?
        } else {
            add(flow, y, input)?
        };
    }
    if site.output_count <= 1 || !centres {
        return one(Ok(y));
    }
    let axes: Dims = (axis..dims.len()).collect();
    let centre = mean(flow, x, &axes)?;
    let offsets = subtract(flow, x, centre)?;
    let squares = unary(flow, Function::Power(2.0), offsets)?;
    let variance = mean(flow, squares, &axes)?;
    let padded = shifted(flow, variance, op.epsilon)?;
    Ok(smallvec![
        y,
        centre,
        unary(flow, Function::Power(-0.5), padded)?
    ])
}

fn group(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let (x, channels) = with_channels(flow, site)?;
    let groups = check::required(site.int("num_groups")?, "num_groups")?;
    let Some(groups) = usize::try_from(groups)
        .ok()
        .filter(|&n| channels.checked_rem(n) == Some(0))
    else {
        return Err(invalid!("{channels} channels do not make {groups} groups"));
    };
    let dims = flow.dims(x);
    let length = dims[2..].iter().product::<usize>() * (channels / groups);
    let rows = reshape(flow, x, &[dims[0], groups, length])?;
    let mut y = Standardize::new(flow, rows, 2, epsilon(site)?).add(flow, &[rows])?;
    // Before operator set 21, there is one scale and shift for each group.
    if site.opset >= 21 {
        y = reshape(flow, y, &dims)?;
    }
    let count = flow.dims(y)[1];
    let y = channel_affine(
        flow,
        y,
        vector(flow, site, 1, count)?,
        vector(flow, site, 2, count)?,
    )?;
    reshape(flow, y, &dims)
}

/// Gives rows, which span the axes from `first_axis` on, unit variance. An optional second and
/// third input, each as long as a row, scale and shift the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standardize {
    pub(crate) first_axis: usize,
    length: usize,
    epsilon: f32,
    /// Whether the mean is subtracted first.
    centres: bool,
}

impl Standardize {
    pub(crate) fn new(flow: &Flow, x: Value, first_axis: usize, epsilon: f32) -> Self {
        Self {
            first_axis,
            length: flow.dims(x)[first_axis..].iter().product(),
            epsilon,
            centres: true,
        }
    }

    pub(crate) fn add(self, flow: &mut Flow, inputs: &[Value]) -> Result<Value> {
        flow.add(self, inputs, F32, &flow.dims(inputs[0]))
    }

    /// What to subtract from `row`, and what to multiply it by then.
    fn statistics(&self, row: &[f32]) -> (f32, f32) {
        let count = self.length as f32;
        let mean = if self.centres {
            total(row) / count
        } else {
            0.0
        };
        let variance = dot(row, row, [mean; 2]) / count;
        (mean, 1.0 / (variance + self.epsilon).sqrt())
    }
}

fn optional<'a>(io: &Io<'_, 'a>, index: usize) -> Result<Option<&'a [f32]>> {
    (index < io.inputs.len())
        .then(|| io.input(index))
        .transpose()
}

impl Op for Standardize {
    fn name(&self) -> &str {
        if self.centres {
            "LayerNormalization"
        } else {
            "RMSNormalization"
        }
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (x, gains, biases) = (io.input(0)?, optional(io, 1)?, optional(io, 2)?);
        each_row(io.output(0)?, self.length, 2, &|index, row| {
            load(row, x, index * self.length);
            let (mean, scale) = self.statistics(row);
            match (gains, biases) {
                (None, _) => map(row, &[], move |x| (x - mean) * scale),
                (Some(gains), None) => {
                    zip(row, &[], gains, move |x, gain| (x - mean) * scale * gain)
                }
                (Some(gains), Some(biases)) => vectorized(
                    #[inline(always)]
                    move || {
                        for ((x, gain), bias) in row.iter_mut().zip(gains).zip(biases) {
                            *x = (*x - mean) * scale * gain + bias;
                        }
                    },
                ),
            }
        });
        Ok(())
    }

    overwrites!(0);

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        (input == 0 && axis < self.first_axis).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (x, seed) = (at.inputs[0], at.seed()?);
        let mut gradients: Gradients = smallvec![None];
        if let Some(&gain) = at.inputs.get(1) {
            let standard = self.add(flow, &[x])?;
            gradients.push(Some(sum_products_to(
                flow,
                seed,
                standard,
                &flow.dims(gain),
            )?));
        }
        if let Some(&bias) = at.inputs.get(2) {
            gradients.push(Some(sum_to(flow, seed, &flow.dims(bias))?));
        }
        let inputs = [&[seed], &at.inputs[..at.inputs.len().min(2)]].concat();
        gradients[0] = Some(flow.add(StandardizeGradient(*self), &inputs, F32, &flow.dims(x))?);
        Ok(gradients)
    }
}

/// From the seed, the forward input and any scale. The statistics are computed again.
#[derive(Debug)]
struct StandardizeGradient(Standardize);

impl Op for StandardizeGradient {
    fn name(&self) -> &str {
        "NormalizationGradient"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (seed, inputs, gains) = (io.input(0)?, io.input(1)?, optional(io, 2)?);
        let (length, count) = (self.0.length, self.0.length as f32);
        each_row(io.output(0)?, length, 4, &|index, row| {
            let [seed, x] = [seed, inputs].map(|all| part(all, index * length, length));
            match gains {
                Some(gains) => zip(row, seed, gains, |seed, gain| seed * gain),
                None => load(row, seed, 0),
            }
            let (mean, scale) = self.0.statistics(x);
            let level = if self.0.centres {
                total(row) / count
            } else {
                0.0
            };
            let tilt = dot(row, x, [0.0, mean]) * scale * scale / count;
            zip(row, &[], x, move |g, x| {
                scale * (g - level - (x - mean) * tilt)
            });
        });
        Ok(())
    }

    overwrites!(0);
}
