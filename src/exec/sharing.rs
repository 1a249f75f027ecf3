//! Dividing one budget among models that take turns in one arena.

use std::sync::Arc;

use super::error::Error;
use super::shared::{Setup, Shared};
use crate::compile::program::Program;
use crate::compile::{CompileError, Options};
use crate::graph::Model;

/// The bytes that programs need besides the arena, and in it.
fn needs<'a>(programs: impl Iterator<Item = &'a Program>) -> (u64, u64) {
    programs.fold((0, 0), |(outside, arena), Program { report, .. }| {
        (
            outside + report.outside_bytes(),
            arena.max(report.planned_bytes),
        )
    })
}

fn within(
    setup: &mut Setup,
    budget: Option<u64>,
    shared_arena: u64,
) -> Result<Program, CompileError> {
    (setup.limits.budget, setup.limits.shared_arena) = (budget, shared_arena);
    setup.compile_first(|_| None)
}

fn smallest(setup: &mut Setup) -> Result<Program, CompileError> {
    match within(setup, Some(0), 0) {
        Err(CompileError::DoesNotFit { smallest, .. }) => within(setup, Some(smallest), 0),
        other => other,
    }
}

/// The models, and their joint bytes.
pub(super) fn compile(
    models: &[(&Model, &Options)],
    budget: Option<u64>,
) -> Result<(Vec<Arc<Shared>>, u64), Error> {
    if models.iter().any(|(_, options)| options.training.is_some()) {
        return Err(
            CompileError::Options("only models for inference can share an arena".into()).into(),
        );
    }
    let mut setups = models
        .iter()
        .map(|(model, options)| Setup::new(model, options))
        .collect::<Result<Vec<_>, _>>()?;
    let mut programs = setups
        .iter_mut()
        .map(|setup| within(setup, None, 0))
        .collect::<Result<Vec<_>, _>>()?;
    let total = |programs: &[Program]| {
        Some(needs(programs.iter())).map_or(0, |(outside, arena)| outside + arena)
    };
    if let Some(budget) = budget.filter(|&budget| total(&programs) > budget) {
        programs = setups.iter_mut().map(smallest).collect::<Result<_, _>>()?;
        if total(&programs) > budget {
            return Err(CompileError::DoesNotFit {
                budget,
                smallest: total(&programs),
                unsplit: None,
            }
            .into());
        }
        // Each takes its turn at what is left, first with an even share of it.
        for (index, takers) in (0..setups.len())
            .zip((1..=setups.len()).rev())
            .chain((0..setups.len()).zip(std::iter::repeat(1)))
        {
            let (outside, arena) = needs(programs[..index].iter().chain(&programs[index + 1..]));
            let allowance =
                total(&programs) - outside + (budget - total(&programs)) / takers as u64;
            if let Ok(faster) = within(&mut setups[index], Some(allowance), arena) {
                programs[index] = faster;
            }
        }
    }
    // Later shapes keep to their model's share, so that the budget holds whichever of them run.
    let (bytes, (_, shared_arena), arena) =
        (total(&programs), needs(programs.iter()), Arc::default());
    let spare = budget.map(|budget| (budget - bytes) / setups.len().max(1) as u64);
    let all = setups.into_iter().zip(programs).map(|(mut setup, first)| {
        (setup.limits.budget, setup.limits.shared_arena) = (
            spare.map(|spare| first.report.outside_bytes() + shared_arena + spare),
            shared_arena,
        );
        Shared::new(setup, first, Some(Arc::clone(&arena)))
    });
    Ok((all.collect::<Result<_, _>>()?, bytes))
}
