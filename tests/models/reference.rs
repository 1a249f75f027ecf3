//! The sample models, with the data and PyTorch results that `export.py` wrote for them.

use std::collections::BTreeMap;
use std::ops::Range;

use tenpool::exec::{Binding, CompiledModel, Execution, Loss, Optimizer, Options, Slot, Training};
use tenpool::formats::onnx;
use tenpool::formats::safetensors::TensorFile;
use tenpool::graph::{Model, TensorType};

use crate::sample;

/// The models whose batch statistics are frozen, which have two exports each.
pub const FROZEN: [&str; 4] = ["lenet", "residual", "branches", "transformer"];
pub const ALL: [&str; 5] = ["lenet", "residual", "branches", "transformer", "statistics"];
pub const BATCH: usize = 4;
pub const STEPS: usize = 5;

pub type Weights = BTreeMap<String, Vec<f32>>;

pub struct Reference {
    pub model: Model,
    data: TensorFile,
    results: TensorFile,
    curves: serde_json::Value,
}

impl Reference {
    /// `export` is a model's name, with `.default` for its folded export.
    pub fn of(export: &str) -> Self {
        let name = export.trim_end_matches(".default");
        let file = |suffix| sample(&format!("{name}.{suffix}"));
        Self {
            model: onnx::load(sample(&format!("{export}.onnx"))).unwrap(),
            data: TensorFile::open(file("data.safetensors")).unwrap(),
            results: TensorFile::open(file("ref.safetensors")).unwrap(),
            curves: serde_json::from_slice(&std::fs::read(file("losses.json")).unwrap()).unwrap(),
        }
    }

    /// The results whose names start with `prefix`, without it.
    pub fn results(&self, prefix: &str) -> Weights {
        let named = |name: String| {
            let short = name.strip_prefix(prefix)?.to_owned();
            Some((short, self.results.tensor(&name).unwrap().to_vec().unwrap()))
        };
        let found: Weights = self.results.names().into_iter().filter_map(named).collect();
        assert!(!found.is_empty(), "no results start with {prefix}");
        found
    }

    pub fn rate(&self, recipe: &str) -> f32 {
        self.curves[recipe]["lr"].as_f64().unwrap() as f32
    }

    pub fn losses(&self, recipe: &str) -> Vec<f32> {
        serde_json::from_value(self.curves[recipe]["losses"].clone()).unwrap()
    }

    pub fn compile(&self, change: impl FnOnce(&mut Options)) -> CompiledModel {
        let mut options = Options::default();
        options.dims.insert("batch".into(), BATCH);
        change(&mut options);
        CompiledModel::new(&self.model, &options).unwrap()
    }

    pub fn trainable(&self, optimizer: Optimizer) -> CompiledModel {
        self.compile(|to| to.training = Some(Training::new(Loss::CrossEntropy, optimizer)))
    }

    fn bind(&self, run: &mut Execution, rows: &Range<usize>, name: &str) {
        let tensor = self.data.tensor(name).unwrap();
        let whole = tensor.tensor_type();
        let dims = [&[rows.len()], &whole.dims()[1..]].concat();
        let binding = Binding::zeroed(&TensorType::new(whole.element(), &dims).unwrap()).unwrap();
        let bytes = if name == "labels" {
            run.bind_labels(0, binding).unwrap();
            run.bytes_mut(Slot::Labels(0))
        } else {
            run.bind_input(0, binding).unwrap();
            run.bytes_mut(Slot::Input(0))
        };
        tensor.read_rows(rows.start, bytes.unwrap()).unwrap();
    }

    /// An execution that is ready to infer on all the data.
    pub fn inference(&self, compiled: &CompiledModel) -> Execution<'static> {
        let mut run = compiled.execution();
        self.bind(&mut run, &(0..BATCH * STEPS), "x");
        run.bind_output(0, vec![0f32; BATCH * STEPS * 10]).unwrap();
        run
    }

    pub fn bind_batch(&self, run: &mut Execution, step: usize) {
        for name in ["x", "labels"] {
            self.bind(run, &(step * BATCH..(step + 1) * BATCH), name);
        }
    }

    /// Trains on these batches, and returns their losses.
    pub fn train(&self, compiled: &CompiledModel, steps: Range<usize>) -> Vec<f32> {
        let mut run = compiled.execution();
        let step = |step| {
            self.bind_batch(&mut run, step);
            run.train_step().unwrap();
            run.loss(0).unwrap()
        };
        steps.map(step).collect()
    }

    /// The current `f32` weights.
    pub fn weights(&self, compiled: &CompiledModel) -> Weights {
        let named = self.model.weights().iter().enumerate();
        named
            .filter_map(|(i, (name, _))| {
                Some((name.clone(), compiled.weight(i).unwrap().to_vec().ok()?))
            })
            .collect()
    }
}

/// A model's `f32` weights as its file states them.
pub fn initial_weights(model: &Model) -> Weights {
    let weights = model.weights().iter();
    weights
        .filter_map(|(name, value)| Some((name.clone(), value.to_vec().ok()?)))
        .collect()
}

pub fn minus(a: &[f32], b: &[f32]) -> Vec<f32> {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

#[track_caller]
pub fn assert_close(what: &str, ours: &[f32], wanted: &[f32], absolute: f32, relative: f32) {
    for (index, (error, wanted)) in minus(ours, wanted).iter().zip(wanted).enumerate() {
        let within = error.abs() <= absolute + relative * wanted.abs();
        assert!(within, "{what}[{index}] is {}, not {wanted}", ours[index]);
    }
}
