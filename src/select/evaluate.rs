//! Running a step once, on the heap, while compiling.

use super::{Data, Io, Round, Setting, TypeId, run, scratch_bytes};
use crate::arena::Memory;
use crate::graph::{Constant, TensorType};
use crate::ir::{Op, Result};
use crate::kernels::stored::Stored;
use crate::kernels::threads::Target;

/// The inputs are in memory.
pub(crate) fn evaluate(
    op: &Op,
    inputs: &[Constant],
    results: &[TensorType],
    symbols: &[i64],
) -> Result<Vec<Constant>> {
    let types = Vec::from_iter(
        inputs
            .iter()
            .map(Constant::tensor_type)
            .chain(results)
            .cloned(),
    );
    let ids = Vec::from_iter((0..types.len()).map(TypeId));
    let (input_ids, outputs) = ids.split_at(inputs.len());
    let at = Setting {
        types: &types,
        inputs: input_ids,
        outputs,
        symbols,
        target: Target::new(1),
        fetches: false,
    };
    let scratch = Memory::zeroed(scratch_bytes(op, &at)? as u64, 64);
    let mut scratch = scratch.ok_or(std::io::Error::from(std::io::ErrorKind::OutOfMemory))?;
    let mut words = results
        .iter()
        .map(Constant::zeroed_words)
        .collect::<std::io::Result<Vec<_>>>()?;
    let outputs = words
        .iter_mut()
        .zip(results)
        .map(|(words, ty)| &mut bytemuck::cast_slice_mut(words)[..ty.bytes()]);
    let inputs = inputs
        .iter()
        .map(|input| Data::Apart(Stored::Memory(input.bytes().unwrap_or_default())));
    let (inputs, scratch) = (
        &Vec::from_iter(inputs),
        scratch.bytes_mut().unwrap_or_default(),
    );
    run(
        op,
        &at,
        &mut Io {
            inputs,
            outputs: &mut Vec::from_iter(outputs),
            scratch,
            round: Round::default(),
            moments: None,
        },
    )?;
    Ok(results
        .iter()
        .cloned()
        .zip(words)
        .map(|(ty, words)| Constant::from_words(ty, words))
        .collect())
}
