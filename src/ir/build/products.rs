//! Matrix products and convolutions.

use super::Builder;
use crate::ir::{
    Axes, Conv, Extras, Flow, MatMul, Op, Result, Shape, Size, Value, Values, invalid,
};
use crate::tensor::ElementType::F32;

/// A value of at least two axes, seen through a transposition.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub value: Value,
    /// The value's axis for each of the operand's.
    pub order: Axes,
}

impl Operand {
    pub(crate) fn plain(flow: &Flow, value: Value) -> Self {
        Self {
            value,
            order: (0..flow.rank(value)).collect(),
        }
    }

    pub(crate) fn transposed(mut self) -> Self {
        let rank = self.order.len();
        self.order.swap(rank - 2, rank - 1);
        self
    }

    pub(crate) fn dims(&self, flow: &Flow) -> Shape {
        self.order
            .iter()
            .map(|&axis| flow.ty(self.value).dims[axis].clone())
            .collect()
    }
}

/// Everything that defines a matrix product.
#[derive(Clone, Debug)]
pub(crate) struct Factors {
    pub operands: [Operand; 2],
    pub alpha: f32,
    pub extras: Extras<Value>,
}

impl Factors {
    pub(crate) fn new(operands: [Operand; 2]) -> Self {
        Self {
            operands,
            alpha: 1.0,
            extras: Extras::default(),
        }
    }

    pub(crate) fn of(op: &MatMul, inputs: &[Value]) -> Self {
        Self {
            operands: [0, 1].map(|side| Operand {
                value: inputs[side],
                order: op.orders[side].clone(),
            }),
            alpha: op.alpha,
            extras: op.extras.values(inputs),
        }
    }

    /// The op and its inputs.
    pub(crate) fn into_op(self) -> (Op, Values) {
        let (extras, inputs) = self
            .extras
            .after(&self.operands.each_ref().map(|operand| operand.value));
        let orders = self.operands.map(|operand| operand.order);
        (
            Op::MatMul(MatMul {
                orders,
                alpha: self.alpha,
                extras,
                quantized: None,
            }),
            inputs,
        )
    }
}

impl Builder {
    /// The shape of the product of matrices, or stacks of them, of these shapes.
    pub(crate) fn product_dims(&self, left: &[Size], right: &[Size]) -> Result<Shape> {
        let mismatch = || {
            invalid!(
                "cannot multiply {} by {}",
                self.list(left),
                self.list(right)
            )
        };
        let ([batch @ .., rows, across], [other @ .., down, columns]) = (left, right) else {
            return Err(mismatch());
        };
        let batch = self
            .broadcast_dims(batch, other)
            .ok()
            .filter(|_| self.symbols.agree(across, down));
        Ok(batch
            .ok_or_else(mismatch)?
            .into_iter()
            .chain([rows.clone(), columns.clone()])
            .collect())
    }

    pub(crate) fn product(&mut self, factors: Factors) -> Result<Value> {
        let [left, right] = factors
            .operands
            .each_ref()
            .map(|operand| operand.dims(self));
        let dims = self.product_dims(&left, &right)?;
        let (op, inputs) = factors.into_op();
        self.add(op, &inputs, F32, &dims)
    }

    /// Of two `f32` values with at least two axes each.
    pub(crate) fn matmul(&mut self, left: Value, right: Value) -> Result<Value> {
        self.product(Factors::new(
            [left, right].map(|value| Operand::plain(self, value)),
        ))
    }

    pub(crate) fn convolve(
        &mut self,
        mut conv: Conv,
        operands: [Value; 2],
        extras: Extras<Value>,
        dims: &[Size],
    ) -> Result<Value> {
        let inputs;
        (conv.extras, inputs) = extras.after(&operands);
        self.add(Op::Conv(conv.into()), &inputs, F32, dims)
    }
}
