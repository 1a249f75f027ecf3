//! Losses, each computed together with its gradient.

use super::{Flow, Io, Op, Result, Value, invalid};
use crate::graph::TensorType;
use crate::tensor::ElementType;

/// How far an output is from its labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Softmax cross-entropy over the last axis, which holds logits. Labels are class indices,
    /// or probabilities of the output's shape.
    CrossEntropy,
    /// The squared difference from labels of the output's shape.
    SquaredError,
}

/// How a loss's terms are combined: one per row for cross-entropy, one per element otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean.
    #[default]
    Mean,
    /// Their sum.
    Sum,
}

/// The loss over one of `parts` equal parts of the batch and, in training, its gradient.
pub(crate) fn add_loss(
    flow: &mut Flow,
    (loss, reduction): (Loss, Reduction),
    [output, labels]: [Value; 2],
    parts: usize,
) -> Result<(Value, Option<Value>)> {
    let (ty, labels_ty) = (flow.ty(output).clone(), flow.ty(labels));
    if ty.element() != ElementType::F32 || ty.elements() == 0 {
        return Err(invalid!("a loss needs f32 values, not {ty}"));
    }
    let (classes, rows) = ty
        .dims()
        .split_last()
        .map_or((1, &[][..]), |(&n, rows)| (n, rows));
    let dense = labels_ty.element() == ElementType::F32;
    let kind = match loss {
        Loss::SquaredError if dense && squeezed(labels_ty.dims()).eq(squeezed(ty.dims())) => {
            Kind::Squares
        }
        Loss::CrossEntropy if dense && *labels_ty == ty => Kind::Probabilities,
        Loss::CrossEntropy if !dense && squeezed(labels_ty.dims()).eq(squeezed(rows)) => {
            Kind::Indices
        }
        Loss::SquaredError => return Err(invalid!("labels are {labels_ty}, but must be {ty}")),
        Loss::CrossEntropy => {
            return Err(invalid!(
                "labels are {labels_ty}, but must be class indices {rows:?} or probabilities {ty}"
            ));
        }
    };
    let terms = ty.elements() / if kind == Kind::Squares { 1 } else { classes };
    let weight = match reduction {
        Reduction::Mean => 1.0 / (terms * parts) as f64,
        Reduction::Sum => 1.0,
    };
    let mut types = vec![TensorType::new(ElementType::F32, &[])?];
    types.extend(flow.training.then_some(ty));
    let op = LossOp {
        kind,
        classes,
        weight,
    };
    let results = flow.add_many(op, &[output, labels], &types)?;
    Ok((flow.batch_total(results[0]), results.get(1).copied()))
}

/// Labels of shape `[n]` and `[n, 1]` mean the same.
fn squeezed(dims: &[usize]) -> impl Iterator<Item = &usize> {
    dims.iter().filter(|&&dim| dim != 1)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Indices,
    Probabilities,
    Squares,
}

#[derive(Debug)]
struct LossOp {
    kind: Kind,
    classes: usize,
    weight: f64,
}

impl Op for LossOp {
    fn name(&self) -> &str {
        "Loss"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let gradient = match io.outputs.len() {
            1 => &mut [],
            _ => io.output::<f32>(1)?,
        };
        let mut gradient_rows = gradient.chunks_exact_mut(self.classes);
        let mut total = 0.0;
        for (row, values) in io.input::<f32>(0)?.chunks_exact(self.classes).enumerate() {
            let gradient = gradient_rows.next().unwrap_or_default();
            let dense = || Ok::<_, super::Fault>(&io.input::<f32>(1)?[row * self.classes..]);
            total += match self.kind {
                Kind::Squares => self.squares(values, dense()?, gradient),
                Kind::Probabilities => {
                    let labels = dense()?;
                    self.cross_entropy(values, |class| labels[class], gradient)
                }
                Kind::Indices => {
                    let label = io.input::<i64>(1)?[row];
                    if !(0..self.classes as i64).contains(&label) {
                        let last = self.classes - 1;
                        return Err(invalid!("label {label} is not a class from 0 to {last}"));
                    }
                    self.cross_entropy(values, |class| f32::from(class as i64 == label), gradient)
                }
            };
        }
        io.output::<f32>(0)?[0] = (total * self.weight) as f32;
        Ok(())
    }
}

impl LossOp {
    fn squares(&self, values: &[f32], labels: &[f32], gradient: &mut [f32]) -> f64 {
        let errors = values.iter().zip(labels).map(|(y, t)| f64::from(y - t));
        for (slope, error) in gradient.iter_mut().zip(errors.clone()) {
            *slope = (2.0 * self.weight * error) as f32;
        }
        errors.map(|error| error * error).sum()
    }

    fn cross_entropy(
        &self,
        logits: &[f32],
        label: impl Fn(usize) -> f32,
        gradient: &mut [f32],
    ) -> f64 {
        let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let exp = |logit: f32| f64::from((logit - largest).exp());
        let sum: f64 = logits.iter().copied().map(exp).sum();
        let (mut loss, mut mass) = (0.0, 0.0);
        for (class, &logit) in logits.iter().enumerate() {
            // A masked class has an infinite logit and must add nothing.
            let share = f64::from(label(class));
            if share != 0.0 {
                loss += share * (sum.ln() - f64::from(logit - largest));
                mass += share;
            }
        }
        for (class, (slope, &logit)) in gradient.iter_mut().zip(logits).enumerate() {
            *slope = (self.weight * (mass * exp(logit) / sum - f64::from(label(class)))) as f32;
        }
        loss
    }
}
