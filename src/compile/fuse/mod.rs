//! Replacing chains of steps with single steps that touch memory once.
//!
//! Each step is offered to the rules in order. A rule that recognises the end of a chain gives a
//! step that computes the same value from the chain's inputs, and pruning drops the rest.

mod patterns;
mod products;

use std::any::Any;
use std::sync::Arc;

use super::prune::{prune, spread_forward};
use crate::ops::elementwise::{Arithmetic, Binary};
use crate::ops::{Flow, Op, Result, Source, Step, Value, Values};

/// Gives a replacement for a step, if it knows one.
type Rule = fn(&mut Fuser<'_>, &Step) -> Result<Option<Step>>;

/// Fuses the forward pass. When training, every step that this makes has a gradient.
pub(super) fn fuse(flow: &mut Flow) -> Result<()> {
    let rules: [Rule; 10] = [
        products::operands,
        products::scalar,
        products::channels,
        products::column_bias,
        products::residual,
        products::clamp,
        products::pooling,
        patterns::activation,
        patterns::standardize,
        patterns::gain_and_bias,
    ];
    rewrite(flow, &rules)
}

/// Has products add their result to the sums that the backward pass builds. Updates must still be
/// at the end of the flow, because products move later.
pub(super) fn fuse_gradients(flow: &mut Flow) -> Result<()> {
    rewrite(flow, &[products::residual, products::accumulate])
}

fn rewrite(flow: &mut Flow, rules: &[Rule]) -> Result<()> {
    let mut varies: Vec<_> = flow
        .values()
        .map(|value| matches!(flow.source(value), Source::Input(_)))
        .collect();
    spread_forward(flow, &mut varies);
    let steps = std::mem::take(&mut flow.steps);
    let mut readers = vec![0; flow.value_count()];
    let reads = steps
        .iter()
        .flat_map(|step| step.inputs.iter().chain(&step.guard));
    for value in reads.chain(&flow.outputs) {
        readers[value.index()] += 1;
    }
    let producers = vec![None; flow.value_count()];
    let mut fuser = Fuser {
        flow,
        producers,
        readers,
        varies,
    };
    for mut step in steps {
        (fuser.flow.origin, fuser.flow.guard) = (step.origin, step.guard);
        for rule in rules {
            if let Some(fused) = rule(&mut fuser, &step)? {
                step = fused;
                break;
            }
        }
        for output in &step.outputs {
            fuser.producers[output.index()] = Some(fuser.flow.steps.len());
        }
        fuser.flow.steps.push(step);
    }
    flow.guard = None;
    prune(flow);
    Ok(())
}

/// A flow being rebuilt, with facts about the values that it had to begin with.
struct Fuser<'a> {
    flow: &'a mut Flow,
    producers: Vec<Option<usize>>,
    readers: Vec<u32>,
    /// Whether the value depends on the model's inputs.
    varies: Vec<bool>,
}

impl Fuser<'_> {
    /// The step that computes `value`, if it runs whenever the current step does.
    fn producer(&self, value: Value) -> Option<&Step> {
        let step = &self.flow.steps[(*self.producers.get(value.index())?)?];
        (step.guard == self.flow.guard).then_some(step)
    }

    /// The producer of a value that is read only once, so that fusing it repeats no work.
    fn sole_producer(&self, value: Value) -> Option<&Step> {
        self.producer(value)
            .filter(|_| self.readers[value.index()] == 1)
    }

    fn varies(&self, value: Value) -> bool {
        self.varies.get(value.index()) == Some(&true)
    }

    /// The other operand and the constant, if `step` applies `kind` to a value and a scalar.
    fn with_scalar(&self, step: &Step, kind: Arithmetic) -> Option<(Value, f32)> {
        operands(step, kind).find_map(|[value, scalar]| {
            let keeps_shape = self.flow.ty(value) == self.flow.ty(step.outputs[0]);
            let known = self.flow.known_scalar(scalar).ok()??;
            keeps_shape.then_some((value, known))
        })
    }

    /// The operand and the factor, if `step` multiplies or divides by an ordinary constant.
    fn scaling(&self, step: &Step) -> Option<(Value, f32)> {
        let quotient = || {
            self.with_scalar(step, Arithmetic::Div)
                .map(|(value, by)| (value, by.recip()))
        };
        self.with_scalar(step, Arithmetic::Mul)
            .or_else(quotient)
            .filter(|(_, factor)| factor.is_normal())
    }
}

fn op_of<T: Op>(step: &Step) -> Option<&T> {
    (&*step.op as &dyn Any).downcast_ref()
}

/// The operands of a step that applies `kind`, in each order that gives its result.
fn operands(step: &Step, kind: Arithmetic) -> impl Iterator<Item = [Value; 2]> {
    let orders = match op_of::<Binary>(step) {
        Some(op) if op.kind == kind => {
            1 + usize::from(matches!(kind, Arithmetic::Add | Arithmetic::Mul))
        }
        _ => 0,
    };
    (0..orders).map(|first| [step.inputs[first], step.inputs[1 - first]])
}

/// `step`, computed by another op from other inputs.
fn replace(step: &Step, op: impl Op, inputs: Values) -> Step {
    Step {
        op: Arc::new(op),
        inputs,
        ..step.clone()
    }
}
