//! The types and the memory of one run of a step.

use bytemuck::Pod;
use smallvec::SmallVec;

use super::spill::MomentFile;
use crate::graph::TensorType;
use crate::ir::{MAX_INPUTS, Result, invalid};
use crate::kernels::stored::Stored;
use crate::kernels::sweep::Input;
use crate::kernels::threads::Target;
use crate::tensor::ElementType;

/// A position in a table of types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TypeId(pub(crate) usize);

/// All that the choice of a kernel depends on.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) types: &'a [TensorType],
    pub(crate) inputs: &'a [TypeId],
    /// The outputs, then what the step updates.
    pub(crate) outputs: &'a [TypeId],
    pub(crate) symbols: &'a [i64],
    pub(crate) target: Target,
    /// Whether an input is read from outside memory.
    pub(crate) fetches: bool,
}

impl<'a> Setting<'a> {
    pub(super) fn input_type(&self, index: usize) -> &'a TensorType {
        &self.types[self.inputs[index].0]
    }

    pub(super) fn output_type(&self, index: usize) -> &'a TensorType {
        &self.types[self.outputs[index].0]
    }

    pub(super) fn input(&self, index: usize) -> &'a [usize] {
        self.input_type(index).dims()
    }

    pub(super) fn output(&self, index: usize) -> &'a [usize] {
        self.output_type(index).dims()
    }

    pub(super) fn element(&self, input: usize) -> ElementType {
        self.input_type(input).element()
    }

    /// The bytes in an element of the first output.
    pub(super) fn width(&self) -> usize {
        self.output_type(0).element().bits() as usize / 8
    }
}

/// What differs between runs besides the tensors.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Round {
    /// The training step, from zero.
    pub(crate) step: u64,
    /// Which part of a split batch this is, from zero.
    pub(crate) part: usize,
    pub(crate) learning_rate: f32,
}

#[derive(Clone, Copy)]
pub(crate) enum Data<'a> {
    Apart(Stored<'a>),
    /// The first output holds it.
    InOutput,
}

/// Every slice has its tensor's exact size.
pub(crate) struct Io<'s, 'a> {
    pub(crate) inputs: &'s [Data<'a>],
    pub(crate) outputs: &'s mut [&'a mut [u8]],
    /// Aligned to 64 bytes.
    pub(crate) scratch: &'a mut [u8],
    pub(crate) round: Round,
    pub(crate) moments: Option<&'a MomentFile>,
}

impl<'a> Io<'_, 'a> {
    /// An input that need not be in memory.
    pub(super) fn stored(&self, index: usize) -> Result<Stored<'a>> {
        match self.inputs[index] {
            Data::Apart(stored) => Ok(stored),
            Data::InOutput => Err(invalid!("input {index} cannot be overwritten")),
        }
    }

    /// An input as any plain type; booleans are `u8`, where zero is false.
    pub(super) fn input<T: Pod>(&self, index: usize) -> Result<&'a [T]> {
        match self.stored(index)? {
            Stored::Memory([]) => Ok(&[]),
            Stored::Memory(bytes) => {
                bytemuck::try_cast_slice(bytes).map_err(|error| invalid!("input {index}: {error}"))
            }
            Stored::Outside { .. } => Err(invalid!("input {index} must be in memory")),
        }
    }

    /// An input that the step may overwrite.
    pub(super) fn replaceable<T: Pod>(&self, index: usize) -> Result<Input<'a, T>> {
        match self.inputs[index] {
            Data::InOutput => Ok(Input::InOutput),
            Data::Apart(_) => self.input(index).map(Input::Apart),
        }
    }

    pub(super) fn optional<T: Pod>(
        &self,
        index: impl Into<Option<usize>>,
    ) -> Result<Option<&'a [T]>> {
        index
            .into()
            .filter(|&index| index < self.inputs.len())
            .map(|index| self.input(index))
            .transpose()
    }

    /// `N` inputs from `first` on.
    pub(super) fn floats<const N: usize>(&self, first: usize) -> Result<[&'a [f32]; N]> {
        let mut inputs = [&[][..]; N];
        for (input, index) in inputs.iter_mut().zip(first..) {
            *input = self.input(index)?;
        }
        Ok(inputs)
    }

    pub(super) fn all_inputs(&self) -> Result<SmallVec<[&'a [u8]; MAX_INPUTS]>> {
        (0..self.inputs.len())
            .map(|index| self.input(index))
            .collect()
    }

    /// Takes an output.
    pub(super) fn output<T: Pod>(&mut self, index: usize) -> Result<&'a mut [T]> {
        cast_mut(std::mem::take(&mut self.outputs[index]))
    }

    pub(super) fn optional_output<T: Pod>(&mut self, index: usize) -> Result<Option<&'a mut [T]>> {
        (index < self.outputs.len())
            .then(|| self.output(index))
            .transpose()
    }

    /// Takes the scratch.
    pub(super) fn scratch<T: Pod>(&mut self) -> Result<&'a mut [T]> {
        cast_mut(std::mem::take(&mut self.scratch))
    }
}

fn cast_mut<T: Pod>(bytes: &mut [u8]) -> Result<&mut [T]> {
    match bytes {
        [] => Ok(&mut []),
        _ => bytemuck::try_cast_slice_mut(bytes).map_err(|error| invalid!("output: {error}")),
    }
}
