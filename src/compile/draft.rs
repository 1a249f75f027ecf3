//! A flow on its way through the passes.

use std::collections::HashMap;

use super::error::{CompileError, NodeFault};
use super::origin::{Origin, Origins};
use crate::ir::{self, Builder, OriginId, Shape, Size, Value};

pub(super) struct Draft {
    pub(super) flow: Builder,
    pub(super) origins: Origins,
    /// The value of each weight that the model reaches, by its index in the model.
    pub(super) weights: Vec<Option<Value>>,
    /// Names that the model gives to computed values.
    pub(super) names: Vec<(Value, String)>,
    /// The inputs' dimensions by name, and their shapes for the whole batch.
    pub(super) dimensions: HashMap<String, Size>,
    pub(super) input_dims: Vec<Shape>,
    /// The length of the first input's first axis, in all and in one part of the batch.
    pub(super) batch: Size,
    pub(super) samples: Size,
    /// The nodes that are sized and cannot run, each with its operator.
    pub(super) opaque: Vec<(String, NodeFault)>,
    pub(super) notes: Vec<String>,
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
        self.flow.cursor.origin = OriginId(self.origins.nodes.len());
        self.origins.nodes.push(origin);
    }

    /// Runs `add`, and lays a fault at the current node.
    pub(super) fn build<T>(
        &mut self,
        add: impl FnOnce(&mut Builder) -> ir::Result<T>,
    ) -> Result<T, CompileError> {
        add(&mut self.flow)
            .map_err(|fault| CompileError::at(&self.origins[self.flow.cursor.origin], fault))
    }

    /// [`build`](Self::build) for a pass over the whole flow, which tests then validate.
    pub(super) fn rewrite(
        &mut self,
        pass: impl FnOnce(&mut Builder) -> ir::Result<()>,
    ) -> Result<(), CompileError> {
        self.build(pass)?;
        self.flow.prune();
        debug_assert_eq!(self.flow.validate(), Ok(()));
        Ok(())
    }

    pub(super) fn is_split(&self) -> bool {
        self.samples != self.batch
    }

    /// Whether a tensor of this shape is taken a part at a time.
    pub(super) fn splits(&self, dims: &[Size]) -> bool {
        self.is_split() && dims.first() == Some(&self.batch)
    }

    /// The shape of one part of such a tensor.
    pub(super) fn part_of(&self, dims: &[Size]) -> Shape {
        let mut part = Shape::from(dims);
        if self.splits(dims) {
            part[0] = self.samples.clone();
        }
        part
    }
}
