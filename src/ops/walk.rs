//! Shapes as loops: broadcasting, strides, and a walk over several strided operands at once.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Result, invalid};
use crate::graph::{Dims, MAX_RANK};

/// The distance in elements between neighbours along each axis.
pub(super) type Strides = SmallVec<[isize; 5]>;

pub(super) fn strides(dims: &[usize]) -> Strides {
    let after = |axis: usize| dims[axis + 1..].iter().product::<usize>() as isize;
    (0..dims.len()).map(after).collect()
}

/// The shape that `a` and `b` both stretch to, by NumPy's rule.
pub(super) fn broadcast_dims(a: &[usize], b: &[usize]) -> Result<Dims> {
    let rank = a.len().max(b.len());
    let pairs = with_rank(a, rank).into_iter().zip(with_rank(b, rank));
    pairs
        .map(|pair| match pair {
            (1, dim) | (dim, 1) => Ok(dim),
            (x, y) if x == y => Ok(x),
            _ => Err(invalid!("shapes {a:?} and {b:?} do not broadcast")),
        })
        .collect()
}

/// `dims` after as many ones as make `rank` axes.
pub(super) fn with_rank(dims: &[usize], rank: usize) -> Dims {
    let ones = std::iter::repeat_n(1, rank.saturating_sub(dims.len()));
    ones.chain(dims.iter().copied()).collect()
}

/// A tensor as `outer` groups of `length` rows of `inner` elements, around some adjacent axes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Around {
    pub(super) outer: usize,
    pub(super) length: usize,
    pub(super) inner: usize,
}

impl Around {
    pub(super) fn axes(dims: &[usize], axes: Range<usize>) -> Self {
        Self {
            outer: dims[..axes.start].iter().product(),
            inner: dims[axes.end..].iter().product(),
            length: dims[axes].iter().product(),
        }
    }

    pub(super) fn axis(dims: &[usize], axis: usize) -> Self {
        Self::axes(dims, axis..axis + 1)
    }

    /// The index of the `at`th element of the `lane`th line along the axis.
    pub(super) fn index(&self, lane: usize, at: usize) -> usize {
        (lane / self.inner * self.length + at) * self.inner + lane % self.inner
    }
}

/// Visits a shape in row-major order, in runs as long as `N` operands' strides allow.
#[derive(Clone, Debug)]
pub(super) struct Walk<const N: usize> {
    /// The length and strides of each loop, innermost first; never empty.
    pub(super) loops: SmallVec<[(usize, [isize; N]); 4]>,
}

impl<const N: usize> Walk<N> {
    pub(super) fn new(dims: &[usize], strides: [&[isize]; N]) -> Self {
        let mut loops = SmallVec::<[(usize, [isize; N]); 4]>::new();
        for (axis, &dim) in dims.iter().enumerate().rev().filter(|&(_, &dim)| dim != 1) {
            let steps = strides.map(|strides| strides[axis]);
            match loops.last_mut() {
                Some((length, inner)) if inner.map(|step| step * *length as isize) == steps => {
                    *length *= dim;
                }
                _ => loops.push((dim, steps)),
            }
        }
        if loops.is_empty() {
            loops.push((1, [1; N]));
        }
        Self { loops }
    }

    /// Each operand's stride within a run.
    pub(super) fn steps(&self) -> [isize; N] {
        self.loops[0].1
    }

    /// Covers `count` positions from `first`. `visit` gets each run's place among those positions,
    /// and where it starts in each operand.
    #[inline]
    pub(super) fn runs(
        &self,
        first: usize,
        count: usize,
        mut visit: impl FnMut(Range<usize>, [isize; N]),
    ) {
        if count == 0 {
            return;
        }
        let loops = &self.loops[..];
        let advance = |offsets: &mut [isize; N], steps: &[isize; N], times: isize| {
            for operand in 0..N {
                offsets[operand] += steps[operand] * times;
            }
        };
        let (mut position, mut offsets, mut rest) = ([0; MAX_RANK], [0; N], first);
        for (at, (length, steps)) in position.iter_mut().zip(loops) {
            (*at, rest) = (rest % length, rest / length);
            advance(&mut offsets, steps, *at as isize);
        }
        let mut done = 0;
        while done < count {
            let end = count.min(done + loops[0].0 - position[0]);
            visit(done..end, offsets);
            done = end;
            advance(&mut offsets, &loops[0].1, -(position[0] as isize));
            position[0] = 0;
            for (at, (length, steps)) in position.iter_mut().zip(loops).skip(1) {
                *at += 1;
                advance(&mut offsets, steps, 1);
                if *at < *length {
                    break;
                }
                *at = 0;
                advance(&mut offsets, steps, -(*length as isize));
            }
        }
    }
}

/// `N` operands stretched to one shape. Within a run, each has stride zero or one.
#[derive(Clone, Debug)]
pub(super) struct Stretch<const N: usize> {
    pub(super) dims: Dims,
    pub(super) walk: Walk<N>,
    operands: [Dims; N],
}

impl<const N: usize> Stretch<N> {
    /// Stretches `operands` against each other and against `least`.
    pub(super) fn new(operands: [Dims; N], least: &[usize]) -> Result<Self> {
        let mut all = operands.iter();
        let dims = all.try_fold(Dims::from(least), |dims, next| broadcast_dims(&dims, next))?;
        super::check::size(&dims)?;
        let strides = operands.each_ref().map(|operand| {
            let padded = with_rank(operand, dims.len());
            let pairs = strides(&padded).into_iter().zip(padded);
            let stretched = pairs.map(|(stride, dim)| if dim == 1 { 0 } else { stride });
            stretched.collect::<Strides>()
        });
        let walk = Walk::new(&dims, strides.each_ref().map(|strides| &strides[..]));
        Ok(Self {
            dims,
            walk,
            operands,
        })
    }

    /// Whether every operand is stretched along `axis` of the result.
    pub(super) fn repeats_along(&self, axis: usize) -> bool {
        let mut operands = self.operands.iter();
        operands.all(|operand| with_rank(operand, self.dims.len())[axis] == 1)
    }

    pub(super) fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        let operand = self.operands.get(input)?;
        let carried = axis + self.dims.len() - operand.len();
        (operand.get(axis)? == &self.dims[carried]).then_some(carried)
    }
}
