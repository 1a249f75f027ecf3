//! Joining losses to a model's outputs: what each is taken from, and where its classes are.

use super::passes::Lowered;
use super::signature::add_input;
use super::train::Objective;
use super::{CompileError, Job, Training};
use crate::graph::TensorType;
use crate::ops::loss::{self, Loss, Terms, add_loss, label_dims};
use crate::ops::{Flow, Result, Source, Value, invalid};
use crate::tensor::ElementType::{F32, I64};

impl Job<'_> {
    pub(super) fn add_losses(
        &self,
        lowered: &mut Lowered,
        training: &Training,
        results: &[Value],
    ) -> std::result::Result<Objective, CompileError> {
        let mut scored = Vec::new();
        for &(output, loss) in &training.losses {
            let name = &self.model.outputs()[output];
            lowered.draft.enter(name, "Loss", 0, false);
            let notes = &mut lowered.notes;
            scored.push(lowered.draft.build(|flow| {
                scores(flow, loss, results[output], &mut |note| {
                    notes.push(format!("output {name:?} {note}"))
                })
            })?);
        }
        let mut objective = Objective {
            forward_steps: lowered.draft.flow.steps.len(),
            seeds: Vec::new(),
            losses: Vec::new(),
        };
        let losses = training.losses.iter().zip(&self.signature.labels);
        for ((&(output, loss), (form, shape)), (scores, stated)) in losses.zip(scored) {
            let (index, parts) = (lowered.inputs.len(), lowered.parts);
            let (name, dims) = (
                &self.model.outputs()[output],
                lowered.outputs[output].0.dims(),
            );
            lowered.draft.enter(name, "Loss", 0, false);
            lowered.draft.build(|flow| {
                let usual = if loss == Loss::CrossEntropy { I64 } else { F32 };
                let held = form.element.unwrap_or(usual);
                let indices = shape.as_deref().filter(|_| !held.is_float());
                let mut note = |note: &str| lowered.notes.push(format!("output {name:?} {note}"));
                let class_axis = (loss == Loss::CrossEntropy)
                    .then(|| class_axis(dims, [training.class_axis, stated], indices, &mut note))
                    .transpose()?;
                let usual_dims = label_dims(class_axis, held, dims);
                let ty = TensorType::new(held, shape.as_deref().unwrap_or(&usual_dims))?;
                let part = (self.resized(&ty, self.batch() / parts)?, form.layout);
                let element = if held.is_float() { F32 } else { usual };
                let terms = Terms {
                    scores,
                    labels: add_input(flow, index, &part, element)?,
                    all_labels: flow.new_value(ty.clone(), Source::WholeInput(index)),
                    class_axis,
                    parts,
                };
                let (value, seed) = add_loss(flow, loss, training.reduction, terms)?;
                lowered.inputs.push((ty, parts > 1));
                lowered.class_axes.push(class_axis);
                lowered.guesses_classes |= dims.len() > 2 && dims.last() == dims.get(1);
                objective.losses.push(value);
                objective.seeds.extend(seed.map(|seed| (scores, seed)));
                Ok(())
            })?;
        }
        Ok(objective)
    }
}

/// What the loss is taken from, and the class axis if the model states one.
fn scores(
    flow: &mut Flow,
    loss: Loss,
    output: Value,
    note: &mut dyn FnMut(&str),
) -> Result<(Value, Option<isize>)> {
    if loss == Loss::SquaredError {
        return Ok((output, None));
    }
    let Some(end) = loss::final_activation(flow, output)? else {
        return Ok((output, None));
    };
    let name = end.name;
    match (loss, end.axis) {
        (Loss::CrossEntropy, None) => {
            note(
                "ends in Sigmoid, and cross-entropy takes its values as logits; binary cross-entropy may be meant",
            );
            return Ok((output, None));
        }
        (Loss::BinaryCrossEntropy, Some(_)) => {
            return Err(invalid!(
                "it ends in {name}, so its loss is cross-entropy, not the binary one"
            ));
        }
        _ => note(&format!(
            "ends in {name}, so the loss is taken from the logits before it"
        )),
    }
    Ok((end.logits, end.axis.map(|axis| axis as isize)))
}

/// `stated` are the user's axis and the model's; `indices` is the shape of class indices, if bound.
fn class_axis(
    dims: &[usize],
    stated: [Option<isize>; 2],
    indices: Option<&[usize]>,
    note: &mut dyn FnMut(&str),
) -> Result<usize> {
    let rank = dims.len();
    if rank == 0 {
        return Err(invalid!("{}", loss::ONE_CLASS));
    }
    let position = |axis: isize| {
        let position = axis + if axis < 0 { rank as isize } else { 0 };
        let position = usize::try_from(position).ok().filter(|&axis| axis < rank);
        position.ok_or_else(|| invalid!("class axis {axis} is outside its shape {dims:?}"))
    };
    let [given, own] = stated.map(|axis| axis.map(position).transpose());
    match (given?, own?) {
        (Some(given), Some(own)) if given != own => {
            return Err(invalid!(
                "its Softmax runs over axis {own}, not class axis {given}"
            ));
        }
        (Some(0), _) | (_, Some(0)) if rank > 1 => {
            return Err(invalid!(
                "axis 0 holds the samples, and cannot hold the classes"
            ));
        }
        (Some(axis), _) | (_, Some(axis)) => return Ok(axis),
        _ => {}
    }
    let fits = |axis: usize| {
        let rows = label_dims(Some(axis), I64, dims);
        dims[axis] > 1 && indices.is_none_or(|indices| loss::same_but_for_ones(indices, &rows))
    };
    let last = rank - 1;
    if last <= 1 || !fits(1) {
        return Ok(last);
    }
    if fits(last) && indices.is_some() {
        // Three axes are most often tokens and a vocabulary, and more of them an image.
        if rank > 3 {
            return Err(invalid!(
                "its labels fit classes on axis 1 and on axis {last} of {dims:?}; state the class axis (--class-axis)"
            ));
        }
        note(
            "is taken to have its classes on the last axis, though the labels also fit axis 1; --class-axis chooses",
        );
    }
    Ok(if fits(last) { last } else { 1 })
}
