//! Code with its plan, and the calls that it serves.

use std::sync::Arc;

use super::code::{Code, Operand, Sizing};
use super::domain::Domain;
use super::error::NodeFault;
use super::labels::{Reading, Scoring};
use super::origin::Origins;
use super::report::MemoryReport;
use super::residency::Residency;
use super::signature::Signature;
use crate::graph::TensorType;
use crate::ir::{Condition, Size};
use crate::pool::SavedPlan;
use crate::select::TypeId;
use crate::tensor::ElementType;

/// What decides which program a run needs.
pub(crate) struct Call<'a> {
    pub(crate) signature: &'a Signature,
    /// Of each dimension.
    pub(crate) lengths: &'a [i64],
    /// An input's bytes, if it is bound.
    pub(crate) given: &'a dyn Fn(usize) -> Option<&'a [u8]>,
    pub(crate) held: &'a Arc<[bool]>,
}

/// A batch that runs in parts.
#[derive(Debug)]
pub(super) struct Split {
    pub(super) batch: Size,
    /// The most samples in a part.
    pub(super) samples: i64,
    /// The model treats samples alone at any number of them that meets these.
    pub(super) proof: Vec<Condition>,
}

/// Some consecutive samples of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) first: usize,
    /// Zero if the batch is not split.
    pub(crate) samples: i64,
    pub(crate) is_last: bool,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) signature: Signature,
    /// As it was asked for, and with the ties that the model puts on it.
    pub(crate) asked: Domain,
    pub(crate) domain: Domain,
    /// The inputs whose values it was compiled for, with their bytes if they were bound.
    pub(crate) given: Vec<(usize, Option<Vec<u8>>)>,
    /// How many conditions it guesses.
    pub(super) undecided: usize,
    pub(crate) held: Arc<[bool]>,
    pub(super) split: Option<Split>,
    pub(crate) code: Code,
    /// How many of the tasks make up the forward pass.
    pub(crate) forward_tasks: usize,
    /// The types of the inputs and labels for the whole batch; none for a cache.
    pub(crate) inputs: Vec<Option<TypeId>>,
    /// Each output's type for the whole batch, and where one part of it is left, if it is wanted.
    pub(crate) outputs: Vec<(TypeId, Option<Operand>)>,
    pub(crate) losses: Vec<(Operand, Scoring, Reading)>,
    /// The bytes of each cache.
    pub(crate) caches: Vec<u64>,
    pub(crate) residency: Residency,
    /// Why it cannot run, if it was only sized.
    pub(crate) refusals: Vec<NodeFault>,
    pub(crate) notes: Vec<String>,
    pub(crate) plan: SavedPlan,
    pub(crate) origins: Origins,
    pub(crate) report: MemoryReport,
    /// The estimated time of a run.
    pub(super) seconds: f64,
}

impl Program {
    pub(crate) fn output_element(&self, index: usize) -> ElementType {
        self.code.types[self.outputs[index].0.0].element
    }

    /// At lengths that it takes.
    pub(crate) fn output_types(&self, lengths: &[i64]) -> Vec<TensorType> {
        self.outputs
            .iter()
            .filter_map(|(ty, _)| self.code.types[ty.0].at(lengths).ok())
            .collect()
    }
    pub(crate) fn parts(&self, lengths: &[i64]) -> impl DoubleEndedIterator<Item = Part> + use<> {
        let (batch, each) = self.split.as_ref().map_or((0, 1), |split| {
            (split.batch.length(lengths), split.samples as usize)
        });
        let part = move |first: usize| Part {
            first,
            samples: each.min(batch - first) as i64,
            is_last: first + each >= batch,
        };
        (0..batch.max(1)).step_by(each).map(part)
    }

    /// Whether it suits a call in all but its sizes, even if only one of the two spells out a type.
    pub(crate) fn is_meant_for(&self, call: &Call<'_>) -> bool {
        let (ours, wanted, element) = (&self.signature, call.signature, |ty: TypeId| {
            self.code.types[ty.0].element
        });
        let label_forms = wanted
            .labels
            .iter()
            .zip(&ours.labels)
            .map(|(wanted, ours)| (&wanted.0, &ours.0));
        let mut inputs = wanted
            .inputs
            .iter()
            .zip(&ours.inputs)
            .chain(label_forms)
            .zip(&self.inputs);
        let mut outputs = wanted.outputs.iter().zip(&ours.outputs).zip(&self.outputs);
        ours.mode == wanted.mode
            && Arc::ptr_eq(&self.held, call.held)
            && inputs.all(|((wanted, ours), ty)| {
                ty.is_none_or(|ty| wanted.is_met_by(*ours, element(ty)))
            })
            && outputs.all(|((wanted, ours), (ty, _))| {
                wanted.zip(*ours).map_or(wanted == ours, |(wanted, ours)| {
                    wanted.is_met_by(ours, element(*ty))
                })
            })
            && self
                .given
                .iter()
                .all(|(input, bytes)| match ((call.given)(*input), bytes) {
                    (Some(given), Some(bytes)) => given.starts_with(bytes),
                    (given, bytes) => given.is_none() && bytes.is_none(),
                })
    }

    /// Whether it is right for these lengths and has room. If so, `sizing` has their first part's.
    pub(crate) fn takes(&self, lengths: &[i64], sizing: &mut Sizing) -> bool {
        let ends = [self.parts(lengths).next_back(), self.parts(lengths).next()];
        let proven = |sizing: &mut Sizing, part: Part| {
            self.split.as_ref().is_none_or(|split| {
                sizing.allows(&split.proof, part.samples)
                    && sizing.allows(&split.proof, split.batch.at(lengths))
            })
        };
        self.domain.admits(lengths)
            && ends
                .into_iter()
                .flatten()
                .all(|part| sizing.fit(&self.code, lengths, part.samples) && proven(sizing, part))
    }

    /// Whether this is the program for a call. `sizing` is its own, and is left as by [`takes`](Self::takes).
    pub(crate) fn serves(&self, call: &Call<'_>, sizing: &mut Sizing) -> bool {
        let mut losses = self.losses.iter().zip(&call.signature.labels);
        self.is_meant_for(call)
            && self.takes(call.lengths, sizing)
            && losses.all(|((_, scoring, reading), (form, shape))| {
                let (dims, held) = (
                    sizing.ty(self.outputs[scoring.output].0).dims(),
                    form.element.unwrap_or(scoring.usual_element()),
                );
                scoring
                    .read(dims, held, shape.as_deref())
                    .is_ok_and(|wanted| wanted == *reading)
            })
    }
}
