//! Losses, sums over the parts of a batch, and updates.

use smallvec::SmallVec;

use super::operands::{Io, Setting};
use crate::formula::{Optimizer, Reduction};
use crate::ir::{self, Fault, Result};
use crate::kernels::loss::{self, IGNORED, Labels};
use crate::kernels::optimizer::{Update, sum_of_squares};
use crate::kernels::sweep::Input::InOutput;
use crate::kernels::walk::Around;
use crate::kernels::wide::Wide;

pub(super) fn loss(
    kind: ir::Labels,
    reduction: Reduction,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let (dims, all) = (at.input(0), at.input_type(2).elements());
    let (labels, around, terms) = match kind {
        ir::Labels::Classes { axis } => {
            let whole = io.input(2)?;
            let counted = (0..all)
                .filter(|&index| i64::at(at.element(2), whole, index) != IGNORED)
                .count();
            (
                Labels::Classes(io.input(1)?),
                Around::axis(dims, axis),
                counted,
            )
        }
        ir::Labels::Probabilities { axis } => (
            Labels::Probabilities(io.input(1)?, axis),
            Around::axis(dims, axis),
            all / dims[axis].max(1),
        ),
        ir::Labels::Targets => (Labels::Targets(io.input(1)?), Around::axes(dims, 0..0), all),
        ir::Labels::Binary => (Labels::Binary(io.input(1)?), Around::axes(dims, 0..0), all),
    };
    let weight = if reduction == Reduction::Sum {
        1.0
    } else {
        1.0 / terms.max(1) as f64
    };
    let loss = loss::loss(around, weight, io.input(0)?, labels, io.optional_output(1)?);
    io.output(0)?[0] = loss.map_err(Fault::Invalid)?;
    Ok(())
}

pub(super) fn accumulate(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let (partial, is_first, isa) = (io.input::<f32>(0)?, io.round.part == 0, at.target.isa);
    at.target.spread(
        io.output(0)?,
        16,
        1,
        &|first, total: &mut [f32]| match is_first {
            true => total.copy_from_slice(&partial[first..][..total.len()]),
            false => isa.zip(total, InOutput, &partial[first..], |sum, x| sum + x),
        },
    );
    Ok(())
}

pub(super) fn step(optimizer: Optimizer, io: &Io<'_, '_>) -> Result<Update> {
    let clip = io.optional(1)?.map_or(1.0, |factor| factor[0]);
    Ok(Update {
        optimizer,
        rate: io.round.learning_rate,
        step: io.round.step,
        clip,
    })
}

pub(super) fn update(optimizer: Optimizer, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let mut moments = (1..io.outputs.len())
        .map(|index| io.output(index))
        .collect::<Result<SmallVec<[_; 2]>>>()?;
    step(optimizer, io)?.apply(at.target, io.input(0)?, io.output(0)?, &mut moments);
    Ok(())
}

pub(super) fn add_squares(io: &mut Io<'_, '_>) -> Result<()> {
    io.output(0)?[0] = io.input::<f64>(0)?[0] + sum_of_squares(io.input(1)?);
    Ok(())
}

pub(super) fn clip_factor(limit: f32, io: &mut Io<'_, '_>) -> Result<()> {
    let norm = io.input::<f64>(0)?[0].sqrt();
    io.output::<f32>(0)?[0] = (f64::from(limit) / (norm + 1e-6)).min(1.0) as f32;
    Ok(())
}
