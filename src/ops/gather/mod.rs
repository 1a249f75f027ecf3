//! Reading and writing at indices that the model computes.

mod addresses;
mod scatter;

use smallvec::smallvec;

use super::Accepts::Any;
use super::cast::{Wide, scalar};
use super::movement::{broadcast, slice_axis};
use super::registry::{define, one};
use super::sweep::{by_width, spread};
use super::view::reshape;
use super::walk::Around;
use super::{Backward, Definition, Flow, Gradients, Io, Op, Result, Value, check, invalid};
use crate::graph::Dims;
use crate::tensor::ElementType::{self, I32, I64};

pub(super) const DEFINITIONS: &[&[Definition]] = &[
    &[define("Gather", 2, &[Any("axis")], |flow, site| {
        let (x, indices) = (site.input(0)?, site.input(1)?);
        one(gather(flow, x, indices, check::axis_of(flow, site, x, 0)?))
    })],
    addresses::DEFINITIONS,
];

/// Indices as the model gives them.
#[derive(Clone, Copy)]
enum Indices<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Indices<'a> {
    fn element(flow: &Flow, indices: Value) -> Result<ElementType> {
        match flow.element(indices) {
            element @ (I32 | I64) => Ok(element),
            other => Err(invalid!("its indices have type {other}, not i32 or i64")),
        }
    }

    fn new(io: &Io<'_, 'a>, input: usize, element: ElementType) -> Result<Self> {
        match element {
            I32 => io.input(input).map(Self::Narrow),
            _ => io.input(input).map(Self::Wide),
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Narrow(indices) => indices.len(),
            Self::Wide(indices) => indices.len(),
        }
    }

    fn get(self, at: usize) -> i64 {
        match self {
            Self::Narrow(indices) => indices[at].into(),
            Self::Wide(indices) => indices[at],
        }
    }

    /// The position that the `at`th index names along an axis of `length`.
    fn position(self, at: usize, length: usize) -> Result<usize> {
        let index = self.get(at);
        check::position(index, length)
            .ok_or_else(|| invalid!("index {index} is outside an axis of length {length}"))
    }
}

/// The given positions along one axis of `x`.
pub(super) fn pick(flow: &mut Flow, x: Value, axis: usize, positions: &[i64]) -> Result<Value> {
    let indices = flow.literal(&[positions.len()], positions)?;
    gather(flow, x, indices, axis)
}

fn gather(flow: &mut Flow, x: Value, indices: Value, axis: usize) -> Result<Value> {
    let (from, index_dims) = (flow.dims(x), flow.dims(indices));
    let dims = [&from[..axis], &index_dims, &from[axis + 1..]].concat();
    let index_type = Indices::element(flow, indices)?;
    if flow.ty(indices).elements() == 1
        && let Some(known) = flow.known(indices)?
    {
        let index = i64::at(index_type, known.bytes().unwrap_or_default(), 0);
        let at = Indices::Wide(&[index]).position(0, from[axis])?;
        let slice = slice_axis(flow, x, axis, at..at + 1)?;
        return reshape(flow, slice, &dims);
    }
    let op = Gather {
        axis,
        index_rank: index_dims.len(),
        index_type,
        around: Around::axis(&from, axis),
        width: check::width(flow, x)?,
    };
    flow.add(op, &[x, indices], flow.element(x), &Dims::from(dims))
}

#[derive(Debug)]
struct Gather {
    axis: usize,
    index_rank: usize,
    index_type: ElementType,
    around: Around,
    width: usize,
}

impl Gather {
    fn copy<const W: usize>(&self, input: &[u8], indices: Indices<'_>, output: &mut [u8]) {
        let (input, Around { length, inner, .. }) = (input.as_chunks::<W>().0, self.around);
        spread(output.as_chunks_mut::<W>().0, inner, &|first, output| {
            let (mut group, mut at) =
                (first / inner / indices.len(), first / inner % indices.len());
            for row in output.chunks_mut(inner) {
                let position = check::position(indices.get(at), length).unwrap_or_default();
                let start = (group * length + position) * inner;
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
}

impl Op for Gather {
    fn name(&self) -> &str {
        "Gather"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let indices = Indices::new(io, 1, self.index_type)?;
        for at in 0..indices.len() {
            indices.position(at, self.around.length)?;
        }
        by_width!(self.width, self.copy(io.input(0)?, indices, io.output(0)?));
        Ok(())
    }

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        match input {
            0 if axis < self.axis => Some(axis),
            0 => (axis > self.axis).then(|| axis + self.index_rank - 1),
            _ => Some(self.axis + axis),
        }
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let seed = at.seed()?;
        let zero = scalar(flow, flow.element(seed), 0.0)?;
        let zeros = broadcast(flow, zero, &flow.dims(at.inputs[0]))?;
        Ok(smallvec![Some(scatter::scatter(
            flow,
            [zeros, at.inputs[1], seed],
            self.axis,
            true
        )?)])
    }
}
