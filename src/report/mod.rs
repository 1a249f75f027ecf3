//! A plan, or the reason there is none, as a terminal summary, an SVG picture or an HTML page.

mod colours;
mod faults;
mod html;
mod layout;
mod limits;
mod section;
mod svg;
mod terminal;
mod units;

// For the `tenpool` command alone; these are no part of the API.
#[doc(hidden)]
pub use crate::formats::text::printable;
#[doc(hidden)]
pub use units::{Bytes, Count, Percent, Seconds};

use crate::formats::NamedProblem;
use crate::planners::{DoesNotFit, Plan, VerifiedPlan, Violation};
use faults::Fault;

/// What there is to say about one problem. [`Display`](std::fmt::Display) gives the summary.
///
/// ```
/// use tenpool::formats::NamedProblem;
/// use tenpool::planners::{Auto, Buffer, Options, Problem, plan};
/// use tenpool::report::Report;
///
/// let problem = Problem::new([Buffer::new(0, 2, 2048), Buffer::new(1, 3, 1024)])?;
/// let named = NamedProblem::new(problem, ["input", "output"])?;
/// let plan = plan(named.problem(), &Auto, &Options::default())?;
/// let report = Report::of_plan("my model", &named, &plan);
/// assert!(report.to_string().contains("3.00 KiB"));
/// let mut page = Vec::new();
/// report.write_html(&mut page)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Report<'a> {
    title: &'a str,
    named: &'a NamedProblem,
    plan: Option<&'a Plan>,
    verdict: &'static str,
    capacity: Option<u64>,
    /// The step whose buffers are listed.
    step: Option<i64>,
    facts: Vec<Fact>,
    faults: Vec<Fault>,
    has_more_faults: bool,
    /// Buffers that do not fit together.
    crowd: &'a [usize],
    remarks: Vec<String>,
}

/// One line of a summary.
#[derive(Debug, serde::Serialize)]
struct Fact {
    label: String,
    value: String,
    detail: String,
}

fn exact_bytes(bytes: u64) -> String {
    let unit = if bytes == 1 { "byte" } else { "bytes" };
    format!("{} {unit}", Count(bytes))
}

impl<'a> Report<'a> {
    fn new(
        title: &'a str,
        named: &'a NamedProblem,
        plan: Option<&'a Plan>,
        verdict: &'static str,
    ) -> Self {
        let earlier = Some(named.earlier_bytes()).filter(|&bytes| bytes > 0).map(|bytes| {
            format!(
                "{} was allocated before the recording began; it is not in the arena or in a written plan, and it counts against a capacity",
                Bytes(bytes)
            )
        });
        Self {
            title,
            named,
            plan,
            verdict,
            capacity: None,
            step: named.problem().peak_step(),
            facts: Vec::new(),
            faults: Vec::new(),
            has_more_faults: false,
            crowd: &[],
            remarks: named.remarks.iter().cloned().chain(earlier).collect(),
        }
    }

    /// Reports a valid plan for `named`.
    pub fn of_plan(title: &'a str, named: &'a NamedProblem, plan: &'a VerifiedPlan) -> Self {
        let (arena, bound) = (plan.arena_bytes(), plan.lower_bound());
        let (verdict, standing) = match named.has_optimum(plan) {
            true if arena == bound => ("optimal", "optimal: no smaller arena exists"),
            true if plan.memory_bytes().len() > 1 => (
                "optimal",
                "optimal: the preferred memories hold the most benefit; another split may be smaller",
            ),
            true => ("optimal", "optimal: a full search found nothing better"),
            false => ("valid", "not proved optimal"),
        };
        let occupying = named
            .problem()
            .buffers()
            .iter()
            .filter(|buffer| !buffer.is_empty());
        let no_reuse: u64 = occupying.map(|buffer| buffer.size()).sum();
        let saving = Percent(no_reuse.saturating_sub(arena), no_reuse);
        let mut report = Self::new(title, named, Some(plan.plan()), verdict)
            .with_fact("arena", Bytes(arena), exact_bytes(arena))
            .with_bound()
            .with_fact("gap", Percent(arena.saturating_sub(bound), bound), standing)
            .with_fact(
                "no reuse",
                Bytes(no_reuse),
                format_args!("this plan saves {saving}"),
            )
            .with_earlier();
        if named.earlier_bytes() > 0 {
            let all = arena.saturating_add(named.earlier_bytes());
            report = report.with_fact("in all", Bytes(all), "the arena and the earlier memory");
        }
        if named.has_memories() {
            let memories = named.memory_names().iter().zip(named.problem().memories());
            for ((name, memory), &used) in memories.zip(plan.memory_bytes()) {
                let limit = memory.capacity.map_or("with no limit".to_owned(), |bytes| {
                    format!("of {}", Bytes(bytes))
                });
                report = report.with_fact(format_args!("in {name}"), Bytes(used), limit);
            }
        }
        report
    }

    /// Reports a plan for `named` that breaks rules.
    pub fn of_violations(
        title: &'a str,
        named: &'a NamedProblem,
        plan: &'a Plan,
        violations: &[Violation],
    ) -> Self {
        let mut report = Self::new(title, named, Some(plan), "invalid");
        report.faults.extend(
            violations
                .iter()
                .map(|violation| Fault::of(violation, named, plan)),
        );
        report
            .with_fact(
                "faults",
                Count(violations.len() as u64),
                "this plan is not safe to use",
            )
            .with_bound()
    }

    /// Reports that `named` does not fit. The pictures show `attempt`, a plan that is too large.
    pub fn of_misfit(
        title: &'a str,
        named: &'a NamedProblem,
        misfit: &'a DoesNotFit,
        attempt: Option<&'a Plan>,
    ) -> Self {
        let (verdict, missing) = if misfit.proved {
            ("does not fit (proved)", "at least")
        } else {
            ("does not fit (not proved)", "the best plan found needs")
        };
        let mut report = Self::new(title, named, attempt, verdict);
        (report.step, report.crowd) = (Some(misfit.step), &misfit.buffers);
        if named.memory_names().len() == 1 {
            report.capacity = Some(misfit.capacity.saturating_sub(named.earlier_bytes()));
        }
        let within = misfit.memory.map_or(String::new(), |memory| {
            format!(" of {}", named.memory_names()[memory])
        });
        let (bytes, step) = (misfit.missing_bytes, misfit.step);
        report
            .with_fact(
                "capacity",
                Bytes(misfit.capacity),
                format_args!("{}{within}", exact_bytes(misfit.capacity)),
            )
            .with_fact(
                "missing",
                Bytes(bytes),
                format_args!("{missing} {} more, at step {step}", exact_bytes(bytes)),
            )
            .with_bound()
            .with_earlier()
    }

    fn with_earlier(self) -> Self {
        match self.named.earlier_bytes() {
            0 => self,
            bytes => self.with_fact("earlier", Bytes(bytes), "allocated before the recording"),
        }
    }

    /// Draws and lists the most bytes that the arena may have.
    #[must_use]
    pub fn with_capacity(mut self, capacity: Option<u64>) -> Self {
        let Some(bytes) = capacity else { return self };
        if self.named.memory_names().len() == 1 {
            self.capacity = Some(bytes.saturating_sub(self.named.earlier_bytes()));
        }
        self.with_fact("capacity", Bytes(bytes), exact_bytes(bytes))
    }

    /// Adds a line to the summary.
    #[must_use]
    pub fn with_fact(
        mut self,
        label: impl ToString,
        value: impl ToString,
        detail: impl ToString,
    ) -> Self {
        let [label, value, detail] = [label.to_string(), value.to_string(), detail.to_string()]
            .map(|text| printable(&text, 200));
        self.facts.push(Fact {
            label,
            value,
            detail,
        });
        self
    }

    /// Adds a note to the end of the summary.
    #[must_use]
    pub fn with_remark(mut self, remark: impl ToString) -> Self {
        self.remarks.push(printable(&remark.to_string(), 200));
        self
    }

    fn with_bound(self) -> Self {
        let problem = self.named.problem();
        let what = match problem.steps() {
            Some(_) => "most bytes that the streams may hold at once",
            None => "most bytes live at once",
        };
        let when = problem
            .peak_step()
            .map_or(String::new(), |step| format!(", at step {step}"));
        self.with_fact(
            "lower bound",
            Bytes(problem.lower_bound()),
            format_args!("{what}{when}"),
        )
    }

    /// Each violation in words, with buffers by name.
    pub fn faults(&self) -> impl Iterator<Item = &str> {
        self.faults.iter().map(|fault| fault.text.as_str())
    }

    /// Choices made in reading the file, such as which of a snapshot's devices, and added notes.
    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }

    /// The buffers to highlight, ascending.
    fn culprits(&self) -> Vec<usize> {
        let faulty = self.faults.iter().flat_map(|fault| &fault.buffers);
        let mut culprits: Vec<usize> = faulty.chain(self.crowd).copied().collect();
        culprits.sort_unstable();
        culprits.dedup();
        culprits
    }

    fn buffer_count(&self) -> String {
        match self.named.problem().buffers().len() {
            1 => "1 buffer".to_owned(),
            count => format!("{} buffers", Count(count as u64)),
        }
    }
}
