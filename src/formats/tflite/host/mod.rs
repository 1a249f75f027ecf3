//! What TFLite Micro makes of a model: the 64-bit interpreter that the tests pin, with its
//! reference kernels. Sizes of its structures were measured on that build.

mod arena;
mod custom;
pub mod kernels;
mod layout;
mod lifetimes;
pub mod needs;

pub use arena::{Arena, NODE_BYTES, PLANNING_BYTES, TENSOR_BYTES};
pub use custom::{CIRCULAR_BUFFER, DECODE, ETHOS};
pub use layout::Layout;
pub use lifetimes::BEFORE_START;

use super::file::graph::{Graph, Role};
use super::file::schema::{Kind, element};
use crate::formats::FormatError;
use crate::formats::text::quoted;
use lifetimes::Lifetimes;
use needs::Needs;
use std::collections::BTreeSet;
use std::ops::Range;

/// The host rounds every offset and size up to this.
pub const ALIGNMENT: u64 = 16;
/// The host counts bytes in an `int`.
pub const MAX_BYTES: u64 = i32::MAX as u64;

/// Saturates far above [`MAX_BYTES`], and far enough below overflow to be added up.
pub fn aligned(bytes: u64) -> u64 {
    bytes.min(1 << 36).next_multiple_of(ALIGNMENT)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Tensor(usize),
    Scratch { operator: usize },
}

/// A buffer that the host may need in the planned section.
pub struct Request {
    pub owner: Owner,
    pub steps: Range<i64>,
    /// Aligned.
    pub bytes: u64,
}

pub struct Host<'a> {
    pub graph: Graph<'a>,
    pub lifetimes: Lifetimes,
    /// For each operator; `None` if its kernel is unknown.
    pub needs: Vec<Option<Needs>>,
    /// In the host's order: tensors, then scratch.
    pub requests: Vec<Request>,
}

impl<'a> Host<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let graph = Graph::read(bytes)?;
        let lifetimes = Lifetimes::of(&graph)?;
        let needs = Vec::from_iter(graph.operators.iter().map(|op| Needs::of(&graph, op)));
        let mut requests = Vec::new();
        let mut request = |owner, steps: &Option<Range<i64>>, bytes| {
            let steps = steps.clone().unwrap_or(BEFORE_START..0);
            requests.push(Request {
                owner,
                steps,
                bytes: aligned(bytes),
            });
        };
        for (index, tensor) in graph.tensors.iter().enumerate() {
            if matches!(tensor.role, Role::Activation | Role::Variable) && tensor.bytes() > 0 {
                request(
                    Owner::Tensor(index),
                    &lifetimes.tensors[index],
                    tensor.bytes(),
                );
            }
        }
        for (operator, needs) in needs.iter().enumerate() {
            for &bytes in needs.iter().flat_map(|needs| &needs.scratch) {
                request(
                    Owner::Scratch { operator },
                    &lifetimes.operators[operator],
                    bytes,
                );
            }
        }
        let host = Self {
            graph,
            lifetimes,
            needs,
            requests,
        };
        match host
            .requests
            .iter()
            .find(|request| request.bytes > MAX_BYTES)
        {
            Some(large) => {
                Err(FormatError::over_limit(MAX_BYTES, "bytes").about(&host.name(large.owner)))
            }
            None => Ok(host),
        }
    }

    pub fn name(&self, owner: Owner) -> String {
        match owner {
            Owner::Tensor(tensor) => self.graph.tensor_name(tensor),
            Owner::Scratch { operator } => format!("scratch of operator {operator}"),
        }
    }

    pub fn is_variable(&self, owner: Owner) -> bool {
        matches!(owner, Owner::Tensor(tensor) if self.graph.tensors[tensor].role == Role::Variable)
    }

    /// Such a model's commands depend on the plan that it has.
    pub fn is_for_ethos(&self) -> bool {
        self.graph.codes.iter().any(|code| code.custom == ETHOS)
    }

    /// The parts of the model whose needs are unknown, in words.
    pub fn unknowns(&self) -> Vec<String> {
        let operators = self.graph.operators.iter().zip(&self.needs);
        let unknown = operators.filter(|(_, needs)| needs.is_none());
        let operators = unknown.map(|(operator, _)| match operator.code.kind {
            Kind::UNLISTED => "an operator of a newer schema".to_owned(),
            _ => format!("operator {}", quoted(&operator.code.name())),
        });
        let tensors = self.graph.tensors.iter().filter_map(|tensor| {
            if element::bytes(tensor.element).is_none() {
                return Some(format!("tensors of type {}", tensor.element));
            }
            (tensor.role == Role::Elsewhere).then(|| "constants outside the FlatBuffer".to_owned())
        });
        Vec::from_iter(BTreeSet::from_iter(operators.chain(tensors)))
    }

    /// Why the outputs may depend on where tensors lie, if they may. Such a model works, if at
    /// all, by the luck of the host's own layout, so it must keep that.
    pub fn fragility(&self) -> Option<String> {
        let said =
            |tensor: usize, fault| format!("{} {fault}", quoted(&self.graph.tensor_name(tensor)));
        if let Some(tensor) = self.lifetimes.read_unwritten {
            return Some(said(tensor, "is read before it is written"));
        }
        let mut operators = self.graph.operators.iter();
        let (tensor, fault) = operators.find_map(|op| custom::unsound_output(&self.graph, op))?;
        Some(said(tensor, fault))
    }
}
