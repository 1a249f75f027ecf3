//! The steps around an `If` whose condition is known only at run time.
//!
//! Both branches are in the schedule, one after the other, so they share bytes. The steps of the
//! branch not taken are skipped, and the values that they would have written are never looked at.

use smallvec::smallvec;

use super::{Backward, Flow, Gradients, Io, Op, Result, Value, invalid};
use crate::tensor::ElementType;

/// The guard of a branch: true when the enclosing guard holds and `condition` is `side`.
pub(crate) fn guard(flow: &mut Flow, condition: Value, side: bool) -> Result<Value> {
    // It runs even when the enclosing branch does not, so that no guard is ever left unwritten.
    let enclosing = flow.guard.take();
    let inputs: Vec<_> = [condition].into_iter().chain(enclosing).collect();
    let guard = flow.add(Guard { side }, &inputs, ElementType::Bool, &[]);
    flow.guard = enclosing;
    guard
}

/// `taken` if `guard` holds, else `other`.
pub(crate) fn merge(flow: &mut Flow, guard: Value, taken: Value, other: Value) -> Result<Value> {
    let ty = flow.ty(taken).clone();
    if ty != *flow.ty(other) {
        let other = flow.ty(other);
        return Err(super::unsupported!("its branches give {ty} and {other}"));
    }
    Ok(flow.add_many(Merge, &[guard, taken, other], &[ty])?[0])
}

/// `value` if `guard` holds, else zeros: a gradient on its way out of a branch.
pub(crate) fn zero_unless(flow: &mut Flow, guard: Value, value: Value) -> Result<Value> {
    let ty = flow.ty(value).clone();
    Ok(flow.add_many(Merge, &[guard, value], &[ty])?[0])
}

fn flag(io: &Io<'_, '_>, index: usize) -> Result<bool> {
    match io.input::<u8>(index)? {
        [flag] => Ok(*flag != 0),
        _ => Err(invalid!("a condition must be one boolean")),
    }
}

#[derive(Debug)]
struct Guard {
    side: bool,
}

impl Op for Guard {
    fn name(&self) -> &str {
        "Guard"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let reached = io.inputs.len() == 1 || flag(io, 1)?;
        io.output::<u8>(0)?[0] = u8::from(reached && flag(io, 0)? == self.side);
        Ok(())
    }
}

/// Input 1 if input 0 holds; otherwise input 2, or zeros without one.
#[derive(Debug)]
struct Merge;

impl Op for Merge {
    fn name(&self) -> &str {
        "Merge"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let chosen = io.inputs.get(if flag(io, 0)? { 1 } else { 2 }).copied();
        match chosen {
            None => io.output::<u8>(0)?.fill(0),
            // Empty when it is already in place.
            Some([]) => {}
            Some(bytes) => io.output::<u8>(0)?.copy_from_slice(bytes),
        }
        Ok(())
    }

    fn in_place_inputs(&self) -> &[usize] {
        &[1, 2]
    }

    fn run_in_place(&self, _input: usize, io: &mut Io<'_, '_>) -> Result<()> {
        self.run(io)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        // A branch may pass an outer value straight through, so each side needs its own zeros.
        let (seed, taken) = (at.seed()?, at.inputs[0]);
        let not_taken = guard(flow, taken, false)?;
        let sides = [
            zero_unless(flow, taken, seed)?,
            zero_unless(flow, not_taken, seed)?,
        ];
        Ok(smallvec![None, Some(sides[0]), Some(sides[1])])
    }
}
