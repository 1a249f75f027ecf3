//! The steps that change weights.

use rayon::prelude::*;

use super::{Io, Op, Result};

/// Elements per parallel task.
const CHUNK: usize = 1 << 15;

/// How gradients change weights. Formulas and defaults are PyTorch's.
///
/// ```
/// use tenpool::exec::Optimizer;
///
/// let sgd = Optimizer::sgd(0.05).momentum(0.9);
/// let adamw = Optimizer::adamw(1e-3).weight_decay(0.1);
/// assert_ne!(sgd, adamw);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Optimizer {
    rule: Rule,
    pub(crate) learning_rate: f32,
    momentum: f64,
    square_momentum: f64,
    epsilon: f32,
    weight_decay: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Sgd,
    Adam,
    AdamW,
}

impl Optimizer {
    /// Stochastic gradient descent, with no momentum or decay unless they are set.
    pub fn sgd(learning_rate: f32) -> Self {
        Self {
            rule: Rule::Sgd,
            momentum: 0.0,
            ..Self::adam(learning_rate)
        }
    }

    /// Adam, with betas 0.9 and 0.999 and an epsilon of 1e-8.
    pub fn adam(learning_rate: f32) -> Self {
        Self {
            rule: Rule::Adam,
            learning_rate,
            momentum: 0.9,
            square_momentum: 0.999,
            epsilon: 1e-8,
            weight_decay: 0.0,
        }
    }

    /// Adam with decoupled weight decay, 0.01 unless it is set.
    pub fn adamw(learning_rate: f32) -> Self {
        Self {
            rule: Rule::AdamW,
            weight_decay: 0.01,
            ..Self::adam(learning_rate)
        }
    }

    /// SGD's momentum, or Adam's first beta.
    pub fn momentum(mut self, momentum: f32) -> Self {
        self.momentum = momentum.into();
        self
    }

    /// Adam's second beta.
    pub fn square_momentum(mut self, beta: f32) -> Self {
        self.square_momentum = beta.into();
        self
    }

    /// What Adam adds to its denominator.
    pub fn epsilon(mut self, epsilon: f32) -> Self {
        self.epsilon = epsilon;
        self
    }

    /// An L2 penalty for SGD and Adam; decoupled decay for AdamW.
    pub fn weight_decay(mut self, decay: f32) -> Self {
        self.weight_decay = decay;
        self
    }

    /// `sgd`, `adam` or `adamw`.
    pub(crate) fn name(&self) -> &'static str {
        match self.rule {
            Rule::Sgd => "sgd",
            Rule::Adam => "adam",
            Rule::AdamW => "adamw",
        }
    }

    /// How many tensors of a weight's size are kept for it between steps.
    pub(crate) fn moments(&self) -> usize {
        match self.rule {
            Rule::Sgd => usize::from(self.momentum != 0.0),
            Rule::Adam | Rule::AdamW => 2,
        }
    }

    /// What is out of range, if anything.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        let amounts = [self.learning_rate, self.epsilon, self.weight_decay];
        let momenta = [self.momentum, self.square_momentum];
        if !amounts.iter().all(|x| (0.0..f32::INFINITY).contains(x)) {
            Some("the learning rate, epsilon and weight decay must be finite and not negative")
        } else if !momenta.iter().all(|x| (0.0..1.0).contains(x)) {
            Some("momentum must be at least 0 and below 1")
        } else {
            None
        }
    }
}

/// Reads a gradient and perhaps a clipping factor; updates a weight, then its moments.
#[derive(Debug)]
pub(crate) struct Update(pub(crate) Optimizer);

impl Op for Update {
    fn name(&self) -> &str {
        "Update"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let Self(optimizer) = *self;
        let rate = io.round.learning_rate;
        let clip = match io.inputs.len() {
            1 => 1.0,
            _ => io.input::<f32>(1)?[0],
        };
        let (penalty, shrink) = match optimizer.rule {
            Rule::AdamW => (0.0, 1.0 - rate * optimizer.weight_decay),
            Rule::Sgd | Rule::Adam => (optimizer.weight_decay, 1.0),
        };
        let slope = move |weight: f32, gradient: f32| clip * gradient + penalty * weight;
        let weights = io.output::<f32>(0)?.par_chunks_mut(CHUNK);
        let chunks = weights.zip(io.input::<f32>(0)?.par_chunks(CHUNK));
        if optimizer.moments() == 0 {
            chunks.for_each(|(weights, gradients)| {
                for (w, &g) in weights.iter_mut().zip(gradients) {
                    *w -= rate * slope(*w, g);
                }
            });
            return Ok(());
        }

        let momentum = optimizer.momentum as f32;
        let chunks = chunks.zip(io.output::<f32>(1)?.par_chunks_mut(CHUNK));
        if optimizer.moments() == 1 {
            chunks.for_each(|((weights, gradients), velocities)| {
                for ((w, &g), v) in weights.iter_mut().zip(gradients).zip(velocities) {
                    *v = momentum * *v + slope(*w, g);
                    *w -= rate * *v;
                }
            });
            return Ok(());
        }

        let correction = |beta: f64| 1.0 - beta.powf(io.round.step as f64 + 1.0);
        let stride = (f64::from(rate) / correction(optimizer.momentum)) as f32;
        let root_scale = correction(optimizer.square_momentum).sqrt().recip() as f32;
        let mean_share = (1.0 - optimizer.momentum) as f32;
        let square_share = (1.0 - optimizer.square_momentum) as f32;
        let chunks = chunks.zip(io.output::<f32>(2)?.par_chunks_mut(CHUNK));
        chunks.for_each(|(((weights, gradients), means), squares)| {
            for (((w, &g), m), v) in weights.iter_mut().zip(gradients).zip(means).zip(squares) {
                let g = slope(*w, g);
                *m += mean_share * (g - *m);
                *v += square_share * (g * g - *v);
                *w = shrink * *w - stride * *m / (v.sqrt() * root_scale + optimizer.epsilon);
            }
        });
        Ok(())
    }
}

/// Adds a gradient's sum of squares to an `f64` total.
#[derive(Debug)]
pub(crate) struct AddSquares;

impl Op for AddSquares {
    fn name(&self) -> &str {
        "AddSquares"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let mut lanes = [0.0f64; 8];
        for chunk in io.input::<f32>(1)?.chunks(lanes.len()) {
            for (lane, &x) in lanes.iter_mut().zip(chunk) {
                *lane += f64::from(x) * f64::from(x);
            }
        }
        io.output::<f64>(0)?[0] = io.input::<f64>(0)?[0] + lanes.iter().sum::<f64>();
        Ok(())
    }
}

/// From the gradients' sum of squares, the factor that brings their norm down to this limit.
#[derive(Debug)]
pub(crate) struct ClipFactor(pub(crate) f32);

impl Op for ClipFactor {
    fn name(&self) -> &str {
        "ClipFactor"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let norm = io.input::<f64>(0)?[0].sqrt();
        io.output::<f32>(0)?[0] = (f64::from(self.0) / (norm + 1e-6)).min(1.0) as f32;
        Ok(())
    }
}

/// Replaces a running statistic with input 0.
#[derive(Debug)]
pub(crate) struct Assign;

impl Op for Assign {
    fn name(&self) -> &str {
        "Assign"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        io.output::<u8>(0)?.copy_from_slice(io.input(0)?);
        Ok(())
    }
}
