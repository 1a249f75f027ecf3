//! Chooses a memory for each buffer, and then packs each memory.

use super::single::{self, Request};
use super::{Run, exact};
use crate::conflicts::{Space, order_by};
use crate::search::{self, Assignment, Budget, Choice};
use crate::{Buffer, DoesNotFit, Plan, explain};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

/// How much a buffer deserves a preferred memory: for its bytes and steps, for its bytes, outright,
/// or because large buffers are the hardest to fit.
const MERITS: [fn(&Buffer) -> f64; 4] = [
    |b| b.benefit() as f64 / b.size() as f64 / b.upper().abs_diff(b.lower()) as f64,
    |b| b.benefit() as f64 / b.size() as f64,
    |b| b.benefit() as f64,
    |b| b.size() as f64,
];

/// How often a memory's tenants are packed again to make room for more.
const REPACKS: usize = 2;

/// Buffers in one memory, with their offsets.
#[derive(Default)]
struct Tenants {
    members: Vec<usize>,
    offsets: Vec<u64>,
}

pub(super) fn solve(run: &Run, work: u64) -> Result<Plan, DoesNotFit> {
    let (conflicts, problem) = (&run.conflicts, run.conflicts.problem);
    let capacities: Vec<u64> = problem
        .memories()
        .iter()
        .map(|m| m.capacity.unwrap_or(u64::MAX))
        .collect();
    check_room(run, &capacities)?;
    let mut best = greedy(run, &capacities, MERITS[0]);
    for merit in &MERITS[1..] {
        if best
            .as_ref()
            .is_ok_and(|best| is_ideal(run, best) || run.control.stopped())
        {
            break;
        }
        best = match (best, greedy(run, &capacities, *merit)) {
            (Ok(old), Ok(new)) => Ok(better(run, old, new)),
            (Err(old), Err(new)) => Err(if new.missing_bytes < old.missing_bytes {
                new
            } else {
                old
            }),
            (old, new) => old.or(new),
        };
    }
    let (mut optimal, mut spent) = (best.as_ref().is_ok_and(|best| is_ideal(run, best)), 0);
    if !optimal && work > 0 {
        let search = |budget: &mut Budget| {
            assign(run, &run.occupants, &capacities, best.clone().ok(), budget)
        };
        let (found, exhausted);
        ((found, exhausted), spent) = run.with_budget(work / 3 * 2, search);
        optimal = exhausted && weights(run, capacities.len()).is_some();
        best = match (best, found) {
            (Ok(old), Some(new)) => Ok(better(run, old, new)),
            (Err(_), Some(new)) => Ok(new),
            (Err(failure), None) if exhausted => Err(proof(run, &capacities, failure)),
            (best, None) => best,
        };
    }
    let assignment = best?;
    let mut tenants: Vec<Tenants> = capacities.iter().map(|_| Tenants::default()).collect();
    for (at, &index) in run.occupants.iter().enumerate() {
        tenants[assignment.memories[at]].members.push(index);
        tenants[assignment.memories[at]]
            .offsets
            .push(assignment.offsets[at]);
    }
    let mut offsets = conflicts.blank_offsets();
    let mut memories: Vec<usize> = problem
        .buffers()
        .iter()
        .map(|b| b.memory().unwrap_or(0))
        .collect();
    let (work, mut arena) = ((work - spent).div_ceil(capacities.len() as u64), 0);
    for (
        memory,
        Tenants {
            members,
            offsets: start,
        },
    ) in tenants.into_iter().enumerate()
    {
        let packed = single::solve(
            run,
            Request {
                members: &members,
                enough: 0,
                work,
                start: Some(start),
            },
        );
        optimal &= packed.height <= packed.bound;
        arena += packed.height;
        for (&index, offset) in members.iter().zip(packed.offsets) {
            (memories[index], offsets[index]) = (memory, offset);
        }
    }
    run.control.report(arena, problem.lower_bound());
    Ok(Plan::new(offsets)
        .with_memories(memories)
        .with_optimal(optimal))
}

/// Refuses what cannot fit however it is placed.
fn check_room(run: &Run, capacities: &[u64]) -> Result<(), DoesNotFit> {
    let (problem, all) = (run.conflicts.problem, run.occupants.iter().copied());
    let largest = capacities.iter().copied().max().unwrap_or(0);
    for index in all.clone() {
        let memory = run.conflicts.buffer(index).memory();
        let capacity = memory.map_or(largest, |memory| capacities[memory]);
        explain::check_alone(problem, index, capacity)
            .map_err(|alone| DoesNotFit { memory, ..alone })?;
    }
    let mut pinned = vec![Vec::new(); capacities.len()];
    for index in all.clone() {
        run.conflicts
            .buffer(index)
            .memory()
            .inspect(|&memory| pinned[memory].push(index));
    }
    for (memory, pinned) in pinned.into_iter().enumerate() {
        if let Some(overfull) = explain::overfull(problem, pinned.into_iter(), capacities[memory]) {
            return Err(DoesNotFit {
                memory: Some(memory),
                ..overfull
            });
        }
    }
    explain::overfull(problem, all, total(capacities)).map_or(Ok(()), Err)
}

fn total(capacities: &[u64]) -> u64 {
    capacities
        .iter()
        .fold(0, |sum, &capacity| sum.saturating_add(capacity))
}

/// Whether every buffer that may be in the first memory is there.
fn is_ideal(run: &Run, assignment: &Assignment) -> bool {
    let mut placed = run.occupants.iter().zip(&assignment.memories);
    placed.all(|(&index, &memory)| memory == run.conflicts.buffer(index).memory().unwrap_or(0))
}

fn better(run: &Run, old: Assignment, new: Assignment) -> Assignment {
    let benefits = |assignment: &Assignment| {
        let mut benefits = vec![0; run.conflicts.problem.memories().len()];
        for (&index, &memory) in run.occupants.iter().zip(&assignment.memories) {
            benefits[memory] += u128::from(run.conflicts.buffer(index).benefit());
        }
        benefits
    };
    if benefits(&new) > benefits(&old) {
        new
    } else {
        old
    }
}

/// Fills each memory in turn with the most deserving of the buffers that are left.
fn greedy(
    run: &Run,
    capacities: &[u64],
    merit: fn(&Buffer) -> f64,
) -> Result<Assignment, DoesNotFit> {
    let (conflicts, count) = (&run.conflicts, run.conflicts.problem.buffers().len());
    let mut homes: Vec<Option<(usize, u64)>> = vec![None; count];
    for (memory, &capacity) in capacities.iter().enumerate() {
        let may_come = |&index: &usize| {
            homes[index].is_none()
                && conflicts
                    .buffer(index)
                    .memory()
                    .is_none_or(|pin| pin == memory)
        };
        let candidates: Vec<usize> = run.occupants.iter().copied().filter(may_come).collect();
        let last = memory + 1 == capacities.len();
        let tenants =
            fill(run, &candidates, capacity, last, merit).map_err(|failure| DoesNotFit {
                memory: Some(memory),
                ..failure
            })?;
        for (index, offset) in tenants.members.into_iter().zip(tenants.offsets) {
            homes[index] = Some((memory, offset));
        }
    }
    let (memories, offsets) = run
        .occupants
        .iter()
        .filter_map(|&index| homes[index])
        .unzip();
    Ok(Assignment { memories, offsets })
}

/// Takes the pinned `candidates` and as many others as fit; the `last` memory must take all.
fn fill(
    run: &Run,
    candidates: &[usize],
    capacity: u64,
    last: bool,
    merit: fn(&Buffer) -> f64,
) -> Result<Tenants, DoesNotFit> {
    let (conflicts, problem) = (&run.conflicts, run.conflicts.problem);
    let pack = |members: &[usize], start| {
        single::solve(
            run,
            Request {
                members,
                enough: 0,
                work: 0,
                start,
            },
        )
    };
    let clash = explain::fixed_overlap(problem, candidates.iter().map(|&index| (index, 0)));
    if let Some((first, second, step)) = clash.filter(|_| last) {
        let (missing_bytes, buffers) = (conflicts.buffer(second).size(), vec![first, second]);
        return Err(DoesNotFit {
            proved: false,
            capacity,
            missing_bytes,
            step,
            buffers,
            memory: None,
        });
    }
    if clash.is_none()
        && (last || explain::overfull(problem, candidates.iter().copied(), capacity).is_none())
    {
        let all = pack(candidates, None);
        if all.height <= capacity {
            return Ok(Tenants {
                members: candidates.to_vec(),
                offsets: all.offsets,
            });
        } else if last {
            return Err(explain::unproved(
                problem,
                candidates,
                &all.offsets,
                capacity,
            ));
        }
    }
    // Positive floats sort as their bits do.
    let order = order_by(candidates, |index| {
        let buffer = conflicts.buffer(index);
        (
            Reverse(merit(buffer).to_bits()),
            Reverse(buffer.size()),
            buffer.lower(),
        )
    });
    let mut admitted: Vec<usize> = (0..candidates.len())
        .filter(|&at| conflicts.buffer(candidates[at]).memory().is_some())
        .collect();
    let mut tenants = Tenants {
        members: admitted.iter().map(|&at| candidates[at]).collect(),
        offsets: Vec::new(),
    };
    for round in 0..=REPACKS {
        let packed = pack(
            &tenants.members,
            (round > 0).then(|| tenants.offsets.clone()),
        );
        if packed.height > capacity {
            return Err(explain::unproved(
                problem,
                &tenants.members,
                &packed.offsets,
                capacity,
            ));
        }
        tenants.offsets = packed.offsets;
        let (mut space, mut inside) = (
            Space::new(conflicts, candidates),
            vec![false; candidates.len()],
        );
        for (&at, &offset) in admitted.iter().zip(&tenants.offsets) {
            space.occupy(at, offset);
            inside[at] = true;
        }
        let before = admitted.len();
        for at in order
            .iter()
            .map(|&at| at as usize)
            .filter(|&at| !inside[at])
        {
            let buffer = space.buffer(at);
            let offset = space.lowest(at, buffer.offset().unwrap_or(0));
            if offset + buffer.size() <= capacity
                && buffer.offset().is_none_or(|fixed| fixed == offset)
            {
                space.occupy(at, offset);
                admitted.push(at);
                tenants.members.push(candidates[at]);
                tenants.offsets.push(offset);
            }
        }
        if admitted.len() == before || run.control.stopped() {
            break;
        }
    }
    Ok(tenants)
}

/// Factors that make any benefit in one memory outweigh all benefit in later ones, if 128 bits
/// can hold the result.
fn weights(run: &Run, memories: usize) -> Option<Vec<u128>> {
    let benefits = run
        .occupants
        .iter()
        .map(|&index| u128::from(run.conflicts.buffer(index).benefit()));
    let radix = benefits.sum::<u128>() + 1;
    radix
        .checked_pow(memories as u32 - 1)
        .filter(|&most| most < 1 << 126)?;
    Some(
        (0..memories as u32)
            .rev()
            .map(|rank| rank.checked_sub(1).map_or(0, |power| radix.pow(power)))
            .collect(),
    )
}

/// The best assignment that the search finds, and whether it is proved that no other is better.
fn assign(
    run: &Run,
    members: &[usize],
    capacities: &[u64],
    start: Option<Assignment>,
    budget: &mut Budget,
) -> (Option<Assignment>, bool) {
    let count = capacities.len();
    let weights = weights(run, count).unwrap_or_else(|| (0..count as u128).rev().collect());
    let choices = |&index: &usize| {
        let buffer = run.conflicts.buffer(index);
        let choice = |memory: usize| Choice {
            memory,
            gain: weights[memory] * u128::from(buffer.benefit()),
        };
        buffer
            .memory()
            .map_or(0..count, |pin| pin..pin + 1)
            .map(choice)
            .collect()
    };
    let choices: Vec<Vec<Choice>> = members.iter().map(choices).collect();
    let (found, exhausted) = exact::with_task(&run.conflicts, members, |task| {
        search::assign(task, capacities, &choices, start, budget)
    });
    (found, exhausted && run.conflicts.is_exact())
}

fn proof(run: &Run, capacities: &[u64], failure: DoesNotFit) -> DoesNotFit {
    let buffers = run.culprits(|members, budget| {
        matches!(assign(run, members, capacities, None, budget), (None, true))
    });
    let step = explain::tightest_step(run.conflicts.problem, &buffers).unwrap_or(failure.step);
    let pin = |&index: &usize| run.conflicts.buffer(index).memory();
    let memory = buffers
        .iter()
        .map(pin)
        .reduce(|a, b| a.filter(|_| a == b))
        .flatten();
    let capacity = memory.map_or(total(capacities), |memory| capacities[memory]);
    DoesNotFit {
        proved: true,
        capacity,
        missing_bytes: 1,
        step,
        buffers,
        memory,
    }
}
