//! A matrix product as a step, and its gradients.

use smallvec::smallvec;

use super::kernel::{Axes, Axis, Product};
use crate::graph::{Dims, TensorType};
use crate::ops::dense::extras::Extras;
use crate::ops::dense::tasks::Machine;
use crate::ops::dense::tile::{Addend, Finish};
use crate::ops::elementwise::clamp_gradient;
use crate::ops::movement::transpose;
use crate::ops::reduce::sum_to;
use crate::ops::view::reshape;
use crate::ops::{Backward, Flow, Gradients, Io, Op, Result, Value, Values, invalid};
use crate::tensor::ElementType;

/// A value of at least two axes, seen through a transposition.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub value: Value,
    /// The value's axis for each of the operand's.
    pub order: Dims,
}

impl Operand {
    pub(crate) fn plain(flow: &Flow, value: Value) -> Self {
        Self {
            value,
            order: (0..flow.dims(value).len()).collect(),
        }
    }

    pub(super) fn transposed(mut self) -> Self {
        let rank = self.order.len();
        self.order.swap(rank - 2, rank - 1);
        self
    }

    fn dims(&self, flow: &Flow) -> Dims {
        self.order
            .iter()
            .map(|&axis| flow.ty(self.value).dims()[axis])
            .collect()
    }

    /// The length and stride of the axis `back` places before the last; missing ones broadcast.
    fn axis(&self, flow: &Flow, back: usize) -> (usize, usize) {
        let dims = flow.ty(self.value).dims();
        let axis = self.order.iter().rev().nth(back);
        axis.map_or((1, 0), |&axis| {
            (dims[axis], dims[axis + 1..].iter().product())
        })
    }
}

/// Everything that defines a product.
#[derive(Clone, Debug)]
pub(crate) struct Factors {
    pub operands: [Operand; 2],
    pub alpha: f32,
    /// With no scale.
    pub extras: Extras<Value>,
}

impl Factors {
    pub(super) fn new(operands: [Operand; 2]) -> Self {
        Self {
            operands,
            alpha: 1.0,
            extras: Extras::default(),
        }
    }

    /// The op, its inputs and the dimensions of its result.
    pub(crate) fn lower(self, flow: &Flow) -> Result<(MatMul, Values, Dims)> {
        let [left, right] = &self.operands;
        let mismatch = || {
            invalid!(
                "cannot multiply {:?} by {:?}",
                left.dims(flow),
                right.dims(flow)
            )
        };
        let batch = (2..left.order.len().max(right.order.len()))
            .rev()
            .map(
                |back| match (left.axis(flow, back), right.axis(flow, back)) {
                    ((1, _), (len, right)) => Ok(Axis {
                        len,
                        strides: [0, right],
                    }),
                    ((len, left), (1, _)) => Ok(Axis {
                        len,
                        strides: [left, 0],
                    }),
                    ((len, left), (other, right)) if len == other => Ok(Axis {
                        len,
                        strides: [left, right],
                    }),
                    _ => Err(mismatch()),
                },
            );
        let (rows, across) = (left.axis(flow, 1), left.axis(flow, 0));
        let (down, columns) = (right.axis(flow, 1), right.axis(flow, 0));
        if across.0 != down.0 {
            return Err(mismatch());
        }
        let axes = Axes {
            batch: batch.collect::<Result<_>>()?,
            rows: Axis {
                len: rows.0,
                strides: [rows.1, 0],
            },
            inner: Axis {
                len: down.0,
                strides: [across.1, down.1],
            },
            columns: Axis {
                len: columns.0,
                strides: [0, columns.1],
            },
        };
        let dims: Dims = axes
            .batch
            .iter()
            .map(|axis| axis.len)
            .chain([rows.0, columns.0])
            .collect();
        // Planning multiplies sizes, so they are checked first.
        TensorType::new(ElementType::F32, &dims)?;
        let (extras, inputs) = self.extras.after([left.value, right.value]);
        let product = Product::new(Machine::new(flow.threads), axes);
        let orders = self.operands.map(|operand| operand.order);
        Ok((
            MatMul {
                orders,
                alpha: self.alpha,
                extras,
                product,
            },
            inputs,
            dims,
        ))
    }

    pub(super) fn add(self, flow: &mut Flow) -> Result<Value> {
        let (op, inputs, dims) = self.lower(flow)?;
        flow.add(op, &inputs, ElementType::F32, &dims)
    }

    /// The gradient of one operand's value.
    fn gradient(&self, flow: &mut Flow, side: usize, mut seed: Value) -> Result<Value> {
        let (own, mut other) = (&self.operands[side], self.operands[1 - side].clone());
        let mut dims = own.dims(flow);
        if side == 1 && dims.len() == 2 && other.order.is_sorted() {
            // Weights shared by a batch: one product sums over all of it.
            let rows = other.dims(flow).iter().rev().skip(1).product();
            let flat = reshape(flow, other.value, &[rows, dims[0]])?;
            (other, seed) = (
                Operand::plain(flow, flat),
                reshape(flow, seed, &[rows, dims[1]])?,
            );
        }
        let mut operands = [Operand::plain(flow, seed), other.transposed()];
        operands.rotate_left(side);
        let mut order = own.order.clone();
        let rank = order.len();
        if order[rank - 2] > order[rank - 1] {
            // Computing the transpose directly saves transposing it afterwards.
            operands.reverse();
            operands = operands.map(Operand::transposed);
            order.swap(rank - 2, rank - 1);
            dims.swap(rank - 2, rank - 1);
        }
        let gradient = Self {
            alpha: self.alpha,
            ..Self::new(operands)
        }
        .add(flow)?;
        let gradient = sum_to(flow, gradient, &dims)?;
        let mut inverse: Dims = (0..rank).collect();
        inverse.sort_by_key(|&axis| order[axis]);
        transpose(flow, gradient, &inverse)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MatMul {
    orders: [Dims; 2],
    alpha: f32,
    extras: Extras<usize>,
    product: Product,
}

impl MatMul {
    pub(crate) fn factors(&self, inputs: &[Value]) -> Factors {
        let operands = [0, 1].map(|side| Operand {
            value: inputs[side],
            order: self.orders[side].clone(),
        });
        Factors {
            operands,
            alpha: self.alpha,
            extras: self.extras.values(inputs),
        }
    }

    fn compute(&self, io: &mut Io<'_, '_>, addend: Addend<'_>) -> Result<()> {
        let [_, column_bias] = self.extras.vectors(io)?;
        let alpha = (self.alpha != 1.0).then_some(self.alpha);
        let finish = Finish {
            alpha,
            column_bias,
            addend,
            clamp: self.extras.clamp,
            ..Finish::default()
        };
        self.product.run(
            [io.input(0)?, io.input(1)?],
            finish,
            io.output(0)?,
            io.scratch()?,
        );
        Ok(())
    }
}

impl Op for MatMul {
    fn name(&self) -> &str {
        "MatMul"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.compute(io, self.extras.addend(io, self.product.columns())?)
    }

    fn in_place_inputs(&self) -> &[usize] {
        self.extras.residual.as_slice()
    }

    fn run_in_place(&self, _: usize, io: &mut Io<'_, '_>) -> Result<()> {
        self.compute(io, Addend::Output)
    }

    fn scratch_bytes(&self) -> usize {
        self.product.scratch_len() * size_of::<f32>()
    }

    fn flops(&self) -> f64 {
        2.0 * self.product.multiply_adds()
    }

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        let Some(order) = self.orders.get(input) else {
            return (self.extras.residual == Some(input)).then_some(axis);
        };
        let back = order.iter().rev().position(|&stored| stored == axis)?;
        // The inner axis is the left operand's last, and the right one's last but one.
        let rank = self.orders[0].len().max(self.orders[1].len());
        (back != input).then_some(rank - 1 - back)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let mut seed = at.seed()?;
        if let Some([low, high]) = self.extras.clamp {
            seed = clamp_gradient(flow, at.outputs[0], seed, low, high)?;
        }
        let mut gradients: Gradients = smallvec![None; at.inputs.len()];
        for input in (0..at.inputs.len()).rev().filter(|&input| at.wanted[input]) {
            gradients[input] = Some(match input {
                0 | 1 => self.factors(at.inputs).gradient(flow, input, seed)?,
                _ => sum_to(flow, seed, &flow.dims(at.inputs[input]))?,
            });
        }
        Ok(gradients)
    }
}
