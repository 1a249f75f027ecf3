//! Attention that is written out as a product, a softmax and a product.

use super::layout::Layout;
use super::{Fuser, operands};
use crate::formula::{Arithmetic, Function, Rule};
use crate::ir::build::{Factors, Operand};
use crate::ir::{Attention, Op, Result, Shape, Size, Stack, Step, Value};

/// A score that is replaced by less than this is the same as one that it is added to.
const ABSORBING: f32 = -1e30;

/// How the scores come about.
#[derive(Clone, Default)]
struct Scores {
    scale: f32,
    cap: Option<f32>,
    /// What is added to them, and their shape at that point.
    terms: Vec<Value>,
    dims: Shape,
    /// A choice among them, as the inputs of a [`Op::Select`], with `None` for the scores.
    choice: Option<[Option<Value>; 3]>,
    band: Option<(usize, Value)>,
}

impl Fuser<'_> {
    /// `value` before any reshapes that keep its matrices.
    fn matrices_of(&self, mut value: Value) -> Value {
        while let Some(step) = self
            .sole_producer(value)
            .filter(|step| matches!(step.op, Op::View(0)))
        {
            let [from, to] = [step.inputs[0], value].map(|value| self.flow.ty(value));
            if from.elements() != to.elements()
                || from.dims.last_chunk::<2>() != to.dims.last_chunk()
            {
                break;
            }
            value = step.inputs[0];
        }
        value
    }

    /// The input of the softmax that `shares` are, and whether zeros replace rows that see nothing,
    /// and rows of NaN.
    fn before_softmax(&self, shares: Value) -> Option<(Value, [bool; 2])> {
        let mut step = self.sole_producer(self.matrices_of(shares))?;
        let replaces_nan = matches!(step.op, Op::Select);
        if replaces_nan {
            let (not, shares) = (self.sole_producer(step.inputs[0])?, step.inputs[2]);
            let is_number = self.sole_producer(*not.inputs.first()?)?;
            let is_guard = matches!(
                (&not.op, &is_number.op),
                (Op::Combine(Rule::Xor), Op::Combine(Rule::Equal))
            ) && self.flow.known_sizes(not.inputs[1])? == [Size::ONE]
                && is_number.inputs[..] == [shares; 2]
                && self.flow.known_scalar(step.inputs[1])? == 0.0
                && self.flow.ty(shares) == self.flow.ty(step.outputs[0]);
            step = self
                .producer(shares)
                .filter(|_| is_guard && self.is_read(shares, 3))?;
        }
        match step.op {
            Op::Softmax(softmax)
                if !softmax.logarithm
                    && softmax.first_axis + 1 == self.flow.rank(step.inputs[0]) =>
            {
                Some((
                    step.inputs[0],
                    [softmax.masked || replaces_nan, replaces_nan],
                ))
            }
            _ => None,
        }
    }

    /// The product that `value` comes from, given what `so_far` says is done after it.
    fn scores(&self, value: Value, mut so_far: Scores, depth: usize) -> Option<(Factors, Scores)> {
        let (step, depth) = (
            self.sole_producer(self.matrices_of(value))?,
            depth.checked_sub(1)?,
        );
        let (ty, takes_masks) = (
            self.flow.ty(step.outputs[0]),
            so_far.scale == 1.0 && so_far.cap.is_none() && so_far.choice.is_none(),
        );
        if let Some((input, factor)) = self.scaling(step) {
            so_far.scale *= factor;
            return self.scores(input, so_far, depth);
        }
        // Masks are broadcast together, so they must all meet the scores in one shape.
        if matches!(step.op, Op::Select | Op::Binary(_)) {
            if !takes_masks || !(so_far.terms.is_empty() || so_far.dims == ty.dims) {
                return None;
            }
            so_far.dims = ty.dims.clone();
        }
        match &step.op {
            Op::MatMul(op) if step.inputs.len() == 2 && op.extras.clamp.is_none() => {
                Some((Factors::of(op, &step.inputs), so_far))
            }
            // The factor after it is the cap, which the kernel divides by.
            Op::Unary(Function::Tanh) if so_far.cap.is_none() => self.scores(
                step.inputs[0],
                Scores {
                    cap: Some(so_far.scale),
                    ..so_far
                },
                depth,
            ),
            Op::Select => [[1, 2], [2, 1]].into_iter().find_map(|[kept, other]| {
                self.flow
                    .known_scalar(step.inputs[other])
                    .filter(|&filler| {
                        filler <= ABSORBING && self.flow.ty(step.inputs[kept]) == ty
                    })?;
                let choice =
                    Some([0, 1, 2].map(|input| (input != kept).then_some(step.inputs[input])));
                self.scores(
                    step.inputs[kept],
                    Scores {
                        choice,
                        ..so_far.clone()
                    },
                    depth,
                )
            }),
            _ => operands(step, Arithmetic::Add)
                .filter(|&[scores, _]| self.flow.ty(scores) == ty)
                .find_map(|[scores, term]| {
                    let mut so_far = so_far.clone();
                    match self.producer(term) {
                        Some(Step {
                            op: Op::Band { behind },
                            inputs,
                            ..
                        }) if so_far.band.is_none() && ty.dims.len() == 4 => {
                            so_far.band = Some((*behind, inputs[0]))
                        }
                        _ => so_far.terms.push(term),
                    }
                    self.scores(scores, so_far, depth)
                }),
        }
    }

    /// An operand's matrices where they lie, once for each matrix of `batch`.
    fn stack(&self, operand: &Operand, batch: &[Size], scales: bool) -> Option<(Layout, Stack)> {
        let dims = [batch, operand.dims(self.flow).last_chunk::<2>()?].concat();
        let layouts = [
            self.layout(operand.value, scales),
            Layout::plain(self.flow, operand.value),
        ];
        layouts.into_iter().find_map(|layout| {
            Some((
                layout.clone(),
                layout.transposed(&operand.order).stack(&dims)?,
            ))
        })
    }

    fn unstretched(&self, mut value: Value) -> Value {
        while let Some(step) = self
            .producer(value)
            .filter(|step| matches!(step.op, Op::Broadcast))
        {
            value = step.inputs[0];
        }
        value
    }

    /// All that is added to the scores.
    fn bias(&mut self, scores: &Scores) -> Result<Option<Value>> {
        let mut terms = Vec::from_iter(
            scores
                .terms
                .iter()
                .rev()
                .map(|&term| self.unstretched(term)),
        );
        if let Some([Some(condition), yes, no]) = scores.choice {
            let (condition, zero) = (
                self.unstretched(condition),
                self.flow.literal(&[], &[0f32])?,
            );
            terms.insert(
                0,
                self.flow
                    .select(condition, yes.unwrap_or(zero), no.unwrap_or(zero))?,
            );
        }
        terms
            .into_iter()
            .try_fold(None, |sum: Option<Value>, term| {
                sum.map_or(Ok(term), |sum| self.flow.plus(sum, term))
                    .map(Some)
            })
    }
}

pub(super) fn attention(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    const MAX_DEPTH: usize = 10;
    let Op::MatMul(op) = &step.op else {
        return Ok(None);
    };
    let (
        Factors {
            operands: [shares, values],
            alpha,
            ..
        },
        dims,
    ) = (
        Factors::of(op, &step.inputs),
        fuser.flow.dims(step.outputs[0]),
    );
    let batch = &dims[..dims.len() - 2];
    let is_plain = alpha == 1.0
        && step.inputs.len() == 2
        && shares.order.is_sorted()
        && shares.dims(fuser.flow)[..shares.order.len() - 2] == *batch;
    let found = fuser
        .before_softmax(shares.value)
        .filter(|_| is_plain)
        .and_then(|(scores, blanks)| {
            let (
                Factors {
                    operands: [queries, keys],
                    alpha,
                    ..
                },
                mut scores,
            ) = fuser.scores(
                scores,
                Scores {
                    scale: 1.0,
                    ..Scores::default()
                },
                MAX_DEPTH,
            )?;
            let own = fuser
                .flow
                .product_dims(&queries.dims(fuser.flow), &keys.dims(fuser.flow))
                .ok()?;
            let own = &own[..own.len() - 2];
            let stacks = [
                fuser.stack(&queries, own, true)?,
                fuser.stack(&keys.transposed(), own, true)?,
                fuser.stack(&values, batch, false)?,
            ];
            scores.scale *= alpha * stacks[0].0.factor * stacks[1].0.factor;
            scores.scale.is_normal().then_some((stacks, scores, blanks))
        });
    let Some((stacks, scores, [masked, hides_nan])) = found else {
        return Ok(None);
    };
    let (mut inputs, mut stacks): (Vec<_>, Vec<_>) = stacks
        .into_iter()
        .map(|(layout, stack)| (layout.base, stack))
        .unzip();
    if let Some(bias) = fuser.bias(&scores)? {
        let mut layouts = [fuser.layout(bias, false), Layout::plain(fuser.flow, bias)].into_iter();
        let Some((base, stack)) =
            layouts.find_map(|layout| Some((layout.base, layout.stack(&scores.dims)?)))
        else {
            return Ok(None);
        };
        inputs.push(base);
        stacks.push(stack);
    }
    inputs.extend(scores.band.map(|(_, starts)| starts));
    let op = Attention {
        stacks,
        scale: scores.scale,
        cap: scores.cap,
        behind: scores.band.map(|(behind, _)| behind),
        masked,
        hides_nan,
        abreast: Size::ONE,
    };
    Ok(Some(step.replaced(Op::Attention(op.into()), &inputs)))
}

/// Attention writes its heads side by side, in place of a transposition after it.
pub(super) fn abreast(fuser: &mut Fuser<'_>, step: &Step) -> Result<Option<Step>> {
    if let Op::Transpose(order) = &step.op
        && let Some(heads) = order.len().checked_sub(3)
        && order
            .iter()
            .copied()
            .eq((0..heads).chain([heads + 1, heads, heads + 2]))
        && let Some(Step {
            op: Op::Attention(op),
            inputs,
            origin,
            ..
        }) = fuser.sole_producer(fuser.matrices_of(step.inputs[0]))
        && op.abreast.is(1)
    {
        let op = Attention {
            abreast: fuser.flow.dims(step.inputs[0])[heads].clone(),
            ..(**op).clone()
        };
        return Ok(Some(Step {
            origin: *origin,
            ..step.replaced(Op::Attention(op.into()), inputs)
        }));
    }
    Ok(None)
}
