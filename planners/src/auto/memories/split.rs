//! A memory and an offset for every buffer.

use super::{Room, pin};
use crate::auto::Run;
use crate::auto::single::{self, Reach, Request};
use crate::conflicts::AllOffsets;
use crate::index::{BufferId, Id, MemoryId, Table};
use crate::{DoesNotFit, Plan, explain};
use alloc::vec::Vec;
use core::cmp::Reverse;

/// The non-empty buffers in one memory.
#[derive(Clone, Default)]
pub(super) struct Tenants {
    pub buffers: Vec<BufferId>,
    pub reach: Reach,
}

/// A plan that is valid, except that it may pass the capacities.
pub(super) struct Split {
    pub homes: Table<BufferId, MemoryId>,
    pub offsets: AllOffsets,
    pub tenants: Table<MemoryId, Tenants>,
    benefits: Vec<u128>,
}

impl Split {
    pub fn new(run: &Run, offsets: AllOffsets, tenants: Table<MemoryId, Tenants>) -> Self {
        let ids = run.conflicts.problem.ids();
        let mut homes: Table<_, _> = ids.map(|id| pin(run, id).unwrap_or_default()).collect();
        let mut benefits = Vec::new();
        for (memory, Tenants { buffers, .. }) in tenants.entries() {
            debug_assert!(
                buffers
                    .iter()
                    .all(|&id| pin(run, id).is_none_or(|pin| pin == memory))
            );
            buffers.iter().for_each(|&id| homes[id] = memory);
            let benefit = |&id: &BufferId| u128::from(run.conflicts.buffer(id).benefit());
            benefits.push(buffers.iter().map(benefit).sum());
        }
        debug_assert_eq!(
            tenants.iter().map(|t| t.buffers.len()).sum::<usize>(),
            run.occupants.len()
        );
        Self {
            homes,
            offsets,
            tenants,
            benefits,
        }
    }

    pub fn arena(&self) -> u64 {
        let heights = self.tenants.iter().map(|tenants| tenants.reach.height);
        heights.fold(0, u64::saturating_add)
    }

    /// The bytes by which it passes the memories' capacities or their total, whichever is more,
    /// if each memory needs `bytes`.
    fn excess(&self, room: &Room, bytes: fn(&Reach) -> u64) -> u64 {
        let (mut over, mut sum) = (0_u64, 0_u64);
        for (tenants, &capacity) in self.tenants.iter().zip(room.each.iter()) {
            over = over.saturating_add(bytes(&tenants.reach).saturating_sub(capacity));
            sum = sum.saturating_add(bytes(&tenants.reach));
        }
        over.max(sum.saturating_sub(room.total))
    }

    pub fn fits(&self, room: &Room) -> bool {
        self.excess(room, |reach| reach.height) == 0
    }

    /// Whether it is nearer to fitting than `other`, or as near with more benefit.
    pub fn beats(&self, other: &Self, room: &Room) -> bool {
        let excess = |split: &Self| Reverse(split.excess(room, |reach| reach.height));
        (excess(self), &self.benefits) > (excess(other), &other.benefits)
    }

    /// Whether it fits, with every buffer that may be in the first memory there.
    pub fn is_ideal(&self, run: &Run, room: &Room) -> bool {
        let is_first_choice = |&id: &BufferId| self.homes[id] == pin(run, id).unwrap_or_default();
        self.fits(room) && run.occupants.iter().all(is_first_choice)
    }

    /// Spends `work` on making each memory smaller. Given `room`, it only tries to fit that.
    pub fn lower(&mut self, run: &Run, room: Option<&Room>, work: &mut u64) {
        let is_open = |tenants: &Tenants| tenants.reach.height > tenants.reach.bound;
        for memory in self.tenants.ids() {
            let settled = |room: &Room| self.fits(room) || self.excess(room, |r| r.bound) > 0;
            if *work == 0 || run.control.stopped() || room.is_some_and(settled) {
                return;
            } else if !is_open(&self.tenants[memory]) {
                continue;
            }
            let others = self.arena() - self.tenants[memory].reach.height;
            let open = self
                .tenants
                .iter()
                .skip(memory.index())
                .filter(|t| is_open(t));
            let request = Request {
                buffers: &self.tenants[memory].buffers,
                enough: room.map_or(0, |room| {
                    room.each[memory].min(room.total.saturating_sub(others))
                }),
                work: work.div_ceil(open.count() as u64),
                placed: true,
            };
            let reach = single::solve(run, request, &mut self.offsets);
            *work -= reach.spent;
            self.tenants[memory].reach = reach;
        }
    }

    /// Why it does not fit.
    pub fn refusal(&self, run: &Run, room: &Room) -> DoesNotFit {
        let problem = run.conflicts.problem;
        let overflows = |&memory: &MemoryId| self.tenants[memory].reach.height > room.each[memory];
        match self.tenants.ids().find(overflows) {
            Some(memory) => {
                let (buffers, capacity) = (&self.tenants[memory].buffers, room.each[memory]);
                DoesNotFit {
                    memory: Some(memory.index()),
                    ..explain::unproved(problem, buffers, &self.offsets, capacity)
                }
            }
            None => DoesNotFit {
                missing_bytes: self.arena() - room.total,
                ..explain::unproved(problem, &run.occupants, &self.offsets, room.total)
            },
        }
    }

    /// It is optimal if `most_benefit` is proved and no memory could be smaller.
    pub fn into_plan(self, most_benefit: bool) -> Plan {
        let is_least = |tenants: &Tenants| tenants.reach.height <= tenants.reach.bound;
        Plan::new(self.offsets.into_vec())
            .with_memories(self.homes.iter().map(|home| home.index()).collect())
            .with_optimal(most_benefit && self.tenants.iter().all(is_least))
    }
}
