//! The default planner.
//!
//! `single` packs one memory: heuristics on solid blocks (`solid`), work on the peaks of large
//! problems (`peaks`), then the exact search. `memories` first chooses each buffer's memory.

mod exact;
mod memories;
mod peaks;
mod single;
mod solid;

use crate::conflicts::Conflicts;
use crate::control::Control;
use crate::search::{Best, Budget, WORK_PER_SECOND};
use crate::{
    Buffer, Constraint, DoesNotFit, Effort, Options, Plan, PlanError, Planner, Problem, explain,
};
use alloc::vec::Vec;
use core::cmp::Reverse;
use single::Request;

/// What `Effort::Normal` may spend after the heuristics, over all threads.
const NORMAL_WORK: u64 = 3 * WORK_PER_SECOND;
/// What may be spent on making a proof's set of buffers small.
const CULPRIT_WORK: u64 = WORK_PER_SECOND / 2;
/// Below this many buffers, the search ends before threads could help.
const LEAST_FOR_THREADS: usize = 12;
/// How many memories are tried as the one home of all unpinned buffers.
const MOST_HOMES: usize = 16;

/// The default planner: a portfolio of heuristics, then a search. It honours every constraint,
/// stops as soon as it meets the lower bound, and gives the same plan on any number of threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Auto;

impl Planner for Auto {
    fn name(&self) -> &str {
        "auto"
    }

    fn plan(&self, problem: &Problem, options: &Options) -> Result<Plan, PlanError> {
        let control = Control::new(options);
        explain::check_fixed(problem)?;
        let run = Run::new(problem, control);
        let work = match (options.effort, options.time_limit) {
            (_, Some(limit)) if control.is_timed() => {
                (limit.as_secs_f64().min(1e9) * WORK_PER_SECOND as f64) as u64
            }
            (Effort::Fast, _) => 0,
            _ => NORMAL_WORK,
        };
        if let Some(capacity) = options
            .capacity
            .filter(|&capacity| capacity < problem.lower_bound())
        {
            explain::overfull(problem, run.occupants.iter().copied(), capacity)
                .map_or(Ok(()), Err)?;
        }
        if !problem.has(Constraint::Memories) {
            return Ok(one_memory(&run, options.capacity, work)?);
        }
        let plan = memories::solve(&run, work)?;
        match options.capacity {
            Some(capacity) if explain::arena(problem, &plan) > capacity => {
                unsplit(&run, capacity, work)
                    .ok_or_else(|| explain::too_large(problem, &plan, capacity).into())
            }
            _ => Ok(plan),
        }
    }
}

/// A plan within `capacity` that keeps all unpinned buffers in one memory. Buffers in different
/// memories share no bytes, so filling the preferred ones first can take more in sum.
fn unsplit(run: &Run, capacity: u64, work: u64) -> Option<Plan> {
    let problem = run.conflicts.problem;
    let is_free = |&index: &usize| problem.buffers()[index].memory().is_none();
    let free = run.occupants.iter().copied().filter(is_free);
    // All that they need is missing from a memory of no bytes.
    let needed = explain::overfull(problem, free, 0)?.missing_bytes;
    let has_room = |&home: &usize| {
        problem.memories()[home]
            .capacity
            .is_none_or(|room| room >= needed)
    };
    let homes: Vec<usize> = (0..problem.memories().len())
        .filter(has_room)
        .take(MOST_HOMES)
        .collect();
    homes.iter().find_map(|&home| {
        let pin = |buffer: &Buffer| buffer.clone().with_memory(buffer.memory().or(Some(home)));
        let mut pinned = Problem::builder(problem.buffers().iter().map(pin))
            .memories(problem.memories().to_vec());
        if let Some(steps) = problem.steps() {
            pinned = pinned.steps(steps.clone());
        }
        let pinned = pinned.build().ok()?;
        explain::check_fixed(&pinned).ok()?;
        let plan =
            memories::solve(&Run::new(&pinned, run.control), work / homes.len() as u64).ok()?;
        (explain::arena(problem, &plan) <= capacity).then(|| plan.with_optimal(false))
    })
}

/// `wanted` is a capacity to stop at; the memory's own is only a limit.
fn one_memory(run: &Run, wanted: Option<u64>, work: u64) -> Result<Plan, DoesNotFit> {
    let (problem, members) = (run.conflicts.problem, run.occupants.as_slice());
    let capacity = wanted
        .into_iter()
        .chain(problem.memories()[0].capacity)
        .min()
        .unwrap_or(u64::MAX);
    if capacity < problem.lower_bound() {
        explain::overfull(problem, members.iter().copied(), capacity).map_or(Ok(()), Err)?;
    }
    // A capacity only ends the search, so the heuristics aim at the bound whatever it is.
    let mut best = single::solve(
        run,
        Request {
            members,
            enough: 0,
            work: if wanted.is_some() { 0 } else { work },
            start: None,
        },
    );
    if (best.bound..best.height).contains(&capacity) {
        best = single::solve(
            run,
            Request {
                members,
                enough: capacity,
                work,
                start: Some(best.offsets),
            },
        );
    }
    if best.bound > capacity {
        let buffers = match members
            .iter()
            .find(|&&index| explain::check_alone(problem, index, capacity).is_err())
        {
            Some(&alone) => alloc::vec![alone],
            None => run.culprits(|members, budget| {
                exact::cannot_fit(&run.conflicts, members, capacity, budget)
            }),
        };
        let step = explain::tightest_step(problem, &buffers)
            .unwrap_or(problem.buffers()[buffers[0]].lower());
        let missing_bytes = best.bound - capacity;
        return Err(DoesNotFit {
            proved: true,
            capacity,
            missing_bytes,
            step,
            buffers,
            memory: None,
        });
    }
    if best.height > capacity {
        return Err(explain::unproved(problem, members, &best.offsets, capacity));
    }
    let mut offsets = run.conflicts.blank_offsets();
    members
        .iter()
        .zip(best.offsets)
        .for_each(|(&index, offset)| offsets[index] = offset);
    Ok(Plan::new(offsets).with_optimal(best.height <= best.bound))
}

/// What one call shares.
struct Run<'a> {
    conflicts: Conflicts<'a>,
    /// The buffers that are not empty.
    occupants: Vec<usize>,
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

    /// Whether the last stage of packing a memory may run until the time is up.
    fn is_open_ended(&self) -> bool {
        self.control.is_timed() && self.has_one_memory()
    }

    /// One memory's height says little about a plan for several.
    fn report(&self, best: &Best) {
        if self.has_one_memory() {
            self.control.report(best.height, best.bound);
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

    /// Given that the occupants cannot fit, drops ever smaller runs of them for as long as
    /// `cannot_fit` still proves that of the rest. Those far from the peak go first.
    fn culprits(&self, cannot_fit: impl Fn(&[usize], &mut Budget) -> bool) -> Vec<usize> {
        let peak = self.conflicts.problem.peak_step().unwrap_or(0);
        let mut kept = self.occupants.clone();
        kept.sort_by_key(|&index| {
            let buffer = self.conflicts.buffer(index);
            (
                Reverse(
                    peak.clamp(buffer.lower(), buffer.upper() - 1)
                        .abs_diff(peak),
                ),
                buffer.size(),
            )
        });
        let mut work = CULPRIT_WORK;
        let mut proves = |members: &[usize]| {
            let allowance = work.min(CULPRIT_WORK / 16);
            let (proved, spent) = self.with_budget(allowance, |budget| cannot_fit(members, budget));
            work = work.saturating_sub(spent + 100 * members.len() as u64);
            (work > 0 && !self.control.stopped()).then_some(proved)
        };
        // A large problem is beyond proof until most of it is gone.
        let count = kept.len();
        let mut nearest = (4..)
            .map(|power| 1 << power)
            .take_while(|&nearest| nearest < count / 2);
        if let Some(nearest) =
            nearest.find(|nearest| proves(&kept[count - nearest..]) == Some(true))
        {
            kept.drain(..count - nearest);
        }
        let mut length = kept.len();
        'shrinking: while length > 1 {
            length = length.div_ceil(2);
            let mut start = 0;
            while start < kept.len() {
                let rest = [&kept[..start], &kept[kept.len().min(start + length)..]].concat();
                match proves(&rest) {
                    None => break 'shrinking,
                    Some(true) if !rest.is_empty() => kept = rest,
                    Some(_) => start += length,
                }
            }
        }
        kept.sort_unstable();
        kept
    }
}
