//! Shapes as loops: broadcasting, strides, and a walk over several strided operands at once.

use std::ops::Range;

use smallvec::SmallVec;

/// As many axes as a tensor may have, so that no walk needs the heap.
const MAX_LOOPS: usize = 12;

/// The distance in elements between neighbours along each axis.
pub(crate) type Strides = SmallVec<[isize; MAX_LOOPS]>;

pub(crate) fn strides(dims: &[usize]) -> Strides {
    let after = |axis: usize| dims[axis + 1..].iter().product::<usize>() as isize;
    (0..dims.len()).map(after).collect()
}

/// A tensor as `outer` groups of `length` rows of `inner` elements, around some adjacent axes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Around {
    pub(crate) outer: usize,
    pub(crate) length: usize,
    pub(crate) inner: usize,
}

impl Around {
    pub(crate) fn axes(dims: &[usize], axes: Range<usize>) -> Self {
        Self {
            outer: dims[..axes.start].iter().product(),
            inner: dims[axes.end..].iter().product(),
            length: dims[axes].iter().product(),
        }
    }

    pub(crate) fn axis(dims: &[usize], axis: usize) -> Self {
        Self::axes(dims, axis..axis + 1)
    }

    /// The index of the `at`th element of the `lane`th line along the axis.
    pub(crate) fn index(&self, lane: usize, at: usize) -> usize {
        (lane / self.inner * self.length + at) * self.inner + lane % self.inner
    }
}

/// Visits a shape in row-major order, in runs as long as `N` operands' strides allow.
#[derive(Clone, Debug)]
pub(crate) struct Walk<const N: usize> {
    /// The length and strides of each loop, innermost first; never empty.
    pub(crate) loops: SmallVec<[(usize, [isize; N]); MAX_LOOPS]>,
}

impl<const N: usize> Walk<N> {
    pub(crate) fn new(dims: &[usize], strides: [&[isize]; N]) -> Self {
        let mut loops = SmallVec::<[(usize, [isize; N]); MAX_LOOPS]>::new();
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

    /// Over `operands` stretched to `dims` by NumPy's rule. Within a run, each has stride zero or one.
    pub(crate) fn stretched(dims: &[usize], operands: [&[usize]; N]) -> Self {
        let strides = operands.map(|operand| {
            let own = strides(operand).into_iter().zip(operand);
            let missing = std::iter::repeat_n(0, dims.len() - operand.len());
            missing
                .chain(own.map(|(stride, &dim)| if dim == 1 { 0 } else { stride }))
                .collect::<Strides>()
        });
        Self::new(dims, strides.each_ref().map(|strides| &strides[..]))
    }

    /// Each operand's stride within a run.
    pub(crate) fn steps(&self) -> [isize; N] {
        self.loops[0].1
    }

    /// Covers `count` positions from `first`. `visit` gets each run's place among those positions,
    /// and where it starts in each operand.
    #[inline]
    pub(crate) fn runs(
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
        let (mut position, mut offsets, mut rest) = ([0; MAX_LOOPS], [0; N], first);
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
