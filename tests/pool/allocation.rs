use tenpool::arena::Memory;
use tenpool::planners::Auto;
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Allocation, Lifespan, Pool, Request};
use tenpool::tensor::ElementType::{F32, I32};
use tenpool::tensor::Initializer;

use crate::common::*;

#[test]
fn p13_fill_attaches_memory_to_the_whole_root() {
    let (mut buffer, mut short, mut integers) = ([0.0f32; 5], [0.0f32; 3], [0i32; 4]);
    let (mut spare, words) = ([0.0f32; 4], [0u32; 5]);
    let address = buffer.as_ptr();
    let mut pool = Pool::new();
    let root = pool
        .request(Request::placeholder("root", &[4], F32))
        .unwrap();
    let view = pool.view(root, 2, floats("view", 2)).unwrap();
    let managed = pool.request(floats("managed", 4)).unwrap();
    pool.fill(view, &mut buffer[..]).unwrap();

    assert_eq!(failure(pool.fill(managed, &mut spare[..])), Unmanaged);
    assert_eq!(
        failure(pool.fill(view, &mut short[..])),
        WrongSize {
            needed: 16,
            found: 12
        }
    );
    assert_eq!(
        failure(pool.fill(root, &mut integers[..])),
        WrongType {
            expected: F32,
            found: I32
        }
    );
    let bytes: &[u8] = bytemuck::cast_slice(&words);
    assert_eq!(failure(pool.fill(root, &bytes[1..])), Misaligned(4));

    assert_eq!(pool.read::<f32>(root).unwrap().as_ptr(), address);
    pool.write(view).unwrap().fill(1.0f32);
    pool.fill(root, bytes).unwrap();
    assert_eq!(failure(pool.get_mut(view)), ReadOnly);
    pool.fill(root, &bytes[..0]).unwrap();
    assert_eq!(failure(pool.get(view)), NoMemory);
    drop(pool);
    assert_eq!(buffer, [0., 0., 1., 1., 0.]);
}

#[test]
fn p13_a_tensor_that_outgrows_its_memory_is_not_lent() {
    let mut pool = Pool::new();
    let root = pool
        .request(Request::placeholder("root", &[2], F32))
        .unwrap();
    pool.fill(root, Memory::zeroed(8, 4).unwrap()).unwrap();
    pool.set_batch(root, 3).unwrap();
    assert_eq!(
        failure(pool.get(root)),
        WrongSize {
            needed: 12,
            found: 8
        }
    );
}

#[test]
fn p18_a_view_reads_a_filled_placeholder() {
    let values: Vec<f32> = (1..=10u8).map(f32::from).collect();
    let mut pool = Pool::new();
    let root = pool
        .request(Request::placeholder("root", &[10], F32))
        .unwrap();
    let view = pool.view(root, 2, floats("view", 1)).unwrap();
    pool.fill(root, &values[..]).unwrap();
    assert_eq!(pool.read::<f32>(view).unwrap(), [3.0]);
}

#[test]
fn p14_allocation_needs_a_current_plan_and_freezes_the_pool() {
    let mut pool = Pool::new();
    assert_eq!(failure(pool.allocate()), NoPlan);
    ready(&mut pool, 0..=0);
    pool.deallocate();
    let [a, b] = ["a", "b"].map(|name| pool.request(floats(name, 4).orders([0])).unwrap());
    assert_eq!(failure(pool.allocate()), NoPlan);
    ready(&mut pool, 0..=0);
    assert_eq!(value(&mut pool, 0, a), 0.0);
    assert_eq!(failure(pool.allocate()), Allocated);
    assert_eq!(failure(pool.finalize(&Auto, 0..=0)), Allocated);
    assert_eq!(failure(pool.request(floats("c", 1))), Allocated);
    assert_eq!(failure(pool.view(a, 0, floats("c", 1))), Allocated);
    assert_eq!(failure(pool.extend(floats("a", 4))), Allocated);
    assert_eq!(failure(pool.re_source(a, b, 0)), Allocated);
}

#[test]
fn p14_tensors_that_share_bytes_are_initialised_as_they_begin() {
    let mut pool = Pool::new();
    let mut add = |name, order, initializer| {
        pool.request(
            floats(name, 4)
                .orders([order, order + 1])
                .initializer(initializer),
        )
        .unwrap()
    };
    let (ones, zeros) = (
        add("ones", 0, Initializer::Ones),
        add("zeros", 2, Initializer::Zeros),
    );
    ready(&mut pool, 0..=3);
    assert_eq!(pool.planned_bytes(), 16);
    for _ in 0..2 {
        assert_eq!(value(&mut pool, 0, ones), 1.0);
        put(&mut pool, 0, ones, 5.0);
        assert_eq!(value(&mut pool, 1, ones), 5.0);
        assert_eq!(value(&mut pool, 3, zeros), 0.0);
    }
    pool.deallocate();
    pool.allocate_with(Allocation::new().initialize(false))
        .unwrap();
    assert_eq!(value(&mut pool, 0, ones), 0.0);
}

#[test]
fn p14_the_host_can_lend_the_arena() {
    let (mut arena, mut small, mut odd) = ([9.0f32; 5], [9.0f32; 3], [9u32; 5]);
    let (frozen, mut extra) = ([9.0f32; 4], [9.0f32; 4]);
    let mut pool = Pool::new();
    let a = pool.request(floats("a", 4).orders([0])).unwrap();
    let head = pool.view(a, 0, floats("head", 1)).unwrap();
    pool.finalize(&Auto, 0..=0).unwrap();
    let mut lend = |memory, bytes| pool.allocate_with(Allocation::new().arena(memory, bytes));
    assert_eq!(
        failure(lend(0, Memory::from(&mut small[..]))),
        WrongSize {
            needed: 16,
            found: 12
        }
    );
    let odd: &mut [u8] = bytemuck::cast_slice_mut(&mut odd);
    assert_eq!(failure(lend(0, Memory::from(&mut odd[1..]))), Misaligned(4));
    assert_eq!(failure(lend(0, Memory::from(&frozen[..]))), ReadOnly);
    assert_invalid(lend(1, Memory::from(&mut extra[..])), "no such memory");
    lend(0, Memory::from(&mut arena[..])).unwrap();
    put(&mut pool, 0, head, 1.0);
    drop(pool);
    assert_eq!((arena, small), ([1., 0., 0., 0., 9.], [9.0; 3]));
}

#[test]
fn p14_an_impossible_allocation_is_an_error() {
    let mut pool = Pool::new();
    pool.request(floats("vast", 1 << 58).orders([0])).unwrap();
    pool.finalize(&Auto, 0..=0).unwrap();
    assert_eq!(failure(pool.allocate()), OutOfMemory(1 << 60));
    assert!(!pool.is_allocated());
}

#[test]
fn p15_deallocate_detaches_all_and_keeps_the_plan() {
    let data = [1.0f32];
    let mut pool = Pool::new();
    let input = pool
        .request(Request::placeholder("input", &[1], F32))
        .unwrap();
    let weight = pool
        .request(floats("weight", 2).orders([0]).lifespan(Lifespan::MAX))
        .unwrap();
    ready(&mut pool, 0..=0);
    pool.fill(input, &data[..]).unwrap();
    put(&mut pool, 0, weight, 3.0);
    pool.deallocate();
    pool.deallocate();
    assert_eq!(
        (failure(pool.get(input)), failure(pool.get(weight))),
        (NoMemory, NotAllocated)
    );
    pool.allocate().unwrap();
    assert_eq!(value(&mut pool, 0, weight), 0.0);
    pool.reset();
    assert_eq!(failure(pool.find("weight")), Unknown);
    assert_eq!((pool.is_allocated(), pool.planned_bytes()), (false, 0));
}

#[test]
fn a_pool_outlives_what_it_has_given_back() {
    let mut pool = Pool::new();
    let [borrowed, owned] = ["borrowed", "owned"]
        .map(|name| pool.request(Request::placeholder(name, &[1], F32)).unwrap());
    let weight = pool
        .request(floats("weight", 1).orders([0]).lifespan(Lifespan::MAX))
        .unwrap();
    ready(&mut pool, 0..=0);
    put(&mut pool, 0, weight, 2.0);
    let mut buffer = vec![1.0f32];
    let mut pool = pool;
    pool.fill(borrowed, &buffer[..]).unwrap();
    pool.fill(owned, Memory::zeroed(4, 4).unwrap()).unwrap();
    let mut pool = pool.into_static();
    assert_eq!(failure(pool.get(borrowed)), NoMemory);
    assert_eq!(
        [owned, weight].map(|id| value(&mut pool, 0, id)),
        [0.0, 2.0]
    );

    pool.deallocate();
    pool.allocate_with(Allocation::new().arena(0, &mut buffer[..]))
        .unwrap();
    let pool = pool.into_static();
    drop(buffer);
    assert_eq!(failure(pool.get(weight)), NotAllocated);
}

#[test]
fn poison_marks_bytes_that_nobody_has_written() {
    let mut arena = [0.0f32; 12];
    let mut pool = Pool::new();
    let early = pool.request(floats("early", 4).orders([0])).unwrap();
    let late = pool.request(floats("late", 4).orders([1, 2])).unwrap();
    let weight = pool
        .request(floats("weight", 4).orders([0]).lifespan(Lifespan::MAX))
        .unwrap();
    pool.finalize(&Fixed(vec![0, 16, 32]), 0..=2).unwrap();
    pool.allocate_with(Allocation::new().poison(true).arena(0, &mut arena[..]))
        .unwrap();
    for _ in 0..2 {
        put(&mut pool, 0, early, 1.0);
        assert!(value(&mut pool, 1, late).is_nan());
        put(&mut pool, 1, late, 2.0);
        assert_eq!(
            (value(&mut pool, 2, late), value(&mut pool, 2, weight)),
            (2.0, 0.0)
        );
    }
    drop(pool);
    assert!(arena[..4].iter().all(|dead| dead.is_nan()));
}

#[test]
fn a_lent_arena_keeps_preloaded_weights_if_nothing_is_initialised() {
    for (initialize, expected) in [(false, [1.0, 2.0]), (true, [0.0; 2])] {
        let mut arena = [1.0f32, 2.0];
        let mut pool = Pool::new();
        let weight = floats("weight", 2).orders([0]).lifespan(Lifespan::MAX);
        let weight = pool.request(weight).unwrap();
        pool.finalize(&Auto, 0..=0).unwrap();
        let allocation = Allocation::new().arena(0, &mut arena[..]);
        pool.allocate_with(allocation.initialize(initialize))
            .unwrap();
        assert_eq!(pool.read::<f32>(weight).unwrap(), expected);
    }
}

#[test]
fn a_tensor_without_memory_says_why() {
    let mut pool = Pool::new();
    let cases = [
        (
            floats("weight", 1).lifespan(Lifespan::MAX),
            "requested with no order",
        ),
        (
            floats("late", 1).orders([9]),
            "no order in the planned window",
        ),
        (
            floats("input", 1).lifespan(Lifespan::UNMANAGED),
            "not filled",
        ),
        (
            floats("mapped", 1).lifespan(Lifespan::VIRTUAL),
            "not activated",
        ),
    ];
    let cases = cases.map(|(request, why)| (pool.request(request).unwrap(), why));
    ready(&mut pool, 0..=0);
    for (tensor, why) in cases {
        for error in [
            pool.get(tensor).unwrap_err(),
            pool.lend(0, [tensor]).unwrap_err(),
        ] {
            assert_eq!(*error.kind(), NoMemory);
            assert!(error.to_string().contains(why), "{error}");
        }
    }
    pool.deallocate();
    pool.add_orders(cases[0].0, [0]).unwrap();
    ready(&mut pool, 0..=0);
    assert_eq!(pool.read::<f32>(cases[0].0).unwrap(), [0.0]);
}
