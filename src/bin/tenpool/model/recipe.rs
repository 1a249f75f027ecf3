//! The options that say what a training step computes.

use tenpool::exec::{Loss, Optimizer, Training};

use crate::Failure;

#[derive(Clone, Copy, clap::ValueEnum)]
enum LossArg {
    /// One class a label; the output holds logits, or ends in Softmax or LogSoftmax
    CrossEntropy,
    /// A yes or no for each element; the output holds logits, or ends in Sigmoid
    BinaryCrossEntropy,
    /// Mean squared error
    Mse,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OptimizerArg {
    Sgd,
    Adam,
    Adamw,
}

#[derive(clap::Args)]
pub struct RecipeArgs {
    /// The loss on the model's first output [default: cross-entropy]
    #[arg(long, value_enum, ignore_case = true)]
    loss: Option<LossArg>,
    /// The output's axis that holds cross-entropy's classes [default: as the labels' shape says]
    #[arg(long, value_name = "AXIS", allow_negative_numbers = true)]
    class_axis: Option<isize>,
    /// [default: sgd]
    #[arg(long, value_enum, ignore_case = true)]
    optimizer: Option<OptimizerArg>,
    /// SGD's momentum [default: 0]
    #[arg(long, value_name = "FACTOR", value_parser = non_negative)]
    momentum: Option<f32>,
    /// Weight decay [default: 0.01 for adamw, otherwise 0]
    #[arg(long, value_name = "FACTOR", value_parser = non_negative)]
    weight_decay: Option<f32>,
    /// Scale the gradients down to this joint L2 norm
    #[arg(long, value_name = "NORM", value_parser = non_negative)]
    clip_norm: Option<f32>,
    /// Leave alone the weights with this name, in which * is any text; may be repeated
    #[arg(long, value_name = "PATTERN")]
    freeze: Vec<String>,
    /// Train only the weights with this name, in which * is any text; may be repeated
    #[arg(long, value_name = "PATTERN")]
    train_only: Vec<String>,
}

pub fn non_negative(text: &str) -> Result<f32, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|number| (0.0..f32::INFINITY).contains(number));
    number.ok_or("expected a number, zero or more")
}

impl RecipeArgs {
    pub fn training(&self, rate: f32) -> Result<Training, Failure> {
        let mut optimizer = match (self.optimizer.unwrap_or(OptimizerArg::Sgd), self.momentum) {
            (OptimizerArg::Sgd, momentum) => Optimizer::sgd(rate).momentum(momentum.unwrap_or(0.0)),
            (_, Some(_)) => return Err(Failure::usage("--momentum goes with --optimizer sgd")),
            (OptimizerArg::Adam, None) => Optimizer::adam(rate),
            (OptimizerArg::Adamw, None) => Optimizer::adamw(rate),
        };
        if let Some(decay) = self.weight_decay {
            optimizer = optimizer.weight_decay(decay);
        }
        let loss = match self.loss {
            None | Some(LossArg::CrossEntropy) => Loss::CrossEntropy,
            Some(LossArg::BinaryCrossEntropy) => Loss::BinaryCrossEntropy,
            Some(LossArg::Mse) => Loss::SquaredError,
        };
        let mut training = Training::new(loss, optimizer);
        (training.clip_norm, training.class_axis) = (self.clip_norm, self.class_axis);
        training.freeze.clone_from(&self.freeze);
        training.train_only.clone_from(&self.train_only);
        Ok(training)
    }

    pub fn given(&self) -> bool {
        let numbers = self.momentum.or(self.weight_decay).or(self.clip_norm);
        numbers.is_some()
            || self.loss.is_some()
            || self.class_axis.is_some()
            || self.optimizer.is_some()
            || !self.freeze.is_empty()
            || !self.train_only.is_empty()
    }
}
