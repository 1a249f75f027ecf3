//! `tenpool plan`.

mod onnx;
mod tflite;

use crate::input::{InputArgs, format_of};
use crate::output::{self, Console, Facts, ReportArgs};
use crate::planning::{self, SearchArgs};
use crate::tflite::is_model;
use crate::{Failure, minimalloc, values};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::time::Instant;
use tenpool::formats::NamedProblem;
use tenpool::planners::{
    self, Auto, DoesNotFit, Effort, Memory, Options, PlanError, Planner, Problem, VerifiedPlan,
};
use tenpool::report::{Bytes, Count, Report, Seconds};

#[derive(clap::Args)]
pub struct Args {
    /// The problem: .csv, .json, an .onnx or .tflite model, or a PyTorch memory snapshot (.pickle)
    #[arg(value_name = "INPUT", required_unless_present = "input")]
    path: Option<PathBuf>,
    /// The same as INPUT, as MiniMalloc spells it
    #[arg(long, conflicts_with = "path")]
    input: Option<PathBuf>,
    /// Write the plan, in the format that the extension names
    #[arg(long, short, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The planner to use; `compare` lists them
    #[arg(long, value_name = "NAME", default_value = "auto", value_parser = planning::planner_named)]
    planner: &'static dyn Planner,
    /// The most bytes the arena may have; the search ends once the plan fits
    #[arg(long, value_name = "BYTES", value_parser = values::bytes)]
    capacity: Option<u64>,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    reading: InputArgs,
    #[command(flatten)]
    minimalloc: minimalloc::Flags,
}

pub fn run(args: &mut Args, console: &Console) -> Result<(), Failure> {
    let started = Instant::now();
    let path = &args
        .path
        .clone()
        .or(args.input.clone())
        .expect("clap requires one of them");
    let into_model = |out: &Path| is_model(path) && is_model(out);
    args.output
        .as_deref()
        .filter(|out| !into_model(out))
        .map(output::plan_format)
        .transpose()?;
    if is_model(path) && !args.reading.memories.are_given() {
        args.reading.check_unused(path)?;
        return tflite::run(args, path, started, console);
    }
    if args.output.as_deref().is_some_and(into_model) {
        return Err(Failure::usage(
            "the interpreter has one arena, so a plan with --memory is written as .csv or .json",
        ));
    }
    if let Some(budget) = args.reading.budget_as_capacity(path)? {
        args.capacity = Some(budget.min(args.capacity.unwrap_or(u64::MAX)));
    }
    let (named, mut facts) = onnx::read(args, path)?;
    let (plan, seconds) = args.solve(path, &named, started, console)?;
    if let Some((usual, room)) = facts.arena_and_room {
        if plan.arena_bytes() > room {
            let (title, arena) = (output::title(path), plan.arena_bytes());
            let report = facts.added_to(Report::of_plan(&title, &named, &plan));
            args.report
                .write(&report.into_over_limit("room", room, arena, arena))?;
            return Err(Failure::does_not_fit(format_args!(
                "{}: the budget leaves {room} bytes for the arena, and planner {} needs {}",
                path.display(),
                args.planner.name(),
                plan.arena_bytes()
            )));
        }
        if plan.arena_bytes() != usual {
            let detail = "the arena that `run` and `train` use, and that the total counts";
            facts
                .rows
                .push(["when run".into(), Bytes(usual).to_string(), detail.into()]);
        }
    }
    if let Some(out) = &args.output {
        output::write_plan(out, &named, &plan)?;
    }
    args.show(path, &named, &plan, seconds, facts, console)
}

impl Args {
    /// The planner's result within `room`, and its seconds.
    fn search(
        &self,
        problem: &Problem,
        room: Option<u64>,
        started: Instant,
    ) -> (Result<VerifiedPlan, PlanError>, f64) {
        let run = |capacity| {
            let options = self.search.options_since(started).with_capacity(capacity);
            planning::run(problem, self.planner, options)
        };
        let goes_on = self.minimalloc.minimize_capacity && room.is_some();
        match run(room) {
            (Ok(fitting), seconds) if goes_on && !fitting.is_optimal() => {
                let (lowest, more) = run(None);
                let lowest = lowest.ok();
                let lowest = lowest.filter(|plan| plan.arena_bytes() <= fitting.arena_bytes());
                (Ok(lowest.unwrap_or(fitting)), seconds + more)
            }
            outcome => outcome,
        }
    }

    /// Returns the plan and the planner's seconds, or reports why there is no plan.
    fn solve(
        &self,
        path: &Path,
        named: &NamedProblem,
        started: Instant,
        console: &Console,
    ) -> Result<(VerifiedPlan, f64), Failure> {
        let earlier = named.earlier_bytes();
        let room = self.capacity.map(|bytes| bytes.saturating_sub(earlier));
        match self.search(named.problem(), room, started) {
            (Ok(plan), seconds) => Ok((plan, seconds)),
            (Err(PlanError::DoesNotFit(mut misfit)), seconds) => {
                if let Some(stated) = self.capacity.filter(|_| room == Some(misfit.capacity)) {
                    misfit.missing_bytes = misfit
                        .missing_bytes
                        .saturating_add(earlier.saturating_sub(stated));
                    misfit.capacity = stated;
                }
                self.show_misfit(path, named, &misfit, seconds, console)?;
                let cause = describe(&misfit.into(), named, self.planner.name());
                Err(Failure::does_not_fit(format_args!(
                    "{}: {cause}",
                    path.display()
                )))
            }
            (Err(error), _) => Err(Failure::in_file(
                path,
                describe(&error, named, self.planner.name()),
            )),
        }
    }

    fn show(
        &self,
        path: &Path,
        named: &NamedProblem,
        plan: &VerifiedPlan,
        seconds: f64,
        facts: Facts,
        console: &Console,
    ) -> Result<(), Failure> {
        let title = output::title(path);
        let report =
            facts.added_to(Report::of_plan(&title, named, plan).with_capacity(self.capacity));
        let mut fields = output::plan_fields(named, Some(plan), seconds);
        for (key, value) in facts.fields.as_object().into_iter().flatten() {
            fields[key] = value.clone();
        }
        self.publish(
            remark_on_pins(report, path, named),
            fields,
            seconds,
            console,
        )
    }

    fn show_misfit(
        &self,
        path: &Path,
        named: &NamedProblem,
        misfit: &DoesNotFit,
        seconds: f64,
        console: &Console,
    ) -> Result<(), Failure> {
        let attempt = self
            .report
            .wanted()
            .then(|| self.oversized_plan(named.problem()))
            .flatten();
        let title = output::title(path);
        let mut fields = output::plan_fields(named, None, seconds);
        fields["does_not_fit"] = json!({
            "proved": misfit.proved,
            "capacity": misfit.capacity,
            "missing_bytes": misfit.missing_bytes,
            "step": misfit.step,
            "memory": misfit.memory.map(|memory| &named.memory_names()[memory]),
            "buffers": Vec::from_iter(misfit.buffers.iter().map(|&buffer| named.name(buffer))),
        });
        let mut report = Report::of_misfit(
            &title,
            named,
            misfit,
            attempt.as_ref().map(VerifiedPlan::plan),
        );
        if let Some(attempt) = &attempt {
            let detail = match self.planner.name() {
                "auto" => "a quick plan, made without the capacity".to_owned(),
                name => format!("the plan of {name}, made without the capacity"),
            };
            report = report.with_fact("drawn", Bytes(attempt.arena_bytes()), detail);
        }
        if !misfit.proved {
            report = report.with_remark(match self.planner.name() {
                "auto" => self.search.advice(),
                _ => "this planner does not search; --planner auto may find a plan",
            });
        }
        self.publish(
            remark_on_pins(report, path, named),
            fields,
            seconds,
            console,
        )
    }

    /// The planner's plan, to draw when none fits: it overflows the last memory, or failing that any.
    fn oversized_plan(&self, problem: &Problem) -> Option<VerifiedPlan> {
        let count = problem.memories().len();
        [count - 1, 0].into_iter().find_map(|kept| {
            let mut memories = problem.memories()[..kept].to_vec();
            memories.resize(count, Memory::UNLIMITED);
            let mut relaxed =
                Problem::builder(problem.buffers().iter().cloned()).memories(memories);
            if let Some(steps) = problem.steps() {
                relaxed = relaxed.steps(steps.clone());
            }
            let options = match self.planner.name() {
                "auto" => Options::default().with_effort(Effort::Fast),
                _ => self.search.options(),
            };
            planners::plan(&relaxed.build().ok()?, self.planner, &options).ok()
        })
    }

    fn publish(
        &self,
        report: Report<'_>,
        mut fields: Value,
        seconds: f64,
        console: &Console,
    ) -> Result<(), Failure> {
        // Files stay the same from run to run, so only the terminal gets the time.
        self.report.write(&report)?;
        let (planner, interrupted) = (self.planner.name(), planning::interrupted());
        fields["planner"] = planner.into();
        fields["interrupted"] = interrupted.into();
        fields["notes"] = report.remarks().into();
        let ending = if interrupted {
            ", stopped by Ctrl-C"
        } else {
            ""
        };
        console.print(
            report.with_fact(
                "time",
                Seconds(seconds),
                format_args!("planner {planner}{ending}"),
            ),
            &fields,
        )
    }
}

/// Planning a plan again changes nothing, which would otherwise pass for the best there is.
fn remark_on_pins<'a>(report: Report<'a>, path: &Path, named: &NamedProblem) -> Report<'a> {
    let buffers = named.problem().buffers().iter();
    match buffers.filter(|buffer| buffer.offset().is_some()).count() {
        // A model's offsets are not the user's to free.
        _ if format_of(path).is_none() => report,
        0 => report,
        1 => report.with_remark("1 offset is fixed; --unpin frees it"),
        count => report.with_remark(format_args!(
            "{} offsets are fixed; --unpin frees them",
            Count(count as u64)
        )),
    }
}

/// The error of the planner called `planner`, with buffers and memories by name.
pub fn describe(error: &PlanError, named: &NamedProblem, planner: &str) -> String {
    match *error {
        PlanError::DoesNotFit(ref misfit) if !misfit.proved && planner != Auto.name() => format!(
            "does not fit in {} bytes with planner {planner}, which needs {} more; auto may find a plan",
            misfit.capacity, misfit.missing_bytes
        ),
        PlanError::DoesNotFit(ref misfit) => {
            let mut misfit = misfit.clone();
            match misfit
                .memory
                .take()
                .map(|memory| &named.memory_names()[memory])
            {
                Some(name) => format!("memory `{}`: {misfit}", name.escape_debug()),
                None => misfit.to_string(),
            }
        }
        PlanError::FixedOverlap {
            first,
            second,
            step,
        } => format!(
            "the fixed offsets of `{}` and `{}` overlap at step {step}; --unpin frees them",
            named.name(first).escape_debug(),
            named.name(second).escape_debug()
        ),
        _ => error.to_string(),
    }
}
