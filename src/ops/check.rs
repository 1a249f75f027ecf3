//! Reading a node's axes, lists and element types, and refusing those that make no sense.

use super::site::Site;
use crate::ir::build::position;
use crate::ir::{Axes, Builder, Result, Shape, Size, Value, invalid, unsupported};
use crate::tensor::ElementType;

/// The most entries in a list that has one for each position of an axis.
const MAX_TABLE: usize = 1 << 22;

/// Longer than any axis, and far from overflow.
pub(super) const FAR: i64 = 1 << 48;

/// An axis of a tensor of `rank` axes, counted from the end if negative.
pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    position(axis, rank).ok_or_else(|| invalid!("axis {axis} is outside a tensor of {rank} axes"))
}

/// Distinct axes, in the order given.
pub(super) fn axes(listed: &[i64], rank: usize) -> Result<Axes> {
    let mut axes = Axes::new();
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
pub(super) fn axes_or_all(listed: Option<&[i64]>, rank: usize) -> Result<Axes> {
    listed.map_or_else(|| Ok((0..rank).collect()), |listed| axes(listed, rank))
}

/// The attribute `axis`, or `default`, as an axis of `value`.
pub(super) fn axis_of(b: &Builder, site: &Site<'_>, value: Value, default: i64) -> Result<usize> {
    axis(site.int("axis")?.unwrap_or(default), b.rank(value))
}

/// Sizes that are not negative.
pub(super) fn lengths(b: &Builder, sizes: Vec<Size>, what: &str) -> Result<Shape> {
    match sizes.iter().find(|size| !b.symbols.at_least(size, 0)) {
        Some(size) => Err(invalid!(
            "its {what} holds {}",
            size.at(b.symbols.largest())
        )),
        None => Ok(sizes.into()),
    }
}

/// The [`lengths`] that a value holds.
pub(super) fn lengths_in(b: &mut Builder, value: Value, what: &str) -> Result<Shape> {
    let sizes = b.sizes(value, what)?;
    lengths(b, sizes, what)
}

/// A list that is the attribute `name` in older operator sets, and input `index` in newer ones.
pub(super) fn size_list(
    b: &mut Builder,
    site: &Site<'_>,
    name: &str,
    index: usize,
) -> Result<Option<Vec<Size>>> {
    match (site.ints(name)?, site.optional(index)) {
        (Some(_), Some(_)) => Err(invalid!("{name} is both an attribute and an input")),
        (None, Some(input)) => b.sizes(input, name).map(Some),
        (attribute, None) => {
            Ok(attribute.map(|numbers| numbers.iter().map(|&number| number.into()).collect()))
        }
    }
}

/// A [`size_list`] whose numbers are the same at every size.
pub(super) fn list(
    b: &mut Builder,
    site: &Site<'_>,
    name: &str,
    index: usize,
) -> Result<Option<Vec<i64>>> {
    Ok(size_list(b, site, name, index)?
        .map(|sizes| sizes.iter().map(|size| b.symbols.pin(size)).collect()))
}

/// `size`, brought within [`FAR`] of zero if it is a number.
pub(super) fn near(size: &Size) -> Size {
    size.fixed()
        .map_or_else(|| size.clone(), |number| number.clamp(-FAR, FAR).into())
}

pub(super) fn required<T>(found: Option<T>, name: &str) -> Result<T> {
    found.ok_or_else(|| invalid!("{name} is missing"))
}

/// An integer attribute that counts something.
pub(super) fn positive(site: &Site<'_>, name: &str) -> Result<i64> {
    match required(site.int(name)?, name)? {
        count @ 1..=FAR => Ok(count),
        other => Err(invalid!("{name} cannot be {other}")),
    }
}

/// The one element of a parameter.
pub(super) fn single<T: Clone>(values: &[T], what: &str) -> Result<T> {
    match values {
        [value] => Ok(value.clone()),
        _ => Err(invalid!("its {what} has {} elements, not 1", values.len())),
    }
}

/// An integer attribute as a truth value.
pub(super) fn flag(site: &Site<'_>, name: &str, default: bool) -> Result<bool> {
    Ok(site.int(name)?.map_or(default, |value| value != 0))
}

/// Every input of a node that takes any number of them, but at least one.
pub(super) fn all_inputs(site: &Site<'_>) -> Result<Vec<Value>> {
    (0..site.inputs.len().max(1))
        .map(|index| site.input(index))
        .collect()
}

/// Input `index`, which must be `f32`.
pub(super) fn float(b: &Builder, site: &Site<'_>, index: usize) -> Result<Value> {
    let input = site.input(index)?;
    match b.element(input) {
        ElementType::F32 => Ok(input),
        other => Err(unsupported!("input {index} has type {other}, not f32")),
    }
}

/// Input `index`, which must be `f32` and have this shape.
pub(super) fn shaped(b: &Builder, site: &Site<'_>, index: usize, dims: &[Size]) -> Result<Value> {
    let input = float(b, site, index)?;
    match b.symbols.all_agree(&b.ty(input).dims, dims) {
        true => Ok(input),
        false => Err(invalid!(
            "input {index} is {}, not f32{}",
            b.show(input),
            b.list(dims)
        )),
    }
}

/// The byte operand `index` of an integer product, and its zero points, which come two later.
pub(super) fn bytes(b: &mut Builder, site: &Site<'_>, index: usize) -> Result<[Value; 2]> {
    let operand = site.input(index)?;
    let element @ (ElementType::U8 | ElementType::I8) = b.element(operand) else {
        return Err(invalid!(
            "input {index} is {}, not u8 or i8",
            b.show(operand)
        ));
    };
    let zeros = site
        .optional(index + 2)
        .map_or_else(|| b.scalar(element, 0.0), Ok)?;
    b.same_type(operand, zeros)?;
    Ok([operand, zeros])
}

/// The type that ONNX numbers `code`.
pub(super) fn element_type(code: i64) -> Result<ElementType> {
    crate::graph::onnx_element(code).ok_or_else(|| unsupported!("ONNX element type {code}"))
}

/// Refuses a table that would be too long.
pub(super) fn table(length: usize) -> Result<usize> {
    if length > MAX_TABLE {
        return Err(unsupported!("a length of {length}, above {MAX_TABLE}"));
    }
    Ok(length)
}
