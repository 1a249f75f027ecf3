//! Dividing by a norm: of neighbouring channels, or along one axis.

use smallvec::smallvec;

use super::with_channels;
use crate::ops::Accepts::{Any, Int};
use crate::ops::cast::scalar;
use crate::ops::elementwise::{
    Function, Rule, combine, divide, multiply, scaled, select, shifted, unary,
};
use crate::ops::reduce::{l1_norm, l2_norm};
use crate::ops::registry::{define, one};
use crate::ops::sweep::{each_row, part, zip};
use crate::ops::walk::Around;
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value};
use crate::ops::{check, invalid};
use crate::tensor::ElementType::F32;

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "LRN",
        1,
        &[Any("alpha"), Any("beta"), Any("bias"), Any("size")],
        |flow, site| one(local_response(flow, site)),
    ),
    define(
        "LpNormalization",
        1,
        &[Any("axis"), Int("p", &[1, 2])],
        |flow, site| {
            let x = check::float(flow, site, 0)?;
            let axes = [check::axis_of(flow, site, x, -1)?];
            let norm = match site.int("p")? {
                Some(1) => l1_norm(flow, x, &axes)?,
                _ => l2_norm(flow, x, &axes)?,
            };
            // A line of zeros stays zeros.
            let (zero, unit) = (scalar(flow, F32, 0.0)?, scalar(flow, F32, 1.0)?);
            let is_zero = combine(flow, Rule::Equal, norm, zero)?;
            let norm = select(flow, is_zero, unit, norm)?;
            one(divide(flow, x, norm))
        },
    ),
];

fn local_response(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let (x, _) = with_channels(flow, site)?;
    let Some(size @ 1..) = site.int("size")? else {
        return Err(invalid!("it needs a positive size"));
    };
    let dims = flow.dims(x);
    let op = NeighbourSum {
        around: Around::axis(&dims, 1),
        before: (size as usize - 1) / 2,
        after: size as usize / 2,
    };
    let squares = unary(flow, Function::Power(2.0), x)?;
    let sums = flow.add(op, &[squares], F32, &dims)?;
    let energy = scaled(
        flow,
        sums,
        site.float("alpha")?.unwrap_or(1e-4) / size as f32,
    )?;
    let energy = shifted(flow, energy, site.float("bias")?.unwrap_or(1.0))?;
    let damping = unary(
        flow,
        Function::Power(-site.float("beta")?.unwrap_or(0.75)),
        energy,
    )?;
    multiply(flow, x, damping)
}

/// The sum of each channel with some before and after it.
#[derive(Debug)]
struct NeighbourSum {
    around: Around,
    before: usize,
    after: usize,
}

impl Op for NeighbourSum {
    fn name(&self) -> &str {
        "NeighbourSum"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (input, Around { length, inner, .. }) = (io.input(0)?, self.around);
        each_row(io.output(0)?, inner, 4, &|plane, sums| {
            let channel = plane % length;
            let (before, after) = (
                self.before.min(channel),
                self.after.min(length - 1 - channel),
            );
            sums.fill(0.0);
            for neighbour in plane - before..=plane + after {
                zip(
                    sums,
                    &[],
                    part(input, neighbour * inner, inner),
                    |sum, x| sum + x,
                );
            }
        });
        Ok(())
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis != 1).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (seed, before, after) = (at.seed()?, self.after, self.before);
        let op = Self {
            before,
            after,
            ..*self
        };
        Ok(smallvec![Some(flow.add(
            op,
            &[seed],
            F32,
            &flow.dims(seed)
        )?)])
    }
}
