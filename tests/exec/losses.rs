//! Losses against their formulas, on a model whose logits are its input plus a weight of zeros.

use tenpool::exec::{Allow, Binding, CompiledModel, Loss, Optimizer, Options, Training};
use tenpool::graph::{Constant, Dim, GraphBuilder, Model, Node};
use tenpool::tensor::ElementType::F32;

use crate::budgets::{budgeted, smallest};
use crate::support::*;

/// `ending` leads from `z` to `y`.
fn model(dims: &[usize], ending: &[Node]) -> Model {
    let rest = dims[1..].iter().map(|&dim| Dim::Fixed(dim));
    let zeros = vec![0f32; dims[1..].iter().product()];
    let graph = GraphBuilder::new("main")
        .input("x", F32, [Dim::symbol("batch")].into_iter().chain(rest))
        .weight("w", Constant::new(&dims[1..], &zeros).unwrap())
        .node(node("Add", &["x", "w"], "z"));
    let graph = ending.iter().cloned().fold(graph, GraphBuilder::node);
    finish(graph.output(if ending.is_empty() { "z" } else { "y" }))
}

fn recipe(batch: usize, loss: Loss, class_axis: Option<isize>) -> Options {
    let (mut options, mut training) = (options(batch), Training::new(loss, Optimizer::sgd(1.0)));
    training.class_axis = class_axis;
    options.training = Some(training);
    options
}

/// The loss and then the weight's gradient, and the notes.
fn step(
    model: &Model,
    options: &Options,
    labels: Binding<'_>,
) -> Result<(Vec<f32>, String), String> {
    let compiled = CompiledModel::new(model, options).map_err(|error| error.to_string())?;
    let mut execution = compiled.execution();
    let x = noise(execution.input_type(0).unwrap().elements(), 1);
    execution.bind_input(0, x).unwrap();
    execution.bind_labels(0, labels).unwrap();
    execution.train_step().map_err(|error| error.to_string())?;
    let gradient = weights(&compiled).into_iter().map(|weight| -weight);
    let outcome = [execution.loss(0).unwrap()].into_iter().chain(gradient);
    Ok((outcome.collect(), execution.notes().unwrap().concat()))
}

/// As `step`, for logits `[samples, classes, positions]`.
fn cross_entropy([samples, classes, positions]: [usize; 3], labels: &[i64]) -> Vec<f32> {
    let x = noise(samples * classes * positions, 1);
    let counted = labels.iter().filter(|&&label| label >= 0).count() as f32;
    let mut outcome = vec![0.0; 1 + classes * positions];
    for (term, &label) in labels.iter().enumerate().filter(|(_, label)| **label >= 0) {
        let (sample, position) = (term / positions, term % positions);
        let exp = |class: usize| x[(sample * classes + class) * positions + position].exp();
        let sum: f32 = (0..classes).map(exp).sum();
        outcome[0] -= (exp(label as usize) / sum).ln() / counted;
        for class in 0..classes {
            let slope = exp(class) / sum - f32::from(class == label as usize);
            outcome[1 + class * positions + position] += slope / counted;
        }
    }
    outcome
}

fn classes(count: usize, of: usize) -> Vec<i64> {
    (0..count).map(|at| (at * 7 / 2 % of) as i64).collect()
}

#[test]
fn one_class_is_refused_and_binary_cross_entropy_takes_logits_or_a_sigmoid() {
    let (x, labels) = (noise(4, 1), [1.0f32, 0.0, 0.25, 1.0]);
    let mut expected = [0.0; 2];
    for (x, label) in x.iter().zip(labels) {
        let p = 1.0 / (1.0 + (-x).exp());
        expected[0] -= (label * p.ln() + (1.0 - label) * (1.0 - p).ln()) / 4.0;
        expected[1] += (p - label) / 4.0;
    }
    for ending in [&[][..], &[node("Sigmoid", &["z"], "y")]] {
        let model = model(&[4, 1], ending);
        let run = |loss, labels: &[f32]| step(&model, &recipe(4, loss, None), labels.into());
        assert!(
            run(Loss::CrossEntropy, &labels)
                .unwrap_err()
                .contains("binary-cross-entropy")
        );
        let (outcome, notes) = run(Loss::BinaryCrossEntropy, &labels).unwrap();
        assert_close(&outcome, &expected);
        assert_eq!(notes.contains("Sigmoid"), !ending.is_empty());
        assert!(
            run(Loss::BinaryCrossEntropy, &[2.0; 4])
                .unwrap_err()
                .contains("label 2")
        );
    }
}

#[test]
fn the_loss_is_taken_from_before_a_final_softmax_on_its_axis() {
    let labels = classes(18, 3);
    let over = |operator, to| node(operator, &["z"], to).attribute("axis", 1);
    for ending in [
        vec![over("Softmax", "y")],
        vec![over("LogSoftmax", "y")],
        vec![
            over("Softmax", "p"),
            node("Log", &["p"], "l"),
            node("Identity", &["l"], "y"),
        ],
    ] {
        let model = model(&[2, 3, 3, 3], &ending);
        let run = |axis| {
            step(
                &model,
                &recipe(2, Loss::CrossEntropy, axis),
                labels[..].into(),
            )
        };
        let (outcome, notes) = run(None).unwrap();
        assert_close(&outcome, &cross_entropy([2, 3, 9], &labels));
        assert!(notes.contains("Softmax"), "{notes}");
        assert!(run(Some(-1)).unwrap_err().contains("runs over axis 1"));
    }
}

#[test]
fn probabilities_behind_other_steps_are_noted() {
    let notes = |first, second: Node| {
        let model = model(&[2, 3], &[node(first, &["z"], "p"), second]);
        step(
            &model,
            &recipe(2, Loss::CrossEntropy, None),
            classes(2, 3).into(),
        )
        .unwrap()
        .1
    };
    let doubled = || node("Concat", &["p", "p"], "y").attribute("axis", 1);
    assert!(notes("Softmax", doubled()).contains("probabilities of a Softmax"));
    assert!(notes("Sigmoid", doubled()).contains("probabilities of a Sigmoid"));
    assert!(notes("LogSoftmax", node("Exp", &["p"], "y")).contains("probabilities of a Softmax"));
    assert_eq!(notes("LogSoftmax", doubled()), "");
}

#[test]
fn classes_on_axis_one_are_inferred_or_stated() {
    let labels = classes(2 * 25, 4);
    let (image, expected) = (
        model(&[2, 4, 5, 5], &[]),
        cross_entropy([2, 4, 25], &labels),
    );
    let run = |model, axis, labels| step(model, &recipe(2, Loss::CrossEntropy, axis), labels);
    let indices = Binding::from(&labels[..]).shape(&[2, 5, 5]);
    assert_close(&run(&image, None, indices).unwrap().0, &expected);

    let is_hot = |at: usize| labels[at / 100 * 25 + at % 25] == (at / 25 % 4) as i64;
    let hot: Vec<f32> = (0..200).map(|at| is_hot(at).into()).collect();
    assert_close(&run(&image, Some(1), hot[..].into()).unwrap().0, &expected);
    assert!(
        run(&image, None, hot[..].into())
            .unwrap_err()
            .contains("along class axis 3")
    );

    let cube = model(&[2, 4, 4, 4], &[]);
    let indices = || Binding::from(&labels[..32]).shape(&[2, 4, 4]);
    assert!(
        run(&cube, None, indices())
            .unwrap_err()
            .contains("--class-axis")
    );
    assert_close(
        &run(&cube, Some(-3), indices()).unwrap().0,
        &cross_entropy([2, 4, 16], &labels[..32]),
    );
}

#[test]
fn ignored_labels_are_left_out_of_the_mean_however_the_batch_is_split() {
    let mut labels = classes(4 * 50, 60);
    labels[3..100].fill(-100);
    let narrow: Vec<i16> = labels.iter().map(|&label| label as i16).collect();
    let (model, whole) = (
        model(&[4, 60, 50], &[]),
        recipe(4, Loss::CrossEntropy, Some(1)),
    );
    let split = budgeted(
        &whole,
        smallest(&model, &whole, Allow::ALL).0 + 2048,
        Allow::ALL,
    );
    assert_eq!(compile(&model, &split).memory().batch_parts, 4);
    for options in [&whole, &split] {
        for bound in [labels[..].into(), narrow[..].into()] {
            let outcome = step(&model, options, bound).unwrap().0;
            assert_close(&outcome, &cross_entropy([4, 60, 50], &labels));
        }
    }
    let nothing = step(&model, &whole, vec![-100i64; 200].into()).unwrap().0;
    assert!(nothing.iter().all(|&value| value == 0.0));
}
