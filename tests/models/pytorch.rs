//! Outputs, gradients and losses against PyTorch's.

use tenpool::exec::{Optimizer, Options};

use crate::reference::*;

#[test]
fn both_exports_match_pytorch_and_a_run_with_no_reuse() {
    for export in FROZEN
        .iter()
        .flat_map(|name| [name.to_string(), format!("{name}.default")])
    {
        let reference = Reference::of(&export);
        let infer = |change: fn(&mut Options)| {
            let mut run = reference.inference(&reference.compile(change));
            run.run().unwrap();
            (
                run.output::<f32>(0).unwrap().to_vec(),
                run.memory().unwrap().arena_bytes,
            )
        };
        let (planned, arena) = infer(|_| ());
        assert_close(&export, &planned, &reference.results("y")[""], 1e-4, 0.0);
        let (unshared, unshared_arena) = infer(|options| options.reuse = false);
        let bits = |values: &[f32]| Vec::from_iter(values.iter().map(|value| value.to_bits()));
        assert_eq!(bits(&planned), bits(&unshared), "{export}");
        assert_eq!(
            bits(&infer(|options| options.poison = true).0),
            bits(&unshared),
            "{export}"
        );
        assert!(arena < unshared_arena, "{export}");
    }
}

#[test]
fn gradients_match_pytorch() {
    for name in ALL {
        let reference = Reference::of(name);
        // At a rate of one, a step subtracts the gradient itself.
        let compiled = reference.trainable(Optimizer::sgd(1.0));
        reference.train(&compiled, 0..1);
        let (before, after) = (
            initial_weights(&reference.model),
            reference.weights(&compiled),
        );
        for (weight, wanted) in reference.results("grad.") {
            let gradient = minus(&before[&weight], &after[&weight]);
            assert_close(&format!("{name} {weight}"), &gradient, &wanted, 1e-5, 1e-3);
        }
    }
}

#[test]
fn loss_curves_match_pytorch() {
    for name in ALL {
        let reference = Reference::of(name);
        let (sgd, adam) = (reference.rate("sgd"), reference.rate("adam"));
        for (recipe, optimizer) in [
            ("sgd", Optimizer::sgd(sgd)),
            ("adam", Optimizer::adam(adam)),
        ] {
            let losses = reference.train(&reference.trainable(optimizer), 0..STEPS);
            assert_close(
                &format!("{name} {recipe}"),
                &losses,
                &reference.losses(recipe),
                0.0,
                1e-3,
            );
        }
    }
}

#[test]
fn only_what_pytorch_trains_changes() {
    for name in FROZEN {
        let reference = Reference::of(name);
        let compiled = reference.trainable(Optimizer::sgd(0.05));
        reference.train(&compiled, 0..1);
        let (after, trained) = (reference.weights(&compiled), reference.results("grad."));
        for (weight, before) in initial_weights(&reference.model) {
            assert_eq!(
                before != after[&weight],
                trained.contains_key(&weight),
                "{name} {weight}"
            );
        }
    }
}

#[test]
fn running_statistics_follow_pytorch_s() {
    let reference = Reference::of("statistics");
    let compiled = reference.trainable(Optimizer::sgd(reference.rate("sgd")));
    reference.train(&compiled, 0..STEPS);
    let ours = reference.weights(&compiled);
    let wanted = reference.results("running.");
    for (layer, momentum, samples) in [("1", 0.9f32, 256.0), ("6", 0.7, 4.0)] {
        let (mean, variance) = (
            format!("{layer}.running_mean"),
            format!("{layer}.running_var"),
        );
        assert_close(&mean, &ours[&mean], &wanted[&mean], 1e-5, 1e-3);
        // PyTorch averages unbiased variances, and ONNX biased ones.
        let initial = &initial_weights(&reference.model)[&variance];
        let biased = |(unbiased, initial): (&f32, &f32)| {
            let left = initial * momentum.powi(STEPS as i32);
            left + (unbiased - left) * (samples - 1.0) / samples
        };
        let biased: Vec<f32> = wanted[&variance].iter().zip(initial).map(biased).collect();
        assert_close(&variance, &ours[&variance], &biased, 1e-5, 1e-3);
    }
}
