//! Proving that a batch's samples are independent, so that it may run in parts.
//!
//! The flow has the number of samples as a symbol. A value *carries* the batch with stride `s` when
//! its flat element `i` belongs to sample `i / s % samples` alone. Reshapes keep the stride, and
//! each other op says where an axis goes. Any other mention of the symbol ties samples together.

use super::draft::Draft;
use crate::ir::{Flow, Op, Size, Source, Step, Symbol, Value, product};

#[derive(Clone, PartialEq)]
struct Carried {
    stride: Size,
    /// For row numbers: how far each sample's own rows lie from those of the one before.
    rows_apart: Option<Size>,
}

struct Trace<'a> {
    flow: &'a Flow,
    samples: Symbol,
    facts: Vec<Option<Carried>>,
}

/// The error says what ties the samples together.
pub(super) fn check_independent(draft: &Draft, samples: Symbol) -> Result<(), String> {
    let flow = &draft.flow;
    let leading = |value: Value| match &flow.ty(value).dims[..] {
        [first, rest @ ..] if first.as_symbol() == Some(samples) => Some(Carried {
            stride: product(rest),
            rows_apart: None,
        }),
        _ => None,
    };
    let facts = flow
        .values()
        .map(|value| leading(value).filter(|_| matches!(flow.source(value), Source::Input(_))));
    let mut trace = Trace {
        flow,
        samples,
        facts: facts.collect(),
    };
    for step in flow.steps() {
        let node = &draft.origins[step.origin];
        if step.guard.is_some() {
            return Err(format!("{node} is in a branch that is chosen at run time"));
        }
        trace.follow(step).map_err(|how| format!("{node} {how}"))?;
    }
    match flow.outputs.iter().all(|&output| {
        leading(output).is_some_and(|fact| trace.facts[output.index()] == Some(fact))
    }) {
        true => Ok(()),
        false => Err("an output does not have the batch as its first axis".into()),
    }
}

impl Trace<'_> {
    fn follow(&mut self, step: &Step) -> Result<(), &'static str> {
        const DEPENDS: &str = "depends on the batch size or on a sample's position";
        let mentions = |size: &Size| size.mentions(self.samples);
        let carriers = Vec::from_iter(
            (0..step.inputs.len())
                .filter(|&input| self.facts[step.inputs[input].index()].is_some()),
        );
        for &output in &step.outputs {
            let dims = &self.flow.ty(output).dims;
            let fact = match carriers.split_first() {
                Some((&first, others)) => {
                    let fact = self.carry(step, first, output).filter(|fact| {
                        others
                            .iter()
                            .all(|&other| self.carry(step, other, output).as_ref() == Some(fact))
                    });
                    Some(
                        fact.filter(|_| self.per_sample(&product(dims)).is_some())
                            .ok_or("mixes samples")?,
                    )
                }
                None => match Vec::from_iter((0..dims.len()).filter(|&axis| mentions(&dims[axis])))
                    [..]
                {
                    [] => None,
                    // Every sample gets the same.
                    [axis] if matches!(step.op, Op::Broadcast) => Some(Carried {
                        stride: self.per_sample(&product(&dims[axis..])).ok_or(DEPENDS)?,
                        rows_apart: None,
                    }),
                    _ => return Err(DEPENDS),
                },
            };
            self.facts[output.index()] = fact;
        }
        if step.op.sizes().into_iter().any(mentions) {
            Err(DEPENDS)
        } else {
            Ok(())
        }
    }

    /// `size` for one sample, if it is in proportion to their number.
    fn per_sample(&self, size: &Size) -> Option<Size> {
        size.exact_div(&self.samples.into())
            .filter(|each| !each.mentions(self.samples))
    }

    /// What `output` carries of the batch in one of the step's inputs.
    fn carry(&self, step: &Step, input: usize, output: Value) -> Option<Carried> {
        let fact = |input: usize| self.facts[step.inputs[input].index()].as_ref();
        let (Carried { stride, rows_apart }, from, to) = (
            fact(input)?,
            self.flow.ty(step.inputs[input]),
            &self.flow.ty(output).dims,
        );
        let plain = |stride| {
            Some(Carried {
                stride,
                rows_apart: None,
            })
        };
        let is_outermost =
            || from.dims[0].as_symbol() == Some(self.samples) && to.first() == from.dims.first();
        match &step.op {
            // Each sample picks among its own rows.
            Op::Gather { axis: 0 }
                if fact(1).is_some_and(|indices| indices.rows_apart.is_some()) =>
            {
                let (rows, apart) = (
                    &self.flow.ty(step.inputs[0]).dims,
                    fact(1)?.rows_apart.as_ref()?,
                );
                let is_own = fact(0)?.stride == product(&rows[1..]) * apart
                    && self.per_sample(&rows[0])? == *apart;
                return plain(product(&to[1..])).filter(|_| is_own);
            }
            _ if rows_apart.is_some() => return None,
            Op::Addresses { base, .. } if is_outermost() => {
                return Some(Carried {
                    stride: product(&to[1..]),
                    rows_apart: Some(base[0].clone()).filter(|apart| !apart.is(0)),
                });
            }
            Op::View(first) => {
                let holds_whole_periods =
                    self.per_sample(&product(to))?.exact_div(stride).is_some();
                return plain(stride.clone()).filter(|_| {
                    *first == 0 && holds_whole_periods && from.element == self.flow.element(output)
                });
            }
            _ => {}
        }
        let axis = from
            .dims
            .iter()
            .position(|dim| dim.mentions(self.samples))?;
        let within = stride.exact_div(&product(&from.dims[axis + 1..]))?;
        self.per_sample(&from.dims[axis])?.exact_div(&within)?;
        let carried = self
            .flow
            .carried_axis(step, input, axis)
            .filter(|&carried| to.get(carried) == Some(&from.dims[axis]))?;
        plain(within * product(&to[carried + 1..]))
    }
}
