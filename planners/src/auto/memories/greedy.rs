//! Fills each memory in turn with the most deserving of the buffers that are left.

use super::split::{Split, Tenants};
use super::{Room, pin};
use crate::auto::Run;
use crate::auto::single::{self, Request};
use crate::conflicts::{AllOffsets, Members};
use crate::heuristics::Limit;
use crate::index::{BufferId, Id, MemoryId, Table};
use crate::space::Space;
use crate::{Buffer, DoesNotFit, explain};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

type Merit = fn(&Buffer) -> f64;

/// How much a buffer deserves a preferred memory: for its bytes and steps, for its bytes, outright,
/// or because large buffers are the hardest to fit.
const MERITS: [Merit; 4] = [
    |b| b.benefit() as f64 / b.size() as f64 / b.upper().abs_diff(b.lower()) as f64,
    |b| b.benefit() as f64 / b.size() as f64,
    |b| b.benefit() as f64,
    |b| b.size() as f64,
];

/// How often a memory's tenants are packed again to make room for more.
const REPACKS: usize = 2;

/// One way to split.
#[derive(Clone, Copy)]
struct Greedy<'a> {
    run: &'a Run<'a>,
    room: &'a Room,
    merit: Merit,
    /// The memory that takes all the unpinned buffers that are left.
    last: MemoryId,
    /// Whether the memories before it take any.
    spreads: bool,
    /// Whether it is finished even when the work is to stop.
    is_first_plan: bool,
}

/// Why a way to split gave nothing.
enum Failure {
    /// Two buffers with the same fixed bytes were left for the last memory.
    Clash(DoesNotFit),
    Stopped,
}

/// The best split under any merit.
pub(super) fn most_benefit(run: &Run, room: &Room) -> Result<Split, DoesNotFit> {
    let way = |merit, is_first_plan| Greedy {
        run,
        room,
        merit,
        last: MemoryId::new(room.each.len() - 1),
        spreads: true,
        is_first_plan,
    };
    let mut best = match way(MERITS[0], true).split() {
        Ok(split) => Ok(split),
        Err(Failure::Clash(reason)) => Err(reason),
        Err(Failure::Stopped) => unreachable!("a first plan is finished"),
    };
    for &merit in &MERITS[1..] {
        if best.as_ref().is_ok_and(|best| best.is_ideal(run, room)) {
            break;
        }
        if let Ok(new) = way(merit, false).split()
            && best.as_ref().ok().is_none_or(|old| new.beats(old, room))
        {
            best = Ok(new);
        }
    }
    best
}

/// The first split to fit that has all unpinned buffers in one of `homes`, or the nearest to it.
pub(super) fn together(
    run: &Run,
    room: &Room,
    homes: impl Iterator<Item = MemoryId>,
) -> Option<Split> {
    let mut best = None::<Split>;
    for last in homes {
        let way = Greedy {
            run,
            room,
            merit: MERITS[0],
            last,
            spreads: false,
            is_first_plan: best.is_none(),
        };
        if let Ok(new) = way.split()
            && best.as_ref().is_none_or(|old| new.beats(old, room))
            && best.insert(new).fits(room)
        {
            break;
        }
    }
    best
}

impl Greedy<'_> {
    fn halts(&self) -> bool {
        !self.is_first_plan && self.run.control.stopped()
    }

    fn split(&self) -> Result<Split, Failure> {
        let run = self.run;
        let (mut offsets, mut left) = (run.conflicts.blank_offsets(), run.occupants.clone());
        let (mut tenants, mut housed) = (Table::default(), Table::filled(false, offsets.len()));
        for memory in self.room.each.ids() {
            let takes_any = self.spreads || memory == self.last;
            let may_come = |&id: &BufferId| pin(run, id).map_or(takes_any, |pin| pin == memory);
            let candidates = Members::from_iter(left.iter().copied().filter(may_come));
            let taken = self.fill(memory, &candidates, &mut offsets)?;
            taken.buffers.iter().for_each(|&id| housed[id] = true);
            left.retain(|&id| !housed[id]);
            tenants.add(taken);
        }
        Ok(Split::new(run, offsets, tenants))
    }

    fn pack(&self, buffers: Vec<BufferId>, placed: bool, offsets: &mut AllOffsets) -> Tenants {
        let request = Request {
            placed,
            ..Request::heuristics(&buffers)
        };
        let reach = single::solve(self.run, request, offsets);
        Tenants { buffers, reach }
    }

    /// Takes the pinned `candidates` and as many others as fit. The last memory takes them all.
    fn fill(
        &self,
        memory: MemoryId,
        candidates: &Members,
        offsets: &mut AllOffsets,
    ) -> Result<Tenants, Failure> {
        let (run, capacity) = (self.run, self.room.each[memory]);
        let (problem, all) = (run.conflicts.problem, candidates.iter().copied());
        let takes_all = memory == self.last || all.clone().all(|id| pin(run, id).is_some());
        let clash = explain::fixed_overlap(problem, all.clone().map(|id| (id, memory)));
        if self.halts() {
            return Err(Failure::Stopped);
        } else if let Some((first, second, step)) = clash.filter(|_| takes_all) {
            return Err(Failure::Clash(DoesNotFit {
                proved: false,
                capacity,
                missing_bytes: problem.buffers()[second].size(),
                step,
                buffers: vec![first, second],
                memory: Some(memory.index()),
            }));
        }
        if takes_all
            || (clash.is_none() && explain::check_room(problem, all.clone(), capacity).is_ok())
        {
            let tenants = self.pack(candidates.to_vec(), false, offsets);
            if takes_all || tenants.reach.height <= capacity {
                return Ok(tenants);
            }
        }
        let pinned = all.filter(|&id| pin(run, id).is_some());
        let mut tenants = self.pack(pinned.collect(), false, offsets);
        for _ in 0..=REPACKS {
            let before = tenants.buffers.len();
            self.admit(candidates, capacity, &mut tenants.buffers, offsets)?;
            if tenants.buffers.len() == before {
                break;
            }
            tenants = self.pack(tenants.buffers, true, offsets);
            if run.control.stopped() {
                break;
            }
        }
        Ok(tenants)
    }

    /// Adds to the placed `buffers` each candidate that fits among them, in order of merit.
    fn admit(
        &self,
        candidates: &Members,
        capacity: u64,
        buffers: &mut Vec<BufferId>,
        offsets: &mut AllOffsets,
    ) -> Result<(), Failure> {
        let conflicts = self.run.conflicts;
        let mut space = Space::new(conflicts, candidates);
        buffers.sort_unstable();
        for (member, id) in candidates.entries() {
            if buffers.binary_search(id).is_ok() {
                space.occupy(member, offsets[*id]);
            }
        }
        // Positive floats sort as their bits do.
        let order = candidates.order_by(|_, &id| {
            let buffer = conflicts.buffer(id);
            let merit = (self.merit)(buffer).to_bits();
            (Reverse(merit), Reverse(buffer.size()), buffer.lower())
        });
        let halt = || self.halts();
        let mut limit = Limit::new(capacity, &halt);
        for member in order {
            let buffer = space.buffer(member);
            if limit.halts() {
                return Err(Failure::Stopped);
            } else if space.holds(member) || buffer.size() > capacity {
                continue;
            }
            let offset = space.lowest(member, buffer.offset().unwrap_or(0));
            if offset + buffer.size() <= capacity
                && buffer.offset().is_none_or(|fixed| fixed == offset)
            {
                space.occupy(member, offset);
                offsets[candidates[member]] = offset;
                buffers.push(candidates[member]);
            }
        }
        Ok(())
    }
}
