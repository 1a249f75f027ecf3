//! Which tensors lie in the bytes of others.
//!
//! A slice lies inside its source, a part inside its concatenation, and an element-wise result
//! over its input. Copies leave every byte's value as it is, so they are always safe. Only the
//! element-wise results change bytes, and they may do so once nothing will read the old values.

use crate::formats::tflite::file::graph::{Operator, Role};
use crate::formats::tflite::host::kernels::{self, Copies, Inside};
use crate::formats::tflite::host::{ALIGNMENT, Host};
use smallvec::SmallVec;
use std::ops::Range;

/// With more pending uses than this, a tensor is not overwritten. That keeps the work linear.
const MAX_PENDING: usize = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    Nothing,
    /// Tensors of equal size, which leaves every buffer a solid block.
    Wholes,
    /// Also runs of bytes, each live only until it has been read.
    Parts,
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub sharing: Sharing,
    pub keep_inputs: bool,
}

/// Some bytes of a tensor are needed from its start up to the step `until`.
#[derive(Clone)]
pub struct Use {
    pub bytes: Range<u64>,
    pub until: i64,
}

/// A tensor lies at `offset` in `root`, which lies in no other.
#[derive(Clone, Copy)]
pub struct Home {
    pub root: usize,
    pub offset: u64,
}

/// What may be joined.
pub enum Choice<'c> {
    /// Whatever is likely to help, among the tensors that are marked.
    Among(&'c [bool]),
    /// What these offsets put together.
    AsAt(&'c [Option<u64>]),
}

pub struct Shared {
    pub homes: Vec<Home>,
    pub uses: Vec<SmallVec<[Use; 2]>>,
}

struct Joiner<'j> {
    host: &'j Host<'j>,
    rules: Rules,
    choice: Choice<'j>,
    /// Until the end, a home's root may have moved into another.
    shared: Shared,
    /// For each root, the uses of all that lies in it.
    pending: Vec<SmallVec<[Use; 2]>>,
    may_share: Vec<bool>,
    /// Whether it could be made inside a concatenation.
    is_part: Vec<bool>,
}

pub fn share(host: &Host<'_>, rules: Rules, choice: Choice<'_>) -> Shared {
    let count = host.graph.tensors.len();
    let homes = Vec::from_iter((0..count).map(|root| Home { root, offset: 0 }));
    let shared = Shared {
        homes,
        uses: uses(host, rules),
    };
    if rules.sharing == Sharing::Nothing {
        return shared;
    }
    let mut joiner = Joiner {
        host,
        rules,
        choice,
        pending: shared.uses.clone(),
        shared,
        may_share: may_share(host),
        is_part: vec![false; count],
    };
    joiner.mark_parts();
    for (operator, step) in run_once(host) {
        joiner.join(operator, step);
    }
    (0..count).for_each(|tensor| _ = joiner.home(tensor));
    joiner.shared
}

/// An operator that runs at several steps has operands that overlap between them.
fn run_once<'h>(host: &'h Host<'h>) -> impl Iterator<Item = (&'h Operator<'h>, i64)> {
    let operators = host.graph.operators.iter().zip(&host.lifetimes.operators);
    operators.filter_map(|(operator, steps)| {
        let steps = steps
            .as_ref()
            .filter(|steps| steps.end - steps.start == 1)?;
        Some((operator, steps.start))
    })
}

fn uses(host: &Host<'_>, rules: Rules) -> Vec<SmallVec<[Use; 2]>> {
    let graph = &host.graph;
    let mut uses = vec![SmallVec::<[Use; 2]>::new(); graph.tensors.len()];
    let whole = |tensor: usize, until| Use {
        bytes: 0..graph.tensors[tensor].bytes(),
        until,
    };
    for subgraph in &graph.subgraphs {
        for input in subgraph.inputs.iter() {
            let start = host.lifetimes.tensors[input]
                .as_ref()
                .map_or(0, |life| life.start);
            uses[input].push(whole(input, start + 1));
        }
    }
    for (operator, steps) in graph.operators.iter().zip(&host.lifetimes.operators) {
        let Some(steps) = steps else { continue };
        let reads_parts = rules.sharing == Sharing::Parts && steps.end - steps.start == 1;
        let slice = match reads_parts
            .then(|| kernels::copies(graph, operator))
            .flatten()
        {
            Some(Copies::Out(runs)) if runs.len() == 1 => Some(runs[0]),
            _ => None,
        };
        for tensor in operator.operands() {
            let mut used = whole(tensor, steps.end);
            if let Some(Inside { part, offset, .. }) = slice.filter(|slice| slice.whole == tensor) {
                used.bytes = offset..offset.saturating_add(graph.tensors[part].bytes());
            }
            uses[tensor].push(used);
        }
    }
    // These are read after the last step of their subgraph.
    let outputs = graph.subgraphs.iter().flat_map(|sub| sub.outputs.iter());
    for tensor in outputs.chain(graph.main().inputs.iter().filter(|_| rules.keep_inputs)) {
        uses[tensor].push(whole(tensor, i64::MAX));
    }
    uses
}

/// Activations that are written once, and that no unknown kernel touches.
fn may_share(host: &Host<'_>) -> Vec<bool> {
    let graph = &host.graph;
    let mut writes = vec![0_u8; graph.tensors.len()];
    let inputs = graph.subgraphs.iter().flat_map(|sub| sub.inputs.iter());
    for tensor in inputs.chain(graph.operators.iter().flat_map(|op| op.outputs.iter())) {
        writes[tensor] = writes[tensor].saturating_add(1);
    }
    let unknown = graph
        .operators
        .iter()
        .zip(&host.needs)
        .filter(|(_, needs)| needs.is_none());
    for tensor in unknown.flat_map(|(operator, _)| operator.operands()) {
        writes[tensor] = u8::MAX;
    }
    let is_regular = host.lifetimes.read_unwritten.is_none();
    let tensors = graph.tensors.iter().zip(writes);
    tensors
        .map(|(tensor, writes)| {
            is_regular && writes == 1 && tensor.role == Role::Activation && tensor.bytes() > 0
        })
        .collect()
}

impl Joiner<'_> {
    fn bytes(&self, tensor: usize) -> u64 {
        self.host.graph.tensors[tensor].bytes()
    }

    fn home(&mut self, tensor: usize) -> Home {
        let homes = &mut self.shared.homes;
        let mut home = homes[tensor];
        while homes[home.root].root != home.root {
            let outer = homes[home.root];
            home = Home {
                root: outer.root,
                offset: home.offset + outer.offset,
            };
        }
        // Those on the way get the answer too, so that no chain is followed twice.
        let (mut inner, mut offset) = (tensor, home.offset);
        while inner != home.root {
            let next = std::mem::replace(&mut homes[inner], Home { offset, ..home });
            (inner, offset) = (next.root, offset - next.offset);
        }
        home
    }

    fn allows(
        &self,
        Inside {
            part,
            whole,
            offset,
        }: Inside,
    ) -> bool {
        let is_chosen = match self.choice {
            Choice::Among(marked) => {
                marked[part] && marked[whole] && offset.is_multiple_of(ALIGNMENT)
            }
            Choice::AsAt(offsets) => {
                offsets[whole].is_some_and(|start| offsets[part] == start.checked_add(offset))
            }
        };
        is_chosen
            && self.may_share[part]
            && self.may_share[whole]
            && (self.rules.sharing == Sharing::Parts || self.bytes(part) == self.bytes(whole))
    }

    fn mark_parts(&mut self) {
        let graph = &self.host.graph;
        if matches!(self.choice, Choice::AsAt(_)) {
            return;
        }
        for (operator, _) in run_once(self.host) {
            if let Some(Copies::In(runs)) = kernels::copies(graph, operator) {
                for run in runs {
                    self.is_part[run.part] |= self.allows(run);
                }
            }
        }
    }

    /// Whether `tensor` has all of its buffer, which can therefore go wherever it should.
    fn fills_root(&mut self, tensor: usize) -> bool {
        let root = self.home(tensor).root;
        self.bytes(root) == self.bytes(tensor)
    }

    /// Puts a new tensor into an existing one. A part of a concatenation is better off there, if
    /// it cannot have both places: its source can then be freed.
    fn put_result(&mut self, run: Inside) -> bool {
        let home = self.home(run.whole);
        if !self.allows(run)
            || (self.is_part[run.part] && self.bytes(home.root) > self.bytes(run.part))
        {
            return false;
        }
        self.move_root(
            run.part,
            Home {
                offset: home.offset + run.offset,
                ..home
            },
        );
        true
    }

    fn move_root(&mut self, root: usize, home: Home) {
        self.shared.homes[root] = home;
        let moved = std::mem::take(&mut self.pending[root]).into_iter();
        self.pending[home.root].extend(moved.map(|Use { bytes, until }| Use {
            bytes: home.offset + bytes.start..home.offset + bytes.end,
            until,
        }));
    }

    fn join(&mut self, operator: &Operator<'_>, step: i64) {
        let graph = &self.host.graph;
        match kernels::copies(graph, operator) {
            Some(Copies::Out(runs)) => runs.into_iter().for_each(|run| _ = self.put_result(run)),
            Some(Copies::In(runs)) => {
                for run in runs {
                    let root = self.home(run.part).root;
                    // A kept input must stay a buffer of its own, to be put out of the host's way.
                    let is_kept = self.rules.keep_inputs
                        && self.host.lifetimes.tensors[root]
                            .as_ref()
                            .is_some_and(|life| life.start == 0);
                    if self.allows(run)
                        && self.fills_root(run.part)
                        && root != run.whole
                        && !is_kept
                    {
                        self.pending[root].retain(|used| used.until > step);
                        self.move_root(
                            root,
                            Home {
                                root: run.whole,
                                offset: run.offset,
                            },
                        );
                    }
                }
            }
            None => {
                let Some(part) = operator.outputs.get(0) else {
                    return;
                };
                let mut inputs =
                    SmallVec::<[usize; 2]>::from_iter(kernels::overwritable(graph, operator));
                inputs.sort_by_key(|&input| !self.fills_root(input));
                for whole in inputs {
                    if self.is_last_use(whole, step)
                        && self.put_result(Inside {
                            part,
                            whole,
                            offset: 0,
                        })
                    {
                        return;
                    }
                }
            }
        }
    }

    /// Whether nothing needs the bytes of `tensor` after `step`, nor at it in another position.
    fn is_last_use(&mut self, tensor: usize, step: i64) -> bool {
        let Home { root, offset } = self.home(tensor);
        let bytes = offset..offset.saturating_add(self.bytes(tensor));
        let pending = &mut self.pending[root];
        if pending.len() > MAX_PENDING {
            return false;
        }
        pending.retain(|used| used.until > step);
        let mut meeting = (pending.iter())
            .filter(|used| used.bytes.start < bytes.end && bytes.start < used.bytes.end);
        meeting.all(|used| used.until == step + 1 && used.bytes == bytes)
    }
}
