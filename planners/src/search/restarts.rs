//! When an engine starts again, and from what.

use super::engine::Style;
use super::numbers::{Random, luby};
use alloc::vec::Vec;

/// Failures in the shortest attempt of each style.
const RESTARTING_FAILURES: u64 = 50;
const CLIMBING_FAILURES: u64 = 20;

/// The share of a climber's attempts that start from nothing.
const FRESH_SHARE: f32 = 0.1;

/// What is left of a climber's record after each attempt; its fading allows a sideways step.
const RECORD_FADE: f32 = 0.998;

/// The schedule of one engine's attempts. `T` is its type for offsets.
pub(super) struct Restarts<T> {
    style: Style,
    pub capacity: u64,
    /// Attempts begun at this capacity.
    pub attempts: u64,
    failures_left: u64,
    /// The offsets and items of the partial plan that covered the most area.
    deepest: Vec<(T, usize)>,
    deepest_area: f32,
    /// Whether this attempt began with items that it will never move.
    founded: bool,
}

impl<T: Ord> Restarts<T> {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            capacity: 0,
            attempts: 0,
            failures_left: 0,
            deepest: Vec::new(),
            deepest_area: 0.0,
            founded: false,
        }
    }

    /// A partial plan stays valid under a larger capacity, so it is kept then.
    pub fn aim(&mut self, capacity: u64) {
        if capacity < self.capacity {
            self.deepest.clear();
            self.deepest_area = 0.0;
        }
        if capacity != self.capacity {
            (self.capacity, self.attempts, self.failures_left) = (capacity, 0, 0);
        }
    }

    pub fn is_due(&self) -> bool {
        self.failures_left == 0
    }

    /// Begins an attempt, and returns the offsets and items that it is to build on, lowest first.
    pub fn begin(&mut self, random: &mut Random) -> &[(T, usize)] {
        let mut kept = 0;
        self.failures_left = match self.style {
            Style::Restarting => RESTARTING_FAILURES * luby(self.attempts),
            Style::Proving => RESTARTING_FAILURES << self.attempts.min(56),
            Style::Climbing => CLIMBING_FAILURES * luby(self.attempts).min(2),
        };
        self.deepest_area *= RECORD_FADE;
        if !self.deepest.is_empty() && random.fraction() >= FRESH_SHARE {
            self.deepest.sort_unstable();
            let upper_half = self.deepest.len().div_ceil(2);
            kept = self.deepest.len() - 1 - random.below(upper_half);
        }
        self.attempts += 1;
        self.founded = kept > 0;
        &self.deepest[..kept]
    }

    /// Counts a dead end that was reached with `area` covered by the items `placed`.
    pub fn fail(&mut self, area: f32, placed: impl Iterator<Item = (T, usize)>) {
        self.failures_left = self.failures_left.saturating_sub(1);
        if self.style == Style::Climbing && area > self.deepest_area {
            self.deepest_area = area;
            self.deepest.clear();
            self.deepest.extend(placed);
        }
    }

    /// Ends an attempt that has nothing left to try. True if that proves that nothing fits.
    pub fn exhaust(&mut self) -> bool {
        self.failures_left = 0;
        !self.founded
    }
}
