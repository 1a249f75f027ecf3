//! Running a program's tasks over an arena. Nothing here allocates once the arena exists.

use std::sync::Arc;

use smallvec::SmallVec;

use super::observer::Narrator;
use super::state::State;
use super::{Binding, Error, NodeFault, Observer, Operation, Pass};
use crate::compile::origin::Origin;
use crate::compile::program::{Launch, Operand, Program, Task};
use crate::ops::{Fault, Io, MAX_INPUTS, MAX_OUTPUTS, Round};
use crate::pool::{self, Allocation, Order, Pool, TensorId, TensorMut, TensorRef};

/// The shared state, as far as this kind of run may touch it.
pub(super) enum Access<'s> {
    Read(&'s State),
    Write(&'s mut State),
}

impl Access<'_> {
    fn state(&self) -> &State {
        match self {
            Self::Read(state) => state,
            Self::Write(state) => state,
        }
    }
}

/// The caller's side of a run. Every binding that the program uses has been checked.
pub(super) struct Boundary<'r, 'a> {
    pub(super) inputs: &'r [Option<Binding<'a>>],
    pub(super) outputs: &'r mut [Option<Binding<'a>>],
    pub(super) losses: &'r mut [Option<f32>],
    pub(super) observer: &'r mut Option<Box<dyn Observer>>,
}

/// One execution's arena, for one program.
pub(super) struct Machine {
    pub(super) program: Arc<Program>,
    pool: Pool<'static>,
    tensors: Vec<TensorId>,
}

type Lender<'l, 'm> = &'l dyn Fn(TensorId) -> pool::Result<TensorRef<'m>>;

/// Everything that a task may read.
struct Sources<'l, 'm> {
    arena: Lender<'l, 'm>,
    tensors: &'l [TensorId],
    state: Lender<'l, 'm>,
    weights: &'l [SmallVec<[TensorId; 3]>],
    inputs: &'m [Option<Binding<'m>>],
    part: usize,
}

impl<'m> Sources<'_, 'm> {
    fn read(&self, operand: &'m Operand) -> Result<&'m [u8], Error> {
        Ok(match operand {
            Operand::Nothing => &[],
            Operand::Arena(tensor) => (self.arena)(self.tensors[*tensor])?.bytes(),
            Operand::Input {
                index,
                range,
                stride,
            } => {
                let bytes = self.inputs[*index].as_ref().map_or(&[][..], Binding::bytes);
                &bytes[self.part * stride..][range.clone()]
            }
            Operand::Weight(weight, range) => {
                &(self.state)(self.weights[*weight][0])?.bytes()[range.clone()]
            }
            Operand::Moment(weight, moment) => {
                (self.state)(self.weights[*weight][moment + 1])?.bytes()
            }
            Operand::Constant(constant, range) => {
                &constant.bytes().unwrap_or_default()[range.clone()]
            }
        })
    }
}

impl Machine {
    /// Allocates the arena. The program's plan is verified again on the way.
    pub(super) fn new(program: Arc<Program>, poison: bool) -> Result<Self, Error> {
        let (mut pool, tensors) = program.requests.register()?;
        pool.load_plan(&program.plan)?;
        pool.allocate_with(Allocation::new().poison(poison))?;
        Ok(Self {
            program,
            pool,
            tensors,
        })
    }

    pub(super) fn run(
        &mut self,
        mut access: Access<'_>,
        boundary: Boundary<'_, '_>,
    ) -> Result<(), Error> {
        let program = &self.program.clone();
        let Boundary {
            inputs,
            outputs,
            losses,
            observer,
        } = boundary;
        for part in 0..program.parts {
            let State {
                step,
                learning_rate,
                ..
            } = *access.state();
            let round = Round {
                step,
                part,
                learning_rate,
            };
            let mut narrator = observer
                .as_deref_mut()
                .map(|observer| Narrator::new(observer, &program.origins.scopes));
            let swept = self.sweep(&mut access, inputs, round, narrator.as_mut());
            narrator.as_mut().map(Narrator::close);
            swept?;

            if let Some(window) = self.pool.window() {
                self.pool.begin(*window.end())?;
            }
            self.with_sources(access.state(), inputs, part, |sources| {
                for ((_, operand), binding) in program.outputs.iter().zip(outputs.iter_mut()) {
                    if let (Some(operand), Some(target)) =
                        (operand, binding.as_mut().and_then(Binding::bytes_mut))
                    {
                        let bytes = sources.read(operand)?;
                        target[part * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
                    }
                }
                if part + 1 == program.parts {
                    for (operand, loss) in program.losses.iter().zip(losses.iter_mut()) {
                        *loss = Some(bytemuck::pod_read_unaligned(sources.read(operand)?));
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn with_sources<'m, T>(
        &'m self,
        state: &'m State,
        inputs: &'m [Option<Binding<'m>>],
        part: usize,
        read: impl FnOnce(&Sources<'_, 'm>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        read(&Sources {
            arena: &|tensor| self.pool.get(tensor),
            tensors: &self.tensors,
            state: &|tensor| state.pool.get(tensor),
            weights: &state.tensors,
            inputs,
            part,
        })
    }

    /// Runs every task once, for one part of the batch.
    fn sweep(
        &mut self,
        access: &mut Access<'_>,
        inputs: &[Option<Binding<'_>>],
        round: Round,
        mut narrator: Option<&mut Narrator<'_>>,
    ) -> Result<(), Error> {
        let program = &self.program.clone();
        self.pool.rewind();
        for (index, task) in program.tasks.iter().enumerate() {
            self.pool.begin(index as Order)?;
            let due = !task.last_part_only || round.part + 1 == program.parts;
            if due && self.guard_holds(task, access.state(), inputs)? {
                let origin = &program.origins.nodes[task.origin];
                let mut perform = || {
                    let mut launches = task.launches.iter();
                    launches.try_for_each(|launch| {
                        self.perform((index, task, launch), origin, access, inputs, round)
                    })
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
                        let pass = if index < program.forward_tasks {
                            Pass::Forward
                        } else {
                            Pass::Backward
                        };
                        narrator.around((origin.scope, pass), &operation, perform)
                    }
                }?;
            }
            self.pool.end(index as Order)?;
        }
        Ok(())
    }

    fn guard_holds(
        &self,
        task: &Task,
        state: &State,
        inputs: &[Option<Binding<'_>>],
    ) -> Result<bool, Error> {
        match &task.guard {
            None => Ok(true),
            Some(guard) => {
                self.with_sources(state, inputs, 0, |sources| Ok(sources.read(guard)? != [0]))
            }
        }
    }

    /// Lends a kernel its operands and runs it.
    fn perform(
        &mut self,
        (index, task, launch): (usize, &Task, &Launch),
        origin: &Origin,
        access: &mut Access<'_>,
        inputs: &[Option<Binding<'_>>],
        round: Round,
    ) -> Result<(), Error> {
        type Writes<T> = SmallVec<[T; MAX_OUTPUTS + 1]>;
        let (mut in_arena, mut in_state) = (Writes::new(), Writes::new());
        for operand in &launch.writes {
            match *operand {
                Operand::Arena(tensor) => in_arena.push(self.tensors[tensor]),
                Operand::Weight(weight, _) => in_state.push(access.state().tensors[weight][0]),
                Operand::Moment(weight, moment) => {
                    in_state.push(access.state().tensors[weight][moment + 1])
                }
                _ => {}
            }
        }
        let (mut arena_loans, arena) = self.pool.lend_many(index as Order, &in_arena)?;
        let (reader, through_reader, through_pool);
        let (mut state_loans, state, weights): (_, Lender<'_, '_>, _) = match access {
            Access::Write(State { pool, tensors, .. }) if !in_state.is_empty() => {
                let loans;
                (loans, reader) = pool.lend_many(0, &in_state)?;
                through_reader = |tensor| reader.get(tensor);
                (Some(loans), &through_reader, &*tensors)
            }
            access => {
                let state = access.state();
                through_pool = |tensor| state.pool.get(tensor);
                (None, &through_pool, &state.tensors)
            }
        };
        let sources = Sources {
            arena: &|tensor| arena.get(tensor),
            tensors: &self.tensors,
            state,
            weights,
            inputs,
            part: round.part,
        };
        let mut reads = SmallVec::<[_; MAX_INPUTS]>::new();
        for operand in &launch.reads {
            reads.push(sources.read(operand)?);
        }
        let loans = launch.writes.iter().map(|operand| match operand {
            Operand::Arena(_) => arena_loans.next(),
            Operand::Weight(..) | Operand::Moment(..) => state_loans.as_mut()?.next(),
            _ => None,
        });
        let mut writes: Writes<_> = loans
            .map(|loan| loan.map(TensorMut::into_bytes).unwrap_or_default())
            .collect();
        let scratch = writes.pop().unwrap_or_default();
        if writes.iter().all(|bytes| bytes.is_empty()) {
            return Ok(());
        }
        let mut io = Io {
            inputs: &reads,
            outputs: &mut writes,
            scratch,
            round,
        };
        let outcome = match task.in_place {
            Some(input) => task.op.run_in_place(input, &mut io),
            None => task.op.run(&mut io),
        };
        outcome.map_err(|fault| match fault {
            Fault::TemporaryFile(error) => Error::TemporaryFile(error),
            _ => Error::Step(NodeFault::new(origin, fault)),
        })
    }
}
