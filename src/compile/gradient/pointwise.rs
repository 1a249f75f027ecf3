//! Gradients of steps that compute each element alone.

use smallvec::smallvec;

use super::{Backward, Gradients, only};
use crate::formula::{Arithmetic, Bounds, Function, MASK_WORDS, Rule};
use crate::ir::{Builder, Op, Result, Size, Span, Value};
use crate::tensor::ElementType::{F32, U32};

pub(super) fn unary(b: &mut Builder, at: &Backward<'_>, function: Function) -> Result<Gradients> {
    let kept = if function.keeps_output() {
        at.step.outputs[0]
    } else {
        at.step.inputs[0]
    };
    only(match function {
        Function::Neg => b.unary(function, at.seed()?),
        _ => b.add_alike(Op::UnaryGradient(function), &[at.seed()?, kept]),
    })
}

pub(super) fn binary(b: &mut Builder, at: &Backward<'_>, kind: Arithmetic) -> Result<Gradients> {
    let (seed, inputs, mut gradients): (_, _, Gradients) =
        (at.seed()?, &at.step.inputs, smallvec![None, None]);
    // The smaller operand goes first, so that the other's gradient can overwrite the seed.
    let mut order = [0, 1];
    order.sort_by_key(|&input| b.largest_bytes(inputs[input]));
    for input in order.into_iter().filter(|&input| at.wanted[input]) {
        let (dims, other) = (b.dims(inputs[input]), inputs[1 - input]);
        gradients[input] = Some(match (kind, input) {
            (Arithmetic::Add, _) | (Arithmetic::Sub, 0) => b.sum_to(seed, &dims)?,
            (Arithmetic::Sub, _) => {
                let sum = b.sum_to(seed, &dims)?;
                b.unary(Function::Neg, sum)?
            }
            (Arithmetic::Mul, _) => b.sum_products_to(seed, other, &dims)?,
            (Arithmetic::Div, 0) => {
                let quotient = b.divide(seed, other)?;
                b.sum_to(quotient, &dims)?
            }
            (Arithmetic::Div, _) => {
                let sum = b.sum_products_to(seed, at.step.outputs[0], &dims)?;
                let quotient = b.divide(sum, inputs[1])?;
                b.unary(Function::Neg, quotient)?
            }
        });
    }
    Ok(gradients)
}

pub(super) fn combine(b: &mut Builder, at: &mut Backward<'_>, rule: Rule) -> Result<Gradients> {
    let (mut gradients, wanted): (Gradients, _) = (smallvec![None, None], at.wanted);
    for input in (0..2).filter(|&input| wanted[input]) {
        let dims = b.dims(at.step.inputs[input]);
        gradients[input] = Some(if matches!(rule, Rule::Max | Rule::Min) {
            let share = share(b, at, rule, input)?;
            b.sum_to(share, &dims)?
        } else {
            let slope = slope(b, at, rule, input)?;
            b.sum_products_to(at.seed()?, slope, &dims)?
        });
    }
    Ok(gradients)
}

/// The derivative of a power or a remainder by one input.
fn slope(b: &mut Builder, at: &Backward<'_>, rule: Rule, input: usize) -> Result<Value> {
    let (left, right, y) = (at.step.inputs[0], at.step.inputs[1], at.step.outputs[0]);
    // As in PyTorch, a power's slope is zero where the formula would give zero times infinity.
    let unless_zero = |b: &mut Builder, test, slope| {
        let (is_zero, zero) = (b.combine_with(Rule::Equal, test, 0.0)?, b.scalar(F32, 0.0)?);
        b.select(is_zero, zero, slope)
    };
    match (rule, input) {
        (Rule::Pow, 0) => {
            let lowered = b.shifted(right, -1.0)?;
            let power = b.combine(Rule::Pow, left, lowered)?;
            let slope = b.multiply(power, right)?;
            unless_zero(b, right, slope)
        }
        (Rule::Pow, _) => {
            let logarithm = b.unary(Function::Log, left)?;
            let slope = b.multiply(y, logarithm)?;
            unless_zero(b, left, slope)
        }
        (_, 0) => b.scalar(F32, 1.0),
        _ => {
            let taken = b.subtract(y, left)?;
            let times = b.divide(taken, right)?;
            b.unary(Function::Round, times)
        }
    }
}

/// The seed where one input is the extreme one, and half of it at a tie.
fn share(b: &mut Builder, at: &mut Backward<'_>, rule: Rule, input: usize) -> Result<Value> {
    let (own, other, seed) = (at.step.inputs[input], at.step.inputs[1 - input], at.seed()?);
    let (wins, ties) = (
        b.combine(
            if rule == Rule::Max {
                Rule::Greater
            } else {
                Rule::Less
            },
            own,
            other,
        )?,
        b.combine(Rule::Equal, own, other)?,
    );
    at.ledger.kept.extend([wins, ties]);
    let (whole, half) = (b.where_true(wins, seed)?, b.scaled(seed, 0.5)?);
    b.select(ties, half, whole)
}

pub(super) fn select(b: &mut Builder, at: &Backward<'_>) -> Result<Gradients> {
    let (seed, mut gradients): (_, Gradients) = (at.seed()?, smallvec![None; 3]);
    let zero = b.zeros(seed, &[])?;
    for (input, yes, no) in [(1, seed, zero), (2, zero, seed)] {
        if at.wanted[input] {
            let (share, dims) = (
                b.select(at.step.inputs[0], yes, no)?,
                b.dims(at.step.inputs[input]),
            );
            gradients[input] = Some(b.sum_to(share, &dims)?);
        }
    }
    Ok(gradients)
}

/// The seed where the output is strictly between any bounds, as for PyTorch's `relu` and
/// `hardtanh`, and zero elsewhere. Only a bit per element outlives the forward pass.
pub(super) fn unclamped(
    b: &mut Builder,
    at: &mut Backward<'_>,
    bounds: Option<Bounds>,
) -> Result<Value> {
    let (Some(bounds), y, tile) = (bounds, at.step.outputs[0], 32 * MASK_WORDS as i64) else {
        return at.seed();
    };
    let words = (b.ty(y).elements() + (tile - 1)).floor_div(tile) * MASK_WORDS;
    let mask = b.add(Op::ClampMask(bounds), &[y], U32, &[words])?;
    at.ledger.kept.push(mask);
    b.add_alike(Op::ClampGradient, &[at.seed()?, mask])
}

pub(super) fn rotate(
    b: &mut Builder,
    at: &Backward<'_>,
    interleaved: bool,
    back: bool,
) -> Result<Gradients> {
    let (seed, [x, cosines, sines]) = (at.seed()?, [0, 1, 2].map(|input| at.step.inputs[input]));
    let mut gradients: Gradients = smallvec![None; 3];
    if at.wanted[1] || at.wanted[2] {
        let (dims, last) = (b.dims(cosines), b.rank(x) - 1);
        let member = |b: &mut Builder, whole: Value, second: bool| {
            let mut spans = b.whole_spans(whole);
            spans[last] = match interleaved {
                true => Span {
                    step: 2,
                    ..Span::new(i64::from(second), &dims[last])
                },
                false => Span::new(
                    if second {
                        dims[last].clone()
                    } else {
                        Size::ZERO
                    },
                    &dims[last],
                ),
            };
            b.slice(whole, spans)
        };
        let mut dot = |of_seed: bool, of_x: bool| {
            let (seed, x) = (member(b, seed, of_seed)?, member(b, x, of_x)?);
            b.sum_products_to(seed, x, &dims)
        };
        let sums = [
            dot(false, false)?,
            dot(true, true)?,
            dot(!back, back)?,
            dot(back, !back)?,
        ];
        (gradients[1], gradients[2]) = (
            Some(b.plus(sums[0], sums[1])?),
            Some(b.subtract(sums[2], sums[3])?),
        );
    }
    gradients[0] = Some(b.add_alike(
        Op::Rotate {
            interleaved,
            back: !back,
        },
        &[seed, cosines, sines],
    )?);
    Ok(gradients)
}

/// A branch may pass an outer value straight through, so each side needs its own zeros.
pub(super) fn merge(b: &mut Builder, at: &Backward<'_>) -> Result<Gradients> {
    let (seed, taken) = (at.seed()?, at.step.inputs[0]);
    let (not_taken, dims) = (b.guard(taken, false)?, b.dims(seed));
    Ok(smallvec![
        None,
        Some(b.add(Op::Merge, &[taken, seed], F32, &dims)?),
        Some(b.add(Op::Merge, &[not_taken, seed], F32, &dims)?)
    ])
}
