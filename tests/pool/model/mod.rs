//! Random call sequences, invalid ones included, against an oracle that shares no code with the pool.

#[cfg_attr(
    not(feature = "swap"),
    expect(dead_code, reason = "transfers are skipped")
)]
mod calls;
mod oracle;
mod run;
mod runtime_oracle;
mod runtime_run;
mod strategies;
#[cfg(feature = "swap")]
mod transfers;

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tenpool::planners::planners;

use calls::Call;
use run::Run;
use strategies::calls;

/// Has `play` make random calls with a random `setting`, under every planner. `PROPTEST_CASES`
/// scales the number of sequences.
fn check<S: Strategy>(setting: S, play: impl Fn(&mut Run, S::Value, &[Call])) {
    let cases = Config::default().cases / 4;
    let strategy = (setting, calls());
    for (seed, &planner) in (0..).zip(planners()) {
        let (compared, repacked) = (Cell::new(0), Cell::new(0));
        let rng_seed = RngSeed::Fixed(seed);
        let config = Config {
            cases,
            rng_seed,
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&strategy, |(setting, calls)| {
            let mut run = Run::new(planner);
            play(&mut run, setting, &calls);
            compared.set(compared.get() + run.compared);
            repacked.set(repacked.get() + run.repacked);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{planner:?}: {failure}"));
        assert!(
            compared.get() > 100 * cases as usize && repacked.get() > cases as usize / 4,
            "only {compared:?} values were compared, after {repacked:?} changes of size"
        );
    }
}

#[test]
fn random_calls_agree_with_the_oracle() {
    check(Just(()), |run, (), calls| {
        calls.iter().for_each(|call| run.step(call))
    });
}

#[cfg(feature = "swap")]
#[test]
fn random_calls_agree_with_the_oracle_when_swapping() {
    use tenpool::pool::Eviction;

    let eviction = prop_oneof![
        1 => Just(Eviction::Never),
        3 => (0..4u32).prop_map(Eviction::WhenIdle),
        1 => prop::collection::vec(0..12u32, 0..8).prop_map(Eviction::After),
    ];
    let setting = (0..4u32, 0..3u32, prop::collection::vec(eviction, 1..5));
    check(setting, Run::play_swapping);
}
