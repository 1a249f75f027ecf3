//! Steps on quantised tensors.

use super::operands::{Io, Setting};
use crate::ir::{Grouping, Result};
use crate::kernels::integer::{ByteOperands, ByteProduct, NibbleProduct, NibbleWeights};
use crate::kernels::quantize::{self, Encoded, Numbers, Scaling};
use crate::kernels::vector::dot::Integers;
use crate::kernels::walk::{Around, Walk};
use crate::tensor::ElementType::I8;

fn numbers<'a>(input: usize, at: &Setting<'_>, io: &Io<'_, 'a>) -> Result<Option<Numbers<'a>>> {
    Ok(io.optional(input)?.map(|bytes| Numbers {
        element: at.element(input),
        bytes,
    }))
}

/// Of the input `data`, whose scales are the input `scales`.
pub(super) fn scaling<'a>(
    Grouping { axis, block }: Grouping,
    [data, scales]: [usize; 2],
    at: &Setting<'_>,
    io: &Io<'_, 'a>,
) -> Result<Scaling<'a>> {
    let dims = at.input(data);
    let around = if at.input_type(scales).elements() == 1 {
        Around::axes(dims, 0..dims.len())
    } else {
        Around::axis(dims, axis)
    };
    let zeros = numbers(scales + 1, at, io)?.map(|zeros| {
        let ty = at.input_type(scales + 1);
        (
            zeros,
            (ty.elements() != 1).then(|| ty.dims().get(axis).copied().unwrap_or_default()),
        )
    });
    Ok(Scaling {
        around,
        block,
        scales: io.input(scales)?,
        zeros,
    })
}

pub(super) fn quantize(grouping: Grouping, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    quantize::quantize(
        at.target,
        &scaling(grouping, [0, 1], at, io)?,
        io.input(0)?,
        at.output_type(0).element(),
        io.output(0)?,
    );
    Ok(())
}

pub(super) fn dequantize(grouping: Grouping, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let encoded = Encoded {
        element: at.element(0),
        data: io.stored(0)?,
        scaling: Some(scaling(grouping, [0, 1], at, io)?),
    };
    encoded.decode_all(at.target, io.output(0)?);
    Ok(())
}

pub(super) fn calibrate(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    (io.output(0)?[0], io.output(1)?[0]) = quantize::calibrate(at.target.isa, io.input(0)?);
    Ok(())
}

/// The batch axes, and the two of a matrix.
fn split(dims: &[usize]) -> (&[usize], [usize; 2]) {
    dims.split_last_chunk()
        .map_or((&[], [1; 2]), |(batch, matrix)| (batch, *matrix))
}

pub(super) fn byte_product(at: &Setting<'_>) -> ByteProduct {
    let ((left, [rows, depth]), (all, [_, columns])) = (split(at.input(0)), split(at.output(0)));
    let (matrices, integers) = (
        [left, all].map(|batch| batch.iter().product()),
        Integers::fastest(at.target.isa),
    );
    match at.input(1).len() {
        // Matrices that share their right operand are one taller matrix.
        2 => ByteProduct::new(
            at.target,
            integers,
            [1; 2],
            [matrices[0] * rows, depth, columns],
            at.fetches,
        ),
        _ => ByteProduct::new(
            at.target,
            integers,
            matrices,
            [rows, depth, columns],
            at.fetches,
        ),
    }
}

pub(super) fn multiply_bytes(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let operands = ByteOperands {
        left: io.input(0)?,
        right: io.stored(1)?,
        signed: [0, 1].map(|side| at.element(side) == I8),
        zeros: [io.input(2)?, io.input(3)?],
        matrices: Walk::stretched(
            split(at.output(0)).0,
            [0, 1].map(|side| split(at.input(side)).0),
        ),
        scales: io.optional(4)?,
        bias: io.optional(5)?,
    };
    byte_product(at).run(&operands, io.output(0)?, io.scratch()?);
    Ok(())
}

pub(super) fn nibble_product(block: usize, at: &Setting<'_>) -> NibbleProduct {
    let Around { outer, length, .. } = Around::axis(at.input(0), at.input(0).len() - 1);
    NibbleProduct::new(
        at.target,
        Integers::fastest(at.target.isa),
        [outer, length, at.input(1)[0]],
        block,
        at.fetches,
    )
}

pub(super) fn multiply_nibbles(block: usize, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let zeros = numbers(3, at, io)?.map(|zeros| (zeros, at.input(3)[1]));
    let weights = NibbleWeights {
        nibbles: io.stored(1)?,
        scales: io.stored(2)?,
        zeros,
    };
    nibble_product(block, at).run(io.input(0)?, &weights, io.output(0)?, io.scratch()?);
    Ok(())
}
