//! Finds the valleys of an outline and what may lie at the bottom of each.
//!
//! Every rule here holds in one particular plan, if any plan fits: the one with the least sum of
//! area times offset, with ties going to the plan that puts longer, then higher-priority, blocks
//! lower. So the rules can be combined without losing completeness.

use super::outline::{Failure, GROUND, Level, Outline};
use super::strategy::Strategy;
use alloc::{vec, vec::Vec};
use core::ops::Range;

const NO_WALL: i64 = i64::MAX;

/// A flat run of sections that unplaced blocks leave only towards higher ground.
#[derive(Clone, Default)]
pub(super) struct Valley {
    pub sections: Range<usize>,
    pub height: i64,
    /// The heights of the neighbours, or `NO_WALL` where no unplaced block reaches them.
    pub walls: [i64; 2],
    /// The lowest offset above `height` that does not depend on a block lying at `height`.
    pub next: i64,
    /// A move that needs no choice.
    pub forced: Option<Move>,
    /// The section that is best to branch on, and its cost.
    pub section: usize,
    pub cost: f32,
}

impl Valley {
    /// The sections that decide what the valley holds.
    pub fn with_walls(&self) -> Range<usize> {
        let [left, right] = self.walls.map(|wall| usize::from(wall != NO_WALL));
        self.sections.start - left..self.sections.end + right
    }
}

#[derive(Clone, Copy)]
pub(super) enum Move {
    Place(u32),
    Waste { start: u32, end: u32, height: i64 },
}

pub(super) struct Survey {
    /// The latest survey of the valley that starts at each section.
    valleys: Vec<Valley>,
    /// Whether a block inside a surveyed valley may lie at its bottom.
    viable: Vec<bool>,
    candidates: Vec<u32>,
    reached: Vec<bool>,
    finishes: Vec<bool>,
    counts: Vec<i32>,
}

impl Survey {
    pub fn new(blocks: usize, sections: usize) -> Self {
        Self {
            valleys: vec![Valley::default(); sections],
            viable: vec![false; blocks],
            candidates: Vec::new(),
            reached: vec![false; sections + 1],
            finishes: vec![false; sections + 1],
            counts: vec![0; sections + 1],
        }
    }

    /// The valley to work on next, or `None` once every block is placed.
    pub fn choose(
        &mut self,
        outline: &mut Outline,
        strategy: &Strategy,
    ) -> Result<Option<Valley>, Failure> {
        let sections = outline.part.sections;
        outline.work += 20 + sections as u64;
        let (mut best, mut least) = (None, f32::INFINITY);
        let mut end = 0;
        while end < sections {
            let start = end;
            let height = outline.level[start].height();
            end += 1;
            let rest = outline.level[end..].iter().zip(&outline.crossing[end..]);
            end += rest
                .take_while(|(level, crossing)| level.height() == height && **crossing > 0)
                .count();
            let wall = |boundary: usize, section: usize| {
                if outline.crossing[boundary] > 0 {
                    outline.level[section].height()
                } else {
                    NO_WALL
                }
            };
            let walls = [wall(start, start.wrapping_sub(1)), wall(end, end)];
            if walls[0] < height || walls[1] < height || outline.room[start] == outline.capacity {
                continue;
            }
            if outline.dirty[start..end].contains(&true) {
                let next = walls[0].min(walls[1]);
                let valley = Valley {
                    sections: start..end,
                    height,
                    walls,
                    next,
                    ..Valley::default()
                };
                self.valleys[start] = self.inspect(outline, strategy, valley)?;
                outline.dirty[start..end].fill(false);
            }
            let valley = &self.valleys[start];
            if valley.forced.is_some() {
                return Ok(Some(valley.clone()));
            }
            if best.is_none() || valley.cost < least {
                (best, least) = (Some(start), valley.cost);
            }
        }
        Ok(best.map(|start| self.valleys[start].clone()))
    }

    /// Lists the blocks that may cover the valley's chosen section. Returns the move that leaves
    /// the section empty instead, if there is room for that.
    pub fn options(
        &self,
        outline: &mut Outline,
        valley: &Valley,
        mut visit: impl FnMut(usize),
    ) -> Option<Move> {
        let (part, section) = (outline.part, valley.section);
        let mut height = valley.next;
        outline.work += part.inside(&outline.unplaced, valley.sections.clone(), |index| {
            let block = &part.blocks[index];
            if !self.viable[index] {
            } else if block.sections().contains(&section) {
                visit(index);
            } else {
                height = height.min(valley.height + block.size);
            }
        });
        let waste = Move::Waste {
            start: section as u32,
            end: section as u32 + 1,
            height,
        };
        (height <= outline.room[section]).then_some(waste)
    }

    fn inspect(
        &mut self,
        outline: &mut Outline,
        strategy: &Strategy,
        mut valley: Valley,
    ) -> Result<Valley, Failure> {
        let Range { start, end } = valley.sections;
        self.list_candidates(outline, &strategy.priority, &mut valley);
        outline.work += 30 + 6 * (end - start) as u64 + 10 * self.candidates.len() as u64;
        if valley.forced.is_some() {
            return Ok(valley);
        }
        let blocks = &outline.part.blocks;
        let blame = outline.blame(valley.with_walls());
        let tops = self
            .candidates
            .iter()
            .map(|&index| valley.height + blocks[index as usize].size);
        let next = tops.fold(valley.next, i64::min);
        // Whatever lies over an empty section rests on a wall or on a candidate, so at `next` or
        // higher, and all of the section's unplaced blocks must still fit above that.
        let may_waste = |section: usize| next <= outline.room[section];

        // Every section of the bottom is covered or left empty, so the bottom is a path from wall
        // to wall over candidates and sections with slack. A candidate on no such path is in no plan.
        self.reached[start..=end].fill(false);
        self.reached[start] = true;
        let mut ahead = self
            .candidates
            .iter()
            .map(|&index| &blocks[index as usize])
            .peekable();
        let mut furthest = start;
        for section in start..end {
            let here = self.reached[section];
            furthest = if here { section } else { furthest };
            self.reached[section + 1] |= here && may_waste(section);
            while let Some(block) = ahead.next_if(|block| block.start as usize == section) {
                self.reached[block.end as usize] |= here;
            }
        }
        if !self.reached[end] {
            return Err(Failure {
                section: furthest,
                blame,
            });
        }
        self.finishes[end] = true;
        self.counts[start..=end].fill(0);
        let mut behind = self
            .candidates
            .iter()
            .rev()
            .map(|&index| index as usize)
            .peekable();
        for section in (start..end).rev() {
            self.finishes[section] = self.finishes[section + 1] && may_waste(section);
            while let Some(index) = behind.next_if(|&index| blocks[index].start as usize == section)
            {
                let block_end = blocks[index].end as usize;
                if self.finishes[block_end] && self.reached[section] {
                    self.finishes[section] = true;
                    self.viable[index] = true;
                    self.counts[section] += 1;
                    self.counts[block_end] -= 1;
                }
            }
        }

        let (mut covering, mut best) = (0, None);
        for section in start..end {
            covering += self.counts[section];
            if covering > 0 {
                let empty =
                    may_waste(section) && self.reached[section] && self.finishes[section + 1];
                let options = covering + i32::from(empty);
                let cost = strategy.cost(outline, section, options);
                if best.is_none() || cost < valley.cost {
                    (best, valley.cost) = (Some(section), cost);
                }
            }
        }
        match best {
            Some(section) => valley.section = section,
            None => match (start..end).find(|&section| valley.next > outline.room[section]) {
                Some(section) => return Err(Failure { section, blame }),
                None => {
                    valley.forced = Some(Move::Waste {
                        start: start as u32,
                        end: end as u32,
                        height: valley.next,
                    })
                }
            },
        }
        Ok(valley)
    }

    fn list_candidates(&mut self, outline: &mut Outline, priority: &[f32], valley: &mut Valley) {
        let part = outline.part;
        let bottom = Level::new(valley.height, true);
        let outranks = |a: usize, b: usize| (priority[a], b) > (priority[b], a);
        // Such a block can trade places with its like, or be shifted by any amount.
        let slides = |index: usize| {
            let block = &part.blocks[index];
            block.alignment == 1
                && block.fixed.is_none()
                && outline.limit[index] + block.size == outline.capacity
        };
        let mut closed = valley.walls == [NO_WALL; 2];
        let mut spanning = None;
        self.candidates.clear();
        let work = part.inside(&outline.unplaced, valley.sections.clone(), |index| {
            let (block, floor) = (&part.blocks[index], outline.floor[index]);
            self.viable[index] = false;
            closed = closed && slides(index);
            if floor != bottom {
                if floor.height() > valley.height {
                    valley.next = valley.next.min(floor.height());
                }
                return;
            }
            // Its floor is its offset, so every plan has it here.
            if block.fixed.is_some() {
                valley.forced = Some(Move::Place(index as u32));
            }
            if closed
                && block.sections() == valley.sections
                && spanning.is_none_or(|other| outranks(index, other))
            {
                spanning = Some(index);
            }
            // Swapping two interchangeable blocks changes nothing, so the first goes first.
            if index > 0
                && part.blocks[index - 1].interchangeable(block)
                && outline.is_unplaced(index - 1)
            {
                return;
            }
            // Two blocks of one span, one directly on the other, fill the same bytes in either
            // order. Only the order with the higher rank beneath is tried.
            let under = outline.top[block.start as usize];
            if under != GROUND {
                let under = under as usize;
                if part.blocks[under].same_span(block)
                    && outranks(index, under)
                    && slides(index)
                    && slides(under)
                {
                    return;
                }
            }
            self.candidates.push(index as u32);
        });
        outline.work += work;
        // A block that spans all that it could meet may as well go beneath it all: those that were
        // below it slide up by its size, and the top stays where it was.
        if let Some(index) = spanning.filter(|_| closed) {
            valley.forced = Some(Move::Place(index as u32));
        }
    }
}

/// Whether an unplaced block would fit in the hole left by wasting `sections` up to `height`.
/// Any plan with that hole stays valid when the block moves down into it, so it is not the least.
pub(super) fn hole_could_be_filled(
    outline: &mut Outline,
    sections: Range<usize>,
    height: i64,
) -> bool {
    let part = outline.part;
    let (mut fits, mut work) = (false, 0);
    outline.work += part.inside(&outline.unplaced, sections, |index| {
        let block = &part.blocks[index];
        if !fits && block.fixed.is_none() {
            fits = block.sections().all(|section| {
                work += 3;
                block.align(outline.solid_height(section)) + block.size <= height
            });
        }
    });
    outline.work += work;
    fits
}
