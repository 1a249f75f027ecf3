//! Losses, each computed together with its gradient.

use std::any::Any;

use super::cast::Wide;
use super::elementwise::{Function, Unary};
use super::movement::{Transpose, transpose};
use super::softmax::Softmax;
use super::view::reshape;
use super::walk::Around;
use super::{Flow, Io, Op, Result, Value, invalid};
use crate::graph::{Dims, TensorType};
use crate::tensor::ElementType;

/// The class index of a position that has no label, as in PyTorch.
const IGNORED: i64 = -100;
/// How far from 1 probabilities may sum: enough for labels rounded to `bf16`.
const MASS_TOLERANCE: f64 = 0.01;
pub(crate) const ONE_CLASS: &str = "cross-entropy over one class is always 0; \
    use binary cross-entropy (--loss binary-cross-entropy)";

/// How far an output is from its labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Softmax cross-entropy over the class axis, which holds logits or comes from a `Softmax` or
    /// `LogSoftmax`. Labels are class indices, where -100 is ignored, or probabilities of the
    /// output's shape.
    CrossEntropy,
    /// The squared difference from labels of the output's shape.
    SquaredError,
    /// Cross-entropy of each element alone, which is a logit or comes from a `Sigmoid`. Labels are
    /// from 0 to 1, in the output's shape.
    BinaryCrossEntropy,
}

/// How a loss's terms are combined: one per label that is not ignored for cross-entropy, one per
/// element otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, or 0 if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
}

/// The shape of labels that state none: the output's, less the class axis for class indices.
pub(crate) fn label_dims(class_axis: Option<usize>, held: ElementType, output: &[usize]) -> Dims {
    let mut dims = Dims::from(output);
    if let Some(axis) = class_axis.filter(|_| !held.is_float()) {
        dims.remove(axis);
    }
    dims
}

/// Labels of shape `[n]` and `[n, 1]` mean the same.
pub(crate) fn same_but_for_ones(a: &[usize], b: &[usize]) -> bool {
    let longer = |dim: &&usize| **dim != 1;
    a.iter().filter(longer).eq(b.iter().filter(longer))
}

/// The step that turns a model's logits into probabilities.
pub(crate) struct Activation {
    pub(crate) name: &'static str,
    /// Its input, in the shape of the model's output.
    pub(crate) logits: Value,
    /// The output's axis that a softmax runs over.
    pub(crate) axis: Option<usize>,
}

/// The softmax or sigmoid that `output` comes from, with nothing but changes of shape after it.
pub(crate) fn final_activation(flow: &mut Flow, output: Value) -> Result<Option<Activation>> {
    let (producers, mut after, mut value) = (flow.producers(), Vec::new(), output);
    let mut is_logarithm = false;
    let (name, mut rows, mut logits) = loop {
        let Some(step) = producers[value.index()].map(|step| &flow.steps[step]) else {
            return Ok(None);
        };
        let (op, Some(&input)) = (&*step.op as &dyn Any, step.inputs.first()) else {
            return Ok(None);
        };
        let function = op.downcast_ref::<Unary>().map(|unary| unary.function);
        if let Some(softmax) = op.downcast_ref::<Softmax>() {
            let name = if softmax.logarithm {
                "LogSoftmax"
            } else {
                "Softmax"
            };
            break (name, Some((softmax.length, 1)), input);
        } else if function == Some(Function::Sigmoid) && !is_logarithm {
            break ("Sigmoid", None, input);
        } else if function == Some(Function::Log) && !is_logarithm {
            is_logarithm = true;
        } else if let Some(transpose) = op.downcast_ref::<Transpose>() {
            after.push((Some(transpose.order.clone()), flow.dims(value)));
        } else if step.op.view_offset().is_some()
            && flow.ty(input).bytes() == flow.ty(value).bytes()
        {
            after.push((None, flow.dims(value)));
        } else {
            return Ok(None);
        }
        value = input;
    };
    // A softmax's rows keep their length and stride through a reshape.
    let axis_of = |dims: &[usize], rows: (usize, usize)| {
        let around = |axis| Around::axis(dims, axis);
        let axis = (0..dims.len()).rfind(|&axis| (around(axis).length, around(axis).inner) == rows);
        axis.ok_or_else(|| invalid!("its {name} does not run over one axis of {dims:?}"))
    };
    for (order, dims) in after.into_iter().rev() {
        let Some(order) = order else {
            logits = reshape(flow, logits, &dims)?;
            continue;
        };
        if let Some(rows) = &mut rows {
            let from = axis_of(&flow.dims(logits), *rows)?;
            let to = order.iter().position(|&axis| axis == from).unwrap_or(from);
            rows.1 = Around::axis(&dims, to).inner;
        }
        logits = transpose(flow, logits, &order)?;
    }
    let axis = rows
        .map(|rows| axis_of(&flow.dims(logits), rows))
        .transpose()?;
    Ok(Some(Activation { name, logits, axis }))
}

/// What a loss compares, for one of `parts` equal parts of the batch.
pub(crate) struct Terms {
    pub(crate) scores: Value,
    pub(crate) labels: Value,
    /// The labels of every part, as the caller holds them.
    pub(crate) all_labels: Value,
    pub(crate) class_axis: Option<usize>,
    pub(crate) parts: usize,
}

/// The loss and, in training, its gradient.
pub(crate) fn add_loss(
    flow: &mut Flow,
    loss: Loss,
    reduction: Reduction,
    terms: Terms,
) -> Result<(Value, Option<Value>)> {
    let (ty, labels) = (flow.ty(terms.scores).clone(), flow.ty(terms.labels));
    if ty.element() != ElementType::F32 || ty.elements() == 0 {
        return Err(invalid!("a loss needs f32 values, not {ty}"));
    }
    let dense = labels.element() == ElementType::F32;
    let rows = label_dims(terms.class_axis, ElementType::I64, ty.dims());
    let (kind, around) = match terms.class_axis {
        None if !same_but_for_ones(labels.dims(), ty.dims()) => {
            return Err(invalid!("labels are {labels}, but must be {ty}"));
        }
        None if loss == Loss::SquaredError => (Kind::Squares, Around::axes(ty.dims(), 0..0)),
        None => (Kind::Binary, Around::axes(ty.dims(), 0..0)),
        Some(axis) => {
            let kind = match dense {
                _ if ty.dims()[axis] == 1 => return Err(invalid!("{ONE_CLASS}")),
                true if *labels == ty => Kind::Probabilities { axis },
                false if same_but_for_ones(labels.dims(), &rows) => {
                    Kind::Indices(flow.element(terms.all_labels))
                }
                _ => {
                    let binary = if ty.dims().len() == 1 {
                        "; for one logit a sample, use binary cross-entropy (--loss binary-cross-entropy)"
                    } else {
                        ""
                    };
                    return Err(invalid!(
                        "labels are {labels}, but must be class indices {rows:?} or probabilities {ty}{binary}"
                    ));
                }
            };
            (kind, Around::axis(ty.dims(), axis))
        }
    };
    let mut types = vec![TensorType::new(ElementType::F32, &[])?];
    types.extend(flow.training.then_some(ty));
    let op = LossOp {
        kind,
        around,
        reduction,
        parts: terms.parts,
    };
    let results = flow.add_many(op, &[terms.scores, terms.labels, terms.all_labels], &types)?;
    Ok((flow.batch_total(results[0]), results.get(1).copied()))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// With the type that the caller holds them in.
    Indices(ElementType),
    Probabilities {
        axis: usize,
    },
    Squares,
    Binary,
}

#[derive(Debug)]
struct LossOp {
    kind: Kind,
    /// Each line is one term.
    around: Around,
    reduction: Reduction,
    parts: usize,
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
        let (scores, weight) = (io.input::<f32>(0)?, self.weight(io.inputs[2]));
        let mut slope = |at: usize, slope: f64| {
            if let Some(target) = gradient.get_mut(at) {
                *target = (weight * slope) as f32;
            }
        };
        let mut total = 0.0;
        for term in 0..self.around.outer * self.around.inner {
            let first = self.around.index(term, 0);
            let line = (0..self.around.length).map(|class| first + class * self.around.inner);
            total += match self.kind {
                Kind::Squares => {
                    let error = f64::from(scores[term] - io.input::<f32>(1)?[term]);
                    slope(term, 2.0 * error);
                    error * error
                }
                Kind::Binary => {
                    let (z, label) = (f64::from(scores[term]), io.input::<f32>(1)?[term]);
                    if !(0.0..=1.0).contains(&label) {
                        return Err(invalid!("label {label} is not from 0 to 1"));
                    }
                    slope(term, 1.0 / (1.0 + (-z).exp()) - f64::from(label));
                    z.max(0.0) - z * f64::from(label) + (-z.abs()).exp().ln_1p()
                }
                Kind::Probabilities { axis } => {
                    let labels = io.input::<f32>(1)?;
                    check_probabilities(line.clone().map(|at| labels[at]), axis)?;
                    cross_entropy(scores, line, |at| labels[at], &mut slope)
                }
                Kind::Indices(_) => match io.input::<i64>(1)?[term] {
                    IGNORED => {
                        line.for_each(|at| slope(at, 0.0));
                        0.0
                    }
                    label if (0..self.around.length as i64).contains(&label) => {
                        let right = first + label as usize * self.around.inner;
                        cross_entropy(scores, line, |at| f32::from(at == right), &mut slope)
                    }
                    label => {
                        let last = self.around.length - 1;
                        return Err(invalid!("label {label} is not a class from 0 to {last}"));
                    }
                },
            };
        }
        io.output::<f32>(0)?[0] = (total * weight) as f32;
        Ok(())
    }
}

impl LossOp {
    /// Each term's share of the loss over the whole batch.
    fn weight(&self, all_labels: &[u8]) -> f64 {
        let terms = self.around.outer * self.around.inner * self.parts;
        let counted = match (self.reduction, self.kind) {
            (Reduction::Sum, _) => 1,
            (_, Kind::Indices(held)) => (0..terms)
                .filter(|&at| i64::at(held, all_labels, at) != IGNORED)
                .count(),
            _ => terms,
        };
        1.0 / counted.max(1) as f64
    }
}

fn check_probabilities(mut shares: impl Iterator<Item = f32> + Clone, axis: usize) -> Result<()> {
    let mass: f64 = shares.clone().map(f64::from).sum();
    if let Some(share) = shares.find(|&share| share < 0.0 || share.is_nan()) {
        return Err(invalid!("label {share} is not a probability"));
    }
    if (mass - 1.0).abs() > MASS_TOLERANCE {
        return Err(invalid!(
            "labels sum to {mass} along class axis {axis}, not to 1; state another axis \
             (--class-axis), or for several labels a sample use binary cross-entropy"
        ));
    }
    Ok(())
}

/// Of the logits at the positions `line`.
fn cross_entropy(
    logits: &[f32],
    line: impl Iterator<Item = usize> + Clone,
    label: impl Fn(usize) -> f32,
    slope: &mut impl FnMut(usize, f64),
) -> f64 {
    let largest = line
        .clone()
        .map(|at| logits[at])
        .fold(f32::NEG_INFINITY, f32::max);
    let exp = |at: usize| f64::from((logits[at] - largest).exp());
    let sum: f64 = line.clone().map(exp).sum();
    let (mut loss, mut mass) = (0.0, 0.0);
    // A masked class has an infinite logit and must add nothing.
    for at in line.clone().filter(|&at| label(at) != 0.0) {
        loss += f64::from(label(at)) * (sum.ln() - f64::from(logits[at] - largest));
        mass += f64::from(label(at));
    }
    line.for_each(|at| slope(at, mass * exp(at) / sum - f64::from(label(at))));
    loss
}
