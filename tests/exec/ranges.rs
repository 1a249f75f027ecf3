//! One program for a range of sizes, against a program for each size.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tenpool::exec::{Allow, Binding, CompiledModel, Error, Execution, Optimizer, Options};
use tenpool::formats::onnx;
use tenpool::graph::{Constant, Dim, GraphBuilder, Model};
use tenpool::planners::{self, Auto, Plan, PlanError, Planner, Problem};
use tenpool::tensor::ElementType::{Bool, F32, I64};

use crate::budgets::{budgeted, smallest};
use crate::random::{WIDTH, build};
use crate::support::*;

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

impl Planner for CountingPlanner {
    fn name(&self) -> &str {
        "counting"
    }

    fn plan(&self, problem: &Problem, options: &planners::Options) -> Result<Plan, PlanError> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Auto.plan(problem, options)
    }
}

fn ranged(ranges: &[(&str, RangeInclusive<usize>)]) -> Options {
    let mut options = options(1);
    options.dims.clear();
    options.ranges.extend(
        ranges
            .iter()
            .map(|(name, range)| (name.to_string(), range.clone())),
    );
    options
}

/// Output 0 for noise of these shapes.
fn run_at(execution: &mut Execution<'_>, shapes: &[&[usize]]) -> Result<Vec<f32>, Error> {
    for (index, shape) in shapes.iter().enumerate() {
        execution.bind_input(
            index,
            Binding::from(noise(shape.iter().product(), index as u64)).shape(shape),
        )?;
    }
    execution.prepare()?;
    bind_outputs(execution);
    execution.run()?;
    Ok(execution.output(0)?.to_vec())
}

fn integers(values: &[i64]) -> Constant {
    Constant::new(&[values.len()], values).unwrap()
}

/// Windows, padding, resizing and a reshape, over images of any size.
fn convolutional() -> Model {
    let graph = GraphBuilder::new("main")
        .input(
            "x",
            F32,
            [
                Dim::Fixed(1),
                Dim::Fixed(3),
                Dim::symbol("h"),
                Dim::symbol("w"),
            ],
        )
        .weight("first", weight(&[32, 3, 3, 3], 1))
        .weight("second", weight(&[32, 32, 3, 3], 2))
        .weight("pads", integers(&[0, 0, 1, 0, 0, 0, 0, 2]))
        .weight("scales", vector(&[1.0, 1.0, 2.0, 1.5]))
        .weight("flat", integers(&[32, -1]))
        .node(
            node("Conv", &["x", "first"], "a")
                .attribute("auto_pad", "SAME_UPPER")
                .attribute("strides", [2, 2]),
        )
        .node(node("Pad", &["a", "pads"], "b").attribute("mode", "edge"))
        .node(
            node("MaxPool", &["b"], "c")
                .attribute("kernel_shape", [2, 3])
                .attribute("strides", [2, 2])
                .attribute("ceil_mode", 1),
        )
        .node(node("Resize", &["c", "", "scales"], "d").attribute("mode", "linear"))
        .node(node("Conv", &["d", "second"], "e").attribute("pads", [1; 4]))
        .node(node("Concat", &["d", "e"], "f").attribute("axis", 1))
        .node(node("Reshape", &["f", "flat"], "y"));
    finish(graph.output("y"))
}

#[test]
fn every_size_in_a_range_is_right_within_the_ceiling_and_planned_once() {
    let (model, planner) = (convolutional(), Arc::new(CountingPlanner::default()));
    let mut options = ranged(&[("h", 1..=40), ("w", 1..=70)]);
    options.planner = planner.clone();
    let compiled = compile(&model, &options);
    let (plans, mut execution) = (planner.0.load(Ordering::Relaxed), compiled.execution());
    assert!(plans > 0 && execution.notes().unwrap().is_empty());
    for [h, w] in [[40, 70], [1, 1], [17, 64], [39, 3], [2, 69], [33, 33]] {
        let mut alone = compile(&model, &ranged(&[("h", h..=h), ("w", w..=w)])).execution();
        let shape = [1, 3, h, w];
        assert_eq!(
            bits(&run_at(&mut execution, &[&shape]).unwrap()),
            bits(&run_at(&mut alone, &[&shape]).unwrap())
        );
        assert_eq!(execution.memory().unwrap(), compiled.memory());
        assert!(alone.memory().unwrap().arena_bytes <= compiled.memory().arena_bytes);
    }
    assert_eq!(planner.0.load(Ordering::Relaxed), plans);
    let outside = run_at(&mut execution, &[&[1, 3, 41, 8]]).unwrap_err();
    assert_eq!(
        outside.to_string(),
        "input 0: dimension \"h\" is 41, outside its range of 1 to 40"
    );
}

#[test]
fn a_range_costs_little_more_than_its_largest_size() {
    for name in ["lenet", "residual", "transformer"] {
        let model = onnx::load(format!("tests/models/data/{name}.onnx")).unwrap();
        let [all, largest] = [1, 24].map(|least| {
            compile(&model, &ranged(&[("batch", least..=24)]))
                .memory()
                .arena_bytes
        });
        assert!(
            all <= largest + largest / 50,
            "{name}: {all} against {largest}"
        );
    }
}

#[test]
fn dimensions_that_the_model_ties_may_each_have_a_range() {
    let input = |graph: GraphBuilder, name: &str| graph.input(name, F32, [Dim::symbol(name)]);
    let graph = ["past", "new", "total"]
        .into_iter()
        .fold(GraphBuilder::new("main"), input);
    let model = finish(
        graph
            .node(node("Concat", &["past", "new"], "all").attribute("axis", 0))
            .node(node("Add", &["all", "total"], "y"))
            .output("y"),
    );
    let compiled = compile(
        &model,
        &ranged(&[("past", 0..=63), ("new", 1..=64), ("total", 1..=64)]),
    );
    let mut execution = compiled.execution();
    for [past, new] in [[0, 64], [63, 1], [5, 7]] {
        let joined = [noise(past, 0), noise(new, 1)].concat();
        let expected = Vec::from_iter(joined.iter().zip(noise(past + new, 2)).map(|(a, b)| a + b));
        assert_eq!(
            run_at(&mut execution, &[&[past], &[new], &[past + new]]).unwrap(),
            expected
        );
        assert_eq!(execution.memory().unwrap(), compiled.memory());
    }
    assert!(
        run_at(&mut execution, &[&[5], &[7], &[13]])
            .unwrap_err()
            .to_string()
            .contains("do not broadcast")
    );
}

#[test]
fn a_size_that_the_model_treats_apart_is_noted_and_still_right() {
    let model = finish(rows(3).node(node("Squeeze", &["x"], "y")).output("y"));
    let mut execution = compile(&model, &ranged(&[("batch", 1..=4)])).execution();
    assert!(execution.notes().unwrap()[0].contains("such as batch=1"));
    for (batch, dims) in [(1, &[3][..]), (3, &[3, 3])] {
        run_at(&mut execution, &[&[batch, 3]]).unwrap();
        assert_eq!(execution.output_type(0).unwrap().dims(), dims);
    }
}

fn branch(operator: &str, inputs: &[&str]) -> tenpool::graph::Graph {
    GraphBuilder::new(operator)
        .node(node(operator, inputs, "side"))
        .output("side")
        .build()
        .unwrap()
}

/// `x` a hundred times as wide if `condition` is `side`.
fn widened(condition: &str, side: bool, output: &str) -> tenpool::graph::Node {
    let [wide, plain] = if side {
        ["then_branch", "else_branch"]
    } else {
        ["else_branch", "then_branch"]
    };
    node("If", &[condition], output)
        .attribute(wide, branch("Tile", &["x", "times"]))
        .attribute(plain, branch("Neg", &["x"]))
}

#[test]
fn a_budget_also_holds_the_sizes_that_the_model_treats_apart() {
    let graph = rows(8)
        .weight("times", integers(&[1, 100]))
        .weight("limit", integers(&[40]))
        .node(node("Shape", &["x"], "n").attribute("end", 1));
    let model = finish(
        graph
            .node(node("Less", &["n", "limit"], "is_few"))
            .node(widened("is_few", true, "y"))
            .output("y"),
    );
    let mut options = ranged(&[("batch", 1..=100)]);
    let compiled = compile(&model, &options);
    assert!(compiled.execution().notes().unwrap()[0].contains("no ceiling"));
    options.budget = Some(2 * compiled.memory().arena_bytes);
    assert!(CompiledModel::new(&model, &options).is_err());
}

#[test]
fn every_choice_of_branches_is_sized() {
    let graph = rows(8)
        .weight("times", integers(&[1, 100]))
        .input("a", Bool, [1])
        .input("b", Bool, [1]);
    let model = finish(
        graph
            .node(widened("a", true, "y"))
            .node(widened("b", false, "z"))
            .output("y")
            .output("z"),
    );
    assert!(compile(&model, &options(1)).memory().binding_bytes > 2 * 800 * 4);
}

/// As `transformers` exports an attention mask.
#[test]
fn a_batch_splits_across_a_gather_whose_indices_only_count() {
    let scalar = |value: i64| Constant::new(&[], &[value]).unwrap();
    let graph = rows(512)
        .weight("zero", scalar(0))
        .weight("one", scalar(1))
        .weight("column", integers(&[-1, 1, 1]))
        .weight("tuple", integers(&[1, 512, 1]))
        .weight(
            "columns",
            Constant::new(&[1, 512, 1], &Vec::from_iter(0..512i64)).unwrap(),
        )
        .node(node("Shape", &["x"], "shape"))
        .node(node("Gather", &["shape", "zero"], "batch"))
        .node(node("Range", &["zero", "batch", "one"], "samples"))
        .node(node("Reshape", &["samples", "column"], "each"))
        .node(node("Expand", &["each", "tuple"], "first"))
        .node(node("Shape", &["first"], "grid"))
        .node(node("Expand", &["columns", "grid"], "second"))
        .node(node("Concat", &["first", "second"], "indices").attribute("axis", 2))
        .node(node("GatherND", &["x", "indices"], "picked"))
        .node(node("ArgMax", &["x"], "best").attribute("axis", 1))
        .node(node("GatherElements", &["x", "best"], "highest").attribute("axis", 1))
        .node(node("Sub", &["picked", "highest"], "y"));
    let (model, x) = (finish(graph.output("y")), noise(8 * 512, 1));
    let (least, unsplit) = smallest(&model, &options(8), Allow::ALL);
    let split = compile(&model, &budgeted(&options(8), least, Allow::ALL));
    assert_eq!((unsplit, split.memory().batch_parts), (None, 8));
    let expected = x.chunks(512).flat_map(|row| {
        row.iter()
            .map(|value| value - row.iter().copied().fold(f32::MIN, f32::max))
    });
    assert_eq!(infer(&split, &x)[0], Vec::from_iter(expected));
}

#[test]
fn an_input_that_chooses_between_shapes_is_compiled_for_each_value() {
    let choice = node("If", &["is_on"], "y")
        .attribute("then_branch", branch("Tile", &["x", "twice"]))
        .attribute("else_branch", branch("Neg", &["x"]));
    let graph = rows(2)
        .input("switch", I64, [1])
        .weight("twice", integers(&[1, 2]))
        .node(node("Cast", &["switch"], "is_on").attribute("to", 9));
    let mut execution = compile(&finish(graph.node(choice).output("y")), &options(1)).execution();
    execution.bind_input(0, vec![1f32, 2.0]).unwrap();
    execution.bind_output(0, vec![0f32; 4]).unwrap();
    for (switch, expected) in [
        (0i64, &[-1f32, -2.0][..]),
        (7, &[1.0, 2.0, 1.0, 2.0]),
        (0, &[-1.0, -2.0]),
    ] {
        execution.bind_input(1, vec![switch]).unwrap();
        execution.run().unwrap();
        assert_eq!(execution.output::<f32>(0).unwrap(), expected);
    }
}

/// The losses and the weights after a step at each batch size, and then the outputs.
fn lessons(compiled: &CompiledModel, batches: &[usize]) -> Vec<f32> {
    let (mut execution, mut results) = (compiled.execution(), Vec::new());
    for &batch in batches {
        execution
            .bind_input(
                0,
                Binding::from(noise(batch * WIDTH, 1)).shape(&[batch, WIDTH]),
            )
            .unwrap();
        execution
            .bind_labels(
                0,
                Binding::from(noise(batch * WIDTH, 2)).shape(&[batch, WIDTH]),
            )
            .unwrap();
        execution.train_step().unwrap();
        results.push(execution.loss(0).unwrap());
    }
    [
        results,
        weights(compiled),
        run_at(&mut compiled.execution(), &[&[batches[0], WIDTH]]).unwrap(),
    ]
    .concat()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn training_over_a_range_under_any_budget_agrees_with_each_size_alone(
        layers in prop::collection::vec((0u8..10, any::<Index>(), any::<Index>()), 1..12),
        second_output in any::<Index>(),
        batches in prop::collection::vec(1..=48usize, 3),
        quarters in 0u64..5,
    ) {
        let (model, mut plain) = (build(&layers, second_output), training(1, Optimizer::sgd(0.1).momentum(0.9)));
        let mut options = ranged(&[("batch", 1..=48)]);
        (options.training, plain.reuse) = (plain.training.clone(), false);
        let (most, (least, unsplit)) = (compile(&model, &options).memory().arena_bytes, smallest(&model, &options, Allow::ALL));
        prop_assert_eq!(unsplit, None);
        // Inference also binds the outputs, which training does not.
        let budget = least + (most - least) * quarters / 4 + 2 * 48 * 4 * WIDTH as u64;
        assert_close(&lessons(&compile(&model, &budgeted(&options, budget, Allow::ALL)), &batches), &lessons(&compile(&model, &plain), &batches));
    }
}
