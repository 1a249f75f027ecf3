//! Steps that work along rows or channels: reductions, scans and normalisation.

use std::num::Wrapping;
use std::ops::Range;

use super::operands::{Io, Setting};
use crate::formula::Fold;
use crate::ir::{Result, Softmax, Standardize};
use crate::kernels::norm::{Channels, Rows};
use crate::kernels::reduce::{Reduce, products_of_others};
use crate::kernels::walk::Around;
use crate::kernels::wide::Wide;
use crate::kernels::{scan, softmax};
use crate::tensor::ElementType::F32;

pub(super) fn reduce(
    kind: Fold,
    axes: Range<usize>,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let reduce = Reduce {
        target: at.target,
        kind,
        around: Around::axes(at.input(0), axes),
    };
    match at.element(0) {
        F32 => reduce.on_floats(io.input(0)?, io.input(io.inputs.len() - 1)?, io.output(0)?),
        element => reduce.on_integers(element, io.input(0)?, io.output(0)?),
    }
    Ok(())
}

pub(super) fn product_of_others(
    axes: Range<usize>,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    products_of_others(Around::axes(at.input(0), axes), io.input(0)?, io.output(0)?);
    Ok(())
}

pub(super) fn extreme(
    axis: usize,
    which: [bool; 2],
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let (around, element) = (Around::axis(at.input(0), axis), at.element(0));
    if element == F32 {
        let input = io.input::<f32>(0)?;
        scan::extremes(
            at.target,
            around,
            which,
            |index| input[index],
            io.output(0)?,
        );
    } else {
        let input = io.input(0)?;
        scan::extremes(
            at.target,
            around,
            which,
            |index| i64::at(element, input, index),
            io.output(0)?,
        );
    }
    Ok(())
}

pub(super) fn running_sum(
    axis: usize,
    how: [bool; 2],
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let around = Around::axis(at.input(0), axis);
    match at.element(0) {
        F32 => scan::running_sums::<f32>(at.target, around, how, io.replaceable(0)?, io.output(0)?),
        _ => scan::running_sums::<Wrapping<i64>>(
            at.target,
            around,
            how,
            io.replaceable(0)?,
            io.output(0)?,
        ),
    }
    Ok(())
}

fn row_length(first_axis: usize, at: &Setting<'_>) -> usize {
    at.output(0)[first_axis..].iter().product()
}

pub(super) fn softmax(op: &Softmax, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    match (op.logarithm, row_length(op.first_axis, at)) {
        (true, length) => {
            softmax::log_softmax(at.target, length, io.replaceable(0)?, io.output(0)?)
        }
        (false, length) => softmax::softmax(
            at.target,
            length,
            op.masked,
            io.replaceable(0)?,
            io.output(0)?,
        ),
    }
    Ok(())
}

pub(super) fn softmax_gradient(op: &Softmax, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    softmax::gradient(
        at.target,
        row_length(op.first_axis, at),
        op.logarithm,
        io.replaceable(0)?,
        io.input(1)?,
        io.output(0)?,
    );
    Ok(())
}

fn rows(op: &Standardize, at: &Setting<'_>) -> Rows {
    Rows {
        target: at.target,
        length: row_length(op.first_axis, at),
        epsilon: op.epsilon,
        centres: op.centres,
    }
}

pub(super) fn standardize(op: &Standardize, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    rows(op, at).standardize(
        io.replaceable(0)?,
        [io.optional(1)?, io.optional(2)?],
        io.output(0)?,
    );
    Ok(())
}

pub(super) fn standardize_gradient(
    op: &Standardize,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    rows(op, at).gradient(
        io.replaceable(0)?,
        io.input(1)?,
        io.optional(2)?,
        io.output(0)?,
    );
    Ok(())
}

fn channels(at: &Setting<'_>) -> Channels {
    Channels {
        target: at.target,
        around: Around::axis(at.input(0), 1),
    }
}

pub(super) fn channel_affine(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    channels(at).affine(io.replaceable(0)?, io.floats(1)?, io.output(0)?);
    Ok(())
}

pub(super) fn moments(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    channels(at).moments(io.input(0)?, io.output(0)?, io.output(1)?);
    Ok(())
}

pub(super) fn normalize(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    channels(at).normalize(io.replaceable(0)?, io.floats(1)?, io.output(0)?);
    Ok(())
}

pub(super) fn covariance(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    channels(at).covariance(io.floats(0)?, io.output(0)?);
    Ok(())
}

pub(super) fn normalize_gradient(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    channels(at).gradient(
        io.replaceable(0)?,
        io.input(1)?,
        io.floats(2)?,
        io.output(0)?,
    );
    Ok(())
}

pub(super) fn neighbour_sum(
    reach: [usize; 2],
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    channels(at).neighbour_sums(reach, io.input(0)?, io.output(0)?);
    Ok(())
}
