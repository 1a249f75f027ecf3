//! Gradients of matrix products, convolutions and pooling.

use smallvec::smallvec;

use super::movement::transposed_back;
use super::pointwise::unclamped;
use super::{Backward, Gradients, only};
use crate::ir::build::{Factors, Operand, channel_dims};
use crate::ir::{
    Builder, Conv, Extras, MatMul, Op, Pass, Result, Size, Value, Window, product, shape,
    unsupported,
};
use crate::tensor::ElementType::F32;

pub(super) fn matmul(b: &mut Builder, at: &mut Backward<'_>, op: &MatMul) -> Result<Gradients> {
    let (seed, inputs) = (unclamped(b, at, op.extras.clamp)?, &at.step.inputs);
    let mut gradients: Gradients = smallvec![None; inputs.len()];
    for input in (0..inputs.len()).rev().filter(|&input| at.wanted[input]) {
        gradients[input] = Some(match input {
            0 | 1 => of_operand(b, &Factors::of(op, inputs), input, seed)?,
            _ => b.sum_to(seed, &b.dims(inputs[input]))?,
        });
    }
    Ok(gradients)
}

fn of_operand(b: &mut Builder, factors: &Factors, side: usize, mut seed: Value) -> Result<Value> {
    let (own, mut other) = (&factors.operands[side], factors.operands[1 - side].clone());
    let (mut dims, mut order, rank) = (own.dims(b), own.order.clone(), own.order.len());
    if side == 1 && rank == 2 && other.order.is_sorted() {
        // Weights shared by a batch: one product sums over all of it.
        let rows = product(&other.dims(b)[..other.order.len() - 1]);
        let flat = b.reshape(other.value, &shape![&rows, &dims[0]])?;
        (other, seed) = (
            Operand::plain(b, flat),
            b.reshape(seed, &shape![rows, &dims[1]])?,
        );
    }
    let mut operands = [Operand::plain(b, seed), other.transposed()];
    operands.rotate_left(side);
    if order[rank - 2] > order[rank - 1] {
        // Computing the transpose directly saves transposing it afterwards.
        operands.reverse();
        operands = operands.map(Operand::transposed);
        order.swap(rank - 2, rank - 1);
        dims.swap(rank - 2, rank - 1);
    }
    let gradient = b.product(Factors {
        alpha: factors.alpha,
        ..Factors::new(operands)
    })?;
    let gradient = b.sum_to(gradient, &dims)?;
    transposed_back(b, gradient, &order)
}

pub(super) fn conv(b: &mut Builder, at: &mut Backward<'_>, op: &Conv) -> Result<Gradients> {
    let (seed, inputs, extras) = (
        unclamped(b, at, op.extras.clamp)?,
        &at.step.inputs,
        op.extras,
    );
    let (input, weights) = (inputs[0], inputs[1]);
    let (opposite, operands) = match op.pass {
        Pass::Forward => (Pass::Input, [input, seed]),
        Pass::Input if extras.scale.is_none() => (Pass::Forward, [seed, input]),
        _ => return Err(unsupported!("a gradient has no gradient")),
    };
    let mut gradients: Gradients = smallvec![None; inputs.len()];
    if let Some(residual) = extras.residual {
        gradients[residual] = Some(seed);
    }
    if let Some(bias) = extras.bias.filter(|&bias| at.wanted[bias]) {
        let sums = b.sum_to(seed, &channel_dims(&b.dims(seed)))?;
        gradients[bias] = Some(b.reshape(sums, &b.dims(inputs[bias]))?);
    }
    if at.wanted[1] || extras.scale.is_some_and(|scale| at.wanted[scale]) {
        let mut channels = b.dims(weights);
        let unscaled = b.convolve(
            Conv {
                pass: Pass::Weights,
                ..op.clone()
            },
            operands,
            Extras::default(),
            &channels,
        )?;
        gradients[1] = Some(unscaled);
        if let Some(scale) = extras.scale {
            // Both follow from the gradient that the weights would have without the scale, so the
            // output before scaling is never needed.
            let unscaled = at.ledger.total(b, unscaled)?;
            channels[1..].fill(Size::ONE);
            let dots = b.sum_products_to(unscaled, weights, &channels)?;
            gradients[scale] = Some(b.reshape(dots, &b.dims(inputs[scale]))?);
            let scale = b.reshape(inputs[scale], &channels)?;
            gradients[1] = Some(b.multiply(unscaled, scale)?);
        }
    }
    if at.wanted[0] {
        let extras = Extras {
            scale: extras.values(inputs).scale,
            ..Extras::default()
        };
        gradients[0] = Some(b.convolve(
            Conv {
                pass: opposite,
                ..op.clone()
            },
            [seed, weights],
            extras,
            &b.dims(input),
        )?);
    }
    Ok(gradients)
}

pub(super) fn max_pool(b: &mut Builder, at: &Backward<'_>, window: &Window) -> Result<Gradients> {
    let winners = at.step.outputs.get(1).ok_or_else(|| {
        unsupported!(
            "a window of over {} elements has no gradient",
            Window::MAX_MARKED_TAPS
        )
    })?;
    only(b.add(
        Op::MaxPoolGradient(window.clone().into()),
        &[at.seed()?, *winners],
        F32,
        &b.dims(at.step.inputs[0]),
    ))
}
