//! Named problems, their files and their reports.

use crate::errors::{invalid_file, invalid_plan, invalid_problem};
use crate::problem::Parts;
use crate::{Fields, fields};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::io;
use std::path::{Path, PathBuf};
use tenpool::formats::{Format, FormatError, NamedProblem, ReadOptions, write_atomically};
use tenpool::report::{Bytes, Report};
use tenpool_planners::{self as planners, Buffer, Memory, Plan};

/// The most faults that a report lists.
const MAX_FAULTS: usize = 100_000;

#[pyclass(frozen, module = "tenpool._native")]
pub struct Problem(pub NamedProblem);

/// Offsets, memories, and whether they are known to be optimal.
#[derive(FromPyObject)]
struct Placement(Vec<u64>, Vec<usize>, bool);

impl From<Placement> for Plan {
    fn from(Placement(offsets, memories, optimal): Placement) -> Self {
        Plan::new(offsets)
            .with_memories(memories)
            .with_optimal(optimal)
    }
}

/// Whether to free offsets, the named memories, and a snapshot's device.
#[derive(FromPyObject)]
struct Reading(bool, Vec<(String, Option<u64>)>, Option<usize>);

/// The title, the capacity, and further lines as label, value and detail.
#[derive(FromPyObject)]
struct Heading(String, Option<u64>, Vec<(String, String, String)>);

type GapFields = (i64, i64, Option<(u64, u64)>);
type Constraints = (u64, Option<u64>, Option<u64>, Option<usize>, Option<u64>);
type BufferFields = (i64, i64, u64, Constraints, Vec<GapFields>, Vec<u32>, bool);

fn buffer_fields(buffer: &Buffer) -> BufferFields {
    let gaps = buffer.gaps().iter().map(|gap| {
        let window = gap.window.as_ref().map(|bytes| (bytes.start, bytes.end));
        (gap.lower, gap.upper, window)
    });
    let benefit = Some(buffer.benefit()).filter(|&benefit| benefit != buffer.size());
    (
        buffer.lower(),
        buffer.upper(),
        buffer.size(),
        (
            buffer.alignment(),
            buffer.offset(),
            buffer.hint(),
            buffer.memory(),
            benefit,
        ),
        gaps.collect(),
        buffer.uses().to_vec(),
        buffer.is_weight_gradient(),
    )
}

fn format_of(path: &Path) -> PyResult<Format> {
    Format::of_path(path).ok_or_else(|| {
        let path = path.display();
        PyValueError::new_err(format!("{path}: expected a .csv, .json or .pickle file"))
    })
}

fn read<T: Send>(
    py: Python<'_>,
    path: &Path,
    Reading(unpin, memories, device): Reading,
    parse: impl FnOnce(Format, &[u8], &ReadOptions) -> Result<T, FormatError> + Send,
) -> PyResult<T> {
    let format = format_of(path)?;
    let mut options = ReadOptions::default();
    (options.unpin, options.device) = (unpin, device);
    options.memories.extend(
        (memories.into_iter())
            .map(|(name, capacity)| (name, capacity.map_or(Memory::UNLIMITED, Memory::new))),
    );
    let bytes = py.detach(|| std::fs::read(path)).map_err(|e| at(path, e))?;
    py.detach(|| parse(format, &bytes, &options))
        .map_err(|error| invalid_file(py, path, &error))
}

/// Rust's errors, unlike Python's, do not name the file.
fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[pymethods]
impl Problem {
    #[new]
    fn new(py: Python<'_>, parts: Parts<'_>, names: Vec<String>) -> PyResult<Self> {
        let named = NamedProblem::new(parts.build(py)?, names);
        named.map(Self).map_err(|error| invalid_problem(py, error))
    }

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf, reading: Reading) -> PyResult<Self> {
        read(py, &path, reading, Format::read_problem).map(Self)
    }

    #[staticmethod]
    fn read_plan(py: Python<'_>, path: PathBuf, reading: Reading) -> PyResult<(Self, Fields)> {
        let (named, plan) = read(py, &path, reading, Format::read_plan)?;
        let plan = py.detach(|| planners::verify(named.problem(), plan));
        let plan = plan.map_err(|fault| invalid_plan(py, &fault))?;
        Ok((Self(named), fields(&plan)))
    }

    fn write(&self, py: Python<'_>, path: PathBuf, plan: Option<Placement>) -> PyResult<()> {
        let format = format_of(&path)?;
        let plan = plan.map(|plan| planners::verify(self.0.problem(), plan.into()));
        let plan = plan.transpose().map_err(|fault| invalid_plan(py, &fault))?;
        let write = |out: &mut dyn io::Write| match &plan {
            Some(plan) => format.write_plan(out, &self.0, plan),
            None => format.write_problem(out, &self.0),
        };
        py.detach(|| write_atomically(&path, write))
            .map_err(|error| invalid_file(py, &path, &error))
    }

    /// The summary. With a path, also writes the page or the picture.
    fn report(
        &self,
        py: Python<'_>,
        plan: Placement,
        heading: Heading,
        path: Option<PathBuf>,
    ) -> PyResult<String> {
        let (plan, Heading(title, capacity, facts)) = (Plan::from(plan), heading);
        py.detach(|| {
            let verified = planners::verify(self.0.problem(), plan.clone());
            let mut report = match &verified {
                Ok(verified) => Report::of_plan(&title, &self.0, verified),
                Err(_) => {
                    let faults = planners::violations(self.0.problem(), &plan, MAX_FAULTS + 1);
                    let (listed, rest) = faults.split_at(faults.len().min(MAX_FAULTS));
                    let report = Report::of_violations(&title, &self.0, &plan, listed);
                    match rest {
                        [] => report,
                        _ => report.with_more_faults(),
                    }
                }
            }
            .with_capacity(capacity);
            if let (Ok(verified), Some(capacity)) = (&verified, capacity)
                && let needed = (verified.arena_bytes()).saturating_add(self.0.earlier_bytes())
                && needed > capacity
            {
                let excess = Bytes(needed - capacity);
                report = report.with_fact("missing", excess, "this plan does not fit");
            }
            for (label, value, detail) in &facts {
                report = report.with_fact(label, value, detail);
            }
            path.map_or(Ok(()), |path| write_report(&report, &path))?;
            Ok(report.to_string())
        })
    }

    fn buffers(&self) -> Vec<BufferFields> {
        Vec::from_iter(self.0.problem().buffers().iter().map(buffer_fields))
    }

    fn names(&self) -> Vec<&str> {
        Vec::from_iter((0..self.0.problem().buffers().len()).map(|buffer| self.0.name(buffer)))
    }

    fn memories(&self) -> Vec<(&str, Option<u64>)> {
        let capacities = self.0.problem().memories().iter().map(|m| m.capacity);
        let names = self.0.memory_names().iter().map(String::as_str);
        names.zip(capacities).collect()
    }

    fn steps(&self) -> Option<(u32, Vec<(u32, u32)>)> {
        let steps = self.0.problem().steps()?;
        Some((steps.count(), steps.edges().to_vec()))
    }

    fn lower_bound(&self) -> u64 {
        self.0.problem().lower_bound()
    }

    fn earlier_bytes(&self) -> u64 {
        self.0.earlier_bytes()
    }

    /// The step at which most bytes are live, and the buffers that are live then.
    fn peak(&self) -> (i64, Vec<usize>) {
        let (problem, mut live) = (self.0.problem(), Vec::new());
        let step = problem.peak_step().unwrap_or(0);
        for (index, buffer) in problem.buffers().iter().enumerate() {
            if buffer.size() > 0 && (buffer.lower()..buffer.upper()).contains(&step) {
                live.push(index);
            }
        }
        (step, live)
    }

    fn remarks(&self) -> Vec<String> {
        let no_plan = Plan::new(Vec::new());
        let report = Report::of_violations("", &self.0, &no_plan, &[]);
        report.remarks().to_vec()
    }
}

fn write_report(report: &Report<'_>, path: &Path) -> PyResult<()> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let write = match extension.to_str() {
        Some("html" | "htm") => Report::write_html,
        Some("svg") => Report::write_svg,
        _ => {
            let message = format!("{}: a report is written as .html or .svg", path.display());
            return Err(PyValueError::new_err(message));
        }
    };
    Ok(write_atomically(path, |out| write(report, out)).map_err(|error| at(path, error))?)
}

/// A size as every report shows it.
#[pyfunction]
pub fn show_bytes(bytes: u64) -> String {
    Bytes(bytes).to_string()
}
