//! Faults that other planners have shipped.

use crate::{planned, problem, refusal};
use tenpool_planners::*;

#[test]
fn a_plan_is_not_for_a_problem_with_the_same_sizes_and_longer_lives() {
    let plan = planned(&problem(&[(0, 1, 16), (1, 2, 16)]), &Auto);
    let extended = problem(&[(0, 2, 16), (1, 2, 16)]);
    assert!(plan.is_for(&problem(&[(0, 1, 16), (1, 2, 16)])) && !plan.is_for(&extended));
    assert!(verify(&extended, plan.into_plan()).is_err());
}

#[test]
fn empty_buffers_get_an_offset_and_occupy_nothing() {
    let rows = problem(&[(0, 2, 16), (0, 2, 0), (1, 3, 16), (1, 1, 99)]);
    for planner in planners() {
        let plan = planned(&rows, *planner);
        assert_eq!((plan.arena_bytes(), plan.offsets().len()), (32, 4));
        assert_eq!(planned(&problem(&[]), *planner).arena_bytes(), 0);
    }
}

#[test]
fn an_arena_past_the_largest_allocation_splits_into_chunks() {
    let rows = problem(&[(0, 2, 3 << 30), (1, 3, 3 << 30), (1, 2, 16)]);
    assert_eq!(planned(&rows, &Auto).arena_bytes(), 6_442_450_960);
    let chunks = Problem::builder(rows.buffers().to_vec()).memories([Memory::new(4 << 30); 2]);
    assert_eq!(
        planned(&chunks.build().unwrap(), &Auto).memory_bytes(),
        [(3 << 30) + 16, 3 << 30]
    );
}

#[test]
fn a_chain_of_a_hundred_thousand_needs_two_slots() {
    let chain = Problem::new((0..100_000).map(|step| Buffer::new(step, step + 2, 64))).unwrap();
    for planner in planners().iter().filter(|planner| planner.name() != "bump") {
        assert_eq!(
            planned(&chain, *planner).arena_bytes(),
            128,
            "{}",
            planner.name()
        );
    }
}

#[test]
fn ties_fall_the_same_way_in_every_process() {
    let rows = problem(&[(0, 2, 16), (0, 2, 16), (1, 3, 16), (2, 4, 16)]);
    let plan = planned(&rows, &Auto);
    assert_eq!(
        (plan.arena_bytes(), plan.offsets()),
        (48, &[16, 32, 0, 16][..])
    );
}

#[test]
fn a_fixed_offset_is_kept_even_when_it_costs_bytes() {
    let buffers = [
        Buffer::new(0, 2, 16).with_offset(8),
        Buffer::new(0, 2, 16),
        Buffer::new(0, 2, 32),
    ];
    let pinned = Problem::new(buffers).unwrap();
    let best = planned(&pinned, &Auto);
    assert_eq!(
        (best.arena_bytes(), best.offsets()[0], best.is_optimal()),
        (72, 8, true)
    );
    let reason = refusal(plan(&pinned, &Auto, &Options::default().with_capacity(71)));
    assert_eq!(
        (reason.proved, reason.missing_bytes, reason.buffers),
        (true, 1, vec![0, 1, 2])
    );
}
