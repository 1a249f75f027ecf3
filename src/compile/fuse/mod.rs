//! Replacing chains of steps with single steps that touch memory once.
//!
//! Each step is offered to the rules in order. A rule that recognises the end of a chain gives a
//! step that computes the same value from the chain's inputs, and pruning drops the rest.

mod attention;
mod layout;
mod narrow;
mod patterns;
mod products;

use crate::formula::Arithmetic;
use crate::ir::{Builder, Op, Result, Source, Step, Value};

/// Gives a replacement for a step, if it knows one.
type Rule = fn(&mut Fuser<'_>, &Step) -> Result<Option<Step>>;

/// Fuses the forward pass. If a backward pass will follow, every step that this makes has a gradient.
pub(super) fn forward(b: &mut Builder) -> Result<()> {
    if !b.learning.has_backward {
        rewrite(b, &[attention::attention, attention::abreast])?;
    }
    let rules: [Rule; 12] = [
        narrow::rows,
        narrow::scaled_sums,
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
    rewrite(b, &rules)
}

/// Fuses what has no gradient. Updates must still be at the end of the flow, because products that
/// add their result to the backward pass's sums move later.
pub(super) fn finish(b: &mut Builder) -> Result<()> {
    if b.learning.has_backward {
        rewrite(b, &[products::residual, products::accumulate])?;
    }
    rewrite(b, &[narrow::weights])?;
    narrow::widen_late(b);
    Ok(())
}

fn rewrite(b: &mut Builder, rules: &[Rule]) -> Result<()> {
    let (readers, varies) = (
        b.readers(),
        b.downstream_of(|source| matches!(source, Source::Input(_) | Source::Cache(_))),
    );
    let (steps, mut fuser) = (
        b.take_steps(),
        Fuser {
            flow: b,
            readers,
            varies,
        },
    );
    for step in steps {
        (fuser.flow.cursor.origin, fuser.flow.cursor.guard) = (step.origin, step.guard);
        let fused = rules
            .iter()
            .find_map(|rule| rule(&mut fuser, &step).transpose())
            .transpose()?;
        fuser.flow.push(fused.unwrap_or(step));
    }
    b.cursor.guard = None;
    b.prune();
    Ok(())
}

/// A flow being rebuilt, with facts about the values that it had to begin with.
struct Fuser<'a> {
    flow: &'a mut Builder,
    readers: Vec<u32>,
    /// Whether the value depends on the model's inputs.
    varies: Vec<bool>,
}

impl Fuser<'_> {
    /// The step that computes `value`, if it runs whenever the current step does.
    fn producer(&self, value: Value) -> Option<&Step> {
        self.flow
            .producer(value)
            .filter(|step| step.guard == self.flow.cursor.guard)
    }

    fn is_read(&self, value: Value, times: u32) -> bool {
        self.readers.get(value.index()) == Some(&times)
    }

    /// The producer of a value that is read only once, so that fusing it repeats no work.
    fn sole_producer(&self, value: Value) -> Option<&Step> {
        self.producer(value).filter(|_| self.is_read(value, 1))
    }

    fn varies(&self, value: Value) -> bool {
        self.varies.get(value.index()) == Some(&true)
    }

    /// The other operand and the constant, if `step` applies `kind` to a value and a scalar.
    fn with_scalar(&self, step: &Step, kind: Arithmetic) -> Option<(Value, f32)> {
        let keeps_shape =
            |[value, _]: &[Value; 2]| self.flow.ty(*value) == self.flow.ty(step.outputs[0]);
        operands(step, kind)
            .filter(keeps_shape)
            .find_map(|[value, scalar]| Some((value, self.flow.known_scalar(scalar)?)))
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

    /// Whether `vector`, broadcast over `whole`, has a value for each position of `axis` and no more.
    fn spans_one_axis(&self, vector: Value, whole: Value, axis: usize) -> bool {
        let (vector, whole) = (self.flow.ty(vector), &self.flow.ty(whole).dims);
        let len = whole.get(axis);
        len == Some(&vector.elements())
            && len == vector.dims.iter().rev().nth(whole.len() - 1 - axis)
    }
}

/// The operands of a step that applies `kind`, in each order that gives its result.
fn operands(step: &Step, kind: Arithmetic) -> impl Iterator<Item = [Value; 2]> {
    let orders = match step.op {
        Op::Binary(own) if own == kind => {
            1 + usize::from(matches!(kind, Arithmetic::Add | Arithmetic::Mul))
        }
        _ => 0,
    };
    (0..orders).map(|first| [step.inputs[first], step.inputs[1 - first]])
}
