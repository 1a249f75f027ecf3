//! Operators that make a tensor from attributes and parameters.

use super::Accepts::Any;
use super::cast::{WIDE_BLOCK, Wide, cast, element_type, scalar};
use super::elementwise::{Rule, add, combine, multiply, select, where_true};
use super::movement::{broadcast, slice_axis};
use super::registry::{define, one};
use super::view::reshape;
use super::{Definition, Flow, Io, Op, Result, Site, Value, check, invalid, unsupported};
use crate::graph::Dims;
use crate::tensor::ElementType::{self, F32, I16, I32, I64};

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
        |flow, site| one(constant(flow, site)),
    ),
    define("ConstantOfShape", 1, &[Any("value")], |flow, site| {
        let dims = check::lengths(&flow.integers(site.input(0)?, "shape")?, "shape")?;
        let value = match site.tensor("value")? {
            Some(value) => flow.add_constant(value)?,
            None => scalar(flow, F32, 0.0)?,
        };
        let value = reshape(flow, value, &[])?;
        one(broadcast(flow, value, &dims))
    }),
    // The stash type applies only to half-precision ranges, which are refused.
    define("Range", 3, &[Any("stash_type")], |f, s| one(range(f, s))),
    define("Trilu", 2, &[Any("upper")], |flow, site| {
        let x = site.input(0)?;
        let diagonal = match site.optional(1) {
            Some(k) => check::single(&flow.integers(k, "diagonal")?, "diagonal")?,
            None => 0,
        };
        let upper = check::flag(site, "upper", true)?;
        let rule = if upper {
            Rule::GreaterOrEqual
        } else {
            Rule::LessOrEqual
        };
        let kept = band(flow, &flow.dims(x), rule, diagonal)?;
        one(where_true(flow, kept, x))
    }),
    define("EyeLike", 1, &[Any("dtype"), Any("k")], |flow, site| {
        let ty = flow.ty(site.input(0)?).clone();
        if ty.dims().len() != 2 {
            return Err(invalid!("its input is {ty}, not a matrix"));
        }
        let element = site.int("dtype")?.map_or(Ok(ty.element()), element_type)?;
        let ones = band(flow, ty.dims(), Rule::Equal, site.int("k")?.unwrap_or(0))?;
        one(cast(flow, ones, element))
    }),
    define("OneHot", 3, &[Any("axis")], |f, s| one(one_hot(f, s))),
];

fn constant(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    if site.attributes.len() != 1 {
        Err(invalid!("it needs exactly one attribute"))
    } else if let Some(tensor) = site.tensor("value")? {
        flow.add_constant(tensor)
    } else if let Some(value) = site.float("value_float")? {
        flow.literal(&[], &[value])
    } else if let Some(values) = site.floats("value_floats")? {
        flow.literal(&[values.len()], values)
    } else if let Some(value) = site.int("value_int")? {
        flow.literal(&[], &[value])
    } else {
        let values = check::required(site.ints("value_ints")?, "its value")?;
        flow.literal(&[values.len()], values)
    }
}

fn range(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let inputs = [site.input(0)?, site.input(1)?, site.input(2)?];
    check::same_type(flow, inputs[0], inputs[1])?;
    let element = check::same_type(flow, inputs[0], inputs[2])?;
    let [start, limit, delta] = inputs.map(|input| flow.parameter(input, "range"));
    let constants = [start?, limit?, delta?];
    if constants.iter().any(|c| c.tensor_type().elements() != 1) {
        return Err(invalid!(
            "its start, limit and delta must each be one number"
        ));
    }
    let bytes = constants.each_ref().map(|c| c.bytes().unwrap_or_default());
    let count = match element {
        F32 => {
            let [start, limit, delta] = bytes.map(|bytes| f64::at(element, bytes, 0));
            let count = ((limit - start) / delta).ceil();
            count.is_finite().then_some(count as usize)
        }
        I16 | I32 | I64 => {
            let [start, limit, delta] = bytes.map(|bytes| i128::from(i64::at(element, bytes, 0)));
            let count = (limit - start + delta - delta.signum()).checked_div(delta);
            count.and_then(|count| usize::try_from(count.max(0)).ok())
        }
        _ => return Err(unsupported!("a range of {element}")),
    };
    let count = count.ok_or_else(|| invalid!("its range never ends"))?;
    let mut scalar = |index: usize| {
        let value = flow.add_constant(&constants[index])?;
        reshape(flow, value, &[])
    };
    let (start, delta) = (scalar(0)?, scalar(2)?);
    let steps = flow.add(Count { element, first: 0 }, &[], element, &[count])?;
    let distances = multiply(flow, steps, delta)?;
    add(flow, distances, start)
}

/// `first`, `first + 1` and so on, along the one axis of `dims` that may be longer than one.
pub(super) fn count(flow: &mut Flow, first: i64, dims: &[usize]) -> Result<Value> {
    flow.add(
        Count {
            element: I64,
            first,
        },
        &[],
        I64,
        dims,
    )
}

/// Whether `rule` holds between each column and its row plus `diagonal`, over the last two axes.
pub(super) fn band(flow: &mut Flow, dims: &[usize], rule: Rule, diagonal: i64) -> Result<Value> {
    let &[.., rows, columns] = dims else {
        return Err(invalid!("its input has shape {dims:?}, with no matrix"));
    };
    let rows = count(
        flow,
        diagonal.clamp(-(rows as i64), columns as i64),
        &[rows, 1],
    )?;
    let columns = count(flow, 0, &[columns])?;
    combine(flow, rule, columns, rows)
}

fn one_hot(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let indices = cast(flow, site.input(0)?, I64)?;
    let depth = cast(flow, site.input(1)?, I64)?;
    let depth = check::single(
        &check::lengths(&flow.integers(depth, "depth")?, "depth")?,
        "depth",
    )?;
    let mut dims = flow.dims(indices);
    let axis = check::axis(site.int("axis")?.unwrap_or(-1), dims.len() + 1)?;
    let mut along = Dims::from_elem(1, dims.len());
    along.insert(axis, depth);
    dims.insert(axis, 1);
    let indices = reshape(flow, indices, &dims)?;
    let mut matches = |first| {
        let classes = count(flow, first, &along)?;
        combine(flow, Rule::Equal, indices, classes)
    };
    let mut hot = matches(0)?;
    if site.opset >= 11 {
        let from_end = matches(-(depth as i64))?;
        hot = combine(flow, Rule::Or, hot, from_end)?;
    }
    flow.exclude_if_weight(site.input(2)?);
    let values = reshape(flow, site.input(2)?, &[2])?;
    let (off, on) = (
        slice_axis(flow, values, 0, 0..1)?,
        slice_axis(flow, values, 0, 1..2)?,
    );
    select(flow, hot, on, off)
}

#[derive(Debug)]
struct Count {
    element: ElementType,
    first: i64,
}

impl Op for Count {
    fn name(&self) -> &str {
        "Range"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let width = self.element.bits() as usize / 8;
        for (index, output) in io
            .output::<u8>(0)?
            .chunks_mut(WIDE_BLOCK * width)
            .enumerate()
        {
            let first = self.first + (index * WIDE_BLOCK) as i64;
            let block: [i64; WIDE_BLOCK] = std::array::from_fn(|at| first + at as i64);
            i64::write(self.element, output, 0, &block);
        }
        Ok(())
    }
}
