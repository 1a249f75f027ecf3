//! What must hold of any bytes given as a TFLite model.

use tenpool::formats::tflite::firmware::{self, Allow, Request};
use tenpool::formats::tflite::{self, Model, ModelOptions};
use tenpool::planners::{FirstFit, Options, plan, verify};

/// The bytes are refused, or the plans that are written into them read back and verify.
pub fn check(bytes: &[u8]) {
    drop(tflite::read_plan(bytes));
    let mut options = ModelOptions::default();
    for (in_place, keep_inputs) in [(false, false), (true, false), (true, true)] {
        (options.in_place, options.keep_inputs) = (in_place, keep_inputs);
        let Ok(model) = Model::read(bytes, &options) else {
            return;
        };
        let plan = plan(model.problem().problem(), &FirstFit, &Options::default()).unwrap();
        let mut planned = Vec::new();
        if model.write_planned(&mut planned, &plan).is_ok() {
            let (named, stored) = tflite::read_plan(&planned).unwrap();
            verify(named.problem(), stored).unwrap();
        }
    }
    check_smallest(bytes);
}

/// The smallest model needs what was stated, and no more than the interpreter's own plan.
fn check_smallest(bytes: &[u8]) {
    let request = Request {
        options: &ModelOptions::default(),
        budget: Some(0),
        capacity: None,
        allow: Allow {
            reorder: true,
            in_place: true,
            rows: true,
            channels: true,
        },
        measured: None,
        never_worse: true,
        is_cancelled: &|| false,
    };
    let fitted = firmware::fit(bytes, &request, &mut |named| {
        plan(named.problem(), &FirstFit, &Options::default()).ok()
    });
    let Ok((smallest, figures)) =
        fitted.and_then(|fitted| Ok((fitted.to_bytes()?, fitted.figures)))
    else {
        return;
    };
    let audit = firmware::audit(&smallest, false).unwrap();
    verify(audit.named.problem(), audit.plan).unwrap();
    assert_eq!(audit.figures.arena, figures.arena);
    assert!(
        figures
            .own
            .is_none_or(|own| figures.arena.total() <= own.total())
    );
}
