//! Sizes that a host is likely to bring, guessed from the few that it gave.
//!
//! A tensor's size is a product of lengths. So of three lists of sizes, `a * b / c` is again the
//! list for some lengths, and so is the geometric mean of two. A pile is loosest where two
//! different peaks are equally high, which is seldom at a given size, so those ties are sought out.

use crate::{Buffer, Problem};
use alloc::vec::Vec;

/// The most guesses of each sort: between two lists, beyond three, and at ties.
const MOST_GUESSES: usize = 128;
/// The most sizes in all guesses of one sort, which bounds their memory at 16 MiB.
const MOST_SIZES: usize = 1 << 21;
/// Guesses are made from the first so many lists.
const MOST_SOURCES: usize = 16;
/// How often the way to a tie is halved.
const HALVINGS: usize = 5;

/// Sizes at which piles are compared.
pub(super) struct Probe {
    pub sizes: Vec<u64>,
    /// The most bytes live at one step.
    pub bound: u64,
}

/// A size for each kind of buffer. Layers repeat, so there are few kinds: buffers that have equal
/// sizes in every list.
type Guess = Vec<u64>;

/// Up to `most` of `items`, evenly spread.
fn spread<T>(items: Vec<T>, most: usize) -> impl Iterator<Item = T> {
    let (count, most) = (items.len() as u64, most as u64);
    let kept = (0..)
        .zip(items)
        .filter(move |(at, _)| at * most % count < most);
    kept.map(|(_, item)| item)
}

fn mean(one: &Guess, other: &Guess) -> Guess {
    let mean = |(&a, &b): (&u64, &u64)| (u128::from(a) * u128::from(b)).isqrt() as u64;
    one.iter().zip(other).map(mean).collect()
}

/// `from` after the step that leads from `before` to `after`.
fn stepped(from: &Guess, before: &Guess, after: &Guess) -> Guess {
    let step = |(&from, (&before, &after)): (&u64, (&u64, &u64))| {
        let size = u128::from(from) * u128::from(after) / u128::from(before.max(1));
        size.try_into().unwrap_or(u64::MAX)
    };
    from.iter()
        .zip(before.iter().zip(after))
        .map(step)
        .collect()
}

/// Guesses in runs, so that neighbours are mostly near each other. The first source is the maxima.
fn guesses(sources: &[Guess], most: usize) -> Vec<Guess> {
    let (mut pairs, mut triples) = (Vec::new(), Vec::new());
    for (at, a) in sources.iter().enumerate() {
        pairs.extend(sources[..at].iter().map(|b| (a, b)));
        for c in sources.iter().filter(|&c| c != a) {
            triples.extend(sources.iter().filter(|&b| b != c).map(|b| (a, b, c)));
        }
    }
    let between = spread(pairs, most / 3).flat_map(|(a, b)| {
        let middle = mean(a, b);
        [mean(a, &middle), middle.clone(), mean(&middle, b)]
    });
    let beyond = spread(triples, most / 2).flat_map(|(a, b, c)| {
        let once = stepped(a, c, b);
        let twice = stepped(&once, c, b);
        [once, twice]
    });
    let is_allowed = |guess: &Guess| {
        guess
            .iter()
            .zip(&sources[0])
            .all(|(size, most)| size <= most)
    };
    between.chain(beyond).filter(is_allowed).collect()
}

struct Scale<'a> {
    buffers: &'a [Buffer],
    kind_of: Vec<usize>,
    /// A step, whether the buffer arrives or leaves there, and the buffer; in order of time.
    events: Vec<(i64, bool, usize)>,
}

impl Scale<'_> {
    /// The probe, and the step of its peak.
    fn weigh(&self, sizes: Vec<u64>) -> (Probe, i64) {
        let (mut live, mut bound, mut peak) = (0, 1, 0);
        for &(step, arrives, buffer) in &self.events {
            live = if arrives {
                live + sizes[buffer]
            } else {
                live - sizes[buffer]
            };
            if live > bound {
                (bound, peak) = (live, step);
            }
        }
        (Probe { sizes, bound }, peak)
    }

    fn weigh_guess(&self, guess: &Guess) -> (Probe, i64) {
        // Otherwise padding alone would make a guess look loose under every pile.
        let padded = |(&kind, buffer): (&usize, &Buffer)| {
            (guess[kind].next_multiple_of(buffer.alignment())).min(buffer.size())
        };
        self.weigh(self.kind_of.iter().zip(self.buffers).map(padded).collect())
    }

    /// Where, on the way from `near` to `far`, the peak leaves `step`.
    fn tie(&self, mut near: Guess, mut far: Guess, step: i64) -> Probe {
        for _ in 0..HALVINGS {
            let middle = mean(&near, &far);
            match self.weigh_guess(&middle).1 == step {
                true => near = middle,
                false => far = middle,
            }
        }
        self.weigh_guess(&mean(&near, &far)).0
    }
}

/// `given` starts with the maxima, and the probes start with `given`.
pub(super) fn probes(solid: &Problem, given: Vec<Vec<u64>>) -> Vec<Probe> {
    let (buffers, lists) = (solid.buffers(), &given[..given.len().min(MOST_SOURCES)]);
    let column = |buffer: usize| lists.iter().map(move |list| list[buffer]);
    let mut examples: Vec<usize> = (0..buffers.len()).collect();
    examples.sort_unstable_by(|&a, &b| column(a).cmp(column(b)));
    examples.dedup_by(|a, b| column(*a).eq(column(*b)));
    let kind_of = |buffer| examples.partition_point(|&example| column(example).lt(column(buffer)));
    let mut scale = Scale {
        buffers,
        kind_of: (0..buffers.len()).map(kind_of).collect(),
        events: Vec::new(),
    };
    for (index, buffer) in buffers.iter().enumerate() {
        for piece in buffer.pieces() {
            scale
                .events
                .extend([(piece.lower, true, index), (piece.upper, false, index)]);
        }
    }
    scale.events.sort_unstable();

    let by_kind = |list: &Vec<u64>| examples.iter().map(|&example| list[example]).collect();
    let sources: Vec<Guess> = lists.iter().map(by_kind).collect();
    let most = MOST_GUESSES.min(MOST_SIZES / buffers.len().max(1));
    let guesses = guesses(&sources, most);
    let (guessed, peaks): (Vec<_>, Vec<_>) = guesses.iter().map(|g| scale.weigh_guess(g)).unzip();
    let changes = (1..peaks.len()).filter(|&at| peaks[at - 1] != peaks[at]);
    let ties = spread(changes.collect(), most)
        .map(|at| scale.tie(guesses[at - 1].clone(), guesses[at].clone(), peaks[at - 1]));
    let given = given.into_iter().map(|sizes| scale.weigh(sizes).0);
    given.chain(guessed).chain(ties).collect()
}
