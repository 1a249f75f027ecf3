//! Sums, extremes and other passes along axes.

use super::check;
use super::definition::Accepts::{self, Any, Int};
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::formula::{Fold, Function};
use crate::ir::{
    Axes, Builder, Op, Result, Size, Value, Values, invalid, is_integer, unsupported, without,
};
use crate::tensor::ElementType::{F32, I64};

const ATTRIBUTES: &[Accepts] = &[
    Any("axes"),
    Int("keepdims", &[0, 1]),
    Int("noop_with_empty_axes", &[0, 1]),
];
const EXTREME: &[Accepts] = &[
    Any("axis"),
    Int("keepdims", &[0, 1]),
    Int("select_last_index", &[0, 1]),
];

/// Reduces some axes of a value to length one.
type Reduction = fn(&mut Builder, Value, &[usize]) -> Result<Value>;

macro_rules! reduction {
    ($name:literal, $reduction:expr) => {
        define($name, 2, ATTRIBUTES, |b, site| lower(b, site, $reduction))
    };
}

pub(super) const DEFINITIONS: &[Definition] = &[
    reduction!("ReduceSum", Builder::sum),
    reduction!("ReduceMean", Builder::mean),
    reduction!("ReduceMax", max),
    reduction!("ReduceMin", |b, x, axes| b.reduce(Fold::Min, &[x], axes)),
    reduction!("ReduceProd", |b, x, axes| b.reduce(
        Fold::Product,
        &[x],
        axes
    )),
    reduction!("ReduceSumSquare", Builder::sum_squares),
    reduction!("ReduceL1", Builder::l1_norm),
    reduction!("ReduceL2", |b, x, axes| in_floats(
        b,
        x,
        axes,
        Builder::l2_norm
    )),
    reduction!("ReduceLogSum", |b, x, axes| in_floats(b, x, axes, log_sum)),
    reduction!("ReduceLogSumExp", |b, x, axes| in_floats(
        b,
        x,
        axes,
        log_sum_exp
    )),
    define("GlobalAveragePool", 1, &[], |b, s| {
        over_space(b, s, Builder::mean)
    }),
    define("GlobalMaxPool", 1, &[], |b, s| over_space(b, s, max)),
    define("ArgMax", 1, EXTREME, |b, s| extreme(b, s, true)),
    define("ArgMin", 1, EXTREME, |b, s| extreme(b, s, false)),
    define(
        "CumSum",
        2,
        &[Int("exclusive", &[0, 1]), Int("reverse", &[0, 1])],
        |b, site| {
            let (x, axis) = (
                number(b, site)?,
                check::single(&b.integers(site.input(1)?, "axis")?, "axis")?,
            );
            let (element, axis) = (b.element(x), check::axis(axis, b.rank(x))?);
            let op = Op::RunningSum {
                axis,
                exclusive: check::flag(site, "exclusive", false)?,
                reverse: check::flag(site, "reverse", false)?,
            };
            let x = b.cast(x, if element == F32 { F32 } else { I64 })?;
            let sums = b.add_alike(op, &[x])?;
            one(b.cast(sums, element))
        },
    ),
];

fn lower(b: &mut Builder, site: &Site<'_>, reduction: Reduction) -> Result<Values> {
    let (x, listed) = (
        site.input(0)?,
        check::list(b, site, "axes", 1)?.unwrap_or_default(),
    );
    let all = listed.is_empty() && !check::flag(site, "noop_with_empty_axes", false)?;
    let axes = check::axes_or_all((!all).then_some(&listed), b.rank(x))?;
    let y = reduction(b, x, &axes)?;
    drop_unless_kept(b, site, y, &axes)
}

fn drop_unless_kept(b: &mut Builder, site: &Site<'_>, y: Value, axes: &[usize]) -> Result<Values> {
    let dims = without(
        &b.dims(y),
        if check::flag(site, "keepdims", true)? {
            &[]
        } else {
            axes
        },
    );
    one(b.reshape(y, &dims))
}

fn over_space(b: &mut Builder, site: &Site<'_>, reduction: Reduction) -> Result<Values> {
    let x = check::float(b, site, 0)?;
    match b.rank(x) {
        ..2 => Err(invalid!("its input {} has no channels", b.show(x))),
        rank => one(reduction(b, x, &(2..rank).collect::<Axes>())),
    }
}

/// `reduction`, through `f32` if `x` holds integers.
fn in_floats(b: &mut Builder, x: Value, axes: &[usize], reduction: Reduction) -> Result<Value> {
    let element = b.element(x);
    if element != F32 && !is_integer(element) {
        return Err(unsupported!("its input has type {element}, not f32"));
    }
    let floats = b.cast(x, F32)?;
    let y = reduction(b, floats, axes)?;
    b.cast(y, element)
}

fn max(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    b.reduce(Fold::Max, &[x], axes)
}

fn log_sum(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let sum = b.sum(x, axes)?;
    b.unary(Function::Log, sum)
}

fn log_sum_exp(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    // Shifting by the largest element keeps the exponentials finite, if the shift itself is.
    let largest = max(b, x, axes)?;
    let shift = b.clamp(largest, f32::MIN, f32::MAX)?;
    let shifted = b.subtract(x, shift)?;
    let exponentials = b.unary(Function::Exp, shifted)?;
    let logarithm = log_sum(b, exponentials, axes)?;
    b.plus(logarithm, shift)
}

fn number(b: &Builder, site: &Site<'_>) -> Result<Value> {
    match b.element(site.input(0)?) {
        element if element == F32 || is_integer(element) => site.input(0),
        other => Err(unsupported!("its input has type {other}")),
    }
}

fn extreme(b: &mut Builder, site: &Site<'_>, largest: bool) -> Result<Values> {
    let x = number(b, site)?;
    let (axis, mut dims) = (check::axis_of(b, site, x, 0)?, b.dims(x));
    if !b
        .symbols
        .at_least(&std::mem::replace(&mut dims[axis], Size::ONE), 1)
    {
        return Err(invalid!("axis {axis} is empty"));
    }
    let y = b.add(
        Op::Extreme {
            axis,
            largest,
            last: check::flag(site, "select_last_index", false)?,
        },
        &[x],
        I64,
        &dims,
    )?;
    drop_unless_kept(b, site, y, &[axis])
}
