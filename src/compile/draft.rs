//! A flow on its way through the passes.

use super::CompileError;
use super::origin::{Origin, Origins};
use crate::ops::{self, Flow, Value, Values};

pub(super) struct Draft {
    pub(super) flow: Flow,
    pub(super) origins: Origins,
    /// The value of each weight that the model reaches, by its index in the model.
    pub(super) weights: Vec<Option<Value>>,
    /// Names that the model gives to computed values.
    pub(super) names: Vec<(Value, String)>,
    /// Every node but calls, as it was expanded.
    pub(super) nodes: Vec<NodeUse>,
}

pub(super) struct NodeUse {
    pub(super) origin: usize,
    pub(super) inputs: Vec<Option<Value>>,
    /// Empty for a branch.
    pub(super) outputs: Values,
}

impl Draft {
    /// Has the steps added from now on stand for this node.
    pub(super) fn enter(&mut self, name: &str, operator: &str, scope: usize, backward: bool) {
        self.enter_origin(Origin {
            name: name.into(),
            operator: operator.into(),
            scope,
            backward,
        });
    }

    pub(super) fn enter_origin(&mut self, origin: Origin) {
        self.flow.origin = self.origins.nodes.len();
        self.origins.nodes.push(origin);
    }

    /// Notes the operands of the current node.
    pub(super) fn record(&mut self, inputs: &[Option<Value>], outputs: &[Value]) {
        self.nodes.push(NodeUse {
            origin: self.flow.origin,
            inputs: inputs.into(),
            outputs: outputs.into(),
        });
    }

    /// Runs `add`, and lays a fault at the current node.
    pub(super) fn build<T>(
        &mut self,
        add: impl FnOnce(&mut Flow) -> ops::Result<T>,
    ) -> Result<T, CompileError> {
        add(&mut self.flow)
            .map_err(|fault| CompileError::at(&self.origins.nodes[self.flow.origin], fault))
    }
}
