//! What shares bytes, and what must not. The arena counts in units of 64 bytes.

use tenpool::exec::{Optimizer, Options};
use tenpool::graph::{Constant, Dim, GraphBuilder};
use tenpool::tensor::ElementType::F32;

use crate::support::*;

#[test]
fn case_3_an_output_view_protects_its_source() {
    let graph = rows(16)
        .weight("shape", Constant::new(&[2], &[4i64, 4]).unwrap())
        .node(node("Neg", &["x"], "a"))
        .node(node("Reshape", &["a", "shape"], "view"))
        .node(node("Relu", &["a"], "b"));
    let compiled = compile(&finish(graph.output("view").output("b")), &options(1));
    assert_eq!(infer(&compiled, &[1.0; 16]), [[-1.0; 16], [0.0; 16]]);
    let refusal = ("b".into(), "the input is an output".into());
    assert!(compiled.memory().refused_in_place.contains(&refusal));
}

#[test]
fn case_5_an_unread_output_ends_with_its_step() {
    let graph = rows(1)
        .node(Host::counting(&["x"], &[("a", 16)]))
        .node(Host::counting(&["a"], &[("y", 16), ("unread", 16)]))
        .node(Host::counting(&["y"], &[("z", 32)]));
    let compiled = compile(&finish(graph.output("z")), &options(1));
    assert_eq!(compiled.memory().planned_bytes, 3 * 64);
    assert_eq!(infer(&compiled, &[0.0]), [[3.0; 32]]);
}

#[test]
fn case_8_a_sigmoids_output_lives_until_its_derivative() {
    let graph = rows(1)
        .weight("w", vector(&[0.5]))
        .node(node("Mul", &["x", "w"], "z"))
        .node(node("Sigmoid", &["z"], "s"))
        .node(node("Neg", &["s"], "a"))
        .node(node("Add", &["a", "x"], "b"))
        .node(node("Neg", &["b"], "y"));
    let compiled = compile(
        &finish(graph.output("y")),
        &training(1, Optimizer::sgd(1.0)),
    );
    train(&compiled, &[2.0], &[0.0], 1);
    let s = 1.0 / (1.0 + (-1f32).exp());
    assert_close(
        &weights(&compiled),
        &[0.5 - 2.0 * (s - 2.0) * s * (1.0 - s) * 2.0],
    );
}

#[test]
fn case_9_two_unknown_dimensions_are_not_equal() {
    for dims in [["n", "m"].map(Dim::symbol), [Dim::Unknown, Dim::Unknown]] {
        let [n, m] = dims;
        let graph = GraphBuilder::new("main")
            .input("a", F32, [n])
            .input("b", F32, [m])
            .node(node("Neg", &["a"], "c"))
            .node(node("Neg", &["b"], "d"));
        let mut options = Options::default();
        options
            .input_shapes
            .extend([("a".into(), vec![2]), ("b".into(), vec![8])]);
        let mut execution = compile(&finish(graph.output("c").output("d")), &options).execution();
        assert_eq!(
            [0, 1].map(|i| execution.output_type(i).unwrap().bytes()),
            [8, 32]
        );
        execution.bind_input(0, vec![1f32; 2]).unwrap();
        execution.bind_input(1, vec![2f32; 8]).unwrap();
        bind_outputs(&mut execution);
        execution.run().unwrap();
        assert_eq!(execution.output::<f32>(1).unwrap(), [-2.0; 8]);
    }
}

#[test]
fn a_chain_of_elementwise_steps_needs_one_buffer() {
    let graph = rows(16)
        .node(node("Neg", &["x"], "a"))
        .node(node("Relu", &["a"], "b"))
        .node(node("Add", &["x", "b"], "y"));
    let compiled = compile(&finish(graph.output("y")), &options(1));
    assert_eq!(compiled.memory().planned_bytes, 64);
    assert_eq!(infer(&compiled, &[-3.0; 16]), [[0.0; 16]]);
}

#[test]
fn parts_are_produced_inside_their_concatenation() {
    let graph = rows(16)
        .node(node("Neg", &["x"], "a"))
        .node(node("Add", &["a", "x"], "b"))
        .node(node("Concat", &["a", "b", "x"], "y").attribute("axis", 1));
    let compiled = compile(&finish(graph.output("y")), &options(1));
    assert_eq!(compiled.memory().planned_bytes, 3 * 64);
    assert_eq!(
        infer(&compiled, &[1.0; 16])[0],
        [[-1.0; 16], [0.0; 16], [1.0; 16]].concat()
    );
}

#[test]
fn inputs_and_weights_can_be_outputs() {
    let model = finish(rows(1).weight("w", vector(&[5.0])).output("w").output("x"));
    let compiled = compile(&model, &options(1));
    assert_eq!(compiled.memory().planned_bytes, 0);
    assert_eq!(infer(&compiled, &[2.0]), [[5.0], [2.0]]);
}

#[test]
fn gradients_are_applied_one_by_one_unless_clipping_needs_them_all() {
    const WEIGHT_BYTES: u64 = 256 * 256 * 4;
    let model = perceptron(&[256; 9]);
    let mut options = training(1, Optimizer::sgd(0.1));
    assert!(compile(&model, &options).memory().planned_bytes < 3 * WEIGHT_BYTES);
    options.training.as_mut().unwrap().clip_norm = Some(1.0);
    assert!(compile(&model, &options).memory().planned_bytes > 6 * WEIGHT_BYTES);
}

#[test]
fn frozen_layers_stay_as_they_are_and_cost_no_training_memory() {
    let model = perceptron(&[512, 256, 2]);
    let mut options = training(1, Optimizer::adam(0.1));
    let all = compile(&model, &options);
    options.training.as_mut().unwrap().freeze.push("*0".into());
    let head = compile(&model, &options);
    assert_eq!(head.memory().optimizer_bytes, 2 * 256 * 2 * 4);
    assert!(head.memory().planned_bytes + 256 * 256 * 4 < all.memory().planned_bytes);

    let before = weights(&head);
    for compiled in [&all, &head] {
        train(compiled, &noise(512, 1), &[1.0, 0.0], 1);
    }
    let frozen = 512 * 256;
    assert_eq!(weights(&head)[..frozen], before[..frozen]);
    assert_eq!(weights(&head)[frozen..], weights(&all)[frozen..]);
}

#[test]
fn the_plan_names_the_models_values() {
    let compiled = compile(&perceptron(&[4, 8, 2]), &training(2, Optimizer::sgd(0.1)));
    let (plan, mut names) = compiled.plan().unwrap();
    assert_eq!(plan.arena_bytes(), compiled.memory().planned_bytes);
    assert!(names.contains(&"z1".into()), "{names:?}");
    names.sort();
    names.dedup();
    assert_eq!(names.len(), plan.offsets().len());
}
