//! Depth-first search over any collisions: take the lowest position at which a node rests on the
//! ground or on a placed node, and either put it there or ban that position.
//!
//! It is complete because, in the plan with the least sum of offsets, the unplaced nodes cannot all
//! move down together: one of them rests on something placed.

use super::conflicts::{Conflicts, Node};
use crate::search::engine::{Engine, Style, Verdict};
use crate::search::numbers::Random;
use crate::search::restarts::Restarts;
use alloc::{vec, vec::Vec};

const NOWHERE: i128 = i128::MAX;

#[derive(Clone, Copy)]
struct State {
    placed: bool,
    /// The lowest offset clear of all placed nodes; once placed, the node's offset.
    floor: i128,
    /// The lowest clear offset that has support and is not banned.
    next: i128,
}

struct Choice {
    node: usize,
    trail: usize,
    /// Whether the node's position is banned rather than taken.
    banned: bool,
}

pub(super) struct Descent<'a> {
    conflicts: &'a Conflicts,
    capacity: i128,
    states: Vec<State>,
    bans: Vec<Vec<i128>>,
    trail: Vec<(usize, State)>,
    choices: Vec<Choice>,
    priority: Vec<f32>,
    /// Recent overloads per clique.
    failures: Vec<f32>,
    restarts: Restarts<i128>,
    random: Random,
    work: u64,
    blocked: Vec<(i128, i128)>,
    stacked: Vec<(i128, usize)>,
    load: Vec<i128>,
    /// No plan from here has a node lower than this.
    least: Vec<i128>,
}

impl<'a> Descent<'a> {
    pub fn new(conflicts: &'a Conflicts, style: Style, seed: u64) -> Self {
        Self {
            conflicts,
            capacity: 0,
            states: Vec::new(),
            bans: vec![Vec::new(); conflicts.nodes.len()],
            trail: Vec::new(),
            choices: Vec::new(),
            priority: Vec::new(),
            failures: vec![0.0; conflicts.cliques],
            restarts: Restarts::new(style),
            random: Random(seed),
            work: 0,
            blocked: Vec::new(),
            stacked: Vec::new(),
            load: vec![0; conflicts.cliques],
            least: vec![0; conflicts.nodes.len()],
        }
    }

    /// Starts again with only the fixed nodes and a foundation placed. False if those leave no way to fit.
    fn restart(&mut self) -> bool {
        let nodes = &self.conflicts.nodes;
        self.choices.clear();
        self.bans.iter_mut().for_each(Vec::clear);
        let state = |node: &Node| State {
            placed: node.fixed.is_some(),
            floor: node.fixed.unwrap_or(0),
            next: 0,
        };
        self.states = nodes.iter().map(state).collect();
        for &(floor, index) in self.restarts.begin(&mut self.random) {
            self.states[index] = State {
                placed: true,
                floor,
                next: floor,
            };
        }
        for index in 0..nodes.len() {
            let State { placed, floor, .. } = self.states[index];
            if !self.locate(index) || placed && self.states[index].floor != floor {
                return false;
            }
        }
        self.trail.clear();
        self.failures.iter_mut().for_each(|count| *count *= 0.7);
        let mut blamed = vec![0.0; nodes.len()];
        for slab in &self.conflicts.slabs {
            blamed[slab.node] += self.failures[slab.cliques.clone()].iter().sum::<f32>();
            self.work += slab.cliques.len() as u64;
        }
        let order = self.random.below(5);
        let score = |(node, blamed): (&Node, f32)| {
            let (span, size) = (node.span as f32, node.size as f32);
            let degree = node.collisions.len() as f32;
            [
                span,
                node.area(),
                degree,
                degree * size,
                blamed + 0.01 * span,
            ][order]
                * (1.0 + 0.1 * self.random.fraction())
        };
        self.priority = nodes.iter().zip(blamed).map(score).collect();
        true
    }

    /// Recomputes a node's floor and next position. False if it has no room at all.
    fn locate(&mut self, index: usize) -> bool {
        let node = &self.conflicts.nodes[index];
        let old = self.states[index];
        let play = self.conflicts.play.unwrap_or(node.alignment);
        self.blocked.clear();
        self.blocked.push((-1, 0));
        for collision in &node.collisions {
            let other = &self.states[collision.other];
            if other.placed && other.floor + collision.high + play > old.floor {
                self.blocked
                    .push((other.floor + collision.low, other.floor + collision.high));
            }
        }
        self.blocked.sort_unstable();
        self.work += 30 + 2 * node.collisions.len() as u64 + 15 * self.blocked.len() as u64;
        let align = |offset: i128| match node.alignment {
            1 => offset,
            step => (offset + step - 1) / step * step,
        };
        let (mut floor, mut next, mut support) = (NOWHERE, NOWHERE, 0);
        for (at, &(_, high)) in self.blocked.iter().enumerate() {
            support = high.max(support);
            let last = self
                .blocked
                .get(at + 1)
                .map_or(NOWHERE, |above| above.0)
                .min(self.capacity - node.size);
            let mut offset = align(support.max(old.floor));
            if offset <= last {
                floor = floor.min(offset);
            }
            while self.bans[index].contains(&offset) {
                offset += node.alignment;
                self.work += self.bans[index].len() as u64;
            }
            if offset <= last && offset < support + play {
                next = offset;
                break;
            }
        }
        self.trail.push((index, old));
        self.states[index] = State { floor, next, ..old };
        floor != NOWHERE
    }

    /// Puts a node at its next position. False at a dead end.
    fn descend(&mut self, node: usize, level: i128) -> bool {
        if self.states[node].next == NOWHERE || !self.could_fit(level) {
            return false;
        }
        self.choices.push(Choice {
            node,
            trail: self.trail.len(),
            banned: false,
        });
        self.place(node)
    }

    fn place(&mut self, index: usize) -> bool {
        let offset = self.states[index].next;
        self.trail.push((index, self.states[index]));
        self.states[index] = State {
            placed: true,
            floor: offset,
            next: offset,
        };
        let collisions = &self.conflicts.nodes[index].collisions;
        self.work += 3 * collisions.len() as u64;
        collisions.iter().all(|collision| {
            let other = self.states[collision.other];
            other.placed || offset - collision.high >= other.next || self.locate(collision.other)
        })
    }

    /// Whether the unplaced nodes could still fit, given that none starts below `level`.
    fn could_fit(&mut self, level: i128) -> bool {
        let Conflicts { nodes, slabs, .. } = self.conflicts;
        for (index, (node, state)) in nodes.iter().zip(&self.states).enumerate() {
            self.least[index] = state.floor;
            if state.placed {
                continue;
            }
            // A node that fits beneath all the others belongs there, and that has been tried.
            if state.floor + node.size <= level {
                return false;
            }
            let mut least = state.floor.max(level);
            if least < state.next && self.conflicts.play.is_none() {
                // Short of its next position, it can only rest on a node that is yet to be placed.
                let unplaced = node
                    .collisions
                    .iter()
                    .filter(|collision| !self.states[collision.other].placed);
                let rests = unplaced.map(|collision| {
                    self.states[collision.other].floor.max(level) + collision.high
                });
                least = least.max(rests.fold(state.next, i128::min));
                self.work += 4 * node.collisions.len() as u64;
            }
            if least > self.capacity - node.size {
                return false;
            }
            self.least[index] = least;
        }
        // The slabs of a clique share no byte, so those that start at some height or above must
        // fit between it and the capacity.
        self.stacked.clear();
        for (index, slab) in slabs.iter().enumerate() {
            let bottom = slab.from + self.least[slab.node];
            if bottom >= level {
                self.stacked.push((-bottom, index));
            }
        }
        self.stacked.sort_unstable_by_key(|slab| slab.0);
        self.load.fill(0);
        self.work += (3 * slabs.len() + 20 * self.stacked.len() + self.load.len()) as u64;
        for &(depth, index) in &self.stacked {
            let slab = &slabs[index];
            self.work += slab.cliques.len() as u64;
            for (clique, load) in slab
                .cliques
                .clone()
                .zip(&mut self.load[slab.cliques.clone()])
            {
                *load += slab.size;
                if *load > self.capacity + depth {
                    self.failures[clique] += 1.0;
                    return false;
                }
            }
        }
        true
    }

    /// The unplaced node with the lowest position, and the height below which no unplaced node starts.
    fn lowest(&mut self) -> Option<(usize, i128)> {
        let nodes = &self.conflicts.nodes;
        self.work += 30 + 6 * nodes.len() as u64;
        let unplaced = || (0..nodes.len()).filter(|&index| !self.states[index].placed);
        let key = |&index: &usize| {
            let next = self.states[index].next;
            let hinted = self.restarts.attempts == 1 && nodes[index].hint == Some(next);
            // Positive floats sort as their bits do.
            (next, !hinted, !self.priority[index].to_bits())
        };
        // Swapping twins changes nothing, so the first goes first.
        let waits = |index: usize| nodes[index].twin && !self.states[index - 1].placed;
        let index = unplaced().filter(|&index| !waits(index)).min_by_key(key)?;
        Some((
            index,
            self.states[index].next - unplaced().map(|index| nodes[index].sag).sum::<i128>(),
        ))
    }

    /// Bans the latest position that was taken. False if there is none.
    fn backtrack(&mut self) -> bool {
        let placed = || {
            self.states
                .iter()
                .enumerate()
                .filter(|(_, state)| state.placed)
        };
        let area = placed()
            .map(|(index, _)| self.conflicts.nodes[index].area())
            .sum();
        self.restarts
            .fail(area, placed().map(|(index, state)| (state.floor, index)));
        self.work += 4 * self.states.len() as u64;
        while let Some(Choice {
            node,
            trail,
            banned,
        }) = self.choices.pop()
        {
            self.work += 10 + 3 * (self.trail.len() - trail) as u64;
            for (index, state) in self.trail.drain(trail..).rev() {
                self.states[index] = state;
            }
            if banned {
                self.bans[node].pop();
                continue;
            }
            self.bans[node].push(self.states[node].next);
            self.choices.push(Choice {
                node,
                trail,
                banned: true,
            });
            if self.locate(node) {
                return true;
            }
        }
        false
    }
}

impl Engine for Descent<'_> {
    fn run(&mut self, capacity: u64, work: u64) -> Verdict {
        self.capacity = capacity.into();
        self.restarts.aim(capacity);
        let until = self.work + work;
        while self.work < until {
            if !self.restarts.is_due() || self.restart() {
                let Some((node, level)) = self.lowest() else {
                    return Verdict::Found(
                        self.states.iter().map(|state| state.floor as u64).collect(),
                    );
                };
                if self.descend(node, level) || self.backtrack() {
                    continue;
                }
            }
            if self.restarts.exhaust() {
                return Verdict::Impossible;
            }
        }
        Verdict::Paused
    }

    fn attempts(&self) -> u64 {
        self.restarts.attempts
    }

    fn take_work(&mut self) -> u64 {
        core::mem::take(&mut self.work)
    }
}
