use tenpool::exec::{Allow, CompileError, CompiledModel, Error, Optimizer, Options};
use tenpool::graph::{Constant, GraphBuilder, Model, Node};
use tenpool::tensor::ElementType::F32;

use crate::support::*;

const BATCH: usize = 512;
const WIDTH: usize = 32;

pub fn only(enable: fn(&mut Allow) -> &mut bool) -> Allow {
    let mut allow = Allow::NONE;
    *enable(&mut allow) = true;
    allow
}

pub fn budgeted(options: &Options, budget: u64, allow: Allow) -> Options {
    let mut options = options.clone();
    (options.budget, options.allow) = (Some(budget), allow);
    options
}

/// The smallest workable budget, and why the batch was not split.
pub fn smallest(model: &Model, options: &Options, allow: Allow) -> (u64, Option<String>) {
    match CompiledModel::new(model, &budgeted(options, 0, allow)) {
        Err(Error::Compile(CompileError::DoesNotFit {
            smallest, unsplit, ..
        })) => (smallest, unsplit),
        other => panic!("{other:?}"),
    }
}

/// A deep model trained without a budget and with three quarters of that memory.
fn squeezed(allow: Allow) -> [(CompiledModel, Vec<f32>); 2] {
    let model = perceptron(&[WIDTH; 17]);
    let options = training(BATCH, Optimizer::sgd(0.1).momentum(0.9));
    let free = compile(&model, &options);
    let budget = free.memory().arena_bytes * 3 / 4;
    let tight = compile(&model, &budgeted(&options, budget, allow));
    assert!(tight.memory().arena_bytes <= budget);
    [free, tight].map(|compiled| {
        let mut outcome = train(
            &compiled,
            &noise(BATCH * WIDTH, 1),
            &noise(BATCH * WIDTH, 2),
            3,
        );
        outcome.extend(weights(&compiled));
        (compiled, outcome)
    })
}

#[test]
fn recomputing_changes_no_bit() {
    let [(_, expected), (tight, outcome)] = squeezed(only(|allow| &mut allow.recompute));
    let memory = tight.memory();
    assert!(!memory.recomputed.is_empty() && memory.swapped.is_empty() && memory.batch_parts == 1);
    assert_eq!(bits(&outcome), bits(&expected));
}

#[test]
fn swapping_changes_no_bit() {
    let [(_, expected), (tight, outcome)] = squeezed(only(|allow| &mut allow.swap));
    assert!(!tight.memory().swapped.is_empty() && tight.memory().batch_parts == 1);
    assert_eq!(bits(&outcome), bits(&expected));
}

#[test]
fn a_split_batch_gives_the_same_step() {
    let [(_, expected), (tight, outcome)] = squeezed(only(|allow| &mut allow.microbatch));
    assert!(tight.memory().batch_parts > 1 && tight.memory().swapped.is_empty());
    assert_close(&outcome, &expected);
}

#[test]
fn inference_splits_a_batch_too() {
    let (model, options) = (perceptron(&[4, 4096, 2]), options(6));
    let allow = only(|allow| &mut allow.microbatch);
    let tight = compile(
        &model,
        &budgeted(&options, smallest(&model, &options, allow).0, allow),
    );
    assert_eq!(tight.memory().batch_parts, 6);
    let x = noise(24, 1);
    assert_close(
        &infer(&tight, &x)[0],
        &infer(&compile(&model, &options), &x)[0],
    );
}

#[test]
fn swapped_optimizer_state_changes_no_bit() {
    let (model, options) = (
        perceptron(&[600, 500, 400, 2]),
        training(2, Optimizer::adam(0.01)),
    );
    let free = compile(&model, &options);
    let budget = free.memory().arena_bytes - free.memory().optimizer_bytes / 2;
    let tight = compile(&model, &budgeted(&options, budget, Allow::ALL));
    assert!(tight.memory().optimizer_swapped && tight.memory().optimizer_bytes == 0);
    for compiled in [&free, &tight] {
        train(compiled, &noise(1200, 1), &noise(4, 2), 3);
    }
    assert!(weights(&tight) == weights(&free));
}

#[test]
fn a_budget_that_is_met_anyway_changes_nothing() {
    let (model, options) = (perceptron(&[8; 5]), training(8, Optimizer::sgd(0.1)));
    let free = compile(&model, &options);
    let exact = compile(
        &model,
        &budgeted(&options, free.memory().arena_bytes, Allow::ALL),
    );
    assert_eq!(exact.memory(), free.memory());
}

#[test]
fn a_larger_shape_is_held_to_the_same_budget() {
    let model = perceptron(&[8; 5]);
    let budget = compile(&model, &options(8)).memory().arena_bytes;
    let mut execution = compile(&model, &budgeted(&options(8), budget, Allow::ALL)).execution();
    execution.set_input_shape(0, &[800, 8]).unwrap();
    assert!(matches!(
        execution.prepare(),
        Err(Error::Compile(CompileError::DoesNotFit { .. }))
    ));
}

fn constant(name: &str, values: &[i64]) -> Node {
    node("Constant", &[], name).attribute("value", Constant::new(&[values.len()], values).unwrap())
}

#[test]
fn a_batch_is_not_split_where_samples_meet() {
    let count = |graph: GraphBuilder| {
        graph
            .node(node("Shape", &["h"], "shape").attribute("end", 1))
            .node(node("Cast", &["shape"], "count").attribute("to", 1))
    };
    let statistics = ["gain", "shift", "mean", "variance"];
    let ties: [(&str, &dyn Fn(GraphBuilder) -> GraphBuilder); 6] = [
        ("Softmax", &|graph| {
            graph.node(node("Softmax", &["h"], "y").attribute("axis", 0))
        }),
        ("BatchNormalization", &|graph| {
            let inputs = ["h"].into_iter().chain(statistics);
            let norm = Node::new("BatchNormalization", inputs, ["y"]).attribute("training_mode", 1);
            statistics
                .iter()
                .fold(graph, |graph, &name| graph.weight(name, vector(&[1.0; 4])))
                .node(norm)
        }),
        ("MatMul", &|graph| {
            let pairs = graph.node(node("Transpose", &["h"], "t")).node(node(
                "MatMul",
                &["h", "t"],
                "pairs",
            ));
            pairs.node(node("MatMul", &["pairs", "h"], "y"))
        }),
        ("Slice", &|graph| {
            let bounds = graph
                .node(constant("back", &[-1]))
                .node(constant("end", &[i64::MIN]));
            bounds.node(constant("axis", &[0])).node(node(
                "Slice",
                &["h", "back", "end", "axis", "back"],
                "y",
            ))
        }),
        ("batch size", &|graph| {
            count(graph).node(node("Div", &["h", "count"], "y"))
        }),
        ("position", &|graph| {
            graph
                .node(node("Shape", &["h"], "shape"))
                .node(
                    node("ConstantOfShape", &["shape"], "ones").attribute("value", vector(&[1.0])),
                )
                .node(node("Trilu", &["ones"], "mask"))
                .node(node("Mul", &["h", "mask"], "y"))
        }),
    ];
    for (cause, tie) in ties {
        let graph = rows(4)
            .weight("w", weight(&[4, 4], 1))
            .node(node("MatMul", &["x", "w"], "h"));
        let model = finish(tie(graph).output("y"));
        let (_, unsplit) = smallest(&model, &training(8, Optimizer::sgd(0.1)), Allow::ALL);
        assert!(
            unsplit.as_ref().is_some_and(|why| why.contains(cause)),
            "{cause}: {unsplit:?}"
        );
    }
}

#[test]
fn a_batch_is_not_split_into_parts_that_the_model_treats_differently() {
    let counted = || {
        let graph = rows(64).node(node("Shape", &["x"], "count").attribute("end", 1));
        graph
            .node(node("Softmax", &["x"], "h"))
            .node(constant("eight", &[8]))
    };
    let capped = counted()
        .node(node("Min", &["count", "eight"], "capped"))
        .node(node("Cast", &["capped"], "divisor").attribute("to", 1))
        .node(node("Div", &["h", "divisor"], "y"));
    let side = |operator| {
        GraphBuilder::new(operator)
            .node(node(operator, &["h"], "r"))
            .output("r")
            .build()
            .unwrap()
    };
    let branched = counted()
        .node(node("Less", &["count", "eight"], "few"))
        .node(
            node("If", &["few"], "y")
                .attribute("then_branch", side("Neg"))
                .attribute("else_branch", side("Tanh")),
        );
    let shifted = counted()
        .node(constant("one", &[1]))
        .node(node("Div", &["count", "eight"], "start"))
        .node(node("Add", &["start", "eight"], "end"))
        .node(node("Slice", &["h", "start", "end", "one"], "y"));
    for (graph, parts) in [(capped, 2), (branched, 2), (shifted, 1)] {
        let (model, options) = (finish(graph.output("y")), options(16));
        let tight = compile(
            &model,
            &budgeted(
                &options,
                smallest(&model, &options, Allow::ALL).0,
                Allow::ALL,
            ),
        );
        assert!(tight.memory().batch_parts <= parts);
        let x = noise(16 * 64, 1);
        assert_close(
            &infer(&tight, &x)[0],
            &infer(&compile(&model, &options), &x)[0],
        );
    }
}

#[test]
fn a_budget_that_fits_one_thread_fits_many() {
    let model = perceptron(&[256, 256, 256]);
    let (mut one, mut many) = (options(128), options(128));
    (one.threads, many.threads) = (Some(1), Some(8));
    let budget = smallest(&model, &one, Allow::NONE).0;
    let (free, tight) = (
        compile(&model, &many),
        compile(&model, &budgeted(&many, budget, Allow::NONE)),
    );
    assert!(free.memory().arena_bytes > budget && tight.memory().threads < 8);
    let x = noise(128 * 256, 1);
    assert!(infer(&tight, &x) == infer(&free, &x));
}

#[test]
fn a_weight_that_is_expanded_along_the_batch_still_splits() {
    let graph = rows(64)
        .weight("token", weight(&[1, 64], 1))
        .node(node("Shape", &["x"], "shape"))
        .node(node("Expand", &["token", "shape"], "tokens"))
        .node(node("Concat", &["tokens", "x"], "joined").attribute("axis", 1))
        .node(node("Softmax", &["joined"], "y"));
    let (model, options) = (
        finish(graph.output("y")),
        training(8, Optimizer::sgd(100.0)),
    );
    let allow = only(|allow| &mut allow.microbatch);
    let tight = compile(
        &model,
        &budgeted(&options, smallest(&model, &options, allow).0, allow),
    );
    assert!(tight.memory().batch_parts > 1);
    let free = compile(&model, &options);
    for compiled in [&free, &tight] {
        train(compiled, &noise(8 * 64, 2), &noise(8 * 128, 3), 2);
    }
    assert_close(&weights(&tight), &weights(&free));
}

#[test]
fn a_layer_on_an_input_without_the_batch_is_summed_once() {
    let norm = ["conv", "gain", "shift", "mean", "variance"];
    let graph = norm[1..].iter().fold(rows(64), |graph, &name| {
        graph.weight(name, vector(&[0.5; 4]))
    });
    let graph = graph
        .input("scene", F32, [1, 2, 4, 4])
        .weight("filters", weight(&[4, 2, 1, 1], 1))
        .node(node("Conv", &["scene", "filters"], "conv"))
        .node(node("BatchNormalization", &norm, "normal"))
        .node(node("Flatten", &["normal"], "flat"))
        .node(node("Mul", &["x", "flat"], "h"))
        .node(node("Tanh", &["h"], "y"));
    let (model, options) = (finish(graph.output("y")), training(64, Optimizer::sgd(1.0)));
    let allow = only(|allow| &mut allow.microbatch);
    let tight = compile(
        &model,
        &budgeted(&options, smallest(&model, &options, allow).0, allow),
    );
    assert!(tight.memory().batch_parts > 1);
    let free = compile(&model, &options);
    for compiled in [&free, &tight] {
        let mut execution = compiled.execution();
        execution.bind_input(0, noise(64 * 64, 1)).unwrap();
        execution.bind_input(1, noise(32, 2)).unwrap();
        execution.bind_labels(0, noise(64 * 64, 3)).unwrap();
        (0..3).for_each(|_| execution.train_step().unwrap());
    }
    assert_close(&weights(&tight), &weights(&free));
}
