//! The single-pass planners. They serve as baselines, and reproduce other runtimes' layouts.

mod stack;

use crate::conflicts::{Conflicts, Group, Members};
use crate::heuristics::layout::{Offsets, align};
use crate::heuristics::portfolio::{self, Goal, Packing};
use crate::index::BufferId;
use crate::space::Space;
use crate::{Constraint, Options, Plan, PlanError, Planner, Problem, control::Control, explain};
use core::cmp::Reverse;

/// Defines a planner from a function that gives the offsets of the non-empty buffers.
macro_rules! planner {
    ($(#[$doc:meta])* $type:ident, $name:literal, $place:expr, refuses [$($refused:ident),*]) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $type;

        impl Planner for $type {
            fn name(&self) -> &str {
                $name
            }

            fn plan(&self, problem: &Problem, options: &Options) -> Result<Plan, PlanError> {
                run($name, &[$(Constraint::$refused),*], $place, problem, options)
            }
        }
    };
}

planner! {
    /// Buffers end to end in the order given, with no reuse: NNTrainer's Basic and onert's Bump.
    Bump, "bump", bump, refuses [FixedOffsets, Memories]
}
planner! {
    /// In order of first step, each buffer takes the lowest free offset: onert's FirstFit.
    FirstFit, "first-fit", first_fit, refuses [Memories]
}
planner! {
    /// From the largest down, ties by first step, each buffer takes the lowest free offset:
    /// onert's WIC.
    LargestFirst, "largest-first", largest_first, refuses [Memories]
}
planner! {
    /// NNTrainer's default: a stack of slots, where an expired slot is reused at the same size.
    NntrainerV1, "nntrainer-v1", stack::v1, refuses [FixedOffsets, Memories]
}
planner! {
    /// [`NntrainerV1`], with [weight gradients](crate::Buffer::with_weight_gradient) in slots above it.
    NntrainerV2, "nntrainer-v2", stack::v2, refuses [FixedOffsets, Memories]
}
planner! {
    /// In order of first and then last step, each buffer takes the lowest free offset.
    NntrainerV3, "nntrainer-v3", nntrainer_v3, refuses [Memories]
}
planner! {
    /// Fills the arena from the bottom along its top outline, and keeps the best of several
    /// priorities.
    Skyline, "skyline", skyline, refuses [FixedOffsets, Memories]
}

type Place = fn(&Conflicts, &Members, &Options) -> Offsets;

fn run(
    name: &str,
    refused: &[Constraint],
    place: Place,
    problem: &Problem,
    options: &Options,
) -> Result<Plan, PlanError> {
    if let Some(&constraint) = refused.iter().find(|&&constraint| problem.has(constraint)) {
        return Err(PlanError::Unsupported {
            planner: name.into(),
            constraint,
        });
    }
    explain::check_fixed(problem)?;
    let conflicts = Conflicts::new(problem);
    let (members, mut offsets) = (
        Members::from(conflicts.occupants()),
        conflicts.blank_offsets(),
    );
    let placed = place(&conflicts, &members, options);
    let height = conflicts.height(&members, &placed);
    members
        .iter()
        .zip(placed.into_vec())
        .for_each(|(&index, offset)| offsets[index] = offset);
    Control::new(options).report(height, problem.lower_bound());
    let plan = Plan::new(offsets.into_vec());
    match options
        .capacity
        .into_iter()
        .chain(problem.memories()[0].capacity)
        .min()
    {
        Some(capacity) if height > capacity => {
            Err(explain::too_large(problem, &plan, capacity).into())
        }
        _ => Ok(plan),
    }
}

fn bump(conflicts: &Conflicts, members: &Members, _: &Options) -> Offsets {
    let mut end = 0;
    let next = |&index: &BufferId| {
        let offset = align(end, conflicts.buffer(index).alignment());
        end = offset + conflicts.buffer(index).size();
        offset
    };
    members.iter().map(next).collect()
}

fn lowest_fit<K: Ord>(
    conflicts: &Conflicts,
    members: &Members,
    key: fn(&crate::Buffer) -> K,
) -> Offsets {
    let order = members.order_by(|_, &index| key(conflicts.buffer(index)));
    Space::new(*conflicts, members).fill_all(&order, |_| None)
}

fn first_fit(conflicts: &Conflicts, members: &Members, _: &Options) -> Offsets {
    lowest_fit(conflicts, members, |buffer| buffer.lower())
}

fn largest_first(conflicts: &Conflicts, members: &Members, _: &Options) -> Offsets {
    lowest_fit(conflicts, members, |buffer| {
        (Reverse(buffer.size()), buffer.lower())
    })
}

fn nntrainer_v3(conflicts: &Conflicts, members: &Members, _: &Options) -> Offsets {
    lowest_fit(conflicts, members, |buffer| {
        (buffer.lower(), buffer.upper())
    })
}

fn skyline(conflicts: &Conflicts, members: &Members, options: &Options) -> Offsets {
    let group = Group::new(*conflicts, members);
    let goal = Goal {
        height: group.hull.peak(),
        control: Control::new(options).leaving_time_to_verify(conflicts.problem),
    };
    let best = portfolio::best(&group.hull, portfolio::SKYLINES, Packing::none(), &goal);
    let mut offsets = conflicts.blank_offsets();
    group.scatter(&best.offsets, &mut offsets);
    members.iter().map(|&member| offsets[member]).collect()
}
