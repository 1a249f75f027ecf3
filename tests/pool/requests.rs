use tenpool::planners::Auto;
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Lifespan, Pool, Property, Request, TensorId};
use tenpool::tensor::ElementType::{F32, F64, I32, QI4, QI8};
use tenpool::tensor::{Initializer, Layout, Quantization};

use crate::common::*;

#[test]
fn p1_a_request_gives_a_handle_without_memory() {
    let mut pool = Pool::new();
    let request = Request::new("w", &[2, 3], F64)
        .layout(Layout::Nhwc)
        .orders([4, 1, 4]);
    let w = pool
        .request(request.initializer(Initializer::Ones))
        .unwrap();
    let empty = pool
        .request(Request::new("cache", &[4, 0], F32).orders([1]))
        .unwrap();
    let info = pool.info(w).unwrap();
    assert_eq!(
        (info.name(), info.shape(), info.bytes()),
        ("w", &[2, 3][..], 48)
    );
    assert_eq!((info.layout(), info.orders()), (Layout::Nhwc, vec![1, 4]));
    assert_eq!(pool.find("w").unwrap(), w);
    assert_eq!(failure(pool.get(w)), NotAllocated);
    assert_eq!(failure(pool.request(floats("", 1))), EmptyName);
    assert_eq!(failure(pool.request(floats("w", 1))), Duplicate);
    assert_eq!(
        pool.find("v").unwrap_err().to_string(),
        "tensor \"v\": not registered"
    );
    ready(&mut pool, 0..=4);
    assert_eq!(pool.planned_bytes(), 48);
    let ([empty], _) = pool.lend(1, [empty]).unwrap();
    assert!(empty.into_slice::<f32>().unwrap().is_empty());
}

#[test]
fn p1_senseless_requests_are_refused() {
    let mut pool = Pool::new();
    for shape in [&[1 << 32, 1 << 32][..], &[1 << 62], &[0, 1 << 40, 1 << 40]] {
        assert_eq!(
            failure(pool.request(Request::new("a", shape, F32))),
            Overflow
        );
    }
    for alignment in [0, 3, 1 << 31] {
        assert_invalid(
            pool.request(floats("a", 1).alignment(alignment)),
            "alignment",
        );
    }
    let scaled = |scale| Quantization::PerTensor {
        scale,
        zero_point: 0,
    };
    assert_invalid(
        pool.request(floats("a", 1).quantization(scaled(1.0))),
        "quantised",
    );
    assert_invalid(
        pool.request(Request::new("a", &[1], QI8).quantization(scaled(f32::NAN))),
        "scale",
    );
    assert_eq!(pool.tensors().count(), 0);
}

#[test]
fn p2_lifespans_merge_by_union() {
    use Lifespan as L;
    assert_eq!(L::DERIVATIVE | L::GRADIENT | L::APPLY, L::BACKWARD);
    assert_eq!(L::FORWARD | L::BACKWARD, L::ITERATION);
    let mut pool = Pool::new();
    let expected = [
        (L::FORWARD, Some(2..=3)),
        (L::ITERATION, Some(2..=3)),
        (L::EPOCH, Some(0..=5)),
        (L::INFERENCE, Some(0..=5)),
        (L::INFERENCE | L::GRADIENT, Some(0..=5)),
        (L::MAX, Some(0..=5)),
        (L::UNMANAGED, None),
        (L::VIRTUAL, None),
    ];
    for (lifespan, orders) in expected {
        pool.reset();
        let id = pool
            .request(floats("a", 1).orders([2, 3]).lifespan(lifespan))
            .unwrap();
        pool.finalize(&Auto, 0..=5).unwrap();
        assert_eq!(validity(&pool, id), orders, "{lifespan:?}");
    }
}

#[test]
fn p3_a_placeholder_is_unmanaged_and_has_no_orders() {
    let mut pool = Pool::new();
    let input = pool
        .request(Request::placeholder("input", &[8], F32))
        .unwrap();
    let info = pool.info(input).unwrap();
    assert_eq!(
        (info.lifespan(), info.orders()),
        (Lifespan::UNMANAGED, vec![])
    );
    ready(&mut pool, 0..=1);
    assert_eq!(pool.planned_bytes(), 0);
    assert_eq!(failure(pool.get(input)), NoMemory);
}

#[test]
fn p4_views_accumulate_offsets_and_merge_into_the_root() {
    let mut pool = Pool::new();
    let root = pool
        .request(floats("root", 10).orders([1]).lifespan(Lifespan::FORWARD))
        .unwrap();
    let outer = pool.view(root, 2, floats("outer", 2).orders([5])).unwrap();
    let inner = pool
        .view(outer, 3, floats("inner", 5).lifespan(Lifespan::APPLY))
        .unwrap();
    let info = pool.info(inner).unwrap();
    assert_eq!(
        (info.root(), info.offset(), info.orders()),
        (root, 5, vec![1, 5])
    );
    assert_eq!(info.lifespan(), Lifespan::FORWARD | Lifespan::APPLY);

    let mut refused = |offset, request| failure(pool.view(outer, offset, request));
    assert_eq!(refused(4, floats("v", 5)), Overrun);
    assert_eq!(refused(0, floats("", 1)), EmptyName);
    assert_eq!(
        refused(0, Request::new("v", &[1], I32)),
        Mismatch(Property::Type)
    );
    assert_eq!(
        refused(0, floats("v", 1).layout(Layout::Nhwc)),
        Mismatch(Property::Layout)
    );
    assert_eq!(
        refused(0, floats("v", 1).lifespan(Lifespan::UNMANAGED)),
        Unmanaged
    );
    assert_eq!(refused(0, floats("v", 1).alignment(16)), Misaligned(16));
    assert_invalid(
        pool.view(root, 0, floats("v", 1).initializer(Initializer::Ones)),
        "initializer",
    );

    ready(&mut pool, 0..=5);
    put(&mut pool, 1, inner, 1.0);
    assert_eq!(
        pool.read::<f32>(root).unwrap(),
        [0., 0., 0., 0., 0., 1., 1., 1., 1., 1.]
    );
}

#[test]
fn p4_a_four_bit_view_starts_on_a_byte() {
    let mut pool = Pool::new();
    let root = pool.request(Request::new("root", &[8], QI4)).unwrap();
    assert_eq!(
        failure(pool.view(root, 1, Request::new("v", &[2], QI4))),
        Misaligned(1)
    );
    let view = pool.view(root, 2, Request::new("v", &[3], QI4)).unwrap();
    assert_eq!(pool.info(view).unwrap().bytes(), 2);
}

#[test]
fn p5_extend_merges_into_the_root() {
    let mut pool = Pool::new();
    let root = pool.request(floats("root", 10).orders([1])).unwrap();
    let view = pool.view(root, 0, floats("view", 4)).unwrap();
    assert_eq!(
        pool.extend(floats("view", 4).orders([7]).lifespan(Lifespan::MAX))
            .unwrap(),
        view
    );
    assert_eq!(pool.info(root).unwrap().orders(), [1, 7]);
    assert_eq!(pool.info(view).unwrap().orders(), [1, 7]);
    assert_eq!(pool.info(root).unwrap().lifespan(), Lifespan::MAX);
    assert_eq!(
        failure(pool.extend(floats("view", 10))),
        Mismatch(Property::Shape)
    );
    assert_eq!(failure(pool.extend(floats("other", 10))), Unknown);
    for lifespan in [Lifespan::UNMANAGED, Lifespan::VIRTUAL] {
        assert_eq!(
            failure(pool.extend(floats("root", 10).lifespan(lifespan))),
            Unmanaged
        );
    }
    let input = pool
        .request(Request::placeholder("input", &[2], F32))
        .unwrap();
    pool.extend(floats("input", 2).orders([3]).lifespan(Lifespan::MAX))
        .unwrap();
    let info = pool.info(input).unwrap();
    assert_eq!(
        (info.lifespan(), info.orders()),
        (Lifespan::UNMANAGED, vec![3])
    );
}

#[test]
fn p6_request_or_extend() {
    let mut pool = Pool::new();
    let column = || Request::new("a", &[10, 1], F32).initializer(Initializer::Ones);
    let a = pool.request_or_extend(column().orders([0])).unwrap();
    assert_eq!(pool.request_or_extend(column().orders([2])).unwrap(), a);
    let mut refused = |request: Request| failure(pool.request_or_extend(request.orders([9])));
    assert_eq!(
        refused(Request::new("a", &[1, 10], F32)),
        Mismatch(Property::Shape)
    );
    assert_eq!(
        refused(Request::new("a", &[10, 1], F32)),
        Mismatch(Property::Initializer)
    );
    assert_eq!(refused(Request::placeholder("b", &[1], F32)), Unmanaged);
    assert_eq!(pool.info(a).unwrap().orders(), [0, 2]);
}

#[test]
fn p7_re_source_moves_a_root_with_its_views() {
    let mut pool = Pool::new();
    let moved = pool
        .request(floats("moved", 4).orders([0]).lifespan(Lifespan::MAX))
        .unwrap();
    let tail = pool.view(moved, 2, floats("tail", 2)).unwrap();
    let host = pool.request(floats("host", 8).orders([3])).unwrap();
    let target = pool.view(host, 1, floats("target", 1)).unwrap();
    pool.re_source(tail, target, 2).unwrap();
    let info = pool.info(tail).unwrap();
    assert_eq!(
        (info.root(), info.offset(), info.orders()),
        (host, 5, vec![0, 3])
    );
    assert_eq!(info.lifespan(), Lifespan::MAX);
    ready(&mut pool, 0..=3);
    assert_eq!(pool.planned_bytes(), 32);
    put(&mut pool, 0, moved, 1.0);
    put(&mut pool, 0, tail, 2.0);
    assert_eq!(
        pool.read::<f32>(host).unwrap(),
        [0., 0., 0., 1., 1., 2., 2., 0.]
    );
}

#[test]
fn p7_re_source_loses_nothing() {
    let refusals = [
        (floats("a", 7), Overrun),
        (Request::new("a", &[1], I32), Mismatch(Property::Type)),
        (
            floats("a", 1).layout(Layout::Nhwc),
            Mismatch(Property::Layout),
        ),
        (
            floats("a", 1).initializer(Initializer::Ones),
            Mismatch(Property::Initializer),
        ),
        (floats("a", 1).memory(1), Mismatch(Property::Memory)),
        (floats("a", 1).alignment(16), Misaligned(16)),
        (floats("a", 1).lifespan(Lifespan::UNMANAGED), Unmanaged),
    ];
    for (request, kind) in refusals {
        let mut pool = Pool::new();
        let host = pool.request(floats("host", 8).orders([0])).unwrap();
        let a = pool.request(request.orders([1])).unwrap();
        assert_eq!(failure(pool.re_source(a, host, 2)), kind);
        assert_eq!(pool.info(a).unwrap().root(), a);
        assert_eq!(pool.info(host).unwrap().orders(), [0]);
    }
}

#[test]
fn p12_a_batch_change_affects_one_tensor() {
    let mut pool = Pool::new();
    let root = pool
        .request(Request::new("root", &[2, 4], F32).orders([0]))
        .unwrap();
    let view = pool
        .view(root, 0, Request::new("view", &[2, 4], F32))
        .unwrap();
    assert_invalid(pool.set_batch(root, 0), "zero");
    assert_eq!(failure(pool.set_batch(root, u64::MAX)), Overflow);
    pool.set_batch(root, 3).unwrap();
    assert_eq!(pool.info(view).unwrap().shape(), [2, 4]);
    ready(&mut pool, 0..=0);
    assert_eq!(pool.planned_bytes(), 48);
    pool.set_batch(root, 3).unwrap();
    assert_eq!(failure(pool.set_batch(root, 4)), Allocated);
}

#[test]
fn p17_the_weight_gradient_flag_is_a_hint_of_plain_roots() {
    let mut pool = Pool::new();
    let [kept, extended, host, moved] = ["kept", "extended", "host", "moved"].map(|name| {
        pool.request(floats(name, 4).orders([0]).weight_gradient())
            .unwrap()
    });
    let view = pool
        .view(kept, 0, floats("view", 4).weight_gradient())
        .unwrap();
    pool.extend(floats("extended", 4).weight_gradient())
        .unwrap();
    pool.re_source(moved, host, 0).unwrap();
    let flagged = |id| pool.info(id).unwrap().is_weight_gradient();
    assert_eq!(
        [kept, view, extended, host, moved].map(flagged),
        [true, false, false, false, false]
    );
    let (problem, roots) = pool.problem(0..=0, 0).unwrap();
    assert_eq!(roots, [kept, extended, host]);
    let hints: Vec<_> = problem
        .buffers()
        .iter()
        .map(|b| b.is_weight_gradient())
        .collect();
    assert_eq!(hints, [true, false, false]);
}

#[test]
fn p18_view_bounds_are_the_roots() {
    let mut pool = Pool::new();
    let root = pool.request(floats("root", 10)).unwrap();
    let head = pool.view(root, 0, floats("head", 3)).unwrap();
    pool.view(head, 3, floats("next", 3)).unwrap();
    assert_eq!(failure(pool.view(root, 10, floats("past", 1))), Overrun);
    let last = pool.view(root, 9, floats("last", 1)).unwrap();
    assert_eq!(failure(pool.view(last, 1, floats("past", 1))), Overrun);
}

#[test]
fn stress3_huge_view_offsets_do_not_wrap() {
    let mut pool = Pool::new();
    let root = pool.request(floats("root", 10)).unwrap();
    let view = pool.view(root, 1, floats("view", 1)).unwrap();
    for offset in [1 << 32, u64::MAX - 1, u64::MAX] {
        assert_eq!(failure(pool.view(view, offset, floats("far", 1))), Overrun);
    }
}

#[test]
fn stress5_a_refused_view_leaves_the_roots_orders() {
    let mut pool = Pool::new();
    let root = pool.request(floats("root", 4).orders([1])).unwrap();
    assert_eq!(
        failure(pool.view(root, 0, floats("root", 4).orders([99]))),
        Duplicate
    );
    assert_eq!(pool.info(root).unwrap().orders(), [1]);
}

#[test]
fn stress6_no_cycles_and_no_recursion() {
    let mut pool = Pool::new();
    let [a, b] = ["a", "b"].map(|name| pool.request(floats(name, 100_001).orders([0])).unwrap());
    pool.re_source(a, b, 0).unwrap();
    assert_eq!(failure(pool.re_source(b, a, 0)), Cycle);

    let (mut view, mut root) = (a, b);
    for link in 0..100_000 {
        view = pool
            .view(view, 1, floats(&format!("view{link}"), 1))
            .unwrap();
        root = pool
            .request(floats(&format!("root{link}"), 100_002 + link))
            .unwrap();
        pool.re_source(a, root, 1).unwrap();
    }
    let info = pool.info(view).unwrap();
    assert_eq!((info.root(), info.offset()), (root, 200_000));
    ready(&mut pool, 0..=0);
    put(&mut pool, 0, view, 1.0);
    assert_eq!(pool.read::<f32>(root).unwrap()[200_000], 1.0);
}

#[test]
fn stress7_finalize_finds_a_view_left_outside() {
    let mut pool = Pool::new();
    let root = pool
        .request(Request::new("root", &[4, 2], F32).orders([0]))
        .unwrap();
    pool.view(root, 6, floats("view", 2)).unwrap();
    pool.set_batch(root, 3).unwrap();
    let error = pool.finalize(&Auto, 0..=0).unwrap_err();
    assert_eq!((error.kind(), error.tensor()), (&Overrun, Some("view")));
    pool.set_batch(root, 4).unwrap();
    pool.finalize(&Auto, 0..=0).unwrap();
}

#[test]
fn stale_foreign_and_made_up_handles_are_errors() {
    let (mut pool, mut other) = (Pool::new(), Pool::new());
    let old = pool.request(floats("a", 1)).unwrap();
    let foreign = other.request(floats("a", 1)).unwrap();
    assert_eq!(TensorId::from_bits(old.to_bits()), old);
    assert_eq!(failure(pool.info(foreign)), ForeignHandle);
    assert_eq!(
        failure(pool.view(foreign, 0, floats("v", 1))),
        ForeignHandle
    );
    assert_eq!(failure(pool.re_source(old, foreign, 0)), ForeignHandle);
    pool.reset();
    pool.request(floats("a", 1)).unwrap();
    assert_eq!(failure(pool.get(old)), StaleHandle);
    for key in [0, 7, u64::MAX] {
        assert_eq!(
            failure(pool.info(TensorId::from_bits([old.to_bits()[0], key]))),
            StaleHandle
        );
    }
}
