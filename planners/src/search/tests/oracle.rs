//! Optima and refusals agree with brute force under every mix of constraints.

use super::generate::{Case, Mix, brimful, planted};
use super::{brute_force, budget};
use crate::search::numbers::Random;
use crate::search::{
    Best, Capacities, Choice, Fit, Item, Piece, Task, WORK_PER_SECOND, assign, fit, minimize,
};
use alloc::{vec, vec::Vec};

const AMPLE: u64 = 10 * WORK_PER_SECOND;

/// Above any optimum here, and within brute force's 128 bytes.
const ROOMY: u64 = 100;

fn assert_valid(task: &Task, offsets: &[u64], capacity: u64) {
    let plan: Vec<_> = offsets.iter().copied().enumerate().collect();
    assert_eq!(plan.len(), task.items.len());
    assert!(
        brute_force::valid(task, &plan, capacity),
        "{offsets:?} for {:?}",
        task.items
    );
}

/// Checks that the search finds a valid plan and that brute force finds none smaller.
fn checked_optimum(case: &Case) -> Option<u64> {
    case.with_task(|task| {
        let Fit::Found(offsets) = fit(task, ROOMY, &mut budget(AMPLE, 1)) else {
            let fixed: Vec<_> = (0..task.items.len())
                .filter(|&item| task.items[item].fixed.is_some())
                .collect();
            assert!(!brute_force::fits(task, &fixed, ROOMY), "{case:?}");
            return None;
        };
        assert_valid(task, &offsets, ROOMY);
        let height = task
            .items
            .iter()
            .zip(&offsets)
            .map(|(item, offset)| offset + item.size)
            .max()?;
        let best = minimize(
            task,
            Best {
                offsets,
                height,
                bound: 0,
            },
            0,
            &mut budget(AMPLE, 1),
            &mut |_| {},
        );
        assert_eq!(best.height, best.bound, "{case:?}");
        assert_valid(task, &best.offsets, best.height);
        let all: Vec<_> = (0..task.items.len()).collect();
        assert!(
            !brute_force::fits(task, &all, best.height - 1),
            "{best:?} for {case:?}"
        );
        assert_eq!(
            fit(task, best.height - 1, &mut budget(AMPLE, 1)),
            Fit::Impossible,
            "{case:?}"
        );
        Some(best.height)
    })
}

fn check_mixes(mixes: u64, cases: u64, most_items: usize) {
    let random = &mut Random(mixes + cases);
    let case = |index| Case::random(Mix(index % mixes), 2 + random.below(most_items - 1), random);
    let planned = (0..cases)
        .map(case)
        .filter_map(|case| checked_optimum(&case))
        .count() as u64;
    assert!(
        planned > cases * 3 / 4 && planned < cases,
        "{planned} of {cases}"
    );
}

#[test]
fn optima_agree_under_every_mix() {
    check_mixes(Mix::COUNT, 2_000, 6);
}

#[test]
fn optima_agree_for_solid_lifetimes() {
    check_mixes(Mix::GAPS, 1_000, 7);
}

#[test]
#[ignore = "slow; .ci/search runs it"]
fn optima_agree_on_many_more_problems() {
    check_mixes(Mix::COUNT, 20_000, 7);
    check_mixes(Mix::GAPS, 10_000, 8);
}

/// Random lifetimes nearly always fit their peak load, which leaves refutation untested.
#[test]
fn optima_agree_when_the_peak_load_is_not_enough() {
    let random = &mut Random(1);
    let mut refuted = 0;
    for _ in 0..600 {
        let case = Case {
            items: brimful(12, 8, 5, random),
            concurrent: Vec::new(),
        };
        let all: Vec<_> = (0..case.items.len()).collect();
        case.with_task(|task| match fit(task, 8, &mut budget(AMPLE, 1)) {
            Fit::Found(offsets) => assert_valid(task, &offsets, 8),
            verdict => {
                assert_eq!(
                    (verdict, brute_force::fits(task, &all, 8)),
                    (Fit::Impossible, false),
                    "{case:?}"
                );
                refuted += 1;
            }
        });
    }
    assert!(refuted >= 5, "{refuted}");
}

/// Past brute force's reach, the two engines, which share no pruning, check each other.
#[test]
fn the_engines_agree_on_larger_problems() {
    let random = &mut Random(2);
    let (mut fitted, mut refuted) = (0, 0);
    for round in 0..200 {
        let mut items = brimful(7, 12, 8, random);
        for item in items.iter_mut().filter(|_| round % 2 == 0).step_by(5) {
            item.alignment = 2;
        }
        let general = Task {
            items: &items,
            concurrent: Some(&|_, _| false),
        };
        match [Task::new(&items), general].map(|task| fit(&task, 12, &mut budget(AMPLE, 1))) {
            [Fit::Found(first), Fit::Found(second)] => {
                assert_valid(&general, &first, 12);
                assert_valid(&general, &second, 12);
                fitted += 1;
            }
            [Fit::Impossible, Fit::Impossible] => refuted += 1,
            verdicts => panic!("{verdicts:?} for {items:?}"),
        }
    }
    assert!(fitted >= 20 && refuted >= 10, "{fitted} and {refuted}");
}

#[test]
fn hooked_items_may_float_to_a_common_alignment() {
    let hook = |alignment, first: u64| {
        let piece = |lower, from| Piece {
            lower,
            upper: lower + 1,
            from,
            to: from + 20,
        };
        Item {
            alignment,
            pieces: Some(vec![piece(0, first), piece(1, 20 - first)]),
            ..Item::new(0, 2, 40)
        }
    };
    let pebble = Item {
        fixed: Some(0),
        ..Item::new(0, 1, 1)
    };
    let wedge = Item {
        fixed: Some(0),
        ..Item::new(1, 2, 1)
    };
    let case = Case {
        items: vec![hook(2, 0), hook(3, 20), pebble, wedge],
        concurrent: Vec::new(),
    };
    assert_eq!(checked_optimum(&case), Some(46));
}

#[test]
fn assignments_agree_under_every_mix() {
    let random = &mut Random(3);
    let (mut fitted, mut refused) = (0, 0);
    for index in 0..8 * Mix::COUNT {
        let case = Case::random(Mix(index % Mix::COUNT), 2 + random.below(4), random);
        let capacities: Vec<_> = (0..2 + random.below(2))
            .map(|_| 3 + random.next() % 4)
            .collect();
        let alike = random.below(3) == 0;
        let mut choices = vec![Vec::new(); case.items.len()];
        for choices in &mut choices {
            let pin = (random.below(5) == 0).then(|| random.below(capacities.len()));
            for memory in
                (0..capacities.len()).filter(|&memory| pin.is_none_or(|pin| pin == memory))
            {
                choices.push(Choice {
                    memory,
                    gain: if alike { 0 } else { random.below(9) as u128 },
                });
            }
        }
        case.with_task(|task| {
            let members = |taken: &[Choice], memory| {
                (0..taken.len())
                    .filter(|&item| taken[item].memory == memory)
                    .collect::<Vec<_>>()
            };
            let gain = |taken: &[Choice]| taken.iter().map(|choice| choice.gain).sum::<u128>();
            let every_way = choices.iter().fold(vec![Vec::new()], |ways, choices| {
                ways.iter()
                    .flat_map(|way| {
                        choices
                            .iter()
                            .map(move |choice| [&way[..], &[*choice]].concat())
                    })
                    .collect()
            });
            let fits = |way: &&Vec<Choice>| {
                capacities.iter().enumerate().all(|(memory, &capacity)| {
                    brute_force::fits(task, &members(way, memory), capacity)
                })
            };
            let expected = every_way.iter().filter(fits).map(|way| gain(way)).max();

            let room = Capacities {
                each: &capacities,
                total: u64::MAX,
            };
            let found = assign(task, room, &choices, None, &mut budget(AMPLE, 1));
            assert!(found.exhausted);
            let found = found.best.map(|found| {
                let way = every_way
                    .iter()
                    .find(|way| way.iter().map(|choice| &choice.memory).eq(&found.memories))
                    .expect("pins are kept");
                for (memory, &capacity) in capacities.iter().enumerate() {
                    let plan: Vec<_> = members(way, memory)
                        .into_iter()
                        .map(|item| (item, found.offsets[item]))
                        .collect();
                    assert!(
                        brute_force::valid(task, &plan, capacity),
                        "{found:?} for {case:?}"
                    );
                }
                gain(way)
            });
            assert_eq!(found, expected, "{case:?} in {capacities:?} by {choices:?}");
            *(if found.is_some() {
                &mut fitted
            } else {
                &mut refused
            }) += 1;
        });
    }
    assert!(fitted >= 100 && refused >= 100, "{fitted} and {refused}");
}

/// A plan is known to exist, so any unsound pruning shows. The longest problems are those in which
/// sections share rows of the overlap index and bits of blame.
#[test]
fn planted_plans_are_found() {
    let random = &mut Random(7);
    let long = [(150, 33), (150, 33), (700, 45), (700, 45)];
    for (index, (steps, capacity)) in [(30, 31); 200].into_iter().chain(long).enumerate() {
        let constrain = |(offset, mut item): (u64, Item)| {
            if index % 2 == 1 {
                let step = 1 + random.next() % 4;
                item.alignment = if offset.is_multiple_of(step) { step } else { 1 };
                item.fixed = (random.below(10) == 0).then_some(offset);
            }
            item
        };
        let mut items = planted(steps, 30, &mut Random(index as u64));
        // One item over all the others keeps them in one part.
        items.push((30, Item::new(0, steps, 1)));
        let items: Vec<_> = items.into_iter().map(constrain).collect();
        let task = Task::new(&items);
        match fit(&task, capacity, &mut budget(WORK_PER_SECOND, 1)) {
            Fit::Found(offsets) => assert_valid(&task, &offsets, capacity),
            verdict => panic!("{verdict:?} for problem {index}"),
        }
    }
}
