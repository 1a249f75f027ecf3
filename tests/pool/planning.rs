use tenpool::planners::{self, Auto, Bump, NntrainerV2, Options, PlanError, Violation};
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Lifespan, Order, Pool, Request, SavedPlan};
use tenpool::tensor::ElementType::{QI8, U8};

use crate::common::*;

fn pool_of<'a>(requests: impl IntoIterator<Item = Request<'a>>) -> Pool<'static> {
    let mut pool = Pool::new();
    for request in requests {
        pool.request(request).unwrap();
    }
    pool
}

fn bytes_needed<'a>(end: Order, requests: impl IntoIterator<Item = Request<'a>>) -> u64 {
    let mut pool = pool_of(requests);
    pool.finalize(&Auto, 0..=end).unwrap();
    pool.planned_bytes()
}

#[test]
fn p8_validity_follows_the_orders_in_the_window() {
    let mut pool = pool_of([
        floats("clipped", 1).orders([0, 3, 4, 9]),
        floats("straddling", 1).orders([0, 9]),
        floats("weight", 1).orders([9]).lifespan(Lifespan::MAX),
        floats("unused weight", 1).lifespan(Lifespan::MAX),
        floats("edges", 1).orders([2, 6]),
    ]);
    pool.finalize(&Auto, 2..=6).unwrap();
    let valid: Vec<_> = pool
        .tensors()
        .map(|info| validity(&pool, info.id()))
        .collect();
    assert_eq!(valid, [Some(3..=4), None, Some(2..=6), None, Some(2..=6)]);
    assert_eq!(pool.tensors().next().unwrap().orders(), [0, 3, 4, 9]);
    let (start, end) = (6, 2);
    assert_invalid(pool.finalize(&Auto, start..=end), "window");
    assert_eq!(pool.window(), Some(2..=6));
}

#[test]
fn p9_persisting_tensors_share_one_extra_order() {
    let mut pool = pool_of([
        floats("output", 4).orders([1]).persist(),
        floats("late", 4).orders([5]),
    ]);
    let [output, late] = ["output", "late"].map(|name| pool.find(name).unwrap());
    ready(&mut pool, 0..=5);
    assert_eq!(
        (validity(&pool, output), pool.window()),
        (Some(1..=6), Some(0..=6))
    );
    put(&mut pool, 1, output, 1.0);
    put(&mut pool, 5, late, 2.0);
    assert_eq!(value(&mut pool, 6, output), 1.0);
    assert_eq!(failure(pool.get(late)), NotValid(Some(6)));
}

#[test]
fn p16_efficiency_is_minimum_over_planned() {
    let mut pool = pool_of([floats("a", 1).orders([0]), floats("b", 3).orders([1])]);
    pool.finalize(&Bump, 0..=1).unwrap();
    assert_eq!(
        (
            pool.minimum_bytes(),
            pool.planned_bytes(),
            pool.efficiency()
        ),
        (12, 16, 0.75)
    );
    assert!(!pool.arenas()[0].optimal);
    pool.finalize(&Auto, 5..=6).unwrap();
    assert_eq!(
        (
            pool.minimum_bytes(),
            pool.planned_bytes(),
            pool.efficiency()
        ),
        (0, 0, 1.0)
    );
}

#[test]
fn p16_a_custom_planner_is_checked() {
    let mut pool = pool_of([floats("a", 2).orders([0, 1]), floats("b", 2).orders([1])]);
    for offsets in [vec![0, 4], vec![0, 9], vec![0, u64::MAX - 3], vec![0]] {
        let error = pool.finalize(&Fixed(offsets.clone()), 0..=1).unwrap_err();
        assert!(
            matches!(
                error.kind(),
                Plan {
                    error: PlanError::Invalid(_),
                    ..
                }
            ),
            "{error}"
        );
        assert_eq!(error.tensor(), (offsets.len() == 2).then_some("b"));
        assert_eq!(failure(pool.allocate()), NoPlan);
    }
    pool.finalize(&Fixed(vec![8, 0]), 0..=1).unwrap();
    assert_eq!(pool.planned_bytes(), 16);
}

#[test]
fn p18_sizes() {
    let scalar = |name, order| floats(name, 1).orders([order]).lifespan(Lifespan::MAX);
    assert_eq!(bytes_needed(1, [scalar("a", 0), scalar("b", 1)]), 8);

    let quantised = ["q0", "q1", "q2", "q3"].map(|name| Request::new(name, &[4], QI8).orders([1]));
    let plain = ["f0", "f1", "f2", "f3"].map(|name| floats(name, 4).orders([0]));
    assert_eq!(bytes_needed(1, quantised.into_iter().chain(plain)), 80);

    let raw = |name, size, first, last| Request::new(name, &[size], U8).orders([first, last]);
    let three = |start| [raw("a", 1, 5, 9), raw("b", 2, 1, 7), raw("c", 3, start, 11)];
    assert_eq!(
        (bytes_needed(11, three(7)), bytes_needed(11, three(8))),
        (6, 4)
    );
}

#[test]
fn stress1_a_narrow_window_leaves_no_trace() {
    let requests = || {
        [
            floats("a", 4).orders([0, 7]),
            floats("b", 2).orders([1, 2]),
            floats("c", 3).orders([5, 9]),
        ]
    };
    let (mut twice, mut once) = (pool_of(requests()), pool_of(requests()));
    twice.finalize(&Auto, 0..=2).unwrap();
    twice.finalize(&Auto, 0..=9).unwrap();
    once.finalize(&Auto, 0..=9).unwrap();
    assert_eq!(twice.save_plan().unwrap(), once.save_plan().unwrap());
    assert_eq!(twice.planned_bytes(), 28);
}

#[test]
fn stress2_everything_that_persists_is_disjoint_at_the_extra_order() {
    let mut requests = [
        floats("weight", 4).orders([0]).lifespan(Lifespan::MAX),
        floats("gradient", 4).orders([3]).persist(),
        floats("norm", 4).persist(),
        floats("scale", 4).persist(),
    ];
    for turn in 0..8 {
        if turn == 4 {
            requests.reverse();
        }
        requests.rotate_left(1);
        let mut pool = pool_of(requests.clone());
        ready(&mut pool, 0..=5);
        let all: Vec<_> = pool.tensors().map(|info| info.id()).collect();
        assert_eq!(pool.lend_many(6, &all).unwrap().0.len(), 4);
        assert_eq!(pool.planned_bytes(), 64);
    }
}

#[test]
fn stress3_large_plans_need_no_memory() {
    let large = |name| floats(name, 1 << 29).orders([0]);
    assert_eq!(bytes_needed(0, [large("a"), large("b")]), 4 << 30);
}

#[test]
fn stress4_large_orders() {
    const END: Order = Order::MAX;
    let mut pool = pool_of([
        floats("a", 1).orders([0, END - 1]),
        floats("b", 1).orders([END]),
    ]);
    ready(&mut pool, 0..=END);
    assert_eq!(pool.planned_bytes(), 4);
    let b = pool.find("b").unwrap();
    put(&mut pool, END, b, 1.0);
    pool.deallocate();
    pool.extend(floats("a", 1).persist()).unwrap();
    assert_eq!(failure(pool.finalize(&Auto, 0..=END)), Overflow);
    pool.finalize(&Auto, 0..=END - 1).unwrap();
}

#[test]
fn stress8_floats_stay_aligned_beside_raw_bytes() {
    for planner in planners::planners() {
        let mut pool = pool_of([
            Request::new("raw", &[3], U8).orders([0]),
            floats("f", 1).orders([0]),
        ]);
        pool.finalize(*planner, 0..=0).unwrap();
        let offset = placement(&pool, pool.find("f").unwrap()).unwrap().offset;
        assert_eq!(offset % 4, 0, "{planner:?}");
    }
}

#[test]
fn stress9_gradients_that_overlap_in_time_never_share() {
    let gradient = |name, last| floats(name, 4).orders([0, last]).weight_gradient();
    let mut pool = pool_of([gradient("a", 4), gradient("b", 2)]);
    pool.finalize(&NntrainerV2, 0..=4).unwrap();
    assert_eq!(pool.planned_bytes(), 32);
}

#[test]
fn a_device_host_takes_offsets_in_each_memory() {
    let mut pool = pool_of([
        floats("small", 1).orders([0]).memory(2),
        floats("page", 8).orders([0]).memory(2).alignment(4096),
        floats("main", 5).orders([0]),
    ]);
    let view = pool
        .view(pool.find("page").unwrap(), 2, floats("view", 3))
        .unwrap();
    pool.finalize(&Bump, 0..=0).unwrap();
    let arenas: Vec<_> = pool
        .arenas()
        .iter()
        .map(|a| (a.bytes, a.alignment))
        .collect();
    assert_eq!(arenas, [(20, 4), (0, 1), (4128, 4096)]);
    let place = placement(&pool, view).unwrap();
    assert_eq!((place.memory, place.offset, place.bytes), (2, 4104, 12));
    assert!(!pool.is_allocated());
    pool.allocate().unwrap();
    pool.begin(0).unwrap();
    assert_eq!(pool.read::<f32>(view).unwrap().as_ptr().addr() % 4096, 8);
}

#[test]
fn a_capacity_is_enforced() {
    let mut pool = pool_of([floats("a", 4).orders([0]), floats("b", 4).orders([0])]);
    let kind = failure(pool.finalize_with(&Auto, 0..=0, &Options::default().with_capacity(31)));
    assert!(matches!(
        kind,
        Plan {
            memory: 0,
            error: PlanError::DoesNotFit(_)
        }
    ));
}

#[test]
fn a_version_1_plan_loads_without_planning() {
    let sample = include_str!("saved-plan-v1.json");
    let saved: SavedPlan = serde_json::from_str(sample).unwrap();
    let mut pool = pool_of([
        floats("a", 4).orders([0, 1]),
        floats("b", 4).orders([1, 2]),
        floats("c", 2).orders([2]).memory(1),
    ]);
    pool.load_plan(&saved).unwrap();
    assert_eq!(
        placement(&pool, pool.find("a").unwrap()).unwrap().offset,
        16
    );
    assert_eq!(
        serde_json::to_string(&pool.save_plan().unwrap()).unwrap(),
        sample.trim()
    );
    let later = serde_json::from_str(&sample.replace("\"version\":1", "\"version\":2")).unwrap();
    assert_invalid(pool.load_plan(&later), "version");
    pool.allocate().unwrap();
    assert_eq!(failure(pool.load_plan(&saved)), Allocated);
}

#[test]
fn case2_a_live_view_keeps_its_source() {
    let mut pool = pool_of([
        floats("source", 16).orders([0]),
        floats("temporary", 16).orders([2]),
    ]);
    let [source, temporary] = ["source", "temporary"].map(|name| pool.find(name).unwrap());
    let view = pool
        .view(source, 0, floats("view", 16).orders([3]))
        .unwrap();
    ready(&mut pool, 0..=3);
    assert_eq!(pool.planned_bytes(), 128);
    put(&mut pool, 0, source, 1.0);
    put(&mut pool, 2, temporary, 2.0);
    assert_eq!(value(&mut pool, 3, view), 1.0);
}

#[test]
fn case4_state_survives_between_runs() {
    let mut pool = Pool::new();
    let state = pool
        .request(
            floats("state", 16)
                .orders([2])
                .lifespan(Lifespan::INFERENCE),
        )
        .unwrap();
    let early = pool.request(floats("early", 16).orders([0])).unwrap();
    let late = pool.request(floats("late", 16).orders([3])).unwrap();
    ready(&mut pool, 0..=3);
    assert_eq!(pool.planned_bytes(), 128);
    for run in [0.0, 1.0, 2.0] {
        put(&mut pool, 0, early, -1.0);
        assert_eq!(value(&mut pool, 2, state), run);
        put(&mut pool, 2, state, run + 1.0);
        put(&mut pool, 3, late, -1.0);
    }
}

#[test]
fn case10_a_stale_plan_is_refused_though_sizes_match() {
    let mut pool = pool_of([floats("a", 4).orders([0]), floats("b", 4).orders([1])]);
    pool.finalize(&Auto, 0..=1).unwrap();
    let saved = pool.save_plan().unwrap();
    pool.extend(floats("a", 4).orders([1])).unwrap();
    assert_eq!(failure(pool.allocate()), NoPlan);
    let kind = failure(pool.load_plan(&saved));
    assert!(matches!(
        kind,
        Plan {
            error: PlanError::Invalid(Violation::Overlap { .. }),
            ..
        }
    ));
    pool.finalize(&Auto, 0..=1).unwrap();
    assert_eq!(pool.planned_bytes(), 32);
}
