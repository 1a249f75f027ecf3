//! The recording allocator, against a source and a host that check every address.

mod oracle;

use std::thread;

use oracle::{Host, counted};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tenpool::eager::{Allocator, Error, Source, Statistics};

const LAYERS: [usize; 8] = [160, 320, 480, 640, 800, 960, 1120, 1280];

/// A chain in which each allocation is freed once the next is made. Returns the addresses.
fn chain(host: &Host, sizes: &[usize]) -> Vec<usize> {
    let mut addresses = Vec::new();
    for &bytes in sizes {
        let previous = addresses.last().copied();
        addresses.push(host.allocate(bytes).unwrap());
        previous.into_iter().for_each(|address| host.free(address));
    }
    host.free(*addresses.last().unwrap());
    addresses
}

/// Runs one step, and returns how many of its requests were served and how many departed.
fn step<T>(host: &Host, body: impl FnOnce() -> T) -> (u64, u64) {
    let before = host.allocator.statistics();
    host.allocator.begin_step().unwrap();
    body();
    host.allocator.end_step().unwrap();
    let after = host.allocator.statistics();
    (
        after.served - before.served,
        after.departed - before.departed,
    )
}

fn settled() -> Host {
    let host = Host::new(0);
    assert_eq!(step(&host, || chain(&host, &LAYERS)), (0, 0));
    assert_eq!(step(&host, || chain(&host, &LAYERS)), (8, 0));
    host
}

fn plans(host: &Host) -> u64 {
    host.allocator.statistics().plans
}

#[test]
fn later_steps_are_served_from_one_block_of_the_least_size() {
    let host = settled();
    let Statistics {
        block_bytes,
        lower_bound,
        ..
    } = host.allocator.statistics();
    assert_eq!((block_bytes, lower_bound, plans(&host)), (2400, 2400, 1));
    assert_eq!(host.ledger.lock().unwrap().held_bytes(), 2400);
    host.finish();
}

#[test]
fn a_passing_change_departs_and_keeps_the_plan() {
    let host = settled();
    let halved = LAYERS.map(|bytes| bytes / 2 + 1);
    assert_eq!(step(&host, || chain(&host, &halved)), (0, 8));
    assert!(host.ledger.lock().unwrap().discarded >= 2400);
    assert_eq!(step(&host, || chain(&host, &LAYERS)), (8, 0));
    assert_eq!(plans(&host), 1);
}

#[test]
fn a_step_finds_its_place_again_after_an_extra_or_a_missing_request() {
    let host = settled();
    let extra = [160, 320, 7, 480, 640, 800, 960, 1120, 1280];
    assert_eq!(step(&host, || chain(&host, &extra)), (8, 1));
    let missing = [160, 640, 800, 960, 1120, 1280];
    assert_eq!(step(&host, || chain(&host, &missing)), (5, 1));
}

#[test]
fn a_lasting_change_is_planned_after_two_steps_and_a_second_step_at_once() {
    let other = [100, 200, 300];
    let host = settled();
    let counts = [(); 3].map(|()| step(&host, || chain(&host, &other)));
    assert_eq!(counts, [(0, 3), (0, 3), (3, 0)]);
    assert_eq!(host.ledger.lock().unwrap().held_bytes(), 512);

    let host = Host::new(0);
    step(&host, || chain(&host, &LAYERS));
    let counts = [(); 2].map(|()| step(&host, || chain(&host, &other)));
    assert_eq!(counts, [(0, 3), (3, 0)]);
}

#[test]
fn steps_that_never_settle_are_not_planned_for_ever() {
    let host = settled();
    for round in 0..100 {
        step(&host, || chain(&host, &[1 + round / 2]));
    }
    assert_eq!(plans(&host), 2);
}

#[test]
fn what_outlives_the_recording_stays_out_of_the_block() {
    let host = Host::new(0);
    let counts = [(); 3].map(|()| step(&host, || (host.allocate(5000), chain(&host, &LAYERS))));
    assert_eq!(counts, [(0, 0), (8, 0), (8, 0)]);
    let statistics = host.allocator.statistics();
    assert_eq!((statistics.outliving, statistics.block_bytes), (2, 2400));
    host.finish();
}

#[test]
fn what_outlives_a_served_step_keeps_its_bytes_and_then_its_block() {
    let host = Host::new(0);
    step(&host, || chain(&host, &[64]));
    let mut kept = None;
    assert_eq!(step(&host, || kept = host.allocate(64)), (1, 0));
    let counts = [(); 3].map(|()| step(&host, || chain(&host, &[64])));
    assert_eq!(counts.last(), Some(&(1, 0)));
    assert_eq!(host.ledger.lock().unwrap().held_bytes(), 128);
    host.free(kept.unwrap());
    assert_eq!(host.ledger.lock().unwrap().held_bytes(), 64);
}

#[test]
fn a_block_with_something_live_survives_the_allocator() {
    let host = settled();
    step(&host, || host.allocate(LAYERS[0]));
    drop(host.allocator);
    assert_eq!(host.ledger.lock().unwrap().held_bytes(), 2400);
}

#[test]
fn forgetting_frees_the_block_and_records_again() {
    let host = settled();
    host.allocator.forget().unwrap();
    assert_eq!(host.ledger.lock().unwrap().held_bytes(), 0);
    let counts = [(); 2].map(|()| step(&host, || chain(&host, &LAYERS)));
    assert_eq!(counts, [(0, 0), (8, 0)]);
}

#[test]
fn an_abandoned_step_teaches_nothing() {
    let host = Host::new(0);
    host.allocator.begin_step().unwrap();
    chain(&host, &LAYERS[..3]);
    host.allocator.abandon_step().unwrap();
    assert_eq!(plans(&host), 0);
    assert_eq!(host.allocator.abandon_step(), Err(Error::NotInStep));
}

#[test]
fn an_empty_block_makes_way_when_the_source_is_full() {
    let host = settled();
    host.ledger.lock().unwrap().limit = Some(3000);
    assert_eq!(step(&host, || chain(&host, &[2900])), (0, 1));
    assert_eq!(step(&host, || chain(&host, &LAYERS)), (8, 0));
    assert_eq!(host.allocate(3001), None);
    host.finish();
}

#[test]
fn small_requests_do_not_disturb_the_plan() {
    let host = Host::new(100);
    step(&host, || chain(&host, &[160, 320]));
    assert_eq!(step(&host, || chain(&host, &[4, 160, 320, 99])), (2, 0));
    assert_eq!(host.allocator.statistics().small, 2);
}

#[test]
fn other_threads_go_to_the_source_while_steps_are_served() {
    let host = settled();
    for _ in 0..20 {
        let counts = step(&host, || {
            thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| chain(&host, &LAYERS));
                }
                chain(&host, &LAYERS);
            });
        });
        assert_eq!(counts, (8, 0));
    }
    let statistics = host.allocator.statistics();
    assert_eq!((statistics.other_threads, counted(statistics)), (480, 656));
    host.finish();
}

#[test]
fn an_alignment_must_be_a_power_of_two() {
    struct Empty;
    impl Source for Empty {
        fn allocate(&mut self, _: usize) -> Option<usize> {
            None
        }
        fn free(&mut self, _: usize, _: usize) {}
    }
    for alignment in [0, 24, 1 << 25] {
        let error = Allocator::new(Empty, alignment).unwrap_err();
        assert_eq!(error, Error::BadAlignment(alignment));
    }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn live_memory_is_never_handed_out_twice(
        habit in prop::collection::vec(any::<u8>(), 0..40),
        twists in prop::collection::vec(any::<[u8; 3]>(), 0..24),
    ) {
        oracle::run(&habit, &twists);
    }

    #[test]
    fn any_step_that_repeats_is_soon_served_whole(
        steps in prop::collection::vec(prop::collection::vec(1..300usize, 1..12), 1..6),
    ) {
        let host = Host::new(0);
        for sizes in &steps {
            let counts = [(); 3].map(|()| step(&host, || chain(&host, sizes)));
            prop_assert_eq!(counts[2], (sizes.len() as u64, 0));
        }
        host.finish();
    }
}
