//! Reverse-mode differentiation: appends the backward pass to a flow.

use smallvec::SmallVec;

use super::CompileError;
use super::draft::Draft;
use super::origin::Origin;
use crate::ops::{self, Backward, Flow, Step, Value, apply, branch, invalid};
use crate::tensor::ElementType;

/// Gives each of `weights` its gradient, if the loss depends on it. `seeds` pairs outputs with
/// the loss's gradient by them, and `batched` marks the values that differ between parts.
pub(super) fn differentiate(
    draft: &mut Draft,
    forward: &[Step],
    seeds: &[(Value, Value)],
    weights: &[Value],
    batched: &[bool],
) -> Result<Vec<Option<Value>>, CompileError> {
    let mut tape = Tape::new(&draft.flow, forward, weights, batched);
    for &(output, seed) in seeds {
        draft.build(|flow| tape.add(flow, output, seed, None))?;
    }
    let mut unsupported = Vec::new();
    for step in forward.iter().rev() {
        let seeds = step
            .outputs
            .iter()
            .map(|output| tape.gradients[output.index()]);
        let seeds: SmallVec<[_; 2]> = seeds.collect();
        if seeds.iter().all(Option::is_none) {
            continue;
        }
        draft.enter_origin(Origin {
            backward: true,
            ..draft.origins.nodes[step.origin].clone()
        });
        match draft.build(|flow| tape.reverse(flow, step, &seeds)) {
            Err(CompileError::Unsupported(faults)) => unsupported.extend(faults),
            other => other?,
        }
    }
    draft.flow.guard = None;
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
}

impl<'a> Tape<'a> {
    fn new(flow: &Flow, forward: &[Step], weights: &[Value], batched: &'a [bool]) -> Self {
        let mut wanted = vec![false; flow.value_count()];
        let mut guards = vec![None; flow.value_count()];
        for weight in weights {
            wanted[weight.index()] = true;
        }
        for step in forward {
            let reached = step.inputs.iter().any(|input| wanted[input.index()]);
            for &output in &step.outputs {
                wanted[output.index()] = reached && flow.element(output).is_float();
                guards[output.index()] = step.guard;
            }
        }
        Self {
            gradients: vec![None; flow.value_count()],
            wanted,
            guards,
            batched,
        }
    }

    fn reverse(
        &mut self,
        flow: &mut Flow,
        step: &Step,
        seeds: &[Option<Value>],
    ) -> ops::Result<()> {
        let wanted = step.inputs.iter().map(|input| self.wanted[input.index()]);
        let at = Backward {
            inputs: &step.inputs,
            outputs: &step.outputs,
            seeds,
            wanted: &wanted.collect::<Vec<_>>(),
        };
        flow.guard = step.guard;
        for (&input, gradient) in step.inputs.iter().zip(step.op.gradient(flow, &at)?) {
            if let Some(gradient) = gradient {
                self.add(flow, input, gradient, step.guard)?;
            }
        }
        Ok(())
    }

    /// Adds `term`, which exists under `guard`, to the gradient of `value`.
    fn add(
        &mut self,
        flow: &mut Flow,
        value: Value,
        mut term: Value,
        guard: Option<Value>,
    ) -> ops::Result<()> {
        let index = value.index();
        if !self.wanted[index] {
            return Ok(());
        }
        if flow.element(value) != ElementType::F32 {
            return Err(ops::unsupported!("only f32 values have gradients"));
        }
        if flow.ty(term) != flow.ty(value) {
            let (term, value) = (flow.ty(term), flow.ty(value));
            return Err(invalid!("a gradient is {term} where its value is {value}"));
        }
        flow.guard = self.guards[index];
        if let Some(guard) = guard.filter(|_| guard != flow.guard) {
            term = branch::zero_unless(flow, guard, term)?;
        }
        if !self.batched[index] {
            term = flow.batch_total(term);
        }
        self.gradients[index] = Some(match self.gradients[index] {
            None => term,
            Some(sum) => apply(flow, "Add", &[sum, term], &[])?,
        });
        Ok(())
    }
}
