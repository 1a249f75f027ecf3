//! Turning pairs of features by angles that depend on their position.

use super::sweep::Input;
use super::threads::Target;
use super::vector::dispatch;
use super::walk::Walk;

pub(crate) struct Rotation<'a> {
    /// The features in a row. Those after the pairs stay as they are.
    pub length: usize,
    pub pairs: usize,
    /// Whether a pair's members are adjacent, and not half the pairs' features apart.
    pub interleaved: bool,
    /// 1, or -1 to turn back.
    pub direction: f32,
    /// Each row's place among the rows of `cosines` and `sines`.
    pub walk: Walk<1>,
    pub cosines: &'a [f32],
    pub sines: &'a [f32],
}

impl Rotation<'_> {
    pub(crate) fn apply(&self, target: Target, input: Input<'_, f32>, output: &mut [f32]) {
        let (
            &Self {
                length,
                pairs,
                direction,
                ..
            },
            [step],
        ) = (self, self.walk.steps());
        let turn = move |a: f32, b: f32, cos: f32, sin: f32| {
            [
                a * cos - b * (sin * direction),
                a * (sin * direction) + b * cos,
            ]
        };
        target.spread(output, length, 2, &|first, output| {
            input.load(output, first);
            self.walk.runs(first / length, output.len() / length, |run, [start]| {
                dispatch!(target.isa, _simd => for (index, row) in output[run.start * length..run.end * length].chunks_mut(length).enumerate() {
                    let at = (start + index as isize * step) as usize * pairs;
                    let angles = self.cosines[at..][..pairs].iter().zip(&self.sines[at..][..pairs]);
                    if self.interleaved {
                        for (pair, (&cos, &sin)) in row.as_chunks_mut::<2>().0.iter_mut().zip(angles) {
                            *pair = turn(pair[0], pair[1], cos, sin);
                        }
                    } else {
                        let (low, high) = row.split_at_mut(pairs);
                        for ((a, b), (&cos, &sin)) in low.iter_mut().zip(high).zip(angles) {
                            [*a, *b] = turn(*a, *b, cos, sin);
                        }
                    }
                });
            });
        });
    }
}
