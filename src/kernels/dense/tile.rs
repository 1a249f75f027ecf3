//! The innermost matrix product: tiles held in registers, finished as they are stored.
//!
//! The left operand is read in place, an element at a time, so weights need no packing.

use super::block::{Block, Matrix};
use super::panels::Panels;
use crate::kernels::vector::{MAX_LANES, Simd, dispatch, unroll};

const MAX_ROWS: usize = 8;

/// What is added to a product, element by element.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Addend<'a> {
    #[default]
    Nothing,
    /// What the output already holds.
    Output,
    /// Rows of this stride.
    Rows(&'a [f32], usize),
}

/// Turns a product `p` into `clamp(p * alpha * row_scale + row_bias + column_bias + addend)`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Finish<'a> {
    pub alpha: Option<f32>,
    pub row_scale: Option<&'a [f32]>,
    pub row_bias: Option<&'a [f32]>,
    pub column_bias: Option<&'a [f32]>,
    pub addend: Addend<'a>,
    /// The lower bound, and an upper bound no less than it.
    pub clamp: Option<[f32; 2]>,
}

impl Finish<'_> {
    /// The same for the part of the output that starts at an element.
    pub(crate) fn from(self, row: usize, column: usize) -> Self {
        Self {
            row_scale: self.row_scale.map(|scale| &scale[row..]),
            row_bias: self.row_bias.map(|bias| &bias[row..]),
            column_bias: self.column_bias.map(|bias| &bias[column..]),
            addend: match self.addend {
                Addend::Rows(data, stride) => Addend::Rows(&data[row * stride + column..], stride),
                other => other,
            },
            ..self
        }
    }

    /// Finishes one element of the product into `output`.
    pub(crate) fn element(&self, product: f32, [row, column]: [usize; 2], output: &mut f32) {
        let at = |values: Option<&[f32]>, index: usize, or: f32| {
            values.map_or(or, |values| values[index])
        };
        let scaled = product * self.alpha.unwrap_or(1.0) * at(self.row_scale, row, 1.0);
        let biased = scaled + at(self.row_bias, row, 0.0) + at(self.column_bias, column, 0.0);
        let sum = match self.addend {
            Addend::Nothing => biased,
            Addend::Output => biased + *output,
            Addend::Rows(data, stride) => biased + data[row * stride + column],
        };
        *output = self.clamp.map_or(sum, |[low, high]| sum.clamp(low, high));
    }

    /// The scale, bias and clamp of a row, for kernels that finish their own vectors.
    #[inline(always)]
    pub(crate) fn row<S: Simd>(&self, simd: S, row: usize) -> RowFinish<S> {
        let [low, high] = self.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        RowFinish {
            simd,
            scale: simd.splat(self.row_scale.map_or(1.0, |scale| scale[row])),
            bias: simd.splat(self.row_bias.map_or(0.0, |bias| bias[row])),
            bounds: [simd.splat(low), simd.splat(high)],
        }
    }

    /// Finishes `products` into `output`, a whole row that has no scale or bias of its own.
    #[inline(always)]
    pub(crate) fn finish_row<S: Simd>(
        &self,
        s: S,
        row: usize,
        products: &[f32],
        output: &mut [f32],
    ) {
        for (index, to) in output.chunks_mut(S::LANES).enumerate() {
            let at = index * S::LANES;
            let mut value = s.mul(s.load(&products[at..]), s.splat(self.alpha.unwrap_or(1.0)));
            if let Some(bias) = self.column_bias {
                value = s.add(value, s.load(&bias[at..]));
            }
            value = match self.addend {
                Addend::Nothing => value,
                Addend::Output => s.add(value, s.load(to)),
                Addend::Rows(data, stride) => s.add(value, s.load(&data[row * stride + at..])),
            };
            if let Some([low, high]) = self.clamp {
                value = s.clamp(value, s.splat(low), s.splat(high));
            }
            s.store(to, value);
        }
    }

    /// What one of several passes along the inner dimension does.
    pub(crate) fn pass(mut self, first: bool, last: bool) -> Self {
        if !first {
            (self.row_bias, self.column_bias, self.addend) = (None, None, Addend::Output);
        }
        Self {
            clamp: self.clamp.filter(|_| last),
            ..self
        }
    }
}

pub(crate) struct RowFinish<S: Simd> {
    simd: S,
    scale: S::Vector,
    bias: S::Vector,
    bounds: [S::Vector; 2],
}

impl<S: Simd> RowFinish<S> {
    #[inline(always)]
    pub(crate) fn apply(&self, product: S::Vector, addend: Option<S::Vector>) -> S::Vector {
        let mut value = self.simd.mul_add(product, self.scale, self.bias);
        if let Some(addend) = addend {
            value = self.simd.add(value, addend);
        }
        self.simd.clamp(value, self.bounds[0], self.bounds[1])
    }
}

/// Sets `output` to the finished product of `left` and `right`.
pub(crate) fn multiply(
    left: Matrix<'_>,
    right: &Panels<'_>,
    output: &mut Block<'_>,
    finish: &Finish<'_>,
) {
    let (rows, columns) = (output.rows(), output.columns());
    assert_eq!(columns, right.columns);
    left.assert_covers(rows, right.depth);
    for (values, len) in [
        (finish.row_scale, rows),
        (finish.row_bias, rows),
        (finish.column_bias, columns),
    ] {
        assert!(values.is_none_or(|values| values.len() >= len));
    }
    let (start, stride) = output.raw();
    let addend = match finish.addend {
        Addend::Nothing => None,
        Addend::Output => Some((start.cast_const(), stride)),
        Addend::Rows(data, stride) => {
            Matrix::row_major(data, stride).assert_covers(rows, columns);
            Some((data.as_ptr(), stride))
        }
    };
    let job = Job {
        left,
        right,
        finish,
        addend,
        output: (start, stride),
        rows,
    };
    dispatch!(right.isa, simd => job.run(simd));
}

/// A product whose operands are known to cover `rows` rows and the columns and depth of `right`.
struct Job<'a> {
    left: Matrix<'a>,
    right: &'a Panels<'a>,
    finish: &'a Finish<'a>,
    addend: Option<(*const f32, usize)>,
    output: (*mut f32, usize),
    rows: usize,
}

type Sums<S, const WIDTH: usize> = [[<S as Simd>::Vector; WIDTH]; MAX_ROWS];

impl Job<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S) {
        let strips = self.right.columns.div_ceil(S::LANES);
        for first in (0..self.rows).step_by(S::ROWS) {
            // A short tile repeats its last row, which then is stored twice with the same values.
            let rows = std::array::from_fn(|i| (first + i).min(self.rows - 1));
            let mut strip = 0;
            while strip < strips {
                strip += match strips - strip {
                    1 => self.tile::<S, 1>(simd, &rows, strip),
                    // One strip alone has too few sums to hide their latency.
                    2 | 4 => self.tile::<S, 2>(simd, &rows, strip),
                    _ => self.tile::<S, 3>(simd, &rows, strip),
                };
            }
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        rows: &[usize; MAX_ROWS],
        strip: usize,
    ) -> usize {
        let Matrix {
            data,
            row_stride,
            column_stride,
        } = self.left;
        let mut left = [data.as_ptr(); MAX_ROWS];
        unroll!(i in 0..S::ROWS => { left[i] = left[i].wrapping_add(rows[i] * row_stride); });
        let (pitch, depth) = (self.right.pitch, self.right.depth);
        let right = self.right.data.as_ptr().wrapping_add(strip * pitch);
        let mut sums = [[simd.zero(); WIDTH]; MAX_ROWS];
        // The first tile of these rows fetches the next rows, a cache line at a time. A loop around
        // this one would say so more plainly, but makes the compiler spill a sum on AVX2.
        let mut fetch_at = if strip == 0 { 0 } else { depth };
        for k in 0..depth {
            if k == fetch_at {
                let ahead = S::ROWS * row_stride + k * column_stride;
                unroll!(i in 0..S::ROWS => { simd.prefetch(left[i].wrapping_add(ahead)); });
                fetch_at += MAX_LANES;
            }
            let mut vectors = [simd.zero(); WIDTH];
            // SAFETY: `k` is below the depth, the rows below `self.rows`, and `run` stays within
            // the strips.
            unsafe {
                for (j, vector) in vectors.iter_mut().enumerate() {
                    *vector = simd.read(right.add(j * pitch + k * S::LANES));
                }
                unroll!(i in 0..S::ROWS => {
                    let factor = simd.splat(*left[i].add(k * column_stride));
                    for j in 0..WIDTH {
                        sums[i][j] = simd.mul_add(factor, vectors[j], sums[i][j]);
                    }
                });
            }
        }
        self.store(simd, sums, rows, strip * S::LANES);
        WIDTH
    }

    #[inline(always)]
    fn store<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        mut sums: Sums<S, WIDTH>,
        rows: &[usize; MAX_ROWS],
        column: usize,
    ) {
        let finish = self.finish;
        let last = WIDTH - 1;
        let last_lanes = self.right.columns - column - last * S::LANES;
        macro_rules! update {
            (|$i:ident, $j:ident, $sum:ident| $value:expr) => {
                unroll!($i in 0..S::ROWS => {
                    for $j in 0..WIDTH {
                        let $sum = sums[$i][$j];
                        sums[$i][$j] = $value;
                    }
                })
            };
        }
        // SAFETY: rows are below `self.rows`, and only `last_lanes` of the last vector are touched.
        unsafe {
            macro_rules! read {
                ($row:expr, $j:ident) => {
                    if $j < last {
                        simd.read($row.add(column + $j * S::LANES))
                    } else {
                        simd.read_masked($row.add(column + $j * S::LANES), simd.first(last_lanes))
                    }
                };
            }
            if let Some(alpha) = finish.alpha {
                update!(|i, j, sum| simd.mul(sum, simd.splat(alpha)));
            }
            if let Some(scale) = finish.row_scale {
                update!(|i, j, sum| simd.mul(sum, simd.splat(*scale.get_unchecked(rows[i]))));
            }
            if let Some(bias) = finish.row_bias {
                update!(|i, j, sum| simd.add(sum, simd.splat(*bias.get_unchecked(rows[i]))));
            }
            if let Some(bias) = finish.column_bias {
                update!(|i, j, sum| simd.add(sum, read!(bias.as_ptr(), j)));
            }
            if let Some((addend, stride)) = self.addend {
                update!(|i, j, sum| simd.add(sum, read!(addend.add(rows[i] * stride), j)));
            }
            if let Some([low, high]) = finish.clamp {
                update!(|i, j, sum| simd.clamp(sum, simd.splat(low), simd.splat(high)));
            }
            let (output, stride) = self.output;
            unroll!(i in 0..S::ROWS => {
                let to = output.add(rows[i] * stride + column);
                for (j, &sum) in sums[i].iter().enumerate() {
                    if j < last || last_lanes >= S::LANES {
                        simd.write(to.add(j * S::LANES), sum);
                    } else {
                        simd.write_first(to.add(j * S::LANES), last_lanes, sum);
                    }
                }
            });
        }
    }
}
