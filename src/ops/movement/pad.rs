//! Padding with a constant, or with a tensor's own elements.

use super::slice::Window;
use crate::graph::Dims;
use crate::ops::Accepts::{Any, Text};
use crate::ops::cast::scalar;
use crate::ops::gather::pick;
use crate::ops::registry::{define, one};
use crate::ops::view::reshape;
use crate::ops::{Definition, Flow, Result, Site, Value, check, invalid};

const MODES: &[&str] = &["constant", "edge", "reflect", "wrap"];

pub(super) const DEFINITIONS: &[Definition] = &[define(
    "Pad",
    4,
    &[Text("mode", MODES), Any("pads"), Any("value")],
    |flow, site| one(lower(flow, site)),
)];

fn lower(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    let dims = flow.dims(x);
    let pads = check::required(check::list(flow, site, "pads", 1)?, "pads")?;
    let axes = check::axes_or_all(check::list(flow, site, "axes", 3)?.as_deref(), dims.len())?;
    if pads.len() != 2 * axes.len() {
        return Err(invalid!(
            "it has {} pads for {} axes",
            pads.len(),
            axes.len()
        ));
    }
    // Negative pads crop first.
    let (mut kept, mut margins) = (Window::whole(&dims), vec![[0; 2]; dims.len()]);
    for (index, &axis) in axes.iter().enumerate() {
        let ends = [pads[index], pads[index + axes.len()]];
        let ([front, back], length) = (ends.map(i128::from), dims[axis] as i128);
        let Ok(padded) = isize::try_from(front + length + back).and_then(usize::try_from) else {
            return Err(invalid!("pads {ends:?} do not fit axis {axis} of {dims:?}"));
        };
        let start = (-front).clamp(0, length);
        let inside = start as usize..(length + back).clamp(start, length) as usize;
        let front = front.clamp(0, padded as i128) as usize;
        margins[axis] = [front, padded - front - inside.len()];
        kept.spans[axis] = inside.into();
    }
    let x = kept.take(flow, x)?;
    if let Some(mode @ ("edge" | "reflect" | "wrap")) = site.text("mode")? {
        return extend(flow, x, &margins, mode);
    }
    let filler = match (site.float("value")?, site.optional(2)) {
        (Some(_), Some(_)) => return Err(invalid!("its value is both an attribute and an input")),
        (value, None) => scalar(flow, flow.element(x), value.unwrap_or(0.0).into())?,
        (None, Some(value)) => {
            check::same_type(flow, x, value)?;
            flow.exclude_if_weight(value);
            reshape(flow, value, &[])?
        }
    };
    pad(flow, x, &margins, filler)
}

fn padded_dims(dims: &[usize], margins: &[[usize; 2]]) -> Result<Dims> {
    let pairs = dims.iter().zip(margins);
    let padded: Dims = pairs
        .map(|(dim, [front, back])| dim.saturating_add(front + back))
        .collect();
    check::size(&padded)?;
    Ok(padded)
}

/// `x` with the scalar `filler` before and after it along each axis.
pub(crate) fn pad(
    flow: &mut Flow,
    x: Value,
    margins: &[[usize; 2]],
    filler: Value,
) -> Result<Value> {
    let dims = flow.dims(x);
    let mut window = Window::whole(&padded_dims(&dims, margins)?);
    for (axis, &[front, _]) in margins.iter().enumerate() {
        window.spans[axis] = (front..front + dims[axis]).into();
    }
    window.surround(flow, x, filler)
}

fn extend(flow: &mut Flow, mut x: Value, margins: &[[usize; 2]], mode: &str) -> Result<Value> {
    let dims = flow.dims(x);
    let padded = padded_dims(&dims, margins)?;
    for axis in (0..dims.len())
        .rev()
        .filter(|&axis| padded[axis] != dims[axis])
    {
        let last = dims[axis] as i64 - 1;
        if last < 0 {
            return Err(invalid!("axis {axis} is empty, with nothing to pad with"));
        }
        let positions = (0..check::table(padded[axis])? as i64).map(|at| {
            let at = at - margins[axis][0] as i64;
            match mode {
                "wrap" => at.rem_euclid(last + 1),
                "reflect" if last > 0 => last - (at.rem_euclid(2 * last) - last).abs(),
                _ => at.clamp(0, last),
            }
        });
        x = pick(flow, x, axis, &positions.collect::<Vec<_>>())?;
    }
    Ok(x)
}
