//! Gives every value of a sequence of steps its memory, and grants in-place requests.
//!
//! A sequence may repeat steps. Each run of a step makes a new instance of its results, and a
//! read takes the latest instance. An output is the exception: its first instance lasts, and any
//! later one is thrown away.

use std::ops::Range;

use super::graph::{StepId, ValueKind};
use super::model::{Model, Offer};
use super::output::RefusalReason;

/// One computation of a value, or a value that exists before the run.
#[derive(Clone)]
pub(super) struct Instance {
    pub value: usize,
    pub block: usize,
    /// The last entry that touches it.
    pub last_use: usize,
    pub readers: usize,
    /// A recomputation that reads it.
    pub repeated_reader: Option<usize>,
    /// Whether its last reader writes over it.
    pub overwritten: bool,
}

/// Memory shared by instances that overwrite one another in place.
#[derive(Clone)]
pub(super) struct Block {
    /// The value that it holds last, which gives its size and kind.
    pub value: usize,
    pub live: Range<usize>,
    pub holds_output: bool,
    /// The block of a concatenation that it lies in, and its offset there.
    pub inside: Option<(usize, u64)>,
}

#[derive(Clone)]
pub(super) struct Layout {
    pub sequence: Vec<usize>,
    /// By entry: whether its step ran before.
    pub repeats: Vec<bool>,
    /// In order of creation: first those that exist before the run, then each entry's results.
    pub instances: Vec<Instance>,
    pub blocks: Vec<Block>,
    /// By entry: which of its step's offers was granted.
    pub granted: Vec<Option<usize>>,
    /// By entry: the instance of its first result. The others follow it.
    pub first_result: Vec<usize>,
    /// The instance behind each read and update of each entry.
    operands: Vec<usize>,
    first_operand: Vec<usize>,
}

impl Layout {
    pub fn new(model: &Model, sequence: Vec<usize>) -> Self {
        let entries = sequence.len();
        let mut layout = Self {
            sequence,
            repeats: Vec::with_capacity(entries),
            instances: Vec::with_capacity(model.values()),
            blocks: Vec::with_capacity(model.values()),
            granted: Vec::with_capacity(entries),
            first_result: Vec::with_capacity(entries),
            operands: Vec::with_capacity(3 * entries),
            first_operand: Vec::with_capacity(entries + 1),
        };
        layout.trace_instances(model);
        layout.assign_blocks(model);
        layout
    }

    /// The length of the time axis; state needs room even when nothing runs.
    pub fn horizon(&self) -> usize {
        self.sequence.len().max(1)
    }

    /// The instances that an entry reads, then those that it updates.
    pub fn operands(&self, entry: usize) -> &[usize] {
        &self.operands[self.first_operand[entry]..self.first_operand[entry + 1]]
    }

    /// What stands in the way of an entry's offer.
    pub fn obstacle(&self, model: &Model, entry: usize, offer: &Offer) -> Option<RefusalReason> {
        let input = &self.instances[self.operands(entry)[offer.request.input]];
        if offer.obstacle.is_some() {
            offer.obstacle
        } else if input.last_use != entry {
            Some(RefusalReason::LaterReader(StepId(
                self.sequence[input.last_use],
            )))
        } else if model.options.concurrent && input.readers > 1 {
            // The graph's dependencies say nothing about when a recomputation ends.
            input
                .repeated_reader
                .map(|step| RefusalReason::UnorderedReader(StepId(step)))
        } else {
            None
        }
    }

    /// The bytes resident at each entry, before any swapping.
    pub fn profile(&self, model: &Model) -> Vec<u64> {
        let mut changes = vec![0u64; self.horizon() + 1];
        for block in self.blocks.iter().filter(|block| block.inside.is_none()) {
            let bytes = model.bytes[block.value];
            changes[block.live.start] = changes[block.live.start].wrapping_add(bytes);
            changes[block.live.end] = changes[block.live.end].wrapping_sub(bytes);
        }
        changes.pop();
        let mut resident = 0u64;
        for (entry, level) in changes.iter_mut().enumerate() {
            resident = resident.wrapping_add(*level);
            let scratch = self
                .sequence
                .get(entry)
                .map_or(0, |&step| model.graph.steps[step].scratch);
            *level = resident + model.round(scratch);
        }
        changes
    }

    fn trace_instances(&mut self, model: &Model) {
        let fresh = |value, last_use| Instance {
            value,
            block: 0,
            last_use,
            readers: 0,
            repeated_reader: None,
            overwritten: false,
        };
        let mut latest = vec![0; model.values()];
        for (index, value) in model.graph.values.iter().enumerate() {
            let ignored = value.kind == ValueKind::Input && model.readers[index].is_empty();
            if value.root == index && !value.kind.is_computed() && !ignored {
                latest[index] = self.instances.len();
                self.instances.push(fresh(index, 0));
            }
        }
        let mut has_run = vec![false; model.steps()];
        for (entry, &index) in self.sequence.iter().enumerate() {
            let step = &model.graph.steps[index];
            let repeat = std::mem::replace(&mut has_run[index], true);
            self.repeats.push(repeat);
            self.first_operand.push(self.operands.len());
            for value in step.reads.iter().chain(&step.updates) {
                let operand = latest[model.graph.values[value.0].root];
                self.operands.push(operand);
                let instance = &mut self.instances[operand];
                instance.last_use = entry;
                instance.readers += 1;
                instance.repeated_reader = instance.repeated_reader.or(repeat.then_some(index));
            }
            self.first_result.push(self.instances.len());
            for &value in &model.results[index] {
                if !repeat || model.is_temporary(value) {
                    latest[value] = self.instances.len();
                }
                self.instances.push(fresh(value, entry));
            }
        }
        self.first_operand.push(self.operands.len());
    }

    fn assign_blocks(&mut self, model: &Model) {
        let horizon = self.horizon();
        for instance in 0..self
            .first_result
            .first()
            .copied()
            .unwrap_or(self.instances.len())
        {
            self.instances[instance].block = self.blocks.len();
            let Instance {
                value, last_use, ..
            } = self.instances[instance];
            let end = match model.kind(value) {
                ValueKind::Input => last_use + 1,
                _ => horizon,
            };
            self.blocks.push(Block {
                value,
                live: 0..end,
                holds_output: false,
                inside: None,
            });
        }
        for entry in 0..self.sequence.len() {
            let step = self.sequence[entry];
            let offers = &model.offers[step];
            let granted = offers
                .iter()
                .position(|offer| self.obstacle(model, entry, offer).is_none());
            self.granted.push(granted);
            for (position, &value) in model.results[step].iter().enumerate() {
                let result = self.first_result[entry] + position;
                let is_output = !model.is_temporary(value) && !self.repeats[entry];
                let end = match is_output {
                    true => horizon,
                    false => self.instances[result].last_use + 1,
                };
                let request = granted.map(|offer| offers[offer].request);
                self.instances[result].block =
                    match request.filter(|request| request.output == position) {
                        Some(request) => {
                            let input = self.operands(entry)[request.input];
                            self.instances[input].overwritten = true;
                            let block = self.instances[input].block;
                            self.blocks[block].value = value;
                            self.blocks[block].live.end = end;
                            block
                        }
                        None => {
                            self.blocks.push(Block {
                                value,
                                live: entry..end,
                                holds_output: false,
                                inside: None,
                            });
                            self.blocks.len() - 1
                        }
                    };
                self.blocks[self.instances[result].block].holds_output = is_output;
            }
        }
    }
}
