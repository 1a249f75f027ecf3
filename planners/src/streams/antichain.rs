//! The heaviest set of buffers of which no two are ordered. All of them need bytes of their own.
//!
//! Say which buffers have *begun* and which have *ended*, so that a buffer's beginning implies the
//! end of all that precede it. Those begun and not ended are then mutually concurrent, and every
//! such set arises in this way. With a beginning worth its size and an end worth minus its size,
//! the heaviest set is a maximum closure. The step graph carries the implications, so pairs of
//! buffers are listed only where a buffer has several first or several last uses.
//!
//! Every member of such a set is short of its horizon when the last of them begins. So the steps
//! are taken a stretch at a time, and a stretch in which too little is held that long is skipped.

use super::Streams;
use super::closure::{Network, NodeId};
use crate::index::{BufferId, Id, Table};
use crate::{Buffer, StepGraph};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;
use core::ops::Range;

/// The fewest steps that a stretch answers for.
const LEAST_STRETCH: usize = 64;
/// The work allowed for any problem, and that for each of its steps, edges and buffers.
const BASE_WORK: u64 = 1 << 25;
const WORK_PER_PART: u64 = 100;
/// The most pairs of buffers that are looked at in one stretch.
const MOST_PAIRS: usize = 1 << 21;

/// A buffer, with its steps at hand.
#[derive(Clone, Copy)]
struct Life {
    buffer: BufferId,
    lower: usize,
    upper: usize,
    horizon: usize,
    size: u64,
}

struct Stretch {
    /// It answers for the sets whose last member begins in the later of these steps. The earlier
    /// ones reach back to the last use of any other member.
    steps: Range<usize>,
    /// None of those sets is heavier.
    ceiling: u64,
}

struct Lives<'a> {
    streams: &'a Streams,
    edges: &'a [(u32, u32)],
    by_lower: Vec<Life>,
    by_upper: Vec<Life>,
    /// For each step, the first step that is the last use of a buffer not yet at its horizon.
    lingering: Vec<usize>,
}

/// The nodes at which the buffers of a stretch begin and end, in the order of [`Lives`].
struct Events<'a> {
    begins: Vec<(&'a Life, NodeId)>,
    ends: Vec<(&'a Life, NodeId)>,
}

/// The heaviest set of mutually concurrent `members`, if one is found that weighs more than
/// `known`. It may be missed only where the work or the pairs pass their limits.
pub(crate) fn heaviest_concurrent(
    streams: &Streams,
    steps: &StepGraph,
    buffers: &[Buffer],
    members: impl Iterator<Item = BufferId>,
    known: u64,
) -> Option<Vec<BufferId>> {
    let life = |buffer: BufferId| {
        let (request, horizon) = (&buffers[buffer.index()], streams.ends[buffer].horizon);
        (!request.is_empty()).then(|| Life {
            buffer,
            lower: request.lower() as usize,
            upper: request.upper() as usize,
            horizon: horizon as usize,
            size: request.size(),
        })
    };
    let lives = Lives::new(streams, steps, members.filter_map(life).collect());
    let parts = lives.lingering.len() + lives.edges.len() + lives.by_lower.len();
    let mut work = BASE_WORK + WORK_PER_PART * parts as u64;
    let carried = lives.loads(|life| life.lower + 1..life.upper);
    let (mut heaviest, mut best) = (known, None);
    for Stretch { steps, ceiling } in lives.stretches() {
        if ceiling <= heaviest {
            break;
        }
        let (network, events) = lives.network(steps.clone());
        let Some((gain, closure)) = network.heaviest_closure(&mut work) else {
            break;
        };
        if carried[steps.start] + gain > heaviest {
            heaviest = carried[steps.start] + gain;
            best = Some((steps.start, events, closure));
        }
    }
    let (start, events, closure) = best?;
    let mut held = Table::<BufferId, bool>::filled(false, buffers.len());
    for life in &lives.by_lower {
        held[life.buffer] = life.lower < start && start < life.upper;
    }
    for (events, holds) in [(events.begins, true), (events.ends, false)] {
        let happened = events.into_iter().filter(|event| closure[event.1]);
        happened.for_each(|(life, _)| held[life.buffer] = holds);
    }
    Some(held.ids().filter(|&buffer| held[buffer]).collect())
}

impl<'a> Lives<'a> {
    fn new(streams: &'a Streams, steps: &'a StepGraph, mut by_lower: Vec<Life>) -> Self {
        by_lower.sort_by_key(|life| life.lower);
        let mut by_upper = by_lower.clone();
        by_upper.sort_by_key(|life| life.upper);
        let mut lingering: Vec<usize> = (0..steps.count() as usize).collect();
        for life in &by_lower {
            lingering[life.horizon - 1] = lingering[life.horizon - 1].min(life.upper - 1);
        }
        for step in (1..lingering.len()).rev() {
            lingering[step - 1] = lingering[step - 1].min(lingering[step]);
        }
        Self {
            streams,
            edges: steps.edges(),
            by_lower,
            by_upper,
            lingering,
        }
    }

    /// The bytes at each step, if each buffer counts over `span`.
    fn loads(&self, span: fn(&Life) -> Range<usize>) -> Vec<u64> {
        let mut changes = vec![0; self.lingering.len() + 1];
        for life in &self.by_lower {
            changes[span(life).start] += life.size as i64;
            changes[span(life).end] -= life.size as i64;
        }
        let add = |load: &mut i64, change: i64| {
            *load += change;
            Some(*load as u64)
        };
        changes.into_iter().scan(0, add).collect()
    }

    /// The highest ceiling first. Each answers for at least half its steps, so that together they
    /// are at most twice as long as the graph.
    fn stretches(&self) -> Vec<Stretch> {
        let loads = self.loads(|life| life.lower..life.horizon);
        let (mut stretches, mut from) = (Vec::new(), 0);
        while let Some(&first) = self.lingering.get(from) {
            let to = (from + LEAST_STRETCH.max(from - first)).min(self.lingering.len());
            stretches.push(Stretch {
                steps: first..to,
                ceiling: loads[from..to].iter().copied().fold(0, u64::max),
            });
            from = to;
        }
        stretches.sort_by_key(|stretch| Reverse(stretch.ceiling));
        stretches
    }

    /// The network in which all before `steps` has happened, and nothing after them.
    fn network(&self, steps: Range<usize>) -> (Network, Events<'_>) {
        let begin = |step: usize| NodeId::new(2 * (step - steps.start));
        let end = |step: usize| NodeId::new(2 * (step - steps.start) + 1);
        let edges = within(self.edges, &steps, |edge| edge.0 as usize).iter();
        let inside = edges.filter(|edge| (edge.1 as usize) < steps.end);
        let mut network = Network {
            weights: Table::filled(0, 2 * steps.len()),
            implications: (steps.clone().map(|step| (end(step), begin(step))))
                .chain(inside.map(|&(from, to)| (begin(to as usize), end(from as usize))))
                .collect(),
        };
        // So far each buffer has one first and one last use. Leaving out the others orders more
        // buffers, which can only make the set lighter.
        let mut events = Events {
            begins: (within(&self.by_lower, &steps, |life| life.lower).iter())
                .map(|life| (life, begin(life.lower)))
                .collect(),
            ends: (within(&self.by_upper, &steps, |life| life.upper - 1).iter())
                .map(|life| (life, end(life.upper - 1)))
                .collect(),
        };
        if self.streams.is_exact() {
            self.add_other_uses(&mut network, &mut events, &steps);
        }
        for (events, sign) in [(&events.begins, 1), (&events.ends, -1)] {
            for &(life, node) in events {
                network.weights[node] += sign * life.size as i64;
            }
        }
        (network, events)
    }

    /// Gives a node of its own to each beginning or end that is not a single step's, with all its
    /// implications: listed where a horizon is not yet passed, and through a timeline where it is.
    fn add_other_uses(&self, network: &mut Network, events: &mut Events, steps: &Range<usize>) {
        let Events { begins, ends } = events;
        let uses = |life: &Life| &self.streams.ends[life.buffer];
        let mut pairs = Vec::new();
        let (mut odd_begins, mut odd_ends) = (Vec::new(), Vec::new());
        for (later, (life, _)) in begins.iter().enumerate() {
            if uses(life).first.len() > 1 && pairs.len() <= MOST_PAIRS {
                let near = self.lingering[life.lower]..life.lower;
                pairs.extend(positions(ends, &near, |e| e.0.upper - 1).map(|end| (end, later)));
                odd_begins.push(later);
            }
        }
        for (earlier, (life, _)) in ends.iter().enumerate() {
            if uses(life).last.len() > 1 && pairs.len() <= MOST_PAIRS {
                let near = positions(begins, &(life.upper..life.horizon), |e| e.0.lower);
                let unlisted = near.filter(|&later| uses(begins[later].0).first.len() == 1);
                pairs.extend(unlisted.map(|later| (earlier, later)));
                odd_ends.push(earlier);
            }
        }
        if pairs.len() > MOST_PAIRS || odd_begins.len() + odd_ends.len() == 0 {
            return;
        }
        let Network {
            weights,
            implications,
        } = network;
        odd_begins
            .iter()
            .for_each(|&at| begins[at].1 = weights.add(0));
        odd_ends.iter().for_each(|&at| ends[at].1 = weights.add(0));
        for (earlier, later) in pairs.into_iter().map(|(e, l)| (ends[e], begins[l])) {
            if self.streams.ordered(earlier.0.buffer, later.0.buffer) {
                implications.push((later.1, earlier.1));
            }
        }
        let timeline: Vec<NodeId> = steps.clone().map(|_| weights.add(0)).collect();
        let at = |step: usize| timeline.get(step - steps.start).copied();
        implications.extend(timeline.windows(2).map(|pair| (pair[1], pair[0])));
        implications.extend(
            begins
                .iter()
                .filter_map(|&(life, node)| Some((node, at(life.lower)?))),
        );
        implications.extend(
            ends.iter()
                .filter_map(|&(life, node)| Some((at(life.horizon)?, node))),
        );
    }
}

/// Where the entries whose `step` is among `steps` are, in a list sorted by it.
fn positions<T>(sorted: &[T], steps: &Range<usize>, step: fn(&T) -> usize) -> Range<usize> {
    let before = |limit| sorted.partition_point(|entry| step(entry) < limit);
    before(steps.start)..before(steps.end)
}

fn within<'a, T>(sorted: &'a [T], steps: &Range<usize>, step: fn(&T) -> usize) -> &'a [T] {
    &sorted[positions(sorted, steps, step)]
}
