//! Reading problems and plans from files.

use crate::budget::BudgetArgs;
use crate::output::Facts;
use crate::tflite::{self, TfliteArgs};
use crate::{Failure, values};
use std::io::Read;
use std::path::Path;
use tenpool::formats::{Format, NamedProblem, ReadOptions};
use tenpool::planners::{Memory, Plan};

/// The memories, for every command that reads a problem.
#[derive(clap::Args)]
pub struct MemoryArgs {
    /// A memory and its capacity; repeat it, the most preferred first
    #[arg(long = "memory", value_name = "NAME[=BYTES]", value_parser = values::memory)]
    memories: Vec<(String, Memory)>,
}

/// How to make a problem of a file.
#[derive(clap::Args)]
pub struct InputArgs {
    /// Free the offsets that the input gives, which are otherwise fixed
    #[arg(long)]
    unpin: bool,
    /// The device to read from a PyTorch snapshot [default: the first that allocates]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    #[command(flatten)]
    pub memories: MemoryArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
    #[command(flatten)]
    pub tflite: TfliteArgs,
    #[cfg(feature = "exec")]
    #[command(flatten)]
    model: crate::model::sizing::SizingArgs,
}

impl MemoryArgs {
    fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.memories.clone_from(&self.memories);
        options
    }

    pub fn are_given(&self) -> bool {
        !self.memories.is_empty()
    }

    pub fn read_plan(&self, path: &Path) -> Result<(NamedProblem, Plan), Failure> {
        input_format(path)?
            .read_plan(&read(path)?, &self.options())
            .map_err(|error| Failure::in_file(path, error))
    }
}

impl InputArgs {
    /// A problem, and what else is known of its source. A model's scratch depends on `threads`.
    #[cfg(feature = "exec")]
    pub fn read(
        &self,
        path: &Path,
        threads: Option<usize>,
    ) -> Result<(NamedProblem, Facts), Failure> {
        self.check_unused(path)?;
        if !has_extension(path, "onnx") {
            return Ok((self.read_problem(path)?, Facts::default()));
        }
        if self.memories.are_given() {
            return Err(Failure::usage(
                "--memory is not for .onnx inputs; write the plan as .csv, and plan that with --unpin",
            ));
        }
        self.model.read(path, &self.budget, threads)
    }

    #[cfg(not(feature = "exec"))]
    pub fn read(&self, path: &Path, _: Option<usize>) -> Result<(NamedProblem, Facts), Failure> {
        self.check_unused(path)?;
        Ok((self.read_problem(path)?, Facts::default()))
    }

    /// The capacity that `--budget` sets: a problem that is no model has nothing but its arena.
    pub fn budget_as_capacity(&self, path: &Path) -> Result<Option<u64>, Failure> {
        match self.budget.budget {
            _ if has_extension(path, "onnx") => Ok(None),
            Some(_) if tflite::is_model(path) && self.memories.are_given() => Err(Failure::usage(
                "--budget is for the interpreter's one arena; give each --memory its capacity",
            )),
            Some(budget) if tflite::is_model(path) => {
                tflite::capacity_within(path, budget).map(Some)
            }
            budget => Ok(budget),
        }
    }

    /// Fails if an option was given that means nothing for this kind of file.
    pub fn check_unused(&self, path: &Path) -> Result<(), Failure> {
        #[cfg(feature = "exec")]
        if !has_extension(path, "onnx") {
            self.model.check_unused()?;
        }
        self.budget.check_unused(path)?;
        self.tflite.check_unused(path)?;
        if self.device.is_some() && format_of(path) != Some(Format::Snapshot) {
            return Err(Failure::usage(
                "--device is for PyTorch snapshots (.pickle)",
            ));
        }
        Ok(())
    }

    fn read_problem(&self, path: &Path) -> Result<NamedProblem, Failure> {
        if tflite::is_model(path) {
            return self.tflite.problem(path, &self.memories.memories);
        }
        let mut options = self.memories.options();
        (options.unpin, options.device) = (self.unpin, self.device);
        input_format(path)?
            .read_problem(&read(path)?, &options)
            .map_err(|error| Failure::in_file(path, error))
    }
}

/// The bytes of a file, or for `-` of standard input.
pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let bytes = if path == Path::new("-") {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    bytes.map_err(|error| Failure::in_file(path, error))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// A path with no extension, such as `/dev/stdin`, is CSV.
pub fn format_of(path: &Path) -> Option<Format> {
    Format::of_path(path).or(path.extension().is_none().then_some(Format::Csv))
}

fn input_format(path: &Path) -> Result<Format, Failure> {
    format_of(path).ok_or_else(|| {
        Failure::in_file(
            path,
            "this command reads no file with that extension; see its --help",
        )
    })
}
