//! The axes along which a step computes each position alone.

use super::flow::{Flow, Step};
use super::op::{Op, Softmax, Standardize};
use super::products::{Grouping, Pass};

impl Flow {
    /// The axis of every output that corresponds, position by position, to `axis` of an input, if
    /// each position is computed alone and in the same way. `None` is always safe.
    pub(crate) fn carried_axis(&self, step: &Step, input: usize, axis: usize) -> Option<usize> {
        let (dims, rank) = (
            &self.ty(step.inputs[input]).dims,
            self.rank(*step.outputs.first()?),
        );
        let stretched = || (axis + rank).checked_sub(dims.len());
        let same = |holds: bool| holds.then_some(axis);
        match &step.op {
            Op::Cast | Op::Unary(_) | Op::Clamp(_) | Op::Dropout(_) => Some(axis),
            Op::Broadcast | Op::Binary(_) | Op::Combine(_) | Op::Select => stretched(),
            Op::Transpose(order) => order.iter().position(|&from| from == axis),
            Op::Slice(spans) | Op::Surround(spans) => {
                same(input == 0 && spans[axis].is_all_of(&dims[axis]))
            }
            Op::Gather { axis: along } if input == 1 => Some(along + axis),
            Op::Gather { axis: along } if axis > *along => stretched(),
            Op::Gather { axis: along }
            | Op::Concat { axis: along }
            | Op::Extreme { axis: along, .. }
            | Op::RunningSum { axis: along, .. } => same(axis != *along),
            Op::Resample { axis: along, .. } => same(input == 0 && axis != *along),
            Op::Reduce(_, axes) => same(!axes.contains(&axis)),
            Op::Softmax(Softmax { first_axis, .. })
            | Op::Standardize(Standardize { first_axis, .. }) => {
                same(input == 0 && axis < *first_axis)
            }
            Op::ChannelAffine | Op::NeighbourSum(_) => same(input == 0 && axis != 1),
            Op::Quantize(Grouping { axis: along, block })
            | Op::Dequantize(Grouping { axis: along, block }) => same(if *block == 0 {
                input == 0 && (axis != *along || self.ty(step.inputs[1]).elements().is(1))
            } else {
                axis != *along
            }),
            Op::MatMul(product) => match product.orders.get(input) {
                // The inner axis is the left operand's last, and the right one's last but one.
                Some(order) => order
                    .iter()
                    .rev()
                    .position(|&stored| stored == axis)
                    .filter(|&back| back != input)
                    .map(|back| rank - 1 - back),
                None => same(product.extras.residual == Some(input)),
            },
            Op::ByteProduct => {
                let is_even = step.inputs[2..]
                    .iter()
                    .all(|&operand| self.rank(operand) <= 1)
                    && self.ty(step.inputs[2]).elements().is(1);
                stretched().filter(|_| is_even && input < 2 && axis + 1 + input != dims.len())
            }
            Op::NibbleProduct { .. } => same(input == 0 && axis + 1 < rank),
            Op::Rotate { .. } => same(axis + 1 < rank),
            Op::Place | Op::Band { .. } => same(axis == 0),
            Op::Recurrent(_) => matches!((input, axis), (3, 0) | (0 | 4 | 5, 1)).then_some(1),
            Op::Conv(conv) => same(
                (input == 0 || conv.extras.residual == Some(input))
                    && axis == 0
                    && conv.pass != Pass::Weights,
            ),
            Op::MaxPool(_) | Op::AveragePool { .. } => same(axis < 2),
            _ => None,
        }
    }
}
