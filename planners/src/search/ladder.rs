//! The drivers: does a task fit a capacity, and what is the least capacity that it fits?

use super::budget::Budget;
use super::engine::{Component, Verdict};
use super::general::Conflicts;
use super::lanes::{LANES, Lanes};
use super::numbers::Random;
use super::task::{Best, Fit, Task};
use super::valleys;
use alloc::{boxed::Box, collections::BinaryHeap, vec, vec::Vec};
use core::cmp::Reverse;

/// Splits a task for the best engine that takes it; `None` if the budget cannot pay for that.
fn components(task: &Task, budget: &mut Budget) -> Option<Vec<Box<dyn Component>>> {
    if !budget.afford(300 * task.items.len() as u64) {
        return None;
    }
    let solid = task.concurrent.is_none() && task.items.iter().all(|item| item.pieces.is_none());
    if solid && let Some(parts) = valleys::parts(task.items) {
        return Some(parts.into_iter().map(|part| Box::new(part) as _).collect());
    }
    Some(vec![Box::new(Conflicts::new(task, budget)?)])
}

/// Decides whether `task` fits in `capacity` bytes.
pub(crate) fn fit(task: &Task, capacity: u64, budget: &mut Budget) -> Fit {
    let Some(mut components) = components(task, budget) else {
        return Fit::Unknown;
    };
    components.sort_by_key(|component| component.items().len());
    let mut offsets = vec![0; task.items.len()];
    // Taking turns keeps a hard component from hiding an impossible one.
    let mut open: alloc::collections::VecDeque<_> = components
        .iter()
        .map(|component| (component, Lanes::new(&**component)))
        .collect();
    while let Some((component, mut lanes)) = open.pop_front() {
        if budget.is_spent() {
            return Fit::Unknown;
        }
        let settles = |_, verdict: &Verdict| !matches!(verdict, Verdict::Paused);
        match lanes.round(|_| capacity, None, &settles, budget).pop() {
            Some((_, Verdict::Found(found))) => scatter(&**component, &found, &mut offsets),
            Some((_, Verdict::Impossible)) => return Fit::Impossible,
            _ => open.push_back((component, lanes)),
        }
    }
    Fit::Found(offsets)
}

/// Improves `best` until it is optimal, no taller than `enough`, or the budget is spent.
pub(crate) fn minimize(
    task: &Task,
    mut best: Best,
    enough: u64,
    budget: &mut Budget,
    progress: &mut dyn FnMut(&Best),
) -> Best {
    if best.height <= best.bound.max(enough) {
        return best;
    }
    let Some(components) = components(task, budget) else {
        return best;
    };
    let granule = task.granule();
    let above = |bytes: u64| bytes.checked_next_multiple_of(granule).unwrap_or(bytes);
    best.bound = above(best.bound);
    let height = |component: &dyn Component, offsets: &[u64]| {
        let tops = component
            .items()
            .iter()
            .zip(offsets)
            .map(|(&item, offset)| offset + task.items[item].size);
        tops.max().unwrap_or(0)
    };
    let gather = |component: &dyn Component, offsets: &[u64]| -> Vec<u64> {
        component
            .items()
            .iter()
            .map(|&item| offsets[item])
            .collect()
    };
    let mut tallest: BinaryHeap<_> = (components.iter().enumerate())
        .map(|(index, component)| {
            (
                height(&**component, &gather(&**component, &best.offsets)),
                Reverse(index),
            )
        })
        .collect();
    let mut ladders: Vec<Option<Ladder>> = components.iter().map(|_| None).collect();
    while best.height > best.bound.max(enough) && !budget.is_spent() {
        let Some((mut top, Reverse(index))) = tallest.pop() else {
            break;
        };
        let component = &*components[index];
        let ladder = ladders[index].get_or_insert_with(|| Ladder::new(component));
        let goal = best.bound.max(enough);
        let highest = (top - 1) / granule * granule;
        let settles = |capacity: u64, verdict: &Verdict| match verdict {
            Verdict::Found(offsets) => height(component, offsets) <= goal,
            Verdict::Impossible => capacity >= highest,
            Verdict::Paused => false,
        };
        let plan = gather(component, &best.offsets);
        let before = (best.height, best.bound);
        let rungs = &mut ladder.rungs;
        let capacity = |lane| rungs.capacity(lane, goal / granule, highest / granule) * granule;
        for (capacity, verdict) in ladder.lanes.round(capacity, Some(&plan), &settles, budget) {
            match verdict {
                Verdict::Found(offsets) if height(component, &offsets) < top => {
                    top = height(component, &offsets);
                    scatter(component, &offsets, &mut best.offsets);
                }
                Verdict::Impossible => best.bound = best.bound.max(above(capacity + 1)),
                _ => {}
            }
        }
        ladder.rungs.bound_rose = best.bound > before.1;
        if top <= goal {
            ladders[index] = None;
        }
        tallest.push((top, Reverse(index)));
        best.height = tallest.peek().map_or(top, |tallest| tallest.0);
        if (best.height, best.bound) != before {
            progress(&best);
        }
    }
    best
}

fn scatter(component: &dyn Component, found: &[u64], offsets: &mut [u64]) {
    for (&item, &offset) in component.items().iter().zip(found) {
        offsets[item] = offset;
    }
}

struct Ladder<'a> {
    lanes: Lanes<'a>,
    rungs: Rungs,
}

impl<'a> Ladder<'a> {
    fn new(component: &'a dyn Component) -> Self {
        let rungs = Rungs {
            random: Random(0),
            current: [0; LANES],
            bound_rose: false,
        };
        Self {
            lanes: Lanes::new(component),
            rungs,
        }
    }
}

/// Chooses each lane's capacity, in granules.
struct Rungs {
    random: Random,
    current: [u64; LANES],
    bound_rose: bool,
}

impl Rungs {
    fn capacity(&mut self, lane: usize, lowest: u64, highest: u64) -> u64 {
        let gap = highest - lowest;
        match lane {
            // Refutations that come easily are worth a bisection.
            0 if self.bound_rose => lowest + gap / 2,
            0 | 1 => lowest,
            // Exhausting this one proves the plan optimal.
            2 => highest,
            _ => {
                let current = &mut self.current[lane];
                if !(lowest..=highest).contains(current) || self.random.below(8) == 0 {
                    *current = highest - self.random.next() % ((gap >> (lane - 3)) + 1);
                }
                *current
            }
        }
    }
}
