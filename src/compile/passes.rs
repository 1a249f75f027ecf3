//! Running the passes that turn a model into the steps of one kind of run.

use super::domain::Domain;
use super::draft::Draft;
use super::error::CompileError;
use super::gradient::Ledger;
use super::job::Job;
use super::labels::{Reading, Scoring};
use super::origin::{Origins, Scope};
use super::signature::{Form, Mode, add_input, add_output};
use super::train::{Lesson, hoist, trained_weights};
use super::{cache, expand, fuse};
use crate::ir::build::Learning;
use crate::ir::{Builder, Condition, Size, Source, Symbol, Type, Value, invalid};
use crate::select;

/// The steps for one part of the batch.
pub(super) struct Lowered {
    pub(super) draft: Draft,
    /// How many parts the largest batch runs in.
    pub(super) parts: usize,
    /// The types of the inputs and labels for the whole batch; none for a cache.
    pub(super) inputs: Vec<Option<Type>>,
    /// The outputs for the whole batch, in the model's axis order and the caller's element type,
    /// each with its value if the caller wants it.
    pub(super) outputs: Vec<(Type, Option<Value>)>,
    pub(super) losses: Vec<(Value, Scoring, Reading)>,
    pub(super) caches: Vec<Type>,
    /// By step: whether it runs in the last part only.
    pub(super) last_only: Vec<bool>,
}

impl Job<'_> {
    /// The symbol after the domain's own, which counts the samples in one part of the batch.
    pub(super) fn samples_symbol(&self) -> Symbol {
        Symbol(self.lengths.len())
    }

    /// The least and the greatest length of the first input's first axis.
    pub(super) fn batch_range(&self) -> [i64; 2] {
        let ((symbols, sizes), first) = (
            self.domain.symbols(),
            self.domain.inputs.first().and_then(|dims| dims.first()),
        );
        let batch = first.map_or(Size::ZERO, |dim| {
            dim.rewritten(&|symbol| sizes[symbol.0].clone(), &Size::least)
        });
        let is_whole_bytes = self
            .model
            .inputs()
            .iter()
            .all(|port| !port.element().is_quantized());
        batch
            .as_symbol()
            .map(|symbol| symbols.ranges()[symbol.0])
            .or(batch.fixed().map(|batch| [batch; 2]))
            .filter(|_| is_whole_bytes)
            .unwrap_or_default()
    }

    /// The forward steps, with the model's outputs as the flow's. `samples` is the range of one
    /// part's, if the batch is split. The draft comes back even if it could not be finished.
    pub(super) fn forward(&self, samples: Option<[i64; 2]>) -> (Draft, Result<(), CompileError>) {
        let (mut symbols, sizes) = self.domain.symbols();
        let input_dims = Vec::from_iter(self.domain.inputs.iter().map(|dims| {
            dims.iter()
                .map(|dim| dim.rewritten(&|symbol| sizes[symbol.0].clone(), &Size::least))
                .collect()
        }));
        let batch = input_dims
            .first()
            .and_then(|dims: &crate::ir::Shape| dims.first().cloned())
            .unwrap_or_default();
        let part = symbols.add("samples", samples.unwrap_or_default());
        let learning = Learning {
            weights_change: self.options.training.is_some(),
            has_backward: self.signature.mode == Mode::Train,
            ..Learning::default()
        };
        let mut draft = Draft {
            flow: Builder::new(symbols, learning, select::evaluate),
            origins: Origins {
                nodes: Vec::new(),
                scopes: vec![Scope {
                    name: self.model.entry().name.as_str().into(),
                    parent: 0,
                }],
            },
            weights: vec![None; self.model.weights().len()],
            names: Vec::new(),
            dimensions: sizes
                .into_iter()
                .enumerate()
                .map(|(index, size)| (self.domain.name(Symbol(index)).to_owned(), size))
                .collect(),
            input_dims,
            samples: if samples.is_some() {
                part
            } else {
                batch.clone()
            },
            batch,
            opaque: Vec::new(),
            notes: Vec::new(),
        };
        draft.flow.given.values = self.given.to_vec();
        let ports = self
            .model
            .inputs()
            .iter()
            .zip(&self.signature.inputs)
            .enumerate();
        let inputs = ports.map(|(index, (port, &form))| {
            let dims = draft.part_of(&draft.input_dims[index]);
            draft.enter(port.name(), "Input", 0, false);
            draft.build(|b| add_input(b, index, (form, &dims), port.element()))
        });
        let outputs = inputs
            .collect::<Result<Vec<_>, _>>()
            .and_then(|inputs| expand::expand(&mut draft, self, &inputs));
        let outcome = outputs.map(|outputs| draft.flow.outputs = outputs);
        (draft, outcome)
    }

    /// The domain, with each dimension that the model ties to others stated in their terms.
    pub(super) fn settled_domain(&self) -> Result<Domain, CompileError> {
        let (mut domain, mut first_error) = (self.domain.clone(), None);
        while domain.varies() {
            let (draft, outcome) = Job {
                domain: &domain,
                ..*self
            }
            .forward(None);
            let ties = |condition: Condition| match condition {
                Condition::Zero(difference) if difference.symbols().len() > 1 => {
                    domain.solve(&difference)
                }
                _ => None,
            };
            let narrower = match &outcome {
                Ok(()) => draft.flow.symbols.conditions().into_iter().find_map(ties),
                Err(_) => draft
                    .flow
                    .symbols
                    .conflict()
                    .and_then(|difference| domain.solve(&difference)),
            };
            match (narrower, outcome) {
                (Some(narrower), outcome) => {
                    (domain, first_error) = (narrower, first_error.or(outcome.err()))
                }
                (None, Ok(())) => break,
                (None, Err(error @ CompileError::Unsupported(_))) => return Err(error),
                (None, Err(error)) => return Err(first_error.unwrap_or(error)),
            }
        }
        Ok(domain)
    }

    /// All passes before scheduling, for a batch in `parts` parts.
    pub(super) fn lower(&self, parts: usize, spills: bool) -> Result<Lowered, CompileError> {
        let [least, most] = self.batch_range();
        let each = most / parts as i64;
        let (mut draft, outcome) = self.forward(
            (parts > 1).then_some([if least == most { each } else { least.min(1) }, each]),
        );
        outcome?;
        let training = self
            .options
            .training
            .as_ref()
            .filter(|_| self.signature.mode != Mode::Infer);
        let trained = training.map(|training| trained_weights(&draft, self.model, training));
        let (mut results, mut caches) = (draft.flow.outputs.clone(), Vec::new());
        if let Some(decoding) = self.decoding {
            caches = cache::keep_caches(&mut draft, self.model, decoding)?;
            results[decoding.logits] = draft.flow.outputs[0];
        } else if draft.flow.learning.has_backward {
            let statistics =
                Vec::from_iter(draft.flow.learning.statistics.iter().map(|&(_, next)| next));
            draft.flow.outputs.extend(statistics);
        }
        draft.flow.prune();
        draft.rewrite(fuse::forward)?;
        let outputs = self.add_outputs(&mut draft, &results)?;
        let is_cache = |index: usize| {
            self.decoding
                .is_some_and(|decoding| decoding.caches.iter().any(|[input, _]| *input == index))
        };
        let ports = self
            .model
            .inputs()
            .iter()
            .zip(&self.signature.inputs)
            .zip(&draft.input_dims)
            .enumerate();
        let inputs = ports.map(|(index, ((port, form), dims))| {
            (!is_cache(index)).then(|| Type::new(form.element.unwrap_or(port.element()), dims))
        });
        let (mut inputs, mut losses, mut ledger) =
            (Vec::from_iter(inputs), Vec::new(), Ledger::default());
        ledger.is_split = parts > 1;
        if let (Some(training), Some(trained)) = (training, trained) {
            let results = Vec::from_iter(
                results
                    .iter()
                    .zip(&outputs)
                    .map(|(&value, (ty, _))| (value, ty.clone())),
            );
            let objective = self.add_losses(&mut draft, &mut ledger, training, &results)?;
            for (&loss, (ty, scoring, reading)) in objective.losses.iter().zip(&objective.labels) {
                inputs.push(Some(ty.clone()));
                losses.push((loss, *scoring, *reading));
            }
            if self.signature.mode == Mode::Train {
                let batched = self.batched_values(&draft, &inputs);
                Lesson {
                    model: self.model,
                    training,
                    objective: &objective,
                    trained: &trained,
                    spills,
                }
                .complete(&mut draft, &mut ledger, &batched)?;
            }
        }
        draft.flow.outputs = outputs
            .iter()
            .filter_map(|(_, value)| *value)
            .chain(losses.iter().map(|loss| loss.0))
            .collect();
        draft.flow.prune();
        draft.rewrite(fuse::finish)?;
        if draft.flow.learning.has_backward {
            hoist(&mut draft.flow, &ledger.kept);
        }
        let last_only = if self.decoding.is_some() {
            cache::only_for_logits(&draft.flow)
        } else {
            let deferred = draft
                .flow
                .downstream_of(|source| matches!(source, Source::Accumulator));
            draft
                .flow
                .steps()
                .iter()
                .map(|step| step.inputs.iter().any(|input| deferred[input.index()]))
                .collect()
        };
        Ok(Lowered {
            draft,
            parts,
            inputs,
            outputs,
            losses,
            caches,
            last_only,
        })
    }

    /// Marks the values that differ from one part of the batch to the next, if only in their size.
    fn batched_values(&self, draft: &Draft, inputs: &[Option<Type>]) -> Vec<bool> {
        let is_split = |source: &Source| matches!(source, &Source::Input(index) if inputs[index].as_ref().is_some_and(|ty| draft.splits(&ty.dims)));
        let mut marks = draft.flow.downstream_of(is_split);
        for (value, mark) in draft.flow.values().zip(&mut marks) {
            *mark |= draft
                .flow
                .ty(value)
                .dims
                .iter()
                .any(|dim| dim.mentions(self.samples_symbol()));
        }
        marks
    }

    fn add_outputs(
        &self,
        draft: &mut Draft,
        results: &[Value],
    ) -> Result<Vec<(Type, Option<Value>)>, CompileError> {
        let forms = self
            .model
            .outputs()
            .iter()
            .zip(&self.signature.outputs)
            .zip(results);
        let outputs = forms.map(|((name, form), &result)| {
            let (is_split, samples, batch) =
                (draft.is_split(), draft.samples.clone(), draft.batch.clone());
            draft.enter(name, "Output", 0, false);
            draft.build(|b| {
                let mut whole = Type::new(
                    form.unwrap_or(Form::NATIVE)
                        .element
                        .unwrap_or(b.element(result)),
                    &b.dims(result),
                );
                match whole.dims.first_mut() {
                    _ if !is_split => {}
                    Some(first) if *first == samples => *first = batch,
                    _ => return Err(invalid!("it loses its batch axis")),
                }
                Ok((
                    b.checked(whole.element, &whole.dims)?,
                    form.map(|form| add_output(b, result, form)).transpose()?,
                ))
            })
        });
        outputs.collect()
    }
}
