//! Inputs that lie in the arena and give up their room after their last reader.

use tenpool::schedule::{GraphError, StorageKind, ValueKind};

use crate::sketch::{Sketch, read};

fn two_layers(kind: ValueKind) -> Sketch {
    let mut sketch = Sketch::default();
    let image = sketch.value(1000, kind);
    let features = sketch.make(100, read([image]));
    sketch.output(900, read([features]));
    sketch
}

#[test]
fn an_input_counts_until_its_last_reader_only() {
    let peak = |kind| two_layers(kind).schedule(|_| {}).peak_bytes;
    assert_eq!(peak(ValueKind::Input), 1100);
    assert_eq!(peak(ValueKind::State { swappable: false }), 2000);
    assert_eq!(peak(ValueKind::External), 1000);
}

#[test]
fn its_last_reader_may_overwrite_it() {
    let mut sketch = Sketch::default();
    let image = sketch.value(1000, ValueKind::Input);
    let result = sketch.output(1000, read([image]).in_place(0, 0));
    let schedule = sketch.schedule(|_| {});
    assert_eq!(schedule.peak_bytes, 1000);
    assert_eq!(schedule.place_of(image), schedule.place_of(result));
    assert_eq!(schedule.storages[0].kind, StorageKind::Output);
}

#[test]
fn it_is_there_from_the_start_and_never_recomputed() {
    let mut sketch = Sketch::default();
    let late = sketch.value(500, ValueKind::Input);
    let first = sketch.make(10, read([]).scratch(300));
    let second = sketch.make(10, read([first]));
    let third = sketch.make(10, read([second]));
    sketch.output(10, read([third, late]));
    let schedule = sketch.schedule(|options| (options.budget, options.swap) = (Some(0), true));
    assert_eq!(schedule.peak_bytes, 810);
}

#[test]
fn a_concurrent_step_cannot_take_its_room_before_it_is_read() {
    let mut sketch = Sketch::default();
    let late = sketch.value(500, ValueKind::Input);
    let wide = sketch.make(500, read([]));
    let narrow = sketch.make(1, read([wide]));
    sketch.output(1, read([narrow, late]));
    let schedule = sketch.schedule(|options| options.concurrent = true);
    assert_eq!(schedule.to_problem().unwrap().0.lower_bound(), 1001);
}

#[test]
fn one_that_is_unread_takes_no_room_and_one_that_is_marked_lasts() {
    let mut sketch = Sketch::default();
    let unread = sketch.value(1000, ValueKind::Input);
    sketch.output(10, read([]));
    let schedule = sketch.schedule(|_| {});
    assert_eq!((schedule.peak_bytes, schedule.place_of(unread)), (10, None));

    sketch.graph.mark_output(unread).unwrap();
    assert_eq!(sketch.schedule(|_| {}).peak_bytes, 1010);
}

#[test]
fn no_step_may_write_or_update_it() {
    let mut sketch = Sketch::default();
    let image = sketch.value(8, ValueKind::Input);
    let written = sketch.graph.step(read([]).writes([image]));
    assert!(matches!(written, Err(GraphError::NotWritable { .. })));
    let updated = sketch.graph.step(read([]).updates([image]));
    assert!(matches!(updated, Err(GraphError::NotUpdatable { .. })));
}
