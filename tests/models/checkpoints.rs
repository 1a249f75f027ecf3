//! Saving and restoring a training run.

use std::fs;

use tenpool::exec::Optimizer;
use tenpool::formats::FormatErrorKind;
use tenpool::formats::checkpoint::{self, Checkpoint};

use crate::reference::*;
use crate::sample;

/// Two Adam steps of `statistics`, written by `tenpool train`.
const SAMPLE: &str = "statistics.v1.checkpoint";

#[test]
fn resuming_matches_an_uninterrupted_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let optimizers = [
        Optimizer::sgd(0.05),
        Optimizer::sgd(0.05).momentum(0.9),
        Optimizer::adamw(0.01),
    ];
    for (name, optimizer) in ["residual", "statistics", "transformer"]
        .into_iter()
        .zip(optimizers)
    {
        let reference = Reference::of(name);
        let (first, second) = (
            reference.trainable(optimizer),
            reference.trainable(optimizer),
        );
        reference.train(&first, 0..2);
        checkpoint::save(&file, &first, "").unwrap();
        Checkpoint::open(&file).unwrap().restore(&second).unwrap();
        assert_eq!(second.step(), 2);
        assert_eq!(
            reference.train(&first, 2..STEPS),
            reference.train(&second, 2..STEPS),
            "{name}"
        );
        assert_eq!(
            reference.weights(&first),
            reference.weights(&second),
            "{name}"
        );
    }
}

#[test]
fn the_version_1_sample_continues_pytorch_s_curve() {
    let reference = Reference::of("statistics");
    let compiled = reference.trainable(Optimizer::adam(reference.rate("adam")));
    Checkpoint::open(sample(SAMPLE))
        .unwrap()
        .restore(&compiled)
        .unwrap();
    let losses = reference.train(&compiled, 2..STEPS);
    assert_close("loss", &losses, &reference.losses("adam")[2..], 0.0, 1e-4);
}

#[test]
fn a_checkpoint_of_something_else_changes_nothing() {
    let saved = Checkpoint::open(sample(SAMPLE)).unwrap();
    let adam = Optimizer::adam(0.001);
    let (statistics, lenet) = (Reference::of("statistics"), Reference::of("lenet"));
    let partly_frozen = statistics.compile(|options| {
        let mut training = tenpool::exec::Training::new(tenpool::exec::Loss::CrossEntropy, adam);
        training.freeze.push("8.bias".into());
        options.training = Some(training);
    });
    let cases = [
        (
            &statistics,
            statistics.trainable(Optimizer::sgd(0.1)),
            "optimiser",
        ),
        (&statistics, partly_frozen, "8.bias"),
        (&lenet, lenet.trainable(adam), "0.weight"),
    ];
    for (reference, compiled, cause) in cases {
        let error = saved.restore(&compiled).unwrap_err().to_string();
        assert!(error.contains(cause), "{error} lacks {cause}");
        assert_eq!(
            reference.weights(&compiled),
            initial_weights(&reference.model)
        );
        assert_eq!(compiled.step(), 0);
    }
}

#[test]
fn damage_anywhere_is_found_on_opening() {
    let whole = fs::read(sample(SAMPLE)).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let open = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        Checkpoint::open(&file).unwrap_err()
    };
    for place in (0..whole.len()).step_by(97).chain([whole.len() - 1]) {
        let mut flipped = whole.clone();
        flipped[place] ^= 1;
        open(&flipped);
        assert_eq!(open(&whole[..place]).kind(), FormatErrorKind::Malformed);
    }
    let key = br#"version\":"#;
    let mut newer = whole.clone();
    newer[whole
        .windows(key.len())
        .position(|bytes| bytes == key)
        .unwrap()
        + key.len()] = b'3';
    assert!(open(&newer).to_string().contains("version 3"));
    let data = fs::read(sample("statistics.data.safetensors")).unwrap();
    assert!(open(&data).to_string().contains("no checkpoint"));
}
