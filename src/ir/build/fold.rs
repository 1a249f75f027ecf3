//! Computing values while compiling: operator parameters and small constants.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Builder;
use crate::graph::Constant;
use crate::ir::{Op, Result, Source, Type, Value, unsupported};
use crate::tensor::ElementType;

/// Larger tensors are computed on each run, in the arena, where a budget can see them.
const FOLD_BYTES: usize = 32 << 10;
/// The largest tensor on the way to an operator's parameter.
const PARAMETER_BYTES: usize = 16 << 20;

/// The largest input whose value a program is compiled for.
pub(crate) const DECIDING_BYTES: usize = 128;

/// The first bytes of the inputs that are bound, and how many of each have decided something.
#[derive(Default)]
pub(crate) struct Given {
    pub(crate) values: Vec<Option<Vec<u8>>>,
    pub(crate) consulted: BTreeMap<usize, usize>,
    /// The conditions that were guessed.
    pub(crate) undecided: Vec<Value>,
}

pub(crate) enum Decision {
    Now(Constant),
    /// It follows from small inputs, which are not bound yet.
    Later,
    Never,
}

impl Builder {
    /// The value, in memory, if it is a constant or a small weight that never changes.
    pub(crate) fn known(&self, value: Value) -> Result<Option<Constant>> {
        match self.source(value) {
            Source::Constant(constant) => Ok(Some(constant.clone())),
            Source::Weight(_, initial) if self.is_known(value) => Ok(Some(initial.load()?)),
            _ => Ok(None),
        }
    }

    fn is_known(&self, value: Value) -> bool {
        match self.source(value) {
            Source::Constant(_) => true,
            Source::Weight(_, initial) => {
                let ty = initial.tensor_type();
                ty.bytes() <= FOLD_BYTES
                    && !(self.learning.weights_change && ty.element() == ElementType::F32)
            }
            _ => false,
        }
    }

    /// The value, if it is one known `f32`.
    pub(crate) fn known_scalar(&self, value: Value) -> Option<f32> {
        if self.element(value) != ElementType::F32 || !self.ty(value).elements().is(1) {
            return None;
        }
        self.known(value)
            .ok()??
            .bytes()
            .map(bytemuck::pod_read_unaligned)
    }

    /// The value, if it follows from constants, weights, the sizes, and the inputs that `given`
    /// knows. Those sizes are pinned.
    fn compute(
        &self,
        value: Value,
        given: &mut dyn FnMut(usize, Value) -> Option<Constant>,
    ) -> Result<Option<Constant>> {
        let (mut waiting, mut positions, mut found) =
            (vec![value], BTreeSet::new(), HashMap::new());
        while let Some(needed) = waiting.pop() {
            let constant = match (self.source(needed), self.position(needed)) {
                _ if self.largest_bytes(needed) > PARAMETER_BYTES => None,
                (Source::Weight(_, constant) | Source::Constant(constant), _) => {
                    Some(constant.load()?)
                }
                (Source::Input(index), _) => given(*index, needed),
                (_, Some(position)) if self.steps()[position].op.folds() => {
                    if positions.insert(position) {
                        waiting.extend(&self.steps()[position].inputs);
                    }
                    continue;
                }
                _ => None,
            };
            let Some(constant) = constant else {
                return Ok(None);
            };
            found.insert(needed, constant);
        }
        let largest = self.symbols.largest();
        for step in positions
            .into_iter()
            .map(|position| &self.steps()[position])
        {
            let dims = step
                .outputs
                .iter()
                .flat_map(|&output| &self.ty(output).dims);
            dims.chain(step.op.sizes())
                .for_each(|size| _ = self.symbols.pin(size));
            let inputs: Vec<_> = step
                .inputs
                .iter()
                .map(|input| found[input].clone())
                .collect();
            let types = step
                .outputs
                .iter()
                .map(|&output| Ok(self.ty(output).at(largest)?));
            let outputs = (self.evaluate)(
                &step.op,
                &inputs,
                &types.collect::<Result<Vec<_>>>()?,
                largest,
            )?;
            found.extend(step.outputs.iter().copied().zip(outputs));
        }
        Ok(found.remove(&value))
    }

    /// Compiles for the present values of the small inputs that `value` follows from, if it does.
    pub(crate) fn decide(&mut self, value: Value) -> Result<Decision> {
        let (mut read, mut is_missing) = (Vec::new(), false);
        let computed = self.compute(value, &mut |index, input| {
            let ty = self
                .ty(input)
                .at(self.symbols.largest())
                .ok()
                .filter(|ty| ty.bytes() <= DECIDING_BYTES)?;
            let given = self
                .given
                .values
                .get(index)
                .and_then(|bytes| bytes.as_ref()?.get(..ty.bytes()));
            is_missing |= given.is_none();
            read.push((index, input, ty.bytes()));
            let zeros = [0; DECIDING_BYTES];
            Constant::from_bytes(ty.clone(), given.unwrap_or(&zeros[..ty.bytes()])).ok()
        });
        let decision = match computed {
            Ok(None) => return Ok(Decision::Never),
            _ if is_missing => Decision::Later,
            computed => computed?.map_or(Decision::Never, Decision::Now),
        };
        for (index, input, bytes) in read {
            self.ty(input)
                .dims
                .iter()
                .for_each(|dim| _ = self.symbols.pin(dim));
            self.given.consulted.insert(index, bytes);
        }
        Ok(decision)
    }

    /// An operator's parameter (axes, a clip bound), in memory. It must not depend on the inputs'
    /// values, and the weights that it comes from are not trained.
    pub(crate) fn parameter(&mut self, value: Value, what: &str) -> Result<Constant> {
        let constant = self.compute(value, &mut |_, _| None)?;
        let constant = constant
            .ok_or_else(|| unsupported!("its {what} must be known before the model runs"))?;
        self.learning.untrained.push(value);
        Ok(constant)
    }

    /// An integer [parameter](Self::parameter).
    pub(crate) fn integers(&mut self, value: Value, what: &str) -> Result<Vec<i64>> {
        let constant = self.parameter(value, what)?;
        let refusal = || {
            unsupported!(
                "its {what} has type {}, not an integer",
                self.element(value)
            )
        };
        integers_of(&constant).ok_or_else(refusal)
    }

    /// A floating-point [parameter](Self::parameter).
    pub(crate) fn floats(&mut self, value: Value, what: &str) -> Result<Vec<f32>> {
        let constant = self.parameter(value, what)?;
        match self.element(value) {
            ElementType::F32 => Ok(constant.to_vec()?),
            other => Err(unsupported!("its {what} has type {other}, not f32")),
        }
    }

    pub(super) fn try_fold(
        &self,
        op: &Op,
        inputs: &[Value],
        types: &[Type],
    ) -> Result<Option<Vec<Constant>>> {
        let is_small = |ty: &Type| ty.is_fixed() && ty.bytes().length(&[]) <= FOLD_BYTES;
        // A weight stays as narrow as it is stored, unless it is tiny.
        let widens = matches!(op, Op::Cast | Op::Dequantize(_))
            && matches!(self.source(inputs[0]), Source::Weight(..))
            && types[0].bytes().length(self.symbols.largest())
                > self.largest_bytes(inputs[0]).max(FOLD_BYTES / 8);
        if widens
            || !op.folds()
            || !inputs.iter().all(|&input| self.is_known(input))
            || !types.iter().all(is_small)
            || op.sizes().iter().any(|size| size.fixed().is_none())
        {
            return Ok(None);
        }
        let inputs = inputs
            .iter()
            .filter_map(|&input| self.known(input).transpose());
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let types = types
            .iter()
            .map(|ty| Ok(ty.at(&[])?))
            .collect::<Result<Vec<_>>>()?;
        (self.evaluate)(op, &inputs, &types, &[]).map(Some)
    }
}

pub(super) fn integers_of(constant: &Constant) -> Option<Vec<i64>> {
    match constant.tensor_type().element() {
        ElementType::I64 => constant.to_vec().ok(),
        ElementType::I32 => Some(
            constant
                .to_vec::<i32>()
                .ok()?
                .into_iter()
                .map(i64::from)
                .collect(),
        ),
        ElementType::Bool => Some(
            constant
                .bytes()?
                .iter()
                .map(|&flag| i64::from(flag != 0))
                .collect(),
        ),
        _ => None,
    }
}
