//! Reducing one group of adjacent axes.

use std::ops::Range;

use smallvec::smallvec;

use crate::ops::cast::{Wide, cast};
use crate::ops::elementwise::{Rule, combine, divide, multiply, scaled, where_true};
use crate::ops::movement::broadcast;
use crate::ops::sweep::{BLOCK, dot, map, spread_by_cost, total, vectorized, zip};
use crate::ops::walk::Around;
use crate::ops::{Backward, Flow, Gradients, Io, Op, Result};
use crate::tensor::ElementType::{self, Bool, F32};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Sum,
    Mean,
    /// The sum of two inputs' products, for gradients.
    Dot,
    Max,
    Min,
    Product,
}

#[derive(Debug)]
pub(crate) struct Reduce {
    pub(crate) kind: Kind,
    pub(super) element: ElementType,
    pub(crate) axes: Range<usize>,
    pub(super) around: Around,
}

fn larger(a: f32, b: f32) -> f32 {
    if (a > b) | a.is_nan() { a } else { b }
}

fn smaller(a: f32, b: f32) -> f32 {
    if (a < b) | a.is_nan() { a } else { b }
}

impl Reduce {
    /// The result for no elements.
    fn identity(&self) -> f32 {
        match self.kind {
            Kind::Max => f32::NEG_INFINITY,
            Kind::Min => f32::INFINITY,
            Kind::Product => 1.0,
            _ => 0.0,
        }
    }

    fn of_row(&self, a: &[f32], b: &[f32]) -> f32 {
        match self.kind {
            Kind::Sum | Kind::Mean => total(a),
            Kind::Dot => dot(a, b, [0.0; 2]),
            Kind::Max => a.iter().copied().fold(self.identity(), larger),
            Kind::Min => a.iter().copied().fold(self.identity(), smaller),
            Kind::Product => a.iter().product(),
        }
    }

    fn absorb(&self, results: &mut [f32], a: &[f32], b: &[f32]) {
        match self.kind {
            Kind::Sum | Kind::Mean => zip(results, &[], a, |sum, a| sum + a),
            Kind::Max => zip(results, &[], a, larger),
            Kind::Min => zip(results, &[], a, smaller),
            Kind::Product => zip(results, &[], a, |product, a| product * a),
            Kind::Dot => vectorized(
                #[inline(always)]
                || {
                    for ((sum, a), b) in results.iter_mut().zip(a).zip(b) {
                        *sum += a * b;
                    }
                },
            ),
        }
    }

    /// Reduces up to [`BLOCK`] neighbouring columns, from `start` in each input.
    fn of_columns(&self, results: &mut [f32], start: usize, a: &[f32], b: &[f32]) {
        /// The rows that are summed apart from the rest, so that long sums stay accurate.
        const BAND: usize = 256;
        let (Around { length, inner, .. }, width) = (self.around, results.len());
        let absorb = |results: &mut [f32], rows: Range<usize>| {
            results.fill(self.identity());
            for at in rows.map(|row| start + row * inner) {
                self.absorb(results, &a[at..][..width], &b[at..][..width]);
            }
        };
        if length <= BAND || !matches!(self.kind, Kind::Sum | Kind::Mean | Kind::Dot) {
            return absorb(results, 0..length);
        }
        let band = &mut [0.0; BLOCK][..width];
        results.fill(0.0);
        for first in (0..length).step_by(BAND) {
            absorb(band, first..length.min(first + BAND));
            zip(results, &[], band, |sum, band| sum + band);
        }
    }

    fn on_floats(&self, a: &[f32], b: &[f32], output: &mut [f32]) {
        let Around { length, inner, .. } = self.around;
        let unit = if inner == 1 { 1 } else { 64 };
        spread_by_cost(output, unit, length, &|first, output| {
            let mut done = 0;
            while done < output.len() {
                let (lane, rest) = (first + done, &mut output[done..]);
                if inner == 1 {
                    let row = lane * length..(lane + 1) * length;
                    rest[0] = self.of_row(&a[row.clone()], &b[row]);
                    done += 1;
                } else {
                    let width = (inner - lane % inner).min(rest.len()).min(BLOCK);
                    self.of_columns(&mut rest[..width], self.around.index(lane, 0), a, b);
                    done += width;
                }
            }
            if self.kind == Kind::Mean {
                map(output, &[], move |sum| sum / length as f32);
            }
        });
    }

    fn on_integers(&self, input: &[u8], output: &mut [u8]) {
        // Stored as a float, the identity saturates to the type's own bound.
        let (element, identity) = match (self.element, self.kind) {
            (Bool, Kind::Max) => (Bool, 0.0),
            (element, _) => (element, self.identity().into()),
        };
        for lane in 0..self.around.outer * self.around.inner {
            let line = (0..self.around.length).map(|at| self.around.index(lane, at));
            let line = line.map(|index| i64::at(element, input, index));
            let result = line.reduce(match self.kind {
                Kind::Max => i64::max,
                Kind::Min => i64::min,
                Kind::Product => i64::wrapping_mul,
                _ => i64::wrapping_add,
            });
            match result {
                Some(result) => i64::write(element, output, lane, &[result]),
                None => f64::write(element, output, lane, &[identity]),
            }
        }
    }
}

impl Op for Reduce {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Sum => "ReduceSum",
            Kind::Mean => "ReduceMean",
            Kind::Dot => "ReduceDot",
            Kind::Max => "ReduceMax",
            Kind::Min => "ReduceMin",
            Kind::Product => "ReduceProd",
        }
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        if self.element == F32 {
            self.on_floats(io.input(0)?, io.input(io.inputs.len() - 1)?, io.output(0)?);
        } else {
            self.on_integers(io.input(0)?, io.output(0)?);
        }
        Ok(())
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (!self.axes.contains(&axis)).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (x, seed) = (at.inputs[0], at.seed()?);
        let dims = flow.dims(x);
        let gradient = match self.kind {
            Kind::Sum => broadcast(flow, seed, &dims)?,
            Kind::Mean => {
                let share = scaled(flow, seed, 1.0 / self.around.length as f32)?;
                broadcast(flow, share, &dims)?
            }
            Kind::Dot => {
                let others = at.inputs.iter().rev();
                return others
                    .map(|&other| multiply(flow, seed, other).map(Some))
                    .collect();
            }
            Kind::Max | Kind::Min => {
                // Equal extremes share the seed evenly.
                let chosen = combine(flow, Rule::Equal, x, at.outputs[0])?;
                let ones = cast(flow, chosen, F32)?;
                let ties = super::sum_to(flow, ones, &flow.dims(seed))?;
                flow.keep_for_backward(chosen);
                let share = divide(flow, seed, ties)?;
                where_true(flow, chosen, share)?
            }
            Kind::Product => {
                let others = flow.add(ProductOfOthers(self.around), &[x], F32, &dims)?;
                multiply(flow, others, seed)?
            }
        };
        Ok(smallvec![Some(gradient)])
    }
}

/// The product of the other elements of each line. It never divides, since some may be zero.
#[derive(Debug)]
struct ProductOfOthers(Around);

impl Op for ProductOfOthers {
    fn name(&self) -> &str {
        "ReduceProdGradient"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (input, output) = (io.input::<f32>(0)?, io.output::<f32>(0)?);
        for lane in 0..self.0.outer * self.0.inner {
            let line = (0..self.0.length).map(|at| self.0.index(lane, at));
            let (mut before, mut after) = (1.0, 1.0);
            for index in line.clone() {
                output[index] = before;
                before *= input[index];
            }
            for index in line.rev() {
                output[index] *= after;
                after *= input[index];
            }
        }
        Ok(())
    }
}
