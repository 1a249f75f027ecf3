//! A model that is ready to run, and its cache of programs.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::state::{Entry, State};
use super::{CompileError, Error, Execution, MemoryReport, Options, shapes};
use crate::compile::program::Program;
use crate::compile::{Form, Job, Mode, Residency, Signature, with_all_refusals};
use crate::graph::{Constant, Model};
use crate::planners::{Plan, VerifiedPlan, verify};
use crate::tensor::Layout;

/// How many programs are kept besides the first, for shapes that come back.
const CACHED_PROGRAMS: usize = 8;

/// A model with its options, weights and optimiser state. Clones share them, across threads too.
///
/// Inference runs concurrently. A training step excludes every other run until it is over.
#[derive(Clone)]
pub struct CompiledModel {
    pub(super) shared: Arc<Shared>,
}

pub(super) struct Shared {
    pub(super) model: Model,
    pub(super) options: Options,
    pub(super) threads: rayon::ThreadPool,
    /// For the shapes in the options.
    pub(super) first: Arc<Program>,
    /// The most recently used last.
    programs: Mutex<Vec<Arc<Program>>>,
    residency: Residency,
    state: RwLock<State>,
}

impl CompiledModel {
    /// Compiles and plans `model` for the shapes in `options`: a training step if they ask for
    /// training, and otherwise inference. No weight is loaded and no arena allocated until a run.
    pub fn new(model: &Model, options: &Options) -> Result<Self, Error> {
        options.check(model)?;
        let types = shapes::initial_types(model, options)?;
        shapes::check_symbols(model, types.iter())?;
        let (mode, labels, output) = match &options.training {
            Some(training) => (Mode::Train, training.losses.len(), None),
            None => (Mode::Infer, 0, Some(Form::NATIVE)),
        };
        let signature = Signature {
            mode,
            inputs: types.into_iter().map(|ty| (ty, Layout::Nchw)).collect(),
            labels: vec![(Form::NATIVE, None); labels],
            outputs: vec![output; model.outputs().len()],
        };
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or_else(cores));
        let threads = threads.build().map_err(|error| Error::Io {
            doing: "start threads".into(),
            source: std::io::Error::other(error),
        })?;
        let job = Job {
            model,
            options,
            threads: threads.current_num_threads(),
            residency: &Residency::Shared,
            signature: &signature,
        };
        let compiled = threads.install(|| job.compile_first());
        let (first, residency) = compiled.map_err(|error| with_all_refusals(model, error))?;
        let shared = Arc::new(Shared {
            state: RwLock::new(State::new(model, options, &residency)),
            model: model.clone(),
            options: options.clone(),
            threads,
            first: Arc::new(first),
            programs: Mutex::default(),
            residency,
        });
        Ok(Self { shared })
    }

    /// A new execution, with nothing bound.
    pub fn execution<'a>(&self) -> Execution<'a> {
        Execution::new(self.shared.clone())
    }

    /// The model that was compiled.
    pub fn model(&self) -> &Model {
        &self.shared.model
    }

    /// The memory that an execution needs for the shapes in the options.
    pub fn memory(&self) -> &MemoryReport {
        &self.shared.first.report
    }

    /// The plan of the arena that [`memory`](Self::memory) describes, which holds its problem,
    /// and a distinct name for each of its buffers.
    pub fn plan(&self) -> Result<(VerifiedPlan, Vec<String>), Error> {
        let program = &self.shared.first;
        let (mut pool, _) = program.requests.register()?;
        pool.load_plan(&program.plan)?;
        let (problem, mut roots) = pool.problem(program.requests.window(), 0)?;
        roots.dedup();
        let (mut offsets, mut names, mut taken) = (Vec::new(), Vec::new(), HashMap::new());
        for root in roots {
            let name = pool.info(root)?.name();
            let label = name.rsplit_once('#').map_or(name, |(label, _)| label);
            for placement in pool.placements(root)? {
                offsets.push(placement.offset);
                let mut name = label.to_owned();
                while let Some(count) = taken.get_mut(&name) {
                    *count += 1;
                    name = format!("{name} #{count}");
                }
                taken.insert(name.clone(), 1usize);
                names.push(name);
            }
        }
        let plan = verify(
            &problem,
            Plan::new(offsets).with_optimal(program.report.optimal),
        );
        Ok((
            plan.map_err(|fault| CompileError::Schedule(fault.to_string()))?,
            names,
        ))
    }

    /// A copy of the present value of a weight, by its index in [`Model::weights`].
    pub fn weight(&self, index: usize) -> Result<Constant, Error> {
        let weights = self.shared.model.weights();
        let (_, initial) = weights.get(index).ok_or(Error::NoSuchWeight(index))?;
        if self.shared.options.training.is_none() {
            return Ok(initial.clone());
        }
        let ty = initial.tensor_type().clone();
        let mut words = Constant::zeroed_words(&ty).map_err(|source| Error::Io {
            doing: format!("allocate {ty}"),
            source,
        })?;
        let entry = Entry {
            weight: index,
            moment: None,
            ty,
        };
        let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..entry.ty.bytes()];
        self.shared.read_state()?.read(&entry, 0, bytes)?;
        Ok(Constant::from_words(entry.ty, words))
    }

    /// How many training steps have finished.
    pub fn step(&self) -> u64 {
        self.shared
            .state
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .step
    }

    /// Sets the learning rate of the steps to come.
    pub fn set_learning_rate(&self, rate: f32) -> Result<(), Error> {
        let mut optimizer = self.training()?.optimizer;
        optimizer.learning_rate = rate;
        if let Some(fault) = optimizer.fault() {
            return Err(CompileError::Options(fault.into()).into());
        }
        self.shared
            .state
            .write()
            .map_err(|_| Error::Panicked)?
            .learning_rate = rate;
        Ok(())
    }

    pub(crate) fn training(&self) -> Result<&super::Training, Error> {
        self.shared
            .options
            .training
            .as_ref()
            .ok_or(Error::InferenceOnly)
    }

    /// The loaded state of a trainable model, which no run touches while it is held.
    pub(crate) fn lock_state(&self) -> Result<RwLockWriteGuard<'_, State>, Error> {
        self.training()?;
        self.shared.write_state()
    }
}

impl fmt::Debug for CompiledModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompiledModel")
            .field("options", &self.shared.options)
            .field("arena_bytes", &self.memory().arena_bytes)
            .finish_non_exhaustive()
    }
}

impl Shared {
    pub(super) fn program(&self, signature: &Signature) -> Result<Arc<Program>, Error> {
        if self.first.serves(signature) {
            return Ok(self.first.clone());
        }
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = programs
            .iter()
            .position(|program| program.serves(signature))
        {
            programs[found..].rotate_left(1);
            return Ok(programs[programs.len() - 1].clone());
        }
        // Other executions may use the cache meanwhile.
        drop(programs);
        shapes::check_symbols(&self.model, signature.inputs.iter().map(|(ty, _)| ty))?;
        let job = Job {
            model: &self.model,
            options: &self.options,
            threads: self.threads.current_num_threads(),
            residency: &self.residency,
            signature,
        };
        let program = Arc::new(self.threads.install(|| job.compile())?);
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if programs.len() == CACHED_PROGRAMS {
            programs.remove(0);
        }
        programs.push(program.clone());
        Ok(program)
    }

    /// A panic in mid-update poisons the lock, since the weights are then from no whole step.
    pub(super) fn write_state(&self) -> Result<RwLockWriteGuard<'_, State>, Error> {
        let mut state = self.state.write().map_err(|_| Error::Panicked)?;
        state.load()?;
        Ok(state)
    }

    pub(super) fn read_state(&self) -> Result<RwLockReadGuard<'_, State>, Error> {
        loop {
            let state = self.state.read().map_err(|_| Error::Panicked)?;
            if state.loaded {
                return Ok(state);
            }
            drop(state);
            drop(self.write_state()?);
        }
    }
}
