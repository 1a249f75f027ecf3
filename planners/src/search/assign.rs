//! Several memories: branch and bound over which memory holds each item.

use super::budget::Budget;
use super::ladder::{fit, minimize};
use super::task::{Best, Fit, Item, Task, sections};
use alloc::{vec, vec::Vec};
use core::cmp::Reverse;
use core::ops::Range;

/// Work per item allowed for repacking one memory in the first pass; later passes allow more.
const FIRST_PATIENCE: u64 = 20_000;

/// A memory that an item may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub memory: usize,
    pub gain: u128,
}

/// A memory and an offset per item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub memories: Vec<usize>,
    pub offsets: Vec<u64>,
}

/// What the memories may hold: each, and all together.
#[derive(Clone, Copy)]
pub(crate) struct Capacities<'a> {
    pub each: &'a [u64],
    pub total: u64,
}

pub(crate) struct Assigned {
    /// The assignment of greatest gain that was found to fit.
    pub best: Option<Assignment>,
    /// Whether the search ran out of choices: then none is better, or none fits at all.
    pub exhausted: bool,
    /// Whether the total ruled any out, so that without it there may be a better one.
    pub held_by_total: bool,
}

/// Looks for an assignment that fits and gains more than the `incumbent`, which must fit.
pub(crate) fn assign(
    task: &Task,
    capacities: Capacities,
    choices: &[Vec<Choice>],
    incumbent: Option<Assignment>,
    budget: &mut Budget,
) -> Assigned {
    if !budget.afford((300 + 20 * capacities.each.len() as u64) * task.items.len() as u64) {
        return Assigned {
            best: incumbent,
            exhausted: false,
            held_by_total: false,
        };
    }
    let mut search = Search::new(task, capacities, choices, incumbent);
    loop {
        search.undecided = false;
        let finished = search.explore(budget);
        if !finished || !search.undecided {
            return Assigned {
                best: search.best.map(|best| best.1),
                exhausted: finished,
                held_by_total: search.held_by_total,
            };
        }
        search.patience = search.patience.saturating_mul(8);
    }
}

struct Search<'a> {
    task: &'a Task<'a>,
    capacities: &'a [u64],
    total: u64,
    held_by_total: bool,
    /// Per item, best first.
    choices: Vec<Vec<Choice>>,
    /// Items in the order in which they are given a memory.
    order: Vec<usize>,
    /// Per item, the sections and size of each piece.
    pieces: Vec<Vec<(Range<usize>, u64)>>,
    /// Per memory, the bytes left in each section.
    room: Vec<Vec<u64>>,
    members: Vec<Vec<usize>>,
    /// A valid plan for all members. It stays valid when some leave, so it needs no undoing.
    offsets: Vec<u64>,
    best: Option<(u128, Assignment)>,
    patience: u64,
    /// Whether this pass skipped a branch without proof.
    undecided: bool,
}

impl<'a> Search<'a> {
    fn new(
        task: &'a Task,
        Capacities {
            each: capacities,
            total,
        }: Capacities<'a>,
        choices: &[Vec<Choice>],
        incumbent: Option<Assignment>,
    ) -> Self {
        let items = task.items;
        let mut choices = choices.to_vec();
        choices
            .iter_mut()
            .for_each(|choices| choices.sort_by_key(|choice| Reverse(choice.gain)));
        let mut spans = sections(
            items
                .iter()
                .flat_map(Item::occupied)
                .map(|piece| (piece.lower, piece.upper)),
        )
        .into_iter();
        let pieces: Vec<Vec<_>> = (items.iter())
            .map(|item| {
                item.occupied()
                    .zip(&mut spans)
                    .map(|(piece, [start, end])| {
                        (start as usize..end as usize, piece.to - piece.from)
                    })
                    .collect()
            })
            .collect();
        let sections = pieces
            .iter()
            .flatten()
            .map(|piece| piece.0.end)
            .max()
            .unwrap_or(0);
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by_cached_key(|&item| {
            let stake = match choices[item][..] {
                [first, second, ..] => (first.gain - second.gain) as f64,
                _ => f64::INFINITY,
            };
            let area = pieces[item]
                .iter()
                .map(|(span, size)| span.len() as f64 * *size as f64)
                .sum::<f64>();
            // Positive floats sort as their bits do.
            (
                Reverse((stake / area.max(1.0)).to_bits()),
                items[item].fixed.is_none(),
                Reverse(items[item].size),
                &items[item],
            )
        });
        let gain = |assignment: &Assignment| {
            let taken =
                choices
                    .iter()
                    .zip(&assignment.memories)
                    .filter_map(|(choices, &memory)| {
                        choices.iter().find(|choice| choice.memory == memory)
                    });
            taken.fold(0u128, |sum, choice| sum.saturating_add(choice.gain))
        };
        Self {
            task,
            capacities,
            total,
            held_by_total: false,
            best: incumbent.map(|assignment| (gain(&assignment), assignment)),
            choices,
            order,
            pieces,
            room: capacities
                .iter()
                .map(|&capacity| vec![capacity; sections])
                .collect(),
            members: vec![Vec::new(); capacities.len()],
            offsets: vec![0; items.len()],
            patience: FIRST_PATIENCE,
            undecided: false,
        }
    }

    /// One pass over the whole tree; false if the budget ran out first.
    fn explore(&mut self, budget: &mut Budget) -> bool {
        // Per assigned item, which of its choices it took and the gain before it.
        let mut path: Vec<(usize, u128)> = Vec::new();
        let (mut next, mut gain) = (0, 0);
        while !budget.is_spent() {
            let depth = path.len();
            let promising = next > 0 || self.could_improve(depth, gain, budget);
            if promising && depth == self.order.len() {
                self.record(gain, budget);
            } else if promising && let Some(&choice) = self.choices[self.order[depth]].get(next) {
                if self.admit(self.order[depth], choice.memory, budget) {
                    path.push((next, gain));
                    (next, gain) = (0, gain.saturating_add(choice.gain));
                } else {
                    next += 1;
                }
                continue;
            }
            let Some((taken, before)) = path.pop() else {
                return true;
            };
            self.evict(self.choices[self.order[path.len()]][taken].memory);
            (next, gain) = (taken + 1, before);
        }
        false
    }

    fn record(&mut self, gain: u128, budget: &mut Budget) {
        let mut memories = vec![0; self.order.len()];
        for (memory, members) in self.members.iter().enumerate() {
            members.iter().for_each(|&item| memories[item] = memory);
        }
        budget.spend(4 * memories.len() as u64);
        self.best = Some((
            gain,
            Assignment {
                memories,
                offsets: self.offsets.clone(),
            },
        ));
    }

    fn has_room(&self, item: usize, memory: usize, budget: &mut Budget) -> bool {
        self.task.items[item].size <= self.capacities[memory]
            && self.pieces[item].iter().all(|(span, size)| {
                budget.spend(10 + span.len() as u64);
                self.room[memory][span.clone()]
                    .iter()
                    .all(|room| room >= size)
            })
    }

    /// Whether the best would be beaten if each remaining item had the best memory with room for it.
    /// Room only shrinks further down the tree, so no assignment there gains more than that.
    fn could_improve(&self, depth: usize, mut gain: u128, budget: &mut Budget) -> bool {
        budget.spend(50);
        for &item in &self.order[depth..] {
            match self.choices[item]
                .iter()
                .find(|choice| self.has_room(item, choice.memory, budget))
            {
                Some(choice) => gain = gain.saturating_add(choice.gain),
                None => return false,
            }
        }
        self.best.as_ref().is_none_or(|best| gain > best.0)
    }

    /// Adds an item to a memory if some plan holds it with the present members.
    fn admit(&mut self, item: usize, memory: usize, budget: &mut Budget) -> bool {
        if !self.has_room(item, memory, budget) || self.repeats_empty_memory(memory, budget) {
            return false;
        }
        let slot = self.lowest_slot(item, memory, budget);
        self.members[memory].push(item);
        for (span, size) in &self.pieces[item] {
            self.room[memory][span.clone()]
                .iter_mut()
                .for_each(|room| *room -= size);
        }
        slot.inspect(|&offset| self.offsets[item] = offset);
        // Items that do not fit, in their memory or in the total, do not with more of them either.
        let fits = (slot.is_some() || self.repack(memory, budget)) && self.meets_total(budget);
        if !fits {
            self.evict(memory);
        }
        fits
    }

    /// Removes a memory's latest member.
    fn evict(&mut self, memory: usize) {
        let Some(item) = self.members[memory].pop() else {
            return;
        };
        for (span, size) in &self.pieces[item] {
            self.room[memory][span.clone()]
                .iter_mut()
                .for_each(|room| *room += size);
        }
    }

    /// Whether an earlier memory is just as empty, just as large and just as good for every item.
    /// Swapping the two turns any assignment that opens this one into one that has been tried.
    fn repeats_empty_memory(&self, memory: usize, budget: &mut Budget) -> bool {
        let gain = |choices: &[Choice], memory| {
            choices
                .iter()
                .find(|choice| choice.memory == memory)
                .map(|choice| choice.gain)
        };
        self.members[memory].is_empty()
            && (0..memory).any(|other| {
                self.members[other].is_empty()
                    && self.capacities[other] == self.capacities[memory]
                    && self.choices.iter().all(|choices| {
                        budget.spend(4 * choices.len() as u64);
                        gain(choices, other) == gain(choices, memory)
                    })
            })
    }

    /// Where the item fits without moving any member.
    fn lowest_slot(&self, index: usize, memory: usize, budget: &mut Budget) -> Option<u64> {
        let item = &self.task.items[index];
        let mut blocked = Vec::new();
        for &other in &self.members[memory] {
            let base = i128::from(self.offsets[other]);
            self.task.collisions(index, other, |low, high| {
                blocked.push((base + low, base + high))
            });
        }
        blocked.sort_unstable();
        budget.spend((10 * self.members[memory].len() + 30 * blocked.len()) as u64);
        let mut offset = item.fixed.unwrap_or(0);
        for (low, high) in blocked {
            if low < offset.into() && high > offset.into() {
                offset = u64::try_from(high)
                    .ok()?
                    .checked_next_multiple_of(item.alignment)?;
            }
        }
        let allowed = item.fixed.is_none_or(|fixed| fixed == offset);
        (allowed && offset.checked_add(item.size)? <= self.capacities[memory]).then_some(offset)
    }

    /// Gives `solve` the members of a memory and a share of the budget.
    fn within<T>(
        &self,
        memory: usize,
        budget: &mut Budget,
        solve: impl FnOnce(&Task, &mut Budget) -> T,
    ) -> T {
        let members = &self.members[memory];
        let items: Vec<Item> = members
            .iter()
            .map(|&item| self.task.items[item].clone())
            .collect();
        let concurrent = self
            .task
            .concurrent
            .map(|concurrent| move |a: usize, b: usize| concurrent(members[a], members[b]));
        let task = Task {
            items: &items,
            concurrent: concurrent.as_ref().map(|concurrent| concurrent as _),
        };
        let allowed = budget
            .work
            .min(self.patience.saturating_mul(items.len() as u64));
        let mut share = Budget {
            work: allowed,
            ..*budget
        };
        let result = solve(&task, &mut share);
        budget.spend(allowed - share.work + 50 * items.len() as u64);
        result
    }

    fn adopt(&mut self, memory: usize, offsets: Vec<u64>) {
        for (&item, offset) in self.members[memory].iter().zip(offsets) {
            self.offsets[item] = offset;
        }
    }

    fn repack(&mut self, memory: usize, budget: &mut Budget) -> bool {
        let capacity = self.capacities[memory];
        let verdict = self.within(memory, budget, |task, share| fit(task, capacity, share));
        self.undecided |= verdict == Fit::Unknown;
        let Fit::Found(offsets) = verdict else {
            return false;
        };
        self.adopt(memory, offsets);
        true
    }

    /// Lowers one memory after another until their heights add up to the total at most. The
    /// memories share nothing, so their bounds add up too.
    fn meets_total(&mut self, budget: &mut Budget) -> bool {
        if self.total == u64::MAX {
            return true;
        }
        let sum = |bytes: &[u64]| bytes.iter().fold(0, |a, &b| b.saturating_add(a));
        let end = |&item: &usize| self.offsets[item] + self.task.items[item].size;
        let height = |members: &Vec<usize>| members.iter().map(end).max().unwrap_or(0);
        let mut heights: Vec<u64> = self.members.iter().map(height).collect();
        budget.spend(self.members.iter().map(|m| 5 + 2 * m.len() as u64).sum());
        if sum(&heights) <= self.total {
            return true;
        }
        let load = |(room, capacity): (&Vec<u64>, &u64)| {
            budget.spend(room.len() as u64);
            capacity - room.iter().min().unwrap_or(capacity)
        };
        let mut bounds: Vec<u64> = self.room.iter().zip(self.capacities).map(load).collect();
        for memory in 0..heights.len() {
            if heights[memory] == bounds[memory] || sum(&bounds) > self.total {
                continue;
            }
            let start = Best {
                offsets: self.members[memory]
                    .iter()
                    .map(|&item| self.offsets[item])
                    .collect(),
                height: heights[memory],
                bound: bounds[memory],
            };
            let enough = start.height.saturating_sub(sum(&heights) - self.total);
            let best = self.within(memory, budget, |task, share| {
                minimize(task, start, enough, share, &mut |_| {})
            });
            (heights[memory], bounds[memory]) = (best.height, best.bound);
            self.adopt(memory, best.offsets);
            if sum(&heights) <= self.total {
                return true;
            }
        }
        self.held_by_total = true;
        self.undecided |= sum(&bounds) <= self.total;
        false
    }
}
