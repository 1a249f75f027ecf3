//! Reverse-mode differentiation: appends the backward pass to a flow.
//!
//! Each op's gradient is stated as further steps. Those that nothing needs are dropped later, and
//! whatever the others read stays in memory until the backward pass.

mod movement;
mod pointwise;
mod products;
mod rows;

use std::collections::HashSet;

use smallvec::{SmallVec, smallvec};

use super::draft::Draft;
use super::error::CompileError;
use super::origin::Origin;
use crate::ir::{Builder, Op, Result, Source, Step, Value, invalid, unsupported};
use crate::tensor::ElementType::F32;

/// The gradient of each input, or `None` where it has none. Missing entries are `None`.
type Gradients = SmallVec<[Option<Value>; 4]>;

fn only(gradient: Result<Value>) -> Result<Gradients> {
    Ok(smallvec![Some(gradient?)])
}

/// What the backward pass leaves for the passes after it.
#[derive(Default)]
pub(super) struct Ledger {
    /// Whether gradients are summed over the parts of a batch.
    pub(super) is_split: bool,
    /// Summaries, such as bit masks, to compute early so that their larger inputs need not be kept.
    pub(super) kept: Vec<Value>,
    /// The values that already cover the whole batch, as far as so many steps.
    totals: HashSet<Value>,
    seen: usize,
}

impl Ledger {
    /// `partial`, a sum over the samples, for the whole batch. Every gradient of a value without a
    /// batch axis gets this. A rule may do it sooner, so that its remaining steps, which must read
    /// no value with a batch axis, run once and not once per part.
    pub(super) fn total(&mut self, b: &mut Builder, partial: Value) -> Result<Value> {
        for step in &b.steps()[std::mem::replace(&mut self.seen, b.steps().len())..] {
            if step.inputs.iter().any(|input| self.totals.contains(input)) {
                self.totals.extend(&step.outputs);
            }
        }
        if !self.is_split || self.totals.contains(&partial) {
            return Ok(partial);
        }
        let ty = b.ty(partial).clone();
        let total = b.new_value(&ty, Source::Accumulator)?;
        b.add_update(Op::Accumulate, &[partial], &[total]);
        self.totals.insert(total);
        Ok(total)
    }
}

/// A step being differentiated.
pub(super) struct Backward<'a> {
    pub(super) step: &'a Step,
    /// The loss's gradient by each output; at least one is `Some`.
    pub(super) seeds: &'a [Option<Value>],
    /// Whether each input leads to a trained weight.
    pub(super) wanted: &'a [bool],
    pub(super) ledger: &'a mut Ledger,
}

impl Backward<'_> {
    /// The gradient of output 0, for ops whose other outputs pass none back.
    fn seed(&self) -> Result<Value> {
        match self.seeds {
            [Some(seed), rest @ ..] if rest.iter().all(Option::is_none) => Ok(*seed),
            _ => Err(unsupported!("only its first output has a gradient")),
        }
    }

    /// Adds the steps that compute the inputs' gradients.
    pub(super) fn gradients(&mut self, b: &mut Builder) -> Result<Gradients> {
        match &self.step.op {
            Op::View(first) => movement::view(b, self, *first),
            Op::Broadcast => only(b.sum_to(self.seed()?, &b.dims(self.step.inputs[0]))),
            Op::Transpose(order) => only(movement::transposed_back(b, self.seed()?, order)),
            Op::Slice(spans) => movement::slice(b, self, spans),
            Op::Surround(spans) => movement::surround(b, self, spans),
            Op::Concat { axis } => movement::concat(b, self, *axis),
            Op::Gather { axis } => movement::gather(b, self, *axis),
            Op::Scatter { axis, adds } => movement::scatter(b, self, *axis, *adds),
            Op::Resample { axis, transposed } => {
                let inputs = [self.seed()?, self.step.inputs[1], self.step.inputs[2]];
                only(b.add(
                    Op::Resample {
                        axis: *axis,
                        transposed: !transposed,
                    },
                    &inputs,
                    F32,
                    &b.dims(self.step.inputs[0]),
                ))
            }
            Op::Cast => only(b.cast(self.seed()?, b.element(self.step.inputs[0]))),
            Op::Unary(function) => pointwise::unary(b, self, *function),
            Op::Binary(kind) => pointwise::binary(b, self, *kind),
            Op::Combine(rule) => pointwise::combine(b, self, *rule),
            Op::Select => pointwise::select(b, self),
            Op::Clamp(bounds) => only(pointwise::unclamped(b, self, Some(*bounds))),
            Op::Dropout(_) => only(b.add_alike(self.step.op.clone(), &[self.seed()?])),
            Op::Rotate { interleaved, back } => pointwise::rotate(b, self, *interleaved, *back),
            Op::Merge => pointwise::merge(b, self),
            Op::Reduce(fold, axes) => rows::reduce(b, self, *fold, axes),
            &Op::RunningSum {
                axis,
                exclusive,
                reverse,
            } => only(b.add_alike(
                Op::RunningSum {
                    axis,
                    exclusive,
                    reverse: !reverse,
                },
                &[self.seed()?],
            )),
            Op::Softmax(softmax) => only(b.add_alike(
                Op::SoftmaxGradient(*softmax),
                &[self.seed()?, self.step.outputs[0]],
            )),
            Op::Standardize(standardize) => rows::standardize(b, self, *standardize),
            Op::ChannelAffine => rows::channel_affine(b, self),
            Op::Moments => rows::moments(b, self),
            Op::Normalize => rows::normalize(b, self),
            &Op::NeighbourSum([before, after]) => {
                only(b.add_alike(Op::NeighbourSum([after, before]), &[self.seed()?]))
            }
            Op::MatMul(matmul) => products::matmul(b, self, matmul),
            Op::Conv(conv) => products::conv(b, self, conv),
            Op::MaxPool(window) => products::max_pool(b, self, window),
            Op::AveragePool {
                window,
                counts_padding,
                transposed,
            } => {
                let op = Op::AveragePool {
                    window: window.clone(),
                    counts_padding: *counts_padding,
                    transposed: !transposed,
                };
                only(b.add(op, &[self.seed()?], F32, &b.dims(self.step.inputs[0])))
            }
            Op::Host(host) => {
                let backward = host
                    .operator
                    .gradient()
                    .ok_or_else(|| unsupported!("it has no gradient"))?;
                let mut inputs = self.step.inputs.to_vec();
                for (seed, &output) in self.seeds.iter().zip(&self.step.outputs) {
                    inputs.push(seed.map_or_else(|| b.zeros(output, &b.dims(output)), Ok)?);
                }
                match b.host(&backward, &inputs)? {
                    gradients if gradients.len() == self.step.inputs.len() => {
                        Ok(gradients.into_iter().map(Some).collect())
                    }
                    _ => Err(invalid!("its gradient must have one output per input")),
                }
            }
            other => Err(unsupported!("{} has no gradient", other.name())),
        }
    }
}

/// Gives each of `weights` its gradient, if the loss depends on it. `seeds` pairs outputs with
/// the loss's gradient by them, and `batched` marks the values that differ between parts.
pub(super) fn differentiate(
    draft: &mut Draft,
    ledger: &mut Ledger,
    forward: &[Step],
    seeds: &[(Value, Value)],
    weights: &[Value],
    batched: &[bool],
) -> std::result::Result<Vec<Option<Value>>, CompileError> {
    let count = draft.flow.value_count();
    let mut tape = Tape {
        gradients: vec![None; count],
        wanted: vec![false; count],
        guards: vec![None; count],
        batched,
        ledger,
    };
    weights
        .iter()
        .for_each(|weight| tape.wanted[weight.index()] = true);
    for step in forward {
        let reached = step.inputs.iter().any(|input| tape.wanted[input.index()]);
        for &output in &step.outputs {
            tape.wanted[output.index()] = reached && draft.flow.element(output).is_float();
            tape.guards[output.index()] = step.guard;
        }
    }
    for &(output, seed) in seeds {
        draft.build(|b| tape.add(b, output, seed, None))?;
    }
    let mut unsupported = Vec::new();
    for step in forward.iter().rev() {
        let seeds: SmallVec<[_; 2]> = step
            .outputs
            .iter()
            .map(|output| tape.gradients[output.index()])
            .collect();
        if seeds.iter().all(Option::is_none) {
            continue;
        }
        draft.enter_origin(Origin {
            backward: true,
            ..draft.origins[step.origin].clone()
        });
        match draft.build(|b| tape.reverse(b, step, &seeds)) {
            Err(CompileError::Unsupported(faults)) => unsupported.extend(faults),
            other => other?,
        }
    }
    draft.flow.cursor.guard = None;
    if !unsupported.is_empty() {
        return Err(CompileError::Unsupported(unsupported));
    }
    Ok(weights
        .iter()
        .map(|weight| tape.gradients[weight.index()])
        .collect())
}

/// Facts about the forward values, by index.
struct Tape<'a> {
    gradients: Vec<Option<Value>>,
    /// Whether the value depends on a trained weight. No other gets a gradient.
    wanted: Vec<bool>,
    /// The guard under which the value exists.
    guards: Vec<Option<Value>>,
    batched: &'a [bool],
    ledger: &'a mut Ledger,
}

impl Tape<'_> {
    fn reverse(&mut self, b: &mut Builder, step: &Step, seeds: &[Option<Value>]) -> Result<()> {
        let wanted = Vec::from_iter(step.inputs.iter().map(|input| self.wanted[input.index()]));
        b.cursor.guard = step.guard;
        let gradients = Backward {
            step,
            seeds,
            wanted: &wanted,
            ledger: self.ledger,
        }
        .gradients(b)?;
        let mut pairs = step
            .inputs
            .iter()
            .zip(gradients)
            .filter_map(|(&input, gradient)| Some((input, gradient?)));
        pairs.try_for_each(|(input, gradient)| self.add(b, input, gradient, step.guard))
    }

    /// Adds `term`, which exists under `guard`, to the gradient of `value`.
    fn add(
        &mut self,
        b: &mut Builder,
        value: Value,
        term: Value,
        guard: Option<Value>,
    ) -> Result<()> {
        let (index, dims) = (value.index(), b.dims(value));
        if !self.wanted[index] {
            return Ok(());
        }
        if b.element(value) != F32 {
            return Err(unsupported!("only f32 values have gradients"));
        }
        if b.element(term) != F32 || !b.symbols.all_agree(&b.ty(term).dims, &dims) {
            return Err(invalid!(
                "a gradient is {} where its value is {}",
                b.show(term),
                b.show(value)
            ));
        }
        b.cursor.guard = self.guards[index];
        let mut term = b.reshape(term, &dims)?;
        if let Some(guard) = guard.filter(|_| guard != b.cursor.guard) {
            term = b.add(Op::Merge, &[guard, term], F32, &dims)?;
        }
        if !self.batched[index] {
            term = self.ledger.total(b, term)?;
        }
        self.gradients[index] =
            Some(self.gradients[index].map_or(Ok(term), |sum| b.plus(sum, term))?);
        Ok(())
    }
}
