//! Reading and writing at indices that the model computes.

use super::Checked;
use super::stored::Stored;
use super::sweep::by_width;
use super::threads::Target;
use super::walk::{Around, Walk};

/// Indices as the model gives them. Negative ones count from the end.
#[derive(Clone, Copy)]
pub(crate) enum Indices<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl Indices<'_> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Narrow(indices) => indices.len(),
            Self::Wide(indices) => indices.len(),
        }
    }

    /// The position that the `at`th index names along an axis of `length`.
    #[inline]
    pub(crate) fn position(self, at: usize, length: usize) -> Checked<usize> {
        let index = match self {
            Self::Narrow(indices) => indices[at].into(),
            Self::Wide(indices) => indices[at],
        };
        let position = usize::try_from(index + if index < 0 { length as i64 } else { 0 });
        let position = position.ok().filter(|&position| position < length);
        position.ok_or_else(|| format!("index {index} is outside an axis of length {length}"))
    }
}

/// The rows of `input`, whose elements have `width` bytes, that `indices` name in each group.
pub(crate) fn gather(
    target: Target,
    around: Around,
    width: usize,
    input: Stored<'_>,
    indices: Indices<'_>,
    output: &mut [u8],
) -> Checked {
    (0..indices.len()).try_for_each(|at| indices.position(at, around.length).map(drop))?;
    match input {
        Stored::Memory(input) => {
            by_width!(width, copy_rows(target, around, input, indices, output))
        }
        outside => fetch_rows(around, around.inner * width, outside, indices, output),
    }
    Ok(())
}

/// Consecutive rows take one read.
fn fetch_rows(
    around: Around,
    row_bytes: usize,
    input: Stored<'_>,
    indices: Indices<'_>,
    output: &mut [u8],
) {
    let position = |at: usize| indices.position(at, around.length).unwrap_or_default();
    for (group, output) in output.chunks_mut(indices.len() * row_bytes).enumerate() {
        let mut at = 0;
        while at < indices.len() {
            let first = position(at);
            let count = (at..indices.len())
                .take_while(|&next| position(next) == first + next - at)
                .count();
            input.read(
                (group * around.length + first) * row_bytes,
                &mut output[at * row_bytes..][..count * row_bytes],
            );
            at += count;
        }
    }
}

fn copy_rows<const W: usize>(
    target: Target,
    around: Around,
    input: &[u8],
    indices: Indices<'_>,
    output: &mut [u8],
) {
    let (input, Around { length, inner, .. }) = (input.as_chunks::<W>().0, around);
    target.spread(output.as_chunks_mut::<W>().0, inner, 1, &|first, output| {
        let (mut group, mut at) = (first / inner / indices.len(), first / inner % indices.len());
        for row in output.chunks_mut(inner) {
            let start = (group * length + indices.position(at, length).unwrap_or_default()) * inner;
            match row {
                [element] => *element = input[start],
                _ => row.copy_from_slice(&input[start..][..inner]),
            }
            at += 1;
            if at == indices.len() {
                (group, at) = (group + 1, 0);
            }
        }
    });
}

/// Has `apply` bring each row of `updates` to the row of `output` that its index names, in order.
pub(crate) fn scatter<T>(
    around: Around,
    indices: Indices<'_>,
    updates: &[T],
    output: &mut [T],
    apply: impl Fn(&mut [T], &[T]),
) -> Checked {
    let Around { outer, length, .. } = around;
    let size = output.len() / (outer * length);
    let places = (0..outer).flat_map(|group| (0..indices.len()).map(move |at| (group, at)));
    for ((group, at), update) in places.zip(updates.chunks(size)) {
        let row = group * length + indices.position(at, length)?;
        apply(&mut output[row * size..][..size], update);
    }
    Ok(())
}

/// Turns tuples of indices into row numbers. `base` gives the part of each that comes from its own
/// position, and `indexed` the length and stride of the axis that each index of a tuple runs along.
pub(crate) fn addresses(
    base: &Walk<1>,
    indexed: &[(usize, usize)],
    indices: Indices<'_>,
    output: &mut [i64],
) -> Checked {
    let [step] = base.steps();
    base.runs(0, output.len(), |run, [start]| {
        for (address, at) in output[run].iter_mut().zip(0..) {
            *address = (start + at * step) as i64;
        }
    });
    for (tuple, address) in output.iter_mut().enumerate() {
        for (at, &(length, stride)) in (tuple * indexed.len()..).zip(indexed) {
            *address += (indices.position(at, length)? * stride) as i64;
        }
    }
    Ok(())
}
