//! The transforms of F(4×4, 3×3), with a channel in each lane.
//!
//! They interpolate at 0, ±2/3, ±3/2 and infinity, which loses several times less precision than
//! the customary 0, ±1 and ±2.

use crate::kernels::vector::{Simd, unroll};

const A: f32 = 2.0 / 3.0;
const B: f32 = 1.5;
const A2: f32 = 4.0 / 9.0;
const B2: f32 = 2.25;
/// The reciprocals of the Lagrange denominators at ±A and ±B.
const AT_A: f32 = -81.0 / 130.0;
const AT_B: f32 = 8.0 / 65.0;

/// Applies a transform down the columns and then along the rows of a square.
macro_rules! square {
    ($(#[$doc:meta])* $name:ident: $line:ident, $from:literal => $to:literal) => {
        $(#[$doc])*
        #[inline(always)]
        pub(super) fn $name<S: Simd>(simd: S, read: impl Fn(usize, usize) -> S::Vector, mut write: impl FnMut(usize, usize, S::Vector)) {
            let mut half = [[simd.zero(); $from]; $to];
            unroll!(x in 0..$from => {
                let mut column = [simd.zero(); $from];
                unroll!(y in 0..$from => { column[y] = read(y, x); });
                let column = $line(simd, column);
                unroll!(y in 0..$to => { half[y][x] = column[y]; });
            });
            unroll!(y in 0..$to => {
                let row = $line(simd, half[y]);
                unroll!(x in 0..$to => { write(y, x, row[x]); });
            });
        }
    };
}

square!(/** From a tile of input to its points. */ input: input_line, 6 => 6);
square!(/** From a filter to its points. */ filter: filter_line, 3 => 6);
square!(/** From points to a tile of output. */ output: output_line, 6 => 4);
square!(/** The transpose of [`output`]. */ output_gradient: output_gradient_line, 4 => 6);
square!(/** The transpose of [`filter`]. */ filter_gradient: filter_gradient_line, 6 => 3);

/// `factor * x + y`.
#[inline(always)]
fn axpy<S: Simd>(simd: S, factor: f32, x: S::Vector, y: S::Vector) -> S::Vector {
    simd.mul_add(simd.splat(factor), x, y)
}

#[inline(always)]
fn times<S: Simd>(simd: S, factor: f32, x: S::Vector) -> S::Vector {
    simd.mul(simd.splat(factor), x)
}

#[inline(always)]
fn input_line<S: Simd>(s: S, d: [S::Vector; 6]) -> [S::Vector; 6] {
    let (even_a, odd_a) = (axpy(s, -B2, d[2], d[4]), axpy(s, -B2, d[1], d[3]));
    let (even_b, odd_b) = (axpy(s, -A2, d[2], d[4]), axpy(s, -A2, d[1], d[3]));
    [
        axpy(s, -A2, d[2], s.add(d[0], even_a)),
        axpy(s, A, odd_a, even_a),
        axpy(s, -A, odd_a, even_a),
        axpy(s, B, odd_b, even_b),
        axpy(s, -B, odd_b, even_b),
        axpy(s, -(A2 + B2), d[3], s.add(d[1], d[5])),
    ]
}

#[inline(always)]
fn filter_line<S: Simd>(s: S, g: [S::Vector; 3]) -> [S::Vector; 6] {
    let even_a = axpy(s, AT_A * A2, g[2], times(s, AT_A, g[0]));
    let even_b = axpy(s, AT_B * B2, g[2], times(s, AT_B, g[0]));
    [
        g[0],
        axpy(s, AT_A * A, g[1], even_a),
        axpy(s, -AT_A * A, g[1], even_a),
        axpy(s, AT_B * B, g[1], even_b),
        axpy(s, -AT_B * B, g[1], even_b),
        g[2],
    ]
}

#[inline(always)]
fn output_line<S: Simd>(s: S, m: [S::Vector; 6]) -> [S::Vector; 4] {
    let (sum_a, gap_a) = (s.add(m[1], m[2]), s.sub(m[1], m[2]));
    let (sum_b, gap_b) = (s.add(m[3], m[4]), s.sub(m[3], m[4]));
    [
        s.add(m[0], s.add(sum_a, sum_b)),
        axpy(s, A, gap_a, times(s, B, gap_b)),
        axpy(s, A2, sum_a, times(s, B2, sum_b)),
        axpy(s, A * A2, gap_a, axpy(s, B * B2, gap_b, m[5])),
    ]
}

#[inline(always)]
fn output_gradient_line<S: Simd>(s: S, y: [S::Vector; 4]) -> [S::Vector; 6] {
    let (even_a, odd_a) = (axpy(s, A2, y[2], y[0]), axpy(s, A2, y[3], y[1]));
    let (even_b, odd_b) = (axpy(s, B2, y[2], y[0]), axpy(s, B2, y[3], y[1]));
    [
        y[0],
        axpy(s, A, odd_a, even_a),
        axpy(s, -A, odd_a, even_a),
        axpy(s, B, odd_b, even_b),
        axpy(s, -B, odd_b, even_b),
        y[3],
    ]
}

#[inline(always)]
fn filter_gradient_line<S: Simd>(s: S, u: [S::Vector; 6]) -> [S::Vector; 3] {
    let (sum_a, gap_a) = (s.add(u[1], u[2]), s.sub(u[1], u[2]));
    let (sum_b, gap_b) = (s.add(u[3], u[4]), s.sub(u[3], u[4]));
    [
        axpy(s, AT_A, sum_a, axpy(s, AT_B, sum_b, u[0])),
        axpy(s, AT_A * A, gap_a, times(s, AT_B * B, gap_b)),
        axpy(s, AT_A * A2, sum_a, axpy(s, AT_B * B2, sum_b, u[5])),
    ]
}
