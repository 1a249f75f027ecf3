//! Orders built in linear time, by putting some steps off and bringing others forward.

use crate::schedule::model::Model;

/// In every style, a step with no results runs as soon as it can, and a chain of steps that starts
/// from weights or inputs alone runs only when another step needs it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Otherwise the given order.
    Cautious,
    /// Also runs a step at once if it frees as much as it leaves behind.
    Eager,
    /// As `Eager`, but every step waits until it is needed, so branches finish one at a time.
    OnDemand,
}

#[derive(Clone, Default)]
struct Progress {
    done: bool,
    /// Predecessors that have not run.
    waiting: usize,
    /// Those among them that are not standalone.
    blocked: usize,
    /// Neither it nor any ancestor reads a temporary, so it can be run at any time.
    standalone: bool,
    /// The length of the longest path to it.
    depth: usize,
    /// The bytes of which it is the only reader left.
    frees: u64,
}

struct Lister<'a> {
    model: &'a Model<'a>,
    style: Style,
    steps: Vec<Progress>,
    /// By value: its readers that have not run.
    unread: Vec<usize>,
    /// Steps to run next, the last first, each after whatever it still waits for.
    wanted: Vec<usize>,
    order: Vec<usize>,
}

pub(super) fn order(model: &Model, style: Style) -> Vec<usize> {
    let mut lister = Lister::new(model, style);
    let mut in_chain = vec![false; model.steps()];
    for step in 0..model.steps() {
        let mut writers = model.inputs[step]
            .iter()
            .filter_map(|&value| model.graph.values[value].writer);
        let from_chain = writers
            .next()
            .is_none_or(|first| in_chain[first] && writers.all(|other| other == first));
        in_chain[step] = from_chain && !model.results[step].is_empty();
        let can_wait = in_chain[step] || style == Style::OnDemand;
        if !can_wait || model.successors(step).next().is_none() {
            lister.run_through(step);
        }
    }
    lister.order
}

impl<'a> Lister<'a> {
    fn new(model: &'a Model<'a>, style: Style) -> Self {
        let mut steps = vec![Progress::default(); model.steps()];
        for step in 0..model.steps() {
            let mut progress = Progress::default();
            for earlier in model.predecessors(step) {
                progress.waiting += 1;
                progress.blocked += usize::from(!steps[earlier].standalone);
                progress.depth = progress.depth.max(steps[earlier].depth + 1);
            }
            let temporaries = model.inputs[step]
                .iter()
                .filter(|&&value| model.is_temporary(value));
            progress.standalone = progress.blocked == 0 && temporaries.clone().next().is_none();
            progress.frees = temporaries
                .filter(|&&value| model.readers[value].len() == 1)
                .map(|&value| model.bytes[value])
                .sum();
            steps[step] = progress;
        }
        let unread = (0..model.values())
            .map(|value| model.readers[value].len())
            .collect();
        Self {
            model,
            style,
            steps,
            unread,
            wanted: Vec::new(),
            order: Vec::with_capacity(model.steps()),
        }
    }

    fn run_through(&mut self, goal: usize) {
        self.wanted.push(goal);
        while let Some(step) = self.wanted.pop() {
            if self.steps[step].done {
                continue;
            }
            if self.steps[step].waiting == 0 {
                self.run(step);
                continue;
            }
            self.wanted.push(step);
            let first = self.wanted.len();
            self.wanted.extend(
                self.model
                    .predecessors(step)
                    .filter(|&earlier| !self.steps[earlier].done),
            );
            // The deepest runs first, so that a prepared weight does not wait for the activation.
            self.wanted[first..]
                .sort_by_key(|&earlier| (self.steps[earlier].depth, std::cmp::Reverse(earlier)));
        }
    }

    fn run(&mut self, step: usize) {
        let model = self.model;
        self.steps[step].done = true;
        self.order.push(step);
        let first = self.wanted.len();
        for &value in model.inputs[step]
            .iter()
            .filter(|&&value| model.is_temporary(value))
        {
            self.unread[value] -= 1;
            if self.unread[value] == 1
                && let Some(&last) = model.readers[value]
                    .iter()
                    .find(|&&reader| !self.steps[reader].done)
            {
                self.steps[last].frees += model.bytes[value];
                self.consider(last);
            }
        }
        for later in model.successors(step) {
            self.steps[later].waiting -= 1;
            self.steps[later].blocked -= usize::from(!self.steps[step].standalone);
            self.consider(later);
        }
        // Steps with no results go first; the others keep their given order.
        self.wanted[first..]
            .sort_by_key(|&next| (model.results[next].is_empty(), std::cmp::Reverse(next)));
    }

    fn consider(&mut self, step: usize) {
        let progress = &self.steps[step];
        let helps = if self.model.results[step].is_empty() {
            progress.blocked == 0
        } else {
            self.style != Style::Cautious
                && progress.waiting == 0
                && progress.frees >= self.model.kept[step].max(1)
        };
        if helps {
            self.wanted.push(step);
        }
    }
}
