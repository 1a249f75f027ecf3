//! What all executions of a compiled model have in common, and its cache of programs.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::error::Error;
use super::shapes;
use super::state::{Block, State};
use crate::compile::code::Sizing;
use crate::compile::program::{Call, Program};
use crate::compile::{
    CompileError, Decoding, Domain, Form, Job, Limits, Mode, Options, Signature, held_weights,
    with_all_refusals,
};
use crate::graph::Model;
use crate::ir::build::DECIDING_BYTES;
use crate::kernels::threads::Team;

/// How many programs are kept besides the first, for shapes that come back.
const CACHED_PROGRAMS: usize = 8;

/// A model, and what is asked of all its programs.
pub(super) struct Setup {
    pub(super) model: Model,
    pub(super) options: Options,
    pub(super) domain: Domain,
    pub(super) decoding: Option<Decoding>,
    pub(super) limits: Limits,
    /// For the first program: its signature, and the lengths that the options state.
    pub(super) signature: Signature,
    pub(super) stated: Vec<Option<i64>>,
}

impl Setup {
    pub(super) fn new(model: &Model, options: &Options) -> Result<Self, Error> {
        options.check(model)?;
        let (domain, stated) = shapes::initial_domain(model, options)?;
        let (mode, labels, output) = match &options.training {
            Some(training) => (Mode::Train, training.losses.len(), None),
            None => (Mode::Infer, 0, Some(Form::NATIVE)),
        };
        let signature = Signature {
            mode,
            inputs: vec![Form::NATIVE; model.inputs().len()],
            labels: vec![(Form::NATIVE, None); labels],
            outputs: vec![output; model.outputs().len()],
        };
        let threads = options
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let limits = Limits {
            threads,
            budget: options.budget,
            shared_arena: 0,
            spills: false,
        };
        let setup = Self {
            model: model.clone(),
            options: options.clone(),
            domain,
            decoding: None,
            limits,
            signature,
            stated,
        };
        let mut lengths = setup.lengths(&setup.domain);
        shapes::read_lengths(
            &setup.domain,
            options,
            &shapes::input_types(model, &setup.domain, &lengths)?,
            &mut lengths,
        )?;
        Ok(setup)
    }

    /// The lengths that are stated, and else the domain's largest.
    pub(super) fn lengths(&self, domain: &Domain) -> Vec<i64> {
        domain
            .largest()
            .into_iter()
            .zip(&self.stated)
            .map(|(largest, stated)| stated.unwrap_or(largest))
            .collect()
    }

    fn compile(&self, domain: &Domain, call: &Call<'_>) -> Result<Program, CompileError> {
        let given = (0..self.model.inputs().len()).map(|input| {
            (call.given)(input).map(|bytes| bytes[..bytes.len().min(DECIDING_BYTES)].to_vec())
        });
        let Call {
            signature,
            lengths,
            held,
            ..
        } = *call;
        let (model, options, limits) = (&self.model, &self.options, self.limits);
        Job {
            model,
            options,
            limits,
            signature,
            domain,
            lengths,
            given: &Vec::from_iter(given),
            held,
            decoding: self.decoding.as_ref(),
            guesses: 0,
        }
        .compile()
    }

    /// `given` has the bytes of any inputs that are known already.
    pub(super) fn compile_first<'a>(
        &self,
        given: impl Fn(usize) -> Option<&'a [u8]>,
    ) -> Result<Program, CompileError> {
        let call = Call {
            signature: &self.signature,
            lengths: &self.domain.largest(),
            given: &|input| given(input),
            held: &held_weights(&self.model, &self.options),
        };
        self.compile(&self.domain, &call)
            .map_err(|error| with_all_refusals(&self.model, error))
    }
}

pub(super) struct Shared {
    pub(super) setup: Setup,
    pub(super) team: Arc<Team>,
    /// The arena that several models take turns in, if this is one of them.
    pub(super) arena: Option<Arc<Mutex<Block>>>,
    /// For the shapes in the options.
    pub(super) first: Arc<Program>,
    /// The most recently used last.
    programs: Mutex<Vec<Arc<Program>>>,
    /// A panic in mid-update poisons the lock, since the weights are then from no whole step.
    pub(super) state: RwLock<State>,
}

impl Shared {
    pub(super) fn new(
        mut setup: Setup,
        first: Program,
        arena: Option<Arc<Mutex<Block>>>,
    ) -> Result<Arc<Self>, Error> {
        setup.limits.spills = first.residency.spills;
        Ok(Arc::new(Self {
            team: Team::new(setup.limits.threads).map_err(|source| Error::Io {
                doing: "start threads".into(),
                source,
            })?,
            state: RwLock::new(State::new(
                &setup.model,
                &setup.options,
                &first,
                setup.limits.budget.is_some(),
            )),
            first: Arc::new(first),
            programs: Mutex::default(),
            arena,
            setup,
        }))
    }

    /// The program for a call, sized for it. A new one keeps the ranges if it can.
    pub(super) fn program(&self, call: &Call<'_>) -> Result<(Arc<Program>, Sizing), Error> {
        let programs = || self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        let sized = |program: &Arc<Program>| {
            let mut sizing = Sizing::default();
            program
                .serves(call, &mut sizing)
                .then(|| (program.clone(), sizing))
        };
        let [ranged, exact] =
            [true, false].map(|keeps_ranges| self.setup.domain.at(call.lengths, keeps_ranges));
        let mut cached = programs();
        if let Some((position, found)) = cached
            .iter()
            .enumerate()
            .find_map(|(position, program)| Some((position, sized(program)?)))
        {
            cached[position..].rotate_left(1);
            return Ok(found);
        }
        if let Some(found) = sized(&self.first) {
            return Ok(found);
        }
        let has_failed = |program: &Arc<Program>| {
            program.asked == ranged
                && program.is_meant_for(call)
                && !program.takes(call.lengths, &mut Sizing::default())
        };
        let tries_ranges = ranged != exact && !cached.iter().chain([&self.first]).any(has_failed);
        // Other executions may use the cache meanwhile.
        drop(cached);
        let keep = |program: Program| {
            let (program, mut cached) = (Arc::new(program), programs());
            if cached.len() == CACHED_PROGRAMS {
                cached.remove(0);
            }
            cached.push(program.clone());
            sized(&program)
        };
        match tries_ranges.then(|| self.setup.compile(&ranged, call)) {
            Some(Err(refusal @ CompileError::DoesNotFit { .. })) => return Err(refusal.into()),
            Some(Ok(program)) => {
                if let Some(found) = keep(program) {
                    return Ok(found);
                }
            }
            _ => {}
        }
        Ok(keep(self.setup.compile(&exact, call)?).ok_or_else(|| {
            CompileError::Schedule("a program refuses the call that it was made for".into())
        })?)
    }
}
