//! Budgets, stopping, threads, row order and extreme numbers.

use super::budget;
use super::generate::brimful;
use crate::search::numbers::Random;
use crate::search::{Best, Budget, Fit, Item, Task, fit, minimize};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};

const PEAK: u64 = 1000;

/// Too hard to finish within the budgets here.
fn hard() -> Vec<Item> {
    brimful(60, PEAK, 150, &mut Random(4))
}

fn end_to_end(items: &[Item]) -> Best {
    let mut height = 0;
    let offsets = items
        .iter()
        .map(|item| (height, height += item.size).0)
        .collect();
    Best {
        offsets,
        height,
        bound: PEAK,
    }
}

fn improve(items: &[Item], budget: &mut Budget) -> Best {
    minimize(&Task::new(items), end_to_end(items), 0, budget, &mut |_| {})
}

#[test]
fn threads_change_neither_the_plan_nor_the_work() {
    let items = hard();
    let run = |threads| {
        let mut budget = budget(200_000_000, threads);
        let best = minimize(
            &Task::new(&items),
            end_to_end(&items),
            PEAK * 11 / 10,
            &mut budget,
            &mut |_| {},
        );
        (
            best,
            budget.work,
            improve(&items, &mut super::budget(40_000_000, threads)),
        )
    };
    assert_eq!(run(1), run(3));
}

#[test]
fn a_spent_budget_gives_the_best_so_far_and_claims_no_proof() {
    let items = hard();
    let mut heights = Vec::new();
    let best = minimize(
        &Task::new(&items),
        end_to_end(&items),
        0,
        &mut budget(30_000_000, 1),
        &mut |best| heights.push(best.height),
    );
    assert!(
        best.bound < best.height && best.height < end_to_end(&items).height,
        "{best:?}"
    );
    assert!(heights.is_sorted_by(|a, b| a >= b));
    assert_eq!(heights.last(), Some(&best.height));
    assert_eq!(
        fit(&Task::new(&items), best.height, &mut budget(1_000, 1)),
        Fit::Unknown
    );
}

#[test]
fn stopping_ends_an_unlimited_search() {
    let asked = AtomicU32::new(0);
    let stop = || asked.fetch_add(1, Ordering::Relaxed) >= 5;
    let best = improve(
        &hard(),
        &mut Budget {
            work: u64::MAX,
            threads: 2,
            stop: &stop,
        },
    );
    assert!(best.bound < best.height);
}

#[test]
fn row_order_and_scale_do_not_matter() {
    let items = hard();
    let scaled: Vec<_> = items
        .iter()
        .rev()
        .map(|item| Item::new(3 * item.lower, 3 * item.upper, 7 * item.size))
        .collect();
    let placed = |items: &[Item], scale: u64| {
        let Fit::Found(offsets) = fit(
            &Task::new(items),
            scale * PEAK * 5 / 4,
            &mut budget(100_000_000, 1),
        ) else {
            panic!("no plan")
        };
        let mut placed: Vec<_> = items
            .iter()
            .zip(offsets)
            .map(|(item, offset)| (item.size / scale, offset / scale))
            .collect();
        placed.sort_unstable();
        placed
    };
    assert_eq!(placed(&items, 1), placed(&scaled, 7));
}

#[test]
fn sizes_near_the_largest_integer_are_exact() {
    let half = u64::MAX / 2;
    let items = [
        Item::new(i64::MIN, 1, half),
        Item::new(0, i64::MAX, half + 1),
    ];
    let verdict = |capacity| fit(&Task::new(&items), capacity, &mut budget(1_000_000, 1));
    assert!(
        matches!(verdict(u64::MAX), Fit::Found(offsets) if offsets == [0, half] || offsets == [half + 1, 0])
    );
    assert_eq!(verdict(u64::MAX - 1), Fit::Impossible);
}
