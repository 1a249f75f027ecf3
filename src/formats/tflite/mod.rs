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

mod file;
// For the `tenpool` command alone; this is no part of the API.
#[doc(hidden)]
pub mod firmware;
mod host;
mod placing;
mod shrink;

use super::draft::Draft;
use super::{FormatError, NamedProblem};
use crate::planners::{Memory, Plan, VerifiedPlan};
use file::rewrite;
use host::{Host, MAX_BYTES};
use placing::{Placed, Rules, Sharing, Storage};
use std::{fmt, io::Write};

/// How to make a problem of a model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Lets an element-wise operator overwrite an input that nothing reads later, a reshape or a
    /// slice lie inside its source, and a part inside its concatenation. TFLite Micro's reference
    /// kernels are safe with that.
    pub in_place: bool,
    /// Keeps the model's inputs intact, for firmware that reads them after a run.
    pub keep_inputs: bool,
    /// Named memories to place the tensors in, the most preferred first. A plan for several cannot
    /// be written into the model, since the interpreter has one arena.
    pub memories: Vec<(String, Memory)>,
}

impl ModelOptions {
    fn rules(&self) -> Rules {
        Rules {
            sharing: if self.in_place {
                Sharing::Parts
            } else {
                Sharing::Nothing
            },
            keep_inputs: self.keep_inputs,
        }
    }
}

/// A `.tflite` file, and the problem of placing its tensors in TFLite Micro's arena.
pub struct Model<'a> {
    host: Host<'a>,
    rules: Rules,
    named: NamedProblem,
}

impl<'a> Model<'a> {
    /// Reads a model. A plan that it already has is ignored, and replaced on writing.
    ///
    /// # Errors
    /// The bytes are no model or pass a limit, a subgraph runs itself, a memory's name is empty or
    /// repeated, or the model was compiled for an Ethos-U, which depends on the offsets that it has.
    pub fn read(bytes: &'a [u8], options: &ModelOptions) -> Result<Self, FormatError> {
        let (host, rules) = (read_to_plan(bytes)?, options.rules());
        let mut named = Storage::to_plan(&host, rules, |_| false).named()?;
        if !options.memories.is_empty() {
            let mut draft = Draft::default();
            for (index, buffer) in named.problem().buffers().iter().enumerate() {
                draft.push(named.name(index), buffer.clone())?;
            }
            draft.memories.clone_from(&options.memories);
            let (notes, origins) = (named.notes, named.origins);
            named = draft.finish(|error, _, _| error)?.0;
            (named.notes, named.origins) = (notes, origins);
        }
        named.remarks = remarks_on_planning(&host);
        note_unknowns(&mut named, &host);
        Ok(Self { host, rules, named })
    }

    /// The buffers to place: the tensors, and room for the scratch of reference kernels.
    pub fn problem(&self) -> &NamedProblem {
        &self.named
    }

    /// Writes the model with `plan` as its `OfflineMemoryAllocation`, and all else as it was.
    ///
    /// # Errors
    /// The plan is for another problem, uses several memories or needs 2 GiB, the model cannot be
    /// extended, or a write fails. Only the last leaves anything in `out`.
    pub fn write_planned(
        &self,
        out: &mut dyn Write,
        plan: &VerifiedPlan,
    ) -> Result<(), FormatError> {
        if !plan.is_for(self.named.problem()) {
            return Err(FormatError::unsupported("the plan is not for this model"));
        }
        if plan.memory_bytes().len() > 1 {
            return Err(FormatError::unsupported(
                "a model holds a plan for one memory only",
            ));
        }
        if plan.arena_bytes() > MAX_BYTES {
            return Err(FormatError::over_limit(MAX_BYTES, "bytes in the arena"));
        }
        let offsets = Storage::to_plan(&self.host, self.rules, |_| false).offsets(plan.offsets());
        let placed = Placed::check(&self.host, offsets, self.rules)?;
        Ok(out.write_all(&with_plan(&self.host, &placed)?)?)
    }
}

impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("problem", &self.named)
            .finish_non_exhaustive()
    }
}

/// The plan that a model holds, whoever made it, for [`verify`](crate::planners::verify).
///
/// It covers the planned section as the interpreter lays it out: the tensors that have an offset,
/// and the scratch and the tensors that the interpreter fits around them. Tensors that lie as
/// [`ModelOptions::in_place`] could have put them are one buffer.
///
/// # Errors
/// The bytes are no model or pass a limit, or it has no plan that the host could run with.
pub fn read_plan(bytes: &[u8]) -> Result<(NamedProblem, Plan), FormatError> {
    let host = Host::read(bytes)?;
    let rules = Rules {
        sharing: Sharing::Parts,
        keep_inputs: false,
    };
    let (mut named, plan, _) = placing::audit(&host, &host.graph.stored_plan()?, rules)?;
    note_unknowns(&mut named, &host);
    Ok((named, plan))
}

fn read_to_plan(bytes: &[u8]) -> Result<Host<'_>, FormatError> {
    let host = Host::read(bytes)?;
    if host.is_for_ethos() {
        return Err(FormatError::unsupported(
            "the model is compiled for an Ethos-U, whose commands depend on its present plan",
        ));
    }
    Ok(host)
}

/// The model's bytes with the plan, once they have been read back.
fn with_plan(host: &Host<'_>, placed: &Placed) -> Result<Vec<u8>, FormatError> {
    let bytes = rewrite::with_plan(&host.graph, &placed.offsets)?;
    // In a damaged file, the bytes that were replaced may also be part of its structure.
    let read = Host::read(&bytes)
        .and_then(|read| Placed::check(&read, read.graph.stored_plan()?, placed.rules));
    if !read.is_ok_and(|read| read.offsets == placed.offsets && read.arena == placed.arena) {
        return Err(FormatError::malformed(
            "parts of the model overlap, so a plan would damage it",
        ));
    }
    Ok(bytes)
}

fn listed(items: &[String]) -> String {
    const MOST_LISTED: usize = 8;
    match items.split_at_checked(MOST_LISTED) {
        Some((first, others @ [_, ..])) => {
            format!("{} and {} more", first.join(", "), others.len())
        }
        _ => items.join(", "),
    }
}

fn note_unknowns(named: &mut NamedProblem, host: &Host<'_>) {
    let unknowns = host.unknowns();
    named.omits_needs = !unknowns.is_empty();
    if named.omits_needs {
        let list = listed(&unknowns);
        named.remarks.push(format!(
            "the memory needs of {list} are unknown, so the plan leaves them out"
        ));
    }
}

fn remarks_on_planning(host: &Host<'_>) -> Vec<String> {
    let replaces = (host.graph.plan_buffer())
        .map(|_| "the model already has a plan, which this one replaces".to_owned());
    let keeps = host.fragility().map(|fault| {
        format!("{fault}, so outputs may depend on where tensors lie, and a written model keeps the interpreter's own layout")
    });
    replaces.into_iter().chain(keeps).collect()
}
