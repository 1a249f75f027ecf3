//! A model that is ready to run.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLockWriteGuard};

use super::error::Error;
use super::execution::Execution;
use super::shared::{Setup, Shared};
use super::sharing;
use super::state::{Entry, State};
use crate::compile::program::Program;
use crate::compile::{CompileError, MemoryReport, Options, Training};
use crate::graph::{Constant, Model};
use crate::planners::{Plan, VerifiedPlan, verify};

/// A model with its options, weights and optimiser state. Clones share them, across threads too.
///
/// Inference runs concurrently. A training step excludes every other run until it is over.
#[derive(Clone)]
pub struct CompiledModel {
    shared: Arc<Shared>,
}

impl CompiledModel {
    /// Compiles and plans `model` for the shapes in `options`: a training step if they ask for
    /// training, and otherwise inference. No weight is loaded and no arena allocated until a run.
    pub fn new(model: &Model, options: &Options) -> Result<Self, Error> {
        let setup = Setup::new(model, options)?;
        let first = setup.compile_first(|_| None)?;
        Ok(Self {
            shared: Shared::new(setup, first, None)?,
        })
    }

    /// Compiles models for inference that take turns in one arena, such as an encoder and its
    /// decoder. A run waits while another of them has it. `budget` covers them all, with one
    /// execution each, and replaces any in their options. Gives the models and their joint bytes.
    ///
    /// ```
    /// use tenpool::exec::{CompiledModel, Options};
    ///
    /// let model = tenpool::formats::onnx::load("tests/models/data/lenet.onnx")?;
    /// let options = Options::default();
    /// let (models, bytes) = CompiledModel::sharing(&[(&model, &options); 2], None)?;
    /// let each = models[0].memory();
    /// assert_eq!(bytes, 2 * each.arena_bytes - each.planned_bytes);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sharing(
        models: &[(&Model, &Options)],
        budget: Option<u64>,
    ) -> Result<(Vec<Self>, u64), Error> {
        let (all, bytes) = sharing::compile(models, budget)?;
        Ok((
            all.into_iter().map(|shared| Self { shared }).collect(),
            bytes,
        ))
    }

    /// A new execution, with nothing bound.
    pub fn execution<'a>(&self) -> Execution<'a> {
        Execution::new(self.shared.clone())
    }

    /// The model that was compiled.
    pub fn model(&self) -> &Model {
        &self.shared.setup.model
    }

    /// The memory that an execution needs for the shapes in the options.
    pub fn memory(&self) -> &MemoryReport {
        &self.shared.first.report
    }

    /// The plan of the arena that [`memory`](Self::memory) describes, which holds its problem,
    /// and a distinct name for each of its buffers.
    pub fn plan(&self) -> Result<(VerifiedPlan, Vec<String>), Error> {
        self.plan_with_roots().map(|(plan, names, _)| (plan, names))
    }

    /// The program that [`memory`](Self::memory) describes.
    pub(crate) fn program(&self) -> &Program {
        &self.shared.first
    }

    /// As [`plan`](Self::plan), and the root of the program's requests that each buffer holds.
    pub(crate) fn plan_with_roots(&self) -> Result<(VerifiedPlan, Vec<String>, Vec<usize>), Error> {
        let program = self.program();
        let (mut pool, tensors) = program.code.requests.register(&[])?;
        pool.load_plan(&program.plan)?;
        let (problem, mut roots) = pool.problem(program.code.requests.window(), 0)?;
        let positions = HashMap::<_, _>::from_iter(tensors.into_iter().zip(0..));
        let indices = roots.iter().map(|root| positions[root]).collect();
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
            indices,
        ))
    }

    /// A copy of the present value of a weight, by its index in [`Model::weights`].
    pub fn weight(&self, index: usize) -> Result<Constant, Error> {
        let (_, initial) = self
            .model()
            .weights()
            .get(index)
            .ok_or(Error::NoSuchWeight(index))?;
        if self.training().is_err() {
            return Ok(initial.clone());
        }
        let entry = Entry {
            weight: index,
            moment: None,
            ty: initial.tensor_type().clone(),
        };
        let mut words = Constant::zeroed_words(&entry.ty).map_err(|source| Error::Io {
            doing: format!("allocate {}", entry.ty),
            source,
        })?;
        self.shared
            .state
            .read()
            .map_err(|_| Error::Panicked)?
            .read(
                &entry,
                0,
                &mut bytemuck::cast_slice_mut(&mut words)[..entry.ty.bytes()],
            )?;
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
        self.lock_state()?.learning_rate = rate;
        Ok(())
    }

    pub(crate) fn training(&self) -> Result<&Training, Error> {
        self.shared
            .setup
            .options
            .training
            .as_ref()
            .ok_or(Error::InferenceOnly)
    }

    /// The state of a trainable model, which no run touches while it is held.
    pub(crate) fn lock_state(&self) -> Result<RwLockWriteGuard<'_, State>, Error> {
        self.training()?;
        self.shared.state.write().map_err(|_| Error::Panicked)
    }
}

impl fmt::Debug for CompiledModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompiledModel")
            .field("options", &self.shared.setup.options)
            .field("arena_bytes", &self.memory().arena_bytes)
            .finish_non_exhaustive()
    }
}
