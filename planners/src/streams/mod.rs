//! Which buffers a dependency graph of steps keeps apart.
//!
//! A step's *horizon* is the first step from which all steps follow it. Between a step and its
//! horizon, order is looked up: in `clocks` if a few chains cover the graph, and else in `bits`.

mod antichain;
mod bits;
mod clocks;
mod closure;
mod listed;

pub(crate) use antichain::heaviest_concurrent;
pub(crate) use clocks::Clocks;
pub(crate) use listed::Listed;

use crate::index::{BufferId, Table};
use crate::{Buffer, ProblemError, StepGraph};
use alloc::vec::Vec;
use bits::Bits;
use smallvec::SmallVec;

type Steps = SmallVec<[u32; 4]>;

/// A use is compared with this many others at most, to see whether they make it redundant.
const MOST_COMPARED: usize = 64;

/// The uses of a buffer that matter: every other use follows a first and precedes a last.
#[derive(Clone, Default)]
pub(crate) struct Ends {
    /// Ascending, from the buffer's `lower`.
    pub first: Steps,
    /// Descending, from the step before its `upper`.
    pub last: Steps,
    /// Every step from this one on follows all the uses. Extending every lifetime to here makes
    /// any plan for the numbered order safe for all orders.
    pub horizon: u32,
}

impl Ends {
    /// The first and the last uses, each once.
    pub fn steps(&self) -> impl Iterator<Item = u32> {
        let only_last = self.last.iter().filter(|step| !self.first.contains(step));
        self.first.iter().chain(only_last).copied()
    }
}

#[derive(Clone)]
enum Ancestry {
    Clocks(Clocks),
    Bits(Bits),
}

#[derive(Clone)]
pub(crate) struct Streams {
    ancestry: Ancestry,
    /// Blank for empty buffers.
    pub ends: Table<BufferId, Ends>,
}

impl Streams {
    /// Fails if the graph is both too wide for clocks and too long for bits.
    pub fn new(steps: &StepGraph, buffers: &[Buffer]) -> Result<Self, ProblemError> {
        let ancestry = match Clocks::new(steps) {
            Some(clocks) => Ancestry::Clocks(clocks),
            None => Ancestry::Bits(Bits::new(steps)?),
        };
        let mut streams = Self {
            ancestry,
            ends: Table::default(),
        };
        streams.ends = buffers.iter().map(|b| streams.ends_of(b)).collect();
        Ok(streams)
    }

    fn ends_of(&self, buffer: &Buffer) -> Ends {
        if buffer.is_empty() {
            return Ends::default();
        }
        let life = buffer.lower() as u32..buffer.upper() as u32;
        let outermost: Vec<u32>;
        let uses = match (buffer.uses(), &self.ancestry) {
            ([], ancestry) => {
                outermost = match ancestry {
                    Ancestry::Clocks(clocks) => clocks.outermost(life.clone()),
                    Ancestry::Bits(bits) => bits.outermost(life.clone()),
                };
                &outermost
            }
            (uses, _) => uses,
        };
        let first = unimplied(uses.iter(), |kept, step| self.precedes(kept, step));
        let last = unimplied(uses.iter().rev(), |kept, step| self.precedes(step, kept));
        let horizons = last.iter().map(|&step| match &self.ancestry {
            Ancestry::Clocks(clocks) => clocks.horizon(step),
            Ancestry::Bits(bits) => bits.horizon(step),
        });
        let horizon = horizons.max().unwrap_or(0);
        debug_assert!(first[0] == life.start && last[0] + 1 == life.end && horizon >= life.end);
        Ends {
            first,
            last,
            horizon,
        }
    }

    pub fn clocks(&self) -> Option<&Clocks> {
        match &self.ancestry {
            Ancestry::Clocks(clocks) => Some(clocks),
            Ancestry::Bits(_) => None,
        }
    }

    /// Whether [`ordered`](Self::ordered) finds every order, and not only those past a horizon.
    pub fn is_exact(&self) -> bool {
        match &self.ancestry {
            Ancestry::Clocks(_) => true,
            Ancestry::Bits(bits) => bits.is_exact(),
        }
    }

    #[inline]
    fn precedes(&self, earlier: u32, later: u32) -> bool {
        match &self.ancestry {
            Ancestry::Clocks(clocks) => clocks.precedes(earlier, later),
            Ancestry::Bits(bits) => bits.precedes(earlier, later),
        }
    }

    /// Whether every use of one of two non-empty buffers precedes every use of the other.
    pub fn ordered(&self, one: BufferId, other: BufferId) -> bool {
        let (mut earlier, mut later) = (&self.ends[one], &self.ends[other]);
        if later.first[0] < earlier.first[0] {
            core::mem::swap(&mut earlier, &mut later);
        }
        let precedes_later = |&last: &u32| later.first.iter().all(|&to| self.precedes(last, to));
        earlier.horizon <= later.first[0]
            || (self.is_exact() && earlier.last.iter().all(precedes_later))
    }
}

/// The steps that no step kept before them `implies`. Keeping more costs only time.
fn unimplied<'a>(
    steps: impl Iterator<Item = &'a u32>,
    implies: impl Fn(u32, u32) -> bool,
) -> Steps {
    let mut kept = Steps::new();
    for &step in steps {
        let mut compared = kept.iter().take(MOST_COMPARED);
        if !compared.any(|&other| implies(other, step)) {
            kept.push(step);
        }
    }
    kept
}
