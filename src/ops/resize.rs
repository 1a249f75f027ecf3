//! Resampling, one axis at a time: by the nearest element, or by a weighted sum of several.

use std::cmp::Reverse;

use super::check;
use super::definition::Accepts::{self, Any, Int, Text};
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::formula::{Coordinates, Filter, Rounding};
use crate::ir::{Builder, Op, Resize, Result, Scale, Size, Symbols, Type, Value, invalid, shape};
use crate::tensor::ElementType::{F32, I64};

const COORDINATES: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
];

const RESIZE: &[Accepts] = &[
    Text("mode", &["nearest", "linear", "cubic"]),
    Text("coordinate_transformation_mode", COORDINATES),
    Text(
        "nearest_mode",
        &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
    ),
    Text(
        "keep_aspect_ratio_policy",
        &["stretch", "not_larger", "not_smaller"],
    ),
    Int("antialias", &[0, 1]),
    Int("exclude_outside", &[0, 1]),
    Any("axes"),
    Any("cubic_coeff_a"),
    // Like the `roi` input, this applies only to `tf_crop_and_resize`, which is refused.
    Any("extrapolation_value"),
];

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Resize", 4, RESIZE, |b, s| one(resize(b, s, s.opset < 11))),
    define(
        "Upsample",
        2,
        &[Text("mode", &["nearest", "linear"])],
        |b, s| one(resize(b, s, true)),
    ),
];

/// How one axis changes.
struct Change {
    axis: usize,
    to: Size,
    scale: Scale,
}

/// A scale at the largest sizes.
fn factor(symbols: &Symbols, scale: &Scale) -> f64 {
    match scale {
        Scale::Factor(factor) => f64::from(*factor),
        Scale::Ratio { to, from } => match [to, from].map(|size| size.at(symbols.largest()) as f64)
        {
            [to, from] if to == from => 1.0,
            [to, from] => to / from,
        },
    }
}

/// A [`factor`] that holds at every size from now on.
fn pinned(symbols: &Symbols, scale: &Scale) -> f64 {
    if let Scale::Ratio { to, from } = scale {
        _ = [to, from].map(|size| symbols.pin(size));
    }
    factor(symbols, scale)
}

/// The product is rounded to `f32`, as the scale was, so that 0.7 of 10 is 7.
fn scaled(symbols: &Symbols, from: &Size, scale: f32) -> Size {
    const STEPS: f32 = 64.0;
    match scale * STEPS {
        steps @ 1.0..4096.0 if steps.fract() == 0.0 && from.fixed().is_none() => {
            (from * steps as i64).floor_div(STEPS as i64)
        }
        _ => ((scale * symbols.pin(from) as f32) as i64).into(),
    }
}

fn changes(b: &mut Builder, site: &Site<'_>, legacy: bool) -> Result<Vec<Change>> {
    let dims = b.dims(site.input(0)?);
    let axes = check::axes_or_all(site.ints("axes")?, dims.len())?;
    let given = |index| {
        site.optional(index)
            .map(|input| (input, b.symbols.pin_length(&b.ty(input).elements())))
            .filter(|&(_, count)| count > 0)
    };
    let mut changes = match (given(if legacy { 1 } else { 2 }), given(3)) {
        (Some((scales, count)), None) if count == axes.len() => {
            let scales = axes.iter().zip(b.floats(scales, "scales")?);
            Vec::from_iter(scales.map(|(&axis, scale)| Change {
                axis,
                to: scaled(&b.symbols, &dims[axis], scale),
                scale: Scale::Factor(scale),
            }))
        }
        (None, Some((sizes, count))) if count == axes.len() => {
            let sizes = axes.iter().zip(b.sizes(sizes, "sizes")?);
            Vec::from_iter(sizes.map(|(&axis, to)| Change {
                axis,
                to: to.clone(),
                scale: Scale::Ratio {
                    to,
                    from: dims[axis].clone(),
                },
            }))
        }
        _ => {
            return Err(invalid!(
                "it needs either {0} scales or {0} sizes",
                axes.len()
            ));
        }
    };
    let symbols = &b.symbols;
    let ratios = changes
        .iter()
        .map(|change| change.scale.clone())
        .filter(|scale| matches!(scale, Scale::Ratio { .. }));
    let by_value = |a: &Scale, b: &Scale| pinned(symbols, a).total_cmp(&pinned(symbols, b));
    let common = match site.text("keep_aspect_ratio_policy")? {
        Some("not_larger") => ratios.min_by(by_value),
        Some("not_smaller") => ratios.max_by(by_value),
        _ => None,
    };
    for (change, scale) in changes.iter_mut().zip(common.iter().cycle()) {
        let to = pinned(symbols, scale) * symbols.pin(&dims[change.axis]) as f64 + 0.5;
        (change.to, change.scale) = ((to as i64).into(), scale.clone());
    }
    changes.retain(|change| {
        factor(symbols, &change.scale) != 1.0 || !symbols.equal(&change.to, &dims[change.axis])
    });
    for Change { axis, to, scale } in &changes {
        let factor = factor(symbols, scale);
        if !(factor > 0.0
            && factor.is_finite()
            && (symbols.at_least(&dims[*axis], 1) || symbols.equal(to, 0)))
        {
            return Err(invalid!(
                "axis {axis} of {} cannot be scaled by {factor}",
                b.list(&dims)
            ));
        }
        check::table(to.length(symbols.largest()))?;
    }
    // Shrinking axes go first, to keep the tensors on the way small; then the innermost, whose
    // kernel is the slowest.
    changes.sort_by_key(|change| (factor(symbols, &change.scale) > 1.0, Reverse(change.axis)));
    Ok(changes)
}

/// `legacy` is for `Upsample` and operator set 10, which have no choice of coordinates.
fn resize(b: &mut Builder, site: &Site<'_>, legacy: bool) -> Result<Value> {
    let mut x = site.input(0)?;
    let coordinates = match site.text("coordinate_transformation_mode")? {
        Some("half_pixel_symmetric") => Coordinates::HalfPixelSymmetric,
        Some("pytorch_half_pixel") => Coordinates::PytorchHalfPixel,
        Some("align_corners") => Coordinates::AlignCorners,
        Some("tf_half_pixel_for_nn") => Coordinates::TensorflowNearest,
        Some("asymmetric") => Coordinates::Asymmetric,
        None if legacy => Coordinates::Asymmetric,
        _ => Coordinates::HalfPixel,
    };
    for Change { axis, to, scale } in changes(b, site, legacy)? {
        let mut dims = b.dims(x);
        let resize = Resize {
            from: std::mem::replace(&mut dims[axis], to.clone()),
            scale,
            coordinates,
        };
        x = if let Some(mode @ ("linear" | "cubic")) = site.text("mode")? {
            check::float(b, site, 0)?;
            let filter = Filter {
                cubic: (mode == "cubic").then_some(site.float("cubic_coeff_a")?.unwrap_or(-0.75)),
                // Antialiasing widens the filter by as much as the axis shrinks.
                width: if check::flag(site, "antialias", false)? {
                    pinned(&b.symbols, &resize.scale).recip().max(1.0)
                } else {
                    1.0
                },
                excludes_outside: check::flag(site, "exclude_outside", false)?,
            };
            check::table(
                filter
                    .taps()
                    .saturating_mul(to.length(b.symbols.largest()).max(1)),
            )?;
            let types = [I64, F32].map(|element| Type::new(element, &shape![&to, filter.taps()]));
            let table = b.add_many(Op::Neighbours(resize, filter), &[], &types)?;
            b.add(
                Op::Resample {
                    axis,
                    transposed: false,
                },
                &[x, table[0], table[1]],
                F32,
                &dims,
            )?
        } else {
            let rounding = match site.text("nearest_mode")? {
                None if legacy && factor(&b.symbols, &resize.scale) < 1.0 => Rounding::Up,
                None if legacy => Rounding::Down,
                Some("floor") => Rounding::Down,
                Some("ceil") => Rounding::Up,
                Some("round_prefer_ceil") => Rounding::HalfUp,
                _ => Rounding::HalfDown,
            };
            let sources = b.add(Op::Nearest(resize, rounding), &[], I64, &[to])?;
            b.gather(x, sources, axis)?
        };
    }
    Ok(x)
}
