//! Cutting matrix products into blocks that suit the caches and the threads.

use std::ops::Range;

use super::block::{Block, Cut, Grid, Matrix};
use super::panels::Panels;
use super::tile::{Finish, multiply};
use crate::kernels::threads::{Target, steps};
use crate::kernels::vector::Isa;

/// The longest pass along the inner dimension: a tile's rows of the left operand stay in L1.
pub(crate) const MAX_DEPTH: usize = 384;
/// Floats in a block of panels: 192 KiB, which stay in L2.
const PANEL_FLOATS: usize = 48 << 10;
/// Wider blocks gain nothing, and balance worse between threads.
const MAX_COLUMNS: usize = 768;
/// Rows of a left operand that are copied together, when it cannot be read in place.
pub(crate) const STAGED_ROWS: usize = 64;

/// The most columns of panels `depth` deep, in whole tiles.
pub(crate) fn max_columns(isa: Isa, depth: usize) -> usize {
    let tile = 3 * isa.lanes();
    ((PANEL_FLOATS / depth.max(1)).min(MAX_COLUMNS) + tile / 2).max(tile) / tile * tile
}

/// Cuts `matrices` outputs of `rows` by `columns` so that the slowest thread finishes soonest.
pub(crate) fn grid(
    target: Target,
    matrices: usize,
    rows: usize,
    columns: usize,
    depth: usize,
) -> Grid {
    // Each block packs its panels and fetches its left rows, which costs about as much as this
    // many more rows and columns.
    const PACKING: usize = 8;
    const FETCHING: usize = 8;
    let Target { isa, threads } = target;
    let fewest = columns.div_ceil(max_columns(isa, depth));
    let cut = |row_parts, column_parts| Grid {
        matrices: Cut::each(matrices),
        rows: Cut::new(rows, isa.rows(), row_parts),
        columns: Cut::new(columns, isa.lanes(), column_parts),
    };
    let time = |grid: &Grid| {
        let block = (grid.rows.longest() + PACKING) * (grid.columns.longest() + FETCHING);
        grid.cells().div_ceil(threads).saturating_mul(block)
    };
    (1..=threads)
        .flat_map(|row_parts| {
            (0..threads.div_ceil(row_parts)).map(move |more| cut(row_parts, fewest + more))
        })
        .min_by_key(time)
        .unwrap_or(cut(1, fewest))
}

/// Sets a block to the product of a matrix and panels that are made a pass at a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Passes {
    pub isa: Isa,
    /// The inner dimension.
    pub depth: usize,
    /// How much of it one pass covers.
    pub step: usize,
    /// Whether the left operand is stored by columns, and so worth copying.
    pub transposed: bool,
}

impl Passes {
    pub(crate) fn scratch_len(self, columns: usize) -> usize {
        Panels::len(self.isa, self.step, columns) + self.staging_len()
    }

    fn staging_len(self) -> usize {
        if self.transposed {
            Panels::len(self.isa, self.step, STAGED_ROWS)
        } else {
            0
        }
    }

    /// An empty inner dimension still takes a pass, to write the output.
    pub(crate) fn ranges(self) -> impl Iterator<Item = Range<usize>> {
        steps(0..self.depth, self.step).chain((self.depth == 0).then_some(0..0))
    }

    /// `pack` fills the panels with a range of the right operand's rows.
    pub(crate) fn run(
        self,
        left: Matrix<'_>,
        pack: &mut dyn FnMut(Range<usize>, &mut Panels<'_>),
        output: &mut Block<'_>,
        finish: Finish<'_>,
        scratch: &mut [f32],
    ) {
        let (staging, scratch) = scratch.split_at_mut(self.staging_len());
        for pass in self.ranges() {
            let finish = finish.pass(pass.start == 0, pass.end == self.depth);
            let left = left.from(0, pass.start);
            let mut right = Panels::new(self.isa, scratch, pass.len(), output.columns());
            pack(pass, &mut right);
            if self.transposed {
                multiply_transposed(left, &right, output, finish, staging);
            } else {
                multiply(left, &right, output, &finish);
            }
        }
    }
}

/// Read in place, each step along the inner dimension would touch another cache line, and often
/// the same cache set.
fn multiply_transposed(
    left: Matrix<'_>,
    right: &Panels<'_>,
    output: &mut Block<'_>,
    finish: Finish<'_>,
    staging: &mut [f32],
) {
    let lanes = right.isa.lanes();
    for rows in steps(0..output.rows(), STAGED_ROWS) {
        let mut staged = Panels::new(right.isa, staging, right.depth, rows.len());
        staged.fill(0, right.depth, left.from(rows.start, 0).transposed());
        for (rows, strip) in steps(rows, lanes).zip(staged.strips()) {
            let left = Matrix::row_major(strip, lanes).transposed();
            let finish = finish.from(rows.start, 0);
            multiply(left, right, &mut output.some_rows(rows), &finish);
        }
    }
}
