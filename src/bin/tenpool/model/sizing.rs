//! An ONNX model as a problem for `plan` and `compare`.

use std::collections::BTreeSet;
use std::path::Path;

use tenpool::exec::{CompileError, CompiledModel, Error, Options};
use tenpool::formats::NamedProblem;
use tenpool::graph::{Dim, Port};

use super::dims::DimArgs;
use super::recipe::RecipeArgs;
use super::summary;
use crate::Failure;
use crate::budget::BudgetArgs;
use crate::output::Facts;

#[derive(clap::Args)]
#[command(next_help_heading = "ONNX models")]
pub struct SizingArgs {
    #[command(flatten)]
    dims: DimArgs,
    /// Plan a training step, in place of inference
    #[arg(long)]
    train: bool,
    #[command(flatten)]
    recipe: RecipeArgs,
}

impl SizingArgs {
    /// Compiles the model, without loading its weights.
    pub fn read(
        &self,
        path: &Path,
        budget: &BudgetArgs,
        threads: Option<usize>,
    ) -> Result<(NamedProblem, Facts), Failure> {
        let mut options = budget.options(threads);
        self.dims.apply(&mut options, false);
        options.plan_only = true;
        if self.train {
            // The rate has no bearing on memory.
            options.training = Some(self.recipe.training(0.0)?);
        } else if self.recipe.given() {
            return Err(Failure::usage(
                "the options of a training step need --train",
            ));
        }
        let onnx = super::open(path)?;
        let assumptions = assume_lengths(onnx.model().inputs(), &mut options);
        let compiled = CompiledModel::new(onnx.model(), &options).map_err(|error| {
            let may_follow = matches!(error, Error::Compile(CompileError::Invalid(_)));
            let mut failure = super::blame(path)(error);
            for assumption in assumptions.iter().filter(|_| may_follow) {
                failure.message += &format!("\nlength 1 was {assumption}");
            }
            failure
        })?;
        let notes = compiled
            .execution()
            .notes()
            .map_err(super::blame(path))?
            .to_vec();
        let mut facts = Facts {
            notes,
            ..Facts::default()
        };
        summary::describe(&mut facts, compiled.memory(), &options);
        let memory = compiled.memory();
        let room = options.budget.unwrap_or(u64::MAX) - (memory.arena_bytes - memory.planned_bytes);
        facts.arena_and_room = Some((memory.planned_bytes, room));
        for assumption in assumptions {
            facts.row("length", 1, assumption);
        }
        Ok((problem(path, &compiled)?, facts))
    }

    /// Fails if an option was given that means nothing for any other input.
    pub fn check_unused(&self) -> Result<(), Failure> {
        if self.train || self.recipe.given() || !self.dims.is_empty() {
            return Err(Failure::usage(
                "--dim, --train and its options are for .onnx inputs",
            ));
        }
        Ok(())
    }
}

/// Sets the axes that have no name from `--dim INPUT:AXIS=N`, and tells which lengths are left at 1.
fn assume_lengths(inputs: &[Port], options: &mut Options) -> BTreeSet<String> {
    let mut assumptions = BTreeSet::new();
    for port in inputs {
        let (mut shape, mut is_set) = (Vec::new(), false);
        for (axis, dim) in port.dims().iter().enumerate() {
            let (name, length) = match dim {
                Dim::Fixed(length) => (String::new(), Some(*length)),
                Dim::Symbol(name) => (
                    name.clone(),
                    options
                        .dims
                        .get(name)
                        .or(options.ranges.get(name).map(|range| range.end()))
                        .copied(),
                ),
                _ => {
                    let name = format!("{}:{axis}", port.name());
                    let length = options.dims.remove(&name);
                    is_set |= length.is_some();
                    (name, length)
                }
            };
            shape.push(length.unwrap_or(1));
            assumptions.extend(
                length
                    .is_none()
                    .then(|| format!("assumed for {name}; set it with --dim {name}=N")),
            );
        }
        if is_set {
            options.input_shapes.insert(port.name().into(), shape);
        }
    }
    assumptions
}

/// The buffers of a compiled model's arena.
pub fn problem(path: &Path, compiled: &CompiledModel) -> Result<NamedProblem, Failure> {
    NamedProblem::of_model(compiled).map_err(|error| Failure::in_file(path, error))
}
