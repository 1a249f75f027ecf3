//! Typed values, and steps in a valid order.

use smallvec::SmallVec;

use super::op::Op;
use super::size::Size;
use super::symbols::Symbols;
use super::types::{Listed, Shape, Type};
use crate::graph::Constant;
use crate::tensor::ElementType;

/// A contiguous row-major tensor of a [`Flow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value(u32);

pub(crate) type Values = SmallVec<[Value; 4]>;

impl Value {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// The node that a step stands for, as the compiler numbers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OriginId(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// The output of a step.
    Computed,
    /// The caller's memory, by binding.
    Input(usize),
    /// The caller's memory for the whole batch, in each of its parts.
    WholeInput(usize),
    /// A weight, by its index in the model.
    Weight(usize, Constant),
    /// Known when compiling, and in memory.
    Constant(Constant),
    /// Optimiser state, kept between runs.
    Moment { weight: usize, moment: usize },
    /// A sum over the parts of a split batch.
    Accumulator,
    /// An execution's own state, at its full capacity.
    Cache(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) op: Op,
    pub(crate) inputs: Values,
    pub(crate) outputs: Values,
    /// Weights, moments, accumulators and caches that the step changes.
    pub(crate) updates: Values,
    pub(crate) origin: OriginId,
    /// A boolean scalar; the step is skipped when it is false.
    pub(crate) guard: Option<Value>,
}

#[derive(Clone, Debug)]
struct Definition {
    ty: Type,
    source: Source,
    /// A position in [`Flow::steps`].
    producer: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    values: Vec<Definition>,
    steps: Vec<Step>,
    pub(crate) outputs: Vec<Value>,
    pub(crate) symbols: Symbols,
}

impl Flow {
    pub(crate) fn value_count(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    pub(crate) fn ty(&self, value: Value) -> &Type {
        &self.values[value.index()].ty
    }

    /// An owned copy, so that the flow can grow while it is in use.
    pub(crate) fn dims(&self, value: Value) -> Shape {
        self.ty(value).dims.clone()
    }

    pub(crate) fn rank(&self, value: Value) -> usize {
        self.ty(value).dims.len()
    }

    pub(crate) fn element(&self, value: Value) -> ElementType {
        self.ty(value).element
    }

    pub(crate) fn source(&self, value: Value) -> &Source {
        &self.values[value.index()].source
    }

    /// The bytes of `value` at the largest sizes.
    pub(crate) fn largest_bytes(&self, value: Value) -> usize {
        self.ty(value).bytes().length(self.symbols.largest())
    }

    /// Sizes for a message.
    pub(crate) fn list<'a>(&'a self, sizes: &'a [Size]) -> Listed<'a> {
        Listed(sizes, self.symbols.largest())
    }

    /// A value's type for a message.
    pub(crate) fn show(&self, value: Value) -> String {
        format!("{}{}", self.element(value), self.list(&self.ty(value).dims))
    }

    pub(super) fn define(&mut self, ty: Type, source: Source) -> Value {
        self.values.push(Definition {
            ty,
            source,
            producer: None,
        });
        Value(self.values.len() as u32 - 1)
    }

    /// Producers come before readers.
    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub(crate) fn position(&self, value: Value) -> Option<usize> {
        self.values[value.index()].producer
    }

    pub(crate) fn producer(&self, value: Value) -> Option<&Step> {
        self.position(value).map(|position| &self.steps[position])
    }

    pub(crate) fn push(&mut self, step: Step) {
        for output in &step.outputs {
            self.values[output.index()].producer = Some(self.steps.len());
        }
        self.steps.push(step);
    }

    /// Empties the flow of steps, for a pass to push its own.
    pub(crate) fn take_steps(&mut self) -> Vec<Step> {
        self.values
            .iter_mut()
            .for_each(|value| value.producer = None);
        std::mem::take(&mut self.steps)
    }

    /// Drops the steps whose results nothing needs.
    pub(crate) fn prune(&mut self) {
        let mut needed = vec![false; self.value_count()];
        self.outputs
            .iter()
            .for_each(|output| needed[output.index()] = true);
        let mut kept = Vec::new();
        for step in self.take_steps().into_iter().rev() {
            let lasts = |&value| !matches!(self.source(value), Source::Accumulator);
            let mut results = step.outputs.iter().chain(&step.updates);
            if results.any(|value| needed[value.index()]) || step.updates.iter().any(lasts) {
                step.reads().for_each(|value| needed[value.index()] = true);
                kept.push(step);
            }
        }
        kept.into_iter().rev().for_each(|step| self.push(step));
    }

    /// By value: whether it has such a source, or is computed from one that has.
    pub(crate) fn downstream_of(&self, is_start: impl Fn(&Source) -> bool) -> Vec<bool> {
        let mut marked: Vec<_> = self
            .values
            .iter()
            .map(|value| is_start(&value.source))
            .collect();
        for step in &self.steps {
            if step.inputs.iter().any(|input| marked[input.index()]) {
                step.outputs
                    .iter()
                    .for_each(|output| marked[output.index()] = true);
            }
        }
        marked
    }

    /// By value: how often it is read, by steps or as an output.
    pub(crate) fn readers(&self) -> Vec<u32> {
        let mut readers = vec![0; self.value_count()];
        for value in self
            .steps
            .iter()
            .flat_map(Step::reads)
            .chain(self.outputs.iter().copied())
        {
            readers[value.index()] += 1;
        }
        readers
    }
}

impl Step {
    /// Its inputs and its guard.
    pub(crate) fn reads(&self) -> impl Iterator<Item = Value> + '_ {
        self.inputs.iter().chain(&self.guard).copied()
    }

    /// Its outputs, then what it updates.
    pub(crate) fn writes(&self) -> impl Iterator<Item = Value> + '_ {
        self.outputs.iter().chain(&self.updates).copied()
    }

    /// The same results, computed by another op from other inputs.
    pub(crate) fn replaced(&self, op: Op, inputs: &[Value]) -> Self {
        Self {
            op,
            inputs: inputs.into(),
            ..self.clone()
        }
    }
}
