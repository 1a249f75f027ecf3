//! Repeating a tensor along its axes.

use smallvec::smallvec;

use super::strided::Strided;
use crate::ops::reduce::sum_to;
use crate::ops::registry::{define, one};
use crate::ops::view::reshape;
use crate::ops::walk::Stretch;
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Value, check, invalid};

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Expand", 2, &[], |flow, site| {
        let dims = check::lengths(&flow.integers(site.input(1)?, "shape")?, "shape")?;
        one(broadcast(flow, site.input(0)?, &dims))
    }),
    define("Tile", 2, &[], |flow, site| {
        let repeats = check::lengths(&flow.integers(site.input(1)?, "repeats")?, "repeats")?;
        let mut x = site.input(0)?;
        if repeats.len() != flow.dims(x).len() {
            return Err(invalid!(
                "{} repeats do not fit {}",
                repeats.len(),
                flow.ty(x)
            ));
        }
        for (axis, &times) in repeats.iter().enumerate().filter(|&(_, &times)| times != 1) {
            let mut dims = flow.dims(x);
            dims.insert(axis, 1);
            x = reshape(flow, x, &dims)?;
            dims[axis] = times;
            x = broadcast(flow, x, &dims)?;
            dims.remove(axis);
            dims[axis] *= times;
            x = reshape(flow, x, &dims)?;
        }
        one(Ok(x))
    }),
];

/// `x` stretched against `dims` by NumPy's rule.
pub(crate) fn broadcast(flow: &mut Flow, x: Value, dims: &[usize]) -> Result<Value> {
    check::size(dims)?;
    let stretch = Stretch::new([flow.dims(x)], dims)?;
    let dims = stretch.dims.clone();
    if check::size(&dims)? == flow.ty(x).elements() {
        return reshape(flow, x, &dims);
    }
    let source = Strided {
        width: check::width(flow, x)?,
        first: 0,
        walk: stretch.walk.clone(),
    };
    flow.add(Broadcast { stretch, source }, &[x], flow.element(x), &dims)
}

#[derive(Debug)]
struct Broadcast {
    stretch: Stretch<1>,
    source: Strided,
}

impl Op for Broadcast {
    fn name(&self) -> &str {
        "Expand"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.source.read(io)
    }

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        self.stretch.carried_axis(input, axis)
    }

    fn repeats_along(&self, axis: usize) -> bool {
        self.stretch.repeats_along(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        Ok(smallvec![Some(sum_to(
            flow,
            at.seed()?,
            &flow.dims(at.inputs[0])
        )?)])
    }
}
