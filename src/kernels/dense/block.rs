//! Rectangles of a matrix, and cutting an output into rectangles that threads write at once.

use std::marker::PhantomData;
use std::ops::Range;

use crate::kernels::threads::{Crew, part};

/// A matrix to read. Its extent is given by whatever it is combined with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix<'a> {
    pub data: &'a [f32],
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<'a> Matrix<'a> {
    pub(crate) fn row_major(data: &'a [f32], row_stride: usize) -> Self {
        Self {
            data,
            row_stride,
            column_stride: 1,
        }
    }

    pub(crate) fn transposed(self) -> Self {
        Self {
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    /// The part that starts at an element.
    pub(crate) fn from(self, row: usize, column: usize) -> Self {
        let start = row * self.row_stride + column * self.column_stride;
        Self {
            data: &self.data[start.min(self.data.len())..],
            ..self
        }
    }

    /// Panics unless the matrix has this many rows and columns.
    pub(crate) fn assert_covers(self, rows: usize, columns: usize) {
        if rows > 0 && columns > 0 {
            let down = (rows - 1).saturating_mul(self.row_stride);
            let across = (columns - 1).saturating_mul(self.column_stride);
            assert!(
                down.saturating_add(across) < self.data.len(),
                "matrix is too short"
            );
        }
    }
}

/// Exclusive access to a rectangle of a row-major matrix, though not to the gaps between its rows.
pub(crate) struct Block<'a> {
    start: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> Block<'a> {
    pub(crate) fn new(data: &'a mut [f32], rows: usize, columns: usize, stride: usize) -> Self {
        assert!(columns <= stride && rows.saturating_mul(stride) <= data.len());
        Self {
            start: data.as_mut_ptr(),
            rows,
            columns,
            stride,
            borrow: PhantomData,
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn columns(&self) -> usize {
        self.columns
    }

    /// The first element, and the distance between rows.
    pub(super) fn raw(&mut self) -> (*mut f32, usize) {
        (self.start, self.stride)
    }

    pub(crate) fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: the row is part of the rectangle, which stays borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.stride), self.columns) }
    }

    pub(crate) fn some_rows(&mut self, rows: Range<usize>) -> Block<'_> {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        let start = self.start.wrapping_add(rows.start * self.stride);
        Block {
            start,
            rows: rows.len(),
            ..*self
        }
    }

    /// All elements of a block as wide as its matrix.
    pub(crate) fn into_slice(self) -> &'a mut [f32] {
        assert_eq!(self.columns, self.stride);
        // SAFETY: with no gaps between rows, the rectangle is exactly this range.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.rows * self.columns) }
    }
}

/// An axis cut into nearly equal parts at multiples of `unit`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    len: usize,
    unit: usize,
    parts: usize,
}

impl Cut {
    /// Makes fewer parts if there are not enough units.
    pub(crate) fn new(len: usize, unit: usize, parts: usize) -> Self {
        Self {
            len,
            unit,
            parts: parts.min(len.div_ceil(unit)).max(1),
        }
    }

    pub(crate) fn whole(len: usize) -> Self {
        Self::new(len, 1, 1)
    }

    /// A part for each position.
    pub(crate) fn each(len: usize) -> Self {
        Self::new(len, 1, len)
    }

    /// The fewest parts of at most `limit`, which is a multiple of `unit`.
    pub(crate) fn up_to(len: usize, unit: usize, limit: usize) -> Self {
        Self::new(len, unit, len.div_ceil(limit))
    }

    pub(crate) fn ranges(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.parts).map(move |index| self.part(index))
    }

    /// An upper bound on the length of a part, in whole units.
    pub(crate) fn longest(self) -> usize {
        self.len.div_ceil(self.unit).div_ceil(self.parts) * self.unit
    }

    pub(crate) fn parts(self) -> usize {
        self.parts
    }

    fn part(self, index: usize) -> Range<usize> {
        let units = part(self.len.div_ceil(self.unit), self.parts, index);
        units.start * self.unit..self.len.min(units.end * self.unit)
    }
}

/// Consecutive row-major matrices, cut along all three axes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub matrices: Cut,
    pub rows: Cut,
    pub columns: Cut,
}

/// Where a cell lies in its grid.
pub(crate) struct Place {
    pub matrices: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// The same rectangle in each of some consecutive matrices.
pub(crate) struct Cell<'a> {
    first: Block<'a>,
    matrices: Range<usize>,
    matrix_len: usize,
}

impl Cell<'_> {
    /// The rectangle in a matrix, which is numbered as in the grid.
    pub(crate) fn block(&mut self, matrix: usize) -> Block<'_> {
        assert!(self.matrices.contains(&matrix));
        let offset = (matrix - self.matrices.start) * self.matrix_len;
        Block {
            start: self.first.start.wrapping_add(offset),
            ..self.first
        }
    }
}

struct SharedOutput(*mut f32);

// SAFETY: `Grid::for_each` gives each thread different elements.
unsafe impl Sync for SharedOutput {}

impl Grid {
    pub(crate) fn cells(self) -> usize {
        self.matrices.parts * self.rows.parts * self.columns.parts
    }

    /// Calls `work` for each cell of `output`, with a worker's scratch.
    pub(crate) fn for_each(
        self,
        crew: Crew,
        output: &mut [f32],
        scratch: &mut [f32],
        work: impl Fn(Place, Cell<'_>, &mut [f32]) + Sync,
    ) {
        self.for_each_within(crew, (output, self.columns.len, 0), scratch, work);
    }

    /// [`for_each`](Self::for_each) where the grid covers only the columns from `skipped` on, of
    /// rows `stride` long.
    pub(crate) fn for_each_within(
        self,
        crew: Crew,
        (output, stride, skipped): (&mut [f32], usize, usize),
        scratch: &mut [f32],
        work: impl Fn(Place, Cell<'_>, &mut [f32]) + Sync,
    ) {
        assert!(skipped.saturating_add(self.columns.len) <= stride);
        let matrix_len = self.rows.len.saturating_mul(stride);
        assert_eq!(output.len(), self.matrices.len.saturating_mul(matrix_len));
        if output.is_empty() {
            return;
        }
        let shared = &SharedOutput(output.as_mut_ptr());
        // Each task number comes up once, and different numbers give disjoint cells.
        crew.run(0..self.cells(), scratch, |task, scratch| {
            let columns = self.columns.part(task % self.columns.parts);
            let rows = self.rows.part(task / self.columns.parts % self.rows.parts);
            let matrices = self
                .matrices
                .part(task / self.columns.parts / self.rows.parts);
            let offset =
                matrices.start * matrix_len + rows.start * stride + skipped + columns.start;
            let first = Block {
                start: shared.0.wrapping_add(offset),
                rows: rows.len(),
                columns: columns.len(),
                stride,
                borrow: PhantomData,
            };
            let cell = Cell {
                first,
                matrices: matrices.clone(),
                matrix_len,
            };
            work(
                Place {
                    matrices,
                    rows,
                    columns,
                },
                cell,
                scratch,
            );
        });
    }
}
