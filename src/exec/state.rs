//! What outlasts a run and is shared by all executions: weights, moments and the step count.

use std::io;
use std::sync::{Arc, OnceLock};

use super::error::Error;
use crate::arena::Memory;
use crate::compile::program::Program;
use crate::compile::{ALIGNMENT, Options, moment_counts};
use crate::graph::{Model, TensorType};
use crate::kernels::stored::Stored;
use crate::pool;
use crate::select::MomentFile;

pub(super) type Block = Option<Memory<'static>>;

pub(crate) struct State {
    /// By weight: the weight itself, then its moments, for those that are in memory here.
    pub(super) blocks: Vec<[Block; 3]>,
    /// By weight: whether it may differ from the model's own.
    pub(super) held: Arc<[bool]>,
    /// Whether the moments are in `file`.
    spills: bool,
    pub(super) file: MomentFile,
    /// Whether weights that the running program does not count must go, as under a budget.
    is_strict: bool,
    pub(super) learning_rate: f32,
    /// Training steps finished.
    pub(crate) step: u64,
    model: Model,
    moments: Vec<usize>,
}

/// A weight or one of its moments, as checkpoints list them.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// An index into [`Model::weights`].
    pub(crate) weight: usize,
    pub(crate) moment: Option<usize>,
    pub(crate) ty: TensorType,
}

/// Its pages take no physical memory until they are touched, and go back to the system with it.
pub(super) fn allocate(bytes: u64) -> Result<Memory<'static>, Error> {
    let memory = Memory::fresh_pages(bytes, ALIGNMENT).or_else(|| Memory::zeroed(bytes, ALIGNMENT));
    Ok(memory.ok_or_else(|| pool::Error::from(pool::ErrorKind::OutOfMemory(bytes)))?)
}

impl State {
    pub(super) fn new(model: &Model, options: &Options, first: &Program, is_strict: bool) -> Self {
        Self {
            blocks: model.weights().iter().map(|_| Default::default()).collect(),
            held: first.held.clone(),
            spills: first.residency.spills,
            file: MomentFile::new(
                model
                    .weights()
                    .iter()
                    .map(|(_, weight)| weight.tensor_type().bytes()),
            ),
            is_strict,
            learning_rate: options
                .training
                .as_ref()
                .map_or(0.0, |training| training.optimizer.learning_rate),
            step: 0,
            model: model.clone(),
            moments: moment_counts(model, options).collect(),
        }
    }

    /// Whether a weight needs a block if it must be in memory. The model may have it there already.
    fn needs_block(&self, weight: usize, is_wanted: bool) -> bool {
        self.held[weight] || (is_wanted && self.model.weights()[weight].1.bytes().is_none())
    }

    /// Whether `program` can run as things are, within its report.
    pub(super) fn suits(&self, program: &Program) -> bool {
        let mut weights = self
            .blocks
            .iter()
            .zip(&program.residency.weights)
            .enumerate();
        self.spills == program.residency.spills
            && weights.all(|(weight, (blocks, &is_wanted))| {
                let has_moments =
                    self.spills || blocks[1..=self.moments[weight]].iter().all(Option::is_some);
                has_moments
                    && if self.needs_block(weight, is_wanted) {
                        blocks[0].is_some()
                    } else {
                        blocks[0].is_none() || !self.is_strict
                    }
            })
    }

    /// Makes it [suit](Self::suits) a program. What must go goes first, so that a budget holds throughout.
    pub(super) fn adopt(&mut self, program: &Program) -> Result<(), Error> {
        let wanted = &program.residency;
        for (weight, &is_wanted) in wanted.weights.iter().enumerate() {
            if self.is_strict && !self.needs_block(weight, is_wanted) {
                self.blocks[weight][0] = None;
            }
        }
        self.move_moments(wanted.spills)?;
        self.load(|weight| wanted.weights[weight])
    }

    fn move_moments(&mut self, spills: bool) -> Result<(), Error> {
        if spills == self.spills {
            return Ok(());
        }
        for Entry { weight, moment, ty } in Vec::from_iter(self.entries()) {
            match (
                moment,
                &mut self.blocks[weight][moment.map_or(0, |moment| moment + 1)],
            ) {
                (Some(moment), Some(block)) if spills => {
                    self.file.write((weight, moment), 0, block.bytes())
                }
                (Some(moment), block) if !spills => self.file.read(
                    (weight, moment),
                    0,
                    block
                        .insert(allocate(ty.bytes() as u64)?)
                        .bytes_mut()
                        .unwrap_or_default(),
                ),
                _ => Ok(()),
            }
            .map_err(Error::TemporaryFile)?;
        }
        self.spills = spills;
        self.blocks
            .iter_mut()
            .filter(|_| spills)
            .for_each(|blocks| blocks[1..].fill_with(|| None));
        Ok(())
    }

    /// Reads each weight that is held or wanted straight into its place, unless that has been done.
    pub(super) fn load(&mut self, is_wanted: impl Fn(usize) -> bool) -> Result<(), Error> {
        for (weight, (name, initial)) in self.model.weights().iter().enumerate() {
            let bytes = initial.tensor_type().bytes() as u64;
            if self.needs_block(weight, is_wanted(weight)) && self.blocks[weight][0].is_none() {
                let mut block = allocate(bytes)?;
                initial
                    .read_at(0, block.bytes_mut().unwrap_or_default())
                    .map_err(failed_to_read(name))?;
                self.blocks[weight][0] = Some(block);
            }
            for block in self.blocks[weight][1..=self.moments[weight]]
                .iter_mut()
                .filter(|block| !self.spills && block.is_none())
            {
                *block = Some(allocate(bytes)?);
            }
        }
        Ok(())
    }

    /// A weight, wherever it is. A failure to read its file is left in `failure`.
    pub(super) fn stored<'a>(
        &'a self,
        weight: usize,
        failure: &'a OnceLock<io::Error>,
    ) -> Stored<'a> {
        let initial = &self.model.weights()[weight].1;
        match (&self.blocks[weight][0], initial.file_range()) {
            (Some(block), _) => Stored::Memory(block.bytes()),
            (None, Some(range)) => Stored::Outside {
                store: &*range.file,
                start: range.offset,
                failure,
            },
            (None, None) => Stored::Memory(initial.bytes().unwrap_or_default()),
        }
    }

    /// Every weight, each followed by its moments.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        let weights = self.model.weights().iter().zip(&self.moments).enumerate();
        weights.flat_map(|(weight, ((_, initial), &moments))| {
            let moments = [None].into_iter().chain((0..moments).map(Some));
            moments.map(move |moment| Entry {
                weight,
                moment,
                ty: initial.tensor_type().clone(),
            })
        })
    }

    /// Whether an entry is sure to be as the model's file has it.
    pub(crate) fn is_original(&self, entry: &Entry) -> bool {
        entry.moment.is_none() && !self.held[entry.weight]
    }

    /// Fills `bytes` from byte `at` of an entry, within which they must lie.
    pub(crate) fn read(&self, entry: &Entry, at: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let (name, initial) = &self.model.weights()[entry.weight];
        match (
            &self.blocks[entry.weight][entry.moment.map_or(0, |moment| moment + 1)],
            entry.moment,
        ) {
            (_, Some(moment)) if self.spills => self
                .file
                .read((entry.weight, moment), at, bytes)
                .map_err(Error::TemporaryFile)?,
            (Some(block), _) => bytes.copy_from_slice(&block.bytes()[at..][..bytes.len()]),
            (None, Some(_)) => bytes.fill(0),
            (None, None) => initial.read_at(at, bytes).map_err(failed_to_read(name))?,
        }
        Ok(())
    }

    /// The reverse of [`read`](Self::read). A weight that this changes is held from then on.
    pub(crate) fn write(&mut self, entry: &Entry, at: usize, bytes: &[u8]) -> Result<(), Error> {
        if let Some(moment) = entry.moment.filter(|_| self.spills) {
            return self
                .file
                .write((entry.weight, moment), at, bytes)
                .map_err(Error::TemporaryFile);
        }
        if self.is_original(entry) {
            let mut present = vec![0; bytes.len()];
            self.read(entry, at, &mut present)?;
            if present == bytes {
                return Ok(());
            }
            self.held = self
                .held
                .iter()
                .enumerate()
                .map(|(weight, &held)| held || weight == entry.weight)
                .collect();
        }
        let copy = entry.moment.map_or(0, |moment| moment + 1);
        if self.blocks[entry.weight][copy].is_none() {
            self.load(|_| false)?;
        }
        self.blocks[entry.weight][copy]
            .as_mut()
            .and_then(Memory::bytes_mut)
            .unwrap_or_default()[at..][..bytes.len()]
            .copy_from_slice(bytes);
        Ok(())
    }
}

fn failed_to_read(weight: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io {
        doing: format!("read weight {weight:?}"),
        source,
    }
}
