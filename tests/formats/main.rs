//! Problem and plan files, reports, and the commands that use them.
#![cfg(feature = "formats")]

mod atomic;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod constants;
mod csv;
mod json;
mod report;
mod round_trip;
mod snapshot;

use tenpool::formats::{Format, FormatError, NamedProblem, ReadOptions};
use tenpool::planners::{self, Auto, Effort, Options, VerifiedPlan};

fn read(format: Format, bytes: impl AsRef<[u8]>) -> Result<NamedProblem, FormatError> {
    format.read_problem(bytes.as_ref(), &ReadOptions::default())
}

fn written(format: Format, named: &NamedProblem) -> String {
    let mut out = Vec::new();
    format.write_problem(&mut out, named).unwrap();
    String::from_utf8(out).unwrap()
}

fn planned(named: &NamedProblem) -> VerifiedPlan {
    planners::plan(
        named.problem(),
        &Auto,
        &Options::default().with_effort(Effort::Fast),
    )
    .unwrap()
}
