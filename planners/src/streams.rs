//! Which buffers a dependency graph of steps keeps apart.

use crate::{Buffer, StepGraph};
use alloc::{vec, vec::Vec};
use smallvec::SmallVec;

/// Up to this many steps, every step's ancestors are kept: 32 MiB.
const MOST_STEPS_KEPT: usize = 1 << 14;

/// The uses of a buffer that matter: every other use follows a first and precedes a last.
struct Ends {
    first: SmallVec<[u32; 4]>,
    last: SmallVec<[u32; 4]>,
    /// Every step from this one on follows all the uses.
    horizon: u32,
}

pub(crate) struct Streams {
    ends: Vec<Ends>,
    /// `ancestors[a / 64][b]` has bit `a % 64` set if step `a` precedes step `b`.
    ancestors: Vec<Vec<u64>>,
}

impl Streams {
    pub fn new(steps: &StepGraph, buffers: &[Buffer]) -> Self {
        let count = steps.count() as usize;
        let (mut horizons, mut ancestors) = (vec![0; count], Vec::new());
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
            if count <= MOST_STEPS_KEPT {
                ancestors.push(reached);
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
            let reached = &self.ancestors[step as usize / 64];
            later
                .first
                .iter()
                .all(|&to| reached[to as usize] >> (step % 64) & 1 == 1)
        };
        earlier.horizon <= later.first[0]
            || (self.is_exact() && earlier.last.iter().rev().all(precedes_later))
    }
}
