//! A host's operator as a step.

use std::sync::Arc;

use super::Builder;
use crate::graph::Operator;
use crate::ir::{Fault, Host, Op, Result, Type, Value, Values};

impl Builder {
    /// Its shape rule takes numbers, so the inputs' sizes are pinned.
    pub(crate) fn host(
        &mut self,
        operator: &Arc<dyn Operator>,
        operands: &[Value],
    ) -> Result<Values> {
        operands
            .iter()
            .flat_map(|&value| &self.ty(value).dims)
            .for_each(|dim| _ = self.symbols.pin(dim));
        let inputs = operands
            .iter()
            .map(|&value| Ok(self.ty(value).at(self.symbols.largest())?));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let outputs = operator.output_types(&inputs).map_err(Fault::Host)?;
        let (types, scratch_bytes) = (
            Vec::from_iter(outputs.iter().map(Type::from)),
            operator.scratch_bytes(&inputs),
        );
        self.add_many(
            Op::Host(Arc::new(Host {
                operator: operator.clone(),
                inputs,
                outputs,
                scratch_bytes,
            })),
            operands,
            &types,
        )
    }
}
