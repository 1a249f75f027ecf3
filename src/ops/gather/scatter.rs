//! Writing or adding rows at indices: the inverse of a gather.

use smallvec::smallvec;

use super::{Indices, gather};
use crate::ops::cast::{cast, scalar};
use crate::ops::elementwise::{Rule, combine, where_true};
use crate::ops::generate::count;
use crate::ops::movement::broadcast;
use crate::ops::sweep::{load, overwrites};
use crate::ops::view::reshape;
use crate::ops::walk::Around;
use crate::ops::{Backward, Flow, Gradients, Io, Op, Result, Value, check, unsupported};
use crate::tensor::ElementType::{self, F32, I64};

/// `x` with `updates`, shaped as a gather of `indices` along `axis`, written or added there.
/// Of several writes to one place, the last stays.
pub(super) fn scatter(
    flow: &mut Flow,
    inputs: [Value; 3],
    axis: usize,
    adds: bool,
) -> Result<Value> {
    let [x, indices, updates] = inputs;
    let (element, dims) = (check::same_type(flow, x, updates)?, flow.dims(x));
    check::width(flow, x)?;
    if adds && element != F32 {
        return Err(unsupported!("adding updates of type {element}"));
    }
    let op = Scatter {
        axis,
        adds,
        index_type: Indices::element(flow, indices)?,
        around: Around::axis(&dims, axis),
    };
    flow.add(op, &inputs, element, &dims)
}

#[derive(Debug)]
struct Scatter {
    axis: usize,
    adds: bool,
    index_type: ElementType,
    around: Around,
}

impl Scatter {
    fn each<T>(
        &self,
        indices: Indices<'_>,
        updates: &[T],
        output: &mut [T],
        apply: impl Fn(&mut [T], &[T]),
    ) -> Result<()> {
        let Around { outer, length, .. } = self.around;
        let size = output.len() / (outer * length);
        let places = (0..outer).flat_map(|group| (0..indices.len()).map(move |at| (group, at)));
        for ((group, at), update) in places.zip(updates.chunks(size)) {
            let row = group * length + indices.position(at, length)?;
            apply(&mut output[row * size..][..size], update);
        }
        Ok(())
    }

    /// Whether each update is the last one to its place, shaped to broadcast over the updates.
    fn survivors(&self, flow: &mut Flow, indices: Value, rank: usize) -> Result<Value> {
        let mut dims = flow.dims(indices);
        let turns = count(flow, 0, &[flow.ty(indices).elements()])?;
        let turns = reshape(flow, turns, &dims)?;
        let (places, indices) = (
            count(flow, 0, &[self.around.length])?,
            cast(flow, indices, I64)?,
        );
        let last = scatter(flow, [places, indices, turns], 0, false)?;
        let last = gather(flow, last, indices, 0)?;
        let survives = combine(flow, Rule::Equal, last, turns)?;
        dims.resize(rank - self.axis, 1);
        reshape(flow, survives, &dims)
    }
}

impl Op for Scatter {
    fn name(&self) -> &str {
        "Scatter"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let indices = Indices::new(io, 1, self.index_type)?;
        if self.adds {
            let output = io.output::<f32>(0)?;
            load(output, io.input(0)?, 0);
            self.each(indices, io.input(2)?, output, |row, update| {
                row.iter_mut()
                    .zip(update)
                    .for_each(|(sum, term)| *sum += term);
            })
        } else {
            let output = io.output::<u8>(0)?;
            load(output, io.input(0)?, 0);
            self.each(indices, io.input(2)?, output, <[u8]>::copy_from_slice)
        }
    }

    overwrites!(0);

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (seed, indices) = (at.seed()?, at.inputs[1]);
        let read = gather(flow, seed, indices, self.axis)?;
        if self.adds {
            return Ok(smallvec![Some(seed), None, Some(read)]);
        }
        let dims = flow.dims(read);
        let survives = self.survivors(flow, indices, dims.len())?;
        let read = where_true(flow, survives, read)?;
        let zero = scalar(flow, flow.element(seed), 0.0)?;
        let zeros = broadcast(flow, zero, &dims)?;
        let untouched = scatter(flow, [seed, indices, zeros], self.axis, false)?;
        Ok(smallvec![Some(untouched), None, Some(read)])
    }
}
