//! Which buffers keep each other out, and the solid blocks that stand in for them.

use crate::buffer::Piece;
use crate::heuristics::layout::{Layout, Offsets, Shape, align};
use crate::index::{BlockId, BufferId, Table};
use crate::search::gcd;
use crate::streams::Streams;
use crate::{Buffer, Problem};
use alloc::vec::Vec;

/// Non-empty buffers that are placed in one memory.
pub(crate) type Members = Table<BlockId, BufferId>;
/// An offset for each buffer of a problem.
pub(crate) type AllOffsets = Table<BufferId, u64>;

/// A problem with what its step graph implies.
#[derive(Clone, Copy)]
pub(crate) struct Conflicts<'a> {
    pub problem: &'a Problem,
    pub streams: Option<&'a Streams>,
}

impl<'a> Conflicts<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            streams: problem.streams(),
        }
    }

    pub fn buffer(&self, id: BufferId) -> &'a Buffer {
        self.problem.buffer(id)
    }

    /// The buffers that are not empty.
    pub fn occupants(&self) -> Vec<BufferId> {
        let ids = self.problem.ids();
        ids.filter(|&id| !self.buffer(id).is_empty()).collect()
    }

    /// Offsets that are right for the empty and the fixed buffers.
    pub fn blank_offsets(&self) -> AllOffsets {
        let buffers = self.problem.buffers().iter();
        buffers.map(|buffer| buffer.offset().unwrap_or(0)).collect()
    }

    /// Steps over which it is always safe to keep the whole of a non-empty buffer.
    pub fn span(&self, id: BufferId) -> (i64, i64) {
        let buffer = self.buffer(id);
        let horizon = self.streams.map(|streams| streams.ends[id].horizon.into());
        (buffer.lower(), horizon.unwrap_or(buffer.upper()))
    }

    /// Whether other buffers may use this one's bytes within its lifetime.
    pub fn has_gaps(&self, id: BufferId) -> bool {
        self.streams.is_none() && !self.buffer(id).gaps().is_empty()
    }

    /// Whether steps after its last may run while it is in use.
    pub fn lingers(&self, id: BufferId) -> bool {
        self.span(id).1 > self.buffer(id).upper()
    }

    /// False if a step graph is so large that some of the sharing it allows is not seen. A search
    /// then proves nothing.
    pub fn is_exact(&self) -> bool {
        self.streams.is_none_or(Streams::is_exact)
    }

    /// Whether two buffers may need some of their bytes at the same time.
    pub fn may_collide(&self, one: BufferId, other: BufferId) -> bool {
        match self.streams {
            Some(streams) => !streams.ordered(one, other),
            None => coincide(self.buffer(one).pieces(), self.buffer(other).pieces()),
        }
    }

    /// Whether two buffers are certain to need all their bytes at the same time.
    pub fn exclude(&self, one: BufferId, other: BufferId) -> bool {
        let whole = |id| {
            let buffer = self.buffer(id);
            let pieces = buffer.pieces();
            pieces.filter(|piece| piece.bytes == (0..buffer.size()))
        };
        match self.streams {
            Some(streams) => streams.is_exact() && !streams.ordered(one, other),
            None => coincide(whole(one), whole(other)),
        }
    }

    /// The end of the highest of `members`.
    pub fn height(&self, members: &Members, offsets: &Offsets) -> u64 {
        let placed = members.iter().zip(offsets.iter());
        let ends = placed.map(|(&id, offset)| offset + self.buffer(id).size());
        ends.max().unwrap_or(0)
    }
}

/// Whether two series of pieces, each in order of time, share a step.
fn coincide(mut ours: impl Iterator<Item = Piece>, theirs: impl Iterator<Item = Piece>) -> bool {
    let mut theirs = theirs.peekable();
    ours.any(|piece| {
        while theirs.next_if(|other| other.upper <= piece.lower).is_some() {}
        theirs.peek().is_some_and(|other| other.lower < piece.upper)
    })
}

/// Buffers for one memory, with their *hull*: each as a solid block over its whole
/// [span](Conflicts::span). Any packing of the hull suits the buffers, unless some are fixed.
pub(crate) struct Group<'a> {
    pub conflicts: Conflicts<'a>,
    /// In the order of the hull's blocks, which the order of a problem's rows does not change.
    pub members: Members,
    /// Sizes are rounded up to the alignment that all share, which then holds by itself.
    pub hull: Layout,
    /// Whether any member has a fixed offset.
    pub fixed: bool,
    /// Whether gaps or concurrent steps allow more than the hull does.
    pub loose: bool,
}

impl<'a> Group<'a> {
    pub fn new(conflicts: Conflicts<'a>, buffers: &[BufferId]) -> Self {
        let (mut shared, mut fixed, mut loose) = (0, false, false);
        for &id in buffers {
            let buffer = conflicts.buffer(id);
            debug_assert!(!buffer.is_empty());
            if buffer.alignment() != shared {
                shared = gcd(shared, buffer.alignment());
            }
            fixed |= buffer.offset().is_some();
            loose |= conflicts.has_gaps(id) || conflicts.lingers(id);
        }
        let (hull, members) = Layout::sorted(buffers, |id| {
            let buffer = conflicts.buffer(id);
            Shape {
                steps: conflicts.span(id),
                size: align(buffer.size(), shared),
                alignment: Some(buffer.alignment())
                    .filter(|&own| own != shared)
                    .unwrap_or(1),
            }
        });
        Self {
            conflicts,
            members,
            hull,
            fixed,
            loose,
        }
    }

    pub fn buffer(&self, block: BlockId) -> &'a Buffer {
        self.conflicts.buffer(self.members[block])
    }

    pub fn buffers(&self) -> impl Iterator<Item = &'a Buffer> {
        self.members.iter().map(|&id| self.conflicts.buffer(id))
    }

    /// Whether the hull says all that there is to say.
    pub fn is_plain(&self) -> bool {
        !self.fixed && !self.loose
    }

    /// The members' share of `all`.
    pub fn gather(&self, all: &AllOffsets) -> Offsets {
        self.members.iter().map(|&member| all[member]).collect()
    }

    pub fn scatter(&self, offsets: &Offsets, all: &mut AllOffsets) {
        for (&member, &offset) in self.members.iter().zip(offsets.iter()) {
            all[member] = offset;
        }
    }
}
