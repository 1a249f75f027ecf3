//! Each constraint does what it says.

use crate::{fast, instances, planned};
use tenpool_planners::*;

#[test]
fn the_most_padded_buffer_goes_on_top() {
    let buffers = [1, 60, 64].map(|size| Buffer::new(0, 1, size).with_alignment(64));
    let plan = planned(&Problem::new(buffers).unwrap(), &Auto);
    assert_eq!((plan.arena_bytes(), plan.is_optimal()), (129, true));
}

#[test]
fn a_gap_frees_all_but_its_window() {
    let arena = |gap: Gap| {
        let buffers = [Buffer::new(0, 9, 32).with_gap(gap), Buffer::new(3, 6, 24)];
        plan(&Problem::new(buffers).unwrap(), &Auto, &fast())
            .unwrap()
            .arena_bytes()
    };
    assert_eq!(arena(Gap::new(3, 6)), 32);
    assert_eq!(arena(Gap::new(3, 6).with_window(0..8)), 32);
    assert_eq!(arena(Gap::new(3, 6).with_window(4..12)), 36);
    assert_eq!(arena(Gap::new(4, 6)), 56);
}

#[test]
fn good_hints_are_kept_and_bad_ones_cost_no_bytes() {
    let offsets = |hints: [u64; 3]| {
        let buffers = hints.map(|hint| Buffer::new(0, 1, 8).with_hint(hint));
        let plan = plan(&Problem::new(buffers).unwrap(), &Auto, &fast()).unwrap();
        assert_eq!(plan.arena_bytes(), 24);
        plan.offsets().to_vec()
    };
    assert_eq!(offsets([16, 0, 8]), [16, 0, 8]);
    assert_eq!(offsets([u64::MAX, 900, 900]), [16, 0, 8]);
}

#[test]
fn the_preferred_memory_goes_to_the_most_benefit() {
    let buffer = |size, benefit| Buffer::new(0, 1, size).with_benefit(benefit);
    let buffers = [
        buffer(6, 7),
        buffer(5, 5),
        buffer(5, 5),
        buffer(1, 99).with_memory(1),
    ];
    let problem = Problem::builder(buffers)
        .memories([Memory::new(10), Memory::UNLIMITED])
        .build()
        .unwrap();
    let plan = planned(&problem, &Auto);
    assert_eq!([0, 1, 2, 3].map(|buffer| plan.memory(buffer)), [1, 0, 0, 1]);
    assert!(plan.is_optimal());
}

#[test]
fn thousands_of_buffers_fill_chunks_with_little_waste() {
    let buffers = instances::heap(5_000, 4);
    let bound = Problem::new(buffers.clone()).unwrap().lower_bound();
    let chunks = Problem::builder(buffers)
        .memories([Memory::new(bound / 4); 6])
        .build()
        .unwrap();
    let plan = plan(&chunks, &Auto, &fast()).unwrap();
    assert!(
        plan.arena_bytes() < bound * 5 / 4,
        "{:?}",
        plan.memory_bytes()
    );
}

/// Two streams that take turns in the numbering, and meet after every `period` steps of each.
fn two_streams(count: u32, period: u32) -> Problem {
    let along = (0..count - 2).map(|step| (step, step + 2));
    let meetings = (2 * period..count - 1).step_by(2 * period as usize);
    let across = meetings.flat_map(|step| [(step - 1, step), (step - 2, step + 1)]);
    let buffers = (0..count - 2).map(|step| Buffer::used_by([step, step + 2], 16));
    Problem::builder(buffers)
        .steps(StepGraph::new(count, along.chain(across)))
        .build()
        .unwrap()
}

#[test]
fn concurrent_streams_reuse_their_own_bytes() {
    for count in [200, 20_000] {
        let plan = plan(&two_streams(count, 10), &Auto, &fast()).unwrap();
        assert!(
            plan.arena_bytes() <= 96,
            "{count} steps: {}",
            plan.arena_bytes()
        );
    }
    assert_eq!(planned(&two_streams(16, 4), &Auto).arena_bytes(), 64);
}

#[test]
fn a_plan_for_one_order_is_refused_for_concurrent_steps() {
    let concurrent = two_streams(200, 10);
    let serial = planned(&Problem::new(concurrent.buffers().to_vec()).unwrap(), &Auto);
    assert_eq!(serial.arena_bytes(), 48);
    assert!(matches!(
        verify(&concurrent, serial.into_plan()),
        Err(Violation::Overlap { .. })
    ));
}

#[test]
fn a_planner_refuses_what_it_cannot_honour() {
    let fixed = Problem::new([Buffer::new(0, 1, 8).with_offset(8)]).unwrap();
    let error = plan(&fixed, &Bump, &fast()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "planner bump does not support fixed offsets; auto does"
    );
}

#[test]
fn a_total_may_need_a_memory_for_each_padded_buffer() {
    let buffers = [100, 100].map(|size| Buffer::new(0, 1, size).with_alignment(64));
    let memories = [Memory::new(256), Memory::UNLIMITED];
    let problem = Problem::builder(buffers)
        .memories(memories)
        .build()
        .unwrap();
    let plan = plan(&problem, &Auto, &Options::default().with_capacity(200)).unwrap();
    assert_eq!(plan.memory_bytes(), [100, 100]);
}

/// Three buffers of which each pair is live together, but never all three, among enough small
/// ones that the exact search could not prove it.
#[test]
fn buffers_that_exclude_each_other_across_gaps_prove_a_plan_optimal() {
    let mut buffers = vec![
        Buffer::new(0, 2, 1 << 20),
        Buffer::new(1, 3, 1 << 20),
        Buffer::new(0, 3, 1 << 20).with_gap(Gap::new(1, 2)),
    ];
    buffers.extend((0..3_000).map(|step| Buffer::new(2 + step / 9, 400, 8 + step as u64 % 7)));
    let plan = planned(&Problem::new(buffers).unwrap(), &Auto);
    assert!(plan.lower_bound() < 3 << 20);
    assert_eq!((plan.arena_bytes(), plan.is_optimal()), (3 << 20, true));
}

#[test]
fn local_search_lowers_a_plan_with_gaps_and_alignment_alike_on_any_number_of_threads() {
    let constrained = |(buffer, at): (Buffer, u64)| {
        let (lower, quarter) = (buffer.lower(), (buffer.upper() - buffer.lower()) / 4);
        let gap = Gap::new(lower + quarter, lower + quarter * (1 + 2 * (at % 2) as i64));
        buffer.with_gap(gap).with_alignment(16 << (at % 5))
    };
    let buffers = instances::heap(6_000, 6).into_iter().zip(0..);
    let problem = Problem::new(buffers.map(constrained)).unwrap();
    let heuristic = plan(&problem, &Auto, &fast()).unwrap().arena_bytes();
    let gap = heuristic - problem.lower_bound();
    let lower = Options::default().with_capacity(heuristic - gap / 8);
    let plans = [1, 3].map(|threads| plan(&problem, &Auto, &lower.clone().with_threads(threads)));
    assert!(plans[0].as_ref().unwrap().arena_bytes() < heuristic);
    assert_eq!(plans[0], plans[1]);
}
