//! Bad problems are refused by cause and place.

use tenpool_planners::*;

#[test]
fn each_fault_names_its_buffer() {
    let good = || Buffer::new(0, 8, 16);
    let table = [
        (Buffer::new(3, 2, 1), BufferFault::Reversed),
        (good().with_alignment(0), BufferFault::ZeroAlignment),
        (
            good().with_alignment(4).with_offset(6),
            BufferFault::MisalignedOffset,
        ),
        (good().with_gap(Gap::new(6, 9)), BufferFault::Gap),
        (
            good().with_gap(Gap::new(3, 5)).with_gap(Gap::new(1, 4)),
            BufferFault::Gap,
        ),
        (
            good().with_gap(Gap::new(1, 2).with_window(8..17)),
            BufferFault::Window,
        ),
        (good().with_memory(1), BufferFault::UnknownMemory),
        (Buffer::used_by([2, 8], 1), BufferFault::Steps),
        (Buffer::new(-1, 2, 1), BufferFault::Steps),
        (Buffer::new(0, 1, u64::MAX), BufferFault::TooLarge),
        (good().with_offset(u64::MAX), BufferFault::TooLarge),
    ];
    for (buffer, fault) in table {
        let built = Problem::builder([good(), buffer])
            .steps(StepGraph::new(8, []))
            .build();
        assert_eq!(built, Err(ProblemError::Buffer { buffer: 1, fault }));
    }
}

#[test]
fn edges_lead_forwards_inside_the_graph() {
    let build = |count, edges: &[_]| {
        Problem::builder([])
            .steps(StepGraph::new(count, edges.to_vec()))
            .build()
    };
    for (from, to) in [(1, 1), (2, 1), (1, 3)] {
        assert_eq!(
            build(3, &[(0, 1), (from, to)]),
            Err(ProblemError::Edge { from, to, count: 3 })
        );
    }
    assert!(matches!(
        build(MAX_STEPS + 1, &[]),
        Err(ProblemError::TooMany { what: "steps", .. })
    ));
}
