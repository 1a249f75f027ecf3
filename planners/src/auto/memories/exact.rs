//! Hands the choice of memories to the exact search.

use super::split::{Split, Tenants};
use super::{Room, pin};
use crate::auto::single::{self, Request};
use crate::auto::{Run, exact};
use crate::index::{BufferId, Id, MemoryId, Table};
use crate::search::{self, Assigned, Assignment, Budget, Capacities, Choice};
use crate::{DoesNotFit, explain};
use alloc::vec::Vec;

pub(super) struct Outcome {
    /// A split that fits, with more benefit than the one given.
    pub better: Option<Split>,
    /// Whether no split has more benefit, under any total.
    pub optimal: bool,
}

/// Searches from the best split that is known to fit. Fails if it proves that none does.
pub(super) fn improve(
    run: &Run,
    room: &Room,
    fitting: Option<&Split>,
    work: &mut u64,
) -> Result<Outcome, DoesNotFit> {
    let start = fitting.map(|split| Assignment {
        memories: run
            .occupants
            .iter()
            .map(|&id| split.homes[id].index())
            .collect(),
        offsets: run.occupants.iter().map(|&id| split.offsets[id]).collect(),
    });
    // With a split in hand, some of the work and time is kept for making its memories smaller.
    let (share, control) = match fitting {
        Some(_) => (*work / 3 * 2, run.control.for_one_part_in(2)),
        None if run.control.is_timed() => (u64::MAX, run.control),
        None => (*work / 6 * 5, run.control),
    };
    let mut budget = Budget {
        work: share,
        threads: run.threads(),
        stop: &|| control.stopped(),
    };
    let found = assign(run, &run.occupants, room, start.clone(), &mut budget);
    *work = work.saturating_sub(share - budget.work);
    if found.best.is_none() && found.exhausted {
        return Err(proof(run, room, found.held_by_total));
    }
    let better = found.best.filter(|best| Some(best) != start.as_ref());
    let better = better.map(|assignment| packed(run, room, assignment));
    Ok(Outcome {
        better: better.filter(|new| fitting.is_none_or(|old| new.beats(old, room))),
        optimal: found.exhausted && !found.held_by_total && weights(run, room).is_some(),
    })
}

/// The search only makes each memory fit, so the heuristics pack it.
fn packed(run: &Run, room: &Room, assignment: Assignment) -> Split {
    let mut offsets = run.conflicts.blank_offsets();
    let mut tenants = Table::<MemoryId, _>::filled(Tenants::default(), room.each.len());
    let places = assignment.memories.into_iter().zip(assignment.offsets);
    for (&id, (memory, offset)) in run.occupants.iter().zip(places) {
        tenants[MemoryId::new(memory)].buffers.push(id);
        offsets[id] = offset;
    }
    for Tenants { buffers, reach } in tenants.iter_mut() {
        let request = Request {
            placed: true,
            ..Request::heuristics(buffers)
        };
        *reach = single::solve(run, request, &mut offsets);
    }
    let split = Split::new(run, offsets, tenants);
    debug_assert!(split.fits(room));
    split
}

/// Factors that make any benefit in one memory outweigh all benefit in later ones, if 128 bits
/// can hold the result.
fn weights(run: &Run, room: &Room) -> Option<Vec<u128>> {
    let benefit = |&id: &BufferId| u128::from(run.conflicts.buffer(id).benefit());
    let radix = run.occupants.iter().map(benefit).sum::<u128>() + 1;
    let memories = room.each.len() as u32;
    radix
        .checked_pow(memories - 1)
        .filter(|&most| most < 1 << 126)?;
    let weight = |rank: u32| rank.checked_sub(1).map_or(0, |power| radix.pow(power));
    Some((0..memories).rev().map(weight).collect())
}

fn assign(
    run: &Run,
    members: &[BufferId],
    room: &Room,
    start: Option<Assignment>,
    budget: &mut Budget,
) -> Assigned {
    let count = room.each.len();
    let weights = weights(run, room).unwrap_or_else(|| (0..count as u128).rev().collect());
    let choices = |&id: &BufferId| {
        let buffer = run.conflicts.buffer(id);
        let choice = |memory: usize| Choice {
            memory,
            gain: weights[memory] * u128::from(buffer.benefit()),
        };
        let allowed = buffer.memory().map_or(0..count, |pin| pin..pin + 1);
        allowed.map(choice).collect()
    };
    let choices: Vec<Vec<Choice>> = members.iter().map(choices).collect();
    let capacities = Capacities {
        each: &room.each,
        total: room.total,
    };
    let mut found = exact::with_task(run.conflicts, members, |task| {
        search::assign(task, capacities, &choices, start, budget)
    });
    found.exhausted &= run.conflicts.is_exact();
    found
}

fn proof(run: &Run, room: &Room, held_by_total: bool) -> DoesNotFit {
    let culprits = run.culprits(|members, budget| {
        let found = assign(run, members, room, None, budget);
        found.exhausted && found.best.is_none()
    });
    let pins = culprits.iter().map(|&id| pin(run, id));
    let shared = pins.reduce(|a, b| a.filter(|_| a == b)).flatten();
    let memory = shared.filter(|&memory| room.each[memory] <= room.total);
    let capacity = match memory {
        Some(memory) => room.each[memory],
        None if held_by_total => room.total,
        None => room.in_all(),
    };
    DoesNotFit {
        memory: memory.map(MemoryId::index),
        ..explain::proved(run.conflicts.problem, &culprits, capacity, 1)
    }
}
