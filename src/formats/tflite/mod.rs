//! Offline memory plans for TFLite Micro, stored in the model itself.
//!
//! ```
//! use tenpool::formats::tflite::{self, Model, ModelOptions};
//! use tenpool::planners::{Auto, Options, plan, verify};
//!
//! let bytes = std::fs::read("tests/tflite/planned.v0.tflite")?;
//! let model = Model::read(&bytes, &ModelOptions::default())?;
//! let plan = plan(model.problem().problem(), &Auto, &Options::default())?;
//! let mut planned = Vec::new();
//! model.write_planned(&mut planned, &plan)?;
//!
//! let (named, stored) = tflite::read_plan(&planned)?;
//! assert_eq!(verify(named.problem(), stored)?.arena_bytes(), 48);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod graph;
mod kernels;
mod lifetimes;
mod rewrite;
mod schema;
mod storage;
mod wire;

use super::{FormatError, NamedProblem};
use crate::planners::{Plan, VerifiedPlan, verify};
use graph::Graph;
use schema::{PLAN_HEADER_WORDS, UNPLANNED};
use std::{fmt, io::Write};
use storage::{MAX_BYTES, Storage};
use wire::{Integers, malformed_at};

/// How to make a problem of a model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Lets an element-wise operator or a reshape overwrite an input that nothing reads later.
    /// TFLite Micro's reference kernels are safe with that.
    pub in_place: bool,
}

/// A `.tflite` file, and the problem of placing its tensors in TFLite Micro's arena.
pub struct Model<'a> {
    bytes: &'a [u8],
    graph: Graph<'a>,
    named: NamedProblem,
    buffer_of: Vec<Option<usize>>,
}

impl<'a> Model<'a> {
    /// Reads a model. A plan that it already has is ignored, and replaced on writing.
    ///
    /// # Errors
    /// The bytes are no model or pass a limit, a subgraph runs itself, or the model was compiled
    /// for an Ethos-U, which depends on the offsets that it has.
    pub fn read(bytes: &'a [u8], options: &ModelOptions) -> Result<Self, FormatError> {
        let graph = Graph::read(bytes)?;
        if graph.for_ethos {
            return Err(FormatError::unsupported(
                "the model is compiled for an Ethos-U, whose commands depend on its present plan",
            ));
        }
        let mut storage = Storage::new(&graph, |_| true, |_, _| options.in_place)?;
        storage.reserve_scratch()?;
        let mut named = storage.problem()?;
        if graph.plan_buffer().is_some() {
            let remark = "the model already has a plan, which this one replaces";
            named.remarks.push(remark.into());
        }
        if let count @ 1.. = storage.left_to_host() {
            named.remarks.push(format!(
                "tensors left to the host, being unused or of unknown size: {count}"
            ));
        }
        let buffer_of = storage.buffer_of;
        Ok(Self {
            bytes,
            graph,
            named,
            buffer_of,
        })
    }

    /// The buffers to place: the tensors, and room for the scratch of reference kernels.
    pub fn problem(&self) -> &NamedProblem {
        &self.named
    }

    /// Writes the model with `plan` as its `OfflineMemoryAllocation`, and all else as it was.
    ///
    /// # Errors
    /// The plan is for another problem or needs 2 GiB, the model cannot be extended, or a write
    /// fails. Only the last leaves anything in `out`.
    pub fn write_planned(
        &self,
        out: &mut dyn Write,
        plan: &VerifiedPlan,
    ) -> Result<(), FormatError> {
        if !plan.is_for(self.named.problem()) {
            return Err(FormatError::unsupported("the plan is not for this model"));
        }
        if plan.arena_bytes() > MAX_BYTES {
            return Err(FormatError::over_limit(MAX_BYTES, "bytes in the arena"));
        }
        let header: [usize; PLAN_HEADER_WORDS] =
            [0, self.graph.subgraphs.len(), self.graph.tensors.len()];
        let offsets = (self.buffer_of.iter())
            .map(|buffer| buffer.map_or(UNPLANNED, |buffer| plan.offsets()[buffer] as i32));
        let words = header.into_iter().map(|word| word as i32).chain(offsets);
        let table = Vec::from_iter(words.flat_map(i32::to_le_bytes));
        let mut planned = Vec::new();
        planned.try_reserve_exact(self.bytes.len())?;
        rewrite::write(&mut planned, self.bytes, &self.graph, &table)?;
        // In a damaged file, the bytes that were replaced may also be part of its structure.
        let intact = read_plan(&planned).is_ok_and(|(named, stored)| {
            verify(named.problem(), stored)
                .is_ok_and(|read| read.arena_bytes() <= plan.arena_bytes())
        });
        if !intact {
            return Err(FormatError::malformed(
                "parts of the model overlap, so a plan would damage it",
            ));
        }
        Ok(out.write_all(&planned)?)
    }
}

impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("problem", &self.named)
            .finish_non_exhaustive()
    }
}

/// The plan that a model holds, whoever made it, for [`verify`].
///
/// It covers the tensors that have an offset, other than variables. Two that are at one offset and
/// that [`ModelOptions::in_place`] could join are one buffer.
///
/// # Errors
/// The bytes are no model or pass a limit, or it has no plan that the host would accept.
pub fn read_plan(bytes: &[u8]) -> Result<(NamedProblem, Plan), FormatError> {
    let graph = Graph::read(bytes)?;
    let buffer = graph.plan_buffer();
    let buffer = buffer.ok_or_else(|| FormatError::malformed("the model has no offline plan"))?;
    let data = graph.buffers[buffer].data.clone();
    let (words, count) = (Integers::new(&bytes[data.clone()]), graph.tensors.len());
    let offsets = Vec::from_iter(words.iter().skip(PLAN_HEADER_WORDS).take(count));
    if words.get(PLAN_HEADER_WORDS - 1) != Some(count as i32)
        || offsets.len() != count
        || offsets.iter().any(|&offset| offset < UNPLANNED)
    {
        let message = format!("the plan lacks an offset or -1 for each of {count} tensors");
        return Err(malformed_at(data.start, message));
    }
    let storage = Storage::new(
        &graph,
        |tensor| offsets[tensor] != UNPLANNED,
        |input, output| offsets[input] == offsets[output],
    )?;
    let named = storage.problem()?;
    let mut placed = vec![0; named.problem().buffers().len()];
    for (&buffer, &offset) in storage.buffer_of.iter().zip(&offsets) {
        if let Some(buffer) = buffer {
            placed[buffer] = offset as u64;
        }
    }
    Ok((named, Plan::new(placed)))
}
