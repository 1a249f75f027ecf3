//! Copying between a contiguous tensor and a strided selection of another.

use crate::ops::sweep::{by_width, spread};
use crate::ops::walk::Walk;
use crate::ops::{Io, Result};

/// The side of the squares in which a matrix is transposed.
const TILE: usize = 8;

/// Where each element of a contiguous tensor lies in another.
#[derive(Clone, Debug)]
pub(super) struct Strided {
    pub(super) width: usize,
    pub(super) first: usize,
    pub(super) walk: Walk<1>,
}

impl Strided {
    /// Fills output 0 with the selected elements of input 0.
    pub(super) fn read(&self, io: &mut Io<'_, '_>) -> Result<()> {
        by_width!(self.width, self.read_elements(io.input(0)?, io.output(0)?));
        Ok(())
    }

    /// Fills the selected elements of output 0 with input 0, and the others with input 1.
    pub(super) fn write(&self, io: &mut Io<'_, '_>) -> Result<()> {
        by_width!(
            self.width,
            self.write_elements(io.input(0)?, io.input(1)?, io.output(0)?)
        );
        Ok(())
    }

    /// Whether the selected elements are adjacent and in order.
    pub(super) fn is_contiguous(&self) -> bool {
        matches!(self.walk.loops[..], [(_, [1])])
    }

    fn read_elements<const W: usize>(&self, input: &[u8], output: &mut [u8]) {
        let (input, output) = (input.as_chunks::<W>().0, output.as_chunks_mut::<W>().0);
        if let [(columns, [step @ (2..)]), (rows @ TILE.., [1]), ..] = self.walk.loops[..]
            && columns >= TILE
        {
            return spread(output, TILE * columns, &|first, output| {
                self.read_transposed(input, output, first, [rows, columns], step as usize);
            });
        }
        spread(output, 16, &|first, output| {
            self.read_runs(input, output, first)
        });
    }

    fn read_runs<T: Copy>(&self, input: &[T], output: &mut [T], first: usize) {
        let [step] = self.walk.steps();
        self.walk.runs(first, output.len(), |run, [offset]| {
            let (start, output) = (self.first.wrapping_add_signed(offset), &mut output[run]);
            match step {
                0 => output.fill(input[start]),
                1 => output.copy_from_slice(&input[start..][..output.len()]),
                _ => {
                    for (index, element) in output.iter_mut().enumerate() {
                        *element = input[start.wrapping_add_signed(index as isize * step)];
                    }
                }
            }
        });
    }

    /// Reads several rows at once, so that each line of the input is fetched once for all of them.
    fn read_transposed<T: Copy>(
        &self,
        input: &[T],
        mut output: &mut [T],
        mut first: usize,
        [rows, columns]: [usize; 2],
        step: usize,
    ) {
        while !output.is_empty() {
            let count = TILE
                .min(rows - first / columns % rows)
                .min(output.len() / columns);
            let (band, rest) = output.split_at_mut(count * columns);
            if count < TILE {
                self.read_runs(input, band, first);
            } else {
                let mut start = 0;
                self.walk.runs(first, 1, |_, [offset]| {
                    start = self.first.wrapping_add_signed(offset)
                });
                // The last tile overlaps the one before it, if the columns do not divide evenly.
                for column in (0..columns).step_by(TILE).map(|at| at.min(columns - TILE)) {
                    let tile: [&[T]; TILE] =
                        std::array::from_fn(|at| &input[start + (column + at) * step..][..TILE]);
                    for row in 0..TILE {
                        let line = tile.map(|line| line[row]);
                        band[row * columns + column..][..TILE].copy_from_slice(&line);
                    }
                }
            }
            (output, first) = (rest, first + count * columns);
        }
    }

    fn write_elements<const W: usize>(&self, input: &[u8], filler: &[u8], output: &mut [u8]) {
        let (input, output) = (input.as_chunks::<W>().0, output.as_chunks_mut::<W>().0);
        let ([step], filler) = (self.walk.steps(), filler.as_chunks::<W>().0[0]);
        spread(output, 16, &|_, output| output.fill(filler));
        self.walk.runs(0, input.len(), |run, [offset]| {
            let (start, input) = (self.first.wrapping_add_signed(offset), &input[run]);
            if step == 1 {
                return output[start..][..input.len()].copy_from_slice(input);
            }
            for (index, &element) in input.iter().enumerate() {
                output[start.wrapping_add_signed(index as isize * step)] = element;
            }
        });
    }
}
