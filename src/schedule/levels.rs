//! Resident bytes over time, with additions and maxima over spans in logarithmic time.

use std::ops::Range;

/// A segment tree in which each node holds how far its maximum lies from its parent's, so that
/// nothing is ever pushed down. The root holds the peak itself.
pub(super) struct Levels {
    leaves: usize,
    relative: Vec<i64>,
}

/// Stands for no level at all, and is far enough from `i64::MIN` to take additions.
const ABSENT: i64 = i64::MIN / 4;

impl Levels {
    pub fn new(profile: &[u64]) -> Self {
        // A spare leaf at each end lets every span be walked from the outside.
        let leaves = (profile.len() + 2).next_power_of_two();
        let mut relative = vec![ABSENT; 2 * leaves];
        for (leaf, &level) in relative[leaves + 1..].iter_mut().zip(profile) {
            *leaf = level as i64;
        }
        relative[..leaves].fill(0);
        let mut levels = Self { leaves, relative };
        (1..leaves).rev().for_each(|node| levels.lift(node));
        levels
    }

    pub fn peak(&self) -> u64 {
        self.relative[1].max(0) as u64
    }

    /// The first time at which the peak is reached.
    pub fn peak_time(&self) -> usize {
        let mut node = 1;
        while node < self.leaves {
            node = 2 * node + usize::from(self.relative[2 * node] < 0);
        }
        node - self.leaves - 1
    }

    pub fn add(&mut self, span: Range<usize>, bytes: i64) {
        if span.is_empty() || bytes == 0 {
            return;
        }
        let (mut left, mut right) = (self.leaves + span.start, self.leaves + span.end + 1);
        while left ^ right != 1 {
            self.relative[left ^ 1] += if left % 2 == 0 { bytes } else { 0 };
            self.relative[right ^ 1] += if right % 2 == 1 { bytes } else { 0 };
            (left, right) = (left / 2, right / 2);
            self.lift(left);
            self.lift(right);
        }
        while left > 1 {
            left /= 2;
            self.lift(left);
        }
    }

    /// The highest level in `span`; zero if it is empty.
    pub fn max(&self, span: Range<usize>) -> u64 {
        if span.is_empty() {
            return 0;
        }
        let (mut left, mut right) = (self.leaves + span.start, self.leaves + span.end + 1);
        let (mut from_left, mut from_right) = (ABSENT, ABSENT);
        while left ^ right != 1 {
            if left % 2 == 0 {
                from_left = from_left.max(self.relative[left ^ 1]);
            }
            if right % 2 == 1 {
                from_right = from_right.max(self.relative[right ^ 1]);
            }
            (left, right) = (left / 2, right / 2);
            from_left += self.relative[left];
            from_right += self.relative[right];
        }
        let mut highest = from_left.max(from_right);
        while left > 1 {
            left /= 2;
            highest += self.relative[left];
        }
        highest.max(0) as u64
    }

    /// Moves the larger of a node's children's levels into the node.
    fn lift(&mut self, node: usize) {
        let larger = self.relative[2 * node].max(self.relative[2 * node + 1]);
        self.relative[2 * node] -= larger;
        self.relative[2 * node + 1] -= larger;
        self.relative[node] += larger;
    }
}

#[cfg(test)]
mod tests {
    use super::Levels;

    #[test]
    fn agrees_with_a_plain_array_on_every_span() {
        for length in 1..20usize {
            let mut plain: Vec<u64> = (0..length as u64).map(|at| 1000 + at * 7 % 5).collect();
            let mut levels = Levels::new(&plain);
            let spans =
                || (0..length).flat_map(|start| (start + 1..=length).map(move |end| start..end));
            for (round, span) in spans().enumerate() {
                let bytes = (round * 5 % 9) as i64 - 4;
                levels.add(span.clone(), bytes);
                plain[span]
                    .iter_mut()
                    .for_each(|level| *level = level.wrapping_add_signed(bytes));
                for span in spans() {
                    assert_eq!(Some(&levels.max(span.clone())), plain[span].iter().max());
                }
                assert_eq!(Some(&levels.peak()), plain.iter().max());
                assert_eq!(
                    Some(levels.peak_time()),
                    plain.iter().position(|&level| level == levels.peak())
                );
            }
        }
    }
}
