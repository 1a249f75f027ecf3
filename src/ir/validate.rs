//! What every pass must leave true.

use std::collections::HashSet;

use super::flow::{Flow, Source, Step};
use super::op::{MAX_INPUTS, MAX_OUTPUTS, Op};

impl Flow {
    /// Says which step reads what is not there yet, or has operands that its op cannot have.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let mut written = HashSet::new();
        let is_computed = |value| matches!(self.source(value), Source::Computed);
        for (position, step) in self.steps().iter().enumerate() {
            let fault = if step
                .reads()
                .any(|value| is_computed(value) && !written.contains(&value))
            {
                "reads a value before it is written"
            } else if !step
                .outputs
                .iter()
                .all(|&value| is_computed(value) && written.insert(value))
            {
                "writes a value that has another source"
            } else if step.updates.iter().any(|&value| is_computed(value)) {
                "updates a value that does not last"
            } else if step.inputs.len() > MAX_INPUTS
                || !(1..=MAX_OUTPUTS).contains(&step.writes().count())
            {
                "has too many or too few operands"
            } else if !self.shapes_fit(step) {
                "has shapes that do not fit"
            } else {
                continue;
            };
            return Err(format!(
                "step {position} ({}) {fault} in\n{self}",
                step.op.name()
            ));
        }
        match self
            .outputs
            .iter()
            .all(|value| !is_computed(*value) || written.contains(value))
        {
            true => Ok(()),
            false => Err(format!("an output is never written in\n{self}")),
        }
    }

    /// At the largest sizes.
    fn shapes_fit(&self, step: &Step) -> bool {
        let dims = |value| {
            Vec::from_iter(
                self.ty(value)
                    .dims
                    .iter()
                    .map(|dim| dim.length(self.symbols.largest())),
            )
        };
        let inputs: Vec<_> = step.inputs.iter().map(|&value| dims(value)).collect();
        let output = step.writes().next().map(dims).unwrap_or_default();
        let elements = |dims: &[usize]| dims.iter().product::<usize>();
        let stretches = |from: &Vec<usize>| {
            from.len() <= output.len()
                && from
                    .iter()
                    .rev()
                    .zip(output.iter().rev())
                    .all(|(from, to)| *from == 1 || from == to)
        };
        match &step.op {
            Op::View(first) => {
                let [from, to] = [step.inputs[0], step.outputs[0]]
                    .map(|value| self.element(value).bits() as usize);
                first * from + elements(&output) * to <= elements(&inputs[0]) * from
            }
            Op::Broadcast | Op::Binary(_) | Op::Combine(_) | Op::Select => {
                inputs.iter().all(stretches)
            }
            Op::Transpose(order) => order.iter().map(|&axis| inputs[0][axis]).eq(output),
            Op::Concat { axis } => {
                inputs.iter().map(|dims| dims[*axis]).sum::<usize>() == output[*axis]
            }
            Op::Cast | Op::Accumulate | Op::Assign | Op::Update(_) => inputs[0] == output,
            op => op
                .in_place_inputs()
                .iter()
                .filter_map(|&input| inputs.get(input))
                .all(|dims| elements(dims) == elements(&output)),
        }
    }
}
