//! Operators that read or change only a shape.

use super::check;
use super::definition::Accepts::{Any, Int};
use super::definition::Halves::{Moved, Untouched};
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::graph::MAX_RANK;
use crate::ir::{Builder, Result, Shape, Size, Value, invalid, product, shape, without};

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Identity", 1, &[], |_, site| one(site.input(0))).with(Untouched),
    define("Shape", 1, &[Any("start"), Any("end")], |b, site| {
        let dims = b.dims(site.input(0)?);
        let rank = dims.len() as i64;
        let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
        let start = bound(site.int("start")?.unwrap_or(0));
        let end = bound(site.int("end")?.unwrap_or(rank)).max(start);
        one(b.of_sizes(&shape![end - start], &dims[start..end]))
    })
    .with(Untouched),
    define("Size", 1, &[], |b, site| {
        let count = b.ty(site.input(0)?).elements();
        one(b.of_sizes(&[], &[count]))
    })
    .with(Untouched),
    define("Reshape", 2, &[Int("allowzero", &[0, 1])], |b, s| {
        one(to_shape(b, s))
    })
    .with(Moved),
    define("Flatten", 1, &[Any("axis")], |b, site| {
        let (x, dims) = (site.input(0)?, b.dims(site.input(0)?));
        let axis = match site.int("axis")?.unwrap_or(1) {
            axis if axis == dims.len() as i64 => dims.len(),
            axis => check::axis(axis, dims.len())?,
        };
        one(b.reshape(x, &[&dims[..axis], &dims[axis..]].map(product)))
    })
    .with(Moved),
    define("Squeeze", 2, &[Any("axes")], |b, s| one(squeeze(b, s))).with(Moved),
    define("Unsqueeze", 2, &[Any("axes")], |b, site| {
        let (x, axes) = (
            site.input(0)?,
            check::required(check::list(b, site, "axes", 1)?, "axes")?,
        );
        if axes.len() > MAX_RANK {
            return Err(invalid!("a tensor has at most {MAX_RANK} axes"));
        }
        let (mut dims, mut axes) = (b.dims(x), check::axes(&axes, b.rank(x) + axes.len())?);
        axes.sort_unstable();
        axes.into_iter()
            .for_each(|axis| dims.insert(axis, Size::ONE));
        one(b.reshape(x, &dims))
    })
    .with(Moved),
];

fn to_shape(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let (x, keeps_zeros) = (site.input(0)?, check::flag(site, "allowzero", false)?);
    let (shape, from) = (b.sizes(site.input(1)?, "shape")?, b.dims(x));
    if shape.len() > MAX_RANK {
        return Err(invalid!("a tensor has at most {MAX_RANK} axes"));
    }
    let misfit = || invalid!("cannot reshape {} to {}", b.show(x), b.list(&shape));
    let (mut dims, mut free) = (Shape::new(), None);
    for (axis, length) in shape.iter().enumerate() {
        let is_plain =
            from.get(axis) == Some(length) || b.symbols.at_least(length, i64::from(!keeps_zeros));
        dims.push(match (!is_plain).then(|| b.symbols.pin(length)) {
            None => length.clone(),
            Some(-1) if free.replace(axis).is_none() => Size::ONE,
            Some(0) => from.get(axis).ok_or_else(misfit)?.clone(),
            Some(_) => return Err(misfit()),
        });
    }
    if let Some(axis) = free {
        let others = Some(b.checked(b.element(x), &dims)?.elements())
            .filter(|others| b.symbols.at_least(others, 1));
        dims[axis] = others
            .and_then(|others| b.symbols.divide(&product(&from), &others))
            .ok_or_else(misfit)?;
    }
    b.reshape(x, &dims)
}

fn squeeze(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let (x, dims) = (site.input(0)?, b.dims(site.input(0)?));
    let axes = match check::list(b, site, "axes", 1)? {
        Some(axes) if !axes.is_empty() => check::axes(&axes, dims.len())?,
        _ => (0..dims.len())
            .filter(|&axis| b.symbols.equal(&dims[axis], 1))
            .collect(),
    };
    if let Some(axis) = axes
        .iter()
        .find(|&&axis| !b.symbols.agree(&dims[axis], &Size::ONE))
    {
        return Err(invalid!("axis {axis} of {} is not of length 1", b.show(x)));
    }
    b.reshape(x, &without(&dims, &axes))
}
