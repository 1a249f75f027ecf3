//! One way to run a model, for which schedules can be made and planned.

use std::collections::{BTreeSet, HashSet};

use super::ALIGNMENT;
use super::abstraction::{Abstraction, FILE_BYTES_PER_SECOND};
use super::binder::Binder;
use super::code::{Code, Sizing};
use super::error::CompileError;
use super::extents::Extents;
use super::job::Job;
use super::passes::Lowered;
use super::program::{Program, Split};
use super::report::MemoryReport;
use super::residency::{Access, Residency, moment_counts, weights_behind};
use crate::ir::{Condition, Source, Step};
use crate::kernels::threads::Target;
use crate::planners::{Bump, Planner};
use crate::pool::Pool;
use crate::schedule::{self, RefusalReason, Schedule, ScheduleError, StepId};

/// Which lasting tensors may be in files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Keeping {
    pub(super) streams: bool,
    pub(super) spills: bool,
}

pub(super) struct Candidate<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) lowered: &'a Lowered,
    pub(super) extents: &'a Extents,
    proof: &'a [Condition],
    threads: usize,
    spills: bool,
    accesses: Vec<Access>,
    /// By step: whether it may read a weight from the file.
    pub(super) fetches: Vec<bool>,
    pub(super) abstraction: Abstraction,
}

impl Job<'_> {
    /// The report of a program with an empty arena, and no weights but those that it must hold.
    pub(super) fn outside_arena(
        &self,
        lowered: &Lowered,
        extents: &Extents,
        accesses: &[Access],
        spills: bool,
    ) -> MemoryReport {
        let (flow, most) = (&lowered.draft.flow, |ty| {
            extents.most[extents.id(ty).0] as u64
        });
        let read = HashSet::<_>::from_iter(
            flow.steps()
                .iter()
                .flat_map(Step::reads)
                .chain(flow.outputs.iter().copied())
                .filter(|&value| matches!(flow.source(value), Source::Constant(_))),
        );
        let (outputs, weights) = (
            lowered
                .outputs
                .iter()
                .filter_map(|(ty, value)| value.and(Some(ty))),
            || (0..accesses.len()).map(|index| self.weight_bytes(index)),
        );
        MemoryReport {
            weight_bytes: weights()
                .zip(accesses)
                .filter(|(_, access)| **access == Access::InMemory)
                .map(|(bytes, _)| bytes)
                .sum(),
            optimizer_bytes: weights()
                .zip(moment_counts(self.model, self.options))
                .filter(|_| !spills)
                .map(|(bytes, moments)| bytes * moments as u64)
                .sum(),
            constant_bytes: read
                .into_iter()
                .map(|value| extents.bytes(value) as u64)
                .sum(),
            binding_bytes: lowered
                .inputs
                .iter()
                .flatten()
                .chain(outputs)
                .map(most)
                .sum(),
            cache_bytes: lowered.caches.iter().map(most).sum(),
            batch_parts: lowered.parts,
            optimizer_swapped: spills,
            unknown_scratch: BTreeSet::from_iter(
                lowered
                    .draft
                    .opaque
                    .iter()
                    .map(|(operator, _)| operator.clone()),
            )
            .into_iter()
            .collect(),
            ..MemoryReport::default()
        }
    }

    /// What a report counts for against the budget.
    pub(super) fn charge(&self, report: &MemoryReport) -> u64 {
        report.outside_bytes() + report.planned_bytes.max(self.limits.shared_arena)
    }
}

impl<'a> Candidate<'a> {
    pub(super) fn new(
        job: &'a Job<'a>,
        (lowered, extents): &'a (Lowered, Extents),
        proof: &'a [Condition],
        keeping: Keeping,
        threads: usize,
    ) -> Result<Self, CompileError> {
        let flow = &lowered.draft.flow;
        let (accesses, behind) = (
            job.accesses(flow, extents, keeping.streams),
            weights_behind(flow),
        );
        let is_fetched = |weight: usize| matches!(accesses[weight], Access::Fetched(_));
        let fetches = Vec::from_iter(flow.steps().iter().map(|step| {
            step.inputs
                .iter()
                .any(|input| behind[input.index()].is_some_and(is_fetched))
        }));
        let abstraction = Abstraction::new(
            lowered,
            extents,
            &extents.scratch(lowered, Target::new(threads), &fetches)?,
            &accesses,
        )?;
        Ok(Self {
            job,
            lowered,
            extents,
            proof,
            threads,
            spills: keeping.spills,
            accesses,
            fetches,
            abstraction,
        })
    }

    pub(super) fn step(&self, id: StepId) -> &'a Step {
        &self.lowered.draft.flow.steps()[self.abstraction.steps[id.index()]]
    }

    pub(super) fn outside_arena(&self) -> MemoryReport {
        self.job
            .outside_arena(self.lowered, self.extents, &self.accesses, self.spills)
    }

    /// The fastest schedule whose peak is within `room`, or else the one with the lowest peak.
    pub(super) fn schedule(
        &self,
        room: Option<u64>,
        look_ahead: usize,
    ) -> Result<Schedule, CompileError> {
        let (wishes, mut options) = (self.job.options, schedule::Options::plain());
        if wishes.reuse {
            options = schedule::Options::default();
            (options.budget, options.look_ahead) = (room, look_ahead);
            (options.recompute, options.swap) = (wishes.allow.recompute, wishes.allow.swap);
        }
        (options.alignment, options.swap_bytes_per_second) = (ALIGNMENT, FILE_BYTES_PER_SECOND);
        match self.abstraction.graph.schedule(&options) {
            Ok(schedule) => Ok(schedule),
            Err(ScheduleError::OverBudget { smallest, .. }) => Ok(*smallest),
            Err(error) => Err(CompileError::Schedule(error.to_string())),
        }
    }

    /// Without the time to fetch weights, which depends on the room that is left for them.
    pub(super) fn seconds(&self, schedule: &Schedule) -> f64 {
        schedule.seconds * self.lowered.parts as f64
    }

    /// Plans the arena of `schedule`, which was made with this look-ahead.
    pub(super) fn program(
        &self,
        schedule: &Schedule,
        look_ahead: usize,
    ) -> Result<Program, CompileError> {
        let Self {
            job,
            lowered,
            extents,
            ..
        } = *self;
        if job.options.poison {
            self.abstraction
                .graph
                .replay(schedule)
                .map_err(|error| CompileError::Schedule(error.to_string()))?;
        }
        let (mut binder, draft) = (Binder::new(self, schedule), &lowered.draft);
        (binder.requests.look_ahead, binder.requests.is_resizable) = (
            look_ahead as u32,
            job.options.reuse && extents.points.len() > 1,
        );
        let tasks = Vec::from_iter(schedule.entries.iter().map(|entry| binder.task(entry)));
        let outputs = lowered
            .outputs
            .iter()
            .map(|(ty, value)| (extents.id(ty), value.map(|value| binder.result(value))))
            .collect();
        let losses = lowered
            .losses
            .iter()
            .map(|&(loss, scoring, reading)| (binder.result(loss), scoring, reading))
            .collect();
        let forward_tasks = tasks
            .iter()
            .rposition(|task| !task.recomputed && !draft.origins[task.origin].backward)
            .map_or(0, |last| last + 1);
        let Binder {
            requests, pinned, ..
        } = binder;
        let code = Code {
            tasks,
            requests,
            types: extents.types.clone(),
            most: extents.most.clone(),
            conditions: draft.flow.symbols.conditions(),
            target: Target::new(self.threads),
            largest: extents.points[0].clone(),
        };
        let pool = self.plan(&code)?;
        let mut report = self.report(schedule, &code, &pool);
        let (weights, fetched_bytes) = self.settle_weights(&pinned, &mut report);
        report.arena_bytes = report.outside_bytes() + pool.planned_bytes();
        report.lower_bound = report.outside_bytes() + pool.minimum_bytes();
        let given = draft.flow.given.consulted.iter().map(|(&input, &bytes)| {
            (
                input,
                job.given[input]
                    .as_ref()
                    .map(|given| given[..bytes.min(given.len())].to_vec()),
            )
        });
        let split = Split {
            batch: draft.batch.clone(),
            samples: draft.samples.at(draft.flow.symbols.largest()),
            proof: self.proof.into(),
        };
        Ok(Program {
            signature: job.signature.clone(),
            asked: job.domain.clone(),
            domain: job.domain.clone(),
            given: given.collect(),
            undecided: draft.flow.given.undecided.len(),
            held: job.held.clone(),
            split: draft.is_split().then_some(split),
            code,
            forward_tasks,
            inputs: lowered
                .inputs
                .iter()
                .map(|ty| ty.as_ref().map(|ty| extents.id(ty)))
                .collect(),
            outputs,
            losses,
            caches: lowered
                .caches
                .iter()
                .map(|ty| extents.most[extents.id(ty).0] as u64)
                .collect(),
            residency: Residency {
                weights,
                spills: self.spills,
            },
            refusals: draft
                .opaque
                .iter()
                .map(|(_, fault)| fault.clone())
                .collect(),
            notes: draft.notes.clone(),
            plan: pool.save_plan()?,
            origins: draft.origins.clone(),
            report,
            seconds: self.seconds(schedule)
                + (fetched_bytes * lowered.parts) as f64 / FILE_BYTES_PER_SECOND,
        })
    }

    fn plan(&self, code: &Code) -> Result<Pool<'static>, CompileError> {
        const TYPICAL_SIZES: usize = 4;
        let (mut sizing, points) = (Sizing::default(), &self.extents.points[1..]);
        let typical = points
            .iter()
            .step_by(points.len().div_ceil(TYPICAL_SIZES).max(1))
            .filter_map(|point| {
                let (&samples, lengths) = point.split_last()?;
                sizing
                    .fit(code, lengths, samples)
                    .then(|| sizing.roots.clone())
            });
        let (mut pool, _) = code.requests.register(&Vec::from_iter(typical))?;
        let planner: &dyn Planner = if self.job.options.reuse {
            &*self.job.options.planner
        } else {
            &Bump
        };
        pool.finalize_with(planner, code.requests.window(), &self.job.options.planning)?;
        Ok(pool)
    }

    /// Gives what is left of the budget to the weights that kernels would read most of. Tells which
    /// stay in memory, and how many bytes are still read in a run.
    fn settle_weights(&self, pinned: &[usize], report: &mut MemoryReport) -> (Vec<bool>, usize) {
        let (job, mut resident) = (
            self.job,
            Vec::from_iter(
                self.accesses
                    .iter()
                    .map(|&access| access == Access::InMemory),
            ),
        );
        for &weight in pinned {
            resident[weight] = true;
            report.weight_bytes += job.weight_bytes(weight);
        }
        let fetched = self
            .accesses
            .iter()
            .enumerate()
            .filter_map(|(weight, &access)| {
                if let Access::Fetched(bytes) = access {
                    Some((weight, bytes))
                } else {
                    None
                }
            });
        let (mut fetched, mut total) = (Vec::from_iter(fetched), 0);
        // Eighths, so that padding does not upset the order among those that are read whole.
        fetched.sort_by_key(|&(weight, bytes)| {
            std::cmp::Reverse(((8 * bytes as u64).div_ceil(job.weight_bytes(weight)), bytes))
        });
        for (weight, bytes) in fetched {
            let is_worthwhile =
                job.decoding.is_none() || 2 * bytes as u64 > job.weight_bytes(weight);
            if is_worthwhile
                && job
                    .limits
                    .budget
                    .is_some_and(|budget| job.charge(report) + job.weight_bytes(weight) <= budget)
            {
                resident[weight] = true;
                report.weight_bytes += job.weight_bytes(weight);
            } else {
                report.streamed.push(job.model.weights()[weight].0.clone());
                total += bytes;
            }
        }
        (resident, total)
    }

    fn report(&self, schedule: &Schedule, code: &Code, pool: &Pool<'_>) -> MemoryReport {
        let (origins, mut seen) = (&self.lowered.draft.origins, HashSet::new());
        let leaving = |from_file| {
            let roots = code
                .requests
                .roots
                .iter()
                .filter(|root| root.swaps && root.file.is_some() == from_file);
            roots.map(|root| root.label.to_string()).collect()
        };
        let refusals = schedule
            .refusals
            .iter()
            .map(|refusal| (refusal, &code.tasks[refusal.entry]));
        let refusals = refusals.filter(|(refusal, task)| {
            task.in_place.is_none() && !task.recomputed && seen.insert(refusal.entry)
        });
        let refusals = refusals.map(|(refusal, task)| {
            let reason = match refusal.reason {
                RefusalReason::LaterReader(step) => {
                    format!("{} reads the input later", origins[self.step(step).origin])
                }
                other => other.to_string(),
            };
            (origins[task.origin].name.to_string(), reason)
        });
        MemoryReport {
            planned_bytes: pool.planned_bytes(),
            optimal: self.lowered.draft.opaque.is_empty()
                && pool.arenas().iter().all(|arena| arena.optimal),
            threads: self.threads,
            recomputed: code
                .tasks
                .iter()
                .filter(|task| task.recomputed)
                .map(|task| origins[task.origin].name.to_string())
                .collect(),
            swapped: leaving(false),
            streamed: leaving(true),
            refused_in_place: refusals.collect(),
            ..self.outside_arena()
        }
    }
}
