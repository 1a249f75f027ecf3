//! Operators that read or change only a shape.

use super::Accepts::{Any, Int};
use super::registry::{define, one};
use super::view::reshape;
use super::{Definition, Flow, Result, Site, Value, check, invalid};
use crate::graph::{Dims, MAX_RANK};

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Shape", 1, &[Any("start"), Any("end")], |flow, site| {
        let dims = flow.dims(site.input(0)?);
        let rank = dims.len() as i64;
        let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
        let start = bound(site.int("start")?.unwrap_or(0));
        let end = bound(site.int("end")?.unwrap_or(rank)).max(start);
        let listed: Vec<_> = dims[start..end].iter().map(|&dim| dim as i64).collect();
        one(flow.literal(&[listed.len()], &listed))
    }),
    define("Size", 1, &[], |flow, site| {
        one(flow.literal(&[], &[flow.ty(site.input(0)?).elements() as i64]))
    }),
    define("Reshape", 2, &[Int("allowzero", &[0, 1])], |f, s| {
        one(to_shape(f, s))
    }),
    define("Flatten", 1, &[Any("axis")], |flow, site| {
        let x = site.input(0)?;
        let dims = flow.dims(x);
        let axis = match site.int("axis")?.unwrap_or(1) {
            axis if axis == dims.len() as i64 => dims.len(),
            axis => check::axis(axis, dims.len())?,
        };
        let halves = [&dims[..axis], &dims[axis..]].map(|half| half.iter().product());
        one(reshape(flow, x, &halves))
    }),
    define("Squeeze", 2, &[Any("axes")], |f, s| one(squeeze(f, s))),
    define("Unsqueeze", 2, &[Any("axes")], |flow, site| {
        let x = site.input(0)?;
        let axes = check::required(check::list(flow, site, "axes", 1)?, "axes")?;
        let mut dims = flow.dims(x);
        if axes.len() > MAX_RANK {
            return Err(invalid!("a tensor has at most {MAX_RANK} axes"));
        }
        let mut axes = check::axes(&axes, dims.len() + axes.len())?;
        axes.sort_unstable();
        axes.into_iter().for_each(|axis| dims.insert(axis, 1));
        one(reshape(flow, x, &dims))
    }),
];

fn to_shape(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let (x, keeps_zeros) = (site.input(0)?, check::flag(site, "allowzero", false)?);
    let (shape, ty) = (flow.integers(site.input(1)?, "shape")?, flow.ty(x));
    if shape.len() > MAX_RANK {
        return Err(invalid!("a tensor has at most {MAX_RANK} axes"));
    }
    let misfit = || invalid!("cannot reshape {ty} to {shape:?}");
    let (mut dims, mut free) = (Dims::new(), None);
    for (axis, &length) in shape.iter().enumerate() {
        dims.push(match length {
            -1 if free.replace(axis).is_none() => 1,
            0 if !keeps_zeros => *ty.dims().get(axis).ok_or_else(misfit)?,
            _ => usize::try_from(length).map_err(|_| misfit())?,
        });
    }
    if let Some(axis) = free {
        let others = check::size(&dims)?;
        if others == 0 || ty.elements() % others != 0 {
            return Err(misfit());
        }
        dims[axis] = ty.elements() / others;
    }
    reshape(flow, x, &dims)
}

fn squeeze(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    let dims = flow.dims(x);
    let axes = match check::list(flow, site, "axes", 1)? {
        Some(axes) if !axes.is_empty() => check::axes(&axes, dims.len())?,
        _ => (0..dims.len()).filter(|&axis| dims[axis] == 1).collect(),
    };
    if let Some(axis) = axes.iter().find(|&&axis| dims[axis] != 1) {
        return Err(invalid!("axis {axis} of {} is not of length 1", flow.ty(x)));
    }
    reshape(flow, x, &without(&dims, &axes))
}

/// `dims` less the listed axes.
pub(super) fn without(dims: &[usize], axes: &[usize]) -> Dims {
    let kept = (0..dims.len()).filter(|axis| !axes.contains(axis));
    kept.map(|axis| dims[axis]).collect()
}
