//! When each tensor is live, counted as TFLite Micro counts it.
//!
//! The inputs exist at step 0, and each operator takes the next step. A subgraph runs inline: one
//! step to receive its inputs, then its operators, while the caller's operands all stay live. What
//! runs more than once is live from its first run through its last.

use crate::formats::FormatError;
use crate::formats::tflite::file::graph::{Graph, Operands, Role};
use std::ops::Range;

/// Where the host starts the life of a tensor that nothing writes.
pub const BEFORE_START: i64 = -1;
const MAX_DEPTH: usize = 64;
/// The most operators and operands, counted at every call of their subgraph.
const MAX_VISITS: usize = 1 << 22;

/// Half-open spans of steps, or `None` for what the first subgraph never reaches.
pub struct Lifetimes {
    pub tensors: Vec<Option<Range<i64>>>,
    pub operators: Vec<Option<Range<i64>>>,
    /// The step after the last.
    pub end: i64,
    /// The first activation that an operator reads before anything has written it.
    pub read_unwritten: Option<usize>,
}

impl Lifetimes {
    pub fn of(graph: &Graph<'_>) -> Result<Self, FormatError> {
        let mut walk = Walk {
            graph,
            found: Self {
                tensors: vec![None; graph.tensors.len()],
                operators: vec![None; graph.operators.len()],
                end: 0,
                read_unwritten: None,
            },
            step: 0,
            visits: 0,
            callers: Vec::new(),
        };
        walk.run(0)?;
        walk.found.end = walk.step + 1;
        Ok(walk.found)
    }
}

struct Walk<'g> {
    graph: &'g Graph<'g>,
    found: Lifetimes,
    step: i64,
    visits: usize,
    callers: Vec<usize>,
}

impl Walk<'_> {
    fn run(&mut self, index: usize) -> Result<(), FormatError> {
        if self.callers.contains(&index) {
            return Err(FormatError::unsupported(format_args!(
                "subgraph {index} runs itself, so its tensors have no fixed place"
            )));
        }
        if self.callers.len() > MAX_DEPTH {
            return Err(FormatError::over_limit(MAX_DEPTH, "nested subgraphs"));
        }
        self.callers.push(index);
        let graph = self.graph;
        let subgraph = &graph.subgraphs[index];
        self.touch(subgraph.inputs, self.step)?;
        for number in subgraph.operators.clone() {
            let operator = &graph.operators[number];
            self.step += 1;
            let start = self.step;
            for &called in &operator.calls {
                self.step += 1;
                self.run(called)?;
            }
            let is_unwritten = |&input: &usize| {
                let tensor = &graph.tensors[input];
                tensor.role == Role::Activation
                    && tensor.bytes() > 0
                    && self.found.tensors[input].is_none()
            };
            let unwritten = operator.inputs.iter().find(is_unwritten);
            self.found.read_unwritten = self.found.read_unwritten.or(unwritten);
            self.touch(operator.inputs, BEFORE_START)?;
            self.touch(operator.outputs, start)?;
            extend(&mut self.found.operators[number], start, self.step);
        }
        self.touch(subgraph.outputs, self.step)?;
        self.callers.pop();
        Ok(())
    }

    /// Keeps the tensors live through the current step; new ones are live from `first`.
    fn touch(&mut self, tensors: Operands<'_>, first: i64) -> Result<(), FormatError> {
        self.visits += 1 + tensors.len();
        if self.visits > MAX_VISITS {
            let what = "operands, counting each call of a subgraph";
            return Err(FormatError::over_limit(MAX_VISITS, what));
        }
        for tensor in tensors.iter() {
            extend(&mut self.found.tensors[tensor], first, self.step);
        }
        Ok(())
    }
}

fn extend(span: &mut Option<Range<i64>>, first: i64, last: i64) {
    let span = span.get_or_insert(first..first);
    if span.start == BEFORE_START {
        span.start = first;
    }
    span.end = last + 1;
}
