//! Losses, each computed together with its gradient.

use super::Checked;
use super::walk::Around;

/// The class index of a position that has no label, as in PyTorch.
pub(crate) const IGNORED: i64 = -100;
/// How far from 1 probabilities may sum: enough for labels rounded to `bf16`.
const MASS_TOLERANCE: f64 = 0.01;

/// What scores are compared with, and so by which loss.
#[derive(Clone, Copy)]
pub(crate) enum Labels<'a> {
    Classes(&'a [i64]),
    /// With the number of the class axis, for messages.
    Probabilities(&'a [f32], usize),
    Targets(&'a [f32]),
    Binary(&'a [f32]),
}

/// The sum of the terms, each a line of `around`, times `weight`.
pub(crate) fn loss(
    around: Around,
    weight: f64,
    scores: &[f32],
    labels: Labels<'_>,
    mut gradient: Option<&mut [f32]>,
) -> Checked<f32> {
    let mut slope = |at: usize, slope: f64| {
        if let Some(gradient) = &mut gradient {
            gradient[at] = (weight * slope) as f32;
        }
    };
    let mut total = 0.0;
    for term in 0..around.outer * around.inner {
        let first = around.index(term, 0);
        let line = (0..around.length).map(|class| first + class * around.inner);
        total += match labels {
            Labels::Targets(targets) => {
                let error = f64::from(scores[term] - targets[term]);
                slope(term, 2.0 * error);
                error * error
            }
            Labels::Binary(labels) => {
                let (z, label) = (f64::from(scores[term]), labels[term]);
                if !(0.0..=1.0).contains(&label) {
                    return Err(format!("label {label} is not from 0 to 1"));
                }
                slope(term, 1.0 / (1.0 + (-z).exp()) - f64::from(label));
                z.max(0.0) - z * f64::from(label) + (-z.abs()).exp().ln_1p()
            }
            Labels::Probabilities(labels, axis) => {
                check_probabilities(line.clone().map(|at| labels[at]), axis)?;
                cross_entropy(scores, line, |at| labels[at], &mut slope)
            }
            Labels::Classes(labels) => match labels[term] {
                IGNORED => {
                    line.for_each(|at| slope(at, 0.0));
                    0.0
                }
                label if (0..around.length as i64).contains(&label) => {
                    let right = first + label as usize * around.inner;
                    cross_entropy(scores, line, |at| f32::from(at == right), &mut slope)
                }
                label => {
                    return Err(format!(
                        "label {label} is not a class from 0 to {}",
                        around.length - 1
                    ));
                }
            },
        };
    }
    Ok((total * weight) as f32)
}

fn check_probabilities(mut shares: impl Iterator<Item = f32> + Clone, axis: usize) -> Checked {
    let mass: f64 = shares.clone().map(f64::from).sum();
    if let Some(share) = shares.find(|&share| share < 0.0 || share.is_nan()) {
        return Err(format!("label {share} is not a probability"));
    }
    if (mass - 1.0).abs() > MASS_TOLERANCE {
        return Err(format!(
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
