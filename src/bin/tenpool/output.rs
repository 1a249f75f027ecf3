//! Everything a command prints or writes.

mod constants;

use crate::Failure;
use crate::input::{format_of, has_extension};
use constants::Language;
use serde_json::{Value, json};
use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tenpool::formats::{Format, NamedProblem, write_atomically};
use tenpool::planners::VerifiedPlan;
use tenpool::report::{Report, printable};

/// Standard output, as text or as one JSON object.
pub struct Console {
    json: bool,
    printed: Cell<bool>,
}

impl Console {
    #[cfg(feature = "exec")]
    pub fn is_json(&self) -> bool {
        self.json
    }
    pub fn new(json: bool) -> Self {
        Self {
            json,
            printed: Cell::new(false),
        }
    }

    /// Prints a command's result. A reader that has gone away, as `head` does, is no failure.
    pub fn print(&self, text: impl Display, object: &Value) -> Result<(), Failure> {
        self.printed.set(true);
        let mut out = BufWriter::new(io::stdout().lock());
        let written = if self.json {
            writeln!(out, "{object}")
        } else {
            write!(out, "{text}")
        };
        match written.and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::bad_input(format_args!("standard output: {error}")))
            }
            _ => Ok(()),
        }
    }

    pub fn fail(&self, failure: &Failure) -> ExitCode {
        // If these writes fail too, the status is all that is left to report with.
        if !self.printed.get() {
            let mut fields = failure.fields.clone();
            fields["error"] = failure.message.as_str().into();
            let _ = self.print("", &fields);
        }
        let lines: Vec<String> = failure
            .message
            .lines()
            .map(|line| printable(line, 2000))
            .collect();
        let _ = writeln!(io::stderr(), "error: {}", lines.join("\n"));
        ExitCode::from(failure.status)
    }
}

/// Lines for a summary, and the same for `--json`.
#[derive(Default)]
pub struct Facts {
    /// A label, a value and a detail each.
    pub rows: Vec<[String; 3]>,
    /// An object, or null while there is nothing.
    pub fields: Value,
    pub notes: Vec<String>,
    /// For a model: the arena that a run would use, and the most that its budget leaves for one.
    pub arena_and_room: Option<(u64, u64)>,
}

impl Facts {
    pub fn added_to<'a>(&self, mut report: Report<'a>) -> Report<'a> {
        for [label, value, detail] in &self.rows {
            report = report.with_fact(label, value, detail);
        }
        self.notes.iter().fold(report, Report::with_remark)
    }

    #[cfg(feature = "exec")]
    pub fn row(&mut self, label: &str, value: impl Display, detail: impl Display) {
        self.rows
            .push([label.into(), value.to_string(), detail.to_string()]);
    }
}

/// The fields that every result has; `plan` is `None` if there is no valid one.
pub fn plan_fields(named: &NamedProblem, plan: Option<&VerifiedPlan>, seconds: f64) -> Value {
    let problem = named.problem();
    let mut fields = json!({
        "arena_bytes": plan.map(VerifiedPlan::arena_bytes),
        "lower_bound": problem.lower_bound(),
        "optimal": plan.is_some_and(|plan| named.has_optimum(plan)),
        "seconds": seconds,
        "buffers": problem.buffers().len(),
        "peak_step": problem.peak_step(),
    });
    if named.earlier_bytes() > 0 {
        fields["earlier_bytes"] = named.earlier_bytes().into();
    }
    if let Some(plan) = plan.filter(|plan| plan.memory_bytes().len() > 1) {
        let memories = named
            .memory_names()
            .iter()
            .zip(problem.memories())
            .zip(plan.memory_bytes());
        fields["memories"] = memories.map(|((name, memory), bytes)| json!({ "name": name, "capacity": memory.capacity, "bytes": bytes })).collect();
    }
    fields
}

/// What reports call a file.
pub fn title(path: &Path) -> String {
    path.file_name()
        .unwrap_or(path.as_os_str())
        .to_string_lossy()
        .into_owned()
}

pub enum PlanFormat {
    Data(Format),
    Source(Language),
}

/// The format to write a plan in. Ask before planning, so that a typo costs no search.
pub fn plan_format(path: &Path) -> Result<PlanFormat, Failure> {
    if path == Path::new("-") {
        return Err(Failure::usage(
            "--output needs a file; /dev/stdout prints the plan before the summary",
        ));
    }
    format_of(path)
        .filter(|&format| format != Format::Snapshot)
        .map(PlanFormat::Data)
        .or_else(|| Language::of_path(path).map(PlanFormat::Source))
        .ok_or_else(|| {
            Failure::usage(format_args!(
                "{}: a plan is written as .csv or .json, as constants in .h or .rs, or from a .tflite model as .tflite",
                path.display()
            ))
        })
}

pub fn write_plan(path: &Path, named: &NamedProblem, plan: &VerifiedPlan) -> Result<(), Failure> {
    let format = plan_format(path)?;
    write_atomically(path, |out| match &format {
        PlanFormat::Data(format) => format.write_plan(out, named, plan),
        PlanFormat::Source(language) => Ok(language.write(out, named, plan)?),
    })
    .map_err(|error| Failure::in_file(path, error))
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Write an interactive page (.html) or a still picture (.svg); may be repeated
    #[arg(long = "report", value_name = "OUT", value_parser = report_path)]
    paths: Vec<PathBuf>,
}

fn report_path(text: &str) -> Result<PathBuf, &'static str> {
    let known = ["html", "htm", "svg"]
        .iter()
        .any(|extension| has_extension(text.as_ref(), extension));
    known
        .then(|| text.into())
        .ok_or("a report is written as .html or .svg")
}

impl ReportArgs {
    pub fn wanted(&self) -> bool {
        !self.paths.is_empty()
    }

    pub fn write(&self, report: &Report<'_>) -> Result<(), Failure> {
        self.paths.iter().try_for_each(|path| {
            let write = if has_extension(path, "svg") {
                Report::write_svg
            } else {
                Report::write_html
            };
            write_atomically(path, |out| write(report, out))
                .map_err(|error| Failure::in_file(path, error))
        })
    }
}
