//! Bad graphs and options.

use tenpool::schedule::{Graph, GraphError, Options, ScheduleError, Step, ValueKind};

use crate::sketch::{Sketch, read};

#[test]
fn a_bad_step_is_named_and_changes_nothing() {
    let mut other = Sketch::default();
    let foreign = [1; 9].map(|bytes| other.value(bytes, ValueKind::External))[8];
    let mut sketch = Sketch::default();
    let input = sketch.value(8, ValueKind::External);
    let written = sketch.make(8, read([input]));
    let fresh = sketch.value(8, ValueKind::Temporary);
    let view = sketch.graph.view(fresh, 0, 8).unwrap();
    let before = sketch.schedule(|_| ());
    let cases = [
        (read([foreign]), "value 8 is not in this graph"),
        (
            read([view]),
            "step 1 reads value 3, which no earlier step writes",
        ),
        (
            read([]).writes([fresh, input]),
            "step 1 writes value 0, which is not a whole",
        ),
        (
            read([]).writes([view]),
            "step 1 writes value 3, which is not a whole",
        ),
        (
            read([]).writes([written]),
            "step 1 writes value 1, which is written already",
        ),
        (
            read([]).writes([fresh, fresh]),
            "step 1 writes value 2, which is written already",
        ),
        (
            read([]).updates([written]),
            "step 1 updates value 1, which is neither",
        ),
        (
            read([written]).writes([fresh]).in_place(1, 0),
            "step 1 offers output 0 in place of input 1",
        ),
        (
            read([written, input]).writes([fresh]).concatenation(),
            "step 1 is a concatenation",
        ),
        (read([]).writes([fresh]).scratch(u64::MAX), "past its limit"),
        (Step::new(f64::NAN), "not NaN"),
        (Step::new(-1.0), "not -1"),
    ];
    for (step, message) in cases {
        let error = sketch.graph.step(step).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert_eq!(sketch.schedule(|_| ()), before);
    }
    sketch.add(read([]).writes([fresh]));
}

#[test]
fn sizes_are_checked() {
    let mut sketch = Sketch::default();
    let huge = sketch.make(1 << 55, read([]));
    sketch.output(1 << 55, read([huge]));
    assert_eq!(
        sketch
            .schedule(|options| options.budget = Some(1))
            .peak_bytes,
        1 << 56
    );
    assert_eq!(
        sketch.graph.value(1, ValueKind::Temporary),
        Err(GraphError::TooLarge { bytes: 1 })
    );
    for (offset, bytes) in [(1, 1 << 55), (u64::MAX, 2)] {
        assert!(matches!(
            sketch.graph.view(huge, offset, bytes),
            Err(GraphError::ViewOutOfRange { .. })
        ));
    }
}

#[test]
fn an_output_needs_a_writer() {
    let mut graph = Graph::new();
    assert_eq!(graph.schedule(&Options::default()).unwrap().peak_bytes, 0);
    let output = graph.value(8, ValueKind::Output).unwrap();
    let error = graph.schedule(&Options::default()).unwrap_err();
    assert!(matches!(error, ScheduleError::UnwrittenOutput { value } if value == output));
}

#[test]
fn a_bad_option_is_named() {
    let refused = |change: fn(&mut Options)| {
        let mut options = Options::default();
        change(&mut options);
        match Graph::new().schedule(&options) {
            Err(ScheduleError::BadOption { name, .. }) => name,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(refused(|options| options.alignment = 0), "alignment");
    assert_eq!(
        refused(|options| options.negligible_share = f64::NAN),
        "negligible_share"
    );
    assert_eq!(
        refused(|options| options.swap_bytes_per_second = 0.0),
        "swap_bytes_per_second"
    );
    assert_eq!(
        refused(|options| (options.swap, options.concurrent) = (true, true)),
        "swap"
    );
}
