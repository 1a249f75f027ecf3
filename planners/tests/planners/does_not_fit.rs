//! The reasons given when there is no plan.

use crate::{fast, problem, refusal};
use tenpool_planners::*;

#[test]
fn too_many_live_bytes_name_the_fewest_buffers() {
    let rows = problem(&[(0, 9, 1), (4, 6, 40), (5, 7, 30), (0, 2, 50), (5, 6, 2)]);
    for planner in planners() {
        let reason = refusal(plan(&rows, *planner, &fast().with_capacity(64)));
        assert_eq!(
            (
                reason.proved,
                reason.step,
                reason.missing_bytes,
                reason.buffers
            ),
            (true, 5, 9, vec![1, 2])
        );
    }
}

#[test]
fn only_a_search_proves_that_fragments_are_too_small() {
    let mut buffers = vec![Buffer::new(3, 4, 2).with_offset(4), Buffer::new(3, 4, 5)];
    buffers.extend((0..40).map(|step| Buffer::new(step, step + 1, 1)));
    let (split, capacity) = (Problem::new(buffers).unwrap(), 10);
    let guess = refusal(plan(&split, &Auto, &fast().with_capacity(capacity)));
    assert_eq!(
        (guess.proved, guess.step, guess.missing_bytes),
        (false, 3, 1)
    );
    let proof = refusal(plan(
        &split,
        &Auto,
        &Options::default().with_capacity(capacity),
    ));
    assert_eq!(
        (proof.proved, proof.step, proof.missing_bytes, proof.buffers),
        (true, 3, 1, vec![0, 1])
    );
}

#[test]
fn the_memory_that_pins_overfill_is_named() {
    let buffers = [
        Buffer::new(0, 2, 6).with_memory(1),
        Buffer::new(0, 2, 9),
        Buffer::new(1, 2, 6).with_memory(1),
    ];
    let problem = Problem::builder(buffers)
        .memories([Memory::UNLIMITED, Memory::new(10)])
        .build()
        .unwrap();
    let reason = refusal(plan(&problem, &Auto, &fast()));
    assert_eq!(
        (
            reason.proved,
            reason.memory,
            reason.missing_bytes,
            reason.buffers
        ),
        (true, Some(1), 2, vec![0, 2])
    );
}

#[test]
fn enough_bytes_in_the_wrong_chunks_do_not_fit() {
    let buffers = [6, 6, 1, 6].map(|size| Buffer::new(0, 1, size));
    let problem = Problem::builder(buffers)
        .memories([Memory::new(10); 2])
        .build()
        .unwrap();
    let reason = refusal(plan(&problem, &Auto, &Options::default()));
    assert_eq!((reason.proved, reason.buffers), (true, vec![0, 1, 3]));
}

#[test]
fn overlapping_fixed_offsets_are_named() {
    let buffers = [
        Buffer::new(0, 9, 4),
        Buffer::new(0, 4, 8).with_offset(0),
        Buffer::new(2, 6, 8).with_offset(4),
    ];
    let error = plan(&Problem::new(buffers).unwrap(), &Auto, &fast()).unwrap_err();
    assert_eq!(
        error,
        PlanError::FixedOverlap {
            first: 1,
            second: 2,
            step: 2
        }
    );
}
