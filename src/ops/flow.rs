//! A model specialised to its input shapes: typed values, and steps in a valid order.

use std::collections::HashSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{MAX_INPUTS, MAX_OUTPUTS, Op, Result, invalid, unsupported};
use crate::graph::{Constant, Dims, MAX_NODES, TensorType};
use crate::tensor::{Element, ElementType};

/// A contiguous row-major tensor of a [`Flow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value(u32);

pub(crate) type Values = SmallVec<[Value; 4]>;

impl Value {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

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
    /// Optimiser state, kept between runs: a weight's index and which of its moments.
    Moment(usize, usize),
    /// A sum over the parts of a split batch.
    Accumulator,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) op: Arc<dyn Op>,
    pub(crate) inputs: Values,
    pub(crate) outputs: Values,
    /// Weights, moments and accumulators that the step changes.
    pub(crate) updates: Values,
    /// The node that the step stands for, as the compiler numbers them.
    pub(crate) origin: usize,
    /// A boolean scalar; the step is skipped when it is false.
    pub(crate) guard: Option<Value>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    values: Vec<(TensorType, Source)>,
    /// Producers come before readers. Passes may rewrite this freely.
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<Value>,
    /// The threads that will run the kernels, for sizing scratch.
    pub(crate) threads: usize,
    /// Whether floating-point weights may change, so that nothing is folded from them.
    pub(crate) weights_change: bool,
    /// Whether a backward pass will follow, so that ops can keep what it needs.
    pub(crate) training: bool,
    /// Whether the batch is split, and gradients are summed over its parts.
    pub(crate) split: bool,
    /// The values of a split batch that already cover all of it.
    pub(super) totals: HashSet<Value>,
    /// The origin and guard of the steps added next.
    pub(crate) origin: usize,
    pub(crate) guard: Option<Value>,
    /// Values whose weights are not trained: running statistics and operator parameters.
    pub(crate) untrained: Vec<Value>,
    /// Running statistics, each with its value after a training step.
    pub(crate) statistics: Vec<(Value, Value)>,
    /// Values that the backward pass wants computed as early as possible.
    pub(crate) kept: Vec<Value>,
}

impl Flow {
    pub(crate) fn value_count(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    pub(crate) fn ty(&self, value: Value) -> &TensorType {
        &self.values[value.index()].0
    }

    /// An owned copy, so that the flow can grow while it is in use.
    pub(crate) fn dims(&self, value: Value) -> Dims {
        self.ty(value).dims().into()
    }

    pub(crate) fn element(&self, value: Value) -> ElementType {
        self.ty(value).element()
    }

    pub(crate) fn source(&self, value: Value) -> &Source {
        &self.values[value.index()].1
    }

    pub(crate) fn new_value(&mut self, ty: TensorType, source: Source) -> Value {
        self.values.push((ty, source));
        Value(self.values.len() as u32 - 1)
    }

    pub(crate) fn add_constant(&mut self, constant: &Constant) -> Result<Value> {
        let ty = constant.tensor_type().clone();
        Ok(self.new_value(ty, Source::Constant(constant.load()?)))
    }

    pub(crate) fn literal<T: Element>(&mut self, dims: &[usize], values: &[T]) -> Result<Value> {
        self.add_constant(&Constant::new(dims, values)?)
    }

    /// Adds a step with one output.
    pub(crate) fn add(
        &mut self,
        op: impl Op,
        inputs: &[Value],
        element: ElementType,
        dims: &[usize],
    ) -> Result<Value> {
        Ok(self.add_many(op, inputs, &[TensorType::new(element, dims)?])?[0])
    }

    /// Adds a step, or computes it now if it is small and its inputs are known.
    pub(crate) fn add_many(
        &mut self,
        op: impl Op,
        inputs: &[Value],
        outputs: &[TensorType],
    ) -> Result<Values> {
        if inputs.len() > MAX_INPUTS || outputs.len() > MAX_OUTPUTS {
            return Err(unsupported!(
                "a step has at most {MAX_INPUTS} inputs and {MAX_OUTPUTS} outputs"
            ));
        }
        if self.values.len() > 8 * MAX_NODES {
            return Err(invalid!("the model has over {} tensors", 8 * MAX_NODES));
        }
        if let Some(constants) = self.try_fold(&op, inputs, outputs)? {
            return constants.iter().map(|c| self.add_constant(c)).collect();
        }
        let outputs = outputs.iter();
        let outputs = outputs.map(|ty| self.new_value(ty.clone(), Source::Computed));
        let outputs: Values = outputs.collect();
        self.push(op, inputs, outputs.clone(), Values::new());
        Ok(outputs)
    }

    /// Adds a step that changes `updates` where they lie.
    pub(crate) fn add_update(&mut self, op: impl Op, inputs: &[Value], updates: &[Value]) {
        self.push(op, inputs, Values::new(), updates.into());
    }

    fn push(&mut self, op: impl Op, inputs: &[Value], outputs: Values, updates: Values) {
        if inputs.iter().any(|input| self.totals.contains(input)) {
            self.totals.extend(&outputs);
        }
        self.steps.push(Step {
            op: Arc::new(op),
            inputs: inputs.into(),
            outputs,
            updates,
            origin: self.origin,
            guard: self.guard,
        });
    }

    /// Keeps training from changing the weights that `value` comes from.
    pub(crate) fn exclude_from_training(&mut self, value: Value) {
        self.untrained.push(value);
    }

    /// Keeps training from changing `value` if it is itself a weight: an operator's setting.
    pub(crate) fn exclude_if_weight(&mut self, value: Value) {
        if matches!(self.source(value), Source::Weight(..)) {
            self.exclude_from_training(value);
        }
    }

    /// Has each training step replace the running statistic `weight` with `next`.
    pub(crate) fn track_statistic(&mut self, weight: Value, next: Value) {
        self.exclude_from_training(weight);
        self.statistics.push((weight, next));
    }

    /// In a gradient rule: computes `summary` (a bit mask, say) during the forward pass, so that
    /// the larger values it is made from need not be kept.
    pub(crate) fn keep_for_backward(&mut self, summary: Value) {
        self.kept.push(summary);
    }

    /// For each value, the index of the step that computes it.
    pub(crate) fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.values.len()];
        for (index, step) in self.steps.iter().enumerate() {
            for output in &step.outputs {
                producers[output.index()] = Some(index);
            }
        }
        producers
    }
}
