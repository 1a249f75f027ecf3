//! A schedule made ready to run: each step with the place of each operand.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::abstraction::Abstraction;
use super::origin::Origins;
use super::passes::Lowered;
use super::requests::{Requests, Root};
use super::{ALIGNMENT, CompileError, Form, Job, MemoryReport, Residency, Signature};
use crate::graph::{Constant, TensorType};
use crate::ops::{Op, Source, Value};
use crate::planners::{Bump, Planner};
use crate::pool::{Order, SavedPlan};
use crate::schedule::{Entry, Place, Schedule, Storage, StorageKind};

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

/// One entry of the schedule; its position is its order in the pool.
#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) op: Arc<dyn Op>,
    pub(crate) reads: Box<[Operand]>,
    /// The outputs, the updated values, and last the scratch.
    pub(crate) writes: Box<[Operand]>,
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
                    && (wanted.1 == ours.1 || wanted.1.as_deref() == Some(ty.dims()))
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

/// Turns the scheduler's places into operands, and collects the requests that they need.
struct Binder<'a> {
    lowered: &'a Lowered,
    abstraction: &'a Abstraction,
    schedule: &'a Schedule,
    streams: bool,
    requests: Requests,
    /// By storage, for those in the arena.
    roots: Vec<Option<usize>>,
    views: HashMap<(usize, u64, u64), usize>,
}

impl<'a> Binder<'a> {
    fn new(
        job: &Job<'_>,
        lowered: &'a Lowered,
        abstraction: &'a Abstraction,
        schedule: &'a Schedule,
    ) -> Self {
        let mut binder = Self {
            lowered,
            abstraction,
            schedule,
            streams: matches!(job.residency, Residency::StreamedWeights),
            requests: Requests::default(),
            roots: Vec::new(),
            views: HashMap::new(),
        };
        binder.requests.steps = schedule.entries.len() as Order;
        let names = lowered.draft.names.iter().rev();
        let names = names.map(|(value, name)| (*value, name.as_str())).collect();
        for (index, storage) in schedule.storages.iter().enumerate() {
            let in_arena = storage.bytes > 0 && !matches!(storage.kind, StorageKind::External(_));
            binder
                .roots
                .push(in_arena.then_some(binder.requests.roots.len()));
            if in_arena {
                let root = binder.root(job, index, storage, &names);
                binder.requests.roots.push(root);
            }
        }
        binder
    }

    fn root(
        &self,
        job: &Job<'_>,
        index: usize,
        storage: &Storage,
        names: &HashMap<Value, &str>,
    ) -> Root {
        let (mut label, mut file) = (self.label(index, storage, names), None);
        // Whole cache lines keep the bound within the planner's reach; a file's extent is exact.
        let mut bytes = storage.bytes.next_multiple_of(ALIGNMENT);
        if let StorageKind::Streamed(id) = storage.kind
            && let Source::Weight(index, weight) = self.source(id)
        {
            label = job.model.weights()[*index].0.as_str().into();
            (file, bytes) = (weight.file_range().cloned(), storage.bytes);
        }
        Root {
            label,
            bytes,
            orders: storage.uses.iter().map(|&entry| entry as Order).collect(),
            exposed: false,
            lasting: matches!(storage.kind, StorageKind::State(_)),
            swaps: storage.swaps(),
            file,
        }
    }

    /// The model's name for the first value in a storage, or else its node's name and its role.
    fn label(&self, index: usize, storage: &Storage, names: &HashMap<Value, &str>) -> Arc<str> {
        let Some(entry) = storage
            .uses
            .first()
            .map(|&entry| &self.schedule.entries[entry])
        else {
            return "unused".into();
        };
        let draft = &self.lowered.draft;
        let step = &draft.flow.steps[self.abstraction.steps[entry.step.index()].0];
        let written = entry
            .writes
            .iter()
            .position(|place| place.storage.index() == index);
        if let Some(&name) = written.and_then(|output| names.get(&step.outputs[output])) {
            return name.into();
        }
        let node = &draft.origins.nodes[step.origin];
        let role = match storage.kind {
            StorageKind::Scratch => "scratch",
            StorageKind::State(_) => "total",
            _ if node.backward => "backward",
            _ => step.op.name(),
        };
        format!("{} ({role})", node.name).into()
    }

    fn source(&self, id: crate::schedule::ValueId) -> &'a Source {
        self.lowered
            .draft
            .flow
            .source(self.abstraction.values[id.index()])
    }

    fn operand(&mut self, place: &Place) -> Operand {
        let range = place.offset as usize..(place.offset + place.bytes) as usize;
        let storage = &self.schedule.storages[place.storage.index()];
        match (self.roots[place.storage.index()], storage.kind) {
            _ if range.is_empty() => Operand::Nothing,
            (Some(root), _) if place.bytes == self.requests.roots[root].bytes => {
                Operand::Arena(root)
            }
            (Some(root), _) => {
                let Requests { roots, views, .. } = &mut self.requests;
                let view = (root, place.offset, place.bytes);
                Operand::Arena(*self.views.entry(view).or_insert_with(|| {
                    views.push(view);
                    roots.len() + views.len() - 1
                }))
            }
            (None, StorageKind::External(id)) => match self.source(id) {
                &Source::Input(index) => {
                    let split = self.lowered.inputs[index].1;
                    let stride = if split { storage.bytes as usize } else { 0 };
                    Operand::Input {
                        index,
                        range,
                        stride,
                    }
                }
                &Source::Weight(index, _) if !self.streams => Operand::Weight(index, range),
                &Source::Moment(weight, moment) => Operand::Moment(weight, moment),
                Source::Weight(_, constant) | Source::Constant(constant) => {
                    Operand::Constant(constant.clone(), range)
                }
                Source::Computed | Source::Accumulator => Operand::Nothing,
            },
            (None, _) => Operand::Nothing,
        }
    }

    /// Where a value that is read after the last step lies.
    fn result(&mut self, value: Value) -> Operand {
        let id = self.abstraction.ids[value.index()];
        let Some(place) = id.and_then(|id| self.schedule.place_of(id)) else {
            return Operand::Nothing;
        };
        if let Some(root) = self.roots[place.storage.index()] {
            self.requests.roots[root].exposed = true;
        }
        self.operand(&place)
    }

    fn task(&mut self, entry: &Entry) -> Task {
        let (index, last_part_only) = self.abstraction.steps[entry.step.index()];
        let step = &self.lowered.draft.flow.steps[index];
        let in_place = entry.in_place.map(|granted| granted.input);
        let mut reads = Vec::with_capacity(entry.reads.len());
        for (input, place) in entry.reads.iter().enumerate() {
            let in_output =
                in_place == Some(input) || entry.parts_in_place.get(input) == Some(&true);
            reads.push(if in_output {
                Operand::Nothing
            } else {
                self.operand(place)
            });
        }
        let scratch = entry
            .scratch
            .map_or(Operand::Nothing, |place| self.operand(&place));
        let writes = entry.writes.iter().chain(&entry.updates);
        Task {
            op: step.op.clone(),
            guard: reads.pop_if(|_| step.guard.is_some()),
            reads: reads.into(),
            writes: writes
                .map(|place| self.operand(place))
                .chain([scratch])
                .collect(),
            in_place,
            origin: step.origin,
            last_part_only,
            recomputed: entry.recomputation,
        }
    }
}
