//! Finds sections whose unplaced blocks can no longer fit, and explains why.

use super::{Failure, Level, Outline, lift};
use core::ops::Range;

impl Outline<'_> {
    /// In each of `sections` and for each height up to `highest`, the blocks that cannot go below
    /// that height must fit above it: they share the section, so they share no byte, and floors only
    /// rise as the search goes deeper.
    pub(super) fn check(&mut self, sections: Range<usize>, highest: i64) -> Result<(), Failure> {
        let part = self.part;
        let tight = |room: &i64| *room < highest;
        let rooms = &self.room[sections.clone()];
        let (Some(first), Some(last)) =
            (rooms.iter().position(tight), rooms.iter().rposition(tight))
        else {
            self.work += sections.len() as u64;
            return Ok(());
        };
        self.work += sections.len() as u64;
        let sections = sections.start + first..sections.start + last + 1;
        self.low.clear();
        self.work += part.overlapping(&self.unplaced, sections.clone(), |index| {
            if self.floor[index].height() < highest {
                self.low.push((self.floor[index].height(), index as u32));
            }
        });
        self.low.sort_unstable_by_key(|low| low.0);
        // How high the blocks seen so far, with all the section's slack, can fill each section.
        self.reach[sections.clone()].copy_from_slice(&self.room[sections.clone()]);
        for &(floor, index) in &self.low {
            let block = &part.blocks[index as usize];
            let span =
                sections.start.max(block.start as usize)..sections.end.min(block.end as usize);
            self.work += 16 + span.len() as u64 / 2;
            // Gathering sign bits vectorises where a comparison would not.
            let mut signs = 0;
            for reach in &mut self.reach[span.clone()] {
                signs |= *reach - floor;
                *reach += block.size;
            }
            if signs < 0 {
                let short = span
                    .clone()
                    .find(|&section| self.reach[section] - block.size < floor);
                return Err(self.overload(short.unwrap_or(span.start), floor));
            }
        }
        let last = highest.min(self.capacity);
        match sections
            .into_iter()
            .find(|&section| self.reach[section] < last)
        {
            Some(section) => Err(self.overload(section, last)),
            None => Ok(()),
        }
    }

    /// The section nearest to `section` that keeps a block at or above `height`, unless the block
    /// can be lower or never could.
    fn wall_under(&self, index: usize, section: usize, height: i64) -> Option<usize> {
        let block = &self.part.blocks[index];
        let holds = |level: Level| lift(self.part, index, level).height() >= height;
        if self.floor[index].height() < height || holds(Level::new(block.fixed.unwrap_or(0), true))
        {
            return None;
        }
        let span = block.sections();
        let outwards =
            (0..span.len()).flat_map(|away| [section.wrapping_sub(away), section + away]);
        outwards
            .filter(|wall| span.contains(wall))
            .find(|&wall| holds(self.level[wall]))
    }

    /// Explains why too much of `section` lies at or above `height`: in a plain part each such
    /// block crosses the nearest wall of that height on one side.
    fn overload(&mut self, section: usize, height: i64) -> Failure {
        let mut blame = self.blame(section..section + 1);
        if !self.part.plain {
            let mut walked = 0;
            self.work += self
                .part
                .overlapping(&self.unplaced, section..section + 1, |index| {
                    if let Some(wall) = self.wall_under(index, section, height) {
                        blame |= self.blame(wall..wall + 1);
                        walked += 1 + wall.abs_diff(section) as u64;
                    }
                });
            self.work += 20 * walked;
            return Failure { section, blame };
        }
        let is_wall = |&wall: &usize| self.level[wall].height() >= height;
        if !is_wall(&section) {
            let left = (0..section)
                .rev()
                .take_while(|&s| self.crossing[s + 1] > 0)
                .find(is_wall);
            let right = (section + 1..self.part.sections)
                .take_while(|&s| self.crossing[s] > 0)
                .find(is_wall);
            for wall in left.into_iter().chain(right) {
                blame |= self.blame(wall..wall + 1);
            }
        }
        Failure { section, blame }
    }
}
