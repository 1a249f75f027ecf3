//! From the host's requests to the buffers of a problem.

use super::sharing::{Choice, Home, Rules, Shared, share};
use super::{Offsets, origins};
use crate::formats::tflite::host::{ALIGNMENT, BEFORE_START, ETHOS, Host, Layout, Owner, aligned};
use crate::formats::{FormatError, NamedProblem};
use crate::planners::{Buffer, Gap, Plan, Problem};
use std::collections::BTreeMap;
use std::ops::Range;

/// Bytes of a block that are in use over some steps.
#[derive(Clone)]
struct Patch {
    steps: Range<i64>,
    bytes: Range<u64>,
}

/// Tensors at fixed distances from each other, or scratch.
struct Block {
    owner: Owner,
    bytes: u64,
    patches: Vec<Patch>,
}

pub struct Storage<'h> {
    host: &'h Host<'h>,
    blocks: Vec<Block>,
    /// For each tensor that the plan will place, its block and its offset in that.
    homes: Vec<Option<(usize, u64)>>,
    /// For each tensor, whoever places it, its block.
    tenancy: Vec<Option<usize>>,
    keep_inputs: bool,
}

impl<'h> Storage<'h> {
    /// What is to be placed. What the host will place itself gets a buffer too, to leave a gap for
    /// it, unless it is `absent`. It takes the lowest gap, so an operator's scratch is one buffer:
    /// then its parts fit wherever the first of them goes.
    pub fn to_plan(host: &'h Host<'h>, rules: Rules, absent: impl Fn(usize) -> bool) -> Self {
        let ours = ours_to_place(host);
        let shared = share(host, rules, Choice::Among(&ours));
        let mut storage = Self::of_tensors(host, rules, &shared, |request| {
            match host.requests[request].owner {
                Owner::Tensor(tensor) => {
                    !absent(tensor) && !host.is_variable(Owner::Tensor(tensor))
                }
                Owner::Scratch { .. } => false,
            }
        });
        for (home, _) in storage.homes.iter_mut().zip(ours).filter(|(_, ours)| !ours) {
            *home = None;
        }
        for (operator, steps) in host.lifetimes.operators.iter().enumerate() {
            if let (Some(steps), bytes @ 1..) = (steps, host.scratch_bytes(operator)) {
                storage.add_solid(Owner::Scratch { operator }, steps.clone(), bytes);
            }
        }
        storage
    }

    /// What a layout holds, and where.
    pub fn as_laid_out(host: &'h Host<'h>, layout: &Layout, rules: Rules) -> (Self, Plan) {
        let placed = || {
            let requests = host.requests.iter().zip(&layout.offsets);
            requests.filter_map(|(request, &offset)| Some((request, offset?)))
        };
        let mut offsets = vec![None; host.graph.tensors.len()];
        for (request, offset) in placed() {
            if let Owner::Tensor(tensor) = request.owner {
                offsets[tensor] = Some(offset);
            }
        }
        let shared = share(host, rules, Choice::AsAt(&offsets));
        let mut storage = Self::of_tensors(host, rules, &shared, |request| {
            layout.offsets[request].is_some()
        });
        let mut starts = vec![0; storage.blocks.len()];
        for ((block, inside), offset) in
            (storage.homes.iter().zip(offsets)).filter_map(|(home, offset)| home.zip(offset))
        {
            starts[block] = offset - inside;
        }
        for (request, offset) in placed() {
            if matches!(request.owner, Owner::Scratch { .. }) && request.bytes > 0 {
                storage.add_solid(request.owner, request.steps.clone(), request.bytes);
                starts.push(offset);
            }
        }
        (storage, Plan::new(starts))
    }

    /// Blocks for the tensors among the requests that are `wanted`, in the order of their starts.
    fn of_tensors(
        host: &'h Host<'h>,
        rules: Rules,
        shared: &Shared,
        wanted: impl Fn(usize) -> bool,
    ) -> Self {
        let lives = lives(host, rules.keep_inputs);
        let requests = host
            .requests
            .iter()
            .enumerate()
            .filter(|&(index, _)| wanted(index));
        let mut tensors = Vec::from_iter(requests.filter_map(|(_, request)| match request.owner {
            Owner::Tensor(tensor) => Some(tensor),
            Owner::Scratch { .. } => None,
        }));
        tensors.sort_by_key(|&tensor| lives[tensor].start);
        let count = host.graph.tensors.len();
        let (mut blocks, mut homes, mut block_of) =
            (Vec::new(), vec![None; count], vec![None; count]);
        for tensor in tensors {
            let Home { root, offset } = shared.homes[tensor];
            let block = *block_of[root].get_or_insert_with(|| {
                let bytes = aligned(host.graph.tensors[root].bytes());
                blocks.push(Block {
                    owner: Owner::Tensor(root),
                    bytes,
                    patches: Vec::new(),
                });
                blocks.len() - 1
            });
            homes[tensor] = Some((block, offset));
            let (life, whole) = (&lives[tensor], 0..host.graph.tensors[tensor].bytes());
            let mut patch = |until: i64, bytes: &Range<u64>| {
                blocks[block].patches.push(Patch {
                    steps: life.start..until.min(life.end),
                    bytes: (offset + bytes.start) / ALIGNMENT * ALIGNMENT
                        ..aligned(offset + bytes.end),
                });
            };
            let uses = &shared.uses[tensor];
            if life.start < 0 || uses.iter().all(|used| used.bytes == whole) {
                patch(life.end, &whole);
            } else {
                uses.iter().for_each(|used| patch(used.until, &used.bytes));
            }
        }
        Self {
            host,
            blocks,
            tenancy: homes
                .iter()
                .map(|home| home.map(|(block, _)| block))
                .collect(),
            homes,
            keep_inputs: rules.keep_inputs,
        }
    }

    fn add_solid(&mut self, owner: Owner, steps: Range<i64>, bytes: u64) {
        let patches = vec![Patch {
            steps,
            bytes: 0..bytes,
        }];
        self.blocks.push(Block {
            owner,
            bytes,
            patches,
        });
    }

    pub fn problem(&self) -> Result<Problem, FormatError> {
        Problem::new(self.blocks.iter().map(Block::buffer)).map_err(FormatError::malformed)
    }

    pub fn named(&self) -> Result<NamedProblem, FormatError> {
        let owners = || self.blocks.iter().map(|block| block.owner);
        let mut named =
            NamedProblem::new(self.problem()?, owners().map(|owner| self.host.name(owner)))?;
        origins::add(&mut named, self.host, owners(), &self.tenancy)?;
        Ok(named)
    }

    /// The bytes in use at each step from the first.
    pub fn live_bytes(&self) -> Vec<u64> {
        let mut changes = vec![0_i64; self.host.lifetimes.end as usize + 2];
        for Patch { steps, bytes } in self.blocks.iter().flat_map(Block::outline) {
            changes[steps.start.max(0) as usize] += (bytes.end - bytes.start) as i64;
            changes[steps.end.max(0) as usize] -= (bytes.end - bytes.start) as i64;
        }
        let sums = changes.into_iter().scan(0, |live, change| {
            *live += change;
            Some(*live as u64)
        });
        sums.collect()
    }

    /// Each tensor's offset, given each block's.
    pub fn offsets(&self, starts: &[u64]) -> Offsets {
        let starts = self.with_kept_inputs_on_top(starts);
        let homes = self.homes.iter();
        homes
            .map(|home| home.map(|(block, offset)| starts[block] + offset))
            .collect()
    }

    /// The host takes an input for dead after its last reader, and would put scratch in its place
    /// if that were the lowest gap. A kept input meets every block, so those above it can move down.
    fn with_kept_inputs_on_top(&self, starts: &[u64]) -> Vec<u64> {
        let inputs = self
            .host
            .graph
            .main()
            .inputs
            .iter()
            .filter(|_| self.keep_inputs);
        let blocks = inputs.filter_map(|input| Some(self.homes[input]?.0));
        let kept = BTreeMap::from_iter(blocks.map(|block| (starts[block], block)));
        let (mut below, mut bytes) = (BTreeMap::new(), 0);
        for (&start, &block) in &kept {
            bytes += self.blocks[block].bytes;
            below.insert(start, bytes);
        }
        let lowered = starts.iter().map(|&start| {
            start.saturating_sub(
                below
                    .range(..start)
                    .next_back()
                    .map_or(0, |(_, &bytes)| bytes),
            )
        });
        let mut lowered = Vec::from_iter(lowered);
        let ends = starts
            .iter()
            .zip(&self.blocks)
            .map(|(start, block)| start + block.bytes);
        let mut top = ends.max().unwrap_or(0);
        for &block in kept.values().rev() {
            top -= self.blocks[block].bytes;
            lowered[block] = top;
        }
        lowered
    }
}

impl Block {
    /// For each span of its life, the smallest run of bytes that holds all that is in use.
    fn outline(&self) -> Vec<Patch> {
        if let [only] = &self.patches[..] {
            return vec![only.clone()];
        }
        let edges = self
            .patches
            .iter()
            .flat_map(|patch| [(patch.steps.start, 1, patch), (patch.steps.end, -1, patch)]);
        let mut edges = Vec::from_iter(edges);
        edges.sort_by_key(|&(step, _, _)| step);
        // How many patches in use have each position as a bound.
        let mut bounds = BTreeMap::<u64, i32>::new();
        let mut outline = Vec::<Patch>::new();
        for (&(step, change, patch), &(next, _, _)) in edges.iter().zip(&edges[1..]) {
            for bound in [patch.bytes.start, patch.bytes.end] {
                let count = bounds.entry(bound).or_default();
                *count += change;
                if *count == 0 {
                    bounds.remove(&bound);
                }
            }
            if next == step {
                continue;
            }
            let (low, high) = (bounds.keys().next(), bounds.keys().next_back());
            let bytes = *low.unwrap_or(&0)..*high.unwrap_or(&self.bytes);
            match outline.last_mut() {
                Some(last) if last.bytes == bytes => last.steps.end = next,
                _ => outline.push(Patch {
                    steps: step..next,
                    bytes,
                }),
            }
        }
        outline
    }

    fn buffer(&self) -> Buffer {
        let outline = self.outline();
        let step = |patch: Option<&Patch>| patch.map_or(0..0, |patch| patch.steps.clone());
        let solid = Buffer::new(
            step(outline.first()).start,
            step(outline.last()).end,
            self.bytes,
        );
        let partial = outline
            .into_iter()
            .filter(|patch| patch.bytes != (0..self.bytes));
        partial.fold(
            solid.with_alignment(ALIGNMENT),
            |buffer, Patch { steps, bytes }| {
                buffer.with_gap(Gap::new(steps.start, steps.end).with_window(bytes))
            },
        )
    }
}

/// The steps over which each tensor's bytes matter, where those are not the host's.
fn lives(host: &Host<'_>, keep_inputs: bool) -> Vec<Range<i64>> {
    let (graph, lifetimes) = (&host.graph, &host.lifetimes);
    // What nothing touches meets nothing, but the arena must still reach its end.
    let mut idle = (1..).map(|count| BEFORE_START - count..BEFORE_START - count + 1);
    let mut idle = || idle.next().unwrap_or_default();
    let lives = lifetimes.tensors.iter().enumerate().map(|(tensor, life)| {
        if host.is_variable(Owner::Tensor(tensor)) {
            return 0..lifetimes.end;
        }
        life.clone().unwrap_or_else(&mut idle)
    });
    let mut lives = Vec::from_iter(lives);
    for input in graph.main().inputs.iter().filter(|_| keep_inputs) {
        lives[input].end = lifetimes.end;
    }
    // An Ethos-U's third and fourth inputs stand for the whole arena, and its compiler lets the
    // outputs take the place of the inputs.
    for operator in graph.operators.iter().filter(|op| op.code.is_custom(ETHOS)) {
        for arena in (2..4).filter_map(|position| operator.inputs.get(position)) {
            if lives[arena].start == BEFORE_START {
                lives[arena] = idle();
            }
        }
        for output in operator.outputs.iter() {
            let Range { start, end } = lives[output];
            if (0..lifetimes.end).contains(&start) {
                lives[output] = start + 1..end.max(start + 2);
            }
        }
    }
    lives
}

/// The tensors that a plan should give an offset.
fn ours_to_place(host: &Host<'_>) -> Vec<bool> {
    let graph = &host.graph;
    let mut ours = vec![host.fragility().is_none(); graph.tensors.len()];
    // An unknown kernel may enlarge its outputs, or use tensors that it does not list.
    let unknown = graph
        .operators
        .iter()
        .zip(&host.needs)
        .filter(|(_, needs)| needs.is_none());
    let resizable = unknown.flat_map(|(operator, _)| operator.outputs.iter());
    let any_unknown = host.needs.iter().any(Option::is_none);
    let unused = (0..graph.tensors.len())
        .filter(|&tensor| any_unknown && host.lifetimes.tensors[tensor].is_none());
    let decoded = (0..)
        .zip(host.decoded())
        .filter_map(|(tensor, decoded)| decoded.then_some(tensor));
    let for_variables = host.variables().map(|(_, entry)| entry);
    for tensor in resizable.chain(unused).chain(decoded).chain(for_variables) {
        ours[tensor] = false;
    }
    ours
}
