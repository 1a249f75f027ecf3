//! The replay must catch schedules that are wrong.

use proptest::prelude::*;
use tenpool::schedule::{Fault, Options, Schedule, ValueKind};

use crate::interpreter::{reference, scheduled};
use crate::program::{programs, seeded};
use crate::sketch::{Sketch, read};

fn fault(sketch: &Sketch, schedule: &Schedule, damage: impl FnOnce(&mut Schedule)) -> Fault {
    let mut schedule = schedule.clone();
    damage(&mut schedule);
    sketch.graph.replay(&schedule).unwrap_err().fault
}

#[test]
fn each_kind_of_damage_is_found() {
    let mut sketch = Sketch::default();
    let weight = sketch.value(8, ValueKind::External);
    let a = sketch.make(8, read([weight]).not_repeatable());
    let b = sketch.make(8, read([a]));
    sketch.add(read([weight]));
    sketch.add(read([]).updates([weight]));
    sketch.add(read([a, b]));
    let schedule = sketch.schedule(|options| (options.reorder, options.concurrent) = (false, true));
    let fault = |damage: fn(&mut Schedule)| fault(&sketch, &schedule, damage);

    assert_eq!(fault(|s| s.entries[4].reads.swap(0, 1)), Fault::Missing(a));
    assert_eq!(
        fault(|s| s.entries[1].writes[0] = s.entries[1].reads[0]),
        Fault::Missing(a)
    );
    assert_eq!(fault(|s| s.entries[1].writes[0].bytes = 4), Fault::Mismatch);
    assert_eq!(
        fault(|s| s.entries[2] = s.entries[3].clone()),
        Fault::Race(0)
    );
    assert_eq!(fault(|s| s.peak_bytes = 8), Fault::WrongPeak(16));
    let reordered = fault(|s| {
        s.waits = None;
        s.entries.swap(2, 3);
    });
    assert_eq!(reordered, Fault::WrongVersion(weight));
    assert!(matches!(
        fault(|s| s.entries[1] = s.entries[0].clone()),
        Fault::Repeated(_)
    ));
    assert!(matches!(
        fault(|s| s.entries[0].writes[0] = s.entries[0].reads[0]),
        Fault::Protected(_)
    ));
    assert!(matches!(
        fault(|s| s.entries[0].writes[0].offset = u64::MAX),
        Fault::Unavailable(_)
    ));
    assert!(matches!(
        fault(|s| s.storages[1].live.end = 4),
        Fault::Unavailable(_)
    ));
    assert!(matches!(
        fault(|s| s.storages[1].idle.push(3..4)),
        Fault::Unavailable(_)
    ));
    assert!(matches!(
        fault(|s| s.storages[0].live.start = 1),
        Fault::BadStorage(_)
    ));
    sketch.add(read([]));
    assert!(matches!(
        sketch.graph.replay(&schedule).unwrap_err().fault,
        Fault::Skipped(_)
    ));
}

#[test]
fn overwriting_a_part_breaks_its_concatenation() {
    let mut sketch = Sketch::default();
    let [a, b] = [8, 8].map(|bytes| sketch.make(bytes, read([])));
    let joined = sketch.make(16, read([a, b]).concatenation());
    sketch.make(8, read([joined]));
    let schedule = sketch.schedule(|_| ());
    let fault = fault(&sketch, &schedule, |s| {
        s.entries[3].writes[0] = s.entries[2].reads[1]
    });
    assert_eq!(fault, Fault::Missing(joined));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn whatever_the_replay_accepts_runs_correctly(program in programs(16, true), picks in any::<[prop::sample::Index; 2]>(), swap: bool) {
        let mut schedule = program.graph.schedule(&Options::default()).unwrap();
        let places: Vec<_> = schedule.entries.iter().flat_map(|entry| entry.reads.iter().chain(&entry.writes)).copied().collect();
        prop_assume!(!places.is_empty());
        if swap {
            let [a, b] = picks.map(|pick| pick.index(schedule.entries.len()));
            schedule.entries.swap(a, b);
        } else {
            // Moves every use of one place to another, as a wrong aliasing decision would.
            let [from, to] = picks.map(|pick| *pick.get(&places));
            let operands = schedule.entries.iter_mut().flat_map(|entry| entry.reads.iter_mut().chain(&mut entry.writes));
            operands.filter(|place| **place == from).for_each(|place| (place.storage, place.offset) = (to.storage, to.offset));
        }
        // Keeps every storage available, so that only contents can be at fault.
        let entries = schedule.entries.len();
        for storage in &mut schedule.storages {
            (storage.live, storage.uses) = (0..entries, (0..entries).collect());
        }
        schedule.peak_bytes = schedule.to_problem().unwrap().0.lower_bound();
        if program.graph.replay(&schedule).is_ok() {
            prop_assert_eq!(scheduled(&program, &schedule), reference(&program));
        }
    }
}
