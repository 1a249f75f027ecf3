//! The default planner.
//!
//! `single` packs one memory by running the table of `stages`: heuristic `passes`, then `searches`.
//! Those work on the hull's parts (`solid`), its `peaks`, the `heavy` buffers or the whole.
//! `memories` first chooses each buffer's memory.

mod culprits;
mod exact;
mod heavy;
mod memories;
mod passes;
mod peaks;
mod restart;
mod searches;
mod single;
mod solid;
mod stages;
mod tower;

use crate::conflicts::Conflicts;
use crate::control::Control;
use crate::index::BufferId;
use crate::search::{Budget, WORK_PER_SECOND};
use crate::{Constraint, DoesNotFit, Effort, Options, Plan, PlanError, Planner, Problem, explain};
use alloc::{vec, vec::Vec};
use single::Request;

/// What `Effort::Normal` may spend after the heuristics, over all threads.
const NORMAL_WORK: u64 = 3 * WORK_PER_SECOND;
/// Below this many buffers, the search ends before threads could help.
const LEAST_FOR_THREADS: usize = 12;

/// The default planner: a portfolio of heuristics, then a search. It honours every constraint,
/// stops as soon as it meets the lower bound, and gives the same plan on any number of threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Auto;

impl Planner for Auto {
    fn name(&self) -> &str {
        "auto"
    }

    fn plan(&self, problem: &Problem, options: &Options) -> Result<Plan, PlanError> {
        let control = Control::new(options).leaving_time_to_verify(problem);
        explain::check_fixed(problem)?;
        let run = Run::new(problem, control);
        let work = match (options.effort, options.time_limit) {
            (_, Some(limit)) if control.is_timed() => {
                (limit.as_secs_f64().min(1e9) * WORK_PER_SECOND as f64) as u64
            }
            (Effort::Fast, _) => 0,
            _ => NORMAL_WORK,
        };
        Ok(match problem.has(Constraint::Memories) {
            true => memories::solve(&run, options.capacity.unwrap_or(u64::MAX), work)?,
            false => one_memory(&run, options.capacity, work)?,
        })
    }
}

/// `wanted` is a capacity to stop at; the memory's own is only a limit.
fn one_memory(run: &Run, wanted: Option<u64>, work: u64) -> Result<Plan, DoesNotFit> {
    let (problem, buffers) = (run.conflicts.problem, run.occupants.as_slice());
    let own = problem.memories()[0].capacity;
    let capacity = wanted.into_iter().chain(own).fold(u64::MAX, u64::min);
    explain::check_all(problem, capacity)?;
    let mut offsets = run.conflicts.blank_offsets();
    let mut request = Request {
        enough: wanted.map_or(0, |_| capacity),
        work,
        ..Request::heuristics(buffers)
    };
    let mut reach = single::solve(run, request, &mut offsets);
    let may_fit = (reach.bound..reach.height).contains(&capacity);
    if wanted.is_none() && may_fit && work > 0 && !run.control.stopped() {
        (request.enough, request.placed) = (capacity, true);
        reach = single::solve(run, request, &mut offsets);
    }
    if reach.bound > capacity {
        let too_large = |&&id: &&BufferId| explain::check_alone(problem, id, capacity).is_err();
        let culprits = match buffers.iter().find(too_large) {
            Some(&alone) => vec![alone],
            None => run.culprits(|members, budget| {
                exact::cannot_fit(run.conflicts, members, capacity, budget)
            }),
        };
        return Err(explain::proved(
            problem,
            &culprits,
            capacity,
            reach.bound - capacity,
        ));
    }
    if reach.height > capacity {
        return Err(explain::unproved(problem, buffers, &offsets, capacity));
    }
    Ok(Plan::new(offsets.into_vec()).with_optimal(reach.height <= reach.bound))
}

/// What one call shares.
struct Run<'a> {
    conflicts: Conflicts<'a>,
    /// The buffers that are not empty.
    occupants: Vec<BufferId>,
    control: Control<'a>,
}

impl<'a> Run<'a> {
    fn new(problem: &'a Problem, control: Control<'a>) -> Self {
        let conflicts = Conflicts::new(problem);
        Self {
            occupants: conflicts.occupants(),
            conflicts,
            control,
        }
    }

    fn has_one_memory(&self) -> bool {
        !self.conflicts.problem.has(Constraint::Memories)
    }

    /// One memory's height says little about a plan for several.
    fn report(&self, height: u64, bound: u64) {
        if self.has_one_memory() {
            self.control.report(height, bound);
        }
    }

    fn threads(&self) -> usize {
        if self.occupants.len() < LEAST_FOR_THREADS {
            1
        } else {
            self.control.threads()
        }
    }

    /// The result of `search`, and how much of `work` it spent.
    fn with_budget<T>(&self, work: u64, search: impl FnOnce(&mut Budget) -> T) -> (T, u64) {
        let threads = self.threads();
        let mut budget = Budget {
            work,
            threads,
            stop: &|| self.control.stopped(),
        };
        (search(&mut budget), work - budget.work)
    }
}
