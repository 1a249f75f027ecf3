//! Gradients of steps that move elements.

use smallvec::smallvec;

use super::{Backward, Gradients, only};
use crate::formula::Rule;
use crate::ir::{Axes, Builder, Result, Size, Span, Value};
use crate::tensor::ElementType::I64;

/// The shape `dims`, with `seed` in `spans` and zeros around it.
fn among_zeros(b: &mut Builder, seed: Value, spans: Vec<Span>, dims: &[Size]) -> Result<Value> {
    let zero = b.zeros(seed, &[])?;
    b.surround([seed, zero], spans, dims)
}

pub(super) fn view(b: &mut Builder, at: &Backward<'_>, first: usize) -> Result<Gradients> {
    let (mut seed, whole) = (at.seed()?, b.ty(at.step.inputs[0]).clone());
    let part = b.ty(seed).elements();
    if part != whole.elements() {
        let flat = b.reshape(seed, std::slice::from_ref(&part))?;
        seed = among_zeros(b, flat, vec![Span::new(first, part)], &[whole.elements()])?;
    }
    only(b.reshape(seed, &whole.dims))
}

pub(super) fn transposed_back(b: &mut Builder, seed: Value, order: &[usize]) -> Result<Value> {
    let mut inverse: Axes = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    b.transpose(seed, &inverse)
}

pub(super) fn slice(b: &mut Builder, at: &Backward<'_>, spans: &[Span]) -> Result<Gradients> {
    let dims = b.dims(at.step.inputs[0]);
    only(among_zeros(b, at.seed()?, spans.into(), &dims))
}

pub(super) fn surround(b: &mut Builder, at: &Backward<'_>, spans: &[Span]) -> Result<Gradients> {
    let inside = b.slice(at.seed()?, spans.into())?;
    let mut gradients: Gradients = smallvec![Some(inside)];
    if at.wanted[1] {
        let (all, inside) = (b.sum_to(at.seed()?, &[])?, b.sum_to(inside, &[])?);
        gradients.push(Some(b.subtract(all, inside)?));
    }
    Ok(gradients)
}

pub(super) fn concat(b: &mut Builder, at: &Backward<'_>, axis: usize) -> Result<Gradients> {
    let (seed, mut end) = (at.seed()?, Size::ZERO);
    let gradients = at.step.inputs.iter().zip(at.wanted).map(|(&part, wanted)| {
        let length = b.dims(part)[axis].clone();
        end = &end + &length;
        wanted
            .then(|| b.slice_axis(seed, axis, &end - &length, length))
            .transpose()
    });
    gradients.collect()
}

pub(super) fn gather(b: &mut Builder, at: &Backward<'_>, axis: usize) -> Result<Gradients> {
    let (seed, dims) = (at.seed()?, b.dims(at.step.inputs[0]));
    let zeros = b.zeros(seed, &dims)?;
    only(b.scatter([zeros, at.step.inputs[1], seed], axis, true))
}

pub(super) fn scatter(
    b: &mut Builder,
    at: &Backward<'_>,
    axis: usize,
    adds: bool,
) -> Result<Gradients> {
    let (seed, indices) = (at.seed()?, at.step.inputs[1]);
    let read = b.gather(seed, indices, axis)?;
    if adds {
        return Ok(smallvec![Some(seed), None, Some(read)]);
    }
    let (dims, length) = (b.dims(read), b.dims(seed)[axis].clone());
    let survives = survivors(b, indices, length, dims.len() - axis)?;
    let (read, zeros) = (b.where_true(survives, read)?, b.zeros(seed, &dims)?);
    Ok(smallvec![
        Some(b.scatter([seed, indices, zeros], axis, false)?),
        None,
        Some(read)
    ])
}

/// Whether each update is the last one to its place along an axis of `length`, with `rank` axes.
fn survivors(b: &mut Builder, indices: Value, length: Size, rank: usize) -> Result<Value> {
    let (mut dims, count) = (b.dims(indices), b.ty(indices).elements());
    let turns = b.count(0, &[count])?;
    let (turns, places, indices) = (
        b.reshape(turns, &dims)?,
        b.count(0, &[length])?,
        b.cast(indices, I64)?,
    );
    let last = b.scatter([places, indices, turns], 0, false)?;
    let last = b.gather(last, indices, 0)?;
    let survives = b.combine(Rule::Equal, last, turns)?;
    dims.resize(rank, Size::ONE);
    b.reshape(survives, &dims)
}
