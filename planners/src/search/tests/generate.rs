//! Seeded problems.

use crate::search::numbers::Random;
use crate::search::{Item, Piece, Task};
use alloc::{vec, vec::Vec};

/// Which constraints a problem has, one per bit.
#[derive(Clone, Copy, Debug)]
pub struct Mix(pub u64);

impl Mix {
    pub const COUNT: u64 = 128;
    const ALIGNMENT: u64 = 1;
    const SHARED_ALIGNMENT: u64 = 2;
    const FIXED: u64 = 4;
    const HINTS: u64 = 8;
    /// The mixes below this one have solid lifetimes and no streams.
    pub const GAPS: u64 = 16;
    const WINDOWS: u64 = 32;
    /// The mixes below this one have no concurrent pairs.
    pub const STREAMS: u64 = 64;

    fn has(self, constraint: u64) -> bool {
        self.0 & constraint != 0
    }
}

#[derive(Debug)]
pub struct Case {
    pub items: Vec<Item>,
    pub concurrent: Vec<(usize, usize)>,
}

impl Case {
    pub fn random(mix: Mix, count: usize, random: &mut Random) -> Self {
        let mut below = |count: u64| random.next() % count;
        let steps = count as u64;
        let mut items = Vec::new();
        for _ in 0..count {
            let lower = below(steps) as i64 - 2;
            let mut item = Item::new(lower, lower + 1 + below(4) as i64, 1 + below(4));
            if mix.has(Mix::ALIGNMENT) {
                item.alignment = [1, 1, 2, 3, 4][below(5) as usize];
            }
            if mix.has(Mix::SHARED_ALIGNMENT) {
                item.alignment = item.alignment.min(2) * 2;
            }
            if mix.has(Mix::FIXED) && below(5) == 0 {
                item.fixed = Some(below(7) / item.alignment * item.alignment);
            }
            if mix.has(Mix::HINTS) {
                item.hint = Some(below(8));
            }
            if mix.has(Mix::GAPS | Mix::WINDOWS) && below(3) > 0 {
                let mut pieces = Vec::new();
                for lower in item.lower..item.upper {
                    let from = if mix.has(Mix::WINDOWS) {
                        below(item.size)
                    } else {
                        0
                    };
                    let to = if mix.has(Mix::WINDOWS) {
                        from + 1 + below(item.size - from)
                    } else {
                        item.size
                    };
                    if !mix.has(Mix::GAPS) || below(3) > 0 {
                        pieces.push(Piece {
                            lower,
                            upper: lower + 1,
                            from,
                            to,
                        });
                    }
                }
                item.pieces = Some(pieces);
            }
            items.push(item);
        }
        let pairs = (0..count).flat_map(|a| (0..a).map(move |b| (a, b)));
        let concurrent = pairs
            .filter(|_| mix.has(Mix::STREAMS) && below(4) == 0)
            .collect();
        Self { items, concurrent }
    }

    pub fn with_task<T>(&self, test: impl FnOnce(&Task) -> T) -> T {
        let concurrent = |a: usize, b: usize| self.concurrent.contains(&(a.max(b), a.min(b)));
        test(&Task {
            items: &self.items,
            concurrent: (!self.concurrent.is_empty()).then_some(&concurrent),
        })
    }
}

/// Items that fill every step exactly to `height`, though often no plan does.
pub fn brimful(steps: i64, height: u64, largest: u64, random: &mut Random) -> Vec<Item> {
    let mut items = Vec::new();
    let mut load = vec![0; steps as usize];
    for lower in 0..steps {
        while load[lower as usize] < height {
            let size = (1 + random.next() % largest).min(height - load[lower as usize]);
            let upper = steps.min(lower + 1 + random.below(4) as i64);
            load[lower as usize..upper as usize]
                .iter_mut()
                .for_each(|load| *load += size);
            items.push(Item::new(lower, upper, size));
        }
    }
    items
}

/// Items cut from a rectangle `height` tall, each with its offset there.
pub fn planted(steps: i64, height: u64, random: &mut Random) -> Vec<(u64, Item)> {
    let mut live = vec![(0, Item::new(0, steps, height))];
    let mut ended = Vec::new();
    for step in 1..steps {
        let first = random.below(live.len());
        let last = (first + random.below(3)).min(live.len() - 1);
        let (mut offset, top) = (live[first].0, live[last].0 + live[last].1.size);
        let mut fresh = Vec::new();
        while offset < top {
            let size = (1 + random.next() % (height / 2)).min(top - offset);
            fresh.push((offset, Item::new(step, steps, size)));
            offset += size;
        }
        let replaced = live.splice(first..=last, fresh);
        ended.extend(replaced.map(|(offset, item)| {
            (
                offset,
                Item {
                    upper: step,
                    ..item
                },
            )
        }));
    }
    ended.extend(live);
    ended
}
