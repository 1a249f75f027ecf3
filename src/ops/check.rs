//! Reading a node's axes, lists and element types, and refusing those that make no sense.

use super::{Flow, Result, Site, Value, invalid, unsupported};
use crate::graph::{Dims, TensorType};
use crate::tensor::ElementType;

/// The most entries in a table that is made while compiling, such as one per position of an axis.
pub(super) const MAX_TABLE: usize = 1 << 22;

/// An axis of a tensor of `rank` axes, counted from the end if negative.
pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    position(axis, rank).ok_or_else(|| invalid!("axis {axis} is outside a tensor of {rank} axes"))
}

/// `index` among `length` things, counted from the end if negative.
#[inline]
pub(super) fn position(index: i64, length: usize) -> Option<usize> {
    let index = index + if index < 0 { length as i64 } else { 0 };
    usize::try_from(index).ok().filter(|&index| index < length)
}

/// Distinct axes, in the order given.
pub(super) fn axes(listed: &[i64], rank: usize) -> Result<Dims> {
    let mut axes = Dims::new();
    for &listed in listed {
        let axis = axis(listed, rank)?;
        if axes.contains(&axis) {
            return Err(invalid!("axis {axis} is listed twice"));
        }
        axes.push(axis);
    }
    Ok(axes)
}

/// The distinct `listed` axes, or else all of them.
pub(super) fn axes_or_all(listed: Option<&[i64]>, rank: usize) -> Result<Dims> {
    listed.map_or_else(|| Ok((0..rank).collect()), |listed| axes(listed, rank))
}

/// The attribute `axis`, or `default`, as an axis of `value`.
pub(super) fn axis_of(flow: &Flow, site: &Site<'_>, value: Value, default: i64) -> Result<usize> {
    let rank = flow.ty(value).dims().len();
    axis(site.int("axis")?.unwrap_or(default), rank)
}

/// Lengths that are not negative.
pub(super) fn lengths(listed: &[i64], what: &str) -> Result<Dims> {
    let length = |&n: &i64| usize::try_from(n).map_err(|_| invalid!("its {what} holds {n}"));
    listed.iter().map(length).collect()
}

/// The number of elements of a shape that is within the limits on tensors.
pub(super) fn size(dims: &[usize]) -> Result<usize> {
    Ok(TensorType::new(ElementType::U8, dims)?.elements())
}

/// A list that is the attribute `name` in older operator sets, and input `index` in newer ones.
pub(super) fn list(
    flow: &mut Flow,
    site: &Site<'_>,
    name: &str,
    index: usize,
) -> Result<Option<Vec<i64>>> {
    match (site.ints(name)?, site.optional(index)) {
        (Some(_), Some(_)) => Err(invalid!("{name} is both an attribute and an input")),
        (None, Some(input)) => flow.integers(input, name).map(Some),
        (attribute, None) => Ok(attribute.map(<[i64]>::to_vec)),
    }
}

pub(super) fn required<T>(found: Option<T>, name: &str) -> Result<T> {
    found.ok_or_else(|| invalid!("{name} is missing"))
}

/// The one element of a parameter.
pub(super) fn single<T: Copy>(values: &[T], what: &str) -> Result<T> {
    match values {
        [value] => Ok(*value),
        _ => Err(invalid!("its {what} has {} elements, not 1", values.len())),
    }
}

/// An integer attribute as a truth value.
pub(super) fn flag(site: &Site<'_>, name: &str, default: bool) -> Result<bool> {
    Ok(site.int(name)?.map_or(default, |value| value != 0))
}

/// Every input of a node that takes any number of them, but at least one.
pub(super) fn all_inputs(site: &Site<'_>) -> Result<Vec<Value>> {
    let indices = 0..site.inputs.len().max(1);
    indices.map(|index| site.input(index)).collect()
}

/// Input `index`, which must be `f32`.
pub(super) fn float(flow: &Flow, site: &Site<'_>, index: usize) -> Result<Value> {
    let input = site.input(index)?;
    match flow.element(input) {
        ElementType::F32 => Ok(input),
        other => Err(unsupported!("input {index} has type {other}, not f32")),
    }
}

/// The element type that `a` and `b` share.
pub(super) fn same_type(flow: &Flow, a: Value, b: Value) -> Result<ElementType> {
    match (flow.element(a), flow.element(b)) {
        (a, b) if a == b => Ok(a),
        (a, b) => Err(invalid!("its inputs have different types, {a} and {b}")),
    }
}

/// The bytes in one element of `value`.
pub(super) fn width(flow: &Flow, value: Value) -> Result<usize> {
    match flow.element(value) {
        element if element.is_quantized() => Err(unsupported!("element type {element}")),
        element => Ok(element.bits() as usize / 8),
    }
}

/// Refuses a table that would be too long.
pub(super) fn table(length: usize) -> Result<usize> {
    if length > MAX_TABLE {
        return Err(unsupported!("a length of {length}, above {MAX_TABLE}"));
    }
    Ok(length)
}
