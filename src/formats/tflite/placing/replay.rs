//! A run in thought, which checks tensors that share bytes without knowing how they were chosen.
//!
//! Every write stamps its bytes with the time. A tensor is intact while none of its bytes has a
//! stamp later than the time at which it was made, and only intact bytes may be read.

use crate::formats::tflite::file::graph::Operator;
use crate::formats::tflite::host::kernels::{self, Copies, Inside};
use crate::formats::tflite::host::{Host, Layout, Owner};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

struct Replay<'r> {
    host: &'r Host<'r>,
    /// Of the tensors in the planned section.
    spans: Vec<Option<Range<u64>>>,
    scratch: Vec<Vec<Range<u64>>>,
    made: Vec<u64>,
    /// The time of the last write, from each offset up to the next.
    stamps: BTreeMap<u64, u64>,
    time: u64,
}

pub fn is_sound(host: &Host<'_>, layout: &Layout, keep_inputs: bool) -> bool {
    let graph = &host.graph;
    let mut replay = Replay {
        host,
        spans: vec![None; graph.tensors.len()],
        scratch: vec![Vec::new(); graph.operators.len()],
        made: vec![0; graph.tensors.len()],
        stamps: BTreeMap::from([(0, 0)]),
        time: 0,
    };
    for (request, &offset) in host.requests.iter().zip(&layout.offsets) {
        match (request.owner, offset) {
            (_, None) => {}
            (Owner::Tensor(tensor), Some(start)) => {
                replay.spans[tensor] = Some(start..start + graph.tensors[tensor].bytes());
            }
            (Owner::Scratch { operator }, Some(start)) => {
                replay.scratch[operator].push(start..start + request.bytes);
            }
        }
    }
    let mut kept = graph.main().inputs.iter().filter(|_| keep_inputs);
    replay.subgraph(0) && kept.all(|input| replay.is_intact(input))
}

impl Replay<'_> {
    fn latest(&self, bytes: Range<u64>) -> u64 {
        let first = self.stamps.range(..=bytes.start).next_back();
        let stamps = first.into_iter().chain(self.stamps.range(bytes.clone()));
        stamps
            .map(|(_, &time)| time)
            .max()
            .filter(|_| !bytes.is_empty())
            .unwrap_or(0)
    }

    fn write(&mut self, bytes: Range<u64>) -> u64 {
        self.time += 1;
        let after = self.latest(bytes.end..bytes.end + 1);
        while let Some((&start, _)) = self.stamps.range(bytes.clone()).next() {
            self.stamps.remove(&start);
        }
        self.stamps
            .extend([(bytes.start, self.time), (bytes.end, after)]);
        self.time
    }

    fn make(&mut self, tensor: usize) {
        self.made[tensor] = self.write(self.spans[tensor].clone().unwrap_or_default());
    }

    fn is_intact(&self, tensor: usize) -> bool {
        self.latest(self.spans[tensor].clone().unwrap_or_default()) <= self.made[tensor]
    }

    fn subgraph(&mut self, index: usize) -> bool {
        let subgraph = &self.host.graph.subgraphs[index];
        subgraph.inputs.iter().for_each(|input| self.make(input));
        subgraph
            .operators
            .clone()
            .all(|operator| self.operator(operator))
            && subgraph.outputs.iter().all(|output| self.is_intact(output))
    }

    fn operator(&mut self, index: usize) -> bool {
        let graph = &self.host.graph;
        let operator = &graph.operators[index];
        let scratch = self.scratch[index].clone().into_iter();
        let scratch = Vec::from_iter(scratch.map(|bytes| (self.write(bytes.clone()), bytes)));
        let is_sound = match kernels::copies(graph, operator) {
            Some(Copies::Out(runs)) => self.copy(&runs, false),
            Some(Copies::In(runs)) => self.copy(&runs, true),
            None => self.compute(operator),
        };
        is_sound
            && scratch
                .into_iter()
                .all(|(time, bytes)| self.latest(bytes) <= time)
    }

    /// A kernel may write before it reads, unless it works element by element at the same place.
    fn compute(&mut self, operator: &Operator<'_>) -> bool {
        let target = operator
            .outputs
            .get(0)
            .and_then(|output| self.spans[output].clone());
        let inputs = kernels::overwritable(&self.host.graph, operator);
        let overwritten = BTreeSet::from_iter(inputs.filter(|&input| self.spans[input] == target));
        let was_intact = overwritten.iter().all(|&input| self.is_intact(input));
        operator.outputs.iter().for_each(|output| self.make(output));
        was_intact
            && operator.calls.iter().all(|&called| self.subgraph(called))
            && (operator.operands())
                .all(|tensor| overwritten.contains(&tensor) || self.is_intact(tensor))
    }

    fn copy(&mut self, runs: &[Inside], into_whole: bool) -> bool {
        let mut reads = Vec::new();
        for &Inside {
            part,
            whole,
            offset,
        } in runs
        {
            let bytes = self.host.graph.tensors[part].bytes();
            let inside = (self.spans[whole].as_ref())
                .map(|span| span.start + offset..span.start + offset + bytes);
            let mut ends = [(whole, inside), (part, self.spans[part].clone())];
            if into_whole {
                ends.reverse();
            }
            let [(source, from), (target, to)] = ends;
            if from != to {
                self.write(to.unwrap_or_default());
            }
            self.made[target] = self.time;
            reads.push((source, from.unwrap_or_default()));
        }
        reads
            .into_iter()
            .all(|(source, bytes)| self.latest(bytes) <= self.made[source])
    }
}
