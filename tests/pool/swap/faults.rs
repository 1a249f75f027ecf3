use std::io::ErrorKind::{Other, StorageFull, UnexpectedEof};

use tenpool::pool::ErrorKind::Io;
use tenpool::pool::Swap;

use super::swapping;
use super::tickets::two_stored_weights;
use crate::common::*;

#[test]
fn stress12_a_full_disk_leaves_the_value_resident() {
    let (mut pool, flash, [a, _]) = two_stored_weights();
    put(&mut pool, 0, a, 5.0);
    flash.state().full = true;
    let error = pool.unload(0).unwrap_err();
    assert_eq!(
        (error.kind(), error.tensor()),
        (&Io(StorageFull), Some("a"))
    );
    assert_eq!(failure(pool.flush()), Io(StorageFull));
    assert_eq!(failure(pool.suspend()), Io(StorageFull));
    assert_eq!(pool.read::<f32>(a).unwrap(), [5.0; 4]);
    flash.state().full = false;
    pool.flush().unwrap();
    assert_eq!(value(&mut pool, 0, a), 5.0);
}

#[test]
fn a_failed_write_of_an_unmodified_value_is_made_good() {
    let (mut pool, flash, [a, _]) = two_stored_weights();
    pool.load(0).unwrap();
    flash.state().full = true;
    assert_eq!(failure(pool.unload(0)), Io(StorageFull));
    flash.state().full = false;
    pool.release(0).unwrap();
    assert_eq!(value(&mut pool, 0, a), 1.0);
}

#[test]
fn a_failed_background_write_stops_the_order_that_needs_its_bytes() {
    let (mut pool, flash) = swapping(Swap::new());
    let saved = pool.request(floats("saved", 4).orders([0, 2])).unwrap();
    let brief = pool.request(floats("brief", 4).orders([0])).unwrap();
    let other = pool.request(floats("other", 8).orders([1])).unwrap();
    ready(&mut pool, 0..=2);
    put(&mut pool, 0, saved, 1.0);
    put(&mut pool, 0, brief, 2.0);
    flash.state().full = true;
    assert_eq!(failure(pool.begin(1)), Io(StorageFull));
    assert_eq!(
        (pool.current_order(), pool.read::<f32>(brief).unwrap()[0]),
        (Some(0), 2.0)
    );
    pool.end(0).unwrap();
    assert_eq!(failure(pool.lend(1, [other])), Io(StorageFull));
    flash.state().full = false;
    put(&mut pool, 1, other, 3.0);
    assert_eq!(value(&mut pool, 2, saved), 1.0);
}

#[test]
fn a_short_read_can_be_retried() {
    let (mut pool, flash, [a, _]) = two_stored_weights();
    flash.state().unreadable = true;
    assert_eq!(failure(pool.begin(0)), Io(UnexpectedEof));
    assert!(pool.get(a).is_err());
    flash.state().unreadable = false;
    assert_eq!(value(&mut pool, 0, a), 1.0);
}

#[test]
fn a_store_that_panics_gives_an_error() {
    let (mut pool, flash, [a, _]) = two_stored_weights();
    flash.state().panics = true;
    assert_eq!(failure(pool.load(0)), Io(Other));
    flash.state().panics = false;
    assert_eq!(value(&mut pool, 0, a), 1.0);
}
