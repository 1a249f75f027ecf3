//! What outlasts a run and is shared by all executions: weights, moments and the step count.

use std::io;

use smallvec::SmallVec;

use super::Error;
use crate::compile::{ALIGNMENT, Options, Residency, moment_counts};
use crate::graph::{Model, TensorType};
use crate::planners::Bump;
use crate::pool::{Lifespan, Pool, Request, TensorId};
use crate::tensor::ElementType::U8;

pub(crate) struct State {
    /// Empty until the first run, and for good if weights are streamed.
    pub(super) pool: Pool<'static>,
    /// By weight: the weight itself, then its moments if they are in memory.
    pub(super) tensors: Vec<SmallVec<[TensorId; 3]>>,
    pub(super) loaded: bool,
    pub(super) learning_rate: f32,
    /// Training steps finished.
    pub(crate) step: u64,
    model: Model,
    residency: Residency,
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

impl State {
    pub(super) fn new(model: &Model, options: &Options, residency: &Residency) -> Self {
        Self {
            pool: Pool::new(),
            tensors: Vec::new(),
            loaded: matches!(residency, Residency::StreamedWeights),
            learning_rate: options
                .training
                .as_ref()
                .map_or(0.0, |t| t.optimizer.learning_rate),
            step: 0,
            model: model.clone(),
            residency: residency.clone(),
            moments: moment_counts(model, options).collect(),
        }
    }

    /// Reads each weight straight into its place, unless that has been done.
    pub(super) fn load(&mut self) -> Result<(), Error> {
        if self.loaded {
            return Ok(());
        }
        let (mut pool, mut tensors) = (Pool::new(), Vec::<SmallVec<_>>::new());
        let spilled = matches!(self.residency, Residency::SpilledMoments(_));
        for (index, (name, weight)) in self.model.weights().iter().enumerate() {
            let copies = 0..=if spilled { 0 } else { self.moments[index] };
            let copies = copies.map(|copy| {
                let (name, bytes) = (
                    format!("{name}#{index}.{copy}"),
                    weight.tensor_type().bytes(),
                );
                let request = Request::new(&name, &[bytes as u64], U8).alignment(ALIGNMENT);
                pool.request(request.orders([0]).lifespan(Lifespan::MAX))
            });
            tensors.push(copies.collect::<Result<_, _>>()?);
        }
        pool.finalize(&Bump, 0..=0)?;
        pool.allocate()?;
        for ((name, weight), copies) in self.model.weights().iter().zip(&tensors) {
            let target = pool.get_mut(copies[0])?.into_bytes();
            weight.read_into(target).map_err(failed_to("read", name))?;
        }
        (self.pool, self.tensors, self.loaded) = (pool, tensors, true);
        Ok(())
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

    fn tensor(&self, entry: &Entry) -> Result<TensorId, Error> {
        let copies = self.tensors.get(entry.weight);
        let tensor =
            copies.and_then(|copies| copies.get(entry.moment.map_or(0, |moment| moment + 1)));
        tensor.copied().ok_or(Error::InferenceOnly)
    }

    /// Fills `bytes` from byte `at` of an entry, within which they must lie.
    pub(crate) fn read(&self, entry: &Entry, at: usize, bytes: &mut [u8]) -> Result<(), Error> {
        if let (Residency::SpilledMoments(file), Some(moment)) = (&self.residency, entry.moment) {
            return file
                .read((entry.weight, moment), at, bytes)
                .map_err(Error::TemporaryFile);
        }
        bytes.copy_from_slice(&self.pool.get(self.tensor(entry)?)?.bytes()[at..][..bytes.len()]);
        Ok(())
    }

    /// The reverse of [`read`](Self::read).
    pub(crate) fn write(&mut self, entry: &Entry, at: usize, bytes: &[u8]) -> Result<(), Error> {
        if let (Residency::SpilledMoments(file), Some(moment)) = (&self.residency, entry.moment) {
            return file
                .write((entry.weight, moment), at, bytes)
                .map_err(Error::TemporaryFile);
        }
        let tensor = self.tensor(entry)?;
        self.pool.get_mut(tensor)?.into_bytes()[at..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}

fn failed_to(verb: &str, weight: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io {
        doing: format!("{verb} weight {weight:?}"),
        source,
    }
}
