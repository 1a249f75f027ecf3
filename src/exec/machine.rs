//! Running a program's tasks over an arena. Nothing here allocates once the arena exists.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::binding::Binding;
use super::error::Error;
use super::observer::{Narrator, Observer, Operation, Pass};
use super::operands::{Access, Pieces, Sources, misplaced, start_of};
use super::state::{Block, State};
use crate::arena::Memory;
use crate::compile::NodeFault;
use crate::compile::code::{Home, Launch, Sizing};
use crate::compile::program::{Part, Program};
use crate::compile::requests::sizes;
use crate::ir::{Fault, MAX_INPUTS, MAX_OUTPUTS};
use crate::kernels::stored::Stored;
use crate::pool::{self, Allocation, Order, Pool, TensorId};
use crate::select::{self, Data, Io, Round};

/// The caller's side of a run. Every binding that the program uses has been checked.
pub(super) struct Boundary<'r, 'a> {
    pub(super) inputs: &'r [Option<Binding<'a>>],
    pub(super) outputs: &'r mut [Option<Binding<'a>>],
    pub(super) losses: &'r mut [Option<f32>],
    pub(super) observer: &'r mut Option<Box<dyn Observer>>,
    pub(super) caches: &'r mut [Block],
    /// Off for a piece of a prompt that only extends the caches.
    pub(super) wants_outputs: bool,
}

/// One execution's arena, for one program.
pub(super) struct Machine {
    pub(super) program: Arc<Program>,
    pool: Pool<'static>,
    tensors: Vec<TensorId>,
    /// The symbols' values that the pool was last sized for, and room to state new sizes.
    sized_for: Vec<i64>,
    sizes: Vec<pool::Size>,
}

/// One pass over the tasks, for one part of the batch.
struct Sweep<'s, 'a> {
    program: &'s Program,
    sizing: &'s Sizing,
    part: Part,
    round: Round,
    access: &'s mut Access<'a>,
    caches: &'s mut [Block],
    inputs: &'s [Option<Binding<'s>>],
}

type Writes<T> = SmallVec<[T; MAX_OUTPUTS + 1]>;

impl Machine {
    /// Allocates the arena. The program's plan is verified again on the way.
    pub(super) fn new(program: Arc<Program>, poison: bool) -> Result<Self, Error> {
        let (mut pool, tensors) = program.code.requests.register(&[])?;
        pool.load_plan(&program.plan)?;
        pool.allocate_with(Allocation::new().poison(poison))?;
        Ok(Self {
            program,
            pool,
            tensors,
            sized_for: Vec::new(),
            sizes: Vec::new(),
        })
    }

    pub(super) fn exchange_arena(&mut self, arena: &mut Block) -> Result<(), Error> {
        self.pool.rewind();
        Ok(self.pool.exchange_arena(0, arena)?)
    }

    fn resize(&mut self, sizing: &Sizing) -> Result<(), Error> {
        self.pool.rewind();
        if self.program.code.requests.is_resizable && self.sized_for != sizing.symbols {
            self.sizes.clear();
            self.sizes.extend(sizes(&self.tensors, &sizing.roots));
            self.pool.resize(&self.sizes)?;
            self.sized_for.clone_from(&sizing.symbols);
        }
        Ok(())
    }

    /// The program takes these lengths, and `sizing` is its own.
    pub(super) fn run(
        &mut self,
        mut access: Access<'_>,
        sizing: &mut Sizing,
        lengths: &[i64],
        boundary: &mut Boundary<'_, '_>,
    ) -> Result<(), Error> {
        let program = &self.program.clone();
        for (number, mut part) in program.parts(lengths).enumerate() {
            sizing
                .fit(&program.code, lengths, part.samples)
                .then_some(())
                .ok_or_else(misplaced)?;
            self.resize(sizing)?;
            part.is_last &= boundary.wants_outputs;
            let State {
                step,
                learning_rate,
                ..
            } = *access.state();
            let round = Round {
                step,
                part: number,
                learning_rate,
            };
            let mut sweep = Sweep {
                program,
                sizing,
                part,
                round,
                access: &mut access,
                caches: boundary.caches,
                inputs: boundary.inputs,
            };
            let mut narrator = boundary
                .observer
                .as_deref_mut()
                .map(|observer| Narrator::new(observer, &program.origins.scopes));
            let swept = self.sweep(&mut sweep, narrator.as_mut());
            narrator.as_mut().map(Narrator::close);
            swept?;
            if let Some(window) = self.pool.window() {
                self.pool.begin(*window.end())?;
            }
            self.with_sources(&sweep, |sources| {
                for ((whole, operand), binding) in program
                    .outputs
                    .iter()
                    .zip(boundary.outputs.iter_mut())
                    .filter(|_| boundary.wants_outputs)
                {
                    if let (Some(operand), Some(target)) =
                        (operand, binding.as_mut().and_then(Binding::bytes_mut))
                    {
                        let bytes = sources.bytes(operand)?;
                        target[start_of(part, sources.sizing.ty(*whole))..][..bytes.len()]
                            .copy_from_slice(bytes);
                    }
                }
                for ((operand, ..), loss) in program
                    .losses
                    .iter()
                    .zip(boundary.losses.iter_mut())
                    .filter(|_| part.is_last)
                {
                    *loss = Some(bytemuck::pod_read_unaligned(sources.bytes(operand)?));
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn with_sources<T>(
        &self,
        sweep: &Sweep<'_, '_>,
        read: impl FnOnce(&Sources<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Sweep {
            program,
            sizing,
            part,
            inputs,
            ..
        } = *sweep;
        let (arena, state) = (&self.pool, sweep.access.state());
        read(&Sources {
            program,
            sizing,
            part,
            arena,
            tensors: &self.tensors,
            pieces: &[],
            state,
            caches: sweep.caches,
            inputs,
            failure: &OnceLock::new(),
        })
    }

    fn sweep(
        &mut self,
        sweep: &mut Sweep<'_, '_>,
        mut narrator: Option<&mut Narrator<'_>>,
    ) -> Result<(), Error> {
        let program = sweep.program;
        for (index, task) in program.code.tasks.iter().enumerate() {
            self.pool.begin(index as Order)?;
            let guard_holds = || {
                task.guard.as_ref().map_or(Ok(true), |guard| {
                    self.with_sources(sweep, |sources| Ok(sources.bytes(guard)? != [0]))
                })
            };
            if (!task.last_only || sweep.part.is_last) && guard_holds()? {
                let origin = &program.origins[task.origin];
                let mut perform = || {
                    task.launches
                        .iter()
                        .try_for_each(|launch| self.perform(sweep, index, launch))
                };
                match &mut narrator {
                    None => perform(),
                    Some(narrator) => {
                        let operation = Operation {
                            index,
                            node: &origin.name,
                            kernel: task.op.name(),
                            backend: "cpu",
                            recomputed: task.recomputed,
                        };
                        narrator.around(
                            (
                                origin.scope,
                                if index < program.forward_tasks {
                                    Pass::Forward
                                } else {
                                    Pass::Backward
                                },
                            ),
                            &operation,
                            perform,
                        )
                    }
                }?;
            }
            self.pool.end(index as Order)?;
        }
        Ok(())
    }

    /// Blocks outside the arena leave their cells while they are written, so that nothing reads them.
    fn perform(
        &mut self,
        sweep: &mut Sweep<'_, '_>,
        index: usize,
        launch: &Launch,
    ) -> Result<(), Error> {
        let (_, writes) = launch.operands();
        let mut blocks = Writes::from_iter(writes.iter().map(|operand| {
            sweep
                .access
                .cell(sweep.caches, &operand.home)
                .and_then(Option::take)
        }));
        let outcome = self.launch(sweep, index, launch, &mut blocks);
        for (operand, block) in writes.iter().zip(blocks) {
            if let Some(cell) = sweep.access.cell(sweep.caches, &operand.home) {
                *cell = block;
            }
        }
        outcome
    }

    /// Lends a kernel its operands and runs it.
    fn launch(
        &mut self,
        sweep: &Sweep<'_, '_>,
        index: usize,
        launch: &Launch,
        blocks: &mut [Block],
    ) -> Result<(), Error> {
        let Sweep {
            program,
            sizing,
            part,
            round,
            inputs,
            ..
        } = *sweep;
        let (task, (reads, writes), (target, scratch_bytes)) = (
            &program.code.tasks[index],
            launch.operands(),
            sizing.means[index],
        );
        let mut roots = Writes::from_iter(
            writes
                .iter()
                .filter_map(|operand| {
                    if let Home::Arena(root) = operand.home {
                        Some(root)
                    } else {
                        None
                    }
                })
                .chain(task.scratch),
        );
        roots.sort_unstable();
        roots.dedup();
        let tensors = Writes::from_iter(roots.iter().map(|&root| self.tensors[root]));
        let (loans, reader) = self.pool.lend_many(index as Order, &tensors)?;
        let (mut pieces, mut outputs) = (Pieces::default(), Writes::new());
        roots
            .iter()
            .zip(loans)
            .for_each(|(&root, loan)| pieces.add(root, loan.into_bytes()));
        for (operand, block) in writes.iter().zip(blocks) {
            let range = operand.offset..operand.offset + sizing.ty(operand.ty).bytes();
            let bytes = match operand.home {
                _ if range.is_empty() => Some(&mut [][..]),
                Home::Arena(root) => pieces.take(root, range),
                _ => block
                    .as_mut()
                    .and_then(Memory::bytes_mut)
                    .and_then(|bytes| bytes.get_mut(range)),
            };
            outputs.push(bytes.ok_or_else(misplaced)?);
        }
        let scratch = task
            .scratch
            .map_or(Some(&mut [][..]), |root| {
                pieces.take(root, 0..scratch_bytes)
            })
            .ok_or_else(misplaced)?;
        let (arena, state, failure) = (&reader, sweep.access.state(), OnceLock::new());
        let sources = Sources {
            program,
            sizing,
            part,
            arena,
            tensors: &self.tensors,
            pieces: &pieces.0,
            state,
            caches: sweep.caches,
            inputs,
            failure: &failure,
        };
        let mut data = SmallVec::<[_; MAX_INPUTS]>::new();
        for (position, operand) in reads.iter().enumerate() {
            data.push(if task.in_place == Some(position) {
                Data::InOutput
            } else {
                Data::Apart(sources.stored(operand)?)
            });
        }
        let at = sizing.setting(
            launch,
            target,
            data.iter()
                .any(|data| matches!(data, Data::Apart(Stored::Outside { .. }))),
        );
        let outputs = &mut Writes::from_iter(outputs.iter_mut().map(|bytes| &mut **bytes));
        let outcome = select::run(
            &task.op,
            &at,
            &mut Io {
                inputs: &data,
                outputs,
                scratch,
                round,
                moments: Some(&state.file),
            },
        );
        let origin = &program.origins[task.origin];
        match (failure.get(), outcome) {
            (Some(error), _) => Err(Error::Io {
                doing: format!("read a weight of {origin}"),
                source: std::io::Error::new(error.kind(), error.to_string()),
            }),
            (_, Err(Fault::TemporaryFile(error))) => Err(Error::TemporaryFile(error)),
            (_, outcome) => outcome.map_err(|fault| Error::Step(NodeFault::new(origin, fault))),
        }
    }
}
