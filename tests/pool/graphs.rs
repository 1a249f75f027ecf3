//! Graphs that take turns in one pool, and pools that take turns in one arena.

use tenpool::arena::Memory;
use tenpool::planners::Auto;
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Allocation, Lifespan, Pool, Request, Size, TensorId};
use tenpool::tensor::{ElementType, Initializer};

use crate::common::*;

const ENCODER: u32 = 0;
const PREFILL: u32 = 10;
const DECODE: u32 = 20;

/// The weight, the cache that prefill hands to decode, and the scratch of each graph.
fn three_graphs() -> (Pool<'static>, [TensorId; 5]) {
    let mut pool = Pool::new();
    pool.set_graphs(&[ENCODER, PREFILL, DECODE]).unwrap();
    let requests = [
        floats("weight", 10)
            .orders([ENCODER])
            .lifespan(Lifespan::MAX),
        floats("cache", 40).orders([PREFILL + 5, DECODE + 1]),
        floats("encoder", 100).orders([ENCODER]),
        floats("prefill", 60).orders([PREFILL]),
        floats("decode", 20).orders([DECODE + 9]),
    ];
    let ids = requests.map(|request| pool.request(request).unwrap());
    (pool, ids)
}

#[test]
fn graphs_share_an_arena_and_hand_values_on_across_resizes() {
    let (mut pool, [weight, cache, encoder, prefill, decode]) = three_graphs();
    pool.make_resizable(&[vec![Size::new(prefill, &[1])]])
        .unwrap();
    pool.finalize(&Auto, 0..=29).unwrap();
    assert_eq!(pool.planned_bytes(), 4 * 110);
    pool.allocate_with(Allocation::new().poison(true)).unwrap();
    put(&mut pool, ENCODER, weight, 9.0);
    for request in [1.0, 2.0] {
        put(&mut pool, ENCODER, encoder, -1.0);
        put(&mut pool, PREFILL, prefill, -2.0);
        assert_eq!(failure(pool.get(cache)), NotValid(Some(PREFILL)));
        put(&mut pool, PREFILL + 5, cache, request);
        let address = pool.read::<f32>(cache).unwrap().as_ptr();
        for token in 1..4 {
            pool.rewind();
            pool.resize(&[prefill, decode].map(|id| Size::new(id, &[token])))
                .unwrap();
            assert_eq!(pool.read::<f32>(cache).unwrap().as_ptr(), address);
            assert_eq!(value(&mut pool, DECODE + 1, cache), request);
            put(&mut pool, DECODE + 9, decode, -3.0);
            assert_eq!(value(&mut pool, DECODE, weight), 9.0);
        }
    }
}

#[test]
fn a_handed_value_that_another_graph_overwrote_is_an_error_to_read() {
    let (mut pool, [_, cache, encoder, ..]) = three_graphs();
    let count = floats("count", 1).orders([PREFILL, DECODE]);
    let count = pool.request(count.initializer(Initializer::Ones)).unwrap();
    ready(&mut pool, 0..=29);
    put(&mut pool, PREFILL, cache, 1.0);
    put(&mut pool, DECODE, count, 5.0);
    assert_eq!(value(&mut pool, PREFILL, count), 5.0);
    assert_eq!(
        failure(pool.lend(ENCODER, [cache])),
        NotValid(Some(ENCODER))
    );
    assert_eq!(value(&mut pool, DECODE, cache), 1.0);
    put(&mut pool, ENCODER, encoder, -1.0);
    pool.rewind();
    assert_eq!(failure(pool.get_mut(cache)), NotValid(None));
    assert_eq!(value(&mut pool, DECODE, count), 1.0);
    assert!(
        pool.get(cache)
            .unwrap_err()
            .to_string()
            .contains("handed on")
    );
    assert_invalid(Pool::new().set_graphs(&[3, 3]), "start after");
}

/// A model with a weight in memory 1, and an activation of `length` floats in memory 0.
fn model(length: u64) -> (Pool<'static>, [TensorId; 2]) {
    let mut pool = Pool::new();
    let weight = floats("weight", 4).orders([0]).lifespan(Lifespan::MAX);
    let ids = [weight.memory(1), floats("x", length).orders([0])].map(|r| pool.request(r).unwrap());
    ready(&mut pool, 0..=0);
    pool.exchange_arena(0, &mut None).unwrap();
    (pool, ids)
}

#[test]
fn pools_take_turns_in_one_arena() {
    let (mut models, mut working) = ([model(8), model(16)], Memory::zeroed(64, 4));
    let mut addresses = Vec::new();
    for round in 0..2 {
        for (pool, [weight, x]) in &mut models {
            assert_eq!(failure(pool.begin(0)), NotAllocated);
            assert_eq!(pool.read::<f32>(*weight).unwrap(), [round as f32; 4]);
            pool.exchange_arena(0, &mut working).unwrap();
            assert!(working.is_none());
            put(pool, 0, *x, 7.0);
            put(pool, 0, *weight, 1.0);
            addresses.push(pool.read::<f32>(*x).unwrap().as_ptr());
            assert_eq!(
                failure(pool.exchange_arena(0, &mut working)),
                MidIteration(0)
            );
            pool.rewind();
            pool.exchange_arena(0, &mut working).unwrap();
        }
    }
    assert_eq!(addresses, [addresses[0]; 4]);
}

#[test]
fn a_refused_exchange_leaves_both_arenas_where_they_were() {
    let (mut pool, _) = model(16);
    let mut small = Memory::zeroed(63, 4);
    let too_small = WrongSize {
        needed: 64,
        found: 63,
    };
    assert_eq!(failure(pool.exchange_arena(0, &mut small)), too_small);
    assert_eq!(
        pool.exchange_arena(1, &mut small).unwrap_err().tensor(),
        Some("weight")
    );
    assert_invalid(pool.exchange_arena(2, &mut small), "no such memory");
    assert!(small.is_some());
    static FROZEN: [u32; 16] = [0; 16];
    assert_eq!(
        failure(pool.exchange_arena(0, &mut Some(FROZEN[..].into()))),
        ReadOnly
    );
    assert_eq!(failure(pool.begin(0)), NotAllocated);
}

#[test]
fn a_handed_value_whose_elements_a_resize_moves_is_an_error_to_read() {
    let mut pool = Pool::new();
    pool.set_graphs(&[0, 1]).unwrap();
    pool.make_resizable(&[]).unwrap();
    let request = Request::new("handed", &[2, 4], ElementType::F32);
    let handed = pool.request(request.orders([0, 1])).unwrap();
    ready(&mut pool, 0..=1);
    put(&mut pool, 0, handed, 1.0);
    pool.resize(&[Size::new(handed, &[1, 4])]).unwrap();
    assert_eq!(value(&mut pool, 1, handed), 1.0);
    pool.resize(&[Size::new(handed, &[2, 4])]).unwrap();
    put(&mut pool, 0, handed, 2.0);
    pool.resize(&[Size::new(handed, &[2, 3])]).unwrap();
    pool.begin(1).unwrap();
    assert_eq!(failure(pool.get(handed)), NotValid(Some(1)));
}

#[test]
fn handed_values_do_not_outlast_their_arena() {
    let mut pool = Pool::new();
    pool.set_graphs(&[0, 1]).unwrap();
    let handed = pool.request(floats("handed", 4).orders([0, 1])).unwrap();
    ready(&mut pool, 0..=1);
    put(&mut pool, 0, handed, 1.0);
    pool.rewind();
    pool.exchange_arena(0, &mut Memory::zeroed(16, 4)).unwrap();
    pool.begin(1).unwrap();
    assert_eq!(failure(pool.get(handed)), NotValid(Some(1)));
}
