//! Lowest-fit placement under every constraint.

use crate::Buffer;
use crate::conflicts::{Conflicts, Members};
use crate::heuristics::Limit;
use crate::heuristics::layout::{Offsets, sections};
use crate::heuristics::lowest_fit::UNPLACED;
use crate::heuristics::occupancy::{Occupancy, Patch};
use crate::heuristics::taken::Avoided;
use crate::index::{BlockId, BufferId, Id, Table};
use crate::streams::{Clocks, Ends, Listed, Streams};
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// One memory being filled with some of `members`.
pub(crate) struct Space<'a> {
    conflicts: Conflicts<'a>,
    members: &'a Members,
    placed: Placed<'a>,
    offsets: Offsets,
    /// Ranges of bytes looked at so far.
    pub work: u64,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each memory")]
enum Placed<'a> {
    Indexed(Lifetimes, Option<Uses<'a>>),
    Listed(Listed<'a>),
}

/// Finds the buffers that are live together with one, in the numbered order of steps.
struct Lifetimes {
    occupancy: Occupancy,
    patches: Vec<Patch>,
    /// Member `m` has the patches `starts[m]..starts[m + 1]`.
    starts: Vec<u32>,
}

/// Finds the others that it is concurrent with. Of two buffers whose lifetimes are apart but that
/// are not ordered, each has a first or last use in the other's [shadow](Clocks::shadow).
struct Uses<'a> {
    clocks: &'a Clocks,
    ends: &'a Table<BufferId, Ends>,
    /// Has a section, or *point*, for each slot that is such a use.
    occupancy: Occupancy,
    /// For each slot, the number of points before it.
    points: Vec<u32>,
}

impl Lifetimes {
    /// With `whole_spans`, concurrent steps need no other care.
    fn new(conflicts: Conflicts, members: &Members, whole_spans: bool) -> Self {
        let (mut pieces, mut starts) = (Vec::with_capacity(members.len()), vec![0]);
        for &id in members.iter() {
            let buffer = conflicts.buffer(id);
            if conflicts.has_gaps(id) {
                pieces.extend(buffer.pieces().map(|p| ((p.lower, p.upper), p.bytes)));
            } else if whole_spans {
                pieces.push((conflicts.span(id), 0..buffer.size()));
            } else {
                pieces.push(((buffer.lower(), buffer.upper()), 0..buffer.size()));
            }
            starts.push(pieces.len() as u32);
        }
        let (spans, count) = sections(pieces.iter().map(|piece| piece.0));
        let occupancy = Occupancy::new(count, spans.iter().copied());
        let patches = (spans.into_iter().zip(pieces)).map(|((lower, upper), (_, bytes))| Patch {
            lower,
            upper,
            from: bytes.start,
            to: bytes.end,
        });
        Self {
            occupancy,
            patches: patches.collect(),
            starts,
        }
    }

    fn patches_of(&self, member: BlockId) -> Range<usize> {
        self.starts[member.index()] as usize..self.starts[member.index() + 1] as usize
    }
}

impl<'a> Uses<'a> {
    fn new(streams: &'a Streams, members: &Members) -> Option<Self> {
        let (clocks, ends) = (streams.clocks()?, &streams.ends);
        let steps = members.iter().flat_map(|&member| ends[member].steps());
        let slots = Vec::from_iter(steps.map(|step| clocks.slot(step)));
        let mut points = vec![0; clocks.slots() + 1];
        slots.iter().for_each(|&slot| points[slot + 1] = 1);
        (0..clocks.slots()).for_each(|slot| points[slot + 1] += points[slot]);
        let spans = slots.iter().map(|&slot| (points[slot], points[slot + 1]));
        Some(Self {
            clocks,
            ends,
            occupancy: Occupancy::new(points[clocks.slots()], spans),
            points,
        })
    }

    /// `size` bytes over the points among `slots`, if there are any.
    fn patch(&self, slots: Range<usize>, size: u64) -> Option<Patch> {
        let (lower, upper) = (self.points[slots.start], self.points[slots.end]);
        (lower < upper).then_some(Patch {
            lower,
            upper,
            from: 0,
            to: size,
        })
    }
}

impl<'a> Space<'a> {
    pub fn new(conflicts: Conflicts<'a>, members: &'a Members) -> Self {
        let uses = conflicts.streams.and_then(|s| Uses::new(s, members));
        let placed = match conflicts.streams {
            Some(streams) if uses.is_none() && streams.is_exact() => {
                Placed::Listed(Listed::new(streams))
            }
            _ => Placed::Indexed(Lifetimes::new(conflicts, members, uses.is_none()), uses),
        };
        Self {
            conflicts,
            members,
            placed,
            offsets: Offsets::filled(UNPLACED, members.len()),
            work: 0,
        }
    }

    pub fn buffer(&self, member: BlockId) -> &'a Buffer {
        self.conflicts.buffer(self.members[member])
    }

    pub fn holds(&self, member: BlockId) -> bool {
        self.offsets[member] != UNPLACED
    }

    /// The lowest aligned offset from `least` up that is free for `member`.
    pub fn lowest(&mut self, member: BlockId, least: u64) -> u64 {
        let (size, alignment) = (self.buffer(member).size(), self.buffer(member).alignment());
        let buffer = self.members[member];
        match &self.placed {
            Placed::Indexed(lifetimes, uses) => {
                let mut avoided = Avoided::default();
                if let Some(uses) = uses {
                    for slots in uses.clocks.shadow(&uses.ends[buffer]) {
                        let patch = uses.patch(slots, size);
                        uses.occupancy.gather(patch.as_slice(), &mut avoided);
                    }
                }
                let patches = &lifetimes.patches[lifetimes.patches_of(member)];
                lifetimes.occupancy.gather(patches, &mut avoided);
                avoided.lowest(alignment, least, &mut self.work)
            }
            Placed::Listed(listed) => listed.lowest(buffer, size, alignment, least, &mut self.work),
        }
    }

    pub fn occupy(&mut self, member: BlockId, offset: u64) {
        debug_assert!(!self.holds(member));
        let (buffer, size) = (self.members[member], self.buffer(member).size());
        self.offsets[member] = offset;
        match &mut self.placed {
            Placed::Indexed(lifetimes, uses) => {
                let patches = &lifetimes.patches[lifetimes.patches_of(member)];
                lifetimes.occupancy.occupy(patches, offset);
                if let Some(uses) = uses {
                    for step in uses.ends[buffer].steps() {
                        let slot = uses.clocks.slot(step);
                        let patch = uses.patch(slot..slot + 1, size);
                        uses.occupancy.occupy(patch.as_slice(), offset);
                    }
                }
            }
            Placed::Listed(listed) => listed.occupy(buffer, offset, size),
        }
    }

    /// Puts the fixed members, and then those of `order` whose `wish` is free, where they want.
    fn grant(&mut self, order: &[BlockId], wish: impl Fn(&Buffer) -> Option<u64>) {
        for member in self.members.ids() {
            if let Some(fixed) = self.buffer(member).offset().filter(|_| !self.holds(member)) {
                self.occupy(member, fixed);
            }
        }
        for &member in order {
            if let Some(wish) = wish(self.buffer(member))
                && !self.holds(member)
                && self.lowest(member, wish) == wish
            {
                self.occupy(member, wish);
            }
        }
    }

    /// Places the fixed members, and then all the rest in `order`, each as low as it goes.
    /// `None` if it passes the limit.
    pub fn fill(&mut self, order: &[BlockId], mut limit: Limit) -> Option<Offsets> {
        self.grant(&[], |_| None);
        for &member in order {
            if !self.holds(member) {
                let offset = self.lowest(member, 0);
                if offset + self.buffer(member).size() > limit.height || limit.halts() {
                    return None;
                }
                self.occupy(member, offset);
            }
        }
        debug_assert!(self.members.ids().all(|member| self.holds(member)));
        Some(core::mem::take(&mut self.offsets))
    }

    /// As [`fill`](Self::fill) with no limit, after the members whose `wish` is free.
    pub fn fill_all(mut self, order: &[BlockId], wish: impl Fn(&Buffer) -> Option<u64>) -> Offsets {
        self.grant(order, wish);
        self.fill(order, Limit::NONE).expect("there is no limit")
    }
}
