//! Which buffers a dependency graph of steps keeps apart.

use crate::heuristics::layout::align;
use crate::{Buffer, StepGraph};
use alloc::{vec, vec::Vec};
use smallvec::SmallVec;

/// The most words of ancestry that are kept: 64 MiB, which is enough for any 32,000 steps.
const MOST_WORDS: usize = 1 << 23;

/// The uses of a buffer that matter: every other use follows a first and precedes a last.
struct Ends {
    first: SmallVec<[u32; 4]>,
    last: SmallVec<[u32; 4]>,
    /// Every step from this one on follows all the uses.
    horizon: u32,
}

pub(crate) struct Streams {
    ends: Vec<Ends>,
    /// `ancestors[a / 64][b - a / 64 * 64]` has bit `a % 64` set if step `a` precedes step `b`.
    /// A row ends where all its 64 steps precede every later one. Empty if there are too many.
    ancestors: Vec<Vec<u64>>,
}

impl Streams {
    pub fn new(steps: &StepGraph, buffers: &[Buffer]) -> Self {
        let count = steps.count() as usize;
        let (mut horizons, mut ancestors, mut words) = (vec![0_u32; count], Vec::new(), 0);
        for (batch, horizons) in horizons.chunks_mut(64).enumerate() {
            let mut reached = vec![0_u64; count];
            for &(from, to) in steps.edges() {
                let own = if from as usize / 64 == batch {
                    1 << (from % 64)
                } else {
                    0
                };
                reached[to as usize] |= reached[from as usize] | own;
            }
            let mut open = u64::MAX >> (64 - horizons.len());
            for step in (64 * batch..count).rev() {
                while open & !reached[step] != 0 {
                    let bit = (open & !reached[step]).trailing_zeros();
                    horizons[bit as usize] = step as u32 + 1;
                    open ^= 1 << bit;
                }
            }
            let row = &reached[64 * batch..horizons.iter().copied().max().unwrap_or(0) as usize];
            words += row.len();
            if words <= MOST_WORDS {
                ancestors.push(row.to_vec());
            } else {
                ancestors.clear();
            }
        }
        let (mut latest_before, mut earliest_after) = (vec![-1; count], vec![i64::MAX; count]);
        for &(from, to) in steps.edges() {
            latest_before[to as usize] = i64::from(from).max(latest_before[to as usize]);
            earliest_after[from as usize] = i64::from(to).min(earliest_after[from as usize]);
        }
        let ends = |buffer: &Buffer| {
            let life = (buffer.lower()..buffer.upper()).map(|step| step as u32);
            let (first, last): (_, SmallVec<_>) = match buffer.uses() {
                [] => (
                    life.clone()
                        .filter(|&step| latest_before[step as usize] < buffer.lower())
                        .collect(),
                    life.filter(|&step| earliest_after[step as usize] >= buffer.upper())
                        .collect(),
                ),
                uses => (uses.into(), uses.into()),
            };
            let horizon = last
                .iter()
                .map(|&step| horizons[step as usize])
                .max()
                .unwrap_or(0);
            Ends {
                first,
                last,
                horizon,
            }
        };
        Self {
            ends: buffers.iter().map(ends).collect(),
            ancestors,
        }
    }

    /// Extending every lifetime to its horizon makes any plan for one order safe for all orders.
    pub fn horizon(&self, buffer: usize) -> i64 {
        self.ends[buffer].horizon.into()
    }

    /// Whether [`ordered`](Self::ordered) finds every order, and not only those past a horizon.
    pub fn is_exact(&self) -> bool {
        !self.ancestors.is_empty()
    }

    /// Whether every use of one of two non-empty buffers precedes every use of the other.
    pub fn ordered(&self, one: usize, other: usize) -> bool {
        let (mut earlier, mut later) = (&self.ends[one], &self.ends[other]);
        if later.first[0] < earlier.first[0] {
            core::mem::swap(&mut earlier, &mut later);
        }
        let precedes_later = |&step: &u32| {
            let row = &self.ancestors[step as usize / 64];
            let reached = |to: u32| {
                row.get((to - step / 64 * 64) as usize)
                    .is_none_or(|word| word >> (step % 64) & 1 == 1)
            };
            later.first.iter().all(|&to| step < to && reached(to))
        };
        earlier.horizon <= later.first[0]
            || (self.is_exact() && earlier.last.iter().rev().all(precedes_later))
    }
}

/// A run that grows to twice this length is split.
const RUN: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tenant {
    start: u64,
    first_step: u32,
    horizon: u32,
    end: u64,
    buffer: usize,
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

    fn tenant(&self, buffer: usize, start: u64, size: u64) -> Tenant {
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
    pub fn lowest(&self, buffer: usize, size: u64, alignment: u64, least: u64) -> u64 {
        let (new, mut offset) = (self.tenant(buffer, 0, size), align(least, alignment));
        let may_meet = |other: &Tenant, offset: u64| {
            let concurrent = other.first_step < new.horizon && new.first_step < other.horizon;
            concurrent && other.end > offset && other.start < offset + size
        };
        for (cover, run) in &self.runs {
            if may_meet(cover, offset) {
                for other in run {
                    if may_meet(other, offset) && !self.streams.ordered(buffer, other.buffer) {
                        offset = align(other.end, alignment);
                    }
                }
            }
        }
        offset
    }

    pub fn occupy(&mut self, buffer: usize, offset: u64, size: u64) {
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
