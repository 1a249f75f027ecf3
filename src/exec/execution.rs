//! One user's runs of a compiled model.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use super::session::{Session, check_length};
use super::shared::Shared;
use super::{Binding, Error, MemoryReport, Observer, Slot};
use crate::compile::Mode;
use crate::graph::TensorType;
use crate::tensor::{Element, Layout};

/// Bindings and an arena over a [`CompiledModel`](super::CompiledModel). `'a` is the life of any
/// memory that the bindings borrow.
///
/// Bindings last from run to run. A run whose shapes are those of the last, or within the options'
/// ranges, makes no heap allocation. Other shapes are compiled and planned first, unless the model
/// has met them lately.
/// While a [started](Self::start) run is in progress, other calls fail with [`Error::Running`].
pub struct Execution<'a> {
    /// Away with the worker during a started run.
    session: Option<Box<Session<'a>>>,
    worker: Worker,
    finished: Arc<AtomicBool>,
}

type Outcome = Option<(Box<Session<'static>>, Result<(), Error>)>;

/// A started run, which owns all that it touches. Dropping it waits for the run.
struct Worker(Option<JoinHandle<Outcome>>);

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

impl<'a> Execution<'a> {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            session: Some(Box::new(Session::new(shared))),
            worker: Worker(None),
            finished: Arc::default(),
        }
    }

    fn session(&self) -> Result<&Session<'a>, Error> {
        self.session.as_deref().ok_or(Error::Running)
    }

    fn session_mut(&mut self) -> Result<&mut Session<'a>, Error> {
        self.session.as_deref_mut().ok_or(Error::Running)
    }

    /// Binds an input, which is read where it lies. The memory may be longer than the tensor.
    /// A binding with a shape also [sets the input's shape](Self::set_input_shape).
    pub fn bind_input(
        &mut self,
        index: usize,
        memory: impl Into<Binding<'a>>,
    ) -> Result<(), Error> {
        self.session_mut()?.bind(Slot::Input(index), memory.into())
    }

    /// Binds an output, which is written when it is complete. Inference needs every output bound.
    pub fn bind_output(
        &mut self,
        index: usize,
        memory: impl Into<Binding<'a>>,
    ) -> Result<(), Error> {
        self.session_mut()?.bind(Slot::Output(index), memory.into())
    }

    /// Binds the labels of the loss on an output. For cross-entropy, integers are class indices.
    pub fn bind_labels(
        &mut self,
        output: usize,
        memory: impl Into<Binding<'a>>,
    ) -> Result<(), Error> {
        self.session_mut()?
            .bind(Slot::Labels(output), memory.into())
    }

    /// Changes how a bound tensor of four axes lies in its memory.
    pub fn set_layout(&mut self, slot: Slot, layout: Layout) -> Result<(), Error> {
        self.session_mut()?.set_layout(slot, layout)
    }

    /// Changes an input's shape for this execution's next runs. Fixed dimensions must stay.
    pub fn set_input_shape(&mut self, index: usize, dims: &[usize]) -> Result<(), Error> {
        self.session_mut()?.set_input_shape(index, dims)
    }

    /// An input's present shape, with the element type of its binding.
    pub fn input_type(&self, index: usize) -> Result<&TensorType, Error> {
        self.session()?.input_type(index)
    }

    /// An output's type in the last run or [preparation](Self::prepare), or as first compiled.
    pub fn output_type(&self, index: usize) -> Result<&TensorType, Error> {
        self.session()?.output_type(index)
    }

    /// Compiles and plans for the present shapes without running, so that outputs can be sized.
    pub fn prepare(&mut self) -> Result<(), Error> {
        self.session_mut()?.prepare()
    }

    /// The memory of the last run or preparation, or as first compiled.
    pub fn memory(&self) -> Result<&MemoryReport, Error> {
        Ok(&self.session()?.program.report)
    }

    /// What was decided for the user in the last run or preparation, or as first compiled, such as
    /// taking a loss from before a final `Softmax`.
    pub fn notes(&self) -> Result<&[String], Error> {
        Ok(&self.session()?.program.notes)
    }

    /// All the memory of a binding that is owned or mutable, to fill it again.
    pub fn bytes_mut(&mut self, slot: Slot) -> Result<&mut [u8], Error> {
        let binding = self.session_mut()?.binding_mut(slot)?;
        binding.bytes_mut().ok_or(Error::ReadOnly(slot))
    }

    /// The bytes of a bound output, without any spare memory after them.
    pub fn output_bytes(&self, index: usize) -> Result<&[u8], Error> {
        let (session, slot) = (self.session()?, Slot::Output(index));
        let binding = session.binding(slot)?;
        let ty =
            super::shapes::tensor_type(slot, binding.element, session.output_type(index)?.dims())?;
        check_length(slot, binding, &ty)?;
        Ok(&binding.bytes()[..ty.bytes()])
    }

    /// The elements of a bound output. `T` must be the binding's type.
    pub fn output<T: Element>(&self, index: usize) -> Result<&[T], Error> {
        let slot = Slot::Output(index);
        let (from, to) = (self.session()?.binding(slot)?.element, T::TYPE);
        match self.output_bytes(index)? {
            _ if from != to => Err(Error::Conversion { slot, from, to }),
            [] => Ok(&[]),
            bytes => Ok(bytemuck::cast_slice(bytes)),
        }
    }

    /// Sets or removes the observer of the runs to come.
    pub fn set_observer(&mut self, observer: Option<Box<dyn Observer>>) -> Result<(), Error> {
        self.session_mut()?.observer = observer;
        Ok(())
    }

    /// Runs inference. Every binding is checked before anything is computed or written.
    pub fn run(&mut self) -> Result<(), Error> {
        self.run_as(Mode::Infer)
    }

    /// Computes the losses and any bound outputs, and updates nothing.
    pub fn validate(&mut self) -> Result<(), Error> {
        self.run_as(Mode::Validate)
    }

    /// Runs forward, backward and the updates as one exclusive step.
    pub fn train_step(&mut self) -> Result<(), Error> {
        self.run_as(Mode::Train)
    }

    fn run_as(&mut self, mode: Mode) -> Result<(), Error> {
        let session = self.session.as_deref_mut().ok_or(Error::Running)?;
        self.finished.store(false, Ordering::Release);
        run_and_report(session, mode, &self.finished)
    }

    /// The latest loss on an output, from before that step's update.
    pub fn loss(&self, output: usize) -> Result<f32, Error> {
        self.session()?.loss(output)
    }

    /// Whether the latest run has ended and succeeded.
    pub fn is_finished(&self) -> bool {
        self.finished.load(Ordering::Acquire)
    }

    /// Waits for the [started](Self::start) run, and gives its result.
    pub fn wait(&mut self) -> Result<(), Error> {
        let worker = self.worker.0.take().ok_or(Error::NotStarted)?;
        let (session, result) = worker.join().ok().flatten().ok_or(Error::Panicked)?;
        self.session = Some(session);
        result
    }
}

impl Execution<'static> {
    /// Starts inference on another thread. The bindings must be owned or `'static`, so that even
    /// a forgotten execution is sound; with borrowed ones, call [`run`](Self::run) in a scope.
    pub fn start(&mut self) -> Result<(), Error> {
        self.session()?;
        // The session is sent only once the thread exists, so that a failure loses nothing.
        let (sender, receiver) = mpsc::channel::<Box<Session<'static>>>();
        let finished = self.finished.clone();
        let worker = thread::Builder::new().spawn(move || {
            let mut session = receiver.recv().ok()?;
            let result = run_and_report(&mut session, Mode::Infer, &finished);
            Some((session, result))
        });
        self.worker.0 = Some(worker.map_err(|source| Error::Io {
            doing: "start a thread".into(),
            source,
        })?);
        self.finished.store(false, Ordering::Release);
        self.session = self
            .session
            .take()
            .and_then(|session| sender.send(session).err())
            .map(|unsent| unsent.0);
        Ok(())
    }
}

fn run_and_report(
    session: &mut Session<'_>,
    mode: Mode,
    finished: &AtomicBool,
) -> Result<(), Error> {
    // Each run starts its arena afresh, and a half-made training step poisons the model's lock.
    catch_unwind(AssertUnwindSafe(|| session.run(mode))).unwrap_or(Err(Error::Panicked))?;
    finished.store(true, Ordering::Release);
    Ok(())
}

impl fmt::Debug for Execution<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Execution")
            .field("running", &self.session.is_none())
            .field("finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}
