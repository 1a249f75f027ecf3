//! Adding steps to a flow: each op's shape rule, and folding whatever is known.
//!
//! Each file uses only those before it here: `fold`, `sizes`, `views`, `elementwise`, `movement`,
//! `affine`, `gather`, `reduce`, `products`, `host`.

mod affine;
mod elementwise;
mod fold;
mod gather;
mod host;
mod movement;
mod products;
mod reduce;
mod sizes;
mod views;

use std::ops::{Deref, DerefMut};

pub(crate) use fold::{DECIDING_BYTES, Decision, Given};
pub(crate) use products::{Factors, Operand};
pub(crate) use reduce::channel_dims;
pub(crate) use views::{position, strides, with_rank};

use super::fault::{Result, invalid, unsupported};
use super::flow::{Flow, OriginId, Source, Step, Value, Values};
use super::op::{MAX_INPUTS, MAX_OUTPUTS, Op};
use super::size::Size;
use super::symbols::Symbols;
use super::types::Type;
use crate::graph::{Constant, MAX_NODES, TensorType};
use crate::tensor::{Element, ElementType};

/// Runs an op on constants, for results of these types, when the symbols have these values.
pub(crate) type Evaluate = fn(&Op, &[Constant], &[TensorType], &[i64]) -> Result<Vec<Constant>>;

/// A size or a shape that mentions symbols more often than this is pinned, so that no model can
/// make its expressions grow without end.
const MAX_MENTIONS: usize = 24;

/// Where the next step goes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub(crate) origin: OriginId,
    pub(crate) guard: Option<Value>,
}

/// What operators need to know of training, and tell it.
#[derive(Debug, Default)]
pub(crate) struct Learning {
    /// Whether floating-point weights may change, so that nothing is folded from them.
    pub(crate) weights_change: bool,
    /// Whether a backward pass will follow, so that ops can keep what it needs.
    pub(crate) has_backward: bool,
    /// Values whose weights are not trained: running statistics and operator parameters.
    pub(crate) untrained: Vec<Value>,
    /// Running statistics, each with its value after a training step.
    pub(crate) statistics: Vec<(Value, Value)>,
}

pub(crate) struct Builder {
    flow: Flow,
    pub(crate) cursor: Cursor,
    pub(crate) learning: Learning,
    pub(crate) given: Given,
    evaluate: Evaluate,
}

impl Deref for Builder {
    type Target = Flow;

    fn deref(&self) -> &Flow {
        &self.flow
    }
}

impl DerefMut for Builder {
    fn deref_mut(&mut self) -> &mut Flow {
        &mut self.flow
    }
}

impl Builder {
    pub(crate) fn new(symbols: Symbols, learning: Learning, evaluate: Evaluate) -> Self {
        let mut flow = Flow::default();
        flow.symbols = symbols;
        Self {
            flow,
            cursor: Cursor::default(),
            learning,
            given: Given::default(),
            evaluate,
        }
    }

    /// `dims`, if they are the shape of a tensor within the limits.
    pub(crate) fn checked(&self, element: ElementType, dims: &[Size]) -> Result<Type> {
        let mut ty = Type::new(element, dims);
        if dims.iter().map(|dim| dim.symbols().len()).sum::<usize>() > MAX_MENTIONS {
            ty.dims = dims
                .iter()
                .map(|dim| self.symbols.pin(dim).into())
                .collect();
        }
        if !ty.dims.iter().all(|dim| self.symbols.at_least(dim, 0)) {
            return Err(invalid!("a shape cannot be {}", self.list(dims)));
        }
        ty.at(self.symbols.largest())?;
        Ok(ty)
    }

    pub(crate) fn new_value(&mut self, ty: &Type, source: Source) -> Result<Value> {
        if self.value_count() > 8 * MAX_NODES {
            return Err(invalid!("the model has over {} tensors", 8 * MAX_NODES));
        }
        let ty = self.checked(ty.element, &ty.dims)?;
        Ok(self.flow.define(ty, source))
    }

    pub(crate) fn constant(&mut self, constant: &Constant) -> Result<Value> {
        self.new_value(
            &constant.tensor_type().into(),
            Source::Constant(constant.load()?),
        )
    }

    pub(crate) fn literal<T: Element>(&mut self, dims: &[usize], values: &[T]) -> Result<Value> {
        self.constant(&Constant::new(dims, values)?)
    }

    /// Adds a step with one output.
    pub(crate) fn add(
        &mut self,
        op: Op,
        inputs: &[Value],
        element: ElementType,
        dims: &[Size],
    ) -> Result<Value> {
        Ok(self.add_many(op, inputs, &[Type::new(element, dims)])?[0])
    }

    /// Adds a step whose output has the type of its first input.
    pub(crate) fn add_alike(&mut self, op: Op, inputs: &[Value]) -> Result<Value> {
        Ok(self.add_many(op, inputs, &[self.ty(inputs[0]).clone()])?[0])
    }

    /// Adds a step, or computes it now if it is small and its inputs are known.
    pub(crate) fn add_many(&mut self, op: Op, inputs: &[Value], types: &[Type]) -> Result<Values> {
        if inputs.len() > MAX_INPUTS || types.len() > MAX_OUTPUTS {
            return Err(unsupported!(
                "a step has at most {MAX_INPUTS} inputs and {MAX_OUTPUTS} outputs"
            ));
        }
        let types = types.iter().map(|ty| self.checked(ty.element, &ty.dims));
        let types = types.collect::<Result<Vec<_>>>()?;
        if let Some(constants) = self.try_fold(&op, inputs, &types)? {
            return constants
                .iter()
                .map(|constant| self.constant(constant))
                .collect();
        }
        if let [ty] = &types[..]
            && let Some(value) = self.try_fold_sizes(&op, inputs, ty)?
        {
            return Ok(Values::from_slice(&[value]));
        }
        let outputs = types.iter().map(|ty| self.new_value(ty, Source::Computed));
        let outputs = outputs.collect::<Result<Values>>()?;
        self.place(op, inputs, outputs.clone(), Values::new());
        Ok(outputs)
    }

    /// Adds a step that changes `updates` where they lie.
    pub(crate) fn add_update(&mut self, op: Op, inputs: &[Value], updates: &[Value]) {
        self.place(op, inputs, Values::new(), updates.into());
    }

    fn place(&mut self, op: Op, inputs: &[Value], outputs: Values, updates: Values) {
        let Cursor { origin, guard } = self.cursor;
        self.flow.push(Step {
            op,
            inputs: inputs.into(),
            outputs,
            updates,
            origin,
            guard,
        });
    }

    /// Keeps training from changing `value` if it is itself a weight: an operator's setting.
    pub(crate) fn exclude_if_weight(&mut self, value: Value) {
        if matches!(self.source(value), Source::Weight(..)) {
            self.learning.untrained.push(value);
        }
    }
}
