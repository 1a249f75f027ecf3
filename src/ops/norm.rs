//! Normalisation: by batch, layer, group, instance and neighbouring channels.

use smallvec::smallvec;

use super::check;
use super::definition::Accepts::{self, Any, Int};
use super::definition::Halves::WidenedWithStatistics;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::formula::{Function, Rule};
use crate::ir::{
    Axes, Builder, Op, Result, Size, Standardize, Type, Value, Values, invalid, product, shape,
};
use crate::tensor::ElementType::F32;

/// Statistics are computed in `f32`, which ONNX numbers 1.
const STASH_TYPE: Accepts = Int("stash_type", &[1]);
const LAYER: &[Accepts] = &[Any("axis"), Any("epsilon"), STASH_TYPE];

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "BatchNormalization",
        5,
        &[
            Any("epsilon"),
            Any("momentum"),
            Int("training_mode", &[0, 1]),
            Int("spatial", &[1]),
        ],
        batch,
    ),
    define("LayerNormalization", 3, LAYER, |b, s| layer(b, s, true)).with(WidenedWithStatistics),
    define("RMSNormalization", 2, LAYER, |b, s| layer(b, s, false)),
    define("SimplifiedLayerNormalization", 2, LAYER, |b, s| {
        layer(b, s, false)
    }),
    define(
        "com.microsoft.SkipLayerNormalization",
        5,
        &[Any("epsilon")],
        |b, s| skip(b, s, true),
    ),
    define(
        "com.microsoft.SkipSimplifiedLayerNormalization",
        4,
        &[Any("epsilon")],
        |b, s| skip(b, s, false),
    ),
    define("InstanceNormalization", 3, &[Any("epsilon")], |b, site| {
        let x = with_channels(b, site)?;
        one(by_plane(b, site, x, None))
    }),
    define(
        "GroupNormalization",
        3,
        &[Any("epsilon"), Any("num_groups"), STASH_TYPE],
        |b, site| one(group(b, site)),
    ),
    define(
        "LRN",
        1,
        &[Any("alpha"), Any("beta"), Any("bias"), Any("size")],
        |b, site| one(local_response(b, site)),
    ),
    define(
        "LpNormalization",
        1,
        &[Any("axis"), Int("p", &[1, 2])],
        |b, site| {
            let x = check::float(b, site, 0)?;
            let axes = [check::axis_of(b, site, x, -1)?];
            let norm = if site.int("p")? == Some(1) {
                b.l1_norm(x, &axes)?
            } else {
                b.l2_norm(x, &axes)?
            };
            // A line of zeros stays zeros.
            let (is_zero, unit) = (b.combine_with(Rule::Equal, norm, 0.0)?, b.scalar(F32, 1.0)?);
            let norm = b.select(is_zero, unit, norm)?;
            one(b.divide(x, norm))
        },
    ),
];

fn epsilon(site: &Site<'_>) -> Result<f32> {
    Ok(site.float("epsilon")?.unwrap_or(1e-5))
}

/// Input 0, which is `f32` with channels as its second axis.
fn with_channels(b: &Builder, site: &Site<'_>) -> Result<Value> {
    match check::float(b, site, 0)? {
        x if b.rank(x) < 2 => Err(invalid!("its input {} has no channels", b.show(x))),
        x => Ok(x),
    }
}

fn batch(b: &mut Builder, site: &Site<'_>) -> Result<Values> {
    let x = with_channels(b, site)?;
    let dims = b.dims(x);
    let [gain, bias, mean, variance] =
        [1, 2, 3, 4].map(|index| check::shaped(b, site, index, &dims[1..2]));
    let (gain, bias, stored) = (gain?, bias?, [mean?, variance?]);
    b.learning.untrained.extend(stored);
    let deviation = |b: &mut Builder, variance| {
        let padded = b.shifted(variance, epsilon(site)?)?;
        b.unary(Function::Sqrt, padded)
    };
    // Before operator set 14, asking for the statistics is what states the mode.
    if !check::flag(
        site,
        "training_mode",
        site.opset < 14 && site.output_count > 1,
    )? {
        let deviation = deviation(b, stored[1])?;
        let scale = b.divide(gain, deviation)?;
        let centre = b.multiply(stored[0], scale)?;
        let shift = b.subtract(bias, centre)?;
        return one(b.add_alike(Op::ChannelAffine, &[x, scale, shift]));
    }
    if !b.symbols.at_least(&(product(&dims[2..]) * &dims[0]), 1) {
        return Err(invalid!("an empty batch has no statistics"));
    }
    let ty = Type::new(F32, &dims[1..2]);
    let own = b.add_many(Op::Moments, &[x], &[ty.clone(), ty])?;
    let deviation = deviation(b, own[1])?;
    let mut outputs: Values =
        smallvec![b.add_alike(Op::Normalize, &[x, own[0], deviation, gain, bias])?];
    let momentum = site.float("momentum")?.unwrap_or(0.9);
    for (stored, &own) in stored.into_iter().zip(&own) {
        let (old, new) = (b.scaled(stored, momentum)?, b.scaled(own, 1.0 - momentum)?);
        let next = b.plus(old, new)?;
        b.learning.statistics.push((stored, next));
        outputs.push(next);
    }
    if site.opset < 14 {
        outputs.extend(own);
    }
    Ok(outputs)
}

/// `x` standardised, times a gain and plus any bias. Its mean and inverse deviation follow if asked for.
fn rows(
    b: &mut Builder,
    op: Standardize,
    x: Value,
    gain_and_bias: &[Value],
    with_statistics: bool,
) -> Result<Values> {
    let dims = b.dims(x);
    for &input in gain_and_bias {
        b.same_type(x, input)?;
        if !b.fits_within(input, &dims)? {
            return Err(invalid!("{} does not fit {}", b.show(input), b.show(x)));
        }
    }
    let fused = gain_and_bias
        .iter()
        .take_while(|&&input| {
            b.symbols
                .all_agree(&b.ty(input).dims, &dims[op.first_axis..])
        })
        .count();
    let mut y = b.add_alike(
        Op::Standardize(op),
        &[&[x], &gain_and_bias[..fused]].concat(),
    )?;
    for (index, &input) in gain_and_bias.iter().enumerate().skip(fused) {
        y = if index == 0 {
            b.multiply(y, input)?
        } else {
            b.plus(y, input)?
        };
    }
    if !with_statistics {
        return one(Ok(y));
    }
    let axes: Axes = (op.first_axis..dims.len()).collect();
    let centre = b.mean(x, &axes)?;
    let offsets = if op.centres {
        b.subtract(x, centre)?
    } else {
        x
    };
    let squares = b.unary(Function::Power(2.0), offsets)?;
    let variance = b.mean(squares, &axes)?;
    let padded = b.shifted(variance, op.epsilon)?;
    Ok(smallvec![
        y,
        centre,
        b.unary(Function::Power(-0.5), padded)?
    ])
}

fn layer(b: &mut Builder, site: &Site<'_>, centres: bool) -> Result<Values> {
    let x = check::float(b, site, 0)?;
    let op = Standardize {
        first_axis: check::axis_of(b, site, x, -1)?,
        epsilon: epsilon(site)?,
        centres,
    };
    let gain_and_bias = Vec::from_iter([site.input(1)?].into_iter().chain(site.optional(2)));
    rows(b, op, x, &gain_and_bias, centres && site.output_count > 1)
}

/// Of the sum of two inputs and a bias, which is the last output.
fn skip(b: &mut Builder, site: &Site<'_>, centres: bool) -> Result<Values> {
    let mut sum = check::float(b, site, 0)?;
    for term in [site.input(1)?]
        .into_iter()
        .chain(site.optional(3 + usize::from(centres)))
    {
        if !b.fits_within(term, &b.dims(sum))? {
            return Err(invalid!("{} does not fit {}", b.show(term), b.show(sum)));
        }
        sum = b.plus(sum, term)?;
    }
    let op = Standardize {
        first_axis: check::axis(-1, b.rank(sum))?,
        epsilon: site.float("epsilon")?.unwrap_or(1e-12),
        centres,
    };
    let gain_and_bias = Vec::from_iter(
        [site.input(2)?]
            .into_iter()
            .chain(site.optional(3).filter(|_| centres)),
    );
    let mut outputs = rows(b, op, sum, &gain_and_bias, true)?;
    outputs.push(sum);
    Ok(outputs)
}

/// Standardises all after the second axis, then scales and shifts it under the shape `dims`.
fn by_plane(b: &mut Builder, site: &Site<'_>, x: Value, dims: Option<&[Size]>) -> Result<Value> {
    let mut y = b.add_alike(
        Op::Standardize(Standardize {
            first_axis: 2,
            epsilon: epsilon(site)?,
            centres: true,
        }),
        &[x],
    )?;
    if let Some(dims) = dims {
        y = b.reshape(y, dims)?;
    }
    let [scale, shift] = [1, 2].map(|index| check::shaped(b, site, index, &b.dims(y)[1..2]));
    b.add_alike(Op::ChannelAffine, &[y, scale?, shift?])
}

fn group(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let (x, groups) = (
        with_channels(b, site)?,
        check::required(site.int("num_groups")?, "num_groups")?,
    );
    let dims = b.dims(x);
    let Some(each) = (groups > 0)
        .then(|| b.symbols.divide(&dims[1], &groups.into()))
        .flatten()
    else {
        return Err(invalid!(
            "{} channels do not make {groups} groups",
            dims[1].at(b.symbols.largest())
        ));
    };
    let rows = b.reshape(x, &shape![&dims[0], groups, product(&dims[2..]) * each])?;
    // Before operator set 21, there is one scale and shift for each group.
    let y = by_plane(b, site, rows, (site.opset >= 21).then_some(&dims))?;
    b.reshape(y, &dims)
}

fn local_response(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let x = with_channels(b, site)?;
    let Some(size @ 1..) = site.int("size")? else {
        return Err(invalid!("it needs a positive size"));
    };
    let squares = b.unary(Function::Power(2.0), x)?;
    let sums = b.add_alike(
        Op::NeighbourSum([(size as usize - 1) / 2, size as usize / 2]),
        &[squares],
    )?;
    let energy = b.scaled(sums, site.float("alpha")?.unwrap_or(1e-4) / size as f32)?;
    let energy = b.shifted(energy, site.float("bias")?.unwrap_or(1.0))?;
    let damping = b.unary(
        Function::Power(-site.float("beta")?.unwrap_or(0.75)),
        energy,
    )?;
    b.multiply(x, damping)
}
