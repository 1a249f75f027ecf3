//! Sums, extremes and other reductions along axes.

mod kernel;
mod scan;

pub(crate) use self::kernel::{Kind, Reduce};
use super::Accepts::{Any, Int};
use super::cast::{cast, is_integer};
use super::elementwise::{Clamp, Function, add, divide, multiply, subtract, unary};
use super::registry::{define, one};
use super::shape::without;
use super::view::reshape;
use super::walk::{Around, with_rank};
use super::{Accepts, Definition, Flow, Result, Site, Value, Values, check, invalid, unsupported};
use crate::graph::Dims;
use crate::tensor::ElementType::{Bool, F32, I64};

const ATTRIBUTES: &[Accepts] = &[
    Any("axes"),
    Int("keepdims", &[0, 1]),
    Int("noop_with_empty_axes", &[0, 1]),
];

/// Reduces some axes of a value to length one.
type Reduction = fn(&mut Flow, Value, &[usize]) -> Result<Value>;

macro_rules! reduction {
    ($name:literal, $reduction:expr) => {
        define($name, 2, ATTRIBUTES, |flow, site| {
            lower(flow, site, $reduction)
        })
    };
}

const REDUCTIONS: &[Definition] = &[
    reduction!("ReduceSum", sum),
    reduction!("ReduceMean", mean),
    reduction!("ReduceMax", max),
    reduction!("ReduceMin", |f, x, axes| reduce(f, Kind::Min, &[x], axes)),
    reduction!("ReduceProd", |f, x, axes| reduce(
        f,
        Kind::Product,
        &[x],
        axes
    )),
    reduction!("ReduceSumSquare", sum_squares),
    reduction!("ReduceL2", |f, x, axes| in_floats(f, x, axes, l2_norm)),
    reduction!("ReduceL1", l1_norm),
    reduction!("ReduceLogSum", |f, x, axes| in_floats(f, x, axes, log_sum)),
    reduction!("ReduceLogSumExp", |f, x, axes| in_floats(
        f,
        x,
        axes,
        log_sum_exp
    )),
    define("GlobalAveragePool", 1, &[], |f, s| over_space(f, s, mean)),
    define("GlobalMaxPool", 1, &[], |f, s| over_space(f, s, max)),
];

pub(super) const DEFINITIONS: &[&[Definition]] = &[REDUCTIONS, scan::DEFINITIONS];

fn lower(flow: &mut Flow, site: &Site<'_>, reduction: Reduction) -> Result<Values> {
    let x = site.input(0)?;
    let rank = flow.dims(x).len();
    let listed = check::list(flow, site, "axes", 1)?.unwrap_or_default();
    let all = listed.is_empty() && !check::flag(site, "noop_with_empty_axes", false)?;
    let axes = check::axes_or_all((!all).then_some(&listed), rank)?;
    let y = reduction(flow, x, &axes)?;
    if check::flag(site, "keepdims", true)? {
        return one(Ok(y));
    }
    one(reshape(flow, y, &without(&flow.dims(y), &axes)))
}

fn over_space(flow: &mut Flow, site: &Site<'_>, reduction: Reduction) -> Result<Values> {
    let x = check::float(flow, site, 0)?;
    match flow.dims(x).len() {
        ..2 => Err(invalid!("its input {} has no channels", flow.ty(x))),
        rank => one(reduction(flow, x, &(2..rank).collect::<Dims>())),
    }
}

/// `reduction`, through `f32` if `x` holds integers.
fn in_floats(flow: &mut Flow, x: Value, axes: &[usize], reduction: Reduction) -> Result<Value> {
    let element = flow.element(x);
    let floats = cast(flow, x, if is_integer(element) { F32 } else { element })?;
    let y = reduction(flow, floats, axes)?;
    cast(flow, y, element)
}

fn sum(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    reduce(flow, Kind::Sum, &[x], axes)
}

pub(super) fn mean(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    let (element, dims) = (flow.element(x), flow.dims(x));
    if !is_integer(element) {
        return reduce(flow, Kind::Mean, &[x], axes);
    }
    let wide = cast(flow, x, I64)?;
    let total = sum(flow, wide, axes)?;
    let count: usize = axes.iter().map(|&axis| dims[axis]).product();
    let count = flow.literal(&[], &[count.max(1) as i64])?;
    let mean = divide(flow, total, count)?;
    cast(flow, mean, element)
}

fn max(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    reduce(flow, Kind::Max, &[x], axes)
}

fn sum_squares(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    let squares = multiply(flow, x, x)?;
    sum(flow, squares, axes)
}

pub(super) fn l1_norm(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    let sizes = unary(flow, Function::Abs, x)?;
    sum(flow, sizes, axes)
}

pub(super) fn l2_norm(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    let sum = sum_squares(flow, x, axes)?;
    unary(flow, Function::NormRoot, sum)
}

fn log_sum(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    let sum = sum(flow, x, axes)?;
    unary(flow, Function::Log, sum)
}

fn log_sum_exp(flow: &mut Flow, x: Value, axes: &[usize]) -> Result<Value> {
    if flow.element(x) != F32 {
        return Err(unsupported!(
            "its input has type {}, not f32",
            flow.element(x)
        ));
    }
    // Shifting by the largest element keeps the exponentials finite, if the shift itself is.
    let (largest, lo, hi) = (max(flow, x, axes)?, f32::MIN, f32::MAX);
    let shift = flow.add(Clamp { lo, hi }, &[largest], F32, &flow.dims(largest))?;
    let shifted = subtract(flow, x, shift)?;
    let exponentials = unary(flow, Function::Exp, shifted)?;
    let logarithm = log_sum(flow, exponentials, axes)?;
    add(flow, logarithm, shift)
}

/// The axes of `whole` along which a tensor of shape `part` is stretched.
fn stretched_axes(whole: &[usize], part: &[usize]) -> Dims {
    let part = with_rank(part, whole.len());
    (0..whole.len())
        .filter(|&axis| part[axis] != whole[axis])
        .collect()
}

/// Undoes broadcasting in a gradient: sums `x` down to `dims`.
pub(crate) fn sum_to(flow: &mut Flow, x: Value, dims: &[usize]) -> Result<Value> {
    let sum = sum(flow, x, &stretched_axes(&flow.dims(x), dims))?;
    reshape(flow, sum, dims)
}

/// [`sum_to`] of `a * b`, without storing the products where it can.
pub(crate) fn sum_products_to(
    flow: &mut Flow,
    a: Value,
    b: Value,
    dims: &[usize],
) -> Result<Value> {
    let axes = stretched_axes(&flow.dims(a), dims);
    if axes.is_empty() || flow.ty(a) != flow.ty(b) {
        let products = multiply(flow, a, b)?;
        return sum_to(flow, products, dims);
    }
    let sum = reduce(flow, Kind::Dot, &[a, b], &axes)?;
    reshape(flow, sum, dims)
}

/// Adds a step for each group of adjacent `axes`, innermost first.
fn reduce(flow: &mut Flow, mut kind: Kind, inputs: &[Value], axes: &[usize]) -> Result<Value> {
    let (mut inputs, mut dims) = (Values::from(inputs), flow.dims(inputs[0]));
    let element = flow.element(inputs[0]);
    let supported = match kind {
        Kind::Mean | Kind::Dot => false,
        Kind::Max | Kind::Min => is_integer(element) || element == Bool,
        Kind::Sum | Kind::Product => is_integer(element),
    };
    if element != F32 && !supported {
        return Err(unsupported!("its input has type {element}"));
    }
    let mut end = dims.len();
    while let Some(last) = (0..end).rfind(|axis| axes.contains(axis)) {
        let start = (0..last)
            .rfind(|axis| !axes.contains(axis))
            .map_or(0, |kept| kept + 1);
        let (axes, around) = (start..last + 1, Around::axes(&dims, start..last + 1));
        dims[axes.clone()].fill(1);
        let op = Reduce {
            kind,
            element,
            axes,
            around,
        };
        inputs = [flow.add(op, &inputs, element, &dims)?]
            .into_iter()
            .collect();
        kind = if kind == Kind::Dot { Kind::Sum } else { kind };
        end = start;
    }
    Ok(inputs[0])
}
