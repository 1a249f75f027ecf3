//! Gradients of reductions and normalisation.

use std::ops::Range;

use smallvec::smallvec;

use super::{Backward, Gradients, only};
use crate::formula::{Fold, Rule};
use crate::ir::build::channel_dims;
use crate::ir::{Builder, Op, Result, Standardize, product};
use crate::tensor::ElementType::F32;

pub(super) fn reduce(
    b: &mut Builder,
    at: &mut Backward<'_>,
    fold: Fold,
    axes: &Range<usize>,
) -> Result<Gradients> {
    let (x, seed) = (at.step.inputs[0], at.seed()?);
    let dims = b.dims(x);
    only(match fold {
        Fold::Sum => b.broadcast(seed, &dims),
        Fold::Mean => {
            let share = b.shared_among(seed, &product(&dims[axes.clone()]))?;
            b.broadcast(share, &dims)
        }
        Fold::Dot => {
            return at
                .step
                .inputs
                .iter()
                .rev()
                .map(|&other| b.multiply(seed, other).map(Some))
                .collect();
        }
        Fold::Max | Fold::Min => {
            // Equal extremes share the seed evenly.
            let chosen = b.combine(Rule::Equal, x, at.step.outputs[0])?;
            at.ledger.kept.push(chosen);
            let ones = b.cast(chosen, F32)?;
            let ties = b.sum(ones, &Vec::from_iter(axes.clone()))?;
            let share = b.divide(seed, ties)?;
            b.where_true(chosen, share)
        }
        Fold::Product => {
            let others = b.add_alike(Op::ProductOfOthers(axes.clone()), &[x])?;
            b.multiply(others, seed)
        }
    })
}

pub(super) fn standardize(
    b: &mut Builder,
    at: &Backward<'_>,
    op: Standardize,
) -> Result<Gradients> {
    let (inputs, seed, mut gradients): (_, _, Gradients) =
        (&at.step.inputs, at.seed()?, smallvec![None]);
    if let Some(&gain) = inputs.get(1) {
        let (standard, dims) = (
            b.add_alike(Op::Standardize(op), &inputs[..1])?,
            b.dims(gain),
        );
        gradients.push(Some(b.sum_products_to(seed, standard, &dims)?));
    }
    if let Some(&bias) = inputs.get(2) {
        gradients.push(Some(b.sum_to(seed, &b.dims(bias))?));
    }
    gradients[0] = Some(b.add_alike(
        Op::StandardizeGradient(op),
        &[&[seed], &inputs[..inputs.len().min(2)]].concat(),
    )?);
    Ok(gradients)
}

pub(super) fn channel_affine(b: &mut Builder, at: &Backward<'_>) -> Result<Gradients> {
    let (x, scale, seed) = (at.step.inputs[0], at.step.inputs[1], at.seed()?);
    let (dims, vector) = (channel_dims(&b.dims(x)), b.dims(scale));
    let (by_scale, by_shift) = (b.sum_products_to(seed, x, &dims)?, b.sum_to(seed, &dims)?);
    let (by_scale, by_shift, scale) = (
        b.reshape(by_scale, &vector)?,
        b.reshape(by_shift, &vector)?,
        b.reshape(scale, &dims)?,
    );
    Ok(smallvec![
        Some(b.multiply(seed, scale)?),
        Some(by_scale),
        Some(by_shift)
    ])
}

/// [`normalize`] accounts for the statistics itself, so only other readers send seeds here.
pub(super) fn moments(b: &mut Builder, at: &Backward<'_>) -> Result<Gradients> {
    let (x, dims) = (at.step.inputs[0], b.dims(at.step.inputs[0]));
    let (count, zeros) = (product(&dims[2..]) * &dims[0], b.zeros(x, &dims[1..2])?);
    let (by_mean, scale) = (
        b.shared_among(at.seeds[0].unwrap_or(zeros), &count)?,
        b.shared_among(at.seeds[1].unwrap_or(zeros), &count)?,
    );
    let scale = b.scaled(scale, 2.0)?;
    let centre = b.multiply(at.step.outputs[0], scale)?;
    let shift = b.subtract(by_mean, centre)?;
    only(b.add_alike(Op::ChannelAffine, &[x, scale, shift]))
}

pub(super) fn normalize(b: &mut Builder, at: &Backward<'_>) -> Result<Gradients> {
    let (seed, [x, mean, deviation, gain]) =
        (at.seed()?, [0, 1, 2, 3].map(|input| at.step.inputs[input]));
    let (dims, vector) = (channel_dims(&b.dims(x)), b.dims(mean));
    let by_bias = b.sum_to(seed, &dims)?;
    let (by_bias, covariance) = (
        b.reshape(by_bias, &vector)?,
        b.add(Op::Covariance, &[seed, x, mean], F32, &vector)?,
    );
    let by_gain = b.divide(covariance, deviation)?;
    let by_x = b.add_alike(
        Op::NormalizeGradient,
        &[seed, x, mean, deviation, gain, by_gain, by_bias],
    )?;
    Ok(smallvec![
        Some(by_x),
        None,
        None,
        Some(by_gain),
        Some(by_bias)
    ])
}
