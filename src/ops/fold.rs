//! Computing values while compiling: shape arithmetic, operator parameters and small constants.

use std::collections::{HashMap, HashSet};

use super::{Flow, Io, Op, Result, Round, Source, Value, unsupported};
use crate::graph::{Constant, TensorType};
use crate::tensor::ElementType;

/// Larger tensors are computed on each run, in the arena, where a budget can see them.
const FOLD_BYTES: usize = 32 << 10;
/// The largest tensor on the way to an operator's parameter.
const PARAMETER_BYTES: usize = 16 << 20;

impl Flow {
    /// The value, in memory, if it is a constant or a small weight that never changes.
    pub(crate) fn known(&self, value: Value) -> Result<Option<Constant>> {
        match self.source(value) {
            Source::Constant(constant) => Ok(Some(constant.clone())),
            Source::Weight(_, initial) if self.is_known(value) => Ok(Some(initial.load()?)),
            _ => Ok(None),
        }
    }

    fn is_known(&self, value: Value) -> bool {
        let ty = self.ty(value);
        match self.source(value) {
            Source::Constant(_) => true,
            Source::Weight(..) => {
                ty.bytes() <= FOLD_BYTES
                    && !(self.weights_change && ty.element() == ElementType::F32)
            }
            _ => false,
        }
    }

    /// The value, if it is one known `f32`.
    pub(crate) fn known_scalar(&self, value: Value) -> Result<Option<f32>> {
        if self.element(value) != ElementType::F32 || self.ty(value).elements() != 1 {
            return Ok(None);
        }
        let constant = self.known(value)?;
        Ok(constant.and_then(|c| c.bytes().map(bytemuck::pod_read_unaligned)))
    }

    /// An operator's parameter (a shape, axes, a clip bound), in memory. It must not depend on
    /// the model's inputs, and the weights that it comes from are not trained.
    pub(crate) fn parameter(&mut self, value: Value, what: &str) -> Result<Constant> {
        if let Some(constant) = self.known(value)? {
            return Ok(constant);
        }
        let at_run_time = || unsupported!("its {what} must be known before the model runs");
        let mut needed = HashSet::from([value]);
        let mut steps = Vec::new();
        if matches!(self.source(value), Source::Computed) {
            for step in self.steps.iter().rev() {
                if step.outputs.iter().any(|output| needed.contains(output)) {
                    needed.extend(&step.inputs);
                    steps.push(step);
                }
            }
        }
        let mut found = HashMap::new();
        for &needed in &needed {
            match self.source(needed) {
                _ if self.ty(needed).bytes() > PARAMETER_BYTES => return Err(at_run_time()),
                Source::Computed => {}
                Source::Weight(_, constant) | Source::Constant(constant) => {
                    found.insert(needed, constant.load()?);
                }
                _ => return Err(at_run_time()),
            }
        }
        for step in steps.into_iter().rev() {
            if step.op.varies_by_round() {
                return Err(at_run_time());
            }
            let inputs: Vec<_> = step.inputs.iter().map(|v| found[v].clone()).collect();
            let types: Vec<_> = step.outputs.iter().map(|&v| self.ty(v).clone()).collect();
            let outputs = evaluate(&*step.op, &inputs, &types)?;
            found.extend(step.outputs.iter().copied().zip(outputs));
        }
        self.exclude_from_training(value);
        found.remove(&value).ok_or_else(at_run_time)
    }

    /// An integer [parameter](Self::parameter).
    pub(crate) fn integers(&mut self, value: Value, what: &str) -> Result<Vec<i64>> {
        let constant = self.parameter(value, what)?;
        let bytes = constant.bytes().unwrap_or_default();
        match self.element(value) {
            ElementType::I64 => Ok(read_all(bytes).collect()),
            ElementType::I32 => Ok(read_all::<i32>(bytes).map(i64::from).collect()),
            ElementType::Bool => Ok(bytes.iter().map(|&flag| i64::from(flag != 0)).collect()),
            other => Err(unsupported!("its {what} has type {other}, not an integer")),
        }
    }

    /// A floating-point [parameter](Self::parameter).
    pub(crate) fn floats(&mut self, value: Value, what: &str) -> Result<Vec<f32>> {
        let constant = self.parameter(value, what)?;
        match self.element(value) {
            ElementType::F32 => Ok(read_all(constant.bytes().unwrap_or_default()).collect()),
            other => Err(unsupported!("its {what} has type {other}, not f32")),
        }
    }

    pub(super) fn try_fold(
        &self,
        op: &dyn Op,
        inputs: &[Value],
        outputs: &[TensorType],
    ) -> Result<Option<Vec<Constant>>> {
        if op.varies_by_round()
            || outputs.iter().any(|ty| ty.bytes() > FOLD_BYTES)
            || !inputs.iter().all(|&input| self.is_known(input))
        {
            return Ok(None);
        }
        let inputs = inputs.iter().filter_map(|&v| self.known(v).transpose());
        evaluate(op, &inputs.collect::<Result<Vec<_>>>()?, outputs).map(Some)
    }
}

fn read_all<T: bytemuck::Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    let elements = bytes.chunks_exact(size_of::<T>());
    elements.map(bytemuck::pod_read_unaligned)
}

/// Runs `op` once, on the heap.
fn evaluate(op: &dyn Op, inputs: &[Constant], types: &[TensorType]) -> Result<Vec<Constant>> {
    let words = types.iter().map(Constant::zeroed_words);
    let mut words = words.collect::<std::io::Result<Vec<_>>>()?;
    if types.iter().any(|ty| ty.bytes() > 0) {
        let padded = TensorType::new(ElementType::U8, &[op.scratch_bytes().saturating_add(64)])?;
        let mut scratch = Constant::zeroed_words(&padded)?;
        let scratch: &mut [u8] = bytemuck::cast_slice_mut(&mut scratch);
        let skip = scratch.as_ptr().addr().wrapping_neg() % 64;
        let inputs: Vec<_> = inputs.iter().filter_map(Constant::bytes).collect();
        let outputs = words.iter_mut().zip(types);
        let outputs = outputs.map(|(words, ty)| &mut bytemuck::cast_slice_mut(words)[..ty.bytes()]);
        op.run(&mut Io {
            inputs: &inputs,
            outputs: &mut outputs.collect::<Vec<_>>(),
            scratch: &mut scratch[skip..][..op.scratch_bytes()],
            round: Round::default(),
        })?;
    }
    let outputs = types.iter().cloned().zip(words);
    Ok(outputs
        .map(|(ty, words)| Constant::from_words(ty, words))
        .collect())
}
