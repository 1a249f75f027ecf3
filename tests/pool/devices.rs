//! Memory that the host cannot reach, capacities, fixed offsets and streams.

use tenpool::arena::Memory;
use tenpool::planners::{Auto, PlanError, StepGraph, planners};
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Allocation, Lifespan, Pool, Property, Request, Size, TensorId};
use tenpool::tensor::{ElementType::F32, Initializer};

use crate::common::*;

/// Two tensors of 40 GiB on a device, the second half of one, and a host tensor.
fn beside_a_device() -> (Pool<'static>, [TensorId; 4]) {
    let mut pool = Pool::new();
    pool.set_addressable(1, false).unwrap();
    let x = pool
        .request(floats("x", 10 << 30).orders([0, 1]).memory(1))
        .unwrap();
    let y = pool
        .request(floats("y", 10 << 30).orders([1, 2]).memory(1))
        .unwrap();
    let half = pool.view(y, 5 << 30, floats("half", 5 << 30)).unwrap();
    let host = pool.request(floats("host", 4).orders([0])).unwrap();
    pool.make_resizable(&[]).unwrap();
    pool.finalize(&Auto, 0..=2).unwrap();
    pool.allocate_with(Allocation::new().poison(true)).unwrap();
    (pool, [x, y, half, host])
}

#[test]
fn a_device_lends_offsets_beside_host_memory() {
    let (mut pool, [x, y, half, host]) = beside_a_device();
    assert_eq!(pool.arenas()[1].bytes, 80 << 30);
    put(&mut pool, 0, host, 1.0);
    let upload: Vec<_> = pool.lend_offsets(0, &[x], &[host]).unwrap().collect();
    assert_eq!([upload[0].memory, upload[1].memory], [1, 0]);
    assert_eq!(pool.read::<f32>(host).unwrap(), [1.0; 4]);
    let step: Vec<_> = pool.lend_offsets(1, &[half], &[x, x]).unwrap().collect();
    assert_eq!(
        step[0].offset,
        placement(&pool, y).unwrap().offset + (20 << 30)
    );
    assert_eq!((step[0].bytes, step[2].bytes), (20 << 30, 40 << 30));

    pool.rewind();
    let sizes = [
        Size::new(x, &[2]),
        Size::new(y, &[2]),
        Size::new(half, &[1]).at(1),
    ];
    pool.resize(&sizes).unwrap();
    let step = pool.lend_offsets(1, &[y], &[x]).unwrap();
    assert_eq!(step.map(|at| at.offset + at.bytes).max(), Some(16));
}

#[test]
fn misuse_of_a_device_is_refused_without_moving_the_order() {
    let (mut pool, [x, y, half, _]) = beside_a_device();
    let mut offsets = |order, outputs: &[_], inputs: &[_]| {
        failure(pool.lend_offsets(order, outputs, inputs).map(drop))
    };
    assert_eq!(offsets(2, &[y], &[x]), NotValid(Some(2)));
    assert_eq!(offsets(0, &[y], &[]), NotValid(Some(0)));
    assert_eq!(offsets(1, &[y, half], &[]), Overlap);
    assert_eq!(offsets(1, &[half], &[y]), Overlap);
    assert_eq!(offsets(3, &[], &[]), OutsideWindow(3));
    assert_eq!(failure(pool.lend(0, [x])), NotAddressable);
    assert_eq!(failure(pool.exchange_arena(1, &mut None)), NotAddressable);
    assert_eq!(pool.current_order(), None);
    pool.begin(0).unwrap();
    assert_eq!(failure(pool.read::<f32>(x)), NotAddressable);
    assert_eq!(failure(pool.write::<f32>(x)), NotAddressable);

    pool.deallocate();
    let lent = Allocation::new().arena(1, Memory::zeroed(8, 4).unwrap());
    assert_eq!(failure(pool.allocate_with(lent)), NotAddressable);
    let ones = floats("ones", 1).orders([0]).initializer(Initializer::Ones);
    pool.request(ones.memory(1)).unwrap();
    assert_eq!(
        pool.finalize(&Auto, 0..=2).unwrap_err().tensor(),
        Some("ones")
    );
}

#[test]
fn each_memory_has_a_capacity_of_its_own() {
    for &planner in planners() {
        let mut pool = Pool::new();
        pool.request(floats("large", 100).orders([0])).unwrap();
        pool.request(floats("small", 10).orders([0]).memory(1))
            .unwrap();
        pool.set_capacity(1, Some(39)).unwrap();
        let kind = failure(pool.finalize(planner, 0..=0));
        let Plan {
            memory: 1,
            error: PlanError::DoesNotFit(refusal),
        } = &kind
        else {
            panic!("{planner:?}: {kind:?}");
        };
        assert_eq!(refusal.missing_bytes, 1);
        pool.set_capacity(1, Some(40)).unwrap();
        pool.finalize(planner, 0..=0).unwrap();
    }
}

#[test]
fn a_fixed_offset_is_kept_or_refused() {
    let mut pool = Pool::new();
    let fixed = pool
        .request(floats("fixed", 4).orders([0]).fixed_offset(32))
        .unwrap();
    let free = pool.request(floats("free", 8).orders([0])).unwrap();
    pool.finalize(&Auto, 0..=0).unwrap();
    assert_eq!(
        [fixed, free].map(|id| placement(&pool, id).unwrap().offset),
        [32, 0]
    );
    assert!(matches!(
        failure(pool.finalize(&Fixed(vec![64, 0]), 0..=0)),
        Plan { .. }
    ));

    assert_eq!(
        failure(pool.request(floats("odd", 1).fixed_offset(2))),
        Misaligned(4)
    );
    let placeholder = Request::placeholder("unmanaged", &[1], F32).fixed_offset(0);
    assert_eq!(failure(pool.request(placeholder)), Unmanaged);
    assert_invalid(
        pool.view(free, 0, floats("view", 1).fixed_offset(0)),
        "root",
    );
    assert_eq!(
        failure(pool.re_source(fixed, free, 0)),
        Mismatch(Property::Offset)
    );
    assert_eq!(
        failure(pool.extend(floats("free", 8).fixed_offset(0))),
        Mismatch(Property::Offset)
    );
    pool.request(floats("clash", 4).orders([0]).fixed_offset(36))
        .unwrap();
    assert!(pool.finalize(&Auto, 0..=0).unwrap_err().tensor().is_some());
}

#[test]
fn concurrent_steps_share_no_bytes() {
    for resizable in [false, true] {
        let mut pool = Pool::new();
        let [left, right, across, result] = [
            floats("left", 4).orders([1]),
            floats("right", 4).orders([2]),
            floats("across", 4).orders([0, 3]),
            floats("result", 4).orders([3]).persist(),
        ]
        .map(|request| pool.request(request).unwrap());
        pool.request(floats("weight", 4).orders([0]).lifespan(Lifespan::MAX))
            .unwrap();
        if resizable {
            pool.make_resizable(&[vec![Size::new(left, &[1])]]).unwrap();
        }
        pool.finalize(&Auto, 0..=3).unwrap();
        assert_eq!(pool.planned_bytes(), 48);
        pool.set_steps(Some(StepGraph::new(4, [(0, 1), (0, 2), (1, 3), (2, 3)])))
            .unwrap();
        assert_invalid(pool.finalize(&Auto, 0..=4), "steps");
        ready(&mut pool, 0..=3);
        assert_eq!(pool.planned_bytes(), 64);
        assert_ne!(
            placement(&pool, left).unwrap().offset,
            placement(&pool, right).unwrap().offset
        );
        assert_eq!(failure(pool.lend(1, [across])), NotValid(Some(1)));
        put(&mut pool, 3, result, 1.0);
        assert_eq!(value(&mut pool, 4, result), 1.0);
    }
    let backwards = Pool::new().set_steps(Some(StepGraph::new(2, [(1, 0)])));
    assert!(matches!(failure(backwards), Problem(_)));
}
