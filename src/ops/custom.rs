//! A host's [`Operator`] as a step.

use std::fmt;
use std::sync::Arc;

use super::{Backward, Fault, Flow, Gradients, Io, Op, Result, Value, Values, apply, invalid};
use crate::graph::{Attribute, Call, Constant, Operator, TensorType};

pub(crate) fn add_custom(
    flow: &mut Flow,
    operator: &Arc<dyn Operator>,
    inputs: &[Value],
) -> Result<Values> {
    let input_types: Vec<_> = inputs.iter().map(|&v| flow.ty(v).clone()).collect();
    let output_types = operator.output_types(&input_types).map_err(Fault::Host)?;
    let op = Custom {
        operator: operator.clone(),
        scratch_bytes: operator.scratch_bytes(&input_types),
        input_types,
        output_types: output_types.clone(),
    };
    flow.add_many(op, inputs, &output_types)
}

struct Custom {
    operator: Arc<dyn Operator>,
    input_types: Vec<TensorType>,
    output_types: Vec<TensorType>,
    scratch_bytes: usize,
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?})", self.name(), self.input_types)
    }
}

impl Op for Custom {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let scratch = io.scratch()?;
        let outputs = io.outputs.iter_mut().map(|bytes| Some(&mut **bytes));
        let mut call = Call {
            inputs: io.inputs,
            input_types: &self.input_types,
            outputs: outputs.collect(),
            output_types: &self.output_types,
            scratch,
        };
        self.operator.run(&mut call).map_err(Fault::Host)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let backward = self.operator.gradient();
        let backward = backward.ok_or_else(|| super::unsupported!("it has no gradient"))?;
        let mut inputs = at.inputs.to_vec();
        for (seed, ty) in at.seeds.iter().zip(&self.output_types) {
            inputs.push(seed.map_or_else(|| zeros(flow, ty), Ok)?);
        }
        let gradients = add_custom(flow, &backward, &inputs)?;
        if gradients.len() != at.inputs.len() {
            return Err(invalid!("its gradient must have one output per input"));
        }
        Ok(gradients.into_iter().map(Some).collect())
    }
}

fn zeros(flow: &mut Flow, ty: &TensorType) -> Result<Value> {
    let one_element = TensorType::new(ty.element(), &[1])?;
    let zero = Constant::from_bytes(one_element.clone(), &vec![0; one_element.bytes()])?;
    let dims: Vec<_> = ty.dims().iter().map(|&dim| dim as i64).collect();
    let shape = flow.literal(&[dims.len()], &dims)?;
    apply(
        flow,
        "ConstantOfShape",
        &[shape],
        &[("value", Attribute::Tensor(zero))],
    )
}
