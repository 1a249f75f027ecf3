//! The input: values, views and steps, added in an order in which they could run.

use smallvec::SmallVec;

use super::error::GraphError;

/// The most bytes that a graph's values and scratch may add up to, so that no sum overflows.
const MAX_TOTAL_BYTES: u64 = 1 << 56;

/// A value or a view of one, in the [`Graph`] that returned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(super) usize);

impl ValueId {
    /// Values and views are numbered together from zero, as they are added.
    pub fn index(self) -> usize {
        self.0
    }
}

/// A step of the [`Graph`] that returned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub(super) usize);

impl StepId {
    /// Steps are numbered from zero, as they are added.
    pub fn index(self) -> usize {
        self.0
    }
}

/// Who provides a value and how long it must last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ValueKind {
    /// Written by one step and needed until its last reader.
    Temporary,
    /// Written by one step, kept to the end and never overwritten.
    Output,
    /// An input or a resident weight. The caller holds and counts its memory.
    External,
    /// Kept for the whole schedule and between runs, as accumulators and optimiser moments are.
    State {
        /// Whether it may leave the arena between uses.
        swappable: bool,
    },
    /// A read-only weight that either stays in the arena or is loaded before its uses.
    Streamed {
        /// The time that one load takes.
        load_seconds: f64,
    },
    /// An input that the caller writes into the arena before each run, at
    /// [`place_of`](super::Schedule::place_of). After its last reader its room is reused, and that
    /// reader may overwrite it.
    Input,
}

impl ValueKind {
    pub(super) fn is_computed(self) -> bool {
        matches!(self, Self::Temporary | Self::Output)
    }

    /// Whether its room is free after its last reader.
    pub(super) fn is_temporary(self) -> bool {
        matches!(self, Self::Temporary | Self::Input)
    }
}

/// A request to write one output over one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InPlace {
    /// A position among the step's reads.
    pub input: usize,
    /// A position among the step's writes.
    pub output: usize,
}

/// One unit of work: what it touches and how long it takes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Step {
    pub(super) seconds: f64,
    pub(super) reads: SmallVec<[ValueId; 3]>,
    pub(super) writes: SmallVec<[ValueId; 2]>,
    pub(super) updates: SmallVec<[ValueId; 2]>,
    pub(super) scratch: u64,
    pub(super) repeatable: bool,
    pub(super) in_place: SmallVec<[InPlace; 1]>,
    pub(super) concatenation: bool,
}

impl Step {
    /// A step that takes about `seconds` and so far touches nothing.
    pub fn new(seconds: f64) -> Self {
        Self {
            seconds,
            reads: SmallVec::new(),
            writes: SmallVec::new(),
            updates: SmallVec::new(),
            scratch: 0,
            repeatable: true,
            in_place: SmallVec::new(),
            concatenation: false,
        }
    }

    /// Appends inputs. They may be views, and may repeat.
    pub fn reads(mut self, values: impl IntoIterator<Item = ValueId>) -> Self {
        self.reads.extend(values);
        self
    }

    /// Appends results: whole temporaries or outputs that no other step writes.
    pub fn writes(mut self, values: impl IntoIterator<Item = ValueId>) -> Self {
        self.writes.extend(values);
        self
    }

    /// Appends external or state values, or views of them, that the step changes.
    ///
    /// The step runs once, after every earlier step that touches them and before every later one.
    pub fn updates(mut self, values: impl IntoIterator<Item = ValueId>) -> Self {
        self.updates.extend(values);
        self
    }

    /// Sets the working memory needed only while the step runs.
    pub fn scratch(mut self, bytes: u64) -> Self {
        self.scratch = bytes;
        self
    }

    /// Forbids recomputation, as for a step that draws random numbers.
    pub fn not_repeatable(mut self) -> Self {
        self.repeatable = false;
        self
    }

    /// Offers to write result `output` over read `input`. At most one offer is taken.
    pub fn in_place(mut self, input: usize, output: usize) -> Self {
        self.in_place.push(InPlace { input, output });
        self
    }

    /// Declares that the only result is the reads laid end to end.
    pub fn concatenation(mut self) -> Self {
        self.concatenation = true;
        self
    }
}

/// A value, or a view resolved to its root so that chains cost nothing.
#[derive(Clone, Debug)]
pub(super) struct Value {
    pub root: usize,
    pub offset: u64,
    pub bytes: u64,
    /// Meaningful on roots only, as is `writer`.
    pub kind: ValueKind,
    pub writer: Option<usize>,
}

/// Steps and the values that pass between them. A refused call changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(super) values: Vec<Value>,
    pub(super) steps: Vec<Step>,
    total_bytes: u64,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value. A temporary that no step writes is ignored, as is an input that none reads.
    pub fn value(&mut self, bytes: u64, kind: ValueKind) -> Result<ValueId, GraphError> {
        if let ValueKind::Streamed { load_seconds } = kind {
            check_seconds(load_seconds)?;
        }
        self.count(bytes)?;
        let root = self.values.len();
        self.values.push(Value {
            root,
            offset: 0,
            bytes,
            kind,
            writer: None,
        });
        Ok(ValueId(root))
    }

    /// Adds a name for `bytes` of `source` from `offset` on. The source may itself be a view.
    pub fn view(
        &mut self,
        source: ValueId,
        offset: u64,
        bytes: u64,
    ) -> Result<ValueId, GraphError> {
        let whole = self.get(source)?;
        if offset
            .checked_add(bytes)
            .is_none_or(|end| end > whole.bytes)
        {
            return Err(GraphError::ViewOutOfRange {
                value: source,
                offset,
                bytes,
            });
        }
        self.values.push(Value {
            offset: whole.offset + offset,
            bytes,
            ..*whole
        });
        Ok(ValueId(self.values.len() - 1))
    }

    /// Makes a temporary an output. For a view, the whole value behind it becomes one.
    /// An [`Input`](ValueKind::Input) becomes state that cannot swap. Other kinds last to the end
    /// already, and stay as they are.
    pub fn mark_output(&mut self, value: ValueId) -> Result<(), GraphError> {
        let root = self.get(value)?.root;
        let kind = &mut self.values[root].kind;
        match kind {
            ValueKind::Temporary => *kind = ValueKind::Output,
            ValueKind::Input => *kind = ValueKind::State { swappable: false },
            _ => {}
        }
        Ok(())
    }

    /// Adds a step. Every temporary or output that it reads must have its writer already.
    pub fn step(&mut self, step: Step) -> Result<StepId, GraphError> {
        let id = StepId(self.steps.len());
        check_seconds(step.seconds)?;
        self.check_operands(id, &step)?;
        self.check_aliasing(id, &step)?;
        self.count(step.scratch)?;
        for value in &step.writes {
            self.values[value.0].writer = Some(id.0);
        }
        self.steps.push(step);
        Ok(id)
    }

    /// The value that owns the bytes of `value`.
    pub(super) fn root(&self, value: ValueId) -> &Value {
        &self.values[self.values[value.0].root]
    }

    pub(super) fn unwritten_output(&self) -> Option<ValueId> {
        let mut ids = (0..self.values.len()).map(ValueId);
        ids.find(|&id| self.root(id).kind == ValueKind::Output && self.root(id).writer.is_none())
    }

    fn get(&self, value: ValueId) -> Result<&Value, GraphError> {
        self.values
            .get(value.0)
            .ok_or(GraphError::UnknownValue { value })
    }

    fn count(&mut self, bytes: u64) -> Result<(), GraphError> {
        if bytes > MAX_TOTAL_BYTES - self.total_bytes {
            return Err(GraphError::TooLarge { bytes });
        }
        self.total_bytes += bytes;
        Ok(())
    }

    fn check_operands(&self, id: StepId, step: &Step) -> Result<(), GraphError> {
        for &value in step.reads.iter().chain(&step.writes).chain(&step.updates) {
            self.get(value)?;
        }
        for &value in &step.reads {
            if self.root(value).kind.is_computed() && self.root(value).writer.is_none() {
                return Err(GraphError::ReadBeforeWrite { step: id, value });
            }
        }
        let mut writes = step.writes.clone();
        writes.sort_unstable();
        for (position, &value) in writes.iter().enumerate() {
            let root = self.root(value);
            if root.root != value.0 || !root.kind.is_computed() {
                return Err(GraphError::NotWritable { step: id, value });
            }
            if root.writer.is_some() || writes.get(position + 1) == Some(&value) {
                return Err(GraphError::WrittenTwice { step: id, value });
            }
        }
        for &value in &step.updates {
            if !matches!(
                self.root(value).kind,
                ValueKind::External | ValueKind::State { .. }
            ) {
                return Err(GraphError::NotUpdatable { step: id, value });
            }
        }
        Ok(())
    }

    fn check_aliasing(&self, id: StepId, step: &Step) -> Result<(), GraphError> {
        for &InPlace { input, output } in &step.in_place {
            if input >= step.reads.len() || output >= step.writes.len() {
                return Err(GraphError::NoSuchOperand {
                    step: id,
                    input,
                    output,
                });
            }
        }
        if step.concatenation {
            let bytes = |value: &ValueId| self.values[value.0].bytes;
            let parts = step.reads.iter().map(bytes).fold(0, u64::saturating_add);
            let joined = matches!(&step.writes[..], [result] if bytes(result) == parts);
            if !joined || !step.in_place.is_empty() || !step.updates.is_empty() {
                return Err(GraphError::BadConcatenation { step: id });
            }
        }
        Ok(())
    }
}

fn check_seconds(seconds: f64) -> Result<(), GraphError> {
    if seconds.is_finite() && seconds >= 0.0 {
        Ok(())
    } else {
        Err(GraphError::BadTime { seconds })
    }
}
