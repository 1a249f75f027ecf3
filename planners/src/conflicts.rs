//! Lowest-fit placement under every constraint.

use crate::heuristics::layout::{Layout, align, sections};
use crate::heuristics::occupancy::{Occupancy, Patch};
use crate::search::gcd;
use crate::streams::{Listed, Streams};
use crate::{Buffer, Problem};
use alloc::{vec, vec::Vec};

/// A problem with what its step graph implies.
pub(crate) struct Conflicts<'a> {
    pub problem: &'a Problem,
    pub streams: Option<Streams>,
}

impl<'a> Conflicts<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            streams: problem
                .steps()
                .map(|steps| Streams::new(steps, problem.buffers())),
        }
    }

    pub fn buffer(&self, index: usize) -> &'a Buffer {
        &self.problem.buffers()[index]
    }

    /// The buffers that are not empty.
    pub fn occupants(&self) -> Vec<usize> {
        (0..self.problem.buffers().len())
            .filter(|&index| !self.buffer(index).is_empty())
            .collect()
    }

    /// Offsets that are right for the empty and the fixed buffers.
    pub fn blank_offsets(&self) -> Vec<u64> {
        self.problem
            .buffers()
            .iter()
            .map(|buffer| buffer.offset().unwrap_or(0))
            .collect()
    }

    /// Steps over which it is always safe to keep the whole buffer.
    pub fn span(&self, index: usize) -> (i64, i64) {
        let buffer = self.buffer(index);
        (
            buffer.lower(),
            self.streams
                .as_ref()
                .map_or(buffer.upper(), |s| s.horizon(index)),
        )
    }

    /// Whether other buffers may use this one's bytes within its lifetime.
    pub fn has_gaps(&self, index: usize) -> bool {
        self.streams.is_none() && !self.buffer(index).gaps().is_empty()
    }

    /// Whether keeping the whole buffer over its [`span`](Self::span) may be more than it needs.
    pub fn is_looser_than_span(&self, index: usize) -> bool {
        self.has_gaps(index) || self.span(index).1 > self.buffer(index).upper()
    }

    /// False if a step graph is so large that some of the sharing it allows is not seen. A search
    /// then proves nothing.
    pub fn is_exact(&self) -> bool {
        self.streams.as_ref().is_none_or(Streams::is_exact)
    }

    /// `members` as solid blocks, and each block's position in `members`. Sizes are rounded up to
    /// the alignment that all share, after which that alignment holds by itself.
    pub fn layout(&self, members: &[usize]) -> (Layout, Vec<u32>) {
        let shared = members.iter().fold(0, |shared, &index| {
            gcd(shared, self.buffer(index).alignment())
        });
        Layout::sorted(members.iter().map(|&index| {
            let (buffer, (lower, upper)) = (self.buffer(index), self.span(index));
            let alignment = if buffer.alignment() == shared {
                1
            } else {
                buffer.alignment()
            };
            (lower, upper, align(buffer.size(), shared), alignment)
        }))
    }

    /// The end of the highest of `members`, whose offsets are `offsets`.
    pub fn height(&self, members: &[usize], offsets: &[u64]) -> u64 {
        let ends = members
            .iter()
            .zip(offsets)
            .map(|(&index, offset)| offset + self.buffer(index).size());
        ends.max().unwrap_or(0)
    }
}

/// One memory being filled with some of `members`, which are named by their position there.
pub(crate) struct Space<'a> {
    conflicts: &'a Conflicts<'a>,
    members: &'a [usize],
    placed: Placed<'a>,
}

enum Placed<'a> {
    /// Member `m` has the patches `starts[m]..starts[m + 1]`.
    Indexed {
        occupancy: Occupancy,
        patches: Vec<Patch>,
        starts: Vec<usize>,
    },
    Listed(Listed<'a>),
}

impl<'a> Space<'a> {
    pub fn new(conflicts: &'a Conflicts<'a>, members: &'a [usize]) -> Self {
        let placed = match &conflicts.streams {
            Some(streams) if streams.is_exact() => Placed::Listed(Listed::new(streams)),
            _ => Self::indexed(conflicts, members),
        };
        Self {
            conflicts,
            members,
            placed,
        }
    }

    fn indexed(conflicts: &Conflicts, members: &[usize]) -> Placed<'a> {
        let (mut pieces, mut starts) = (Vec::with_capacity(members.len()), vec![0]);
        for &index in members {
            let buffer = conflicts.buffer(index);
            if conflicts.has_gaps(index) {
                pieces.extend(
                    buffer
                        .pieces()
                        .map(|piece| ((piece.lower, piece.upper), piece.bytes)),
                );
            } else {
                pieces.push((conflicts.span(index), 0..buffer.size()));
            }
            starts.push(pieces.len());
        }
        let (spans, count) = sections(pieces.iter().map(|piece| piece.0));
        let patches = spans
            .into_iter()
            .zip(pieces)
            .map(|((lower, upper), (_, bytes))| Patch {
                lower,
                upper,
                from: bytes.start,
                to: bytes.end,
            });
        Placed::Indexed {
            occupancy: Occupancy::new(count),
            patches: patches.collect(),
            starts,
        }
    }

    pub fn buffer(&self, member: usize) -> &'a Buffer {
        self.conflicts.buffer(self.members[member])
    }

    /// The lowest aligned offset from `least` up that is free for `member`.
    pub fn lowest(&mut self, member: usize, least: u64) -> u64 {
        let (size, alignment) = (self.buffer(member).size(), self.buffer(member).alignment());
        match &mut self.placed {
            Placed::Indexed {
                occupancy,
                patches,
                starts,
            } => occupancy.lowest(
                &patches[starts[member]..starts[member + 1]],
                alignment,
                least,
            ),
            Placed::Listed(listed) => listed.lowest(self.members[member], size, alignment, least),
        }
    }

    pub fn occupy(&mut self, member: usize, offset: u64) {
        let size = self.buffer(member).size();
        match &mut self.placed {
            Placed::Indexed {
                occupancy,
                patches,
                starts,
            } => {
                occupancy.occupy(&patches[starts[member]..starts[member + 1]], offset);
            }
            Placed::Listed(listed) => listed.occupy(self.members[member], offset, size),
        }
    }

    /// Places every member: the fixed ones, then those whose `wish` is free, then the rest in
    /// `order`, each as low as it goes.
    pub fn fill(mut self, order: &[u32], wish: impl Fn(&Buffer) -> Option<u64>) -> Vec<u64> {
        let mut offsets: Vec<_> = (0..self.members.len())
            .map(|m| self.buffer(m).offset())
            .collect();
        for (member, offset) in offsets.iter().enumerate() {
            offset.inspect(|&offset| self.occupy(member, offset));
        }
        for wishes_only in [true, false] {
            for member in order.iter().map(|&member| member as usize) {
                let least = if wishes_only {
                    wish(self.buffer(member))
                } else {
                    Some(0)
                };
                let Some(least) = least.filter(|_| offsets[member].is_none()) else {
                    continue;
                };
                let offset = self.lowest(member, least);
                if offset == least || !wishes_only {
                    self.occupy(member, offset);
                    offsets[member] = Some(offset);
                }
            }
        }
        offsets.into_iter().flatten().collect()
    }
}

/// Positions in `members`, sorted by `key` and then by position.
pub(crate) fn order_by<K: Ord>(members: &[usize], key: impl Fn(usize) -> K) -> Vec<u32> {
    let mut order: Vec<u32> = (0..members.len() as u32).collect();
    order.sort_by_cached_key(|&member| key(members[member as usize]));
    order
}
