//! Running a planner: its options, its clock, its progress line and Ctrl-C.

use crate::values;
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use tenpool::planners::{
    self, Effort, Options, Plan, PlanError, Planner, Problem, Progress, VerifiedPlan,
};
use tenpool::report::{Bytes, Percent};

/// Set by the first Ctrl-C after its first use; a second ends the process.
pub static INTERRUPT: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    // Without a handler Ctrl-C just ends the process, which is no reason to refuse to work.
    let _ = ctrlc::set_handler(|| {
        if INTERRUPT.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    });
    Arc::default()
});

pub fn interrupted() -> bool {
    INTERRUPT.load(Ordering::Relaxed)
}

/// A status line on standard error, shown on a terminal only and cleared when dropped.
pub fn spinner(message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
    let bar = ProgressBar::new_spinner()
        .with_style(style.expect("the template is valid"))
        .with_message(message);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EffortArg {
    /// Heuristics only
    Fast,
    /// Heuristics, then a search of a few seconds at most
    Normal,
}

/// How hard to plan.
#[derive(clap::Args)]
pub struct SearchArgs {
    /// How much work to spend
    #[arg(long, value_enum, default_value = "normal")]
    effort: EffortArg,
    /// Take this long at most, in place of the default amount of work
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = values::duration)]
    time_limit: Option<Duration>,
    /// The most threads to use [default: one per core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
}

impl SearchArgs {
    pub fn options(&self) -> Options {
        let effort = match self.effort {
            EffortArg::Fast => Effort::Fast,
            EffortArg::Normal => Effort::Normal,
        };
        Options::default()
            .with_effort(effort)
            .with_time_limit(self.time_limit)
            .with_threads(self.threads.unwrap_or(0))
    }

    /// With what is left of the time limit, for a command that began at `started`.
    pub fn options_since(&self, started: Instant) -> Options {
        let left = |limit: Duration| limit.saturating_sub(started.elapsed());
        self.options().with_time_limit(self.time_limit.map(left))
    }

    /// Whether Ctrl-C or the time limit has ended a command that began at `started`.
    pub fn is_over(&self, started: Instant) -> bool {
        interrupted()
            || self
                .time_limit
                .is_some_and(|limit| started.elapsed() >= limit)
    }

    /// What to try when `auto` has neither found a plan nor proved that there is none.
    pub fn advice(&self) -> &'static str {
        match (self.effort, self.time_limit) {
            _ if interrupted() => "the search was stopped; left to run, it may find a plan",
            (EffortArg::Fast, None) => "--effort fast does not search; normal may find a plan",
            _ => "the search ran out of budget; a longer --time-limit may find a plan",
        }
    }
}

pub fn planner_named(name: &str) -> Result<&'static dyn Planner, String> {
    planners::by_name(name).ok_or_else(|| {
        let names: Vec<&str> = planners::planners()
            .iter()
            .map(|planner| planner.name())
            .collect();
        format!("the planners are {}", names.join(", "))
    })
}

/// Times a planner apart from the verification that follows it.
struct Timed<'a>(&'a dyn Planner, OnceLock<Duration>);

impl Planner for Timed<'_> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn plan(&self, problem: &Problem, options: &Options) -> Result<Plan, PlanError> {
        let started = Instant::now();
        let plan = self.0.plan(problem, options);
        self.1.get_or_init(|| started.elapsed());
        plan
    }
}

/// Plans while showing progress, and returns the seconds spent in the planner too.
pub fn run(
    problem: &Problem,
    planner: &dyn Planner,
    options: Options,
) -> (Result<VerifiedPlan, PlanError>, f64) {
    let bar = spinner(format!("planning with {}", planner.name()));
    let mut options = options.with_cancel(INTERRUPT.clone());
    if !bar.is_hidden() {
        options = options.with_progress(
            move |Progress {
                      arena_bytes,
                      lower_bound,
                      ..
                  }| {
                let gap = Percent(arena_bytes.saturating_sub(lower_bound), lower_bound);
                bar.set_message(format!(
                    "best {}, {gap} above the bound; Ctrl-C keeps it",
                    Bytes(arena_bytes)
                ));
            },
        );
    }
    let timed = Timed(planner, OnceLock::new());
    let plan = planners::plan(problem, &timed, &options);
    (plan, timed.1.get().map_or(0.0, Duration::as_secs_f64))
}
