//! Softmax and its logarithm.

use rten_simd::SimdOp;
use rten_vecmath::{MaxNum, SumExpSub};
use smallvec::smallvec;

use super::Accepts::Any;
use super::elementwise::Function;
use super::movement::transpose;
use super::registry::{define, one};
use super::sweep::{BLOCK, dot, each_row, load, map, overwrites, part, total, zip};
use super::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value, check};
use crate::graph::Dims;
use crate::tensor::ElementType::F32;

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Softmax", 1, &[Any("axis")], |f, s| one(lower(f, s, false))),
    define("LogSoftmax", 1, &[Any("axis")], |f, s| {
        one(lower(f, s, true))
    }),
];

fn lower(flow: &mut Flow, site: &Site<'_>, logarithm: bool) -> Result<Value> {
    let x = check::float(flow, site, 0)?;
    // Before operator set 13, a row is all the axes from `axis` on.
    let flattens = site.opset < 13;
    let axis = check::axis_of(flow, site, x, if flattens { 1 } else { -1 })?;
    let mut order: Dims = (0..flow.dims(x).len()).collect();
    let first_axis = if flattens { axis } else { order.len() - 1 };
    order.swap(axis, first_axis);
    let x = transpose(flow, x, &order)?;
    let dims = flow.dims(x);
    let op = Softmax {
        logarithm,
        masked: false,
        first_axis,
        length: dims[first_axis..].iter().product(),
    };
    let y = flow.add(op, &[x], F32, &dims)?;
    transpose(flow, y, &order)
}

/// Over the last axis of `x`, which has one, where a fully masked row gives zeros.
pub(super) fn masked_softmax(flow: &mut Flow, x: Value) -> Result<Value> {
    let dims = flow.dims(x);
    let op = Softmax {
        logarithm: false,
        masked: true,
        first_axis: dims.len() - 1,
        length: dims[dims.len() - 1],
    };
    flow.add(op, &[x], F32, &dims)
}

/// Over rows that span the axes from `first_axis` on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Softmax {
    pub(crate) logarithm: bool,
    /// Whether a row that is all minus infinity gives zeros, and not NaN.
    pub(crate) masked: bool,
    pub(crate) first_axis: usize,
    pub(crate) length: usize,
}

/// Leaves the largest element's term, which is one, out of the sum, so that a probability close to
/// one keeps an accurate logarithm.
fn log_softmax(row: &mut [f32]) {
    let largest = MaxNum::new(row).dispatch();
    let at = row.iter().position(|&x| x == largest).unwrap_or(0);
    let others = [&row[..at], &row[at + 1..]].map(|side| SumExpSub::new(side, largest).dispatch());
    let logarithm = (others[0] + others[1]).ln_1p();
    map(row, &[], move |x| x - largest - logarithm);
}

impl Op for Softmax {
    fn name(&self) -> &str {
        if self.logarithm {
            "LogSoftmax"
        } else {
            "Softmax"
        }
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let input = io.input(0)?;
        each_row(io.output(0)?, self.length, 4, &|index, row| {
            load(row, input, index * self.length);
            if self.logarithm {
                log_softmax(row);
            } else if self.masked && row.iter().all(|&x| x == f32::NEG_INFINITY) {
                row.fill(0.0);
            } else {
                rten_vecmath::Softmax::new_mut(row).dispatch();
            }
        });
        Ok(())
    }

    overwrites!(0);

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis < self.first_axis).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (seed, op) = (at.seed()?, SoftmaxGradient(*self));
        Ok(smallvec![Some(flow.add(
            op,
            &[seed, at.outputs[0]],
            F32,
            &flow.dims(seed)
        )?)])
    }
}

/// From the seed and the forward output.
#[derive(Debug)]
struct SoftmaxGradient(Softmax);

impl Op for SoftmaxGradient {
    fn name(&self) -> &str {
        "SoftmaxGradient"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (seed, outputs, length) = (io.input(0)?, io.input(1)?, self.0.length);
        each_row(io.output(0)?, length, 2, &|index, row| {
            load(row, seed, index * length);
            let y = part(outputs, index * length, length);
            if !self.0.logarithm {
                let level = dot(row, y, [0.0; 2]);
                return zip(row, &[], y, move |seed, y| y * (seed - level));
            }
            let sum = total(row);
            for (row, y) in row.chunks_mut(BLOCK).zip(y.chunks(BLOCK)) {
                let shares = &mut [0.0; BLOCK][..y.len()];
                Function::Exp.apply(shares, y);
                zip(row, &[], shares, move |seed, share| seed - share * sum);
            }
        });
        Ok(())
    }

    overwrites!(0);
}
