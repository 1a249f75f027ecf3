//! From tensors to the buffers of a problem.

use super::graph::Graph;
use super::kernels::{self, ALIGNMENT};
use super::lifetimes::Lifetimes;
use crate::formats::{FormatError, NamedProblem};
use crate::planners::{Buffer, Problem};
use std::ops::Range;

/// The host counts bytes in an `int`.
pub(super) const MAX_BYTES: u64 = i32::MAX as u64;

struct Block {
    name: String,
    steps: Range<i64>,
    bytes: u64,
}

pub(super) struct Storage<'g> {
    graph: &'g Graph<'g>,
    lifetimes: Lifetimes,
    blocks: Vec<Block>,
    /// Each tensor's buffer in the problem, or `None` if it is left to the host.
    pub buffer_of: Vec<Option<usize>>,
}

impl<'g> Storage<'g> {
    /// Gives a buffer to each arena tensor that is `wanted`. An output that may overwrite an input
    /// takes its buffer if `shares(input, output)` agrees.
    pub fn new(
        graph: &'g Graph<'g>,
        wanted: impl Fn(usize) -> bool,
        shares: impl Fn(usize, usize) -> bool,
    ) -> Result<Self, FormatError> {
        let lifetimes = Lifetimes::of(graph)?;
        let donors = donors(graph, &lifetimes, shares);
        let mut placed = Vec::new();
        for (index, tensor) in graph.tensors.iter().enumerate() {
            if let (Some(steps), Some(bytes @ 1..)) = (&lifetimes.tensors[index], tensor.bytes())
                && !tensor.outside_arena
                && wanted(index)
            {
                placed.push((index, steps.clone(), bytes));
            }
        }
        // A donor starts before its output, so it has its buffer by then.
        placed.sort_by_key(|(_, steps, _)| steps.start);
        let mut storage = Self {
            graph,
            lifetimes,
            blocks: Vec::new(),
            buffer_of: vec![None; graph.tensors.len()],
        };
        for (index, steps, bytes) in placed {
            let buffer = match donors[index].and_then(|donor| storage.buffer_of[donor]) {
                Some(buffer) => {
                    storage.blocks[buffer].steps.end = steps.end;
                    buffer
                }
                None => {
                    let name = match graph.tensors[index].name {
                        [] => format!("tensor {index}"),
                        name => String::from_utf8_lossy(name).into_owned(),
                    };
                    storage.add(Block { name, steps, bytes })?
                }
            };
            storage.buffer_of[index] = Some(buffer);
        }
        Ok(storage)
    }

    fn add(&mut self, block: Block) -> Result<usize, FormatError> {
        if block.bytes > MAX_BYTES {
            return Err(FormatError::over_limit(MAX_BYTES, "bytes").about(&block.name));
        }
        self.blocks.push(block);
        Ok(self.blocks.len() - 1)
    }

    pub fn reserve_scratch(&mut self) -> Result<(), FormatError> {
        for (index, operator) in self.graph.operators.iter().enumerate() {
            if let Some(steps) = self.lifetimes.operators[index].clone()
                && let Some(bytes @ 1..) = kernels::scratch_bytes(self.graph, operator)
            {
                let name = format!("scratch of operator {index}");
                self.add(Block { name, steps, bytes })?;
            }
        }
        Ok(())
    }

    /// How many tensors are in the arena but have no buffer: unused, or of unknown size.
    pub fn left_to_host(&self) -> usize {
        let tensors = self.graph.tensors.iter().zip(&self.buffer_of);
        tensors
            .filter(|(tensor, buffer)| {
                buffer.is_none() && !tensor.outside_arena && tensor.elements > 0
            })
            .count()
    }

    pub fn problem(&self) -> Result<NamedProblem, FormatError> {
        let buffers = self.blocks.iter().map(|Block { steps, bytes, .. }| {
            Buffer::new(steps.start, steps.end, bytes.next_multiple_of(ALIGNMENT))
                .with_alignment(ALIGNMENT)
        });
        let problem = Problem::new(buffers).map_err(FormatError::malformed)?;
        NamedProblem::new(problem, self.blocks.iter().map(|block| &block.name))
    }
}

/// For each tensor, the input whose bytes it takes over.
fn donors(
    graph: &Graph<'_>,
    lifetimes: &Lifetimes,
    shares: impl Fn(usize, usize) -> bool,
) -> Vec<Option<usize>> {
    // A subgraph's outputs are read after its last step.
    let mut kept = Vec::from_iter(graph.tensors.iter().map(|tensor| tensor.outside_arena));
    for output in graph.subgraphs.iter().flat_map(|sub| sub.outputs.iter()) {
        kept[output] = true;
    }
    let mut donors = vec![None; graph.tensors.len()];
    for (operator, steps) in graph.operators.iter().zip(&lifetimes.operators) {
        let (Some(steps), Some(output)) = (steps, operator.outputs.get(0)) else {
            continue;
        };
        let life = |tensor: usize| lifetimes.tensors[tensor].clone().unwrap_or_default();
        // An operator that runs at several steps has operands that overlap between them.
        if steps.end - steps.start == 1 && life(output).start == steps.start {
            donors[output] = kernels::overwritable(graph, operator, output).find(|&input| {
                let dies_here = life(input).start < steps.start && life(input).end == steps.end;
                dies_here && !kept[input] && shares(input, output)
            });
        }
    }
    donors
}
