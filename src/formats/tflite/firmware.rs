//! A model's whole tensor arena: stating it, and fitting it into a budget.

pub use super::host::Arena;
pub use super::placing::choice::Solver;
pub use super::shrink::{Allow, Banded};

use super::host::Host;
use super::placing::{self, Placed, Rules, Sharing, Storage, choice};
use super::shrink::{self, Goal, Shrinker, Variant};
use super::{ModelOptions, listed, note_unknowns, read_to_plan, remarks_on_planning, with_plan};
use crate::formats::{FormatError, NamedProblem};
use crate::planners::{Plan, VerifiedPlan};
use std::collections::BTreeSet;

/// What is asked of a model.
pub struct Request<'r> {
    /// Its memories are ignored.
    pub options: &'r ModelOptions,
    /// The most for the whole arena. Without it, operators stay as they are.
    pub budget: Option<u64>,
    /// The most for the planned section.
    pub capacity: Option<u64>,
    /// What may be done for the budget.
    pub allow: Allow,
    /// The arena that the model needs on the user's device, as it is now.
    pub measured: Option<u64>,
    /// Whether the interpreter's own layout replaces a plan that is larger.
    pub never_worse: bool,
    /// Ends the search early.
    pub is_cancelled: &'r dyn Fn() -> bool,
}

/// Tensor arenas of one model.
#[derive(Clone, Debug)]
pub struct Figures {
    /// With the plan.
    pub arena: Arena,
    /// Of the original with no plan, unless it depends on its plan or has too many tensors to tell.
    pub own: Option<Arena>,
    /// The parts of the model whose needs are in none of the figures.
    pub unknowns: Vec<String>,
    /// What the user's device needs more than the interpreter that is modelled.
    pub correction: Option<i64>,
}

impl Figures {
    /// The size of `arena` on the user's device.
    pub fn corrected(&self, arena: Arena) -> u64 {
        (arena
            .total()
            .saturating_add_signed(self.correction.unwrap_or(0)))
        .max(arena.planned)
    }

    /// The first few unknowns, as a phrase.
    pub fn unknowns_in_words(&self) -> String {
        listed(&self.unknowns)
    }

    /// Whether the figures leave nothing out.
    pub fn are_complete(&self) -> bool {
        self.unknowns.is_empty() || self.correction.is_some()
    }
}

/// How a model differs from the original.
#[derive(Clone, Debug)]
pub struct Changes {
    /// Whether operators run in another order.
    pub is_reordered: bool,
    /// Whether tensors share bytes.
    pub is_in_place: bool,
    /// In the order in which they run.
    pub banded: Vec<Banded>,
    /// In the original's convolutions and dense layers.
    pub original_multiplies: u64,
    /// The same now. Bands skip rows that nothing reads, so there may be fewer.
    pub multiplies: u64,
    /// Kinds of operator that the original does not use.
    pub added_operators: Vec<String>,
}

impl Changes {
    /// How many more multiplies there are than in the original.
    pub fn added_multiplies(&self) -> u64 {
        self.multiplies.saturating_sub(self.original_multiplies)
    }
}

/// A planned model. It is for the caller to see whether it meets the budget and the capacity.
pub struct Fitted<'a> {
    /// All that is in the planned section.
    pub named: NamedProblem,
    /// Where that is.
    pub plan: VerifiedPlan,
    /// Its arenas.
    pub figures: Figures,
    /// What was done to it.
    pub changes: Changes,
    /// If no budget was given, the smallest that works and what that takes.
    pub smallest: Option<(Arena, Changes)>,
    original: &'a [u8],
    variant: Variant,
}

impl Fitted<'_> {
    /// The model that this describes, without its plan.
    pub(crate) fn host(&self) -> Result<Host<'_>, FormatError> {
        Host::read(self.variant.bytes.as_deref().unwrap_or(self.original))
    }

    /// The file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, FormatError> {
        with_plan(&self.host()?, &self.variant.placed)
    }
}

/// Plans a model with `solver`, and shrinks it if that is not enough. If the solver gives up, the
/// result shows what else there is. Past the budget, it is the smallest that was found.
pub fn fit<'a>(
    bytes: &'a [u8],
    request: &Request<'_>,
    solver: Solver<'_>,
) -> Result<Fitted<'a>, FormatError> {
    let (host, rules) = (read_to_plan(bytes)?, request.options.rules());
    let mut remarks = remarks_on_planning(&host);
    let solved = choice::solved(&host, rules, solver);
    let is_worse =
        |ours: &Placed, own: &Placed| request.never_worse && own.arena.planned < ours.arena.planned;
    let plain = match (solved, choice::left_to_host(&host, rules)) {
        (Ok(Some(ours)), Ok(own)) if is_worse(&ours, &own) => {
            remarks.push("the interpreter's own layout is smaller than the planner's, so the plan leaves every tensor to it".into());
            own
        }
        (Ok(Some(ours)), _) => ours,
        (_, Ok(own)) => own,
        (Err(error), _) => return Err(error),
        (Ok(None), Err(error)) => choice::packed(&host, rules, u64::MAX).ok_or(error)?,
    };
    let mut figures = figures(&host, plain.arena, request.measured)?;
    let goal = request.budget.map(|budget| Goal {
        total: budget.saturating_add_signed(-figures.correction.unwrap_or(0)),
        planned: request.capacity.unwrap_or(u64::MAX).min(budget),
    });
    let shrinker = Shrinker {
        host: &host,
        rules,
        allow: request.allow,
        is_cancelled: request.is_cancelled,
    };
    let (variant, smallest) = match goal {
        Some(_) => (shrinker.shrink(plain, goal)?, None),
        // A model that cannot be rewritten can still be planned.
        None => (
            Variant::unchanged(plain.clone()),
            shrinker.shrink(plain, None).ok(),
        ),
    };
    let smallest = smallest
        .map(|smallest| changes(&host, &smallest).map(|changes| (smallest.placed.arena, changes)));
    figures.arena = variant.placed.arena;
    let mut named = {
        let changed = variant.bytes.as_deref().map(Host::read).transpose()?;
        let Placed { offsets, rules, .. } = &variant.placed;
        placing::audit(changed.as_ref().unwrap_or(&host), offsets, *rules)?.0
    };
    let stored = host
        .graph
        .plan_buffer()
        .and_then(|_| host.graph.stored_plan().ok());
    let present =
        stored.and_then(|offsets| Some(host.arena(&offsets, &host.layout(&offsets).ok()?).total()));
    if let Some(present) = present.filter(|&present| present < figures.arena.total()) {
        remarks.push(format!("the plan that the model has now needs a smaller tensor arena, of {present} bytes; a budget of that much may keep it"));
    }
    named.remarks = remarks;
    note_unknowns(&mut named, &host);
    Ok(Fitted {
        named,
        plan: variant.placed.plan.clone(),
        figures,
        changes: changes(&host, &variant)?,
        smallest: smallest.transpose()?,
        original: bytes,
        variant,
    })
}

/// The plan that a model holds.
pub struct Audit {
    /// As [`read_plan`](super::read_plan) gives it.
    pub named: NamedProblem,
    /// Likewise.
    pub plan: Plan,
    /// Its arenas.
    pub figures: Figures,
    /// What tenpool would place, unless it cannot plan the model.
    pub ours: Option<NamedProblem>,
}

/// Reads a model's plan. With `keep_inputs`, the inputs must last through a run.
pub fn audit(bytes: &[u8], keep_inputs: bool) -> Result<Audit, FormatError> {
    let (host, rules) = (
        Host::read(bytes)?,
        Rules {
            sharing: Sharing::Parts,
            keep_inputs,
        },
    );
    let offsets = host.graph.stored_plan()?;
    let (mut named, plan, layout) = placing::audit(&host, &offsets, rules)?;
    note_unknowns(&mut named, &host);
    let shares = named.problem().buffers().len() < layout.offsets.iter().flatten().count();
    let rules = if shares {
        rules
    } else {
        Rules {
            sharing: Sharing::Nothing,
            ..rules
        }
    };
    let can_plan = !host.is_for_ethos() && host.fragility().is_none();
    let ours = can_plan
        .then(|| Storage::to_plan(&host, rules, |_| false).named())
        .transpose()?;
    let figures = figures(&host, host.arena(&offsets, &layout), None)?;
    Ok(Audit {
        named,
        plan,
        figures,
        ours,
    })
}

/// The figures of a model that is left to the interpreter.
pub fn unplanned(bytes: &[u8]) -> Result<Figures, FormatError> {
    let host = Host::read(bytes)?;
    let no_plan = vec![None; host.graph.tensors.len()];
    figures(&host, host.arena(&no_plan, &host.layout(&no_plan)?), None)
}

fn figures(host: &Host<'_>, arena: Arena, measured: Option<u64>) -> Result<Figures, FormatError> {
    let arena_under =
        |offsets: &[Option<u64>]| Ok::<_, FormatError>(host.arena(offsets, &host.layout(offsets)?));
    let no_plan = vec![None; host.graph.tensors.len()];
    let correction = measured.map(|measured| {
        let stored = host
            .graph
            .plan_buffer()
            .map(|_| host.graph.stored_plan())
            .transpose()?;
        let modelled = arena_under(stored.as_ref().unwrap_or(&no_plan))?;
        // Another target's kernels may need less scratch, but its tensors are as large.
        if measured < modelled.planned / 4 {
            return Err(FormatError::ambiguous(format_args!("a measured arena of {measured} bytes cannot hold this model's tensors, which take about {}; is a unit such as KiB missing?", modelled.planned)));
        }
        let modelled = modelled.total();
        Ok::<_, FormatError>(measured.min(i64::MAX as u64) as i64 - modelled as i64)
    });
    Ok(Figures {
        arena,
        own: arena_under(&no_plan).ok().filter(|_| !host.is_for_ethos()),
        unknowns: host.unknowns(),
        correction: correction.transpose()?,
    })
}

fn changes(original: &Host<'_>, variant: &Variant) -> Result<Changes, FormatError> {
    let changed = variant.bytes.as_deref().map(Host::read).transpose()?;
    let (before, after) = (&original.graph, &changed.as_ref().unwrap_or(original).graph);
    let [had, has] = [before, after]
        .map(|graph| BTreeSet::from_iter(graph.operators.iter().map(|op| op.code.kind)));

    Ok(Changes {
        is_reordered: variant.is_reordered,
        is_in_place: variant.placed.rules.sharing != Sharing::Nothing,
        banded: variant.banded.clone(),
        original_multiplies: shrink::multiplies(before),
        multiplies: shrink::multiplies(after),
        added_operators: has
            .difference(&had)
            .map(|kind| format!("{kind:?}"))
            .collect(),
    })
}
