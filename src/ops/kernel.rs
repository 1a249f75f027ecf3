//! What a step does: its kernel, and the facts about it that compiler passes need.

use std::any::Any;
use std::fmt::Debug;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::{Flow, Result, Value, invalid, unsupported};

/// The most inputs of one step, so that a run gathers them on the stack.
pub(crate) const MAX_INPUTS: usize = 64;
/// The most tensors that one step writes, scratch aside.
pub(crate) const MAX_OUTPUTS: usize = 7;

/// The gradient of each input, or `None` where it has none. Missing entries are `None`.
pub(crate) type Gradients = SmallVec<[Option<Value>; 4]>;

/// A kernel specialised to its shapes.
pub(crate) trait Op: Any + Debug + Send + Sync {
    fn name(&self) -> &str;

    /// Writes every output in full, without allocating. The result depends on the inputs and
    /// [`Round`] alone, never on addresses or on what outputs and scratch held.
    /// Not called when every output is empty.
    fn run(&self, io: &mut Io<'_, '_>) -> Result<()>;

    /// Inputs that output 0 may overwrite. The compiler skips those of another size.
    fn in_place_inputs(&self) -> &[usize] {
        &[]
    }

    /// As `run`, with the same bits, where output 0 holds input `input`, whose own slice is empty.
    fn run_in_place(&self, _input: usize, _io: &mut Io<'_, '_>) -> Result<()> {
        Err(unsupported!("{} cannot run in place", self.name()))
    }

    /// `Some(offset)` if the output is input 0's bytes from that byte on. Such a step is a view,
    /// and runs only when it is folded.
    fn view_offset(&self) -> Option<usize> {
        None
    }

    /// Whether the output is the inputs' bytes end to end, so that they may be produced inside it.
    fn concatenates(&self) -> bool {
        false
    }

    /// Whether the result depends on the [`Round`], which rules out folding.
    fn varies_by_round(&self) -> bool {
        false
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    /// Arithmetic beyond a few operations per element, for cost estimates.
    fn flops(&self) -> f64 {
        0.0
    }

    /// Bytes that a run reads from and writes to files, for cost estimates.
    fn file_bytes(&self) -> usize {
        0
    }

    /// The axis of every output that corresponds, position by position, to `axis` of `input`, if
    /// each position is computed alone and in the same way. A batch can be split only along such
    /// axes, so `None` is always safe.
    fn carried_axis(&self, _input: usize, _axis: usize) -> Option<usize> {
        None
    }

    /// Whether the output is the same at every position of `axis`, whatever the inputs are, as
    /// after a broadcast. `false` is always safe.
    fn repeats_along(&self, _axis: usize) -> bool {
        false
    }

    /// Adds the steps that compute the inputs' gradients. Steps that nothing needs are dropped
    /// later, and whatever the others read stays in memory until the backward pass.
    fn gradient(&self, _flow: &mut Flow, _at: &Backward<'_>) -> Result<Gradients> {
        Err(unsupported!("{} has no gradient", self.name()))
    }
}

/// A step being differentiated.
pub(crate) struct Backward<'a> {
    pub(crate) inputs: &'a [Value],
    pub(crate) outputs: &'a [Value],
    /// The loss's gradient by each output; at least one is `Some`.
    pub(crate) seeds: &'a [Option<Value>],
    /// Whether each input leads to a trained weight.
    pub(crate) wanted: &'a [bool],
}

impl Backward<'_> {
    /// The gradient of output 0, for ops whose other outputs pass none back.
    pub(crate) fn seed(&self) -> Result<Value> {
        match self.seeds {
            [Some(seed), rest @ ..] if rest.iter().all(Option::is_none) => Ok(*seed),
            _ => Err(unsupported!("only its first output has a gradient")),
        }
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

/// The memory of one run of a step. Every slice has its tensor's exact size.
pub(crate) struct Io<'s, 'a> {
    pub(crate) inputs: &'s [&'a [u8]],
    /// The outputs, then the values that the step updates.
    pub(crate) outputs: &'s mut [&'a mut [u8]],
    pub(crate) scratch: &'a mut [u8],
    pub(crate) round: Round,
}

impl<'a> Io<'_, 'a> {
    /// An input as any plain type; booleans are `u8`, where zero is false.
    pub(crate) fn input<T: Pod>(&self, index: usize) -> Result<&'a [T]> {
        match self.inputs[index] {
            [] => Ok(&[]),
            bytes => bytemuck::try_cast_slice(bytes).map_err(|e| invalid!("input {index}: {e}")),
        }
    }

    /// Takes an output; a second take gives an empty slice.
    pub(crate) fn output<T: Pod>(&mut self, index: usize) -> Result<&'a mut [T]> {
        cast_mut(std::mem::take(&mut self.outputs[index]))
    }

    /// Takes the scratch, which is aligned to 64 bytes.
    pub(crate) fn scratch<T: Pod>(&mut self) -> Result<&'a mut [T]> {
        cast_mut(std::mem::take(&mut self.scratch))
    }
}

fn cast_mut<T: Pod>(bytes: &mut [u8]) -> Result<&mut [T]> {
    match bytes {
        [] => Ok(&mut []),
        _ => bytemuck::try_cast_slice_mut(bytes).map_err(|error| invalid!("output: {error}")),
    }
}
