//! A validated set of buffers, with the memories and the order of steps they are planned for.

use crate::index::{BufferId, Id};
use crate::streams::Streams;
use crate::{Buffer, Constraint, ProblemError, bound};
// Without compare-and-swap there is no `Arc`, so a clone copies.
#[cfg(not(target_has_atomic = "ptr"))]
use alloc::boxed::Box as Arc;
#[cfg(target_has_atomic = "ptr")]
use alloc::sync::Arc;
use alloc::{vec, vec::Vec};

/// The most that sizes, alignments and the highest fixed offset may add up to. Below it, no sum
/// that a planner forms can overflow.
pub const MAX_TOTAL_BYTES: u64 = 1 << 62;
/// The most buffers in a problem, and the most gaps.
pub const MAX_BUFFERS: usize = 1 << 28;
/// The most steps in a [`StepGraph`] of any width. One of a few streams may have 16 times as many.
pub const MAX_STEPS: u32 = 1 << 18;

/// One address space, such as SRAM, DRAM or a single device allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
#[non_exhaustive]
pub struct Memory {
    /// The most bytes it holds, if there is a limit.
    pub capacity: Option<u64>,
}

impl Memory {
    /// A memory with no limit.
    pub const UNLIMITED: Self = Self { capacity: None };

    /// A memory of `capacity` bytes.
    pub fn new(capacity: u64) -> Self {
        Self {
            capacity: Some(capacity),
        }
    }
}

/// Steps that may run concurrently, except where an edge orders them.
///
/// Number the steps in any one order that could run them, so that every edge leads to a higher
/// number. Two buffers then share bytes only if every use of one precedes every use of the other
/// along edges; gaps free nothing.
///
/// ```
/// use tenpool_planners::{Auto, Buffer, Options, Problem, StepGraph, plan};
///
/// // Steps 1 and 2 run on different streams, so their scratch cannot be shared.
/// let steps = StepGraph::new(4, [(0, 1), (0, 2), (1, 3), (2, 3)]);
/// let scratch = (0..4).map(|step| Buffer::used_by([step], 16));
/// let problem = Problem::builder(scratch).steps(steps).build()?;
/// assert_eq!(plan(&problem, &Auto, &Options::default())?.arena_bytes(), 32);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct StepGraph {
    count: u32,
    edges: Vec<(u32, u32)>,
}

impl StepGraph {
    /// Steps `0..count`, where each edge `(a, b)` says that `a` finishes before `b` starts.
    pub fn new(count: u32, edges: impl IntoIterator<Item = (u32, u32)>) -> Self {
        Self {
            count,
            edges: edges.into_iter().collect(),
        }
    }

    /// The number of steps.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The edges. Those of a [`Problem`]'s graph are sorted and distinct.
    pub fn edges(&self) -> &[(u32, u32)] {
        &self.edges
    }
}

/// The parts of a [`Problem`], not yet validated.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
#[must_use]
pub struct ProblemBuilder {
    buffers: Vec<Buffer>,
    #[cfg_attr(feature = "serde", serde(default))]
    memories: Vec<Memory>,
    #[cfg_attr(
        feature = "serde",
        serde(default, skip_serializing_if = "Option::is_none")
    )]
    steps: Option<StepGraph>,
}

impl ProblemBuilder {
    /// Sets the memories, the most preferred first. With none, there is one unlimited memory.
    ///
    /// The best plan has the most [benefit](Buffer::with_benefit) in the first memory, then in
    /// the second, and so on; among those, it has the fewest bytes in all.
    pub fn memories(mut self, memories: impl IntoIterator<Item = Memory>) -> Self {
        self.memories = memories.into_iter().collect();
        self
    }

    /// Replaces the single order of steps by a dependency graph.
    pub fn steps(mut self, steps: StepGraph) -> Self {
        self.steps = Some(steps);
        self
    }

    /// Validates the parts.
    ///
    /// # Errors
    /// The first buffer or edge that makes no sense, or a limit that is passed.
    pub fn build(mut self) -> Result<Problem, ProblemError> {
        if self.memories.is_empty() {
            self.memories = vec![Memory::UNLIMITED];
        }
        if let Some(steps) = &mut self.steps {
            steps.edges.sort_unstable();
            steps.edges.dedup();
        }
        crate::validate::validate(&self.buffers, &self.memories, self.steps.as_ref())?;
        let streams = self
            .steps
            .as_ref()
            .map(|steps| Streams::new(steps, &self.buffers));
        let mut problem = Problem {
            streams: streams.transpose()?.map(Arc::new),
            parts: Arc::new(self),
            peak: None,
        };
        problem.peak = bound::peak(&problem, problem.ids()).map(|peak| (peak.bytes, peak.step));
        Ok(problem)
    }
}

/// Buffers to place, known to be well formed. Clones share their storage.
///
/// ```
/// use tenpool_planners::{Buffer, Problem};
///
/// let problem = Problem::new([Buffer::new(0, 2, 16), Buffer::new(1, 3, 32)])?;
/// assert_eq!((problem.lower_bound(), problem.peak_step()), (48, Some(1)));
/// # Ok::<(), tenpool_planners::ProblemError>(())
/// ```
#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "ProblemBuilder"))]
pub struct Problem {
    parts: Arc<ProblemBuilder>,
    streams: Option<Arc<Streams>>,
    /// The lower bound and its step.
    peak: Option<(u64, i64)>,
}

// All else follows from the parts.
impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        self.parts == other.parts
    }
}

impl Eq for Problem {}

impl core::fmt::Debug for Problem {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_tuple("Problem").field(&self.parts).finish()
    }
}

impl Problem {
    /// A problem with one unlimited memory and one order of steps.
    ///
    /// # Errors
    /// As [`ProblemBuilder::build`].
    pub fn new(buffers: impl IntoIterator<Item = Buffer>) -> Result<Self, ProblemError> {
        Self::builder(buffers).build()
    }

    /// Starts a problem with several memories or concurrent steps.
    pub fn builder(buffers: impl IntoIterator<Item = Buffer>) -> ProblemBuilder {
        ProblemBuilder {
            buffers: buffers.into_iter().collect(),
            memories: Vec::new(),
            steps: None,
        }
    }

    /// The buffers, in the order given.
    pub fn buffers(&self) -> &[Buffer] {
        &self.parts.buffers
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = BufferId> + Clone + use<> {
        (0..self.buffers().len()).map(BufferId::new)
    }

    pub(crate) fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers()[id.index()]
    }

    /// What the step graph implies.
    pub(crate) fn streams(&self) -> Option<&Streams> {
        self.streams.as_deref()
    }

    /// The memories, the most preferred first; there is at least one.
    pub fn memories(&self) -> &[Memory] {
        &self.parts.memories
    }

    /// The dependency graph, if steps may run concurrently.
    pub fn steps(&self) -> Option<&StepGraph> {
        self.parts.steps.as_ref()
    }

    /// The most bytes live at one step or, under a step graph, in a set of buffers of which no two
    /// are ordered. No plan has a smaller arena.
    pub fn lower_bound(&self) -> u64 {
        self.peak.map_or(0, |peak| peak.0)
    }

    /// The first step at which [`lower_bound`](Self::lower_bound) bytes are live, if any are.
    /// Under a step graph, the step at which the last buffer of that set begins.
    pub fn peak_step(&self) -> Option<i64> {
        self.peak.map(|peak| peak.1)
    }

    /// Whether the problem uses `constraint`. A planner asks this to refuse what it cannot honour.
    pub fn has(&self, constraint: Constraint) -> bool {
        let any = |test: fn(&Buffer) -> bool| self.buffers().iter().any(test);
        match constraint {
            Constraint::Alignment => any(|buffer| buffer.alignment() > 1),
            Constraint::FixedOffsets => any(|buffer| buffer.offset().is_some()),
            Constraint::Hints => any(|buffer| buffer.hint().is_some()),
            Constraint::Gaps => any(|buffer| !buffer.gaps().is_empty()),
            Constraint::Memories => self.memories().len() > 1,
            Constraint::Streams => self.steps().is_some(),
        }
    }
}

impl TryFrom<ProblemBuilder> for Problem {
    type Error = ProblemError;

    fn try_from(parts: ProblemBuilder) -> Result<Self, ProblemError> {
        parts.build()
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Problem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parts.serialize(serializer)
    }
}
