//! Joining losses to a model's outputs: what each is taken from, and where its classes are.

use super::draft::Draft;
use super::error::CompileError;
use super::gradient::Ledger;
use super::job::Job;
use super::labels::{Reading, Scoring};
use super::options::Training;
use super::signature::add_input;
use crate::formula::{Function, Loss};
use crate::ir::{
    Builder, Labels, Op, Result, Size, Source, Type, Value, invalid, product, without,
};
use crate::tensor::ElementType::F32;

/// What the backward pass starts from.
#[derive(Default)]
pub(super) struct Objective {
    /// How many of the flow's steps come before the losses.
    pub(super) forward_steps: usize,
    /// Each output that has a loss, with the loss's gradient by it.
    pub(super) seeds: Vec<(Value, Value)>,
    pub(super) losses: Vec<Value>,
    /// The type of each loss's labels for the whole batch, and how they are read.
    pub(super) labels: Vec<(Type, Scoring, Reading)>,
}

impl Job<'_> {
    /// `results` has each output's value, and its type for the whole batch.
    pub(super) fn add_losses(
        &self,
        draft: &mut Draft,
        ledger: &mut Ledger,
        training: &Training,
        results: &[(Value, Type)],
    ) -> std::result::Result<Objective, CompileError> {
        let mut scored = Vec::new();
        for &(output, loss) in &training.losses {
            let name = &self.model.outputs()[output];
            draft.enter(name, "Loss", 0, false);
            let (scores, axis, note) = draft.build(|b| scores(b, loss, results[output].0))?;
            draft
                .notes
                .extend(note.map(|note| format!("output {name:?} {note}")));
            scored.push((
                scores,
                Scoring {
                    output,
                    loss,
                    stated: [training.class_axis, axis.map(|axis| axis as isize)],
                },
            ));
        }
        let mut objective = Objective {
            forward_steps: draft.flow.steps().len(),
            ..Objective::default()
        };
        for ((index, (form, shape)), (scores, scoring)) in (self.model.inputs().len()..)
            .zip(&self.signature.labels)
            .zip(scored)
        {
            let (name, whole) = (
                &self.model.outputs()[scoring.output],
                &results[scoring.output].1,
            );
            let held = form.element.unwrap_or(scoring.usual_element());
            draft.enter(name, "Loss", 0, false);
            let reading = draft.build(|b| match b.element(scores) {
                F32 => scoring.read(whole.at(self.lengths)?.dims(), held, shape.as_deref()),
                _ => Err(invalid!("a loss needs f32 values, not {}", b.show(scores))),
            })?;
            if reading.is_guess {
                draft.notes.push(format!("output {name:?} is taken to have its classes on the last axis, though the labels also fit axis 1; --class-axis chooses"));
            }
            let (ty, element) = match reading.labels {
                Labels::Classes { axis } => (
                    Type::new(held, &without(&whole.dims, &[axis])),
                    scoring.usual_element(),
                ),
                _ => (Type::new(held, &whole.dims), F32),
            };
            let part = draft.part_of(&ty.dims);
            draft.build(|b| {
                let inputs = [
                    scores,
                    add_input(b, index, (*form, &part), element)?,
                    b.new_value(&ty, Source::WholeInput(index))?,
                ];
                let types = [Type::new(F32, &[]), b.ty(scores).clone()];
                let outputs = 1 + usize::from(b.learning.has_backward);
                let results = b.add_many(
                    Op::Loss(reading.labels, training.reduction),
                    &inputs,
                    &types[..outputs],
                )?;
                objective.losses.push(ledger.total(b, results[0])?);
                objective
                    .seeds
                    .extend(results.get(1).map(|&seed| (scores, seed)));
                Ok(())
            })?;
            objective.labels.push((ty, scoring, reading));
        }
        Ok(objective)
    }
}

/// What the loss is taken from, the class axis if the model states one, and what to tell the user.
fn scores(
    b: &mut Builder,
    loss: Loss,
    output: Value,
) -> Result<(Value, Option<usize>, Option<String>)> {
    let end = if loss == Loss::SquaredError {
        None
    } else {
        final_activation(b, output)?
    };
    let Some(Activation { name, logits, axis }) = end else {
        let buried = buried_activation(b, output).filter(|_| loss != Loss::SquaredError);
        let note = buried.map(|name| format!("holds the probabilities of a {name}, but the loss takes them as logits and applies another; export the model without that {name}"));
        return Ok((output, None, note));
    };
    match (loss, axis) {
        (Loss::CrossEntropy, None) => {
            let note = "ends in Sigmoid, and cross-entropy takes its values as logits; binary cross-entropy may be meant";
            Ok((output, None, Some(note.into())))
        }
        (Loss::BinaryCrossEntropy, Some(_)) => Err(invalid!(
            "it ends in {name}, so its loss is cross-entropy, not the binary one"
        )),
        _ => Ok((
            logits,
            axis,
            Some(format!(
                "ends in {name}, so the loss is taken from the logits before it"
            )),
        )),
    }
}

/// The activation whose probabilities `value` still holds, after steps that pick, clip or average.
fn buried_activation(b: &Builder, mut value: Value) -> Option<&'static str> {
    let mut logarithms = 0;
    loop {
        let step = b.producer(value)?;
        match &step.op {
            Op::Softmax(softmax) => {
                return (logarithms + i32::from(softmax.logarithm) == 0).then_some("Softmax");
            }
            Op::Unary(Function::Sigmoid) => return (logarithms == 0).then_some("Sigmoid"),
            Op::Unary(Function::Log) => logarithms += 1,
            Op::Unary(Function::Exp) => logarithms -= 1,
            Op::Binary(_) if b.known_scalar(step.inputs[1]).is_some() => {}
            Op::View(_)
            | Op::Cast
            | Op::Broadcast
            | Op::Transpose(_)
            | Op::Slice(_)
            | Op::Concat { .. }
            | Op::Gather { .. }
            | Op::Resample { .. }
            | Op::Clamp(_)
            | Op::Dropout(_)
            | Op::Reduce(..)
            | Op::MaxPool(_)
            | Op::AveragePool { .. } => {}
            _ => return None,
        }
        value = step.inputs[0];
    }
}

/// The step that turns a model's logits into probabilities.
struct Activation {
    name: &'static str,
    /// Its input, in the shape of the model's output.
    logits: Value,
    /// The output's axis that a softmax runs over.
    axis: Option<usize>,
}

/// The softmax or sigmoid that `output` comes from, with nothing but changes of shape after it.
fn final_activation(b: &mut Builder, output: Value) -> Result<Option<Activation>> {
    let (mut after, mut value, mut is_logarithm) = (Vec::new(), output, false);
    let (name, mut rows, mut logits) = loop {
        let Some((op, &input)) = b
            .producer(value)
            .and_then(|step| Some((&step.op, step.inputs.first()?)))
        else {
            return Ok(None);
        };
        match op {
            Op::Softmax(softmax) => {
                let length = product(&b.ty(input).dims[softmax.first_axis..]);
                break (
                    if softmax.logarithm {
                        "LogSoftmax"
                    } else {
                        "Softmax"
                    },
                    Some([length, Size::ONE]),
                    input,
                );
            }
            Op::Unary(Function::Sigmoid) if !is_logarithm => break ("Sigmoid", None, input),
            Op::Unary(Function::Log) if !is_logarithm => is_logarithm = true,
            Op::Transpose(order) => after.push((Some(order.clone()), b.dims(value))),
            Op::View(_) if b.symbols.equal(&b.ty(input).bytes(), b.ty(value).bytes()) => {
                after.push((None, b.dims(value)))
            }
            _ => return Ok(None),
        }
        value = input;
    };
    // A softmax's rows keep their length and stride through a reshape.
    let axis_of = |b: &Builder, value: Value, [length, stride]: &[Size; 2]| {
        let dims = b.dims(value);
        let axis = (0..dims.len())
            .rfind(|&axis| dims[axis] == *length && product(&dims[axis + 1..]) == *stride);
        axis.ok_or_else(|| invalid!("its {name} does not run over one axis of {}", b.list(&dims)))
    };
    for (order, dims) in after.into_iter().rev() {
        let Some(order) = order else {
            logits = b.reshape(logits, &dims)?;
            continue;
        };
        if let Some(rows) = &mut rows {
            let from = axis_of(b, logits, rows)?;
            rows[1] =
                product(&dims[order.iter().position(|&axis| axis == from).unwrap_or(from) + 1..]);
        }
        logits = b.transpose(logits, &order)?;
    }
    let axis = rows.map(|rows| axis_of(b, logits, &rows)).transpose()?;
    Ok(Some(Activation { name, logits, axis }))
}
