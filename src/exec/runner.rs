//! Taking a call to its program, its weights and its arena.

use std::sync::{Arc, PoisonError};

use super::binding::Binding;
use super::error::Error;
use super::machine::{Boundary, Machine};
use super::operands::Access;
use super::shared::Shared;
use super::state::allocate;
use crate::compile::code::Sizing;
use crate::compile::program::{Call, Program};
use crate::compile::{CompileError, Mode, Signature};
use crate::pool::ErrorKind;

/// How often a run gives up the weights after loading them, before it keeps them to itself.
const HANDOVERS: usize = 2;

pub(super) struct Runner {
    pub(super) shared: Arc<Shared>,
    /// The program of the last call, and its sizes.
    pub(super) program: Arc<Program>,
    pub(super) sizing: Sizing,
    held: Arc<[bool]>,
    machine: Option<Machine>,
}

impl Runner {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            program: shared.first.clone(),
            sizing: Sizing::default(),
            held: shared.first.held.clone(),
            machine: None,
            shared,
        }
    }

    pub(super) fn select(
        &mut self,
        signature: &Signature,
        lengths: &[i64],
        inputs: &[Option<Binding<'_>>],
    ) -> Result<(), Error> {
        let call = Call {
            signature,
            lengths,
            given: &|input| inputs[input].as_ref().map(Binding::bytes),
            held: &self.held,
        };
        if !self.program.serves(&call, &mut self.sizing) {
            (self.program, self.sizing) = self.shared.program(&call)?;
        }
        Ok(())
    }

    /// Runs a call that has been [selected](Self::select).
    pub(super) fn run(
        &mut self,
        signature: &Signature,
        lengths: &[i64],
        boundary: &mut Boundary<'_, '_>,
    ) -> Result<(), Error> {
        if !self.program.refusals.is_empty() {
            return Err(CompileError::Unsupported(self.program.refusals.clone()).into());
        }
        let (shared, mut handovers) = (self.shared.clone(), 0);
        loop {
            // The old arena goes before anything new comes, so that a budget holds throughout.
            self.machine
                .take_if(|machine| !Arc::ptr_eq(&machine.program, &self.program));
            let state = shared.state.read().map_err(|_| Error::Panicked)?;
            if signature.mode != Mode::Train
                && Arc::ptr_eq(&state.held, &self.program.held)
                && state.suits(&self.program)
            {
                return self.run_with(Access::Read(&state), lengths, boundary);
            }
            drop(state);
            let mut state = shared.state.write().map_err(|_| Error::Panicked)?;
            if !Arc::ptr_eq(&state.held, &self.program.held) {
                self.held = state.held.clone();
                drop(state);
                self.select(signature, lengths, boundary.inputs)?;
                continue;
            }
            if !state.suits(&self.program) {
                shared.arena.iter().for_each(|arena| {
                    _ = arena.lock().unwrap_or_else(PoisonError::into_inner).take()
                });
                state.adopt(&self.program)?;
            }
            handovers += 1;
            if signature.mode == Mode::Train || handovers > HANDOVERS {
                self.run_with(Access::Write(&mut state), lengths, boundary)?;
                state.step = state
                    .step
                    .saturating_add((signature.mode == Mode::Train).into());
                return Ok(());
            }
        }
    }

    fn run_with(
        &mut self,
        access: Access<'_>,
        lengths: &[i64],
        boundary: &mut Boundary<'_, '_>,
    ) -> Result<(), Error> {
        let Self {
            shared,
            program,
            sizing,
            machine,
            ..
        } = self;
        let blame = |error| match error {
            Error::Pool(error) => match *error.kind() {
                ErrorKind::Io(kind) if !program.code.requests.is_streamed(error.tensor()) => {
                    Error::TemporaryFile(std::io::Error::new(kind, error))
                }
                _ => Error::Pool(error),
            },
            other => other,
        };
        let machine = match machine {
            Some(machine) => machine,
            none => none
                .insert(Machine::new(program.clone(), shared.setup.options.poison).map_err(blame)?),
        };
        let mut common = shared
            .arena
            .as_ref()
            .map(|arena| arena.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(common) = &mut common {
            let bytes = program
                .report
                .planned_bytes
                .max(shared.setup.limits.shared_arena);
            common.take_if(|arena| arena.bytes().len() as u64 != bytes);
            **common = Some(common.take().map_or_else(|| allocate(bytes), Ok)?);
            machine.exchange_arena(common)?;
            // Its own, which it never touched.
            **common = None;
        }
        let outcome = shared
            .team
            .install(|| machine.run(access, sizing, lengths, boundary));
        let returned = common
            .as_mut()
            .map_or(Ok(()), |common| machine.exchange_arena(common));
        outcome.and(returned).map_err(blame)
    }
}
