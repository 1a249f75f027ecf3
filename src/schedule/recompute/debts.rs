//! The recomputations that a sweep has promised and not yet run.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use crate::schedule::model::Model;

/// Steps that must run again, each by a position in the order. A debt holds on to the temporaries
/// that its step reads: they stay resident, or are owed themselves.
pub(super) struct Debts<'a> {
    model: &'a Model<'a>,
    /// By step: when it is due, and its node in `groups`.
    owed: Vec<Option<(usize, usize)>>,
    /// Value, due position and step.
    holds: BTreeSet<(usize, usize, usize)>,
    hold_counts: Vec<usize>,
    /// Union-find over debts that feed one another: a parent, and at a root the group's time.
    /// Groups never split, which overstates them a little and keeps every query cheap.
    groups: Vec<(usize, f64)>,
}

/// How many of the debts that hold a value count as its neighbours.
const NEIGHBOURS: usize = 4;

impl<'a> Debts<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self {
            model,
            owed: vec![None; model.steps()],
            holds: BTreeSet::new(),
            hold_counts: vec![0; model.values()],
            groups: Vec::new(),
        }
    }

    pub fn is_owed(&self, step: usize) -> bool {
        self.owed[step].is_some()
    }

    /// The debts that need `value` at position `from` or later, soonest first, as due position and step.
    pub fn holders(&self, value: usize, from: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
        let holds = (self.hold_counts[value] > 0)
            .then(|| self.holds.range((value, from, 0)..(value + 1, 0, 0)));
        holds
            .into_iter()
            .flatten()
            .map(|&(_, due, step)| (due, step))
    }

    /// Promises to run `step` by `due`, or sooner if it is owed sooner already.
    pub fn owe(&mut self, step: usize, due: usize) {
        if self.owed[step].is_some_and(|(earlier, _)| earlier <= due) {
            return;
        }
        self.settle(step);
        let node = self.groups.len();
        let neighbours = self.neighbours(step);
        self.groups.push((node, self.model.seconds(step)));
        for root in neighbours {
            self.groups[root].0 = node;
            self.groups[node].1 += self.groups[root].1;
        }
        self.owed[step] = Some((due, node));
        for value in self.model.temporary_inputs(step) {
            self.holds.insert((value, due, step));
            self.hold_counts[value] += 1;
        }
    }

    pub fn settle(&mut self, step: usize) {
        let Some((due, node)) = self.owed[step].take() else {
            return;
        };
        let root = self.root(node);
        self.groups[root].1 -= self.model.seconds(step);
        for value in self.model.temporary_inputs(step) {
            self.holds.remove(&(value, due, step));
            self.hold_counts[value] -= 1;
        }
    }

    /// The time of the debts that owing `step` would join into one chain.
    pub fn neighbouring_seconds(&mut self, step: usize) -> f64 {
        self.neighbours(step)
            .iter()
            .map(|&root| self.groups[root].1.max(0.0))
            .sum()
    }

    fn neighbours(&mut self, step: usize) -> SmallVec<[usize; 8]> {
        let model = self.model;
        let before = model
            .temporary_inputs(step)
            .filter_map(|value| model.writer(value));
        let after = model.results[step]
            .iter()
            .flat_map(|&value| self.holders(value, 0).take(NEIGHBOURS));
        let steps = before.chain(after.map(|(_, holder)| holder));
        let mut roots: SmallVec<_> = steps
            .filter_map(|other| self.owed[other])
            .map(|(_, node)| node)
            .collect();
        roots.iter_mut().for_each(|node| *node = self.root(*node));
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    fn root(&mut self, mut node: usize) -> usize {
        while self.groups[node].0 != node {
            self.groups[node].0 = self.groups[self.groups[node].0].0;
            node = self.groups[node].0;
        }
        node
    }
}
