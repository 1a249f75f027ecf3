//! Copying between a contiguous tensor and a strided selection of another.

use super::Checked;
use super::sweep::by_width;
use super::threads::Target;
use super::walk::{Around, Walk};

/// The side of the squares in which a matrix is transposed.
const TILE: usize = 8;

/// Where each element of a contiguous tensor lies in another.
#[derive(Clone, Debug)]
pub(crate) struct Strided {
    pub(crate) width: usize,
    pub(crate) first: usize,
    pub(crate) walk: Walk<1>,
}

impl Strided {
    /// Fills `output` with the selected elements of `input`.
    pub(crate) fn read(&self, target: Target, input: &[u8], output: &mut [u8]) {
        fn of_width<const W: usize>(
            this: &Strided,
            target: Target,
            input: &[u8],
            output: &mut [u8],
        ) {
            this.read_elements(target, input.as_chunks::<W>().0, output.as_chunks_mut().0);
        }
        by_width!(self.width, of_width(self, target, input, output));
    }

    /// Fills the selected elements of `output` with `input`, and the others with `filler`.
    pub(crate) fn write(&self, target: Target, [input, filler]: [&[u8]; 2], output: &mut [u8]) {
        fn of_width<const W: usize>(
            this: &Strided,
            target: Target,
            [input, filler]: [&[u8]; 2],
            output: &mut [u8],
        ) {
            let (filler, output) = (filler.as_chunks::<W>().0[0], output.as_chunks_mut().0);
            target.spread(output, 16, 1, &|_, output| output.fill(filler));
            this.write_runs(input.as_chunks().0, output);
        }
        by_width!(self.width, of_width(self, target, [input, filler], output));
    }

    fn read_elements<T: Copy + Send + Sync>(&self, target: Target, input: &[T], output: &mut [T]) {
        if let [(columns, [step @ (2..)]), (rows @ TILE.., [1]), ..] = self.walk.loops[..]
            && columns >= TILE
        {
            return target.spread(output, TILE * columns, 2, &|first, output| {
                self.read_transposed(input, output, first, [rows, columns], step as usize);
            });
        }
        target.spread(output, 16, 1, &|first, output| {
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

    fn write_runs<T: Copy>(&self, input: &[T], output: &mut [T]) {
        let [step] = self.walk.steps();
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

/// Joins `parts`, each of which has `rows` rows, row by row.
pub(crate) fn concatenate(target: Target, rows: usize, parts: &[&[u8]], output: &mut [u8]) {
    let row_bytes = output.len() / rows;
    target.spread(output, 64, 1, &|first, output| {
        let end = first + output.len();
        for row in first / row_bytes..end.div_ceil(row_bytes) {
            let mut start = row * row_bytes;
            for part in parts {
                let bytes = part.len() / rows;
                let (from, to) = (start.max(first), (start + bytes).min(end));
                if from < to {
                    let source = &part[row * bytes + from - start..][..to - from];
                    output[from - first..to - first].copy_from_slice(source);
                }
                start += bytes;
            }
        }
    });
}

/// Writes each group of `rows` into its group of `output`, which `around` describes in bytes, from
/// its start on. Equal runs of groups share a start. The rows before it come from any `past`, and
/// with one the rows after them are zero.
pub(crate) fn place_rows(
    around: Around,
    past: Option<&[u8]>,
    rows: &[u8],
    starts: &[i64],
    output: &mut [u8],
) -> Checked {
    let Around {
        outer,
        length,
        inner,
    } = around;
    let (added, earlier) = (
        rows.len() / outer,
        past.map_or(length * inner, |past| past.len() / outer),
    );
    let most = earlier.min((length * inner).saturating_sub(added)) / inner;
    if let Some(start) = starts
        .iter()
        .find(|&&start| !(0..=most as i64).contains(&start))
    {
        return Err(format!(
            "new rows cannot start at {start}, only from 0 to {most}"
        ));
    }
    for (group, output) in output.chunks_mut(length * inner).enumerate() {
        let (before, rest) =
            output.split_at_mut(starts[group / (outer / starts.len())] as usize * inner);
        rest[..added].copy_from_slice(&rows[group * added..][..added]);
        if let Some(past) = past {
            before.copy_from_slice(&past[group * earlier..][..before.len()]);
            rest[added..].fill(0);
        }
    }
    Ok(())
}
