//! The four arithmetic operations on `f32`, where speed matters most.

use smallvec::smallvec;

use super::{Function, Rule, combine, unary};
use crate::ops::reduce::{sum_products_to, sum_to};
use crate::ops::registry::{define, one};
use crate::ops::sweep::{map, overwrites, part, spread, zip};
use crate::ops::walk::Stretch;
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value, check};
use crate::tensor::ElementType::F32;

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Add", 2, &[], |f, s| one(add(f, s.input(0)?, s.input(1)?))),
    define("Sub", 2, &[], |f, s| {
        one(subtract(f, s.input(0)?, s.input(1)?))
    }),
    define("Mul", 2, &[], |f, s| {
        one(multiply(f, s.input(0)?, s.input(1)?))
    }),
    define("Div", 2, &[], |f, s| {
        one(divide(f, s.input(0)?, s.input(1)?))
    }),
    define("Sum", usize::MAX, &[], |flow, site| one(sum(flow, site))),
    define("Mean", usize::MAX, &[], |flow, site| {
        check::float(flow, site, 0)?;
        let sum = sum(flow, site)?;
        one(scaled(flow, sum, 1.0 / site.inputs.len() as f32))
    }),
];

fn sum(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let terms = check::all_inputs(site)?;
    let mut rest = terms[1..].iter();
    rest.try_fold(terms[0], |sum, &term| add(flow, sum, term))
}

pub(crate) fn add(flow: &mut Flow, a: Value, b: Value) -> Result<Value> {
    binary(flow, Arithmetic::Add, a, b)
}

pub(crate) fn subtract(flow: &mut Flow, a: Value, b: Value) -> Result<Value> {
    binary(flow, Arithmetic::Sub, a, b)
}

pub(crate) fn multiply(flow: &mut Flow, a: Value, b: Value) -> Result<Value> {
    binary(flow, Arithmetic::Mul, a, b)
}

pub(crate) fn divide(flow: &mut Flow, a: Value, b: Value) -> Result<Value> {
    binary(flow, Arithmetic::Div, a, b)
}

/// `x * factor`.
pub(crate) fn scaled(flow: &mut Flow, x: Value, factor: f32) -> Result<Value> {
    if factor == 1.0 {
        return Ok(x);
    }
    let factor = flow.literal(&[], &[factor])?;
    multiply(flow, x, factor)
}

/// `x + term`.
pub(crate) fn shifted(flow: &mut Flow, x: Value, term: f32) -> Result<Value> {
    let term = flow.literal(&[], &[term])?;
    add(flow, x, term)
}

fn binary(flow: &mut Flow, kind: Arithmetic, a: Value, b: Value) -> Result<Value> {
    if check::same_type(flow, a, b)? != F32 {
        return combine(flow, Rule::Integer(kind), a, b);
    }
    let stretch = Stretch::new([flow.dims(a), flow.dims(b)], &[])?;
    let dims = stretch.dims.clone();
    flow.add(Binary { kind, stretch }, &[a, b], F32, &dims)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

impl Arithmetic {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Add => "Add",
            Self::Sub => "Sub",
            Self::Mul => "Mul",
            Self::Div => "Div",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Binary {
    pub(crate) kind: Arithmetic,
    stretch: Stretch<2>,
}

impl Binary {
    fn compute(&self, io: &mut Io<'_, '_>, f: impl Fn(f32, f32) -> f32 + Sync) -> Result<()> {
        let (a, b) = (io.input::<f32>(0)?, io.input::<f32>(1)?);
        let walk = &self.stretch.walk;
        spread(io.output(0)?, 16, &|first, output| {
            walk.runs(first, output.len(), |run, [i, j]| {
                let (i, j, n, y) = (i as usize, j as usize, run.len(), &mut output[run]);
                match walk.steps() {
                    [0, _] => {
                        let (a, f) = (a[i], &f);
                        map(y, part(b, j, n), move |b| f(a, b));
                    }
                    [_, 0] => {
                        let (b, f) = (b[j], &f);
                        map(y, part(a, i, n), move |a| f(a, b));
                    }
                    _ if b.is_empty() => zip(y, &[], part(a, i, n), |b, a| f(a, b)),
                    _ => zip(y, part(a, i, n), part(b, j, n), &f),
                }
            });
        });
        Ok(())
    }
}

impl Op for Binary {
    fn name(&self) -> &str {
        self.kind.name()
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        match self.kind {
            Arithmetic::Add => self.compute(io, |a, b| a + b),
            Arithmetic::Sub => self.compute(io, |a, b| a - b),
            Arithmetic::Mul => self.compute(io, |a, b| a * b),
            Arithmetic::Div => self.compute(io, |a, b| a / b),
        }
    }

    overwrites!(0, 1);

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        self.stretch.carried_axis(input, axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (seed, mut gradients): (_, Gradients) = (at.seed()?, smallvec![None, None]);
        // The smaller operand goes first, so that the other's gradient can overwrite the seed.
        let mut order = [0, 1];
        order.sort_by_key(|&input| flow.ty(at.inputs[input]).elements());
        for input in order.into_iter().filter(|&input| at.wanted[input]) {
            let (dims, other) = (flow.dims(at.inputs[input]), at.inputs[1 - input]);
            gradients[input] = Some(match (self.kind, input) {
                (Arithmetic::Add, _) | (Arithmetic::Sub, 0) => sum_to(flow, seed, &dims)?,
                (Arithmetic::Sub, _) => {
                    let sum = sum_to(flow, seed, &dims)?;
                    unary(flow, Function::Neg, sum)?
                }
                (Arithmetic::Mul, _) => sum_products_to(flow, seed, other, &dims)?,
                (Arithmetic::Div, 0) => {
                    let quotient = divide(flow, seed, other)?;
                    sum_to(flow, quotient, &dims)?
                }
                (Arithmetic::Div, _) => {
                    let sum = sum_products_to(flow, seed, at.outputs[0], &dims)?;
                    let quotient = divide(flow, sum, at.inputs[1])?;
                    unary(flow, Function::Neg, quotient)?
                }
            });
        }
        Ok(gradients)
    }
}
