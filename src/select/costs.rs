//! What a step needs besides its operands: scratch, arithmetic and traffic with files.

use super::operands::Setting;
use super::{products, quantized, spill};
use crate::ir::{Op, Result};

/// A step that may fetch an input has room to run either way.
pub(crate) fn scratch_bytes(op: &Op, at: &Setting<'_>) -> Result<usize> {
    let in_memory = if at.fetches {
        scratch_bytes(
            op,
            &Setting {
                fetches: false,
                ..*at
            },
        )?
    } else {
        0
    };
    if (0..at.outputs.len()).all(|output| at.output_type(output).elements() == 0) {
        return Ok(0);
    }
    let floats = match op {
        Op::MatMul(matmul) => products::matmul_scratch(matmul, at),
        Op::Conv(conv) => products::with_conv_plan(conv, at, |plan| plan.scratch_len()),
        Op::MaxPool(window) => products::planes(window, false, at)?.scratch_len(),
        Op::AveragePool {
            window,
            counts_padding,
            transposed,
        } => {
            let pool = products::averaging(window, *counts_padding, *transposed, at)?;
            if *transposed {
                pool.weights_len()
            } else {
                pool.scratch_len()
            }
        }
        Op::Attention(attention) => products::attention(attention, at).scratch_len(),
        Op::Recurrent(cell) => products::recurrence(*cell, at).scratch_len(),
        Op::ByteProduct => quantized::byte_product(at).scratch_len(),
        Op::NibbleProduct { block } => quantized::nibble_product(*block, at).scratch_len(),
        Op::SpilledUpdate(optimizer, _) => spill::crew(optimizer, at).scratch_len(),
        Op::Host(host) => return Ok(host.scratch_bytes),
        _ => 0,
    };
    Ok(floats.saturating_mul(size_of::<f32>()).max(in_memory))
}

/// Arithmetic beyond a few operations per element, for cost estimates.
pub(crate) fn flops(op: &Op, at: &Setting<'_>) -> f64 {
    let count = |factors: &[usize]| factors.iter().map(|&factor| factor as f64).product::<f64>();
    let (results, last) = (count(at.output(0)), |input: usize| {
        at.input(input).last().map_or(1.0, |&len| len as f64)
    });
    match op {
        Op::MatMul(matmul) => {
            2.0 * results
                * matmul.orders[0]
                    .last()
                    .map_or(0.0, |&axis| at.input(0)[axis] as f64)
        }
        Op::ByteProduct | Op::NibbleProduct { .. } => results * last(0),
        Op::Conv(conv) => 2.0 * count(&products::conv_shape(conv, at).work()),
        Op::MaxPool(window) | Op::AveragePool { window, .. } => results * window.taps() as f64,
        Op::Attention(attention) => {
            let sizes = products::attention(attention, at);
            2.0 * count(&[
                sizes.matrices,
                sizes.queries,
                sizes.keys,
                sizes.depth + sizes.width,
            ])
        }
        Op::Recurrent(_) => 2.0 * results * last(0),
        _ => 0.0,
    }
}

/// Bytes that the step itself reads from and writes to a temporary file.
pub(crate) fn file_bytes(op: &Op, at: &Setting<'_>) -> usize {
    match op {
        Op::SpilledUpdate(optimizer, _) => 2 * optimizer.moments() * at.output_type(0).bytes(),
        _ => 0,
    }
}

/// The inputs that the step can read a piece at a time, from outside memory.
pub(crate) fn fetchable_inputs(op: &Op, at: &Setting<'_>) -> &'static [usize] {
    /// Shorter rows would take a call to the system for every few elements.
    const LEAST_ROW: usize = 8;
    match op {
        Op::Gather { axis } if at.input(0)[axis + 1..].iter().product::<usize>() >= LEAST_ROW => {
            &[0]
        }
        Op::Dequantize(_) => &[0],
        Op::MatMul(_) if at.input(1).len() == 2 => &[1],
        Op::ByteProduct => &[1],
        Op::NibbleProduct { .. } => &[1, 2],
        _ => &[],
    }
}
