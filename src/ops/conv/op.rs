//! A pass of a convolution as a step, and its gradients.

use std::sync::Arc;

use smallvec::smallvec;

use super::plan::{Pass, Plan, plan};
use super::pooled::Pooled;
use super::shape::{Epilogue, Shape};
use super::winograd;
use crate::graph::{Dims, TensorType};
use crate::ops::dense::extras::Extras;
use crate::ops::dense::tasks::Machine;
use crate::ops::dense::tile::Addend;
use crate::ops::dense::window::Window;
use crate::ops::elementwise::{clamp_gradient, multiply};
use crate::ops::reduce::{sum_products_to, sum_to};
use crate::ops::view::reshape;
use crate::ops::{Backward, Flow, Gradients, Io, Op, Result, Value, unsupported};
use crate::tensor::ElementType;

#[derive(Clone, Debug)]
pub(crate) struct Conv {
    shape: Shape,
    pass: Pass,
    plan: Arc<dyn Plan>,
    pub(crate) extras: Extras<usize>,
}

pub(super) fn add(
    flow: &mut Flow,
    shape: Shape,
    pass: Pass,
    operands: [Value; 2],
    extras: Extras<Value>,
    dims: &[usize],
) -> Result<Value> {
    // Planning multiplies sizes, so they are checked first.
    TensorType::new(ElementType::F32, dims)?;
    let (extras, inputs) = extras.after(operands);
    let plan = plan(Machine::new(flow.threads), shape, pass).into();
    flow.add(
        Conv {
            shape,
            pass,
            plan,
            extras,
        },
        &inputs,
        ElementType::F32,
        dims,
    )
}

impl Conv {
    /// Whether [`Extras::scale`] applies to the result, and not to an operand.
    pub(crate) fn scales_result(&self) -> bool {
        self.pass == Pass::Forward
    }

    pub(crate) fn takes_residual(&self) -> bool {
        self.plan.takes_residual()
    }

    /// This convolution with max pooling after it, if that is worthwhile. It takes on nothing
    /// more, and has no gradient.
    pub(crate) fn pooled(&self, threads: usize, pool: Window) -> Option<impl Op + use<>> {
        let machine = Machine::new(threads);
        let is_direct =
            self.pass == Pass::Forward && winograd::plan(machine, self.shape, self.pass).is_none();
        let plan = Pooled::new(machine, self.shape, pool)
            .filter(|_| is_direct && self.extras.residual.is_none())?;
        Some(PooledConv(Self {
            plan: Arc::new(plan),
            ..self.clone()
        }))
    }

    fn compute(&self, io: &mut Io<'_, '_>, residual: Addend<'_>) -> Result<()> {
        let [scale, bias] = self.extras.vectors(io)?;
        let epilogue = Epilogue {
            scale,
            bias,
            residual,
            clamp: self.extras.clamp,
        };
        self.plan.run(
            [io.input(0)?, io.input(1)?],
            epilogue,
            io.output(0)?,
            io.scratch()?,
        );
        Ok(())
    }

    /// The gradients of weights and of their channels' scale, from the gradient that the weights
    /// would have without it. The output before scaling is then never needed.
    fn unfold(
        &self,
        flow: &mut Flow,
        unscaled: Value,
        weights: Value,
        scale: Value,
    ) -> Result<[Value; 2]> {
        let unscaled = flow.batch_total(unscaled);
        let mut channels = flow.dims(weights);
        channels[1..].fill(1);
        let dots = sum_products_to(flow, unscaled, weights, &channels)?;
        let of_scale = reshape(flow, dots, &flow.dims(scale))?;
        let scale = reshape(flow, scale, &channels)?;
        Ok([multiply(flow, unscaled, scale)?, of_scale])
    }
}

#[derive(Debug)]
struct PooledConv(Conv);

impl Op for PooledConv {
    fn name(&self) -> &str {
        "ConvMaxPool"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.0.compute(io, Addend::Nothing)
    }

    fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    fn flops(&self) -> f64 {
        self.0.flops()
    }
}

impl Op for Conv {
    fn name(&self) -> &str {
        match self.pass {
            Pass::Forward => "Conv",
            Pass::Input => "ConvTranspose",
            Pass::Weights => "ConvWeightGradient",
        }
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let stride = match self.pass {
            Pass::Forward => self.shape.window.output_len(),
            Pass::Input => self.shape.window.input_len(),
            Pass::Weights => self.shape.filter_len(),
        };
        self.compute(io, self.extras.addend(io, stride)?)
    }

    fn in_place_inputs(&self) -> &[usize] {
        self.extras.residual.as_slice()
    }

    fn run_in_place(&self, _: usize, io: &mut Io<'_, '_>) -> Result<()> {
        self.compute(io, Addend::Output)
    }

    fn scratch_bytes(&self) -> usize {
        self.plan.scratch_len() * size_of::<f32>()
    }

    fn flops(&self) -> f64 {
        2.0 * self
            .shape
            .work()
            .map(|factor| factor as f64)
            .iter()
            .product::<f64>()
    }

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        let batched = input == 0 || self.extras.residual == Some(input);
        (batched && axis == 0 && self.pass != Pass::Weights).then_some(0)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let (input, weights, extras) = (at.inputs[0], at.inputs[1], self.extras);
        let mut seed = at.seed()?;
        if let Some([low, high]) = extras.clamp {
            seed = clamp_gradient(flow, at.outputs[0], seed, low, high)?;
        }
        let (opposite, operands) = match self.pass {
            Pass::Forward => (Pass::Input, [input, seed]),
            Pass::Input if extras.scale.is_none() => (Pass::Forward, [seed, input]),
            _ => return Err(unsupported!("a gradient has no gradient")),
        };
        let mut gradients: Gradients = smallvec![None; at.inputs.len()];
        if let Some(residual) = extras.residual {
            gradients[residual] = Some(seed);
        }
        if let Some(bias) = extras.bias.filter(|&bias| at.wanted[bias]) {
            let mut channels = Dims::from_slice(&flow.dims(seed)[1..]);
            channels[1..].fill(1);
            let sums = sum_to(flow, seed, &channels)?;
            gradients[bias] = Some(reshape(flow, sums, &flow.dims(at.inputs[bias]))?);
        }
        if at.wanted[1] || extras.scale.is_some_and(|scale| at.wanted[scale]) {
            let unscaled = add(
                flow,
                self.shape,
                Pass::Weights,
                operands,
                Extras::default(),
                &flow.dims(weights),
            )?;
            gradients[1] = Some(unscaled);
            if let Some(scale) = extras.scale {
                [gradients[1], gradients[scale]] = self
                    .unfold(flow, unscaled, weights, at.inputs[scale])?
                    .map(Some);
            }
        }
        if at.wanted[0] {
            let extras = Extras {
                scale: extras.values(at.inputs).scale,
                ..Extras::default()
            };
            gradients[0] = Some(add(
                flow,
                self.shape,
                opposite,
                [seed, weights],
                extras,
                &flow.dims(input),
            )?);
        }
        Ok(gradients)
    }
}
