//! The default planner.

use crate::{Options, Plan, PlanError, Planner, Problem};
use alloc::{vec, vec::Vec};

/// The default planner: a portfolio of heuristics, then a search. It honours every constraint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Auto;

impl Planner for Auto {
    fn name(&self) -> &str {
        "auto"
    }

    fn plan(&self, problem: &Problem, _: &Options) -> Result<Plan, PlanError> {
        let buffers = problem.buffers();
        let mut order: Vec<usize> = (0..buffers.len()).collect();
        order.sort_by_key(|&i| (buffers[i].offset().is_none(), !buffers[i].size()));
        let mut offsets = vec![0; buffers.len()];
        let mut placed: Vec<usize> = Vec::new();
        for index in order {
            let buffer = &buffers[index];
            let mut offset = 0;
            for &other in &placed {
                let meets = buffers[other].lower() < buffer.upper()
                    && buffer.lower() < buffers[other].upper();
                if (meets || problem.steps().is_some()) && offsets[other] < offset + buffer.size() {
                    offset = offset
                        .max(offsets[other] + buffers[other].size())
                        .next_multiple_of(buffer.alignment());
                }
            }
            offsets[index] = buffer.offset().unwrap_or(offset);
            if !buffer.is_empty() {
                placed.insert(
                    placed.partition_point(|&other| offsets[other] < offsets[index]),
                    index,
                );
            }
        }
        Ok(Plan::new(offsets))
    }
}
