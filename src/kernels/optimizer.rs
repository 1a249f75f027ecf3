//! Changing weights by their gradients.

use super::threads::Target;
use crate::formula::{Method, Optimizer};

/// One step of an optimiser.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub optimizer: Optimizer,
    pub rate: f32,
    /// The steps before this one.
    pub step: u64,
    /// What clipping multiplies the gradients by.
    pub clip: f32,
}

impl Update {
    /// There are as many `moments` as the optimiser keeps.
    pub(crate) fn apply(
        self,
        target: Target,
        gradients: &[f32],
        weights: &mut [f32],
        moments: &mut [&mut [f32]],
    ) {
        let Self {
            optimizer,
            rate,
            clip,
            ..
        } = self;
        let (penalty, shrink) = match optimizer.method {
            Method::AdamW => (0.0, 1.0 - rate * optimizer.weight_decay),
            Method::Sgd | Method::Adam => (optimizer.weight_decay, 1.0),
        };
        let slope = move |weight: f32, gradient: f32| clip * gradient + penalty * weight;
        let piece = target.piece(weights.len(), 16, 1 + moments.len());
        let pieces = weights.chunks_mut(piece).zip(gradients.chunks(piece));
        match moments {
            [] => target.each(pieces, |(weights, gradients)| {
                for (w, &g) in weights.iter_mut().zip(gradients) {
                    *w -= rate * slope(*w, g);
                }
            }),
            [velocities] => target.each(
                pieces.zip(velocities.chunks_mut(piece)),
                |((weights, gradients), velocities)| {
                    let momentum = optimizer.momentum as f32;
                    for ((w, &g), v) in weights.iter_mut().zip(gradients).zip(velocities) {
                        *v = momentum * *v + slope(*w, g);
                        *w -= rate * *v;
                    }
                },
            ),
            [means, squares, ..] => {
                let correction = |beta: f64| 1.0 - beta.powf(self.step as f64 + 1.0);
                let stride = (f64::from(rate) / correction(optimizer.momentum)) as f32;
                let root_scale = correction(optimizer.square_momentum).sqrt().recip() as f32;
                let mean_share = (1.0 - optimizer.momentum) as f32;
                let square_share = (1.0 - optimizer.square_momentum) as f32;
                let pieces = pieces
                    .zip(means.chunks_mut(piece))
                    .zip(squares.chunks_mut(piece));
                target.each(pieces, move |(((weights, gradients), means), squares)| {
                    for (((w, &g), m), v) in
                        weights.iter_mut().zip(gradients).zip(means).zip(squares)
                    {
                        let g = slope(*w, g);
                        *m += mean_share * (g - *m);
                        *v += square_share * (g * g - *v);
                        *w =
                            shrink * *w - stride * *m / (v.sqrt() * root_scale + optimizer.epsilon);
                    }
                });
            }
        }
    }
}

pub(crate) fn sum_of_squares(values: &[f32]) -> f64 {
    let mut lanes = [0.0f64; 8];
    for chunk in values.chunks(lanes.len()) {
        for (lane, &x) in lanes.iter_mut().zip(chunk) {
            *lane += f64::from(x) * f64::from(x);
        }
    }
    lanes.iter().sum()
}
