//! Steps that compute each element, or each pair, alone.

use std::array::from_fn;

use super::operands::{Io, Setting};
use crate::formula::{Arithmetic, Bounds, Dropout, Function, Rule};
use crate::ir::{Fault, Result};
use crate::kernels::rotary::Rotation;
use crate::kernels::sweep::BLOCK;
use crate::kernels::walk::Walk;
use crate::kernels::{elementwise, function, mask, wide};

/// Roughly how many floats could be copied in the time that a function of one takes.
const COST: usize = 4;

fn stretched<const N: usize>(at: &Setting<'_>) -> Walk<N> {
    Walk::stretched(at.output(0), from_fn(|input| at.input(input)))
}

pub(super) fn cast(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    wide::convert(
        at.target,
        [at.element(0), at.output_type(0).element()],
        io.input(0)?,
        io.output(0)?,
    );
    Ok(())
}

pub(super) fn unary(function: Function, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let (input, isa) = (io.replaceable(0)?, at.target.isa);
    at.target
        .each_row(io.output(0)?, BLOCK, COST, &|block, output| {
            function::apply(
                isa,
                function,
                output,
                input.part(block * BLOCK, output.len()),
            );
        });
    Ok(())
}

pub(super) fn unary_gradient(
    function: Function,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let (seed, kept, isa) = (io.replaceable(0)?, io.input(1)?, at.target.isa);
    at.target
        .each_row(io.output(0)?, BLOCK, COST, &|block, output| {
            let (first, length) = (block * BLOCK, output.len());
            let slopes = &mut [0.0; BLOCK][..length];
            function::slopes(isa, function, slopes, &kept[first..][..length]);
            isa.zip(output, seed.part(first, length), slopes, |seed, slope| {
                seed * slope
            });
        });
    Ok(())
}

pub(super) fn binary(kind: Arithmetic, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    elementwise::arithmetic(
        at.target,
        kind,
        &stretched(at),
        [io.replaceable(0)?, io.replaceable(1)?],
        io.output(0)?,
    );
    Ok(())
}

pub(super) fn combine(rule: Rule, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let types = [at.element(0), at.element(1), at.output_type(0).element()];
    elementwise::combine(
        at.target,
        rule,
        &stretched(at),
        types,
        [io.input(0)?, io.input(1)?],
        io.output(0)?,
    )
    .map_err(Fault::Invalid)
}

pub(super) fn select(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    elementwise::select(
        at.target,
        at.width(),
        &stretched(at),
        io.input(0)?,
        [io.replaceable(1)?, io.replaceable(2)?],
        io.output(0)?,
    );
    Ok(())
}

pub(super) fn clamp(bounds: Bounds, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    mask::clamp(at.target, bounds, io.replaceable(0)?, io.output(0)?);
    Ok(())
}

pub(super) fn clamp_mask(bounds: Bounds, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    mask::mark_clamped(at.target, bounds, io.input(0)?, io.output(0)?);
    Ok(())
}

pub(super) fn clamp_gradient(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    mask::clear_marked(at.target, io.replaceable(0)?, io.input(1)?, io.output(0)?);
    Ok(())
}

pub(super) fn dropout(dropout: Dropout, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    mask::drop_out(
        at.target,
        dropout,
        [io.round.step, io.round.part as u64],
        io.replaceable(0)?,
        io.output(0)?,
    );
    Ok(())
}

pub(super) fn rotate(
    interleaved: bool,
    back: bool,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let (dims, angles, last) = (at.output(0), at.input(1), at.output(0).len() - 1);
    let (walk, [cosines, sines]) = (
        Walk::stretched(&dims[..last], [&angles[..last]]),
        io.floats(1)?,
    );
    let direction = if back { -1.0 } else { 1.0 };
    let rotation = Rotation {
        length: dims[last],
        pairs: angles[last],
        interleaved,
        direction,
        walk,
        cosines,
        sines,
    };
    rotation.apply(at.target, io.replaceable(0)?, io.output(0)?);
    Ok(())
}

fn flag(io: &Io<'_, '_>, index: usize) -> Result<bool> {
    Ok(io.input::<u8>(index)? != [0])
}

pub(super) fn guard(side: bool, io: &mut Io<'_, '_>) -> Result<()> {
    let reached = io.inputs.len() == 1 || flag(io, 1)?;
    io.output::<u8>(0)?[0] = u8::from(reached && flag(io, 0)? == side);
    Ok(())
}

pub(super) fn merge(io: &mut Io<'_, '_>) -> Result<()> {
    let (chosen, output) = (if flag(io, 0)? { 1 } else { 2 }, io.output::<u8>(0)?);
    match chosen < io.inputs.len() {
        true => io.replaceable(chosen)?.load(output, 0),
        false => output.fill(0),
    }
    Ok(())
}
