//! Operators that make a tensor from attributes and parameters.

use super::check;
use super::definition::Accepts::Any;
use super::definition::Halves::Untouched;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::formula::Rule;
use crate::ir::{Builder, Op, Result, Shape, Size, Value, invalid, unsupported};
use crate::tensor::ElementType::{F32, I16, I32, I64};

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "Constant",
        0,
        &[
            Any("value"),
            Any("value_float"),
            Any("value_floats"),
            Any("value_int"),
            Any("value_ints"),
        ],
        |b, site| one(constant(b, site)),
    ),
    define("ConstantOfShape", 1, &[Any("value")], |b, site| {
        let dims = check::lengths_in(b, site.input(0)?, "shape")?;
        let value = match site.tensor("value")? {
            Some(value) => b.constant(value)?,
            None => b.scalar(F32, 0.0)?,
        };
        let value = b.reshape(value, &[])?;
        one(b.broadcast(value, &dims))
    }),
    // Half-precision ranges are computed in `f32`, whatever the stash type.
    define("Range", 3, &[Any("stash_type")], |b, s| one(range(b, s))),
    define("Trilu", 2, &[Any("upper")], |b, site| {
        let diagonal = match site.optional(1) {
            Some(k) => check::single(&b.sizes(k, "diagonal")?, "diagonal")?,
            None => Size::ZERO,
        };
        let (x, rule) = (
            site.input(0)?,
            if check::flag(site, "upper", true)? {
                Rule::GreaterOrEqual
            } else {
                Rule::LessOrEqual
            },
        );
        let dims = b.dims(x);
        let kept = b.diagonal(&dims, rule, &diagonal)?;
        one(b.where_true(kept, x))
    }),
    define("EyeLike", 1, &[Any("dtype"), Any("k")], |b, site| {
        let ty = b.ty(site.input(0)?).clone();
        if ty.dims.len() != 2 {
            return Err(invalid!(
                "its input is {}, not a matrix",
                b.show(site.input(0)?)
            ));
        }
        let element = site
            .int("dtype")?
            .map_or(Ok(ty.element), check::element_type)?;
        let ones = b.diagonal(&ty.dims, Rule::Equal, &site.int("k")?.unwrap_or(0).into())?;
        one(b.cast(ones, element))
    })
    .with(Untouched),
    define("OneHot", 3, &[Any("axis")], |b, s| one(one_hot(b, s))).with(Untouched),
];

fn constant(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    if site.attributes.len() != 1 {
        Err(invalid!("it needs exactly one attribute"))
    } else if let Some(tensor) = site.tensor("value")? {
        b.constant(tensor)
    } else if let Some(value) = site.float("value_float")? {
        b.literal(&[], &[value])
    } else if let Some(values) = site.floats("value_floats")? {
        b.literal(&[values.len()], values)
    } else if let Some(value) = site.int("value_int")? {
        b.literal(&[], &[value])
    } else {
        let values = check::required(site.ints("value_ints")?, "its value")?;
        b.literal(&[values.len()], values)
    }
}

fn range(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let inputs = [site.input(0)?, site.input(1)?, site.input(2)?];
    b.same_type(inputs[0], inputs[1])?;
    let element = b.same_type(inputs[0], inputs[2])?;
    if !matches!(element, F32 | I16 | I32 | I64) {
        return Err(unsupported!("a range of {element}"));
    }
    if !inputs
        .iter()
        .all(|&input| b.symbols.equal(&b.ty(input).elements(), 1))
    {
        return Err(invalid!(
            "its start, limit and delta must each be one number"
        ));
    }
    let endless = || invalid!("its range never ends");
    let count = if element == F32 && inputs.iter().any(|&input| b.known_sizes(input).is_none()) {
        let [start, limit, delta] = inputs.map(|input| {
            b.floats(input, "range")
                .map(|numbers| f64::from(numbers[0]))
        });
        let count = ((limit? - start?) / delta?).ceil();
        Size::from(
            count
                .is_finite()
                .then_some(count as usize)
                .ok_or_else(endless)?,
        )
    } else {
        let [start, limit, delta] = inputs.map(|input| {
            let wide = b.cast(input, I64)?;
            check::single(&b.sizes(wide, "range")?, "range")
        });
        let (start, delta) = (
            start?,
            Some(b.symbols.pin(&delta?).clamp(-check::FAR, check::FAR))
                .filter(|&delta| delta != 0)
                .ok_or_else(endless)?,
        );
        let count = (b.symbols.most(&((limit? - &start) * delta.signum()), 0) + (delta.abs() - 1))
            .floor_div(delta.abs());
        if delta == 1 {
            return b.add(Op::Count(start), &[], element, &[count]);
        }
        count
    };
    let steps = b.add(Op::Count(Size::ZERO), &[], element, &[count])?;
    let (start, delta) = (b.reshape(inputs[0], &[])?, b.reshape(inputs[2], &[])?);
    let distances = b.multiply(steps, delta)?;
    b.plus(distances, start)
}

fn one_hot(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let (indices, depth) = (b.cast(site.input(0)?, I64)?, b.cast(site.input(1)?, I64)?);
    let (depth, mut dims) = (
        check::single(&check::lengths_in(b, depth, "depth")?, "depth")?,
        b.dims(indices),
    );
    let axis = check::axis(site.int("axis")?.unwrap_or(-1), dims.len() + 1)?;
    let mut along = Shape::from_elem(Size::ONE, dims.len());
    along.insert(axis, depth.clone());
    dims.insert(axis, Size::ONE);
    let indices = b.reshape(indices, &dims)?;
    let matches = |b: &mut Builder, first: Size| {
        let classes = b.count(first, &along)?;
        b.combine(Rule::Equal, indices, classes)
    };
    let mut hot = matches(b, Size::ZERO)?;
    if site.opset >= 11 {
        let from_end = matches(b, depth * -1)?;
        hot = b.combine(Rule::Or, hot, from_end)?;
    }
    b.exclude_if_weight(site.input(2)?);
    let values = b.reshape(site.input(2)?, &[2.into()])?;
    let (off, on) = (
        b.slice_axis(values, 0, 0, 1)?,
        b.slice_axis(values, 0, 1, 1)?,
    );
    b.select(hot, on, off)
}
