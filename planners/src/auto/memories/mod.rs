//! Chooses a memory for each buffer, and packs each memory.
//!
//! `greedy` makes splits by heuristics and `exact` searches among all of them. Every split that is
//! kept has had each memory packed by a heuristic, so the work can stop at any time.

mod exact;
mod greedy;
mod split;

use super::Run;
use crate::index::{BufferId, Id, MemoryId, Table};
use crate::{DoesNotFit, Plan, bound, explain};
use alloc::vec::Vec;
use split::Split;

/// How many memories are tried as the one home of all unpinned buffers.
const MOST_HOMES: usize = 16;

/// What the memories may hold.
struct Room {
    each: Table<MemoryId, u64>,
    /// The most that their heights may add up to.
    total: u64,
}

impl Room {
    /// The most bytes in all, by either limit.
    fn in_all(&self) -> u64 {
        let sum = self.each.iter().copied().fold(0, u64::saturating_add);
        self.total.min(sum)
    }
}

fn pin(run: &Run, id: BufferId) -> Option<MemoryId> {
    run.conflicts.buffer(id).memory().map(MemoryId::new)
}

pub(super) fn solve(run: &Run, total: u64, mut work: u64) -> Result<Plan, DoesNotFit> {
    let problem = run.conflicts.problem;
    let capacities = problem.memories().iter();
    let room = &Room {
        each: capacities.map(|m| m.capacity.unwrap_or(u64::MAX)).collect(),
        total,
    };
    check_room(run, room)?;
    let mut best = greedy::most_benefit(run, room);
    if !best.as_ref().is_ok_and(|split| split.fits(room)) {
        best = make_room(run, room, best, &mut work);
    }
    let mut optimal = best.as_ref().is_ok_and(|split| split.is_ideal(run, room));
    if !optimal && work > 0 && !run.control.stopped() {
        let fitting = best.as_ref().ok().filter(|split| split.fits(room));
        let outcome = exact::improve(run, room, fitting, &mut work)?;
        (optimal, best) = (outcome.optimal, outcome.better.map_or(best, Ok));
    }
    let mut best = best?;
    if !best.fits(room) {
        return Err(best.refusal(run, room));
    }
    best.lower(run, None, &mut work);
    run.control.report(best.arena(), problem.lower_bound());
    Ok(best.into_plan(optimal))
}

/// Looks for a split that fits, given that the `preferred` one does not. Buffers in different
/// memories share no bytes, so keeping the unpinned ones together can take less in sum.
fn make_room(
    run: &Run,
    room: &Room,
    mut preferred: Result<Split, DoesNotFit>,
    work: &mut u64,
) -> Result<Split, DoesNotFit> {
    let free = run
        .occupants
        .iter()
        .copied()
        .filter(|&id| pin(run, id).is_none());
    let needed = bound::peak(run.conflicts.problem, free).map_or(0, |peak| peak.bytes);
    let homes = room
        .each
        .ids()
        .filter(|&home| needed > 0 && room.each[home] >= needed);
    let mut together = greedy::together(run, room, homes.take(MOST_HOMES));
    for split in preferred.iter_mut().chain(&mut together) {
        let mut share = *work / 3;
        *work -= share;
        split.lower(run, Some(room), &mut share);
        *work += share;
        if split.fits(room) {
            break;
        }
    }
    match (preferred, together) {
        (Ok(old), Some(new)) if !new.beats(&old, room) => Ok(old),
        (preferred, together) => together.map_or(preferred, Ok),
    }
}

/// Refuses what cannot fit however it is placed.
fn check_room(run: &Run, room: &Room) -> Result<(), DoesNotFit> {
    let problem = run.conflicts.problem;
    explain::check_all(problem, room.total)?;
    let blame = |memory: Option<MemoryId>, reason| DoesNotFit {
        memory: memory.map(MemoryId::index),
        ..reason
    };
    let largest = room.each.iter().copied().max().unwrap_or(0);
    let mut pinned = Table::<MemoryId, _>::filled(Vec::new(), room.each.len());
    for &id in &run.occupants {
        let memory = pin(run, id);
        let capacity = memory.map_or(largest, |memory| room.each[memory]);
        explain::check_alone(problem, id, capacity).map_err(|alone| blame(memory, alone))?;
        explain::check_alone(problem, id, room.total)?;
        memory.inspect(|&memory| pinned[memory].push(id));
    }
    for (memory, pinned) in pinned.entries() {
        explain::check_room(problem, pinned.iter().copied(), room.each[memory])
            .map_err(|overfull| blame(Some(memory), overfull))?;
    }
    if room.total < u64::MAX {
        explain::check_apart(problem, &pinned, room.total)?;
    }
    explain::check_all(problem, room.in_all())
}
