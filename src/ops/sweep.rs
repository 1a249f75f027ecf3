//! Loops over whole tensors: shared among threads, and compiled for the CPU's widest vectors.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

/// The elements below which handing work to another thread costs more than it saves.
const GRAIN: usize = 1 << 14;
/// Floats that several passes can visit without leaving the first-level cache.
pub(super) const BLOCK: usize = 1024;

type Job<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// Calls `job` on pieces of `output`, each a multiple of `unit` long (bar the last), with the
/// index of the piece's first element.
pub(super) fn spread<T: Send>(output: &mut [T], unit: usize, job: Job<'_, T>) {
    spread_by_cost(output, unit, 1, job);
}

/// As [`spread`], where one element of the output is as much work as copying `cost` floats.
pub(super) fn spread_by_cost<T: Send>(output: &mut [T], unit: usize, cost: usize, job: Job<'_, T>) {
    let mut longest = 2 * GRAIN / cost.max(1);
    if output.len() > longest {
        // A few pieces per thread even out the load; more would only add overhead.
        longest = longest.max(output.len().div_ceil(4 * rayon::current_num_threads()));
    }
    halve(output, 0, unit, longest.max(unit), job);
}

fn halve<T: Send>(output: &mut [T], first: usize, unit: usize, longest: usize, job: Job<'_, T>) {
    if output.len() <= longest {
        return job(first, output);
    }
    let middle = output.len().div_ceil(unit) / 2 * unit;
    let (left, right) = output.split_at_mut(middle);
    rayon::join(
        || halve(left, first, unit, longest, job),
        || halve(right, first + middle, unit, longest, job),
    );
}

/// Calls `job` with the number and the elements of each row of `output`.
pub(super) fn each_row<T: Send>(output: &mut [T], length: usize, cost: usize, job: Job<'_, T>) {
    spread_by_cost(output, length, cost, &|first, rows| {
        for (index, row) in (first / length..).zip(rows.chunks_mut(length)) {
            job(index, row);
        }
    });
}

/// Runs `body`, which must be `#[inline(always)]`, as compiled for this CPU's instruction set.
#[inline(always)]
pub(super) fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    struct Body<F>(F);
    impl<R, F: FnOnce() -> R> SimdOp for Body<F> {
        type Output = R;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> R {
            self.0()
        }
    }
    Body(body).dispatch()
}

/// `length` elements of `input` from `first`. An input that the output has replaced is empty, and
/// so are its parts.
pub(super) fn part<T>(input: &[T], first: usize, length: usize) -> &[T] {
    match input {
        [] => input,
        _ => &input[first..][..length],
    }
}

/// Fills `output` with `input` from `first` on, unless it has replaced the input.
pub(super) fn load<T: Copy>(output: &mut [T], input: &[T], first: usize) {
    if !input.is_empty() {
        output.copy_from_slice(part(input, first, output.len()));
    }
}

/// `output = f(input)`, where an empty `input` stands for the output.
#[inline(always)]
pub(super) fn map(output: &mut [f32], input: &[f32], f: impl Fn(f32) -> f32) {
    vectorized(
        #[inline(always)]
        move || {
            if input.is_empty() {
                for y in output {
                    *y = f(*y);
                }
            } else {
                for (y, &x) in output.iter_mut().zip(input) {
                    *y = f(x);
                }
            }
        },
    );
}

/// `output = f(input, other)`, where an empty `input` stands for the output.
#[inline(always)]
pub(super) fn zip(output: &mut [f32], input: &[f32], other: &[f32], f: impl Fn(f32, f32) -> f32) {
    vectorized(
        #[inline(always)]
        move || {
            if input.is_empty() {
                for (y, &b) in output.iter_mut().zip(other) {
                    *y = f(*y, b);
                }
            } else {
                for ((y, &a), &b) in output.iter_mut().zip(input).zip(other) {
                    *y = f(a, b);
                }
            }
        },
    );
}

/// The sum of `x`. Blocks are added in double precision, so that long sums stay accurate.
pub(super) fn total(x: &[f32]) -> f32 {
    let blocks = x
        .chunks(BLOCK)
        .map(|block| rten_vecmath::Sum::new(block).dispatch());
    blocks.fold(0.0, |total, block| total + f64::from(block)) as f32
}

/// The sum of `(a - centres[0]) * (b - centres[1])`, as accurate as [`total`].
pub(super) fn dot(a: &[f32], b: &[f32], centres: [f32; 2]) -> f32 {
    let blocks = a.chunks(BLOCK).zip(b.chunks(BLOCK));
    let blocks = blocks.map(|(a, b)| Dot { a, b, centres }.dispatch());
    blocks.fold(0.0, |total, block| total + f64::from(block)) as f32
}

struct Dot<'a> {
    a: &'a [f32],
    b: &'a [f32],
    centres: [f32; 2],
}

impl SimdOp for Dot<'_> {
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f32 {
        let (
            ops,
            Self {
                mut a,
                mut b,
                centres,
            },
        ) = (isa.f32(), self);
        let (p, q) = (ops.splat(centres[0]), ops.splat(centres[1]));
        // Four sums at once hide the latency of each addition.
        let (mut sums, stride) = ([ops.zero(); 4], 4 * ops.len());
        while a.len() >= stride {
            let (x, y) = (ops.load_many::<4>(a), ops.load_many::<4>(b));
            for (at, sum) in sums.iter_mut().enumerate() {
                *sum = ops.mul_add(ops.sub(x[at], p), ops.sub(y[at], q), *sum);
            }
            (a, b) = (&a[stride..], &b[stride..]);
        }
        let mut sum = ops.add(ops.add(sums[0], sums[1]), ops.add(sums[2], sums[3]));
        for (a, b) in a.chunks(ops.len()).zip(b.chunks(ops.len())) {
            let ((x, present), (y, _)) = (ops.load_pad(a), ops.load_pad(b));
            sum = ops.select(ops.mul_add(ops.sub(x, p), ops.sub(y, q), sum), sum, present);
        }
        ops.sum(sum)
    }
}

/// In an `impl Op`: output 0 may overwrite these inputs, and `run` copes with their being empty.
macro_rules! overwrites {
    ($($input:literal),+) => {
        fn in_place_inputs(&self) -> &[usize] {
            &[$($input),+]
        }

        fn run_in_place(&self, _: usize, io: &mut Io<'_, '_>) -> Result<()> {
            self.run(io)
        }
    };
}

/// Calls `function::<WIDTH>(..)`, so that data is moved by one copy of the code per element width.
macro_rules! by_width {
    ($width:expr, $receiver:ident.$function:ident($($argument:expr),*)) => {
        match $width {
            1 => $receiver.$function::<1>($($argument),*),
            2 => $receiver.$function::<2>($($argument),*),
            4 => $receiver.$function::<4>($($argument),*),
            _ => $receiver.$function::<8>($($argument),*),
        }
    };
}

pub(super) use {by_width, overwrites};
