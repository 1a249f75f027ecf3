use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Lifespan, Pool, Swap, TensorId};
use tenpool::tensor::Initializer;

use super::{residents, swapping};
use crate::common::*;

fn three_tensors(pool: &mut Pool) -> [TensorId; 3] {
    let a = pool.request(floats("A", 4).orders(1..=5)).unwrap();
    let b = pool.request(floats("B", 4).orders(3..=8)).unwrap();
    let c = pool.request(floats("C", 4).orders(2..=4)).unwrap();
    pool.view(a, 0, floats("a", 2)).unwrap();
    ready(pool, 0..=9);
    [a, b, c]
}

#[test]
fn s1_a_swapping_pool_starts_with_nothing_resident() {
    let (mut pool, _) = swapping(Swap::new());
    let weight = pool
        .request(floats("w", 4).orders([1]).lifespan(Lifespan::MAX))
        .unwrap();
    assert_eq!(failure(pool.load(1)), NotAllocated);
    three_tensors(&mut pool);
    assert_eq!(residents(&pool), "");
    assert_eq!(failure(pool.get(weight)), NotResident);
    assert_eq!(failure(pool.lend(2, [weight])), NotResident);
    assert_eq!(failure(pool.set_swap(None)), Allocated);
}

#[test]
fn s1_without_swapping_every_call_succeeds() {
    let mut pool = Pool::new();
    pool.load(3).unwrap();
    let [a, ..] = three_tensors(&mut pool);
    put(&mut pool, 1, a, 1.0);
    for ticket in [pool.prefetch(8).unwrap(), pool.start_unload(1).unwrap()] {
        pool.cancel(&ticket);
        assert!(matches!(ticket.poll(), Some(Ok(()))));
    }
    for call in [Pool::load, Pool::unload, Pool::release] {
        call(&mut pool, 2).unwrap();
    }
    pool.flush_except(&[]).unwrap();
    pool.suspend().unwrap();
    assert_eq!(pool.read::<f32>(a).unwrap(), [1.0; 4]);
    pool.restore().unwrap();
    pool.flush().unwrap();
    assert_eq!(residents(&pool), "ABCa");
}

/// The transfers of two iterations, with a `|` after each use. The first use writes the tensor,
/// every time if `rewrites` is set.
fn transfers(lifespan: Lifespan, orders: &[u32], rewrites: bool) -> String {
    let (mut pool, flash) = swapping(Swap::new());
    let id = pool
        .request(floats("t", 4).orders(orders.to_vec()).lifespan(lifespan))
        .unwrap();
    ready(&mut pool, 0..=9);
    for iteration in 0..2 {
        for &order in orders {
            pool.load(order).unwrap();
            if order == orders[0] && (rewrites || iteration == 0) {
                put(&mut pool, order, id, 1.0);
            }
            assert_eq!(value(&mut pool, order, id), 1.0);
            pool.unload(order).unwrap();
            flash.state().log.push('|');
        }
        pool.flush().unwrap();
    }
    flash.take_log()
}

#[test]
fn s2_each_lifespan_has_its_policy() {
    use Lifespan as L;
    for transient in [
        L::FORWARD,
        L::DERIVATIVE,
        L::GRADIENT,
        L::APPLY,
        L::GRADIENT | L::DERIVATIVE,
    ] {
        assert_eq!(transfers(transient, &[3], true), "||");
    }
    let forward_gradient = L::FORWARD | L::GRADIENT;
    for per_iteration in [
        L::BACKWARD,
        forward_gradient,
        forward_gradient | L::APPLY,
        L::ITERATION,
    ] {
        assert_eq!(transfers(per_iteration, &[1, 5], true), "w|r|w|r|");
    }
    assert_eq!(transfers(L::INFERENCE, &[1, 5], false), "w|r|r|r|");
    for synchronised in [L::MAX, L::FORWARD | L::DERIVATIVE] {
        assert_eq!(transfers(synchronised, &[1, 5], true), "w|rw|rw|rw|");
    }
}

#[test]
fn s3_no_policy_loses_a_value_that_is_needed() {
    assert_eq!(transfers(Lifespan::FORWARD, &[1, 5], true), "w|r|w|r|");
    assert_eq!(transfers(Lifespan::EPOCH, &[1, 5], false), "w|r|r|r|");
    assert_eq!(transfers(Lifespan::INFERENCE, &[1], true), "w|rw|");

    let (mut pool, _) = swapping(Swap::new());
    let mut add = |name, lifespan| {
        let request = floats(name, 4).orders([1, 5]).lifespan(lifespan);
        pool.request(request.initializer(Initializer::Ones))
            .unwrap()
    };
    let ids = [
        add("a", Lifespan::FORWARD),
        add("b", Lifespan::EPOCH),
        add("c", Lifespan::INFERENCE),
    ];
    let output = pool
        .request(floats("output", 4).orders([1]).persist())
        .unwrap();
    ready(&mut pool, 0..=5);
    put(&mut pool, 1, output, 2.0);
    pool.release(1).unwrap();
    assert_eq!(ids.map(|id| value(&mut pool, 5, id)), [1.0; 3]);
    assert_eq!(value(&mut pool, 6, output), 2.0);
    pool.end(6).unwrap();
    assert_eq!(pool.read::<f32>(output).unwrap(), [2.0; 4]);
}

#[test]
fn s3_a_value_dropped_after_its_last_use_is_an_error_to_read() {
    let (mut pool, _) = swapping(Swap::new());
    let [a, ..] = three_tensors(&mut pool);
    put(&mut pool, 5, a, 1.0);
    pool.unload(5).unwrap();
    assert_eq!(failure(pool.lend(5, [a])), NotResident);
}

#[test]
fn s4_load_and_unload_affect_the_roots_that_list_the_order() {
    let (mut pool, flash) = swapping(Swap::new());
    let [a, ..] = three_tensors(&mut pool);
    for (order, expected) in [(2, "ACa"), (5, "ABa"), (9, ""), (100, "")] {
        for _ in 0..2 {
            pool.load(order).unwrap();
            assert_eq!(residents(&pool), expected);
        }
        if order == 2 {
            put(&mut pool, 2, a, 1.0);
        }
        for _ in 0..2 {
            pool.unload(order).unwrap();
            assert_eq!(residents(&pool), "");
        }
    }
    assert_eq!(flash.take_log(), "wr");
    pool.load(3).unwrap();
    pool.unload(2).unwrap();
    assert_eq!(residents(&pool), "B");
}

#[test]
fn s5_flush_evicts_all_or_all_but_some() {
    let (mut pool, _) = swapping(Swap::new());
    let [a, b, _] = three_tensors(&mut pool);
    put(&mut pool, 3, b, 2.0);
    put(&mut pool, 3, a, 1.0);
    pool.flush_except(&[1, 2]).unwrap();
    assert_eq!(residents(&pool), "ACa");
    pool.flush_except(&[1, 8]).unwrap();
    assert_eq!(residents(&pool), "Aa");
    assert_eq!(value(&mut pool, 4, b), 2.0);
    pool.flush().unwrap();
    assert_eq!(
        (residents(&pool).as_str(), pool.current_order()),
        ("", None)
    );
}

#[test]
fn s5_release_writes_only_what_was_modified() {
    let (mut pool, flash) = swapping(Swap::new());
    let weight = pool
        .request(floats("w", 4).orders([0, 2, 4]).lifespan(Lifespan::MAX))
        .unwrap();
    ready(&mut pool, 0..=4);
    put(&mut pool, 0, weight, 1.0);
    pool.release(0).unwrap();
    for order in [2, 4] {
        assert_eq!(value(&mut pool, order, weight), 1.0);
        pool.release(order).unwrap();
    }
    assert_eq!(
        (flash.take_log(), residents(&pool)),
        ("wrr".into(), "".into())
    );
}

#[test]
fn s5_the_resident_set_is_suspended_and_restored() {
    let (mut pool, _) = swapping(Swap::new());
    let [a, _, c] = three_tensors(&mut pool);
    put(&mut pool, 2, a, 1.0);
    put(&mut pool, 2, c, 3.0);
    pool.suspend().unwrap();
    pool.suspend().unwrap();
    assert_eq!(residents(&pool), "");
    pool.restore().unwrap();
    assert_eq!(residents(&pool), "ACa");
    assert_eq!(
        [a, c].map(|id| pool.read::<f32>(id).unwrap()[3]),
        [1.0, 3.0]
    );
}

#[test]
fn case14_a_new_plan_forgets_old_swap_records() {
    let (mut pool, _) = swapping(Swap::new());
    let id = pool
        .request(floats("t", 4).orders([0, 2]).lifespan(Lifespan::MAX))
        .unwrap();
    for (length, written) in [(4, 1.0), (16, 2.0)] {
        pool.set_batch(id, length).unwrap();
        ready(&mut pool, 0..=2);
        assert_eq!(value(&mut pool, 0, id), 0.0);
        put(&mut pool, 0, id, written);
        pool.unload(0).unwrap();
        pool.load(2).unwrap();
        assert_eq!(
            pool.read::<f32>(id).unwrap(),
            vec![written; length as usize]
        );
        pool.deallocate();
    }
}
