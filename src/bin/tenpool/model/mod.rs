//! What the commands that take an ONNX model share.

pub mod data;
pub mod dims;
pub mod order;
pub mod recipe;
pub mod sizing;
pub mod summary;
pub mod text;

use std::io::ErrorKind;
use std::path::Path;

use tenpool::exec::{self, Allow, ChromeTrace, CompileError, Options};
use tenpool::formats::onnx::OnnxFile;
use tenpool::formats::{self, write_atomically};

use crate::Failure;
use crate::budget::{BudgetArgs, Way};

impl BudgetArgs {
    /// Zero threads, like none, means one per core.
    pub fn options(&self, threads: Option<usize>) -> Options {
        let mut options = Options::default();
        options.threads = threads.filter(|&threads| threads > 0);
        options.planning = options.planning.with_threads(threads.unwrap_or(0));
        options.budget = self.budget;
        options.allow = Allow::NONE;
        options.allow.recompute = self.allows(Way::Recompute);
        options.allow.swap = self.allows(Way::Swap);
        options.allow.microbatch = self.allows(Way::Microbatch);
        options
    }
}

/// What a model runs on.
#[derive(clap::Args)]
#[command(mut_arg("allow", Way::for_onnx))]
pub struct MachineArgs {
    /// The most threads to use [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    #[command(flatten)]
    budget: BudgetArgs,
    /// Give every tensor bytes of its own: a reference for results and for memory
    #[arg(long, conflicts_with = "budget")]
    no_reuse: bool,
}

impl MachineArgs {
    pub fn options(&self) -> Options {
        let mut options = self.budget.options(self.threads);
        options.reuse = !self.no_reuse;
        options
    }
}

pub fn open(path: &Path) -> Result<OnnxFile, Failure> {
    OnnxFile::open(path).map_err(|error| Failure::in_file(path, error))
}

/// Words an error from compiling or running the model at `path`.
pub fn blame(path: &Path) -> impl Fn(exec::Error) -> Failure + Copy {
    move |error| match error {
        exec::Error::Compile(CompileError::DoesNotFit {
            budget, smallest, ..
        }) => {
            let message = format!(
                "{}: {error}\ntry --budget {}",
                path.display(),
                rounded_up(smallest)
            );
            Failure {
                fields: serde_json::json!({ "budget": budget, "smallest_budget": smallest }),
                ..Failure::does_not_fit(message)
            }
        }
        exec::Error::TemporaryFile(_) => Failure::bad_input(error),
        _ => Failure::in_file(path, error),
    }
}

/// `bytes` as `--budget` takes it, rounded up by under 1%.
fn rounded_up(bytes: u64) -> String {
    let mut units = [(1 << 20, "MiB"), (1 << 10, "KiB")].into_iter();
    let (size, unit) = units
        .find(|(size, _)| bytes >= 100 * size)
        .unwrap_or((1, ""));
    format!("{}{unit}", bytes.div_ceil(size))
}

/// Fails now, and not after hours of work, if a file could not be written at `path`.
pub fn check_writable(path: &Path) -> Result<(), Failure> {
    formats::check_writable(path).map_err(|error| match error.kind() {
        // The system's own message would name a temporary file.
        ErrorKind::NotFound => Failure::in_file(path, error.kind()),
        _ => Failure::in_file(path, error),
    })
}

/// If the model's file changed under the work that had this `outcome`, that is what went wrong.
pub fn unless_changed<T>(
    path: &Path,
    onnx: &OnnxFile,
    outcome: Result<T, Failure>,
) -> Result<T, Failure> {
    onnx.check_unchanged()
        .map_err(|error| Failure::in_file(path, error))?;
    outcome
}

pub fn write_trace(path: &Path, trace: &ChromeTrace) -> Result<(), Failure> {
    write_atomically(path, |out| trace.write_to(out)).map_err(|error| Failure::in_file(path, error))
}
