//! The layouts that other runtimes' planners are known to give.

use crate::{planned, problem};
use tenpool_planners::*;

#[test]
fn bump_goes_end_to_end() {
    assert_eq!(
        planned(&problem(&[(0, 1, 10), (1, 2, 20), (2, 3, 30)]), &Bump).offsets(),
        [0, 10, 30]
    );
}

#[test]
fn first_fit_takes_the_lowest_gap_in_claim_order() {
    let claims = problem(&[
        (0, 3, 10),
        (1, 9, 20),
        (2, 9, 30),
        (3, 9, 20),
        (4, 9, 5),
        (5, 9, 10),
        (6, 9, 5),
    ]);
    assert_eq!(
        planned(&claims, &FirstFit).offsets(),
        [0, 10, 30, 60, 0, 80, 5]
    );
}

#[test]
fn largest_first_breaks_ties_by_claim_order() {
    let chain: Vec<_> = (0..)
        .zip([20, 5, 10, 10, 10, 20, 20])
        .map(|(at, size)| (at, at + 2, size))
        .collect();
    let plan = planned(&problem(&chain), &LargestFirst);
    assert_eq!(
        (plan.offsets(), plan.arena_bytes()),
        (&[0, 20, 0, 10, 20, 0, 20][..], 40)
    );
}

#[test]
fn v1_pops_expired_slots_and_reuses_only_the_same_size() {
    let rows = [
        (0, 1, 8),
        (0, 2, 8),
        (0, 4, 4),
        (2, 4, 6),
        (3, 5, 8),
        (5, 6, 2),
    ];
    assert_eq!(
        planned(&problem(&rows), &NntrainerV1).offsets(),
        [0, 8, 16, 20, 8, 0]
    );
}

#[test]
fn v3_sorts_by_end_and_fills_any_gap() {
    let rows = [(0, 4, 4), (0, 2, 16), (2, 4, 6)];
    assert_eq!(planned(&problem(&rows), &NntrainerV3).offsets(), [16, 0, 0]);
}

#[test]
fn v2_gradients_lie_on_top_and_share_only_when_disjoint() {
    let gradient = |lower, upper, size| Buffer::new(lower, upper, size).with_weight_gradient(true);
    let buffers = [
        gradient(0, 3, 8),
        gradient(0, 5, 16),
        Buffer::new(0, 1, 4),
        gradient(5, 6, 12),
    ];
    assert_eq!(
        planned(&Problem::new(buffers).unwrap(), &NntrainerV2).offsets(),
        [20, 4, 0, 4]
    );
}

#[test]
fn planners_are_found_by_name_in_any_case() {
    for planner in planners() {
        assert_eq!(
            by_name(&planner.name().to_uppercase()).unwrap().name(),
            planner.name()
        );
    }
    assert!(by_name("best").is_none());
}
