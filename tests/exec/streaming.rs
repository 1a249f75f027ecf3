//! Weights that stay in the model's file, and models that share an arena.

use tenpool::exec::{Allow, Binding, CompileError, CompiledModel, Error, Optimizer, Options};
use tenpool::formats::checkpoint::{self, Checkpoint};
use tenpool::formats::onnx;
use tenpool::graph::Model;

use crate::budgets::{budgeted, smallest};
use crate::support::*;

const IMAGE: usize = 28 * 28;

fn sample(name: &str) -> Model {
    onnx::load(format!("tests/models/data/{name}.onnx")).unwrap()
}

fn swapping() -> Allow {
    let mut allow = Allow::NONE;
    allow.swap = true;
    allow
}

#[test]
fn a_larger_shape_fits_whatever_shape_came_first() {
    let (model, x) = (sample("lenet"), noise(16 * IMAGE, 1));
    let (budget, _) = smallest(&model, &options(16), swapping());
    let compiled = compile(&model, &budgeted(&options(1), budget, swapping()));
    assert!(compiled.memory().streamed.is_empty());
    let mut execution = compiled.execution();
    for batch in [1, 16, 1] {
        execution
            .bind_input(0, Binding::from(&x[..]).shape(&[batch, 1, 28, 28]))
            .unwrap();
        execution.bind_output(0, vec![0f32; 160]).unwrap();
        execution.run().unwrap();
        assert_eq!(execution.memory().unwrap().streamed.is_empty(), batch == 1);
        assert_eq!(
            execution.output::<f32>(0).unwrap(),
            infer(&compile(&model, &options(batch)), &x)[0]
        );
    }
}

fn only_biases() -> Options {
    let mut options = training(4, Optimizer::adam(0.01));
    options.training.as_mut().unwrap().train_only = vec!["*.bias".into()];
    options
}

#[test]
fn frozen_weights_stream_while_others_train() {
    let (model, x, labels) = (sample("lenet"), noise(4 * IMAGE, 1), noise(40, 2));
    let (budget, _) = smallest(&model, &only_biases(), swapping());
    let [free, tight] = [only_biases(), budgeted(&only_biases(), budget, swapping())]
        .map(|options| compile(&model, &options));
    assert!(tight.memory().weight_bytes < free.memory().weight_bytes / 4);
    assert_eq!(train(&free, &x, &labels, 3), train(&tight, &x, &labels, 3));
    assert_eq!(bits(&weights(&free)), bits(&weights(&tight)));
    for (index, (name, initial)) in model.weights().iter().enumerate() {
        assert_eq!(
            tight.weight(index).unwrap().to_vec::<f32>().ok() != initial.to_vec().ok(),
            name.ends_with(".bias")
        );
    }
}

#[test]
fn frozen_weights_stay_out_of_a_checkpoint_that_still_knows_them() {
    let (model, x, labels) = (sample("lenet"), noise(4 * IMAGE, 1), noise(40, 2));
    let ([first, second, third], file) = (
        [(); 3].map(|()| compile(&model, &only_biases())),
        tempfile::NamedTempFile::new().unwrap(),
    );
    train(&first, &x, &labels, 2);
    checkpoint::save(&file, &first, "").unwrap();
    assert!(file.path().metadata().unwrap().len() < first.memory().weight_bytes / 10);

    Checkpoint::open(&file).unwrap().restore(&second).unwrap();
    Checkpoint::open("tests/models/data/lenet.v2.checkpoint")
        .unwrap()
        .restore(&third)
        .unwrap();
    let expected = train(&first, &x, &labels, 2);
    assert_eq!(train(&second, &x, &labels, 2), expected);
    assert_close(&train(&third, &x, &labels, 2), &expected);

    let mut bytes = std::fs::read("tests/models/data/lenet.onnx").unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    let other = compile(&onnx::from_bytes(&bytes).unwrap(), &only_biases());
    let refusal = Checkpoint::open(&file)
        .unwrap()
        .restore(&other)
        .unwrap_err();
    assert!(
        refusal.to_string().contains("it was trained with another"),
        "{refusal}"
    );
}

#[test]
fn a_checkpoint_s_own_values_replace_frozen_weights() {
    let (model, x, labels) = (sample("lenet"), noise(4 * IMAGE, 1), noise(40, 2));
    let (mut options, file) = (
        training(4, Optimizer::sgd(0.1)),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let trained = compile(&model, &options);
    train(&trained, &x, &labels, 2);
    checkpoint::save(&file, &trained, "").unwrap();
    options.training.as_mut().unwrap().freeze = vec!["*.weight".into()];
    let frozen = compile(&model, &options);
    Checkpoint::open(&file).unwrap().restore(&frozen).unwrap();
    assert_eq!(infer(&frozen, &x), infer(&trained, &x));
}

#[test]
fn models_share_an_arena_within_any_budget_that_is_not_refused() {
    let (models, options) = (
        [sample("lenet"), sample("residual")],
        budgeted(&options(4), u64::MAX, swapping()),
    );
    let (pairs, inputs) = (
        models.each_ref().map(|model| (model, &options)),
        [noise(4 * IMAGE, 1), noise(4 * 3 * 32 * 32, 2)],
    );
    let Err(Error::Compile(CompileError::DoesNotFit { smallest, .. })) =
        CompiledModel::sharing(&pairs, Some(1))
    else {
        panic!("one byte is enough");
    };
    let (_, most) = CompiledModel::sharing(&pairs, None).unwrap();
    assert!(
        smallest < most
            && most
                < models
                    .iter()
                    .map(|model| compile(model, &options).memory().arena_bytes)
                    .sum()
    );
    for budget in [smallest, smallest.midpoint(most), most] {
        let (shared, bytes) = CompiledModel::sharing(&pairs, Some(budget)).unwrap();
        let [a, b] = [0, 1].map(|index| shared[index].memory());
        assert!(
            bytes <= budget
                && bytes == a.arena_bytes + b.arena_bytes - a.planned_bytes.min(b.planned_bytes)
        );
        std::thread::scope(|scope| {
            for ((model, shared), x) in models.iter().zip(&shared).zip(&inputs) {
                let expected = infer(&compile(model, &options), x);
                scope.spawn(move || (0..2).for_each(|_| assert_eq!(infer(shared, x), expected)));
            }
        });
    }
}
