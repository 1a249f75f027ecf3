//! Running the passes that turn a model into the steps of one kind of run.

use super::draft::Draft;
use super::fuse::{fuse, fuse_gradients};
use super::origin::{Origins, Scope};
use super::proportion::check_proportional;
use super::prune::{prune, spread_forward};
use super::signature::{Form, add_input, add_output};
use super::train::{add_training, hoist, trained_weights};
use super::{CompileError, Job, Mode, expand, samples};
use crate::graph::TensorType;

use crate::ops::{Fault, Flow, Source, Value};
use crate::tensor::ElementType;

/// The steps for one part of the batch.
pub(super) struct Lowered {
    pub(super) draft: Draft,
    pub(super) parts: usize,
    /// The inputs and labels for the whole batch, and whether each is split into parts.
    pub(super) inputs: Vec<(TensorType, bool)>,
    /// The outputs for the whole batch, in the model's axis order and the caller's element type,
    /// each with its value if the caller wants it.
    pub(super) outputs: Vec<(TensorType, Option<Value>)>,
    pub(super) losses: Vec<Value>,
    pub(super) class_axes: Vec<Option<usize>>,
    pub(super) guesses_classes: bool,
    pub(super) notes: Vec<String>,
}

impl Job<'_> {
    /// The length of the first input's first axis.
    pub(super) fn batch(&self) -> usize {
        let first = self.signature.inputs.first();
        first
            .and_then(|(ty, _)| ty.dims().first().copied())
            .unwrap_or(0)
    }

    fn has_batch(&self, ty: &TensorType) -> bool {
        ty.dims().first() == Some(&self.batch())
    }

    /// `ty` with `samples` in place of the batch, if it has one.
    pub(super) fn resized(&self, ty: &TensorType, samples: usize) -> Result<TensorType, Fault> {
        let mut dims = ty.dims().to_vec();
        if self.has_batch(ty) {
            dims[0] = samples;
        }
        Ok(TensorType::new(ty.element(), &dims)?)
    }

    /// The forward steps for a batch of `samples`, with the model's outputs as the flow's.
    fn forward(&self, samples: usize) -> Result<Draft, CompileError> {
        let mut flow = Flow::default();
        flow.threads = self.threads;
        flow.weights_change = self.options.training.is_some();
        flow.training = self.signature.mode == Mode::Train;
        flow.split = samples != self.batch();
        let name = self.model.entry().name.as_str().into();
        let mut draft = Draft {
            flow,
            origins: Origins {
                nodes: Vec::new(),
                scopes: vec![Scope { name, parent: 0 }],
            },
            weights: vec![None; self.model.weights().len()],
            names: Vec::new(),
            nodes: Vec::new(),
        };
        let mut inputs = Vec::new();
        for (index, (port, (ty, layout))) in self
            .model
            .inputs()
            .iter()
            .zip(self.signature.inputs.iter())
            .enumerate()
        {
            draft.enter(port.name(), "Input", 0, false);
            inputs.push(draft.build(|flow| {
                add_input(
                    flow,
                    index,
                    &(self.resized(ty, samples)?, *layout),
                    port.element(),
                )
            })?);
        }
        draft.flow.outputs = expand::expand(&mut draft, self.model, &inputs)?;
        Ok(draft)
    }

    /// Why the batch cannot run in parts, if it cannot.
    pub(super) fn check_splittable(&self) -> Result<(), String> {
        let batch = self.batch();

        let draft = |samples| {
            let mut draft = self
                .forward(samples)
                .map_err(|_| "the model fixes the batch size")?;
            prune(&mut draft.flow);
            Ok::<_, &str>(draft)
        };
        let split: Vec<_> = self
            .signature
            .inputs
            .iter()
            .map(|(ty, _)| self.has_batch(ty))
            .collect();
        samples::check_independent([&draft(batch)?, &draft(2 * batch)?], batch, &split)
    }

    /// All passes before scheduling, for a batch in `parts` equal parts.
    pub(super) fn lower(&self, parts: usize) -> Result<Lowered, CompileError> {
        let (batch, samples) = (self.batch(), self.batch() / parts);
        let mut draft = self.forward(samples)?;
        if parts > 1 {
            let sides = [(&self.forward(batch)?, batch), (&draft, samples)];
            check_proportional(sides).map_err(CompileError::Options)?;
        }
        let training = self.options.training.as_ref();
        let training = training.filter(|_| self.signature.mode != Mode::Infer);
        let trained = training.map(|training| trained_weights(&draft, self.model, training));
        let results = draft.flow.outputs.clone();
        if draft.flow.training {
            let statistics = draft.flow.statistics.iter().map(|&(_, next)| next);
            draft.flow.outputs.extend(statistics);
        }
        prune(&mut draft.flow);
        draft.build(fuse)?;

        let mut lowered = Lowered {
            draft,
            parts,
            inputs: self
                .signature
                .inputs
                .iter()
                .map(|(ty, _)| (ty.clone(), parts > 1 && self.has_batch(ty)))
                .collect(),
            outputs: Vec::new(),
            losses: Vec::new(),
            class_axes: Vec::new(),
            guesses_classes: false,
            notes: Vec::new(),
        };
        self.add_outputs(&mut lowered, &results)?;
        if let (Some(training), Some(trained)) = (training, trained) {
            let objective = self.add_losses(&mut lowered, training, &results)?;
            if self.signature.mode == Mode::Train {
                let batched = lowered.batched_values();
                add_training(
                    &mut lowered.draft,
                    self,
                    training,
                    &objective,
                    &trained,
                    &batched,
                )?;
            }
            lowered.losses = objective.losses;
        }

        let flow = &mut lowered.draft.flow;
        let outputs = lowered.outputs.iter().filter_map(|&(_, value)| value);
        flow.outputs = outputs.chain(lowered.losses.iter().copied()).collect();
        prune(flow);
        if flow.training {
            lowered.draft.build(fuse_gradients)?;
            hoist(&mut lowered.draft.flow);
        }
        Ok(lowered)
    }

    fn add_outputs(&self, lowered: &mut Lowered, results: &[Value]) -> Result<(), CompileError> {
        let forms = self.model.outputs().iter().zip(&self.signature.outputs);
        for ((name, form), &result) in forms.zip(results) {
            lowered.draft.enter(name, "Output", 0, false);
            let output = lowered.draft.build(|flow| {
                let element = form
                    .unwrap_or(Form::NATIVE)
                    .element
                    .unwrap_or(flow.element(result));
                let whole = self.whole(flow.dims(result).to_vec(), element, lowered.parts)?;
                Ok((
                    whole,
                    form.map(|form| add_output(flow, result, form))
                        .transpose()?,
                ))
            })?;
            lowered.outputs.push(output);
        }
        Ok(())
    }

    /// The type for the whole batch of a result that has `dims` for one part.
    fn whole(
        &self,
        mut dims: Vec<usize>,
        element: ElementType,
        parts: usize,
    ) -> Result<TensorType, Fault> {
        match dims.first_mut() {
            _ if parts == 1 => {}
            Some(first) if *first * parts == self.batch() => *first = self.batch(),
            _ => return Err(crate::ops::invalid!("it loses its batch axis")),
        }
        Ok(TensorType::new(element, &dims)?)
    }
}

impl Lowered {
    /// Marks the values that differ from one part of the batch to the next.
    fn batched_values(&self) -> Vec<bool> {
        self.downstream_of(|source| matches!(source, Source::Input(index) if self.inputs[*index].1))
    }

    /// Marks the values that exist only once the last part of the batch has run.
    pub(super) fn deferred_values(&self) -> Vec<bool> {
        self.downstream_of(|source| matches!(source, Source::Accumulator))
    }

    fn downstream_of(&self, is_start: impl Fn(&Source) -> bool) -> Vec<bool> {
        let flow = &self.draft.flow;
        let mut marked: Vec<_> = flow
            .values()
            .map(|value| is_start(flow.source(value)))
            .collect();
        spread_forward(flow, &mut marked);
        marked
    }
}
