//! Indices that only count, as exporters write them for a slice or a broadcast.

use super::Builder;
use super::fold::integers_of;
use crate::formula::{Arithmetic, Rule};
use crate::ir::{Op, Shape, Size, Value};
use crate::tensor::ElementType::{I32, I64};

/// How many steps back to look.
const MAX_DEPTH: usize = 12;

/// A tensor whose element is `first` plus each of its coordinates times a step.
#[derive(Clone)]
pub(super) struct Affine {
    pub(super) first: Size,
    /// Zero along an axis of length one.
    pub(super) steps: Shape,
}

impl Affine {
    /// `self + other * factor`, with as many axes as the longer has.
    pub(super) fn plus(&self, other: &Self, factor: &Size) -> Self {
        let rank = self.steps.len().max(other.steps.len());
        let (own, others) = (self.with_rank(rank).steps, other.with_rank(rank).steps);
        Self {
            first: &self.first + &other.first * factor,
            steps: own
                .iter()
                .zip(others)
                .map(|(own, other)| own + other * factor)
                .collect(),
        }
    }

    pub(super) fn zero(rank: usize) -> Self {
        Self {
            first: Size::ZERO,
            steps: Shape::from_elem(Size::ZERO, rank),
        }
    }

    fn with_rank(&self, rank: usize) -> Self {
        let mut padded = Self::zero(rank - self.steps.len());
        padded.steps.extend(self.steps.iter().cloned());
        Self {
            first: self.first.clone(),
            ..padded
        }
    }
}

impl Builder {
    pub(super) fn affine(&self, value: Value) -> Option<Affine> {
        self.affine_within(value, MAX_DEPTH)
    }

    fn affine_within(&self, value: Value, depth: usize) -> Option<Affine> {
        let dims = self.dims(value);
        if !matches!(self.element(value), I32 | I64) {
            return None;
        }
        let Some(step) = self.producer(value) else {
            return self.affine_constant(value);
        };
        let input = |index: usize| self.affine_within(step.inputs[index], depth.checked_sub(1)?);
        match &step.op {
            Op::Count(first) => {
                let steps = dims
                    .iter()
                    .map(|dim| i64::from(!dim.is(1)).into())
                    .collect();
                Some(Affine {
                    first: first.clone(),
                    steps,
                })
            }
            Op::Sizes(sizes) if sizes.len() == 1 => Some(Affine {
                first: sizes[0].clone(),
                ..Affine::zero(dims.len())
            }),
            Op::Cast | Op::Broadcast => Some(input(0)?.with_rank(dims.len())),
            Op::View(0) => {
                let (inner, from) = (input(0)?, self.dims(step.inputs[0]));
                let mut longer = from.iter().zip(inner.steps).filter(|(dim, _)| !dim.is(1));
                let steps = dims.iter().map(|dim| match dim.is(1) {
                    true => Some(Size::ZERO),
                    false => longer
                        .next()
                        .filter(|(own, _)| *own == dim)
                        .map(|(_, step)| step),
                });
                Some(Affine {
                    first: inner.first,
                    steps: steps.collect::<Option<_>>()?,
                })
            }
            Op::Combine(Rule::Integer(Arithmetic::Add)) => {
                Some(input(0)?.plus(&input(1)?, &Size::ONE))
            }
            Op::Combine(Rule::Integer(Arithmetic::Sub)) => {
                Some(input(0)?.plus(&input(1)?, &(-1).into()))
            }
            Op::Combine(Rule::Integer(Arithmetic::Mul)) => {
                let (a, b) = (input(0)?, input(1)?);
                let mut orders = [(&a, &b), (&b, &a)].into_iter();
                let (line, factor) = orders.find(|(_, factor)| {
                    factor.steps.iter().all(|step| step.is(0)) && factor.first.symbols().len() < 4
                })?;
                Some(Affine::zero(dims.len()).plus(line, &factor.first))
            }
            _ => None,
        }
    }

    /// For a constant with at most one axis longer than one.
    fn affine_constant(&self, value: Value) -> Option<Affine> {
        let numbers = integers_of(&self.known(value).ok()??)?;
        let (&first, dims) = (numbers.first()?, self.dims(value));
        let step = numbers
            .get(1)
            .map_or(Some(0), |second| second.checked_sub(first))?;
        let is_line = dims.iter().filter(|dim| !dim.is(1)).count() <= 1
            && numbers
                .windows(2)
                .all(|pair| pair[1].checked_sub(pair[0]) == Some(step));
        let steps = dims
            .iter()
            .map(|dim| if dim.is(1) { 0 } else { step }.into());
        is_line.then(|| Affine {
            first: first.into(),
            steps: steps.collect(),
        })
    }
}
