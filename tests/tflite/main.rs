//! The TFLite reader and writer alone. The Python tests beside this file run TFLite Micro.
#![cfg(feature = "formats")]

use tenpool::formats::tflite::{Model, ModelOptions, read_plan};
use tenpool::formats::{FormatError, FormatErrorKind, Place};
use tenpool::planners::{self, Auto, Options, VerifiedPlan, verify};

/// `a = x + x; b = a * a; y = b + x`, of 16 bytes each, with a plan.
const SAMPLE: &[u8] = include_bytes!("planned.v0.tflite");

fn read(bytes: &[u8], in_place: bool) -> Result<Model<'_>, FormatError> {
    let mut options = ModelOptions::default();
    options.in_place = in_place;
    Model::read(bytes, &options)
}

fn plan(model: &Model<'_>) -> VerifiedPlan {
    planners::plan(model.problem().problem(), &Auto, &Options::default()).unwrap()
}

fn replanned(bytes: &[u8], in_place: bool) -> Result<Vec<u8>, FormatError> {
    let (model, mut out) = (read(bytes, in_place)?, Vec::new());
    model.write_planned(&mut out, &plan(&model))?;
    Ok(out)
}

fn stored_arena(bytes: &[u8]) -> u64 {
    let (named, plan) = read_plan(bytes).unwrap();
    verify(named.problem(), plan).unwrap().arena_bytes()
}

#[test]
fn lifetimes_are_the_hosts() {
    let model = read(SAMPLE, false).unwrap();
    let named = model.problem();
    let buffers = named.problem().buffers().iter().enumerate();
    let found = Vec::from_iter(buffers.map(|(n, b)| (named.name(n), b.lower(), b.upper())));
    assert_eq!(found, [("x", 0, 4), ("a", 1, 3), ("b", 2, 4), ("y", 3, 4)]);
}

#[test]
fn a_new_plan_takes_the_place_of_the_old() {
    let planned = replanned(SAMPLE, true).unwrap();
    assert_eq!((stored_arena(SAMPLE), stored_arena(&planned)), (48, 32));
    assert_eq!(planned.len(), SAMPLE.len());
}

#[test]
fn another_problems_plan_is_refused() {
    let (other, mut out) = (plan(&read(SAMPLE, true).unwrap()), Vec::new());
    let refused = read(SAMPLE, false).unwrap().write_planned(&mut out, &other);
    assert_eq!(refused.unwrap_err().kind(), FormatErrorKind::Unsupported);
    assert!(out.is_empty());
}

#[test]
fn other_files_are_refused() {
    for bytes in [&b""[..], b"id,lower,upper,size\n"] {
        assert_eq!(
            read(bytes, false).unwrap_err().place(),
            Some(Place::Byte(4))
        );
    }
}

#[test]
fn a_damaged_model_is_refused_or_gets_a_valid_plan() {
    let (mut refused, mut planned) = (0, 0);
    for at in 0..SAMPLE.len() {
        let changed = [0, 1, 4, 0x7f, 0xff].map(|byte| {
            let mut bytes = SAMPLE.to_vec();
            bytes[at] = byte;
            bytes
        });
        for bytes in changed.iter().map(Vec::as_slice).chain([&SAMPLE[..at]]) {
            let stored = read_plan(bytes);
            match replanned(bytes, at % 2 == 0) {
                Ok(out) => planned += usize::from(stored_arena(&out) > 0),
                Err(_) => refused += usize::from(stored.is_err()),
            }
        }
    }
    assert!(refused > SAMPLE.len() && planned > SAMPLE.len());
}

#[test]
fn a_model_whose_plan_lies_over_its_structure_is_not_rewritten() {
    let bytes = include_bytes!("plan-over-structure.tflite");
    let (model, mut out) = (read(bytes, false).unwrap(), Vec::new());
    let plan = planners::plan(
        model.problem().problem(),
        &planners::FirstFit,
        &Options::default(),
    );
    let refused = model.write_planned(&mut out, &plan.unwrap()).unwrap_err();
    assert_eq!((refused.kind(), out.len()), (FormatErrorKind::Malformed, 0));
}
