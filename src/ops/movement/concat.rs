//! Joining tensors along an axis.

use super::slice_axis;
use crate::ops::Accepts::Any;
use crate::ops::registry::{define, one};
use crate::ops::sweep::spread;
use crate::ops::{Backward, Definition, Flow, Gradients, Io, MAX_INPUTS, Op, Result, Value};
use crate::ops::{check, invalid};

pub(super) const DEFINITIONS: &[Definition] = &[define(
    "Concat",
    usize::MAX,
    &[Any("axis")],
    |flow, site| {
        let parts = check::all_inputs(site)?;
        let axis = check::required(site.int("axis")?, "attribute axis")?;
        one(concat(
            flow,
            &parts,
            check::axis(axis, flow.dims(parts[0]).len())?,
        ))
    },
)];

/// One or more `parts`, end to end along `axis`.
pub(crate) fn concat(flow: &mut Flow, parts: &[Value], axis: usize) -> Result<Value> {
    let (first, mut dims) = (parts[0], flow.dims(parts[0]));
    dims[axis] = 0;
    for &part in parts {
        check::same_type(flow, first, part)?;
        let own = flow.dims(part);
        if own.len() != dims.len() || (0..own.len()).any(|at| at != axis && own[at] != dims[at]) {
            let (first, part) = (flow.ty(first), flow.ty(part));
            return Err(invalid!("cannot join {first} and {part} along axis {axis}"));
        }
        dims[axis] = dims[axis].saturating_add(own[axis]);
    }
    check::size(&dims)?;
    let mut parts = parts.to_vec();
    parts.retain(|&part| flow.dims(part)[axis] > 0);
    if parts.len() <= 1 {
        return Ok(parts.pop().unwrap_or(first));
    }
    if parts.len() > MAX_INPUTS {
        let groups = parts
            .chunks(MAX_INPUTS)
            .map(|group| concat(flow, group, axis));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        return concat(flow, &groups, axis);
    }
    let op = Concat {
        axis,
        lengths: parts.iter().map(|&part| flow.dims(part)[axis]).collect(),
        rows: dims[..axis].iter().product(),
        stride: dims[axis + 1..].iter().product::<usize>() * check::width(flow, first)?,
    };
    flow.add(op, &parts, flow.element(first), &dims)
}

#[derive(Debug)]
struct Concat {
    axis: usize,
    /// Each part's length along the axis.
    lengths: Vec<usize>,
    /// The product of the axes before it.
    rows: usize,
    /// The bytes in one position along it.
    stride: usize,
}

impl Op for Concat {
    fn name(&self) -> &str {
        "Concat"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (parts, output) = (io.inputs, io.output::<u8>(0)?);
        let row_bytes = output.len() / self.rows;
        spread(output, 64, &|first, output| {
            let end = first + output.len();
            for row in first / row_bytes..end.div_ceil(row_bytes) {
                let mut start = row * row_bytes;
                for (part, length) in parts.iter().zip(&self.lengths) {
                    let bytes = length * self.stride;
                    let (from, to) = (start.max(first), (start + bytes).min(end));
                    if from < to {
                        let source = &part[row * bytes + from - start..][..to - from];
                        output[from - first..to - first].copy_from_slice(source);
                    }
                    start += bytes;
                }
            }
        });
        Ok(())
    }

    fn concatenates(&self) -> bool {
        self.rows == 1
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        (axis != self.axis).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (seed, mut end) = (at.seed()?, 0);
        let gradients = self
            .lengths
            .iter()
            .zip(at.wanted)
            .map(|(&length, &wanted)| {
                end += length;
                let gradient = wanted.then(|| slice_axis(flow, seed, self.axis, end - length..end));
                gradient.transpose()
            });
        gradients.collect()
    }
}
