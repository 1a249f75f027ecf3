//! How gradients change weights.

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
    pub(crate) method: Method,
    pub(crate) learning_rate: f32,
    pub(crate) momentum: f64,
    pub(crate) square_momentum: f64,
    pub(crate) epsilon: f32,
    pub(crate) weight_decay: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Sgd,
    Adam,
    AdamW,
}

impl Optimizer {
    /// Stochastic gradient descent, with no momentum or decay unless they are set.
    pub fn sgd(learning_rate: f32) -> Self {
        Self {
            method: Method::Sgd,
            momentum: 0.0,
            ..Self::adam(learning_rate)
        }
    }

    /// Adam, with betas 0.9 and 0.999 and an epsilon of 1e-8.
    pub fn adam(learning_rate: f32) -> Self {
        Self {
            method: Method::Adam,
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
            method: Method::AdamW,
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
        match self.method {
            Method::Sgd => "sgd",
            Method::Adam => "adam",
            Method::AdamW => "adamw",
        }
    }

    /// How many tensors of a weight's size are kept for it between steps.
    pub(crate) fn moments(&self) -> usize {
        match self.method {
            Method::Sgd => usize::from(self.momentum != 0.0),
            Method::Adam | Method::AdamW => 2,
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
