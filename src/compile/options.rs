//! How a model is to be compiled.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::error::CompileError;
use crate::formula::{Loss, Optimizer, Reduction};
use crate::planners::{self, Auto, Effort, Planner};

/// The most threads that a model runs on.
const MAX_THREADS: usize = 1024;

/// Settings for [`CompiledModel::new`](crate::exec::CompiledModel::new).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Threads for the kernels. Default: one per core.
    pub threads: Option<usize>,
    /// The most tensor memory that one execution may need, weights and bound tensors included.
    pub budget: Option<u64>,
    /// What may be done to meet the budget. Default: everything.
    pub allow: Allow,
    /// Places the tensors. Default: [`Auto`].
    pub planner: Arc<dyn Planner>,
    /// Passed to the planner. Default: [`Effort::Fast`], since each new shape is planned afresh.
    pub planning: planners::Options,
    /// When off, steps run in the model's order and no two tensors share a byte: a reference
    /// that every other run must match bit for bit. Default: on.
    pub reuse: bool,
    /// For debugging: replays the schedule to prove that each read finds its value, and fills
    /// dead bytes with NaNs. Default: off.
    pub poison: bool,
    /// Lengths of the inputs' symbolic dimensions. One that is not given starts at 1.
    pub dims: BTreeMap<String, usize>,
    /// The lengths that symbolic dimensions may take. The model is compiled and planned once for
    /// all of them, its memory is a ceiling for each, and any other length is refused. A dimension
    /// starts at the end of its range, unless `dims` or `input_shapes` give its length.
    pub ranges: BTreeMap<String, RangeInclusive<usize>>,
    /// Whole shapes by input name, which take precedence over `dims`.
    pub input_shapes: BTreeMap<String, Vec<usize>>,
    /// Makes the model trainable. Default: inference only.
    pub training: Option<Training>,
    /// Sizes a node that cannot be run by the shapes that the model's file states for its outputs.
    /// Such a model has a plan, and refuses to run. Default: off.
    pub plan_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: None,
            budget: None,
            allow: Allow::ALL,
            planner: Arc::new(Auto),
            planning: planners::Options::default().with_effort(Effort::Fast),
            reuse: true,
            poison: false,
            dims: BTreeMap::new(),
            input_shapes: BTreeMap::new(),
            ranges: BTreeMap::new(),
            training: None,
            plan_only: false,
        }
    }
}

/// The ways of trading time for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allow {
    /// Drop activations and compute them again.
    pub recompute: bool,
    /// Move activations and optimiser state to a temporary file, and read the weights that are not
    /// trained from the model's file when they are needed.
    pub swap: bool,
    /// Run the batch in equal parts, where its samples are independent.
    pub microbatch: bool,
}

impl Allow {
    /// Every way.
    pub const ALL: Self = Self {
        recompute: true,
        swap: true,
        microbatch: true,
    };
    /// No way; switch on those that are wanted.
    pub const NONE: Self = Self {
        recompute: false,
        swap: false,
        microbatch: false,
    };
}

impl Default for Allow {
    fn default() -> Self {
        Self::ALL
    }
}

/// What a training step minimises, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Training {
    /// Outputs by index, each with its loss. Their sum is minimised.
    pub losses: Vec<(usize, Loss)>,
    /// How each loss combines its terms.
    pub reduction: Reduction,
    /// How gradients change weights.
    pub optimizer: Optimizer,
    /// Scales all gradients so that their joint L2 norm is at most this.
    pub clip_norm: Option<f32>,
    /// Names of weights to leave alone; `*` stands for any text.
    pub freeze: Vec<String>,
    /// If there are any, names of the only weights to train, written as in `freeze`.
    pub train_only: Vec<String>,
    /// The outputs' axis that cross-entropy finds its classes on, counted from the end if negative.
    /// Default: that of a final `Softmax`, or else the last or axis 1, as the labels' shape says.
    pub class_axis: Option<isize>,
}

impl Training {
    /// Minimises the mean of `loss` on output 0.
    pub fn new(loss: Loss, optimizer: Optimizer) -> Self {
        Self {
            losses: vec![(0, loss)],
            reduction: Reduction::Mean,
            optimizer,
            clip_norm: None,
            freeze: Vec::new(),
            train_only: Vec::new(),
            class_axis: None,
        }
    }

    pub(crate) fn freezes(&self, name: &str) -> bool {
        let names = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, name));
        names(&self.freeze) || !(self.train_only.is_empty() || names(&self.train_only))
    }

    fn fault(&self, model: &crate::graph::Model) -> Option<String> {
        let outputs = model.outputs().len();
        for (position, (output, _)) in self.losses.iter().enumerate() {
            if *output >= outputs {
                return Some(format!(
                    "a loss is on output {output}, but there are {outputs}"
                ));
            }
            if self.losses[..position]
                .iter()
                .any(|(other, _)| other == output)
            {
                return Some(format!("output {output} has two losses"));
            }
        }
        let patterns = self.freeze.iter().map(|pattern| ("freeze", pattern));
        for (kind, pattern) in patterns.chain(
            self.train_only
                .iter()
                .map(|pattern| ("train-only", pattern)),
        ) {
            if !model
                .weights()
                .iter()
                .any(|(name, _)| matches(pattern, name))
            {
                return Some(format!("the {kind} pattern {pattern:?} names no weight"));
            }
        }
        if self.losses.is_empty() {
            Some("training needs a loss".into())
        } else if self.class_axis.is_some()
            && self
                .losses
                .iter()
                .all(|&(_, loss)| loss != Loss::CrossEntropy)
        {
            Some("only cross-entropy has a class axis".into())
        } else if self
            .clip_norm
            .is_some_and(|norm| norm.is_nan() || norm <= 0.0)
        {
            Some("the clipping norm must be above zero".into())
        } else {
            self.optimizer.fault().map(Into::into)
        }
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, tail) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = name
        .strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(tail));
    inner.is_some_and(|inner| {
        let mut pieces = middle.split('*');
        pieces
            .try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some()
    })
}

impl Options {
    pub(crate) fn check(&self, model: &crate::graph::Model) -> Result<(), CompileError> {
        if let Some((name, range)) = self.ranges.iter().find(|(_, range)| range.is_empty()) {
            return Err(CompileError::Options(format!(
                "the range {range:?} of dimension {name:?} is empty"
            )));
        }
        let fault = match (self.threads, &self.training) {
            (Some(threads), _) if !(1..=MAX_THREADS).contains(&threads) => {
                Some(format!("threads must be from 1 to {MAX_THREADS}"))
            }
            (_, Some(training)) => training.fault(model),
            _ => None,
        };
        fault.map_or(Ok(()), |fault| Err(CompileError::Options(fault)))
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(matches("layer1.*", "layer1.0.conv"));
        assert!(matches("*.bn*.weight", "layer1.bn2.weight"));
        assert!(matches("*", ""));
        assert!(!matches("layer1", "layer1.0"));
        assert!(!matches("a*a", "a"));
        assert!(!matches("*b*a*", "ab"));
    }
}
