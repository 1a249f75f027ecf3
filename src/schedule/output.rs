//! The result: what runs when, and in which storage each operand lies.

use std::ops::Range;

use smallvec::SmallVec;
use thiserror::Error;

use super::graph::{InPlace, StepId, ValueId};

/// A storage of a [`Schedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StorageId(pub(super) usize);

impl StorageId {
    /// Its position in [`Schedule::storages`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// The bytes of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The storage that holds them.
    pub storage: StorageId,
    /// Where they start in it.
    pub offset: u64,
    /// How many there are.
    pub bytes: u64,
}

/// One run of a step. Operands are in the step's own order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The step to run.
    pub step: StepId,
    /// Whether an earlier entry ran the same step.
    pub recomputation: bool,
    /// Where its inputs are.
    pub reads: SmallVec<[Place; 2]>,
    /// Where its results go.
    pub writes: SmallVec<[Place; 1]>,
    /// Where the values that it updates are.
    pub updates: SmallVec<[Place; 1]>,
    /// Its working memory, if it asked for any.
    pub scratch: Option<Place>,
    /// The request that was granted: that read and that write have the same place.
    pub in_place: Option<InPlace>,
    /// For a concatenation, whether each part lies in the result already and needs no copy.
    /// Empty for other steps.
    pub parts_in_place: Vec<bool>,
}

/// What a storage holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StorageKind {
    /// Temporaries and [inputs](super::ValueKind::Input) only.
    Temporary,
    /// An output, and perhaps temporaries before or beside it. Lives to the end.
    Output,
    /// The working memory of one entry.
    Scratch,
    /// This external value. It is not in the arena and not in the peak.
    External(ValueId),
    /// This state value.
    State(ValueId),
    /// This streamed value, which stays resident unless [`Storage::idle`] says otherwise.
    Streamed(ValueId),
}

/// A block of memory that one or more values use. Times are positions in [`Schedule::entries`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Storage {
    /// Its size, before rounding to the alignment.
    pub bytes: u64,
    /// What it holds.
    pub kind: StorageKind,
    /// The entries that touch it, ascending.
    pub uses: Vec<usize>,
    /// The half-open span over which it exists.
    pub live: Range<usize>,
    /// The parts of `live` that it spends outside the arena, ascending.
    pub idle: Vec<Range<usize>>,
}

impl Storage {
    /// Whether it is swapped or streamed.
    pub fn swaps(&self) -> bool {
        !self.idle.is_empty()
    }

    /// The spans over which it needs room in the arena; none for an external value.
    pub fn resident(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        let starts = [self.live.start]
            .into_iter()
            .chain(self.idle.iter().map(|gap| gap.end));
        let ends = self.idle.iter().map(|gap| gap.start).chain([self.live.end]);
        let in_arena = !matches!(self.kind, StorageKind::External(_));
        starts
            .zip(ends)
            .map(|(start, end)| start..end)
            .filter(move |span| in_arena && !span.is_empty())
    }
}

/// Why an in-place request was not granted.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalReason {
    /// [`Options::alias`](super::Options::alias) is off.
    #[error("aliasing is switched off")]
    Disabled,
    /// The input is external, state or streamed.
    #[error("the input must outlast the run")]
    Persistent,
    /// The input is an output, or shares its value with a view that is.
    #[error("the input is an output")]
    Output,
    /// The input is only part of a value, or the result has another size.
    #[error("the result would not fill the input's storage exactly")]
    SizeDiffers,
    /// The step also reads the same value at another position.
    #[error("the step reads the input twice")]
    ReadTwice,
    /// This step reads the input afterwards.
    #[error("{0} reads the input later")]
    LaterReader(StepId),
    /// This step might still be reading the input on another stream.
    #[error("{0} may read the input at the same time")]
    UnorderedReader(StepId),
    /// Another of the step's requests was granted.
    #[error("another of the step's requests was granted")]
    OtherGranted,
}

/// An in-place request that was not granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The position of the entry.
    pub entry: usize,
    /// What its step asked for.
    pub request: InPlace,
    /// Why not.
    pub reason: RefusalReason,
}

/// Entries to run in order, and the storages that they use.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Schedule {
    /// Every step once, and recomputations.
    pub entries: Vec<Entry>,
    /// Every storage, external ones included.
    pub storages: Vec<Storage>,
    /// The most bytes resident at any entry, external values aside. Entries that run at the same
    /// time can need more.
    pub peak_bytes: u64,
    /// The estimated time of one run, transfers included.
    pub seconds: f64,
    /// The part of `seconds` spent on recomputation and transfers.
    pub added_seconds: f64,
    /// Every in-place request that was not granted, by entry.
    pub refusals: Vec<Refusal>,
    /// For a [concurrent](super::Options::concurrent) schedule, the pairs of entries in which the
    /// first must finish before the second starts.
    pub waits: Option<Vec<(usize, usize)>>,
    pub(super) look_ahead: usize,
    pub(super) final_places: Vec<Option<Place>>,
    pub(super) alignment: u64,
}

impl Schedule {
    /// Where a value or view that outlasts the run lies, or where to write an
    /// [`Input`](super::ValueKind::Input) before it. `None` for a temporary, and for an input that
    /// no step reads.
    pub fn place_of(&self, value: ValueId) -> Option<Place> {
        self.final_places.get(value.0).copied().flatten()
    }

    /// The steps that run again, once for each repeat.
    pub fn recomputed(&self) -> impl Iterator<Item = StepId> + '_ {
        self.entries
            .iter()
            .filter(|entry| entry.recomputation)
            .map(|entry| entry.step)
    }

    /// The storages that are swapped or streamed.
    pub fn swapped(&self) -> impl Iterator<Item = StorageId> + '_ {
        (0..self.storages.len())
            .filter(|&index| self.storages[index].swaps())
            .map(StorageId)
    }
}
