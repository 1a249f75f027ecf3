//! A flow as the scheduler sees it: sizes, costs and what may be overwritten.

use super::error::CompileError;
use super::extents::Extents;
use super::passes::Lowered;
use super::residency::Access;
use crate::ir::{Flow, Op, Source, Step, Value, product};
use crate::schedule::{self, GraphError, ValueId, ValueKind};
use crate::select;

/// A small two-core machine. Only the ratios matter: they rank the ways to meet a budget.
const FLOPS_PER_SECOND: f64 = 1e11;
const MEMORY_BYTES_PER_SECOND: f64 = 2e10;
pub(super) const FILE_BYTES_PER_SECOND: f64 = 1e9;
const SECONDS_PER_STEP: f64 = 2e-6;

#[derive(Default)]
pub(super) struct Abstraction {
    pub(super) graph: schedule::Graph,
    /// By flow value, for those in use.
    pub(super) ids: Vec<Option<ValueId>>,
    /// The flow value of each scheduler value.
    pub(super) values: Vec<Value>,
    /// For each scheduler step, its index in the flow.
    pub(super) steps: Vec<usize>,
}

struct Translation<'a> {
    flow: &'a Flow,
    extents: &'a Extents,
    accesses: &'a [Access],
    made: Abstraction,
}

impl Abstraction {
    /// `scratch` is by step, and `accesses` by weight.
    pub(super) fn new(
        lowered: &Lowered,
        extents: &Extents,
        scratch: &[usize],
        accesses: &[Access],
    ) -> Result<Self, CompileError> {
        let flow = &lowered.draft.flow;
        let mut translation = Translation {
            flow,
            extents,
            accesses,
            made: Self {
                ids: vec![None; flow.value_count()],
                ..Self::default()
            },
        };
        translation
            .add_all(lowered, scratch)
            .map_err(|error| CompileError::Schedule(error.to_string()))?;
        Ok(translation.made)
    }
}

impl Translation<'_> {
    fn add_all(&mut self, lowered: &Lowered, scratch: &[usize]) -> Result<(), GraphError> {
        for (index, step) in self.flow.steps().iter().enumerate() {
            if let Op::View(first) = step.op {
                let (source, offset) = (
                    self.id(step.inputs[0])?,
                    first * self.flow.element(step.inputs[0]).bits() as usize / 8,
                );
                let id = self.made.graph.view(
                    source,
                    offset as u64,
                    self.extents.bytes(step.outputs[0]) as u64,
                )?;
                self.record(step.outputs[0], id);
                continue;
            }
            let share = if lowered.last_only[index] {
                lowered.parts
            } else {
                1
            };
            self.add_step(
                step,
                schedule::Step::new(self.seconds(step) / share as f64)
                    .scratch(scratch[index] as u64),
            )?;
            self.made.steps.push(index);
        }
        for &output in &self.flow.outputs {
            let id = self.id(output)?;
            self.made.graph.mark_output(id)?;
        }
        Ok(())
    }

    fn add_step(&mut self, step: &Step, abstracted: schedule::Step) -> Result<(), GraphError> {
        let mut ids = |values: &[Value]| {
            values
                .iter()
                .map(|&value| self.id(value))
                .collect::<Result<Vec<_>, _>>()
        };
        let mut abstracted = abstracted
            .reads(ids(&step.inputs)?)
            .reads(ids(step.guard.as_slice())?)
            .writes(ids(&step.outputs)?)
            .updates(ids(&step.updates)?);
        if self.lies_end_to_end(step) {
            abstracted = abstracted.concatenation();
        }
        let size = |value| {
            (
                self.flow.ty(value).elements(),
                self.flow.element(value).bits(),
            )
        };
        for &input in step.op.in_place_inputs() {
            if step
                .inputs
                .get(input)
                .zip(step.outputs.first())
                .is_some_and(|(&value, &output)| size(value) == size(output))
            {
                abstracted = abstracted.in_place(input, 0);
            }
        }
        self.made.graph.step(abstracted).map(drop)
    }

    /// Whether a step's result is its inputs' bytes, each at the same offset at every size.
    fn lies_end_to_end(&self, step: &Step) -> bool {
        let Op::Concat { axis } = step.op else {
            return false;
        };
        step.guard.is_none()
            && product(&self.flow.ty(step.outputs[0]).dims[..axis]).is(1)
            && step
                .inputs
                .iter()
                .rev()
                .skip(1)
                .all(|&part| self.flow.ty(part).is_fixed())
            && step
                .inputs
                .iter()
                .map(|&part| self.extents.bytes(part))
                .sum::<usize>()
                == self.extents.bytes(step.outputs[0])
    }

    fn id(&mut self, value: Value) -> Result<ValueId, GraphError> {
        if let Some(id) = self.made.ids[value.index()] {
            return Ok(id);
        }
        let bytes = self.extents.bytes(value);
        let kind = match self.flow.source(value) {
            Source::Computed => ValueKind::Temporary,
            Source::Accumulator => ValueKind::State { swappable: true },
            &Source::Weight(index, _) if self.accesses[index] == Access::Scheduled => {
                ValueKind::Streamed {
                    load_seconds: bytes as f64 / FILE_BYTES_PER_SECOND,
                }
            }
            _ => ValueKind::External,
        };
        let id = self.made.graph.value(bytes as u64, kind)?;
        self.record(value, id);
        Ok(id)
    }

    fn record(&mut self, value: Value, id: ValueId) {
        self.made.ids[value.index()] = Some(id);
        self.made.values.push(value);
    }

    fn seconds(&self, step: &Step) -> f64 {
        let bytes: f64 = step
            .inputs
            .iter()
            .copied()
            .chain(step.writes())
            .map(|value| self.extents.bytes(value) as f64)
            .sum();
        SECONDS_PER_STEP
            + self.extents.ask(step, select::flops) / FLOPS_PER_SECOND
            + bytes / MEMORY_BYTES_PER_SECOND
            + self.extents.ask(step, select::file_bytes) as f64 / FILE_BYTES_PER_SECOND
    }
}
