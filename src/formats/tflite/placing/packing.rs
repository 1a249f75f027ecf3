//! Placement in milliseconds for the problems that bands pose, of which many are tried.
//!
//! There, a stage's input shrinks while its result grows, the other buffers must fit the moving gap
//! between the two, and almost every step is at the bound. Lowest fit misses that by a fifth, and
//! the planner's exact search takes seconds. This search instead fixes the arena's size, which
//! bounds every offset, and decides for one pair of buffers after another which is the upper.
//! Bounds then settle most other pairs.

use crate::planners::{self, Auto, Buffer, Effort, Options, Plan, Problem, VerifiedPlan, verify};
use std::ops::Range;

/// How many times a pair may be looked at, for the bound and for each size above it.
const WORK_AT_BOUND: u64 = 4_000_000;
const WORK_ABOVE: u64 = 1_500_000;
/// Sizes are tried until they are within this fraction of each other.
const PRECISION: u64 = 200;
const MAX_PAIRS: usize = 50_000;
const FIRST_RESTART: u32 = 20;

/// A plan of at most `most` bytes, and as small as it gets.
///
/// All sizes and windows are multiples of the alignment, so the offsets are too.
pub fn pack(problem: &Problem, most: u64) -> Option<VerifiedPlan> {
    let bound = Some(problem.lower_bound()).filter(|&bound| bound <= most)?;
    let mut search = Search::new(problem.buffers());
    let mut within = |size: u64, work| {
        verify(
            problem,
            Plan::new(search.as_mut()?.within(size as i64, work)?),
        )
        .ok()
    };
    if let Some(plan) = within(bound, WORK_AT_BOUND) {
        return Some(plan);
    }
    let options = Options::default().with_effort(Effort::Fast).with_threads(1);
    let fast = planners::plan(problem, &Auto, &options).ok()?;
    let mut best = if fast.arena_bytes() <= most {
        fast
    } else {
        within(most, WORK_ABOVE)?
    };
    let mut too_small = bound;
    while best.arena_bytes().saturating_sub(too_small) > too_small / PRECISION + 2 {
        // What can be reached is mostly near the bound.
        let size = too_small + (best.arena_bytes() - too_small) / 3;
        match within(size, WORK_ABOVE) {
            Some(plan) => best = plan,
            None => too_small = size,
        }
    }
    Some(best)
}

/// Two buffers that meet in time. `buffers[side]` is the upper if its offset is at least
/// `distances[side]` more than the other's.
struct Pair {
    buffers: [usize; 2],
    distances: [i64; 2],
    upper: Option<usize>,
    /// Grows with each dead end that the pair meets, so that it is decided sooner.
    weight: f32,
}

enum Change {
    Bounds(usize, [i64; 2]),
    Decided(usize),
}

struct Search {
    sizes: Vec<i64>,
    pairs: Vec<Pair>,
    pairs_of: Vec<Vec<usize>>,
    /// The lowest and the highest offset that each buffer may still have.
    bounds: Vec<[i64; 2]>,
    trail: Vec<Change>,
    /// Buffers whose pairs have yet to hear of their bounds.
    changed: Vec<usize>,
    work: u64,
}

/// The bytes in use over each span of a buffer's life.
fn outline(buffer: &Buffer) -> Vec<(Range<i64>, Range<u64>)> {
    let (mut spans, mut step) = (Vec::new(), buffer.lower());
    for gap in buffer.gaps() {
        spans.push((step..gap.lower, 0..buffer.size()));
        spans.extend(
            gap.window
                .clone()
                .map(|window| (gap.lower..gap.upper, window)),
        );
        step = gap.upper;
    }
    spans.push((step..buffer.upper(), 0..buffer.size()));
    spans.retain(|(steps, bytes)| !steps.is_empty() && !bytes.is_empty());
    spans
}

/// How far above the other's start each of two buffers must start to clear it, if they meet.
fn distances([mut a, mut b]: [&[(Range<i64>, Range<u64>)]; 2]) -> Option<[i64; 2]> {
    let mut found = None::<[i64; 2]>;
    while let ([(a_steps, a_bytes), a_rest @ ..], [(b_steps, b_bytes), b_rest @ ..]) = (a, b) {
        if a_steps.start < b_steps.end && b_steps.start < a_steps.end {
            let clear = [
                b_bytes.end as i64 - a_bytes.start as i64,
                a_bytes.end as i64 - b_bytes.start as i64,
            ];
            found = Some(found.map_or(clear, |known| {
                [0, 1].map(|side| known[side].max(clear[side]))
            }));
        }
        if a_steps.end <= b_steps.end {
            a = a_rest
        } else {
            b = b_rest
        }
    }
    found
}

impl Search {
    fn new(buffers: &[Buffer]) -> Option<Self> {
        let outlines = Vec::from_iter(buffers.iter().map(outline));
        let mut by_start = Vec::from_iter(0..buffers.len());
        by_start.sort_by_key(|&index| buffers[index].lower());
        let (mut pairs, mut pairs_of) = (Vec::new(), vec![Vec::new(); buffers.len()]);
        for (rank, &a) in by_start.iter().enumerate() {
            for &b in by_start[rank + 1..]
                .iter()
                .take_while(|&&b| buffers[b].lower() < buffers[a].upper())
            {
                let Some(distances) = distances([&outlines[a], &outlines[b]]) else {
                    continue;
                };
                pairs_of[a].push(pairs.len());
                pairs_of[b].push(pairs.len());
                pairs.push(Pair {
                    buffers: [a, b],
                    distances,
                    upper: None,
                    weight: 1.0,
                });
            }
            if pairs.len() > MAX_PAIRS {
                return None;
            }
        }
        let sizes = buffers.iter().map(|buffer| buffer.size() as i64).collect();
        Some(Self {
            sizes,
            pairs,
            pairs_of,
            bounds: Vec::new(),
            trail: Vec::new(),
            changed: Vec::new(),
            work: 0,
        })
    }

    /// Offsets within `size`, unless there are none or `work` runs out.
    fn within(&mut self, size: i64, work: u64) -> Option<Vec<u64>> {
        self.undo(0);
        self.bounds = self.sizes.iter().map(|own| [0, size - own]).collect();
        (self.changed, self.work) = ((0..self.sizes.len()).collect(), work);
        if self.sizes.iter().any(|&own| own > size) || !self.propagate() {
            return None;
        }
        // For each open decision: the trail before it, its pair, and the side not yet tried.
        let mut decisions = Vec::<(usize, usize, usize)>::new();
        let (mut dead_ends, mut restart_at) = (0, FIRST_RESTART);
        while let Some((pair, side)) = self.tightest_overlap() {
            decisions.push((self.trail.len(), pair, 1 - side));
            let mut is_open = self.decide(pair, side);
            while !is_open {
                let (trail, pair, side) = decisions.pop().filter(|_| self.work > 0)?;
                self.undo(trail);
                is_open = self.decide(pair, side);
                dead_ends += 1;
            }
            if let Some(&(trail, ..)) = decisions.first().filter(|_| dead_ends >= restart_at) {
                self.undo(trail);
                decisions.clear();
                (dead_ends, restart_at) = (0, restart_at + restart_at / 8);
            }
        }
        Some(
            self.bounds
                .iter()
                .map(|[lowest, _]| *lowest as u64)
                .collect(),
        )
    }

    /// The room that is left if each of the two is the upper; negative if it cannot be.
    fn slacks(&self, pair: &Pair) -> [i64; 2] {
        let [a, b] = pair.buffers.map(|buffer| self.bounds[buffer]);
        [
            a[1] - b[0] - pair.distances[0],
            b[1] - a[0] - pair.distances[1],
        ]
    }

    /// Of the pairs that overlap at their lowest offsets, the most pressing, and its roomier side.
    fn tightest_overlap(&mut self) -> Option<(usize, usize)> {
        self.work = self.work.saturating_sub(self.pairs.len() as u64 / 2);
        let mut tightest = None::<(f32, usize, usize)>;
        for (index, pair) in self
            .pairs
            .iter()
            .enumerate()
            .filter(|(_, pair)| pair.upper.is_none())
        {
            let apart = self.bounds[pair.buffers[0]][0] - self.bounds[pair.buffers[1]][0];
            if apart < pair.distances[0] && -apart < pair.distances[1] {
                let [first, second] = self.slacks(pair);
                let room = (first + second + 1) as f32
                    / ((pair.distances[0] + pair.distances[1]) as f32 * pair.weight);
                if tightest.is_none_or(|(least, ..)| room < least) {
                    tightest = Some((room, index, usize::from(second >= first)));
                }
            }
        }
        tightest.map(|(_, pair, side)| (pair, side))
    }

    fn decide(&mut self, pair: usize, side: usize) -> bool {
        self.trail.push(Change::Decided(pair));
        self.pairs[pair].upper = Some(side);
        self.changed.clear();
        self.enforce(pair) && self.propagate()
    }

    fn propagate(&mut self) -> bool {
        while let Some(buffer) = self.changed.pop() {
            self.work = self.work.saturating_sub(self.pairs_of[buffer].len() as u64);
            let mut positions = 0..self.pairs_of[buffer].len();
            if self.work == 0
                || !positions.all(|position| self.enforce(self.pairs_of[buffer][position]))
            {
                return false;
            }
        }
        true
    }

    /// Narrows the bounds of a pair that is decided, or that has only one way left.
    fn enforce(&mut self, index: usize) -> bool {
        let pair = &self.pairs[index];
        let slacks = self.slacks(pair);
        let Some(side) = pair.upper.or_else(|| {
            slacks
                .iter()
                .position(|&slack| slack < 0)
                .map(|barred| 1 - barred)
        }) else {
            return true;
        };
        let (upper, lower, distance) = (
            pair.buffers[side],
            pair.buffers[1 - side],
            pair.distances[side],
        );
        if slacks[side] < 0 {
            self.pairs[index].weight += 1.0;
            return false;
        }
        if self.pairs[index].upper.replace(side).is_none() {
            self.trail.push(Change::Decided(index));
        }
        let ([upper_low, upper_high], [lower_low, lower_high]) =
            (self.bounds[upper], self.bounds[lower]);
        self.narrow(upper, [upper_low.max(lower_low + distance), upper_high]);
        self.narrow(lower, [lower_low, lower_high.min(upper_high - distance)]);
        true
    }

    fn narrow(&mut self, buffer: usize, bounds: [i64; 2]) {
        if bounds != self.bounds[buffer] {
            self.trail.push(Change::Bounds(
                buffer,
                std::mem::replace(&mut self.bounds[buffer], bounds),
            ));
            self.changed.push(buffer);
        }
    }

    fn undo(&mut self, length: usize) {
        for change in self.trail.drain(length..).rev() {
            match change {
                Change::Bounds(buffer, bounds) => self.bounds[buffer] = bounds,
                Change::Decided(pair) => self.pairs[pair].upper = None,
            }
        }
    }
}
