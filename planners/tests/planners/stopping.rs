//! However early a planner is stopped, its plan has been packed.

use crate::{fast, instances, streams};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use tenpool_planners::*;

/// Stopped from the start, by either means, the arena is within half again of fast effort's.
fn assert_packed(problem: &Problem) {
    let packed = plan(problem, &Auto, &fast()).unwrap().arena_bytes();
    let unshared: u64 = problem.buffers().iter().map(Buffer::size).sum();
    assert!(unshared > 5 * packed, "the problem shows nothing");
    for options in [
        Options::default().with_cancel(Arc::new(AtomicBool::new(true))),
        #[cfg(feature = "std")]
        Options::default().with_time_limit(std::time::Duration::ZERO),
    ] {
        let stopped = plan(problem, &Auto, &options).unwrap().arena_bytes();
        assert!(2 * stopped <= 3 * packed, "{stopped} against {packed}");
    }
}

fn heap() -> Vec<Buffer> {
    instances::heap(3_000, 5)
}

fn with_memories(buffers: Vec<Buffer>) -> Problem {
    let bound = Problem::new(buffers.clone()).unwrap().lower_bound();
    let memories = [
        Memory::new(bound / 10),
        Memory::new(bound / 3),
        Memory::UNLIMITED,
    ];
    Problem::builder(buffers)
        .memories(memories)
        .build()
        .unwrap()
}

#[test]
fn in_several_memories() {
    assert_packed(&with_memories(heap()));
}

#[test]
fn with_hints_that_reuse_nothing() {
    let hinted = (heap().into_iter().zip(0..)).map(|(buffer, at)| buffer.with_hint(at << 18));
    assert_packed(&Problem::new(hinted).unwrap());
}

#[test]
fn around_a_fixed_offset() {
    let mut buffers = heap();
    buffers.push(Buffer::new(0, 3_000, 64).with_offset(4_096));
    assert_packed(&Problem::new(buffers).unwrap());
}

#[test]
fn on_streams_that_meet_often_or_seldom() {
    for period in [30, 9_999] {
        assert_packed(&streams::random(4, 3_000, period, 3_000, 6, 1));
    }
}

/// The search of assignments is stopped at whichever of its steps the clock finds it.
#[test]
#[cfg(feature = "std")]
fn in_the_middle_of_a_search_over_memories() {
    let problem = with_memories(heap());
    let packed = plan(&problem, &Auto, &fast()).unwrap().arena_bytes();
    for millis in [30, 300] {
        let options = Options::default().with_time_limit(std::time::Duration::from_millis(millis));
        let stopped = plan(&problem, &Auto, &options).unwrap().arena_bytes();
        assert!(2 * stopped <= 3 * packed, "{stopped} against {packed}");
    }
}
