use std::sync::{Arc, mpsc};
use std::thread;

use tenpool::arena::{Ticket, TransferError};
use tenpool::pool::{Lifespan, Pool, Swap, TensorId};

use super::store::Flash;
use super::{residents, swapping};
use crate::common::*;

/// Weights `a` and `b`, used at orders 0 and 1, holding 1 and 2, and both in the store.
pub fn two_stored_weights() -> (Pool<'static>, Arc<Flash>, [TensorId; 2]) {
    let (mut pool, flash) = swapping(Swap::new().look_ahead(1));
    let weight = |name, order| floats(name, 4).orders([order]).lifespan(Lifespan::MAX);
    let [a, b] = [weight("a", 0), weight("b", 1)].map(|request| pool.request(request).unwrap());
    ready(&mut pool, 0..=1);
    put(&mut pool, 0, a, 1.0);
    put(&mut pool, 1, b, 2.0);
    pool.flush().unwrap();
    flash.take_log();
    (pool, flash, [a, b])
}

/// Starts a load of `a` that stalls, and queues one of `b` behind it.
fn one_started_one_queued(pool: &mut Pool, flash: &Flash) -> [Ticket; 2] {
    flash.stall(true);
    let started = pool.prefetch(0).unwrap();
    flash.await_log("r");
    [started, pool.prefetch(1).unwrap()]
}

fn watch(ticket: &Ticket) -> mpsc::Receiver<Result<(), TransferError>> {
    let (sender, receiver) = mpsc::channel();
    ticket.on_complete(move |result| sender.send(result).unwrap());
    receiver
}

#[test]
fn s6_tickets_are_unique_and_can_be_polled_awaited_or_watched() {
    let (mut pool, flash, [a, b]) = two_stored_weights();
    let [first, second] = one_started_one_queued(&mut pool, &flash);
    let again = pool.prefetch(0).unwrap();
    assert!(first.id() != second.id() && first.id() != again.id());
    assert!(first.poll().is_none() && again.poll().is_none());
    let early = watch(&second);
    first.on_complete(|_| panic!("a callback's panic must not stop the worker"));
    flash.stall(false);
    second.wait().unwrap();
    assert!(matches!(again.poll(), Some(Ok(()))));
    for calls in [early, watch(&second)] {
        assert!(matches!(calls.try_iter().collect::<Vec<_>>()[..], [Ok(())]));
    }
    assert_eq!(
        [a, b].map(|id| pool.read::<f32>(id).unwrap()[0]),
        [1.0, 2.0]
    );
    assert_eq!(flash.take_log(), "rr");
}

#[test]
fn s6_transfers_of_one_tensor_keep_their_sequence() {
    let (mut pool, flash, [a, _]) = two_stored_weights();
    put(&mut pool, 0, a, 5.0);
    flash.stall(true);
    let (out, back) = (pool.start_unload(0).unwrap(), pool.prefetch(0).unwrap());
    flash.stall(false);
    back.wait().unwrap();
    assert!(matches!(out.poll(), Some(Ok(()))));
    assert_eq!(pool.read::<f32>(a).unwrap(), [5.0; 4]);

    pool.unload(0).unwrap();
    flash.stall(true);
    let (_, out) = (pool.prefetch(0).unwrap(), pool.start_unload(0).unwrap());
    flash.stall(false);
    out.wait().unwrap();
    assert_eq!(residents(&pool), "");
    assert_eq!(value(&mut pool, 0, a), 5.0);
}

#[test]
fn s6_a_callback_hears_of_a_failure() {
    let (mut pool, flash, [a, _]) = two_stored_weights();
    flash.state().unreadable = true;
    let calls: Vec<_> = watch(&pool.prefetch(0).unwrap()).iter().collect();
    assert!(matches!(calls[..], [Err(TransferError::Io(_))]));
    flash.state().unreadable = false;
    assert_eq!(value(&mut pool, 0, a), 1.0);
}

#[test]
fn s7_cancel_stops_only_what_has_not_started() {
    let (mut pool, flash, [_, b]) = two_stored_weights();
    let [started, queued] = one_started_one_queued(&mut pool, &flash);
    let (calls, theirs) = (watch(&queued), queued.clone());
    let waiter = thread::spawn(move || theirs.wait());
    pool.cancel(&Pool::new().prefetch(0).unwrap());
    assert!(queued.poll().is_none());
    for ticket in [&started, &queued, &queued] {
        pool.cancel(ticket);
    }
    assert!(matches!(
        waiter.join().unwrap(),
        Err(TransferError::Cancelled)
    ));
    assert!(matches!(
        calls.iter().collect::<Vec<_>>()[..],
        [Err(TransferError::Cancelled)]
    ));
    flash.stall(false);
    started.wait().unwrap();
    pool.cancel(&started);
    assert_eq!(
        (residents(&pool), flash.take_log()),
        ("a".into(), "r".into())
    );
    pool.prefetch(1).unwrap().wait().unwrap();
    assert_eq!(pool.read::<f32>(b).unwrap(), [2.0; 4]);
}

#[test]
fn s7_a_cancelled_eviction_leaves_the_value_resident() {
    let (mut pool, flash, [_, b]) = two_stored_weights();
    pool.prefetch(1).unwrap().wait().unwrap();
    pool.write(b).unwrap().fill(9.0f32);
    flash.stall(true);
    pool.prefetch(0).unwrap();
    let eviction = pool.start_unload(1).unwrap();
    pool.cancel(&eviction);
    flash.stall(false);
    assert!(matches!(eviction.wait(), Err(TransferError::Cancelled)));
    assert_eq!(pool.read::<f32>(b).unwrap(), [9.0; 4]);
    pool.release(1).unwrap();
    assert_eq!(value(&mut pool, 1, b), 9.0);
}

#[test]
fn s7_a_drop_in_mid_transfer_cancels_the_rest_and_waits() {
    let endings: [fn(Pool); 2] = [|pool| drop(pool), |mut pool| pool.deallocate()];
    for ending in endings {
        let (mut pool, flash, _) = two_stored_weights();
        let [started, queued] = one_started_one_queued(&mut pool, &flash);
        let ending = thread::spawn(move || ending(pool));
        assert!(matches!(queued.wait(), Err(TransferError::Cancelled)));
        assert!(!ending.is_finished());
        flash.stall(false);
        ending.join().unwrap();
        assert!(matches!(started.poll(), Some(Ok(()))));
    }
}
