//! A schedule made ready to run: each step with the place of each operand.

use std::ops::Range;
use std::sync::Arc;

use super::abstraction::Abstraction;
use super::binder::Binder;
use super::origin::Origins;
use super::passes::Lowered;
use super::requests::Requests;
use super::{CompileError, Form, Job, MemoryReport, Signature};
use crate::graph::{Constant, TensorType};
use crate::ops::Op;
use crate::planners::{Bump, Planner};
use crate::pool::SavedPlan;
use crate::schedule::Schedule;

/// Where an operand's bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Operand {
    /// No bytes: an empty tensor, or an input that lies in the step's output.
    Nothing,
    /// A root or view of the [`Requests`].
    Arena(usize),
    /// The caller's input or labels. The range moves by `stride` with each part of the batch.
    Input {
        index: usize,
        range: Range<usize>,
        stride: usize,
    },
    Weight(usize, Range<usize>),
    Moment(usize, usize),
    Constant(Constant, Range<usize>),
}

/// The operands of one call of a kernel.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) reads: Box<[Operand]>,
    /// The outputs, the updated values, and last the scratch.
    pub(crate) writes: Box<[Operand]>,
}

/// One entry of the schedule; its position is its order in the pool.
#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) op: Arc<dyn Op>,
    /// One, except for a concatenation, which has one for each part that is not yet in place.
    pub(crate) launches: Box<[Launch]>,
    pub(crate) guard: Option<Operand>,
    pub(crate) in_place: Option<usize>,
    pub(crate) origin: usize,
    pub(crate) last_part_only: bool,
    pub(crate) recomputed: bool,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) signature: Signature,
    pub(crate) tasks: Vec<Task>,
    /// How many of the tasks make up the forward pass.
    pub(crate) forward_tasks: usize,
    /// The tasks run once for each part of the batch.
    pub(crate) parts: usize,
    /// The types of the inputs and labels, for the whole batch.
    pub(crate) inputs: Vec<TensorType>,
    /// Each output's type for the whole batch, and where one part of it is left, if it is wanted.
    pub(crate) outputs: Vec<(TensorType, Option<Operand>)>,
    pub(crate) losses: Vec<Operand>,
    /// For each loss, the output's axis that holds classes, if it has one.
    pub(crate) class_axes: Vec<Option<usize>>,
    /// Whether labels of the usual shape would fit another class axis too.
    guesses_classes: bool,
    pub(crate) notes: Vec<String>,
    pub(crate) requests: Requests,
    pub(crate) plan: SavedPlan,
    pub(crate) origins: Origins,
    pub(crate) report: MemoryReport,
    /// The estimated time of a run.
    pub(crate) seconds: f64,
}

impl Program {
    /// Whether this is the program for `wanted`, even if only one of the two spells out a type.
    pub(crate) fn serves(&self, wanted: &Signature) -> bool {
        let ours = &self.signature;
        let fits = |wanted: &Form, ours: &Form, ty: &TensorType| {
            wanted.layout == ours.layout
                && (wanted.element == ours.element || wanted.element == Some(ty.element()))
        };
        let label_types = &self.inputs[ours.inputs.len()..];
        let mut labels = wanted.labels.iter().zip(&ours.labels).zip(label_types);
        let mut outputs = wanted.outputs.iter().zip(&ours.outputs).zip(&self.outputs);
        (ours.mode, &ours.inputs) == (wanted.mode, &wanted.inputs)
            && labels.all(|((wanted, ours), ty)| {
                fits(&wanted.0, &ours.0, ty)
                    && (wanted.1 == ours.1
                        || (wanted.1.as_deref() == Some(ty.dims()) && !self.guesses_classes))
            })
            && outputs.all(|((wanted, ours), (ty, _))| match (wanted, ours) {
                (Some(wanted), Some(ours)) => fits(wanted, ours, ty),
                _ => wanted == ours,
            })
    }

    /// Plans the arena of `schedule`, which was made with this look-ahead.
    pub(super) fn new(
        job: &Job<'_>,
        (lowered, abstraction): (&Lowered, &Abstraction),
        schedule: &Schedule,
        look_ahead: usize,
    ) -> Result<Self, CompileError> {
        let mut binder = Binder::new(job, lowered, abstraction, schedule);
        binder.requests.look_ahead = look_ahead as u32;
        let tasks: Vec<_> = schedule
            .entries
            .iter()
            .map(|entry| binder.task(entry))
            .collect();
        let outputs = lowered.outputs.iter();
        let outputs =
            outputs.map(|(ty, value)| (ty.clone(), value.map(|value| binder.result(value))));
        let outputs = outputs.collect();
        let losses = lowered
            .losses
            .iter()
            .map(|&loss| binder.result(loss))
            .collect();
        let requests = binder.requests;

        let (mut pool, _) = requests.register()?;
        let planner: &dyn Planner = if job.options.reuse {
            &*job.options.planner
        } else {
            &Bump
        };
        pool.finalize_with(planner, requests.window(), &job.options.planning)?;
        let origins = lowered.draft.origins.clone();
        let is_forward = |task: &Task| !task.recomputed && !origins.nodes[task.origin].backward;
        Ok(Self {
            signature: job.signature.clone(),
            forward_tasks: tasks
                .iter()
                .rposition(is_forward)
                .map_or(0, |last| last + 1),
            parts: lowered.parts,
            inputs: lowered.inputs.iter().map(|(ty, _)| ty.clone()).collect(),
            outputs,
            losses,
            class_axes: lowered.class_axes.clone(),
            guesses_classes: lowered.guesses_classes,
            notes: lowered.notes.clone(),
            plan: pool.save_plan()?,
            report: MemoryReport::new(
                job,
                (lowered, abstraction),
                schedule,
                &tasks,
                &requests,
                &pool,
            ),
            seconds: schedule.seconds * lowered.parts as f64,
            tasks,
            requests,
            origins,
        })
    }
}
