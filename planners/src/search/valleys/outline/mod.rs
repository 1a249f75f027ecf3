//! A partial plan: the outline of what is placed, each unplaced block's floor, and an undo trail.

mod overload;

use super::part::Part;
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// A height, and whether a block could rest there or only waste lies beneath.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level(i64);

impl Level {
    const GROUND: Self = Self(1);

    pub fn new(height: i64, solid: bool) -> Self {
        Self(height << 1 | i64::from(solid))
    }

    pub fn height(self) -> i64 {
        self.0 >> 1
    }

    pub fn solid(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The sections whose state explains a failure. Long parts share a bit among neighbours.
pub(super) type Blame = u128;

/// A dead end.
pub(super) struct Failure {
    pub section: usize,
    pub blame: Blame,
}

/// Stands for the bottom of the arena in `Outline::top`.
pub(super) const GROUND: u32 = u32::MAX;

/// A step that `Outline::undo` takes back.
struct Step {
    sections: Range<usize>,
    placed: Option<usize>,
    floors: usize,
    area: f32,
}

pub(super) struct Outline<'a> {
    pub part: &'a Part,
    pub capacity: i64,
    /// Each block's highest offset.
    pub limit: Vec<i64>,
    pub level: Vec<Level>,
    /// The highest placed block in each section.
    pub top: Vec<u32>,
    /// The capacity less each section's unplaced units.
    pub room: Vec<i64>,
    /// Unplaced blocks that cover both section `s - 1` and section `s`.
    pub crossing: Vec<u32>,
    /// Sections changed since their valley was last surveyed.
    pub dirty: Vec<bool>,
    /// An unplaced block's lowest offset; a placed block's offset.
    pub floor: Vec<Level>,
    pub unplaced: Vec<u64>,
    /// What the placed blocks cover, in units times sections.
    pub area: f32,
    pub work: u64,
    steps: Vec<Step>,
    old_sections: Vec<(Level, u32)>,
    old_floors: Vec<(u32, Level)>,
    low: Vec<(i64, u32)>,
    reach: Vec<i64>,
    blame_shift: u32,
}

impl<'a> Outline<'a> {
    pub fn new(part: &'a Part) -> Self {
        let (blocks, sections) = (part.blocks.len(), part.sections);

        Self {
            part,
            capacity: 0,
            limit: vec![0; blocks],
            level: vec![Level::GROUND; sections],
            top: vec![GROUND; sections],
            room: vec![0; sections],
            crossing: part.crossing.clone(),
            dirty: vec![true; sections],
            floor: vec![Level::GROUND; blocks],
            unplaced: vec![0; blocks.div_ceil(64)],
            area: 0.0,
            work: 0,
            steps: Vec::new(),
            old_sections: Vec::new(),
            old_floors: Vec::new(),
            low: Vec::new(),
            reach: vec![0; sections],
            blame_shift: sections
                .div_ceil(Blame::BITS as usize)
                .next_power_of_two()
                .ilog2(),
        }
    }

    /// Starts again with only the `foundation` placed: offsets and blocks, lowest first. False if
    /// it is already clear that the rest cannot fit in `capacity` bytes.
    pub fn reset(&mut self, capacity: u64, foundation: &[(i64, usize)]) -> bool {
        let part = self.part;
        self.steps.clear();
        self.old_sections.clear();
        self.old_floors.clear();
        self.level.fill(Level::GROUND);
        self.top.fill(GROUND);
        self.dirty.fill(true);
        self.crossing.copy_from_slice(&part.crossing);
        (self.capacity, self.area) = (0, 0.0);
        self.work += (200 + 25 * part.blocks.len() + 3 * part.sections) as u64;
        for (index, block) in part.blocks.iter().enumerate() {
            self.limit[index] = part.limit(block, capacity);
            self.capacity = self.capacity.max(self.limit[index] + block.size);
            self.unplaced[index / 64] |= 1 << (index % 64);
        }
        for (room, load) in self.room.iter_mut().zip(&part.load) {
            *room = self.capacity - load;
        }
        for &(offset, index) in foundation {
            let block = &part.blocks[index];
            self.floor[index] = Level::new(offset, true);
            self.level[block.sections()].fill(Level::new(offset + block.size, true));
            self.work += 20 + block.sections().len() as u64;
            self.occupy(index);
        }
        let mut highest = 0;
        for (index, block) in part.blocks.iter().enumerate() {
            if self.is_unplaced(index) {
                let under = if foundation.is_empty() {
                    &[]
                } else {
                    &self.level[block.sections()]
                };
                self.work += under.len() as u64;
                let lowest = Level::new(block.fixed.unwrap_or(0), true);
                self.floor[index] =
                    lift(part, index, under.iter().copied().fold(lowest, Level::max));
                if self.floor[index].height() > self.limit[index] {
                    return false;
                }
                highest = highest.max(self.floor[index].height());
            }
        }
        self.check(0..part.sections, highest).is_ok()
    }

    /// The offsets and indices of the placed blocks.
    pub fn placed(&self) -> impl Iterator<Item = (i64, usize)> {
        let placed = (0..self.floor.len()).filter(|&index| !self.is_unplaced(index));
        placed.map(|index| (self.floor[index].height(), index))
    }

    pub fn blame(&self, sections: Range<usize>) -> Blame {
        let (first, last) = (
            sections.start >> self.blame_shift,
            (sections.end - 1) >> self.blame_shift,
        );
        (Blame::MAX << first) & (Blame::MAX >> (Blame::BITS as usize - 1 - last))
    }

    pub fn is_unplaced(&self, block: usize) -> bool {
        self.unplaced[block / 64] >> (block % 64) & 1 == 1
    }

    /// The top of the highest placed block in a section; only waste lies above it.
    pub fn solid_height(&self, section: usize) -> i64 {
        match self.top[section] {
            GROUND => 0,
            top => self.floor[top as usize].height() + self.part.blocks[top as usize].size,
        }
    }

    /// Puts a block on its floor. Like `waste`, it needs an `undo` even when it fails.
    pub fn place(&mut self, index: usize) -> Result<(), Failure> {
        let block = &self.part.blocks[index];
        let sections = block.sections();
        self.record(sections.clone(), Some(index));
        self.occupy(index);
        self.raise(
            sections,
            Level::new(self.floor[index].height() + block.size, true),
        )
    }

    fn occupy(&mut self, index: usize) {
        let block = &self.part.blocks[index];
        let sections = block.sections();
        self.area += block.area();
        self.unplaced[index / 64] &= !(1 << (index % 64));
        self.top[sections.clone()].fill(index as u32);
        self.room[sections.clone()]
            .iter_mut()
            .for_each(|room| *room += block.size);
        self.crossing[sections.start + 1..sections.end]
            .iter_mut()
            .for_each(|count| *count -= 1);
    }

    /// Leaves `sections` empty up to `height`.
    pub fn waste(&mut self, sections: Range<usize>, height: i64) -> Result<(), Failure> {
        self.record(sections.clone(), None);
        self.raise(sections, Level::new(height, false))
    }

    /// Takes back the latest step and returns the sections it had changed.
    pub fn undo(&mut self) -> Blame {
        let Some(Step {
            sections,
            placed,
            floors,
            area,
        }) = self.steps.pop()
        else {
            return 0;
        };
        self.area = area;
        self.work += (sections.len() + self.old_floors.len() - floors) as u64;
        for (index, floor) in self.old_floors.drain(floors..) {
            self.floor[index as usize] = floor;
        }
        let old = self
            .old_sections
            .drain(self.old_sections.len() - sections.len()..);
        let now = self.level[sections.clone()]
            .iter_mut()
            .zip(&mut self.top[sections.clone()]);
        now.zip(old)
            .for_each(|((level, top), old)| (*level, *top) = old);
        if let Some(index) = placed {
            let size = self.part.blocks[index].size;
            self.unplaced[index / 64] |= 1 << (index % 64);
            self.room[sections.clone()]
                .iter_mut()
                .for_each(|room| *room -= size);
            self.crossing[sections.start + 1..sections.end]
                .iter_mut()
                .for_each(|count| *count += 1);
        }
        self.touch(&sections);
        self.blame(sections)
    }

    fn record(&mut self, sections: Range<usize>, placed: Option<usize>) {
        let old = self.level[sections.clone()]
            .iter()
            .zip(&self.top[sections.clone()]);
        self.old_sections
            .extend(old.map(|(level, top)| (*level, *top)));
        self.touch(&sections);
        self.work += 40 + 2 * sections.len() as u64;
        self.steps.push(Step {
            sections,
            placed,
            floors: self.old_floors.len(),
            area: self.area,
        });
    }

    /// Neighbours count as changed, because their walls did.
    fn touch(&mut self, sections: &Range<usize>) {
        self.dirty[sections.start.saturating_sub(1)..self.part.sections.min(sections.end + 1)]
            .fill(true);
    }

    fn raise(&mut self, sections: Range<usize>, level: Level) -> Result<(), Failure> {
        let part = self.part;
        self.level[sections.clone()].fill(level);
        let (mut start, mut end, mut highest) = (sections.start, sections.end, level.height());
        let (mut stuck, mut lifted) = (None, 0);
        self.work += part.overlapping(&self.unplaced, sections.clone(), |index| {
            let old = self.floor[index];
            // A lower level can still support a block whose alignment rounds it up to its floor.
            if old >= level && (part.plain || old.solid()) {
                return;
            }
            let block = &part.blocks[index];
            let floor = if part.plain {
                level
            } else {
                lift(part, index, level)
            };
            if floor <= old {
                return;
            }
            self.old_floors.push((index as u32, old));
            self.floor[index] = floor;
            if floor.height() > self.limit[index] {
                stuck = Some(index);
            }
            start = start.min(block.start as usize);
            end = end.max(block.end as usize);
            highest = highest.max(floor.height());
            lifted += 1;
        });
        self.work += lifted * if part.plain { 3 } else { 15 };
        self.check(start..end, highest)?;
        match stuck {
            Some(index) => {
                let section = sections.start.max(part.blocks[index].start as usize);
                Err(Failure {
                    section,
                    blame: self.blame(section..section + 1),
                })
            }
            None => Ok(()),
        }
    }
}

/// The lowest level from `level` up that is aligned and clear of fixed blocks.
fn lift(part: &Part, index: usize, level: Level) -> Level {
    let block = &part.blocks[index];
    let mut floor = Level::new(block.align(level.height()), level.solid());
    for &(low, high) in part.obstacles.above(index, floor.height()) {
        if low >= floor.height() {
            break;
        }
        if high > floor.height() {
            floor = Level::new(block.align(high), true);
        }
    }
    floor
}
