//! Random programs under random options and budgets.

use proptest::prelude::*;
use tenpool::schedule::{Options, Schedule, ScheduleError, StorageKind, ValueKind};

use crate::interpreter::{pooled::pooled, reference, scheduled};
use crate::program::{Program, programs, seeded};

fn options() -> impl Strategy<Value = Options> {
    let flags = [0.8, 0.85, 0.7, 0.4, 0.3, 0.5, 0.2].map(prop::bool::weighted);
    (
        flags,
        prop::sample::select(vec![0, 1, 2, 5, usize::MAX]),
        5.0..500.0,
    )
        .prop_map(|(flags, look_ahead, speed)| {
            let [
                reorder,
                alias,
                recompute,
                swap,
                concurrent,
                rederive,
                aligned,
            ] = flags;
            let mut options = Options::default();
            (options.reorder, options.alias, options.recompute) = (reorder, alias, recompute);
            (options.swap, options.concurrent) = (swap, concurrent && !swap);
            (options.look_ahead, options.swap_bytes_per_second) = (look_ahead, speed);
            options.negligible_share = if rederive { 0.02 } else { 0.0 };
            options.attempts = if look_ahead == 2 { 5 } else { 1 };
            options.alignment = if aligned { 16 } else { 1 };
            options
        })
}

fn check(program: &Program, options: &Options, schedule: &Schedule) {
    program.graph.replay(schedule).unwrap();
    assert_eq!(scheduled(program, schedule), reference(program));
    if !options.concurrent {
        assert_eq!(
            schedule.to_problem().unwrap().0.lower_bound(),
            schedule.peak_bytes
        );
    }
    assert!(options.swap || schedule.swapped().next().is_none());
    if !options.recompute && !options.swap {
        assert!(schedule.added_seconds <= options.negligible_share * schedule.seconds);
    }
    for (at, entry) in schedule.entries.iter().enumerate() {
        let refused = schedule
            .refusals
            .iter()
            .filter(|refusal| refusal.entry == at)
            .count();
        let asked = program.operations[entry.step.index()].in_place.len();
        assert_eq!(refused + usize::from(entry.in_place.is_some()), asked);
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn budgeted_runs_agree_with_no_reuse(program in programs(40, true), options in options(), percent in 40..105u64) {
        let mut options = options;
        let free = program.graph.schedule(&options).unwrap();
        check(&program, &options, &free);
        let budget = free.peak_bytes * percent / 100;
        options.budget = Some(budget);
        match program.graph.schedule(&options) {
            Ok(schedule) => {
                prop_assert!(schedule.peak_bytes <= budget);
                check(&program, &options, &schedule);
            }
            Err(ScheduleError::OverBudget { smallest, .. }) => {
                prop_assert!(budget < smallest.peak_bytes && smallest.peak_bytes <= free.peak_bytes);
                check(&program, &options, &smallest);
                for budget in [smallest.peak_bytes, smallest.peak_bytes + 7] {
                    options.budget = Some(budget);
                    let schedule = program.graph.schedule(&options).unwrap();
                    prop_assert!(schedule.peak_bytes <= budget);
                    check(&program, &options, &schedule);
                }
            }
            Err(other) => panic!("{other}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn each_saving_is_never_worse_than_going_without(program in programs(120, true)) {
        let mut options = Options::plain();
        let mut previous = program.graph.schedule(&options).unwrap().peak_bytes;
        let savings: [fn(&mut Options); 3] = [|o| o.alias = true, |o| o.reorder = true, |o| o.negligible_share = 0.02];
        for switch_on in savings {
            switch_on(&mut options);
            let schedule = program.graph.schedule(&options).unwrap();
            prop_assert!(schedule.peak_bytes <= previous);
            prop_assert_eq!(&schedule, &program.graph.schedule(&options).unwrap());
            program.graph.replay(&schedule).unwrap();
            previous = schedule.peak_bytes;
        }
    }

    #[test]
    fn more_attempts_are_never_worse(program in programs(40, true), percent in 50..100u64) {
        let mut options = Options::default();
        options.budget = Some(program.graph.schedule(&options).unwrap().peak_bytes * percent / 100);
        let outcomes = [1, 6].map(|attempts| {
            options.attempts = attempts;
            match program.graph.schedule(&options) {
                Ok(schedule) => (0, schedule.added_seconds),
                Err(ScheduleError::OverBudget { smallest, .. }) => (smallest.peak_bytes, 0.0),
                Err(other) => panic!("{other}"),
            }
        });
        prop_assert!(outcomes[1] <= outcomes[0]);
    }

    #[test]
    fn the_plain_schedule_changes_and_shares_nothing(program in programs(30, true)) {
        let schedule = program.graph.schedule(&Options::plain()).unwrap();
        prop_assert!(schedule.entries.iter().map(|entry| entry.step.index()).eq(0..program.operations.len()));
        let written = schedule.storages.iter().filter(|storage| matches!(storage.kind, StorageKind::Temporary | StorageKind::Output));
        let is_read = |root: usize| program.operations.iter().flat_map(|operation| &operation.reads).any(|&read| program.names[read].root == root);
        let inputs = (0..program.names.len()).filter(|&name| program.kind(name) == ValueKind::Input && is_read(name));
        prop_assert_eq!(written.count(), inputs.count() + program.operations.iter().map(|operation| operation.writes.len()).sum::<usize>());
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn runs_on_the_pool_agree_with_no_reuse(program in programs(30, true), options in options(), percent in 40..105u64) {
        let mut options = options;
        options.swap &= cfg!(feature = "swap");
        options.budget = Some(program.graph.schedule(&options).unwrap().peak_bytes * percent / 100);
        let schedule = match program.graph.schedule(&options) {
            Err(ScheduleError::OverBudget { smallest, .. }) => *smallest,
            other => other.unwrap(),
        };
        prop_assert_eq!(pooled(&program, &schedule), reference(&program));
    }
}
