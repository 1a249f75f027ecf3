//! What the commands that take a TFLite model share.

pub mod summary;

use crate::Failure;
use crate::input::{self, has_extension};
use crate::values;
use std::path::Path;
use tenpool::formats::NamedProblem;
use tenpool::formats::tflite::{Model, ModelOptions, firmware};
use tenpool::planners::Memory;

#[derive(clap::Args)]
#[command(next_help_heading = "TFLite models")]
pub struct TfliteArgs {
    /// Let element-wise operators overwrite dead inputs, and copies lie in their sources
    #[arg(long)]
    in_place: bool,
    /// Keep the inputs intact, for firmware that reads them after a run
    #[arg(long)]
    keep_inputs: bool,
    /// The arena that INPUT needs on your device, which corrects every tensor arena stated
    #[arg(long, value_name = "BYTES", value_parser = values::bytes)]
    pub measured_arena: Option<u64>,
}

pub fn is_model(path: &Path) -> bool {
    has_extension(path, "tflite")
}

impl TfliteArgs {
    pub fn options(&self) -> ModelOptions {
        let mut options = ModelOptions::default();
        (options.in_place, options.keep_inputs) = (self.in_place, self.keep_inputs);
        options
    }

    /// Fails if one of these options was given for another kind of file.
    pub fn check_unused(&self, path: &Path) -> Result<(), Failure> {
        let given = [
            (self.in_place, "--in-place"),
            (self.keep_inputs, "--keep-inputs"),
            (self.measured_arena.is_some(), "--measured-arena"),
        ];
        match given
            .iter()
            .find(|(is_given, _)| *is_given && !is_model(path))
        {
            Some((_, name)) => Err(Failure::usage(format_args!("{name} is for .tflite inputs"))),
            None => Ok(()),
        }
    }

    /// The model's tensors as a problem like any other.
    pub fn problem(
        &self,
        path: &Path,
        memories: &[(String, Memory)],
    ) -> Result<NamedProblem, Failure> {
        if self.measured_arena.is_some() {
            return Err(Failure::usage(
                "--measured-arena is for `plan` with one memory",
            ));
        }
        let mut options = self.options();
        options.memories = memories.to_vec();
        let bytes = input::read(path)?;
        let model = Model::read(&bytes, &options).map_err(|error| Failure::in_file(path, error))?;
        Ok(model.problem().clone())
    }
}

/// What a budget for the whole arena leaves for the planned section.
pub fn capacity_within(path: &Path, budget: u64) -> Result<u64, Failure> {
    let figures =
        firmware::unplanned(&input::read(path)?).map_err(|error| Failure::in_file(path, error))?;
    if !figures.are_complete() {
        let cause = summary::cannot_tell(&figures);
        return Err(Failure::does_not_fit(format_args!(
            "{}: {cause}",
            path.display()
        )));
    }
    let room = budget.saturating_sub(figures.arena.persistent);
    Ok(if room < figures.arena.preparing {
        0
    } else {
        room
    })
}

/// The plan that a model holds.
pub fn audit(path: &Path, keep_inputs: bool) -> Result<firmware::Audit, Failure> {
    firmware::audit(&input::read(path)?, keep_inputs).map_err(|error| Failure::in_file(path, error))
}
