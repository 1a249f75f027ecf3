//! The drivers: does a task fit a capacity, and what is the least capacity that it fits?

use super::budget::Budget;
use super::engine::{Component, Verdict};
use super::general::Conflicts;
use super::lanes::Lanes;
use super::rungs::{self, Rungs, Span};
use super::task::{Best, Fit, Task};
use super::valleys;
use alloc::{
    boxed::Box,
    collections::{BinaryHeap, VecDeque},
    vec,
    vec::Vec,
};
use core::cmp::Reverse;

/// Splits a task for the best engine that takes it; `None` if the budget cannot pay for that.
fn components(task: &Task, budget: &mut Budget) -> Option<Vec<Box<dyn Component>>> {
    let fixed = task
        .items
        .iter()
        .filter(|item| item.fixed.is_some())
        .count() as u64;
    let count = task.items.len() as u64;
    if !budget.afford((300 * count).saturating_add(fixed.saturating_mul(count - fixed))) {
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
    let mut open: VecDeque<_> = components
        .iter()
        .map(|component| (component, Lanes::new(&**component, rungs::fitting_style)))
        .collect();
    while let Some((component, mut lanes)) = open.pop_front() {
        if !lanes.can_run(budget) {
            return Fit::Unknown;
        }
        let settles = |_, verdict: &Verdict| !matches!(verdict, Verdict::Paused);
        match lanes.round(|_, _| capacity, &settles, budget).pop() {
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
    let mut ladders: Vec<Option<(Lanes, Rungs)>> = components.iter().map(|_| None).collect();
    while best.height > best.bound.max(enough) {
        let Some((mut top, Reverse(index))) = tallest.pop() else {
            break;
        };
        let component = &*components[index];
        let (lanes, rungs) = ladders[index].get_or_insert_with(|| {
            (
                Lanes::new(component, rungs::minimizing_style),
                Rungs::default(),
            )
        });
        if !lanes.can_run(budget) {
            break;
        }
        let goal = best.bound.max(enough);
        let highest = (top - 1) / granule * granule;
        let settles = |capacity: u64, verdict: &Verdict| match verdict {
            Verdict::Found(offsets) => height(component, offsets) <= goal,
            Verdict::Impossible => capacity >= highest,
            Verdict::Paused => false,
        };

        let before = (best.height, best.bound);
        let span = Span {
            bound: best.bound / granule,
            goal: goal / granule,
            highest: highest / granule,
        };
        let capacity = |lane, attempts| rungs.capacity(lane, attempts, span) * granule;
        for (capacity, verdict) in lanes.round(capacity, &settles, budget) {
            match verdict {
                Verdict::Found(offsets) if height(component, &offsets) < top => {
                    top = height(component, &offsets);
                    scatter(component, &offsets, &mut best.offsets);
                }
                Verdict::Impossible => best.bound = best.bound.max(above(capacity + 1)),
                _ => {}
            }
        }
        rungs.just_refuted = best.bound > before.1;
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
