//! `tenpool compare`.

use crate::Failure;
use crate::input::InputArgs;
use crate::output::{self, Console};
use crate::plan::describe;
use crate::planning::{self, SearchArgs};
use serde_json::{Value, json};
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;
use tenpool::formats::NamedProblem;
use tenpool::planners::{self, Options, PlanError, Planner, VerifiedPlan};
use tenpool::report::{Bytes, Count, Percent, Seconds, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Problems, in any format that `plan` reads
    #[arg(value_name = "INPUT", required = true)]
    paths: Vec<PathBuf>,
    /// Run only this planner; may be repeated
    #[arg(long = "planner", value_name = "NAME", value_parser = planning::planner_named)]
    planners: Vec<&'static dyn Planner>,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    reading: InputArgs,
}

pub fn run(args: &Args, console: &Console) -> Result<(), Failure> {
    let planners = if args.planners.is_empty() {
        planners::planners()
    } else {
        &args.planners
    };
    // A bad file is better found before the others take their time.
    let problems = args
        .paths
        .iter()
        .map(|path| {
            let capacity = args.reading.budget_as_capacity(path)?;
            Ok((args.reading.read(path, args.search.threads)?.0, capacity))
        })
        .collect::<Result<Vec<_>, Failure>>()?;
    let (mut text, mut inputs, mut failure) = (Vec::new(), Vec::new(), None);
    for (path, (named, capacity)) in args.paths.iter().zip(&problems) {
        let comparison = Comparison::run(
            path.display().to_string(),
            named,
            planners,
            &args.search.options().with_capacity(*capacity),
        );
        text.push(comparison.to_string());
        if let Some(room) = capacity.filter(|_| crate::tflite::is_model(path)) {
            text.push(format!("note: the budget leaves {room} bytes for the planned section; `compare` only places tensors, and `plan --budget` may also shrink the model\n"));
        }
        inputs.push(comparison.fields());
        failure = failure.or_else(|| comparison.failure());
        if planning::interrupted() {
            text.push("stopped by Ctrl-C: the last row is the best so far, and nothing after it was run\n".to_owned());
            break;
        }
    }
    let total = |field: &str| {
        inputs
            .iter()
            .try_fold(0_u64, |sum, input| sum.checked_add(input[field].as_u64()?))
    };
    let fields = json!({
        "arena_bytes": total("arena_bytes"),
        "lower_bound": total("lower_bound"),
        "optimal": inputs.iter().all(|input| input["optimal"] == true),
        "seconds": inputs.iter().filter_map(|input| input["seconds"].as_f64()).sum::<f64>(),
        "interrupted": planning::interrupted(),
        "inputs": inputs,
    });
    console.print(text.join("\n"), &fields)?;
    failure.map_or(Ok(()), Err)
}

struct Entry<'a> {
    planner: &'a str,
    plan: Result<VerifiedPlan, PlanError>,
    seconds: f64,
}

/// Several planners' results on one problem; it displays as a table.
pub struct Comparison<'a> {
    title: String,
    named: &'a NamedProblem,
    entries: Vec<Entry<'a>>,
}

impl<'a> Comparison<'a> {
    pub fn run(
        title: String,
        named: &'a NamedProblem,
        planners: &[&'a dyn Planner],
        options: &Options,
    ) -> Self {
        let mut entries = Vec::new();
        for &planner in planners {
            let (plan, seconds) = planning::run(named.problem(), planner, options.clone());
            entries.push(Entry {
                planner: planner.name(),
                plan,
                seconds,
            });
            if planning::interrupted() {
                break;
            }
        }
        Self {
            title,
            named,
            entries,
        }
    }

    /// The best planner's result, with every planner's under `planners`.
    pub fn fields(&self) -> Value {
        let fields = |entry: &Entry<'_>| {
            let mut fields =
                output::plan_fields(self.named, entry.plan.as_ref().ok(), entry.seconds);
            fields["planner"] = entry.planner.into();
            if let Err(error) = &entry.plan {
                fields["error"] = describe(error, self.named, entry.planner).into();
            }
            fields
        };
        let rank = |entry: &&Entry<'_>| {
            entry.plan.as_ref().map_or((true, u64::MAX), |plan| {
                (!plan.is_optimal(), plan.arena_bytes())
            })
        };
        let mut best = self
            .entries
            .iter()
            .min_by_key(rank)
            .map_or_else(|| json!({}), fields);
        best["input"] = self.title.as_str().into();
        best["planners"] = self.entries.iter().map(fields).collect();
        best
    }

    /// The first planner's failure, if none found a plan.
    fn failure(&self) -> Option<Failure> {
        let errors: Option<Vec<_>> = self
            .entries
            .iter()
            .map(|entry| entry.plan.as_ref().err())
            .collect();
        let error = *errors?.first()?;
        let message = format!(
            "{}: {}",
            self.title,
            describe(error, self.named, self.entries[0].planner)
        );
        Some(match error {
            PlanError::DoesNotFit(_) => Failure::does_not_fit(message),
            _ => Failure::bad_input(message),
        })
    }
}

impl Display for Comparison<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let problem = self.named.problem();
        let (count, bound) = (Count(problem.buffers().len() as u64), problem.lower_bound());
        let noun = if count.0 == 1 { "buffer" } else { "buffers" };
        writeln!(
            f,
            "{}: {count} {noun}, lower bound {}",
            printable(&self.title, 200),
            Bytes(bound)
        )?;
        writeln!(
            f,
            "  {:14} {:>10} {:>18} {:>10} {:>9}",
            "planner", "arena", "bytes", "gap", "time"
        )?;
        for Entry {
            planner,
            plan,
            seconds,
        } in &self.entries
        {
            match plan {
                Ok(plan) => {
                    let arena = plan.arena_bytes();
                    let gap = Percent(arena.saturating_sub(bound), bound);
                    let optimal = if self.named.has_optimum(plan) {
                        "  optimal"
                    } else {
                        ""
                    };
                    writeln!(
                        f,
                        "  {planner:14} {:>10} {:>18} {gap:>10} {:>9}{optimal}",
                        Bytes(arena),
                        Count(arena),
                        Seconds(*seconds)
                    )?;
                }
                Err(error) => {
                    writeln!(f, "  {planner:14} {}", describe(error, self.named, planner))?
                }
            }
        }
        Ok(())
    }
}
