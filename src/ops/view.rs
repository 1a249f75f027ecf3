//! Values that are another's bytes: reshapes and contiguous slices.

use smallvec::smallvec;

use super::{Backward, Definition, Flow, Gradients, Io, Op, Result, Value, apply, invalid};
use crate::graph::TensorType;

pub(super) const DEFINITIONS: &[Definition] = &[Definition {
    name: "Identity",
    max_inputs: 1,
    attributes: &[],
    lower: |_, site| Ok(smallvec![site.input(0)?]),
}];

/// The same elements under another shape.
pub(crate) fn reshape(flow: &mut Flow, input: Value, dims: &[usize]) -> Result<Value> {
    let ty = flow.ty(input);
    if TensorType::new(ty.element(), dims)?.elements() != ty.elements() {
        return Err(invalid!("cannot reshape {ty} to {dims:?}"));
    }
    view(flow, input, 0, dims)
}

/// The elements of `input` from `first` on, under the shape `dims`.
pub(crate) fn view(flow: &mut Flow, input: Value, first: usize, dims: &[usize]) -> Result<Value> {
    let whole = flow.ty(input);
    let part = TensorType::new(whole.element(), dims)?;
    if first.saturating_add(part.elements()) > whole.elements() {
        return Err(invalid!("{part} at element {first} overruns {whole}"));
    }
    if part == *whole {
        return Ok(input);
    }
    let offset = first * whole.element().bits() as usize / 8;
    Ok(flow.add_many(View { first, offset }, &[input], &[part])?[0])
}

#[derive(Debug)]
pub(crate) struct View {
    /// The start, in elements and in bytes.
    pub(crate) first: usize,
    offset: usize,
}

impl View {
    /// When run, a plain copy.
    pub(crate) const WHOLE: Self = Self {
        first: 0,
        offset: 0,
    };
}

impl Op for View {
    fn name(&self) -> &str {
        "View"
    }

    fn view_offset(&self) -> Option<usize> {
        Some(self.offset)
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let output = io.output::<u8>(0)?;
        output.copy_from_slice(&io.input(0)?[self.offset..][..output.len()]);
        Ok(())
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let mut seed = at.seed()?;
        let (whole, part) = (flow.ty(at.inputs[0]).clone(), flow.ty(seed).elements());
        if part < whole.elements() {
            let pads = [self.first, whole.elements() - self.first - part];
            let pads = flow.literal(&[2], &pads.map(|pad| pad as i64))?;
            let flat = reshape(flow, seed, &[part])?;
            seed = apply(flow, "Pad", &[flat, pads], &[])?;
        }
        Ok(smallvec![Some(reshape(flow, seed, whole.dims())?)])
    }
}
