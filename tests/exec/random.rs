//! Random graphs under random budgets, with dead bytes poisoned and the schedule replayed,
//! against the run that reuses nothing.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tenpool::exec::{Allow, CompiledModel, Optimizer, Options};
use tenpool::graph::{Constant, Model};

use crate::budgets::{budgeted, smallest};
use crate::support::*;

pub const WIDTH: usize = 48;

/// Each layer picks an operator and two earlier values, all of `WIDTH` values a sample.
pub fn build(layers: &[(u8, Index, Index)], second_output: Index) -> Model {
    let integers = |values: &[i64]| Constant::new(&[values.len()], values).unwrap();
    let mut graph = rows(WIDTH)
        .weight("tied", weight(&[WIDTH, WIDTH], 99))
        .weight("start", integers(&[WIDTH as i64 / 2]))
        .weight("end", integers(&[WIDTH as i64 * 3 / 2]))
        .weight("one", integers(&[1]))
        .weight("folded", integers(&[-1, 6, WIDTH as i64 / 6]))
        .node(node("MatMul", &["x", "tied"], "v0"));
    for (layer, (kind, first, second)) in layers.iter().enumerate() {
        // One operand is recent, so that most layers reach the output.
        let a = &format!("v{}", layer - first.index(2.min(layer + 1)));
        let b = &format!("v{}", second.index(layer + 1));
        let [y, w, t, u] = &["v", "w", "t", "u"].map(|name| format!("{name}{}", layer + 1));
        graph = match kind {
            0 => graph.node(node("Relu", &[a], y)),
            1 => graph.node(node("Tanh", &[a], y)),
            2 => graph.node(node("Add", &[a, b], y)),
            3 => graph
                .node(node("Sigmoid", &[b], t))
                .node(node("Mul", &[a, t], y)),
            4 => graph.node(node("Softmax", &[a], y)),
            5 => graph.node(node("MatMul", &[a, "tied"], y)),
            6 => graph
                .weight(w, weight(&[WIDTH, WIDTH], layer as u64))
                .node(node("MatMul", &[a, w], y)),
            7 => graph
                .weight(w, weight(&[WIDTH], layer as u64))
                .node(node("LayerNormalization", &[a, w], y).attribute("epsilon", 0.1f32)),
            8 => graph
                .node(node("Concat", &[a, b], t).attribute("axis", 1))
                .node(node("Slice", &[t, "start", "end", "one"], y)),
            _ => graph
                .node(node("Reshape", &[a, "folded"], t))
                .node(node("Transpose", &[t], u).attribute("perm", [0, 2, 1]))
                .node(node("Flatten", &[u], y)),
        };
    }
    let outputs = [layers.len(), second_output.index(layers.len())];
    finish(
        outputs
            .iter()
            .fold(graph, |graph, value| graph.output(format!("v{value}"))),
    )
}

/// Outputs, or losses and weights.
fn outcome(compiled: &CompiledModel, options: &Options, batch: usize) -> Vec<f32> {
    let x = noise(batch * WIDTH, 1);
    match options.training {
        None => [
            infer(compiled, &x).concat(),
            infer(compiled, &noise(x.len(), 3)).concat(),
        ]
        .concat(),
        Some(_) => [
            train(compiled, &x, &noise(x.len(), 2), 2),
            weights(compiled),
        ]
        .concat(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 160,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_budget_agrees_with_the_run_that_reuses_nothing(
        layers in prop::collection::vec((0u8..10, any::<Index>(), any::<Index>()), 1..20),
        second_output in any::<Index>(),
        batch in prop::sample::select(vec![1usize, 6, 64]),
        mode in 0u8..4,
        allowed in any::<[bool; 3]>(),
        quarters in 0u64..5,
    ) {
        let model = build(&layers, second_output);
        let mut options = match mode {
            0 => options(batch),
            1 => training(batch, Optimizer::sgd(0.1)),
            _ => training(batch, Optimizer::sgd(0.1).momentum(0.9)),
        };
        if let Some(training) = options.training.as_mut().filter(|_| mode == 3) {
            training.clip_norm = Some(0.01);
        }
        let mut plain = options.clone();
        plain.reuse = false;
        let expected = outcome(&compile(&model, &plain), &plain, batch);
        prop_assert!(expected.iter().all(|value| value.is_finite()));

        let mut allow = Allow::NONE;
        [allow.recompute, allow.swap, allow.microbatch] = allowed;
        let most = compile(&model, &options).memory().arena_bytes;
        let (least, unsplit) = smallest(&model, &options, allow);
        prop_assert_eq!(unsplit, None);
        let budget = least + (most - least) * quarters / 4;
        let compiled = compile(&model, &budgeted(&options, budget, allow));
        let memory = compiled.memory();
        prop_assert!(memory.arena_bytes <= budget);
        prop_assert!(allow.swap || (memory.swapped.is_empty() && !memory.optimizer_swapped));
        let actual = outcome(&compiled, &options, batch);
        if memory.batch_parts == 1 {
            prop_assert!(bits(&actual) == bits(&expected));
        } else {
            prop_assert!(allow.microbatch);
            assert_close(&actual, &expected);
        }
    }
}
