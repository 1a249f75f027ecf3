//! The entry points: a format reads bytes and writes to a stream.

use super::draft::Offsets;
use super::{FormatError, NamedProblem, csv, json, snapshot};
use crate::planners::{Memory, Plan, VerifiedPlan};
use std::io::Write;
use std::path::Path;

/// A kind of file that holds a problem or a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// MiniMalloc's table. It cannot hold a step graph or the capacities of memories.
    Csv,
    /// tenpool's own versioned format, which holds everything.
    Json,
    /// A PyTorch CUDA memory snapshot. It holds a problem, and is only read.
    Snapshot,
}

/// What a file does not say for itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Frees the offsets in a problem file, which are otherwise fixed.
    pub unpin: bool,
    /// Named memories, the most preferred first. If the file lists its own, these replace the
    /// capacities of those with the same names.
    pub memories: Vec<(String, Memory)>,
    /// Which device of a snapshot to read; by default, the first that allocates.
    pub device: Option<usize>,
}

impl Format {
    /// The format that `path`'s extension names, in any letter case.
    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "csv" | "tsv" | "txt" => Some(Self::Csv),
            "json" => Some(Self::Json),
            "pickle" | "pkl" => Some(Self::Snapshot),
            _ => None,
        }
    }

    /// Reads a problem. A plan is read as a problem whose buffers are all fixed.
    ///
    /// # Errors
    /// The file is broken, ambiguous or past a limit.
    pub fn read_problem(
        self,
        bytes: &[u8],
        options: &ReadOptions,
    ) -> Result<NamedProblem, FormatError> {
        let offsets = if options.unpin {
            Offsets::Freed
        } else {
            Offsets::Fixed
        };
        Ok(self.read(bytes, options, offsets)?.0)
    }

    /// Reads a plan, not yet verified, and the problem it is for.
    ///
    /// # Errors
    /// As [`read_problem`](Self::read_problem), or a buffer has no offset.
    pub fn read_plan(
        self,
        bytes: &[u8],
        options: &ReadOptions,
    ) -> Result<(NamedProblem, Plan), FormatError> {
        self.read(bytes, options, Offsets::Planned)
    }

    fn read(
        self,
        bytes: &[u8],
        options: &ReadOptions,
        offsets: Offsets,
    ) -> Result<(NamedProblem, Plan), FormatError> {
        match self {
            Self::Csv => csv::read(bytes, options, offsets),
            Self::Json => json::read(bytes, options, offsets),
            Self::Snapshot if offsets == Offsets::Planned => Err(snapshot_holds_no_plan()),
            Self::Snapshot => snapshot::read(bytes, options),
        }
    }

    /// Writes a problem. Give it a buffered stream, as [`write_atomically`](super::write_atomically) does.
    ///
    /// # Errors
    /// The stream fails, or the format cannot hold the problem.
    pub fn write_problem(
        self,
        out: &mut dyn Write,
        named: &NamedProblem,
    ) -> Result<(), FormatError> {
        self.write(out, named, None)
    }

    /// Writes a plan with its problem.
    ///
    /// # Errors
    /// As [`write_problem`](Self::write_problem), or the plan is for another problem.
    pub fn write_plan(
        self,
        out: &mut dyn Write,
        named: &NamedProblem,
        plan: &VerifiedPlan,
    ) -> Result<(), FormatError> {
        if !plan.is_for(named.problem()) {
            return Err(FormatError::malformed("the plan is for another problem"));
        }
        self.write(out, named, Some(plan))
    }

    fn write(
        self,
        out: &mut dyn Write,
        named: &NamedProblem,
        plan: Option<&VerifiedPlan>,
    ) -> Result<(), FormatError> {
        match self {
            Self::Csv if plan.is_none() && named.problem().steps().is_some() => Err(
                FormatError::unsupported("CSV cannot hold a step graph; use JSON"),
            ),
            Self::Csv => Ok(csv::write(out, named, plan)?),
            Self::Json => Ok(json::write(out, named, plan)?),
            Self::Snapshot => Err(snapshot_holds_no_plan()),
        }
    }
}

fn snapshot_holds_no_plan() -> FormatError {
    FormatError::unsupported("a snapshot can only be read, and only as a problem to plan")
}
