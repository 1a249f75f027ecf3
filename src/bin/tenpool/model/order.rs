//! The order in which training visits a data set's rows.

use serde::{Deserialize, Serialize};

/// A place in that order. With the batch size, it determines every later batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    pub rows: usize,
    /// `None` keeps the file's order.
    pub seed: Option<u64>,
    pub epoch: u64,
    /// Rows of this epoch that have been used.
    pub used: usize,
}

pub struct Order {
    position: Position,
    batch: usize,
    drop_last: bool,
    /// This epoch's rows in turn; empty until the epoch's first batch.
    sequence: Vec<usize>,
}

impl Order {
    /// `batch` must be from 1 to the number of rows.
    pub fn new(position: Position, batch: usize, drop_last: bool) -> Self {
        let mut order = Self {
            position,
            batch,
            drop_last,
            sequence: Vec::new(),
        };
        order.end_epoch_if_spent();
        order
    }

    pub fn position(&self) -> Position {
        self.position
    }

    fn batches_in(&self, rows: usize) -> u64 {
        (if self.drop_last {
            rows / self.batch
        } else {
            rows.div_ceil(self.batch)
        }) as u64
    }

    /// The steps from here until `epochs` have been completed.
    pub fn steps_until(&self, epochs: u64) -> u64 {
        let Position {
            rows, used, epoch, ..
        } = self.position;
        let Some(whole) = epochs.saturating_sub(epoch).checked_sub(1) else {
            return 0;
        };
        whole
            .saturating_mul(self.batches_in(rows))
            .saturating_add(self.batches_in(rows - used))
    }

    /// The size of the first short batch among the next `steps`, if there is one.
    pub fn short_batch(&self, steps: u64) -> Option<usize> {
        let left = self.position.rows - self.position.used;
        let reached = !self.drop_last && steps >= self.batches_in(left);
        Some(left % self.batch).filter(|&short| reached && short > 0)
    }

    /// Replaces `rows` with the next batch's.
    pub fn next(&mut self, rows: &mut Vec<usize>) {
        let Position {
            rows: all,
            seed,
            epoch,
            used,
        } = self.position;
        let places = used..all.min(used + self.batch);
        self.position.used = places.end;
        rows.clear();
        match seed {
            None => rows.extend(places),
            Some(seed) => {
                if self.sequence.is_empty() {
                    self.sequence.extend(0..all);
                    shuffle(&mut self.sequence, mix(seed) ^ epoch);
                }
                rows.extend(&self.sequence[places]);
            }
        }
        self.end_epoch_if_spent();
    }

    fn end_epoch_if_spent(&mut self) {
        let position = self.position;
        if self.batches_in(position.rows.saturating_sub(position.used)) == 0 {
            self.position = Position {
                epoch: position.epoch.saturating_add(1),
                used: 0,
                ..position
            };
            self.sequence.clear();
        }
    }
}

/// Fisher-Yates over SplitMix64. Checkpoints depend on this exact sequence, which is why it does
/// not come from a crate that may change it.
fn shuffle(rows: &mut [usize], seed: u64) {
    let mut state = mix(seed);
    for last in (1..rows.len()).rev() {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let other = (u128::from(mix(state)) * (last as u128 + 1)) >> 64;
        rows.swap(last, other as usize);
    }
}

fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::{Order, Position};

    fn order(seed: Option<u64>, drop_last: bool) -> Order {
        Order::new(
            Position {
                rows: 10,
                seed,
                epoch: 0,
                used: 0,
            },
            4,
            drop_last,
        )
    }

    fn epoch(order: &mut Order) -> Vec<Vec<usize>> {
        let steps = order.steps_until(order.position().epoch + 1);
        let batch = |_| {
            let mut rows = Vec::new();
            order.next(&mut rows);
            rows
        };
        (0..steps).map(batch).collect()
    }

    #[test]
    fn the_last_batch_is_short_or_dropped() {
        let batches = [vec![0, 1, 2, 3], vec![4, 5, 6, 7], vec![8, 9]];
        assert_eq!(epoch(&mut order(None, false)), batches);
        assert_eq!(epoch(&mut order(None, true)), batches[..2]);
        assert_eq!(
            [2, 3].map(|steps| order(None, false).short_batch(steps)),
            [None, Some(2)]
        );
    }

    #[test]
    fn each_epoch_visits_every_row_in_a_new_order() {
        let mut shuffled = order(Some(0), false);
        let (first, mut second) = (epoch(&mut shuffled).concat(), epoch(&mut shuffled).concat());
        assert_ne!(first, second);
        assert_ne!(first, epoch(&mut order(Some(1), false)).concat());
        second.sort_unstable();
        assert_eq!(second, Vec::from_iter(0..10));
    }
}
