//! New sizes and exchanged arenas in a pool that swaps.

use std::sync::Arc;

use tenpool::arena::{Extent, Memory};
use tenpool::planners::Auto;
use tenpool::pool::{ErrorKind, Eviction, Lifespan, Pool, Swap, TensorId};

use super::store::Flash;
use super::swapping;
use crate::common::*;
use crate::resizing::length;

fn file_of(value: f32) -> (Arc<Flash>, Extent) {
    let file = Arc::new(Flash::default());
    file.state().bytes = value.to_ne_bytes().repeat(8);
    (file.clone(), Extent::new(file, 0, 32))
}

fn run(pool: &mut Pool, mut step: impl FnMut(&mut Pool, u32)) {
    for order in 0..=5 {
        pool.begin(order).unwrap();
        step(pool, order);
        pool.end(order).unwrap();
    }
    pool.rewind();
}

#[test]
fn a_resize_makes_no_weight_be_read_again() {
    let (mut pool, _) = swapping(Swap::new().look_ahead(1).write_behind(1));
    let [resident, streamed, saved] = [("resident", 1), ("streamed", 2), ("saved", 5)]
        .map(|(name, order)| pool.request(floats(name, 8).orders([order])).unwrap());
    pool.add_orders(saved, [0]).unwrap();
    let [(resident_file, first), (streamed_file, second)] = [1.0, 2.0].map(file_of);
    pool.attach(resident, first).unwrap();
    pool.attach(streamed, second).unwrap();
    pool.set_eviction(resident, Eviction::Never).unwrap();
    pool.make_resizable(&[vec![length(saved, 1)]]).unwrap();
    ready(&mut pool, 0..=5);
    assert_eq!(resident_file.take_log(), "r");
    for n in [8, 1, 0, 5] {
        pool.resize(&[length(resident, 8), length(streamed, 8), length(saved, n)])
            .unwrap();
        assert_eq!(streamed_file.take_log(), "");
        run(&mut pool, |pool, order| match order {
            0 => put(pool, 0, saved, 3.0),
            1 => assert_eq!(value(pool, 1, resident), 1.0),
            2 => assert_eq!(value(pool, 2, streamed), 2.0),
            5 => assert_eq!(pool.read::<f32>(saved).unwrap(), vec![3.0; n as usize]),
            _ => {}
        });
        assert_eq!(
            [resident_file.take_log(), streamed_file.take_log()],
            ["", "r"]
        );
    }
    assert_eq!(
        failure(pool.resize(&[length(streamed, 4)])),
        ErrorKind::ReadOnly
    );
}

/// A long-term tensor that is in the arena at order 1 only, and an activation beside it.
fn with_state() -> (Pool<'static>, Arc<Flash>, [TensorId; 2]) {
    let (mut pool, flash) = swapping(Swap::new());
    let state = floats("state", 8).orders([1]).lifespan(Lifespan::EPOCH);
    let ids = [state, floats("x", 8).orders([1])].map(|request| pool.request(request).unwrap());
    pool.make_resizable(&[]).unwrap();
    ready(&mut pool, 0..=5);
    (pool, flash, ids)
}

#[test]
fn a_resize_under_a_transfer_or_a_full_store_changes_nothing() {
    let (mut pool, flash, [state, x]) = with_state();
    put(&mut pool, 1, state, 4.0);
    pool.rewind();
    flash.state().full = true;
    assert!(matches!(
        failure(pool.resize(&[length(x, 1)])),
        ErrorKind::Io(_)
    ));
    flash.state().full = false;
    flash.stall(true);
    let ticket = pool.start_unload(1).unwrap();
    let refusals = [
        pool.resize(&[length(x, 1)]),
        pool.exchange_arena(0, &mut None),
    ];
    flash.stall(false);
    assert_eq!(
        refusals.map(failure),
        [ErrorKind::Transferring, ErrorKind::Transferring]
    );
    assert_eq!(pool.info(x).unwrap().shape(), [8]);
    ticket.wait().unwrap();
    pool.resize(&[length(x, 1)]).unwrap();
    assert_eq!(value(&mut pool, 1, state), 4.0);
}

#[test]
fn a_tensor_that_swaps_can_grow_and_outlasts_its_arena() {
    let (mut pool, _, [state, x]) = with_state();
    for rows in 1..=3 {
        pool.resize(&[length(state, rows), length(x, rows)])
            .unwrap();
        pool.begin(1).unwrap();
        pool.write(state).unwrap()[rows as usize - 1] = rows as f32;
        pool.rewind();
        pool.exchange_arena(0, &mut Memory::zeroed(64, 4)).unwrap();
    }
    let borrowed = Memory::from(Vec::leak(vec![0u32; 16]));
    assert_invalid(pool.exchange_arena(0, &mut Some(borrowed)), "background");
    pool.begin(1).unwrap();
    assert_eq!(pool.read::<f32>(state).unwrap(), [1.0, 2.0, 3.0]);
}

#[test]
fn look_ahead_stops_at_the_end_of_a_graph() {
    let (mut pool, _) = swapping(Swap::new().look_ahead(3));
    pool.set_graphs(&[0, 6]).unwrap();
    let (file, extent) = file_of(1.0);
    let weight = pool.request(floats("weight", 8).orders([7])).unwrap();
    pool.attach(weight, extent).unwrap();
    ready(&mut pool, 0..=9);
    assert_eq!(validity(&pool, weight), Some(6..=7));
    run(&mut pool, |_, _| ());
    assert_eq!(file.take_log(), "");
    assert_eq!(value(&mut pool, 7, weight), 1.0);
}

#[test]
fn nothing_swaps_on_a_device() {
    let (mut pool, _) = swapping(Swap::new());
    pool.set_addressable(0, false).unwrap();
    let x = pool.request(floats("x", 8).orders([0, 5])).unwrap();
    pool.finalize(&Auto, 0..=5).unwrap();
    assert_eq!(validity(&pool, x), Some(0..=5));
    pool.set_eviction(x, Eviction::WhenIdle(1)).unwrap();
    assert_eq!(
        failure(pool.finalize(&Auto, 0..=5)),
        ErrorKind::NotAddressable
    );
}
