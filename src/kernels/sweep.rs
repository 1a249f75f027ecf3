//! Loops along slices, compiled for each instruction set.

use super::vector::{Isa, Simd, dispatch, unroll};

/// Floats that several passes can visit without leaving the first-level cache.
pub(crate) const BLOCK: usize = 1024;

/// An input that its kernel may overwrite.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Input<'a, T> {
    Apart(&'a [T]),
    /// The output holds it.
    InOutput,
}

impl<T: Copy> Input<'_, T> {
    /// `length` elements from `first`, to go with the same part of the output.
    pub(crate) fn part(self, first: usize, length: usize) -> Self {
        match self {
            Self::Apart(all) => Self::Apart(&all[first..][..length]),
            Self::InOutput => self,
        }
    }

    /// Has `output` hold the input's elements from `first` on.
    pub(crate) fn load(self, output: &mut [T], first: usize) {
        if let Self::Apart(all) = self {
            output.copy_from_slice(&all[first..][..output.len()]);
        }
    }
}

impl Isa {
    /// `output = f(input)`.
    #[inline(always)]
    pub(crate) fn map(self, output: &mut [f32], input: Input<'_, f32>, f: impl Fn(f32) -> f32) {
        dispatch!(self, _simd => match input {
            Input::InOutput => for y in output {
                *y = f(*y);
            },
            Input::Apart(input) => for (y, &x) in output.iter_mut().zip(input) {
                *y = f(x);
            },
        });
    }

    /// `output = f(input, other)`.
    #[inline(always)]
    pub(crate) fn zip(
        self,
        output: &mut [f32],
        input: Input<'_, f32>,
        other: &[f32],
        f: impl Fn(f32, f32) -> f32,
    ) {
        dispatch!(self, _simd => match input {
            Input::InOutput => for (y, &b) in output.iter_mut().zip(other) {
                *y = f(*y, b);
            },
            Input::Apart(input) => for ((y, &a), &b) in output.iter_mut().zip(input).zip(other) {
                *y = f(a, b);
            },
        });
    }

    /// The sum of `x`. Blocks are added in double precision, so that long sums stay accurate.
    pub(crate) fn total(self, x: &[f32]) -> f32 {
        let blocks = x.chunks(BLOCK).map(
            |x| dispatch!(self, s => fold(s, [x, x], #[inline(always)] |sum, x, _| s.add(sum, x))),
        );
        blocks.fold(0.0, |total, block| total + f64::from(block)) as f32
    }

    /// The sum of `(a - centres[0]) * (b - centres[1])`, as accurate as [`total`](Self::total).
    pub(crate) fn dot(self, a: &[f32], b: &[f32], centres: [f32; 2]) -> f32 {
        let blocks = a.chunks(BLOCK).zip(b.chunks(BLOCK)).map(|(a, b)| {
            dispatch!(self, s => {
                let (p, q) = (s.splat(centres[0]), s.splat(centres[1]));
                fold(s, [a, b], #[inline(always)] |sum, a, b| s.mul_add(s.sub(a, p), s.sub(b, q), sum))
            })
        });
        blocks.fold(0.0, |total, block| total + f64::from(block)) as f32
    }
}

/// The total of what `add` makes of two slices of one length.
#[inline(always)]
fn fold<S: Simd>(
    s: S,
    [a, b]: [&[f32]; 2],
    add: impl Fn(S::Vector, S::Vector, S::Vector) -> S::Vector,
) -> f32 {
    // Four sums at once hide the latency of each addition.
    let (mut sums, whole) = ([s.zero(); 4], a.len() - a.len() % (4 * S::LANES));
    for (a, b) in a
        .chunks_exact(4 * S::LANES)
        .zip(b.chunks_exact(4 * S::LANES))
    {
        unroll!(i in 0..4 => { sums[i] = add(sums[i], s.load(&a[i * S::LANES..]), s.load(&b[i * S::LANES..])); });
    }
    let mut sum = s.add(s.add(sums[0], sums[1]), s.add(sums[2], sums[3]));
    for (a, b) in a[whole..].chunks(S::LANES).zip(b[whole..].chunks(S::LANES)) {
        sum = s.select(s.first(a.len()), add(sum, s.load(a), s.load(b)), sum);
    }
    s.sum(sum)
}

/// `output = f(input)`, a vector at a time.
#[inline(always)]
pub(crate) fn map_vectors<S: Simd>(
    s: S,
    output: &mut [f32],
    input: Input<'_, f32>,
    f: impl Fn(S::Vector) -> S::Vector,
) {
    for (index, y) in output.chunks_mut(S::LANES).enumerate() {
        let x = match input {
            Input::Apart(input) => s.load(&input[index * S::LANES..]),
            Input::InOutput => s.load(y),
        };
        s.store(y, f(x));
    }
}

/// [`map_vectors`] on an [`Isa`], with an expression that suits every instruction set.
macro_rules! by_vector {
    ($isa:expr, $output:expr, $input:expr, |$simd:ident, $x:ident| $value:expr) => {
        $crate::kernels::vector::dispatch!($isa, $simd => {
            $crate::kernels::sweep::map_vectors($simd, $output, $input, #[inline(always)] |$x| $value)
        })
    };
}

/// Calls `function::<WIDTH>(..)`, so that data is moved by one copy of the code per element width.
macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}

pub(crate) use {by_vector, by_width};
