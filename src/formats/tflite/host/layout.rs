//! Where the host puts what a plan leaves to it: largest first, each in the lowest gap.

use super::{DECODE, Host, Owner};
use crate::formats::FormatError;
use std::cmp::Reverse;

/// The most pairs of buffers that are compared.
const MAX_PAIRS: usize = 1 << 28;

/// The planned section as the host lays it out.
pub struct Layout {
    /// For each request; `None` if it lies elsewhere.
    pub offsets: Vec<Option<u64>>,
    pub bytes: u64,
}

impl Host<'_> {
    /// The layout under `plan`, which has an entry for each tensor.
    pub fn layout(&self, plan: &[Option<u64>]) -> Result<Layout, FormatError> {
        self.layout_without(plan, &vec![false; plan.len()])
    }

    /// The same for firmware that gives decoded weights a memory of their own.
    pub fn layout_decoding_elsewhere(&self, plan: &[Option<u64>]) -> Result<Layout, FormatError> {
        self.layout_without(plan, &self.decoded())
    }

    /// For each tensor, whether it holds decoded weights.
    pub fn decoded(&self) -> Vec<bool> {
        let mut decoded = vec![false; self.graph.tensors.len()];
        let decoders = self
            .graph
            .operators
            .iter()
            .filter(|op| op.code.is_custom(DECODE));
        for output in decoders.flat_map(|operator| operator.outputs.iter()) {
            decoded[output] = true;
        }
        decoded
    }

    fn layout_without(&self, plan: &[Option<u64>], absent: &[bool]) -> Result<Layout, FormatError> {
        let requests = &self.requests;
        let (mut offsets, mut left) = (vec![None; requests.len()], Vec::new());
        let mut placed = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            match request.owner {
                Owner::Tensor(tensor) if absent[tensor] => {}
                Owner::Tensor(tensor) if plan[tensor].is_some() => offsets[index] = plan[tensor],
                owner if self.is_variable(owner) => {}
                _ => left.push(index),
            }
            placed.extend(offsets[index].map(|offset| (offset, request)));
        }
        if left.len().saturating_mul(requests.len()) > MAX_PAIRS {
            let what = "pairs of a buffer and one that is left to the interpreter";
            return Err(FormatError::over_limit(MAX_PAIRS, what));
        }
        placed.sort_by_key(|&(offset, _)| offset);
        // Of equal sizes, the host takes the last first.
        left.sort_by_key(|&index| Reverse((requests[index].bytes, index)));
        for index in left {
            let (request, mut offset) = (&requests[index], 0);
            for &(start, other) in &placed {
                if other.steps.start < request.steps.end && request.steps.start < other.steps.end {
                    if start >= offset + request.bytes {
                        break;
                    }
                    offset = offset.max(start + other.bytes);
                }
            }
            offsets[index] = Some(offset);
            placed.insert(
                placed.partition_point(|&(start, _)| start <= offset),
                (offset, request),
            );
        }
        let ends = placed
            .iter()
            .map(|(offset, request)| offset + request.bytes);
        let bytes = ends.max().unwrap_or(0);
        Ok(Layout { offsets, bytes })
    }

    /// Each variable, with the entry of a plan that decides whether it gets persistent memory.
    ///
    /// That should be its own, but the host looks it up by its number within its subgraph. If that
    /// entry has an offset and its own has none, the variable has no memory at all.
    pub fn variables(&self) -> impl Iterator<Item = (usize, usize)> {
        let tensors = self
            .graph
            .subgraphs
            .iter()
            .flat_map(|sub| sub.tensors.clone().zip(0..));
        tensors.filter(|&(tensor, _)| self.is_variable(Owner::Tensor(tensor)))
    }
}
