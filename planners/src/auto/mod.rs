//! The default planner.

mod single;
mod solid;

use crate::conflicts::Conflicts;
use crate::control::Control;
use crate::{Constraint, Options, Plan, PlanError, Planner, Problem, explain};
use single::Single;

/// The default planner: a portfolio of heuristics, then a search. It honours every constraint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Auto;

/// What one call shares.
struct Run<'a> {
    conflicts: Conflicts<'a>,
    /// The number of buffers that are not empty.
    occupants: usize,
    control: Control<'a>,
}

impl Run<'_> {
    fn report(&self, height: u64, bound: u64) {
        self.control.report(height, bound);
    }
}

impl Planner for Auto {
    fn name(&self) -> &str {
        "auto"
    }

    fn plan(&self, problem: &Problem, options: &Options) -> Result<Plan, PlanError> {
        if problem.has(Constraint::Memories) {
            return Err(PlanError::Unsupported {
                planner: "auto".into(),
                constraint: Constraint::Memories,
            });
        }
        explain::check_fixed(problem)?;
        let (control, conflicts) = (Control::new(options), Conflicts::new(problem));
        let (members, mut offsets) = (conflicts.occupants(), conflicts.blank_offsets());
        let run = Run {
            conflicts,
            occupants: members.len(),
            control,
        };
        let solution = Single::solve(&run, &members, options.capacity.unwrap_or(0));
        members
            .iter()
            .zip(solution.offsets)
            .for_each(|(&index, offset)| offsets[index] = offset);
        let plan = Plan::new(offsets).with_optimal(solution.height <= solution.bound);
        match options
            .capacity
            .into_iter()
            .chain(problem.memories()[0].capacity)
            .min()
        {
            Some(capacity) if solution.height > capacity => {
                Err(explain::too_large(problem, &plan, capacity).into())
            }
            _ => Ok(plan),
        }
    }
}
