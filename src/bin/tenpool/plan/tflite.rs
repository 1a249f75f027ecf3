//! `tenpool plan` for a TFLite model in one arena.

use super::{Args, describe};
use crate::Failure;
use crate::budget::Way;
use crate::output::{self, Console};
use crate::tflite::{self, summary};
use crate::{input, planning};
use serde_json::json;
use std::path::Path;
use std::time::Instant;
use tenpool::formats::tflite::firmware::{self, Allow, Fitted, Request};
use tenpool::formats::{NamedProblem, write_atomically};
use tenpool::planners::{Auto, PlanError, Planner};
use tenpool::report::{Bytes, Count, Report};

pub fn run(args: &Args, path: &Path, launched: Instant, console: &Console) -> Result<(), Failure> {
    let blame = |error| Failure::in_file(path, error);
    let (bytes, reading) = (input::read(path)?, &args.reading);
    let into_model = args.output.as_deref().filter(|out| tflite::is_model(out));
    let (budget, allows) = (reading.budget.budget, |way| reading.budget.allows(way));
    let request = Request {
        options: &reading.tflite.options(),
        budget,
        capacity: args.capacity,
        allow: Allow {
            reorder: allows(Way::Reorder),
            in_place: allows(Way::InPlace),
            rows: allows(Way::Rows),
            channels: allows(Way::Channels),
        },
        measured: reading.tflite.measured_arena,
        never_worse: into_model.is_some() || args.planner.name() == Auto.name(),
        is_cancelled: &|| args.search.is_over(launched),
    };
    let started = Instant::now();
    let (mut refusal, mut has_planned) = (None, false);
    let fitted = firmware::fit(&bytes, &request, &mut |named| {
        let (plan, _) = args.search(named.problem(), args.capacity, launched);
        has_planned |= plan.is_ok();
        plan.map_err(|error| _ = refusal.get_or_insert((named.clone(), error)))
            .ok()
    });
    let (fitted, seconds) = (fitted.map_err(blame)?, started.elapsed().as_secs_f64());
    let is_cut_short = args.search.is_over(launched);
    let is_over = args
        .capacity
        .is_some_and(|capacity| fitted.plan.arena_bytes() > capacity);
    if let Some((named, error)) = refusal.filter(|_| !has_planned) {
        let is_misfit = matches!(error, PlanError::DoesNotFit(_));
        if !is_misfit || (budget.is_none() && (is_over || !request.never_worse)) {
            return Err(args.refuse(path, &named, error, seconds, console));
        }
    }
    let refusal = match check_limits(args, path, &fitted, is_over, is_cut_short).err() {
        Some(refusal) if !args.report.wanted() => return Err(refusal),
        refusal => refusal,
    };

    let written = (into_model.is_some() || budget.is_some()).then(|| fitted.to_bytes());
    let written = written.transpose().map_err(blame)?.unwrap_or_default();
    match args.output.as_ref().filter(|_| refusal.is_none()) {
        Some(out) if into_model.is_some() => write_atomically(out, |file| file.write_all(&written))
            .map_err(|error| Failure::in_file(out, error))?,
        Some(out) => output::write_plan(out, &fitted.named, &fitted.plan)?,
        None => {}
    }

    let title = output::title(path);
    let mut fields = output::plan_fields(&fitted.named, Some(&fitted.plan), seconds);
    let report = Report::of_plan(&title, &fitted.named, &fitted.plan).with_capacity(args.capacity);
    let mut report = summary::with_arena(report, &mut fields, &fitted.figures);
    fields["budget"] = budget.into();
    if let Some(budget) = budget {
        let added_flash = (written.len() - bytes.len()) as u64;
        report = report.with_fact(
            "budget",
            Bytes(budget),
            format_args!("{} bytes", Count(budget)),
        );
        report = summary::with_changes(report, &mut fields, &fitted.changes, added_flash);
    }
    if let Some(refusal) = refusal {
        args.report.write(&as_refused(report, args, &fitted))?;
        return Err(refusal);
    }
    if let Some((arena, changes)) = fitted.smallest.as_ref().filter(|_| !is_cut_short) {
        report = summary::with_outlook(report, &mut fields, &fitted.figures, *arena, changes);
    }
    if args.capacity.is_some() && !fitted.figures.are_complete() {
        report =
            report.with_remark("only what is known was held to the capacity; the rest may pass it");
    }
    if into_model.is_none() && (fitted.changes.is_reordered || !fitted.changes.banded.is_empty()) {
        report = report
            .with_remark("this plan is for the changed model, which --output NAME.tflite writes");
    }
    args.publish(report, fields, seconds, console)
}

impl Args {
    /// Reports why the planner has no plan.
    fn refuse(
        &self,
        path: &Path,
        named: &NamedProblem,
        error: PlanError,
        seconds: f64,
        console: &Console,
    ) -> Failure {
        let cause = describe(&error, named, self.planner.name());
        let PlanError::DoesNotFit(misfit) = error else {
            return Failure::in_file(path, cause);
        };
        let shown = self.show_misfit(path, named, &misfit, seconds, console);
        shown.err().unwrap_or(Failure::does_not_fit(format_args!(
            "{}: {cause}",
            path.display()
        )))
    }
}

/// The report of a model that [`check_limits`] refuses.
fn as_refused<'a>(report: Report<'a>, args: &Args, fitted: &Fitted<'_>) -> Report<'a> {
    let figures = &fitted.figures;
    let (needed, planned) = (figures.corrected(figures.arena), figures.arena.planned);
    match (args.reading.budget.budget, args.capacity) {
        (Some(_), _) if !figures.are_complete() => {
            report.with_verdict("cannot tell whether it fits")
        }
        (Some(budget), _) if needed > budget => report
            .into_over_limit("budget", budget, needed, planned)
            .with_remark(format_args!(
                "this is the smallest that was found; try --budget {needed}"
            )),
        (_, Some(capacity)) => report.into_over_limit("capacity", capacity, planned, planned),
        _ => report,
    }
}

/// Fails unless the model is known to meet the budget and the capacity.
fn check_limits(
    args: &Args,
    path: &Path,
    fitted: &Fitted<'_>,
    is_over_capacity: bool,
    is_cut_short: bool,
) -> Result<(), Failure> {
    let (figures, budget) = (&fitted.figures, args.reading.budget.budget);
    let (needed, planned) = (figures.corrected(figures.arena), figures.arena.planned);
    let mut fields = json!({ "budget": budget, "unknown_needs": figures.unknowns });
    let cause = match budget {
        Some(_) if !figures.are_complete() => summary::cannot_tell(figures),
        Some(budget) if needed > budget => {
            fields["smallest_budget"] = needed.into();
            let search = if planning::interrupted() {
                "was found before Ctrl-C"
            } else if is_cut_short {
                "was found within the time limit"
            } else {
                "works"
            };
            format!(
                "the tensor arena does not fit in {budget} bytes; the smallest budget that {search} is {needed}\ntry --budget {needed}"
            )
        }
        _ if is_over_capacity => format!(
            "the planned section does not fit in --capacity; the best plan found needs {planned} bytes"
        ),
        _ => return Ok(()),
    };
    Err(Failure {
        fields,
        ..Failure::does_not_fit(format_args!("{}: {cause}", path.display()))
    })
}
