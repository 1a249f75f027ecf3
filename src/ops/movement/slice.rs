//! Taking a window of a tensor, and its inverse: setting a tensor in a window of a larger one.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::strided::Strided;
use crate::graph::Dims;
use crate::ops::Accepts::Any;
use crate::ops::cast::scalar;
use crate::ops::elementwise::subtract;
use crate::ops::reduce::sum_to;
use crate::ops::registry::{define, one};
use crate::ops::view::view;
use crate::ops::walk::{Strides, Walk, strides};
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value, Values};
use crate::ops::{check, invalid};

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "Slice",
        5,
        &[Any("starts"), Any("ends"), Any("axes")],
        |f, s| one(slice(f, s)),
    ),
    define(
        "Split",
        2,
        &[Any("axis"), Any("split"), Any("num_outputs")],
        split,
    ),
];

fn slice(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    let starts = check::required(check::list(flow, site, "starts", 1)?, "starts")?;
    let ends = check::required(check::list(flow, site, "ends", 2)?, "ends")?;
    let axes = check::list(flow, site, "axes", 3)?;
    let steps = check::list(flow, site, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let mut window = Window::whole(&flow.dims(x));
    let axes = axes.unwrap_or_else(|| (0..starts.len() as i64).collect());
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] {
        return Err(invalid!(
            "its starts, ends, axes and steps differ in number"
        ));
    }
    for (index, axis) in check::axes(&axes, window.whole.len())?
        .into_iter()
        .enumerate()
    {
        let (length, step) = (window.whole[axis] as i64, steps[index]);
        if step == 0 {
            return Err(invalid!("its step along axis {axis} is zero"));
        }
        let [start, end] =
            [starts[index], ends[index]].map(|at| at + if at < 0 { length } else { 0 });
        let (start, distance) = if step > 0 {
            let start = start.clamp(0, length);
            (start, end.clamp(0, length) - start)
        } else {
            let start = start.max(0).min(length - 1);
            (start, start - end.clamp(-1, length - 1))
        };
        let count = (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        window.spans[axis] = Span {
            start: start.max(0) as usize,
            count,
            step: if count > 1 { step as isize } else { 1 },
        };
    }
    window.take(flow, x)
}

fn split(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    let (x, parts) = (site.input(0)?, site.int("num_outputs")?);
    let axis = check::axis_of(flow, site, x, 0)?;
    let length = flow.dims(x)[axis];
    let lengths = match (check::list(flow, site, "split", 1)?, parts) {
        (Some(_), Some(_)) => return Err(invalid!("it has both split and num_outputs")),
        (Some(listed), None) => check::lengths(&listed, "split")?,
        (None, Some(..=0)) => return Err(invalid!("num_outputs must be positive")),
        (None, Some(parts)) => {
            let each = length.div_ceil(check::table(parts as usize)?);
            let lengths =
                (0..parts as usize).map(|part| each.min(length.saturating_sub(part * each)));
            lengths.collect()
        }
        (None, None) => smallvec![length / site.output_count.max(1); site.output_count],
    };
    let total = lengths
        .iter()
        .try_fold(0usize, |sum, &part| sum.checked_add(part));
    if total != Some(length) {
        let (ty, parts) = (flow.ty(x), lengths.len());
        return Err(invalid!(
            "its {parts} parts do not add up to axis {axis} of {ty}"
        ));
    }
    let mut end = 0;
    let parts = lengths.into_iter().take(site.output_count).map(|part| {
        end += part;
        slice_axis(flow, x, axis, end - part..end)
    });
    parts.collect()
}

/// The positions `range`, which must exist, along one axis of `x`.
pub(crate) fn slice_axis(
    flow: &mut Flow,
    x: Value,
    axis: usize,
    range: Range<usize>,
) -> Result<Value> {
    let mut window = Window::whole(&flow.dims(x));
    window.spans[axis] = range.into();
    window.take(flow, x)
}

/// Evenly spaced positions along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    start: usize,
    count: usize,
    step: isize,
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self {
            start: range.start,
            count: range.len(),
            step: 1,
        }
    }
}

/// A span along each axis of a shape.
#[derive(Clone, Debug)]
pub(super) struct Window {
    whole: Dims,
    pub(super) spans: SmallVec<[Span; 5]>,
}

impl Window {
    pub(super) fn whole(dims: &[usize]) -> Self {
        let spans = dims.iter().map(|&dim| (0..dim).into()).collect();
        let whole = dims.into();
        Self { whole, spans }
    }

    fn dims(&self) -> Dims {
        self.spans.iter().map(|span| span.count).collect()
    }

    fn carried_axis(&self, axis: usize) -> Option<usize> {
        (self.spans[axis] == (0..self.whole[axis]).into()).then_some(axis)
    }

    fn strided(&self, width: usize) -> Strided {
        let pairs = || self.spans.iter().zip(strides(&self.whole));
        let steps: Strides = pairs().map(|(span, stride)| span.step * stride).collect();
        Strided {
            width,
            first: pairs()
                .map(|(span, stride)| span.start * stride as usize)
                .sum(),
            walk: Walk::new(&self.dims(), [&steps]),
        }
    }

    /// The elements of `x` in the window: a view if they are contiguous.
    pub(super) fn take(self, flow: &mut Flow, x: Value) -> Result<Value> {
        let (dims, source) = (self.dims(), self.strided(check::width(flow, x)?));
        if source.is_contiguous() && !dims.contains(&0) {
            return view(flow, x, source.first, &dims);
        }
        flow.add(Slice(self, source), &[x], flow.element(x), &dims)
    }

    /// The whole shape, with `x` in the window and the scalar `filler` around it.
    pub(super) fn surround(self, flow: &mut Flow, x: Value, filler: Value) -> Result<Value> {
        let (dims, target) = (self.whole.clone(), self.strided(check::width(flow, x)?));
        if (0..dims.len()).all(|axis| self.carried_axis(axis).is_some()) {
            return Ok(x);
        }
        flow.add(Surround(self, target), &[x, filler], flow.element(x), &dims)
    }
}

#[derive(Debug)]
struct Slice(Window, Strided);

impl Op for Slice {
    fn name(&self) -> &str {
        "Slice"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.1.read(io)
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        self.0.carried_axis(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let seed = at.seed()?;
        let zero = scalar(flow, flow.element(seed), 0.0)?;
        Ok(smallvec![Some(self.0.clone().surround(flow, seed, zero)?)])
    }
}

#[derive(Debug)]
struct Surround(Window, Strided);

impl Op for Surround {
    fn name(&self) -> &str {
        "Pad"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.1.write(io)
    }

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        (input == 0).then(|| self.0.carried_axis(axis))?
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let inside = self.0.clone().take(flow, at.seed()?)?;
        let mut gradients: Gradients = smallvec![Some(inside)];
        if at.wanted[1] {
            let (all, inside) = (sum_to(flow, at.seed()?, &[])?, sum_to(flow, inside, &[])?);
            gradients.push(Some(subtract(flow, all, inside)?));
        }
        Ok(gradients)
    }
}
