use tenpool::exec::{
    CompileError, CompiledModel, Error, Loss, Optimizer, Options, Reduction, Slot, Training,
};
use tenpool::graph::{Constant, Dim, GraphBuilder, Node};
use tenpool::tensor::ElementType::F32;

use crate::support::*;

const X: [f32; 2] = [1.0, 2.0];
const LABELS: [f32; 2] = [0.0, 1.0];

/// Three steps of `scaling` on `X`, with `update(weight, gradient, state, step)` written out.
fn by_hand(update: impl Fn(f32, f32, &mut [f32; 2], i32) -> f32) -> Vec<f32> {
    let trained = |i: usize| {
        let (mut w, mut state) = ([2.0, 3.0][i], [0.0; 2]);
        for step in 1..=3 {
            w = update(w, (X[i] * w - LABELS[i]) * X[i], &mut state, step);
        }
        w
    };
    vec![trained(0), trained(1)]
}

fn trained_with(options: &Options, steps: usize) -> Vec<f32> {
    let compiled = compile(&scaling(), options);
    train(&compiled, &X, &LABELS, steps);
    weights(&compiled)
}

fn adam_move(g: f32, [m, v]: &mut [f32; 2], step: i32) -> f32 {
    (*m, *v) = (0.9 * *m + 0.1 * g, 0.999 * *v + 0.001 * g * g);
    0.1 * *m / (1.0 - 0.9f32.powi(step)) / ((*v / (1.0 - 0.999f32.powi(step))).sqrt() + 1e-8)
}

fn edit(options: &mut Options) -> &mut Training {
    options.training.as_mut().unwrap()
}

#[test]
fn e8_each_optimizer_follows_its_formula_from_step_zero() {
    let ours = |optimizer| trained_with(&training(1, optimizer), 3);
    assert_close(
        &ours(Optimizer::sgd(0.1)),
        &by_hand(|w, g, _, _| w - 0.1 * g),
    );
    let heavy = by_hand(|w, g, [v, _], _| {
        *v = 0.5 * *v + g + 0.25 * w;
        w - 0.1 * *v
    });
    assert_close(
        &ours(Optimizer::sgd(0.1).momentum(0.5).weight_decay(0.25)),
        &heavy,
    );
    assert_close(
        &ours(Optimizer::adam(0.1)),
        &by_hand(|w, g, s, t| w - adam_move(g, s, t)),
    );
    let decayed = by_hand(|w, g, s, t| w * 0.95 - adam_move(g, s, t));
    assert_close(&ours(Optimizer::adamw(0.1).weight_decay(0.5)), &decayed);
}

#[test]
fn e8_inference_and_validation_update_nothing() {
    let compiled = compile(&scaling(), &training(1, Optimizer::sgd(0.1)));
    let mut execution = compiled.execution();
    execution.bind_input(0, &X[..]).unwrap();
    execution.bind_labels(0, &LABELS[..]).unwrap();
    bind_outputs(&mut execution);
    execution.run().unwrap();
    execution.validate().unwrap();
    assert_eq!(execution.loss(0).unwrap(), 14.5);
    assert_eq!((weights(&compiled), compiled.step()), (vec![2.0, 3.0], 0));

    execution.train_step().unwrap();
    assert_eq!(execution.output::<f32>(0).unwrap(), [2.0, 6.0]);
    assert_close(&infer(&compiled, &X)[0], &[1.8, 4.0]);
    compiled.set_learning_rate(0.0).unwrap();
    execution.train_step().unwrap();
    assert_close(&weights(&compiled), &[1.8, 2.0]);
}

#[test]
fn e8_an_inference_only_model_does_not_train() {
    let mut execution = compile(&scaling(), &options(1)).execution();
    assert!(matches!(execution.train_step(), Err(Error::InferenceOnly)));
    assert!(matches!(execution.validate(), Err(Error::InferenceOnly)));
    assert!(matches!(
        execution.bind_labels(0, vec![0f32; 2]),
        Err(Error::InferenceOnly)
    ));
    assert!(matches!(execution.loss(0), Err(Error::InferenceOnly)));
}

#[test]
fn e9_each_output_has_its_own_loss() {
    let graph = rows(1)
        .weight("w", vector(&[3.0]))
        .node(node("Mul", &["x", "w"], "a"))
        .node(node("Neg", &["a"], "b"))
        .node(node("Add", &["a", "a"], "c"));
    let mut options = training(1, Optimizer::sgd(0.125));
    edit(&mut options).losses.push((2, Loss::SquaredError));
    let compiled = compile(&finish(graph.output("a").output("b").output("c")), &options);
    let mut execution = compiled.execution();
    assert!(matches!(execution.loss(0), Err(Error::NoLossYet)));
    execution.bind_input(0, vec![1f32]).unwrap();
    execution.bind_labels(0, vec![2f32]).unwrap();
    execution.bind_labels(2, vec![4f32]).unwrap();
    execution.train_step().unwrap();
    assert_eq!(
        (execution.loss(0).unwrap(), execution.loss(2).unwrap()),
        (1.0, 4.0)
    );
    assert!(matches!(
        execution.loss(1),
        Err(Error::NoSuchSlot(Slot::Labels(1)))
    ));
    assert_eq!(weights(&compiled), [3.0 - 0.125 * (2.0 + 8.0)]);
}

#[test]
fn e13_cross_entropy_takes_indices_or_probabilities_summed_or_averaged() {
    let x = [1.0f32, 0.0, 0.0, 1.0];
    let sum = (1.0 + (-2f32).exp()).ln() + (1.0 + 3f32.exp()).ln();
    let slopes = [-1.0 / (1.0 + 2f32.exp()), 1.0 / (1.0 + (-3f32).exp())];
    for (reduction, share) in [(Reduction::Sum, 1.0), (Reduction::Mean, 0.5)] {
        for indices in [true, false] {
            let mut options = training(2, Optimizer::sgd(1.0));
            (edit(&mut options).losses[0].1, edit(&mut options).reduction) =
                (Loss::CrossEntropy, reduction);
            let compiled = compile(&scaling(), &options);
            let mut execution = compiled.execution();
            execution.bind_input(0, &x[..]).unwrap();
            match indices {
                true => execution.bind_labels(0, vec![0u8, 0]).unwrap(),
                false => execution.bind_labels(0, vec![1f32, 0.0, 1.0, 0.0]).unwrap(),
            }
            execution.train_step().unwrap();
            assert_close(&[execution.loss(0).unwrap()], &[share * sum]);
            assert_close(
                &weights(&compiled),
                &[2.0 - share * slopes[0], 3.0 - share * slopes[1]],
            );
        }
    }
}

#[test]
fn e13_the_baseline_operators_train_together() {
    let integers = |values: &[i64]| Constant::new(&[values.len()], values).unwrap();
    let graph = GraphBuilder::new("main")
        .input(
            "x",
            F32,
            [Dim::symbol("batch"), 2.into(), 6.into(), 6.into()],
        )
        .weight("filters", weight(&[4, 2, 3, 3], 1))
        .weight("depthwise", weight(&[4, 1, 3, 3], 2))
        .weight("dense", weight(&[8, 3], 3))
        .weight("pads", integers(&[0, 0, 1, 1, 0, 0, 1, 1]))
        .weight("last", integers(&[3]))
        .weight("shape", integers(&[-1, 8]))
        .node(node("Conv", &["x", "filters"], "a"))
        .node(node("Relu", &["a"], "b"))
        .node(node("Pad", &["b", "pads"], "c"))
        .node(node("Conv", &["c", "depthwise"], "d").attribute("group", 4))
        .node(node("Sub", &["d", "a"], "e"))
        .node(node("MaxPool", &["e"], "f").attribute("kernel_shape", [2, 2]))
        .node(node("AveragePool", &["f"], "g").attribute("kernel_shape", [2, 2]))
        .node(node("ReduceMean", &["g", "last"], "h"))
        .node(node("Reshape", &["h", "shape"], "i"))
        .node(node("Gemm", &["i", "dense"], "j"))
        .node(Node::new("Softmax", ["j"], ["y"]));
    let compiled = compile(
        &finish(graph.output("y")),
        &training(2, Optimizer::adam(0.03)),
    );
    let losses = train(&compiled, &noise(144, 4), &[1., 0., 0., 0., 0., 1.], 40);
    assert!(losses[39] < losses[0] / 100.0, "{losses:?}");
}

#[test]
fn a_bad_label_is_named_and_updates_nothing() {
    let mut options = training(2, Optimizer::adam(0.1));
    edit(&mut options).losses[0].1 = Loss::CrossEntropy;
    let compiled = compile(&scaling(), &options);
    let mut execution = compiled.execution();
    execution.bind_input(0, noise(4, 1)).unwrap();
    execution.bind_labels(0, vec![1i64, 2]).unwrap();
    let message = execution.train_step().unwrap_err().to_string();
    assert!(
        message.ends_with("label 2 is not a class from 0 to 1"),
        "{message}"
    );
    assert_eq!((weights(&compiled), compiled.step()), (vec![2.0, 3.0], 0));
}

#[test]
fn clipping_scales_all_gradients_by_their_joint_norm() {
    let model = perceptron(&[3, 4, 2]);
    let change = |clip_norm| {
        let mut options = training(2, Optimizer::sgd(1.0));
        edit(&mut options).clip_norm = clip_norm;
        let compiled = compile(&model, &options);
        let before = weights(&compiled);
        train(&compiled, &noise(6, 1), &noise(4, 2), 1);
        before
            .iter()
            .zip(weights(&compiled))
            .map(|(a, b)| a - b)
            .collect::<Vec<_>>()
    };
    let gradient = change(None);
    let norm = gradient.iter().map(|g| g * g).sum::<f32>().sqrt();
    assert_close(&change(Some(2.0 * norm)), &gradient);
    assert_close(
        &change(Some(norm / 4.0)),
        &gradient.iter().map(|g| g / 4.0).collect::<Vec<_>>(),
    );
}

#[test]
fn options_out_of_range_are_refused() {
    let edits: [fn(&mut Training); 7] = [
        |training| training.losses.clear(),
        |training| training.losses[0].0 = 1,
        |training| training.clip_norm = Some(0.0),
        |training| training.optimizer = Optimizer::sgd(f32::NAN),
        |training| training.optimizer = Optimizer::adam(0.1).momentum(1.0),
        |training| training.freeze = vec!["typo*".into()],
        |training| training.freeze = vec!["*".into()],
    ];
    for change in edits {
        let mut options = training(1, Optimizer::sgd(0.1));
        change(edit(&mut options));
        let refused = CompiledModel::new(&scaling(), &options);
        assert!(
            matches!(refused, Err(Error::Compile(CompileError::Options(_)))),
            "{refused:?}"
        );
    }
}
