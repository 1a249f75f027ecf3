//! An ONNX model as a problem for `plan` and `compare`.

use std::collections::BTreeSet;
use std::path::Path;

use tenpool::exec::{CompileError, CompiledModel, Error};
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
        let dims = onnx.model().inputs().iter().flat_map(Port::dims);
        let unset = dims.filter_map(|dim| match dim {
            Dim::Symbol(name)
                if !options.dims.contains_key(name) && !options.ranges.contains_key(name) =>
            {
                Some(format!("assumed for {name}; set it with --dim {name}=N"))
            }
            Dim::Unknown => Some(
                "assumed for the dimensions that have no name; name them when you export".into(),
            ),
            _ => None,
        });
        let assumptions = BTreeSet::from_iter(unset);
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

/// The buffers of a compiled model's arena.
pub fn problem(path: &Path, compiled: &CompiledModel) -> Result<NamedProblem, Failure> {
    let (plan, names) = compiled.plan().map_err(super::blame(path))?;
    NamedProblem::new(plan.problem().clone(), names).map_err(|error| Failure::in_file(path, error))
}
