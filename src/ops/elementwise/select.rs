//! Choosing between two tensors, element by element.

use smallvec::smallvec;

use super::{Rule, combine, multiply};
use crate::ops::cast::scalar;
use crate::ops::reduce::sum_to;
use crate::ops::registry::{define, one};
use crate::ops::sweep::{by_width, overwrites, spread};
use crate::ops::walk::Stretch;
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Value, check, invalid};
use crate::tensor::ElementType;

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Where", 3, &[], |flow, site| {
        one(select(flow, site.input(0)?, site.input(1)?, site.input(2)?))
    }),
    define("PRelu", 2, &[], |flow, site| {
        let (x, slope) = (site.input(0)?, site.input(1)?);
        let leaked = multiply(flow, x, slope)?;
        if flow.ty(leaked) != flow.ty(x) {
            return Err(invalid!(
                "slope {} does not fit {}",
                flow.ty(slope),
                flow.ty(x)
            ));
        }
        let zero = scalar(flow, flow.element(x), 0.0)?;
        let positive = combine(flow, Rule::Greater, x, zero)?;
        one(select(flow, positive, x, leaked))
    }),
];

pub(crate) fn select(flow: &mut Flow, condition: Value, yes: Value, no: Value) -> Result<Value> {
    if flow.element(condition) != ElementType::Bool {
        return Err(invalid!(
            "its condition is {}, not bool",
            flow.ty(condition)
        ));
    }
    let (element, width) = (check::same_type(flow, yes, no)?, check::width(flow, yes)?);
    let inputs = [condition, yes, no];
    let stretch = Stretch::new(inputs.map(|input| flow.dims(input)), &[])?;
    let dims = stretch.dims.clone();
    flow.add(Select { width, stretch }, &inputs, element, &dims)
}

/// `x` where `condition` holds, and zero elsewhere.
pub(crate) fn where_true(flow: &mut Flow, condition: Value, x: Value) -> Result<Value> {
    let zero = scalar(flow, flow.element(x), 0.0)?;
    select(flow, condition, x, zero)
}

#[derive(Debug)]
struct Select {
    width: usize,
    stretch: Stretch<3>,
}

impl Select {
    fn compute<const W: usize>(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (conditions, walk) = (io.input::<u8>(0)?, &self.stretch.walk);
        let sides = [1, 2].map(|input| io.inputs[input].as_chunks::<W>().0);
        let steps = walk.steps().map(|step| step as usize);
        spread(
            io.output::<u8>(0)?.as_chunks_mut().0,
            16,
            &|first, output| {
                walk.runs(first, output.len(), |run, offsets| {
                    let [at, yes, no] = offsets.map(|offset| offset as usize);
                    for (index, y) in output[run].iter_mut().enumerate() {
                        // A side that the output has replaced is empty.
                        let yes = *sides[0].get(yes + index * steps[1]).unwrap_or(y);
                        let no = *sides[1].get(no + index * steps[2]).unwrap_or(y);
                        let chosen = conditions[at + index * steps[0]] != 0;
                        *y = std::hint::select_unpredictable(chosen, yes, no);
                    }
                });
            },
        );
        Ok(())
    }
}

impl Op for Select {
    fn name(&self) -> &str {
        "Where"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        by_width!(self.width, self.compute(io))
    }

    overwrites!(1, 2);

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        self.stretch.carried_axis(input, axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let seed = at.seed()?;
        let zero = scalar(flow, flow.element(seed), 0.0)?;
        let mut gradients: Gradients = smallvec![None; 3];
        for (input, yes, no) in [(1, seed, zero), (2, zero, seed)] {
            if at.wanted[input] {
                let share = select(flow, at.inputs[0], yes, no)?;
                gradients[input] = Some(sum_to(flow, share, &flow.dims(at.inputs[input]))?);
            }
        }
        Ok(gradients)
    }
}
