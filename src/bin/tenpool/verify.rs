//! `tenpool verify`.

use crate::input::MemoryArgs;
use crate::output::{self, Console, ReportArgs};
use crate::planning::{self, SearchArgs};
use crate::{Failure, tflite, values};
use std::path::PathBuf;
use std::time::Instant;
use tenpool::formats::NamedProblem;
use tenpool::planners::{self, Auto, Plan, VerifiedPlan, Violation};
use tenpool::report::{Bytes, Count, Percent, Report};

/// A plan that puts everything at zero has a fault for every pair of buffers.
const MAX_FAULTS: usize = 100_000;

#[derive(clap::Args)]
pub struct Args {
    /// The plan: .csv with an offset column, .json, or a .tflite model that holds one
    plan: PathBuf,
    /// The most bytes the arena may have
    #[arg(long, value_name = "BYTES", value_parser = values::bytes)]
    capacity: Option<u64>,
    /// Demand that a .tflite model's inputs last through a run
    #[arg(long)]
    keep_inputs: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    memories: MemoryArgs,
    #[command(flatten, next_help_heading = "Finding what tenpool would save")]
    search: SearchArgs,
}

pub fn run(args: &Args, console: &Console) -> Result<(), Failure> {
    let launched = Instant::now();
    let model = match tflite::is_model(&args.plan) {
        true if args.memories.are_given() => {
            return Err(Failure::usage("--memory is not for a .tflite model's plan"));
        }
        true => Some(tflite::audit(&args.plan, args.keep_inputs)?),
        false if args.keep_inputs => {
            return Err(Failure::usage("--keep-inputs is for .tflite inputs"));
        }
        false => None,
    };
    let (named, plan) = match &model {
        Some(model) => (model.named.clone(), model.plan.clone()),
        None => args.memories.read_plan(&args.plan)?,
    };
    let problem = named.problem();
    let started = Instant::now();
    let theirs = planners::verify(problem, plan.clone()).ok();
    let mut violations = match theirs {
        Some(_) => Vec::new(),
        // One more tells whether the list is whole.
        None => planners::violations(problem, &plan, MAX_FAULTS + 1),
    };
    let seconds = started.elapsed().as_secs_f64();
    let is_too_large = |violation: &Violation| matches!(violation, Violation::OutOfBounds { capacity, .. } if *capacity < u64::MAX);
    let only_too_large = violations.len() <= MAX_FAULTS && violations.iter().all(is_too_large);
    let arena = check_capacity(
        &named,
        &plan,
        args.capacity.unwrap_or(u64::MAX),
        &mut violations,
    );
    let has_more = violations.len() > MAX_FAULTS;
    violations.truncate(MAX_FAULTS);
    let excess = arena.saturating_sub(args.capacity.unwrap_or(u64::MAX));

    let open = model
        .as_ref()
        .map_or(Some(&named), |model| model.ours.as_ref());
    let ours = match &theirs {
        Some(theirs) if theirs.is_optimal() => Some(theirs.clone()),
        _ => open.and_then(|open| {
            planning::run(open.problem(), &Auto, args.search.options_since(launched))
                .0
                .ok()
        }),
    };
    let matches_optimum = |ours: &VerifiedPlan| {
        ours.is_for(problem)
            && ours.is_optimal()
            && ours.arena_bytes() == arena
            && ours.memory_bytes().len() == 1
    };
    let theirs = match theirs {
        Some(_) if !violations.is_empty() => None,
        Some(theirs) if !theirs.is_optimal() && ours.as_ref().is_some_and(matches_optimum) => {
            planners::verify(problem, theirs.into_plan().with_optimal(true)).ok()
        }
        theirs => theirs,
    };

    let title = output::title(&args.plan);
    let mut report = match &theirs {
        Some(theirs) => Report::of_plan(&title, &named, theirs),
        None => Report::of_violations(&title, &named, &plan, &violations).with_fact(
            "arena",
            Bytes(arena),
            format_args!("{} bytes", Count(arena)),
        ),
    }
    .with_capacity(args.capacity);
    let mut fields = output::plan_fields(&named, theirs.as_ref(), seconds);
    if has_more {
        report = report.with_more_faults();
    }
    if excess > 0 {
        let detail = format!("{} bytes more than the capacity", Count(excess));
        report = report.with_fact("excess", Bytes(excess), detail);
    }
    if let Some(model) = &model {
        report = tflite::summary::with_arena(report, &mut fields, &model.figures);
    }
    if let Some(bytes) = ours.as_ref().map(VerifiedPlan::arena_bytes) {
        let saved = arena.saturating_sub(bytes);
        let detail = match saved {
            0 if theirs.is_some() => "would save nothing".to_owned(),
            0 => "for a valid plan".to_owned(),
            _ => format!(
                "would save {} ({} bytes, {})",
                Bytes(saved),
                Count(saved),
                Percent(saved, arena)
            ),
        };
        report = report.with_fact("tenpool", Bytes(bytes), detail);
        fields["tenpool_arena_bytes"] = bytes.into();
        fields["saving_bytes"] = saved.into();
    }
    let interrupted = planning::interrupted();
    if interrupted {
        report = report
            .with_remark("stopped by Ctrl-C: the audit is complete, but tenpool may save more");
    }
    fields["interrupted"] = interrupted.into();
    fields["arena_bytes"] = arena.into();
    fields["valid"] = violations.is_empty().into();
    fields["faults"] = report.faults().collect();
    fields["more_faults"] = has_more.into();
    fields["excess_bytes"] = args.capacity.map(|_| excess).into();
    fields["notes"] = report.remarks().into();
    args.report.write(&report)?;
    console.print(&report, &fields)?;

    let Some(first) = report.faults().next() else {
        return Ok(());
    };
    let others = match violations.len() {
        1 => String::new(),
        _ if has_more => format!(
            " (and more faults; only the first {} are listed)",
            Count(MAX_FAULTS as u64)
        ),
        count => format!(" (and {} more)", Count(count as u64 - 1)),
    };
    let mut message = format!("{}: {first}{others}", args.plan.display());
    if excess > 0 {
        message += &format!("\nthe plan needs {arena} bytes, {excess} more than the capacity");
    }
    Err(if only_too_large {
        Failure::does_not_fit(message)
    } else {
        Failure::bad_input(message)
    })
}

/// Returns the arena that `plan` spans, valid or not, and lists the buffers that end past
/// `capacity` when the memories are laid end to end.
fn check_capacity(
    named: &NamedProblem,
    plan: &Plan,
    capacity: u64,
    violations: &mut Vec<Violation>,
) -> u64 {
    let memories = named.memory_names().len();
    let placed = named
        .problem()
        .buffers()
        .iter()
        .zip(plan.offsets())
        .enumerate();
    let ends = placed
        .filter(|&(index, (buffer, _))| !buffer.is_empty() && plan.memory(index) < memories)
        .map(|(index, (buffer, offset))| {
            (
                index,
                plan.memory(index),
                offset.saturating_add(buffer.size()),
            )
        });
    let mut starts = vec![0_u64; memories + 1];
    for (_, memory, end) in ends.clone() {
        starts[memory + 1] = end.max(starts[memory + 1]);
    }
    for memory in 0..memories {
        starts[memory + 1] = starts[memory + 1].saturating_add(starts[memory]);
    }
    let beyond = ends.filter_map(|(buffer, memory, end)| {
        let (offset, capacity) = (
            plan.offsets()[buffer],
            capacity.saturating_sub(starts[memory]),
        );
        (end > capacity).then_some(Violation::OutOfBounds {
            buffer,
            offset,
            memory,
            capacity,
        })
    });
    violations.extend(beyond.take(MAX_FAULTS + 1 - violations.len()));
    starts[memories]
}
