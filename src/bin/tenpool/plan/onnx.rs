//! What a report on an ONNX model under a budget takes a second compilation to say.

use super::Args;
use crate::input::has_extension;
use crate::output::{self, Facts};
use crate::{Failure, planning};
use std::path::Path;
use tenpool::formats::NamedProblem;
use tenpool::planners::Auto;
use tenpool::report::{Bytes, Count, Percent, Report};

/// Reads any input. A model's report gets what its budget saves, or is written now if it is too small.
pub fn read(args: &mut Args, path: &Path) -> Result<(NamedProblem, Facts), Failure> {
    let outcome = args.reading.read(path, args.search.threads);
    let is_wanted = args.report.wanted() && has_extension(path, "onnx");
    let Some(budget) = args.reading.budget.budget.filter(|_| is_wanted) else {
        return outcome;
    };
    let (named, mut facts) = match outcome {
        Ok(read) => read,
        Err(failure) => {
            if let Some(smallest) = failure.fields["smallest_budget"].as_u64() {
                report_smallest(args, path, budget, smallest)?;
            }
            return Err(failure);
        }
    };
    if let Ok((_, unlimited)) = read_with(args, path, None) {
        let (before, after) = (total(&unlimited), total(&facts));
        let saving = Percent(before.saturating_sub(after), before);
        let detail = format!(
            "{} bytes for all tensors; the budget saves {saving}",
            Count(before)
        );
        facts
            .rows
            .push(["no budget".into(), Bytes(before).to_string(), detail]);
    }
    Ok((named, facts))
}

fn read_with(
    args: &mut Args,
    path: &Path,
    budget: Option<u64>,
) -> Result<(NamedProblem, Facts), Failure> {
    let stated = std::mem::replace(&mut args.reading.budget.budget, budget);
    let outcome = args.reading.read(path, args.search.threads);
    args.reading.budget.budget = stated;
    outcome
}

fn total(facts: &Facts) -> u64 {
    facts.fields["memory"]["arena_bytes"].as_u64().unwrap_or(0)
}

/// Draws the model at its smallest workable budget, as one that does not fit.
fn report_smallest(
    args: &mut Args,
    path: &Path,
    budget: u64,
    smallest: u64,
) -> Result<(), Failure> {
    let (named, mut facts) = read_with(args, path, Some(smallest))?;
    let (plan, _) = planning::run(named.problem(), &Auto, args.search.options());
    let plan = plan.map_err(|error| Failure::in_file(path, error))?;
    // It would name the budget that works as the one that was given.
    facts.rows.retain(|[label, ..]| label != "all tensors");
    let planned = facts
        .arena_and_room
        .map_or(plan.arena_bytes(), |(arena, _)| arena);
    let title = output::title(path);
    let report = (facts.added_to(Report::of_plan(&title, &named, &plan)))
        .into_over_limit("budget", budget, smallest, planned)
        .with_remark(format_args!(
            "this is the smallest that was found; try --budget {smallest}"
        ));
    args.report.write(&report)
}
