//! A scale and a shift for each channel.

use smallvec::smallvec;

use crate::graph::Dims;
use crate::ops::elementwise::multiply;
use crate::ops::reduce::{sum_products_to, sum_to};
use crate::ops::sweep::{each_row, map, overwrites, part};
use crate::ops::view::reshape;
use crate::ops::walk::Around;
use crate::ops::{Backward, Flow, Gradients, Io, Op, Result, Value};
use crate::tensor::ElementType::F32;

/// `x * scale + shift`, from inputs `x`, `scale[C]` and `shift[C]`, where axis 1 of `x` is `C`.
#[derive(Debug)]
pub(crate) struct ChannelAffine {
    around: Around,
}

pub(super) fn channel_affine(
    flow: &mut Flow,
    x: Value,
    scale: Value,
    shift: Value,
) -> Result<Value> {
    let dims = flow.dims(x);
    let around = Around::axis(&dims, 1);
    flow.add(ChannelAffine { around }, &[x, scale, shift], F32, &dims)
}

/// The shape under which a vector of channels broadcasts over `dims`.
pub(super) fn channel_dims(dims: &[usize]) -> Dims {
    let mut channels = Dims::from_elem(1, dims.len() - 1);
    channels[0] = dims[1];
    channels
}

impl Op for ChannelAffine {
    fn name(&self) -> &str {
        "ChannelAffine"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (x, scales, shifts) = (io.input(0)?, io.input::<f32>(1)?, io.input::<f32>(2)?);
        let Around { length, inner, .. } = self.around;
        each_row(io.output(0)?, inner, 1, &|plane, y| {
            let (scale, shift) = (scales[plane % length], shifts[plane % length]);
            map(y, part(x, plane * inner, inner), move |x| x * scale + shift);
        });
        Ok(())
    }

    overwrites!(0);

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        (input == 0 && axis != 1).then_some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (x, seed) = (at.inputs[0], at.seed()?);
        let (dims, vector) = (channel_dims(&flow.dims(x)), [self.around.length]);
        let (by_scale, by_shift) = (
            sum_products_to(flow, seed, x, &dims)?,
            sum_to(flow, seed, &dims)?,
        );
        let (by_scale, by_shift) = (
            reshape(flow, by_scale, &vector)?,
            reshape(flow, by_shift, &vector)?,
        );
        let scale = reshape(flow, at.inputs[1], &dims)?;
        Ok(smallvec![
            Some(multiply(flow, seed, scale)?),
            Some(by_scale),
            Some(by_shift)
        ])
    }
}
