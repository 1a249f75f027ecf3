//! Operators that pass along one axis in order: running sums, and the positions of extremes.

use std::ops::Add;

use bytemuck::Pod;
use smallvec::smallvec;

use crate::ops::Accepts::{Any, Int};
use crate::ops::cast::{Wide, cast, is_integer};
use crate::ops::registry::{define, one};
use crate::ops::sweep::{each_row, load, overwrites};
use crate::ops::walk::Around;
use crate::ops::{Accepts, Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value};
use crate::ops::{check, invalid, unsupported};
use crate::tensor::ElementType::{self, F32, I64};

const EXTREME: &[Accepts] = &[
    Any("axis"),
    Int("keepdims", &[0, 1]),
    Int("select_last_index", &[0, 1]),
];

pub(super) const DEFINITIONS: &[Definition] = &[
    define("ArgMax", 1, EXTREME, |f, s| one(position(f, s, true))),
    define("ArgMin", 1, EXTREME, |f, s| one(position(f, s, false))),
    define(
        "CumSum",
        2,
        &[Int("exclusive", &[0, 1]), Int("reverse", &[0, 1])],
        |flow, site| one(running_sum(flow, site)),
    ),
];

fn number(flow: &Flow, x: Value) -> Result<ElementType> {
    match flow.element(x) {
        element if element == F32 || is_integer(element) => Ok(element),
        other => Err(unsupported!("its input has type {other}")),
    }
}

fn position(flow: &mut Flow, site: &Site<'_>, largest: bool) -> Result<Value> {
    let x = site.input(0)?;
    let (axis, mut dims) = (check::axis_of(flow, site, x, 0)?, flow.dims(x));
    if dims[axis] == 0 {
        return Err(invalid!("axis {axis} is empty"));
    }
    let op = Extreme {
        largest,
        last: check::flag(site, "select_last_index", false)?,
        keeps_axis: check::flag(site, "keepdims", true)?,
        element: number(flow, x)?,
        axis,
        around: Around::axis(&dims, axis),
    };
    dims[axis] = 1;
    if !op.keeps_axis {
        dims.remove(axis);
    }
    flow.add(op, &[x], I64, &dims)
}

#[derive(Debug)]
struct Extreme {
    largest: bool,
    /// Whether the last of equal extremes is chosen.
    last: bool,
    keeps_axis: bool,
    element: ElementType,
    axis: usize,
    around: Around,
}

impl Extreme {
    /// As in NumPy, NaN beats every number.
    fn find<T: PartialOrd + Copy>(&self, output: &mut [i64], get: impl Fn(usize) -> T + Sync) {
        let Around { length, inner, .. } = self.around;
        let is_nan = |x: T| x.partial_cmp(&x).is_none();
        let beats =
            |a: T, b: T| (if self.largest { a > b } else { a < b }) || (is_nan(a) && !is_nan(b));
        each_row(output, 1, length, &|lane, output| {
            let start = self.around.index(lane, 0);
            let mut best = (0, get(start));
            for (at, x) in (1..length).map(|at| (at, get(start + at * inner))) {
                if if self.last {
                    !beats(best.1, x)
                } else {
                    beats(x, best.1)
                } {
                    best = (at, x);
                }
            }
            output[0] = best.0 as i64;
        });
    }
}

impl Op for Extreme {
    fn name(&self) -> &str {
        if self.largest { "ArgMax" } else { "ArgMin" }
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        if self.element == F32 {
            let input = io.input::<f32>(0)?;
            self.find(io.output(0)?, |index| input[index]);
        } else {
            let input = io.input(0)?;
            self.find(io.output(0)?, |index| i64::at(self.element, input, index));
        }
        Ok(())
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis != self.axis).then(|| axis - usize::from(axis > self.axis && !self.keeps_axis))
    }
}

fn running_sum(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    let (element, dims) = (number(flow, x)?, flow.dims(x));
    let axis = check::single(&flow.integers(site.input(1)?, "axis")?, "axis")?;
    let axis = check::axis(axis, dims.len())?;
    let op = RunningSum {
        exclusive: check::flag(site, "exclusive", false)?,
        reverse: check::flag(site, "reverse", false)?,
        element: if element == F32 { F32 } else { I64 },
        axis,
        around: Around::axis(&dims, axis),
    };
    let x = cast(flow, x, op.element)?;
    let sums = flow.add(op, &[x], op.element, &dims)?;
    cast(flow, sums, element)
}

#[derive(Clone, Copy, Debug)]
struct RunningSum {
    exclusive: bool,
    reverse: bool,
    element: ElementType,
    axis: usize,
    around: Around,
}

impl RunningSum {
    fn compute<T: Pod + Send + Sync + Add<Output = T>>(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (input, Around { length, inner, .. }) = (io.input::<T>(0)?, self.around);
        each_row(io.output::<T>(0)?, length * inner, 2, &|group, output| {
            load(output, input, group * length * inner);
            for lane in 0..inner {
                let mut sum = T::zeroed();
                for at in 0..length {
                    let at = if self.reverse { length - 1 - at } else { at };
                    let (before, element) = (sum, &mut output[at * inner + lane]);
                    sum = sum + *element;
                    *element = if self.exclusive { before } else { sum };
                }
            }
        });
        Ok(())
    }
}

impl Op for RunningSum {
    fn name(&self) -> &str {
        "CumSum"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        match self.element {
            F32 => self.compute::<f32>(io),
            _ => self.compute::<std::num::Wrapping<i64>>(io),
        }
    }

    overwrites!(0);

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis != self.axis).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (seed, reverse) = (at.seed()?, !self.reverse);
        let op = Self { reverse, ..*self };
        Ok(smallvec![Some(flow.add(
            op,
            &[seed],
            F32,
            &flow.dims(seed)
        )?)])
    }
}
