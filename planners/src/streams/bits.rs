//! Order among the steps of a wide graph, as a bit for each pair within a horizon.

use crate::{MAX_STEPS, ProblemError, StepGraph};
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// The most words of ancestry that are kept: 64 MiB, which is enough for any 32,000 steps.
const MOST_WORDS: usize = 1 << 23;

#[derive(Clone)]
pub(super) struct Bits {
    /// `ancestors[a / 64][b - a / 64 * 64]` has bit `a % 64` set if step `a` precedes step `b`.
    /// A row ends where all its 64 steps precede every later one. Empty if there are too many.
    ancestors: Vec<Vec<u64>>,
    horizons: Vec<u32>,
    /// For each step, the steps around it that hold none of its predecessors and successors.
    alone: Vec<Range<u32>>,
}

impl Bits {
    pub fn new(steps: &StepGraph) -> Result<Self, ProblemError> {
        // The work is the number of steps times that of steps and edges, over 64.
        if steps.count() > MAX_STEPS {
            return Err(ProblemError::TooMany {
                what: "steps",
                count: steps.count().into(),
                limit: MAX_STEPS.into(),
            });
        }
        let (count, edges) = (steps.count() as usize, steps.edges());
        let (mut horizons, mut ancestors, mut words) = (vec![0; count], Vec::new(), 0);
        for (first, horizons) in (0..).step_by(64).zip(horizons.chunks_mut(64)) {
            let mut reached = vec![0_u64; count - first as usize];
            for &(from, to) in &edges[edges.partition_point(|edge| edge.0 < first)..] {
                reached[(to - first) as usize] |=
                    reached[(from - first) as usize] | 1_u64.unbounded_shl(from - first);
            }
            let mut open = u64::MAX >> (64 - horizons.len());
            for (after, reached) in reached.iter().enumerate().rev() {
                while open & !reached != 0 {
                    let bit = (open & !reached).trailing_zeros();
                    horizons[bit as usize] = first + after as u32 + 1;
                    open ^= 1 << bit;
                }
            }
            let length = (horizons.iter().fold(first, |a, &b| a.max(b)) - first) as usize;
            words += length;
            if words <= MOST_WORDS {
                ancestors.push(reached[..length].to_vec());
            } else {
                ancestors.clear();
            }
        }
        let mut alone = vec![0..u32::MAX; count];
        for &(from, to) in edges {
            alone[to as usize].start = from + 1;
            alone[from as usize].end = to.min(alone[from as usize].end);
        }
        Ok(Self {
            ancestors,
            horizons,
            alone,
        })
    }

    pub fn is_exact(&self) -> bool {
        !self.ancestors.is_empty()
    }

    pub fn horizon(&self, step: u32) -> u32 {
        self.horizons[step as usize]
    }

    pub fn precedes(&self, earlier: u32, later: u32) -> bool {
        let looked_up =
            |row: &Vec<u64>| row[(later - earlier / 64 * 64) as usize] >> (earlier % 64);
        let row = self.ancestors.get(earlier as usize / 64);
        later >= self.horizon(earlier)
            || (earlier < later && row.is_some_and(|row| looked_up(row) & 1 == 1))
    }

    /// The steps of `life` that have no predecessor within it, or no successor.
    pub fn outermost(&self, life: Range<u32>) -> Vec<u32> {
        let is_outermost = |&step: &u32| {
            let alone = &self.alone[step as usize];
            alone.start <= life.start || alone.end >= life.end
        };
        life.clone().filter(is_outermost).collect()
    }
}
