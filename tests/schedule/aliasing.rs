//! In-place steps, views and concatenation.

use tenpool::planners::{self, Auto};
use tenpool::schedule::{RefusalReason, Schedule, ValueKind};

use crate::sketch::{Sketch, read};

fn reasons(schedule: &Schedule) -> Vec<RefusalReason> {
    schedule
        .refusals
        .iter()
        .map(|refusal| refusal.reason)
        .collect()
}

fn in_order(sketch: &Sketch) -> Schedule {
    sketch.schedule(|options| options.reorder = false)
}

fn parts(schedule: &Schedule) -> Vec<&[bool]> {
    schedule
        .entries
        .iter()
        .map(|entry| &entry.parts_in_place[..])
        .filter(|parts| !parts.is_empty())
        .collect()
}

#[test]
fn a_view_keeps_its_source_alive() {
    let mut sketch = Sketch::default();
    let source = sketch.make(64, read([]));
    let mut view = source;
    for _ in 0..100_000 {
        view = sketch.graph.view(view, 0, 64).unwrap();
    }
    let slice = sketch.graph.view(view, 16, 32).unwrap();
    let slice = sketch.graph.view(slice, 8, 8).unwrap();
    sketch.make(64, read([]));
    sketch.add(read([slice]));
    let schedule = in_order(&sketch);
    assert_eq!(schedule.peak_bytes, 128);
    assert_eq!(schedule.entries[2].reads[0].offset, 24);
}

#[test]
fn an_output_view_protects_its_source() {
    let mut sketch = Sketch::default();
    let a = sketch.make(64, read([]));
    let reshaped = sketch.graph.view(a, 0, 64).unwrap();
    sketch.output(64, read([a]).in_place(0, 0));
    assert_eq!(sketch.schedule(|_| ()).peak_bytes, 64);
    sketch.graph.mark_output(reshaped).unwrap();
    let schedule = sketch.schedule(|_| ());
    assert_eq!(
        (schedule.peak_bytes, reasons(&schedule)),
        (128, vec![RefusalReason::Output])
    );
}

#[test]
fn state_is_held_throughout() {
    let mut sketch = Sketch::default();
    let state = sketch.value(64, ValueKind::State { swappable: false });
    sketch.make(64, read([]));
    sketch.add(read([]).updates([state]));
    sketch.make(64, read([]));
    assert_eq!(sketch.schedule(|_| ()).peak_bytes, 128);
}

#[test]
fn an_unread_result_is_released() {
    let mut sketch = Sketch::default();
    let x = sketch.make(16, read([]));
    let unread = sketch.value(16, ValueKind::Temporary);
    let y = sketch.make(16, read([x]).writes([unread]));
    sketch.output(32, read([y]));
    assert_eq!(sketch.schedule(|_| ()).peak_bytes, 48);
}

#[test]
fn unordered_readers_do_not_run_in_place() {
    let mut sketch = Sketch::default();
    let x = sketch.make(16, read([]));
    let left = sketch.make(16, read([x]).in_place(0, 0).scratch(8));
    let right = sketch.make(16, read([x]).in_place(0, 0).scratch(8));
    sketch.add(read([left, right]));
    assert!(matches!(
        reasons(&sketch.schedule(|_| ()))[..],
        [RefusalReason::LaterReader(_)]
    ));

    let schedule = sketch.schedule(|options| options.concurrent = true);
    assert!(matches!(
        reasons(&schedule)[..],
        [
            RefusalReason::UnorderedReader(_),
            RefusalReason::UnorderedReader(_)
        ]
    ));
    // Nor may the two share scratch.
    let plan = planners::plan(
        &schedule.to_problem().unwrap().0,
        &Auto,
        &planners::Options::default(),
    );
    assert_eq!(plan.unwrap().arena_bytes(), 64);
}

#[test]
fn a_reader_that_waits_for_the_others_runs_in_place_concurrently() {
    let mut sketch = Sketch::default();
    let x = sketch.make(16, read([]));
    let y = sketch.make(16, read([x]));
    let z = sketch.make(16, read([y]));
    sketch.output(16, read([x, z]).in_place(0, 0));
    assert_eq!(
        reasons(&sketch.schedule(|options| options.concurrent = true)),
        []
    );
}

#[test]
fn every_refusal_has_its_reason() {
    use RefusalReason::{Disabled, OtherGranted, Persistent, ReadTwice, SizeDiffers};
    let mut sketch = Sketch::default();
    let input = sketch.value(16, ValueKind::External);
    let x = sketch.make(16, read([input]).in_place(0, 0));
    let square = sketch.make(16, read([x, x]).in_place(0, 0));
    let half = sketch.graph.view(square, 0, 8).unwrap();
    let a = sketch.make(8, read([half]).in_place(0, 0));
    let b = sketch.make(8, read([]));
    sketch.output(8, read([a, b]).in_place(0, 0).in_place(1, 0));
    assert_eq!(
        reasons(&in_order(&sketch)),
        [Persistent, ReadTwice, SizeDiffers, OtherGranted]
    );
    assert_eq!(
        reasons(&sketch.schedule(|options| options.alias = false)),
        [Disabled; 5]
    );
}

#[test]
fn nested_parts_with_other_readers_are_made_in_the_result() {
    let mut sketch = Sketch::default();
    let a = sketch.make(16, read([]));
    let a = sketch.make(16, read([a]).in_place(0, 0));
    let b = sketch.make(16, read([a]));
    let inner = sketch.make(32, read([a, b]).concatenation());
    let c = sketch.make(16, read([inner]));
    let outer = sketch.make(48, read([c, inner]).concatenation());
    sketch.output(48, read([outer]).in_place(0, 0));
    let schedule = sketch.schedule(|_| ());
    assert_eq!((schedule.peak_bytes, schedule.storages.len()), (48, 1));
    assert_eq!(parts(&schedule), [[true, true], [true, true]]);
}

#[test]
fn a_part_is_copied_if_the_result_would_span_the_peak() {
    let mut sketch = Sketch::default();
    let early = sketch.make(16, read([]));
    sketch.add(read([]).scratch(1000));
    let late = sketch.make(64, read([]));
    sketch.output(80, read([early, late]).concatenation());
    let schedule = in_order(&sketch);
    assert_eq!(schedule.peak_bytes, 1016);
    assert_eq!(parts(&schedule), [[false, true]]);
}

#[test]
fn a_part_read_after_the_result_is_overwritten_is_copied() {
    let mut sketch = Sketch::default();
    let [a, b] = [16, 16].map(|bytes| sketch.make(bytes, read([])));
    let joined = sketch.make(32, read([a, b]).concatenation());
    let clamped = sketch.make(32, read([joined]).in_place(0, 0));
    sketch.output(1, read([clamped, a]));
    assert_eq!(parts(&sketch.schedule(|_| ())), [[false, true]]);
}

#[test]
fn deep_nesting_needs_one_storage() {
    let mut sketch = Sketch::default();
    let mut joined = sketch.make(1, read([]));
    for bytes in 2..=50_000 {
        let part = sketch.make(1, read([joined]));
        joined = sketch.make(bytes, read([joined, part]).concatenation());
    }
    let schedule = sketch.schedule(|_| ());
    assert_eq!((schedule.peak_bytes, schedule.storages.len()), (50_000, 1));
}
