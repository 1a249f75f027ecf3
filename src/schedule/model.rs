//! The graph as the passes see it: views resolved, dependencies explicit, sizes rounded.
//!
//! Values and steps are plain indices here, and a value is always a root.

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use smallvec::SmallVec;

use super::graph::{Graph, InPlace, StepId, ValueKind};
use super::lists::Lists;
use super::options::Options;
use super::output::RefusalReason;

/// How many dependencies are followed to prove that the other readers of a value come first.
const ANCESTOR_SEARCH_LIMIT: usize = 1024;

/// An in-place request, with what is known about it whatever the order.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub request: InPlace,
    pub value: usize,
    pub obstacle: Option<RefusalReason>,
}

pub(super) struct Model<'a> {
    pub graph: &'a Graph,
    pub options: &'a Options,
    /// By value: what it adds to the peak while resident.
    pub bytes: Vec<u64>,
    /// By step: the distinct values that it reads or updates.
    pub inputs: Lists,
    /// By step: the values that it writes.
    pub results: Lists,
    /// By value: the steps that read or update it, ascending.
    pub readers: Lists,
    /// By step: the size of its results and scratch.
    pub demand: Vec<u64>,
    /// By step: the size of the results that outlast it.
    pub kept: Vec<u64>,
    /// By step: its in-place requests, largest first.
    pub offers: Vec<SmallVec<[Offer; 1]>>,
    /// The size of all state and streamed values.
    pub persistent_bytes: u64,
    /// Whether there are concatenations whose parts may be produced in the result.
    pub nests: bool,
    /// An edge leads from a step to each that must come after it.
    dependencies: DiGraph<(), (), usize>,
}

impl<'a> Model<'a> {
    pub fn new(graph: &'a Graph, options: &'a Options) -> Self {
        let round = |bytes: u64| bytes.next_multiple_of(options.alignment);
        let mut bytes = vec![0; graph.values.len()];
        let mut persistent_bytes = 0;
        for (index, value) in graph.values.iter().enumerate() {
            if value.root == index && value.kind != ValueKind::External {
                bytes[index] = round(value.bytes);
                if !value.kind.is_computed() && value.kind != ValueKind::Input {
                    persistent_bytes += bytes[index];
                }
            }
        }
        let (mut inputs, mut results, mut demand) = (Vec::new(), Vec::new(), Vec::new());
        let mut last_reader = vec![None; bytes.len()];
        for (index, step) in graph.steps.iter().enumerate() {
            for &value in step.reads.iter().chain(&step.updates) {
                let root = graph.root(value).root;
                if last_reader[root].replace(index) != Some(index) {
                    inputs.push((index, root));
                }
            }
            results.extend(step.writes.iter().map(|value| (index, value.0)));
            demand.push(
                round(step.scratch) + step.writes.iter().map(|value| bytes[value.0]).sum::<u64>(),
            );
        }
        let readers: Vec<_> = inputs.iter().map(|&(step, value)| (value, step)).collect();
        let mut model = Self {
            graph,
            options,
            inputs: Lists::group(demand.len(), &inputs),
            results: Lists::group(demand.len(), &results),
            readers: Lists::group(bytes.len(), &readers),
            bytes,
            demand,
            kept: Vec::new(),
            offers: Vec::new(),
            nests: options.alias && graph.steps.iter().any(|step| step.concatenation),
            persistent_bytes,
            dependencies: DiGraph::default(),
        };
        model.kept = (0..model.steps())
            .map(|step| model.kept_bytes(step))
            .collect();
        model.dependencies = model.find_dependencies();
        model.offers = (0..model.steps())
            .map(|step| model.find_offers(step))
            .collect();
        model
    }

    pub fn steps(&self) -> usize {
        self.demand.len()
    }

    pub fn values(&self) -> usize {
        self.bytes.len()
    }

    pub fn kind(&self, value: usize) -> ValueKind {
        self.graph.values[value].kind
    }

    pub fn is_temporary(&self, value: usize) -> bool {
        self.kind(value).is_temporary()
    }

    /// The temporaries that are in the arena before the first step.
    pub fn given(&self) -> impl Iterator<Item = usize> + '_ {
        let is_given = |&value: &usize| {
            self.kind(value) == ValueKind::Input && !self.readers[value].is_empty()
        };
        (0..self.values()).filter(is_given)
    }

    pub fn temporary_inputs(&self, step: usize) -> impl Iterator<Item = usize> + '_ {
        self.inputs[step]
            .iter()
            .copied()
            .filter(|&value| self.is_temporary(value))
    }

    /// The step that writes a value; none if it exists before the run.
    pub fn writer(&self, value: usize) -> Option<usize> {
        self.graph.values[value].writer
    }

    /// What the largest step needs by itself, below which no recomputation helps.
    pub fn least_peak(&self) -> u64 {
        let operands = |step: usize| {
            let inputs: u64 = self
                .temporary_inputs(step)
                .map(|value| self.bytes[value])
                .sum();
            let nested = self.nests && self.graph.steps[step].concatenation;
            self.demand[step]
                + if nested {
                    0
                } else {
                    inputs - self.saving(step, |_| true)
                }
        };
        self.persistent_bytes + (0..self.steps()).map(operands).max().unwrap_or(0)
    }

    pub fn seconds(&self, step: usize) -> f64 {
        self.graph.steps[step].seconds
    }

    pub fn round(&self, bytes: u64) -> u64 {
        bytes.next_multiple_of(self.options.alignment)
    }

    pub fn predecessors(&self, step: usize) -> impl Iterator<Item = usize> + '_ {
        self.dependencies
            .neighbors_directed(NodeIndex::new(step), Incoming)
            .map(NodeIndex::index)
    }

    pub fn successors(&self, step: usize) -> impl Iterator<Item = usize> + '_ {
        self.dependencies
            .neighbors_directed(NodeIndex::new(step), Outgoing)
            .map(NodeIndex::index)
    }

    /// The bytes that `step` saves by running in place, given which inputs it is the last to read.
    pub fn saving(&self, step: usize, is_last_reader: impl Fn(usize) -> bool) -> u64 {
        let granted = self.offers[step]
            .iter()
            .find(|offer| offer.obstacle.is_none() && is_last_reader(offer.value));
        granted.map_or(0, |offer| self.bytes[offer.value])
    }

    fn kept_bytes(&self, step: usize) -> u64 {
        let is_kept =
            |&&value: &&usize| !self.is_temporary(value) || !self.readers[value].is_empty();
        self.results[step]
            .iter()
            .filter(is_kept)
            .map(|&value| self.bytes[value])
            .sum()
    }

    fn find_dependencies(&self) -> DiGraph<(), (), usize> {
        let mut dependencies = DiGraph::with_capacity(self.steps(), 2 * self.steps());
        let mut last_change: Vec<_> = self.graph.values.iter().map(|value| value.writer).collect();
        // By value: how many of its readers come before its last update.
        let mut settled = vec![0; self.values()];
        let mut before = Vec::new();
        for (index, step) in self.graph.steps.iter().enumerate() {
            before.extend(
                self.inputs[index]
                    .iter()
                    .filter_map(|&value| last_change[value]),
            );
            for &value in &step.updates {
                let root = self.graph.root(value).root;
                let earlier = self.readers[root].partition_point(|&reader| reader < index);
                before.extend(&self.readers[root][settled[root]..earlier]);
                settled[root] = earlier;
                last_change[root] = Some(index);
            }
            before.sort_unstable();
            before.dedup();
            let node = dependencies.add_node(());
            for earlier in before.drain(..) {
                dependencies.add_edge(NodeIndex::new(earlier), node, ());
            }
        }
        dependencies
    }

    fn find_offers(&self, index: usize) -> SmallVec<[Offer; 1]> {
        let step = &self.graph.steps[index];
        let offer = |&request: &InPlace| Offer {
            request,
            value: self.graph.root(step.reads[request.input]).root,
            obstacle: self.obstacle(index, request),
        };
        let mut offers: SmallVec<[Offer; 1]> = step.in_place.iter().map(offer).collect();
        offers.sort_by_key(|offer| std::cmp::Reverse(self.bytes[offer.value]));
        offers
    }

    fn obstacle(&self, index: usize, request: InPlace) -> Option<RefusalReason> {
        let (graph, step) = (self.graph, &self.graph.steps[index]);
        let input = step.reads[request.input];
        let root = graph.root(input);
        let fills = [input, step.writes[request.output]]
            .iter()
            .all(|value| graph.values[value.0].bytes == root.bytes);
        if !self.options.alias {
            Some(RefusalReason::Disabled)
        } else if root.kind == ValueKind::Output {
            Some(RefusalReason::Output)
        } else if !root.kind.is_temporary() {
            Some(RefusalReason::Persistent)
        } else if !fills {
            Some(RefusalReason::SizeDiffers)
        } else if step
            .reads
            .iter()
            .filter(|&&read| graph.root(read).root == root.root)
            .count()
            > 1
        {
            Some(RefusalReason::ReadTwice)
        } else if self.options.concurrent {
            self.unordered_reader(index, root.root)
                .map(|reader| RefusalReason::UnorderedReader(StepId(reader)))
        } else {
            None
        }
    }

    /// A reader of `value` that `step` is not known to wait for.
    fn unordered_reader(&self, step: usize, value: usize) -> Option<usize> {
        let readers = &self.readers[value];
        if let Some(&last) = readers.last().filter(|&&last| last != step) {
            return Some(last);
        }
        // Dependencies point to higher indices, so ancestors leave the set in descending order.
        let mut ancestors = std::collections::BTreeSet::from([step]);
        let mut allowance = ANCESTOR_SEARCH_LIMIT + 2 * readers.len();
        for &reader in readers.iter().rev() {
            loop {
                let Some(latest) = ancestors.pop_last().filter(|&latest| latest >= reader) else {
                    return Some(reader);
                };
                for earlier in self.predecessors(latest).take(allowance) {
                    ancestors.insert(earlier);
                    allowance -= 1;
                }
                if latest == reader {
                    break;
                }
            }
        }
        None
    }
}
