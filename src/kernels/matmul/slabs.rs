//! A product whose right operand is narrow or outside memory, decoded a slab at a time.
//!
//! Slabs end where the passes of the whole product would, so the result has the same bits.

use std::ops::Range;

use super::{Axes, Axis, Product};
use crate::kernels::dense::tile::Finish;
use crate::kernels::quantize::Encoded;
use crate::kernels::threads::{Target, steps, whole_lines};

/// Floats in a slab: 768 KiB, which leaves room in L2.
const SLAB_FLOATS: usize = 192 << 10;

/// The right operand is one matrix, stored by rows or by columns.
pub(crate) struct Slabs {
    target: Target,
    whole: Product,
    /// Whether each column is contiguous. A slab then has the whole depth.
    by_columns: bool,
    depth: usize,
    width: usize,
}

impl Slabs {
    pub(crate) fn new(target: Target, axes: Axes) -> Self {
        let whole = Product::new(target, axes);
        let by_columns = whole.axes.inner.strides[1] == 1;
        let depth = if by_columns {
            whole.axes.inner.len.max(1)
        } else {
            whole.passes.step
        };
        let width = (SLAB_FLOATS / depth / 48 * 48)
            .max(16)
            .min(whole.columns().max(1));
        Self {
            target,
            whole,
            by_columns,
            depth,
            width,
        }
    }

    /// The product over a slab of this size.
    fn part(&self, depth: usize, width: usize) -> Product {
        let mut axes = self.whole.axes.clone();
        let [down, across] = if self.by_columns {
            [1, depth]
        } else {
            [width, 1]
        };
        axes.inner = Axis {
            len: depth,
            strides: [axes.inner.strides[0], down],
        };
        axes.columns = Axis {
            len: width,
            strides: [0, across],
        };
        Product::by_method(self.target, axes, self.whole.method)
    }

    fn slab_len(&self) -> usize {
        whole_lines(self.depth * self.width)
    }

    pub(crate) fn scratch_len(&self) -> usize {
        let Axes { inner, columns, .. } = &self.whole.axes;
        let lengths = |all: usize, step: usize| [step.min(all), all % step];
        let parts = lengths(inner.len, self.depth).map(|depth| {
            lengths(columns.len, self.width).map(|width| self.part(depth, width).scratch_len())
        });
        self.slab_len() + parts.into_iter().flatten().fold(0, usize::max)
    }

    pub(crate) fn run(
        &self,
        left: &[f32],
        right: &Encoded<'_>,
        finish: Finish<'_>,
        result: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Axes {
            inner,
            columns: all,
            ..
        } = &self.whole.axes;
        let (slab, scratch) = scratch.split_at_mut(self.slab_len());
        for columns in steps(0..all.len, self.width) {
            for pass in steps(0..inner.len, self.depth).chain((inner.len == 0).then_some(0..0)) {
                let slab = &mut slab[..pass.len() * columns.len()];
                match self.by_columns {
                    true => self.decode(right, columns.start, 0..inner.len, inner.len, slab),
                    false => self.decode(right, pass.start, columns.clone(), all.len, slab),
                }
                let operands = [
                    left.get(pass.start * inner.strides[0]..)
                        .unwrap_or_default(),
                    slab,
                ];
                let finish = finish
                    .from(0, columns.start)
                    .pass(pass.start == 0, pass.end == inner.len);
                self.part(pass.len(), columns.len()).run_within(
                    operands,
                    finish,
                    (result, all.len, columns.start),
                    scratch,
                );
            }
        }
    }

    /// Fills `slab` with the same `part` of each stored line from `first` on.
    fn decode(
        &self,
        right: &Encoded<'_>,
        first: usize,
        part: Range<usize>,
        line: usize,
        slab: &mut [f32],
    ) {
        let isa = self.target.isa;
        match part.len() {
            0 => {}
            len if len == line => self.target.spread(slab, len, 1, &|at, floats| {
                right.decode(isa, first * line + at, floats)
            }),
            len => self.target.each_row(slab, len, 1, &|row, floats| {
                right.decode(isa, (first + row) * line + part.start, floats)
            }),
        }
    }
}
