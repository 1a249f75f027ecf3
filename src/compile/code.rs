//! A schedule made ready to run, with the place of each operand, and its sizes in one call.

use std::sync::Arc;

use super::ALIGNMENT;
use super::requests::Requests;
use crate::graph::{Constant, TensorType};
use crate::ir::{Condition, Op, OriginId, Type};
use crate::kernels::threads::Target;
use crate::select::{self, Setting, TypeId};

/// The memory that an operand lies in.
#[derive(Clone, Debug)]
pub(crate) enum Home {
    /// It is empty at every size.
    Nowhere,
    /// A root of the [`Requests`].
    Arena(usize),
    /// The caller's input or labels, or the present part of them.
    Input {
        index: usize,
        is_split: bool,
    },
    /// A weight, or with a `copy` above zero one of its moments.
    State {
        weight: usize,
        copy: usize,
    },
    Constant(Constant),
    Cache(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub(crate) home: Home,
    pub(crate) offset: usize,
    pub(crate) ty: TypeId,
}

/// The operands of one call of a kernel.
#[derive(Debug)]
pub(crate) struct Launch {
    /// The inputs, then the outputs and what is updated.
    operands: Box<[Operand]>,
    types: Box<[TypeId]>,
    inputs: usize,
}

impl Launch {
    pub(super) fn new(operands: Vec<Operand>, inputs: usize) -> Self {
        Self {
            types: operands.iter().map(|operand| operand.ty).collect(),
            operands: operands.into(),
            inputs,
        }
    }

    /// What it reads, and what it writes.
    pub(crate) fn operands(&self) -> (&[Operand], &[Operand]) {
        self.operands.split_at(self.inputs)
    }
}

/// A value that a task reads or writes, for reports.
#[derive(Debug)]
pub(crate) struct Mention {
    /// The model's name for it, if it has one.
    pub(crate) name: Option<Arc<str>>,
    /// A root of the [`Requests`].
    pub(crate) root: Option<usize>,
    pub(crate) ty: TypeId,
}

/// One entry of the schedule; its position is its order in the pool.
#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) op: Op,
    /// One, except for a concatenation, which has one for each part that is not yet in place.
    pub(crate) launches: Box<[Launch]>,
    pub(crate) guard: Option<Operand>,
    /// A root of the [`Requests`].
    pub(crate) scratch: Option<usize>,
    pub(crate) in_place: Option<usize>,
    /// Whether it may have to read a weight from the model's file.
    pub(super) fetches: bool,
    pub(crate) origin: OriginId,
    pub(crate) last_only: bool,
    pub(crate) recomputed: bool,
    /// Its inputs and its outputs, even those that no launch touches.
    pub(crate) mentions: [Box<[Mention]>; 2],
}

#[derive(Debug)]
pub(crate) struct Code {
    pub(crate) tasks: Vec<Task>,
    pub(crate) requests: Requests,
    pub(super) types: Vec<Type>,
    /// By type, the bytes that it has room for.
    pub(super) most: Vec<usize>,
    pub(super) conditions: Vec<Condition>,
    pub(super) target: Target,
    /// The symbols at which it was planned.
    pub(super) largest: Vec<i64>,
}

impl Code {
    /// A type at the sizes for which the arena was planned.
    pub(crate) fn largest_type(&self, id: TypeId) -> Option<TensorType> {
        self.types[id.0].at(&self.largest).ok()
    }
}

/// Everything in a [`Code`] that depends on the sizes. New ones take no allocation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sizing {
    /// The value of each symbol. The last counts the samples in the present part of the batch.
    pub(crate) symbols: Vec<i64>,
    fits: bool,
    types: Vec<TensorType>,
    /// The bytes of each root.
    pub(crate) roots: Vec<u64>,
    /// The threads and the bytes of scratch of each task.
    pub(crate) means: Vec<(Target, usize)>,
}

impl Sizing {
    pub(crate) fn ty(&self, id: TypeId) -> &TensorType {
        &self.types[id.0]
    }

    pub(crate) fn setting<'a>(
        &'a self,
        launch: &'a Launch,
        target: Target,
        fetches: bool,
    ) -> Setting<'a> {
        let (inputs, outputs) = launch.types.split_at(launch.inputs);
        Setting {
            types: &self.types,
            inputs,
            outputs,
            symbols: &self.symbols,
            target,
            fetches,
        }
    }

    /// Takes these lengths, and tells whether the code is right for them and has room.
    pub(crate) fn fit(&mut self, code: &Code, lengths: &[i64], samples: i64) -> bool {
        if self.symbols.split_last() != Some((&samples, lengths)) {
            self.symbols.clear();
            self.symbols.extend(lengths.iter().chain([&samples]));
            self.fits = code
                .conditions
                .iter()
                .all(|condition| condition.holds(&self.symbols))
                && self.measure(code).is_some();
        }
        self.fits
    }

    /// Whether conditions hold if a part has so many samples.
    pub(super) fn allows(&mut self, conditions: &[Condition], samples: i64) -> bool {
        let last = self.symbols.len() - 1;
        let present = std::mem::replace(&mut self.symbols[last], samples);
        let holds = conditions
            .iter()
            .all(|condition| condition.holds(&self.symbols));
        self.symbols[last] = present;
        holds
    }

    fn measure(&mut self, code: &Code) -> Option<()> {
        for (index, ty) in code.types.iter().enumerate() {
            match self.types.get_mut(index) {
                Some(own) => own
                    .set(
                        ty.element,
                        ty.dims.iter().map(|dim| dim.length(&self.symbols)),
                    )
                    .ok()?,
                None => self.types.push(ty.at(&self.symbols).ok()?),
            }
            (self.types[index].bytes() <= code.most[index]).then_some(())?;
        }
        self.roots.clear();
        self.roots.extend(code.requests.roots.iter().map(|root| {
            match root.follows_sizes() {
                true => root
                    .tenants
                    .iter()
                    .map(|&(offset, ty)| (offset + self.types[ty.0].bytes()) as u64)
                    .max()
                    .unwrap_or(0)
                    .next_multiple_of(ALIGNMENT),
                false => root.bytes,
            }
        }));
        self.means.clear();
        for task in &code.tasks {
            let (target, bytes) = self.means_of(code, task)?;
            self.means.push((target, bytes));
            if let Some(root) = task.scratch {
                self.roots[root] = (bytes as u64).next_multiple_of(ALIGNMENT);
            }
        }
        Some(())
    }

    /// Results do not depend on the threads, so a task that needs more scratch than was sampled
    /// runs on fewer.
    fn means_of(&self, code: &Code, task: &Task) -> Option<(Target, usize)> {
        let room = task
            .scratch
            .map_or(0, |root| code.requests.roots[root].bytes);
        let mut targets = (1..=code.target.threads).rev().map(|threads| Target {
            threads,
            ..code.target
        });
        targets.find_map(|target| {
            let need = |launch| {
                select::scratch_bytes(&task.op, &self.setting(launch, target, task.fetches))
            };
            let bytes = task.launches.first().map_or(Ok(0), need).ok()?;
            (bytes as u64 <= room).then_some((target, bytes))
        })
    }
}
