//! A flow as the scheduler sees it: sizes, costs and what may be overwritten.

use super::passes::Lowered;
use super::{CompileError, Residency};
use crate::ops::{Flow, Source, Step, Value};
use crate::schedule::{self, GraphError, ValueId, ValueKind};

/// A small two-core machine. Only the ratios matter: they rank the ways to meet a budget.
const FLOPS_PER_SECOND: f64 = 1e11;
const MEMORY_BYTES_PER_SECOND: f64 = 2e10;
pub(super) const FILE_BYTES_PER_SECOND: f64 = 1e9;
const SECONDS_PER_STEP: f64 = 2e-6;

pub(super) struct Abstraction {
    pub(super) graph: schedule::Graph,
    /// By flow value, for those in use.
    pub(super) ids: Vec<Option<ValueId>>,
    /// The flow value of each scheduler value.
    pub(super) values: Vec<Value>,
    /// For each scheduler step, its index in the flow, and whether it runs in the last part only.
    pub(super) steps: Vec<(usize, bool)>,
    streams: bool,
}

impl Abstraction {
    pub(super) fn new(lowered: &Lowered, residency: &Residency) -> Result<Self, CompileError> {
        let mut this = Self {
            graph: schedule::Graph::new(),
            ids: vec![None; lowered.draft.flow.value_count()],
            values: Vec::new(),
            steps: Vec::new(),
            streams: matches!(residency, Residency::StreamedWeights),
        };
        match this.add_all(lowered) {
            Ok(()) => Ok(this),
            Err(error) => Err(CompileError::Schedule(error.to_string())),
        }
    }

    fn add_all(&mut self, lowered: &Lowered) -> Result<(), GraphError> {
        let (flow, deferred) = (&lowered.draft.flow, lowered.deferred_values());
        for (index, step) in flow.steps.iter().enumerate() {
            if let Some(offset) = step.op.view_offset() {
                let (source, view) = (self.id(flow, step.inputs[0])?, step.outputs[0]);
                let id = self
                    .graph
                    .view(source, offset as u64, flow.ty(view).bytes() as u64)?;
                self.record(view, id);
                continue;
            }
            let last_only = step.inputs.iter().any(|input| deferred[input.index()]);
            let share = if last_only { lowered.parts } else { 1 };
            self.add_step(flow, step, seconds(flow, step) / share as f64)?;
            self.steps.push((index, last_only));
        }
        for &output in &flow.outputs {
            let id = self.id(flow, output)?;
            self.graph.mark_output(id)?;
        }
        Ok(())
    }

    fn add_step(&mut self, flow: &Flow, step: &Step, seconds: f64) -> Result<(), GraphError> {
        let mut ids = |values: &[Value]| {
            let ids = values.iter().map(|&value| self.id(flow, value));
            ids.collect::<Result<Vec<_>, _>>()
        };
        let mut abstracted = schedule::Step::new(seconds)
            .reads(ids(&step.inputs)?)
            .reads(ids(step.guard.as_slice())?)
            .writes(ids(&step.outputs)?)
            .updates(ids(&step.updates)?)
            .scratch(step.op.scratch_bytes() as u64);
        if step.op.concatenates() && step.guard.is_none() {
            abstracted = abstracted.concatenation();
        }
        for &input in step.op.in_place_inputs() {
            let size = |value| (flow.ty(value).bytes(), flow.element(value).bits());
            if step
                .inputs
                .get(input)
                .is_some_and(|&value| size(value) == size(step.outputs[0]))
            {
                abstracted = abstracted.in_place(input, 0);
            }
        }
        self.graph.step(abstracted).map(drop)
    }

    fn id(&mut self, flow: &Flow, value: Value) -> Result<ValueId, GraphError> {
        if let Some(id) = self.ids[value.index()] {
            return Ok(id);
        }
        let bytes = flow.ty(value).bytes();
        let kind = match flow.source(value) {
            Source::Computed => ValueKind::Temporary,
            Source::Accumulator => ValueKind::State { swappable: true },
            Source::Weight(_, weight) if self.streams && weight.file_range().is_some() => {
                let load_seconds = bytes as f64 / FILE_BYTES_PER_SECOND;
                ValueKind::Streamed { load_seconds }
            }
            _ => ValueKind::External,
        };
        let id = self.graph.value(bytes as u64, kind)?;
        self.record(value, id);
        Ok(id)
    }

    fn record(&mut self, value: Value, id: ValueId) {
        self.ids[value.index()] = Some(id);
        self.values.push(value);
    }
}

fn seconds(flow: &Flow, step: &Step) -> f64 {
    let operands = step.inputs.iter().chain(&step.outputs).chain(&step.updates);
    let bytes: f64 = operands.map(|&value| flow.ty(value).bytes() as f64).sum();
    SECONDS_PER_STEP
        + step.op.flops() / FLOPS_PER_SECOND
        + bytes / MEMORY_BYTES_PER_SECOND
        + step.op.file_bytes() as f64 / FILE_BYTES_PER_SECOND
}
