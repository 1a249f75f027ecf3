//! Resampling, one axis at a time: by the nearest element, or by a weighted sum of several.

use smallvec::smallvec;

use super::Accepts::{Any, Int, Text};
use super::gather::pick;
use super::registry::{define, one};
use super::sweep::{each_row, part, zip};
use super::walk::Around;
use super::{Accepts, Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value};
use super::{check, invalid};
use crate::tensor::ElementType::F32;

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
    define("Resize", 4, RESIZE, |f, s| one(resize(f, s, s.opset < 11))),
    define(
        "Upsample",
        2,
        &[Text("mode", &["nearest", "linear"])],
        |f, s| one(resize(f, s, true)),
    ),
];

/// How one axis changes.
#[derive(Clone, Copy)]
struct Change {
    axis: usize,
    from: usize,
    to: usize,
    scale: Scale,
}

/// Kept as it was stated, so that a position which falls on an element is not rounded off it.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Factor(f32),
    Ratio { to: f64, from: f64 },
}

impl Scale {
    fn value(self) -> f64 {
        match self {
            Self::Factor(factor) => factor.into(),
            Self::Ratio { to, from } if to == from => 1.0,
            Self::Ratio { to, from } => to / from,
        }
    }

    fn undo(self, at: f64) -> f64 {
        match self {
            // Rounded as the factor was, so that 3 / 0.6 is 5.
            Self::Factor(factor) => (at as f32 / factor).into(),
            Self::Ratio { to, from } => at * from / to,
        }
    }
}

impl Change {
    /// Where output position `at` falls in the input.
    fn source(&self, coordinates: &str, at: usize) -> f64 {
        let (at, from, to) = (at as f64, self.from as f64, self.to as f64);
        let centred = self.scale.undo(at + 0.5) - 0.5;
        match coordinates {
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => 0.0,
            "align_corners" => at * (from - 1.0) / (to - 1.0),
            "asymmetric" => self.scale.undo(at),
            "tf_half_pixel_for_nn" => self.scale.undo(at + 0.5),
            "half_pixel_symmetric" => centred + (from - self.scale.undo(to)) / 2.0,
            _ => centred,
        }
    }
}

fn changes(flow: &mut Flow, site: &Site<'_>, legacy: bool) -> Result<Vec<Change>> {
    let dims = flow.dims(site.input(0)?);
    let axes = check::axes_or_all(site.ints("axes")?, dims.len())?;
    let given = |index| {
        site.optional(index)
            .filter(|&input| flow.ty(input).elements() > 0)
    };
    let (scales, sizes) = (given(if legacy { 1 } else { 2 }), given(3));
    let lengths = axes.iter().map(|&axis| dims[axis] as f64);
    // Each axis's scale, and its new length before rounding down.
    let targets: Vec<(Scale, f64)> = match (scales, sizes) {
        (Some(scales), None) if flow.ty(scales).elements() == axes.len() => {
            let pairs = flow.floats(scales, "scales")?.into_iter().zip(lengths);
            // The product is rounded to `f32`, as the scale was, so that 0.7 of 10 is 7.
            pairs
                .map(|(scale, from)| (Scale::Factor(scale), (scale * from as f32).into()))
                .collect()
        }
        (None, Some(sizes)) if flow.ty(sizes).elements() == axes.len() => {
            let pairs = flow
                .integers(sizes, "sizes")?
                .into_iter()
                .zip(lengths.clone());
            let stretched = pairs.map(|(to, from)| {
                (
                    Scale::Ratio {
                        to: to as f64,
                        from,
                    },
                    to as f64,
                )
            });
            let by_value = |a: &Scale, b: &Scale| a.value().total_cmp(&b.value());
            let scales = stretched.clone().map(|(scale, _)| scale);
            let common = match site.text("keep_aspect_ratio_policy")? {
                Some("not_larger") => scales.min_by(by_value),
                Some("not_smaller") => scales.max_by(by_value),
                _ => None,
            };
            match common {
                Some(scale) => lengths
                    .map(|from| (scale, scale.value() * from + 0.5))
                    .collect(),
                None => stretched.collect(),
            }
        }
        _ => {
            return Err(invalid!(
                "it needs either {0} scales or {0} sizes",
                axes.len()
            ));
        }
    };
    let changes = axes
        .iter()
        .zip(targets)
        .filter(|&(_, (scale, _))| scale.value() != 1.0);
    let changes = changes.map(|(&axis, (scale, to))| {
        let factor = scale.value();
        if !(factor > 0.0 && factor.is_finite()) {
            return Err(invalid!(
                "axis {axis} of {dims:?} cannot be scaled by {factor}"
            ));
        }
        let (from, to) = (dims[axis], check::table(to as usize)?);
        Ok(Change {
            axis,
            from,
            to,
            scale,
        })
    });
    changes.collect()
}

/// `legacy` is for `Upsample` and operator set 10, which have no choice of coordinates.
fn resize(flow: &mut Flow, site: &Site<'_>, legacy: bool) -> Result<Value> {
    let mut x = site.input(0)?;
    let default = if legacy { "asymmetric" } else { "half_pixel" };
    let coordinates = site
        .text("coordinate_transformation_mode")?
        .unwrap_or(default);
    let mut changes = changes(flow, site, legacy)?;
    // Shrinking axes go first, to keep the tensors on the way small; then the innermost, whose
    // kernel is the slowest.
    changes.sort_by_key(|change| (change.to > change.from, std::cmp::Reverse(change.axis)));
    for change in changes {
        let sources = (0..change.to).map(|at| change.source(coordinates, at));
        x = if let Some(mode @ ("linear" | "cubic")) = site.text("mode")? {
            check::float(flow, site, 0)?;
            Resample::add(
                flow,
                x,
                change.axis,
                change.to,
                taps(site, change, mode, sources)?,
            )?
        } else {
            let round: fn(f64) -> f64 = match site.text("nearest_mode")? {
                None if legacy && change.scale.value() < 1.0 => f64::ceil,
                None if legacy => f64::floor,
                Some("floor") => f64::floor,
                Some("ceil") => f64::ceil,
                Some("round_prefer_ceil") => |at| (at + 0.5).floor(),
                _ => |at| (at - 0.5).ceil(),
            };
            let nearest = sources.map(|at| (round(at) as i64).clamp(0, change.from as i64 - 1));
            pick(flow, x, change.axis, &nearest.collect::<Vec<_>>())?
        };
    }
    Ok(x)
}

/// The share that one position of the input has in one of the output.
#[derive(Clone, Copy, Debug)]
struct Tap {
    to: usize,
    from: usize,
    weight: f32,
}

fn taps(
    site: &Site<'_>,
    change: Change,
    mode: &str,
    sources: impl Iterator<Item = f64>,
) -> Result<Vec<Tap>> {
    let a = f64::from(site.float("cubic_coeff_a")?.unwrap_or(-0.75));
    let (radius, filter): (f64, &dyn Fn(f64) -> f64) = match mode {
        "linear" => (1.0, &|d| 1.0 - d),
        _ => (2.0, &|d| match d {
            ..1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            _ => a * (((d - 5.0) * d + 8.0) * d - 4.0),
        }),
    };
    // Antialiasing widens the filter by as much as the axis shrinks.
    let width = if check::flag(site, "antialias", false)? {
        change.scale.value().recip().max(1.0)
    } else {
        1.0
    };
    let (reach, last) = (radius * width, change.from as i64 - 1);
    check::table(((2.0 * reach + 1.0) * change.to as f64) as usize)?;
    let clips = check::flag(site, "exclude_outside", false)?;
    let mut taps = Vec::new();
    for (to, source) in sources.enumerate() {
        let near = (source - reach).floor() as i64 + 1..(source + reach).ceil() as i64;
        let near = near.filter(|from| !clips || (0..=last).contains(from));
        let weights = near.map(|from| (from, filter((from as f64 - source).abs() / width)));
        let sum: f64 = weights.clone().map(|(_, weight)| weight).sum();
        taps.extend(weights.map(|(from, weight)| Tap {
            to,
            from: from.clamp(0, last) as usize,
            weight: (weight / sum) as f32,
        }));
    }
    Ok(taps)
}

/// A sparse matrix applied along one axis.
#[derive(Debug)]
struct Resample {
    taps: Vec<Tap>,
    axis: usize,
    around: Around,
    to: usize,
}

impl Resample {
    fn add(flow: &mut Flow, x: Value, axis: usize, to: usize, taps: Vec<Tap>) -> Result<Value> {
        let mut dims = flow.dims(x);
        let around = Around::axis(&dims, axis);
        dims[axis] = to;
        flow.add(
            Self {
                taps,
                axis,
                around,
                to,
            },
            &[x],
            F32,
            &dims,
        )
    }
}

impl Op for Resample {
    fn name(&self) -> &str {
        "Resize"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (input, Around { length, inner, .. }) = (io.input::<f32>(0)?, self.around);
        each_row(io.output(0)?, self.to * inner, 2, &|group, output| {
            let input = part(input, group * length * inner, length * inner);
            output.fill(0.0);
            for &Tap { to, from, weight } in &self.taps {
                if inner == 1 {
                    output[to] += weight * input[from];
                } else {
                    let row = &mut output[to * inner..][..inner];
                    zip(row, &[], part(input, from * inner, inner), move |sum, x| {
                        sum + weight * x
                    });
                }
            }
        });
        Ok(())
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis != self.axis).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let reverse = |tap: &Tap| Tap {
            to: tap.from,
            from: tap.to,
            ..*tap
        };
        let taps = self.taps.iter().map(reverse).collect();
        Ok(smallvec![Some(Self::add(
            flow,
            at.seed()?,
            self.axis,
            self.around.length,
            taps
        )?)])
    }
}
