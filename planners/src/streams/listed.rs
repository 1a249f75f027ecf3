//! Lowest fit under a step graph that is too wide for clocks.

use super::{Ends, Streams};
use crate::heuristics::layout::align;
use crate::index::BufferId;
use alloc::{vec, vec::Vec};

/// A run that grows to twice this length is split.
const RUN: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tenant {
    start: u64,
    first_step: u32,
    horizon: u32,
    end: u64,
    buffer: BufferId,
}

/// Placed buffers in order of offset, in runs that a search for room can skip whole.
pub(crate) struct Listed<'a> {
    streams: &'a Streams,
    /// Each run, after one tenant that covers all of it in bytes and steps.
    runs: Vec<(Tenant, Vec<Tenant>)>,
}

impl<'a> Listed<'a> {
    pub fn new(streams: &'a Streams) -> Self {
        Self {
            streams,
            runs: Vec::new(),
        }
    }

    fn tenant(&self, buffer: BufferId, start: u64, size: u64) -> Tenant {
        let Ends { first, horizon, .. } = &self.streams.ends[buffer];
        Tenant {
            start,
            first_step: first[0],
            horizon: *horizon,
            end: start + size,
            buffer,
        }
    }

    /// The lowest aligned offset from `least` up that is free for `buffer`.
    pub fn lowest(
        &self,
        buffer: BufferId,
        size: u64,
        alignment: u64,
        least: u64,
        work: &mut u64,
    ) -> u64 {
        let (new, mut offset) = (self.tenant(buffer, 0, size), align(least, alignment));
        let may_meet = |other: &Tenant, offset: u64| {
            let concurrent = other.first_step < new.horizon && new.first_step < other.horizon;
            concurrent && other.end > offset && other.start < offset + size
        };
        *work += self.runs.len() as u64 / 8;
        for (cover, run) in &self.runs {
            if may_meet(cover, offset) {
                *work += run.len() as u64 / 2;
                for other in run {
                    if may_meet(other, offset) && !self.streams.ordered(buffer, other.buffer) {
                        offset = align(other.end, alignment);
                    }
                }
            }
        }
        offset
    }

    pub fn occupy(&mut self, buffer: BufferId, offset: u64, size: u64) {
        let covered = |run: Vec<Tenant>| {
            let widen = |cover: Tenant, tenant: &Tenant| Tenant {
                first_step: cover.first_step.min(tenant.first_step),
                horizon: cover.horizon.max(tenant.horizon),
                end: cover.end.max(tenant.end),
                ..cover
            };
            (run.iter().fold(run[0], widen), run)
        };
        let new = self.tenant(buffer, offset, size);
        let at = self
            .runs
            .partition_point(|run| run.1[0] < new)
            .saturating_sub(1);
        let Some((_, run)) = self.runs.get_mut(at) else {
            return self.runs.push(covered(vec![new]));
        };
        let mut run = core::mem::take(run);
        run.insert(run.partition_point(|tenant| *tenant < new), new);
        if run.len() == 2 * RUN {
            self.runs.insert(at + 1, covered(run.split_off(RUN)));
        }
        self.runs[at] = covered(run);
    }
}
