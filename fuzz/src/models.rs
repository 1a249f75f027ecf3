//! Checks for ONNX models and checkpoints.

use std::sync::LazyLock;

use tenpool::exec::{CompiledModel, Loss, Optimizer, Options, Training};
use tenpool::formats::checkpoint::{self, Checkpoint};
use tenpool::formats::onnx;

fn options(training: bool) -> Options {
    let mut options = Options::default();
    options.threads = Some(1);
    options.training = training.then(|| Training::new(Loss::CrossEntropy, Optimizer::adam(0.001)));
    options
}

/// Any bytes are refused, or give a model that is refused or has a plan that verifies.
pub fn check_onnx(bytes: &[u8]) {
    let Ok(model) = onnx::from_bytes(bytes) else {
        return;
    };
    for training in [false, true] {
        let Ok(compiled) = CompiledModel::new(&model, &options(training)) else {
            return;
        };
        let (plan, _) = compiled.plan().expect("a compiled model's plan verifies");
        assert_eq!(plan.arena_bytes(), compiled.memory().planned_bytes);
    }
}

/// Any bytes are refused and change nothing, or restore a state that can be saved again.
pub fn check_checkpoint(bytes: &[u8]) {
    static MODEL: LazyLock<CompiledModel> = LazyLock::new(|| {
        let model = onnx::from_bytes(include_bytes!("../../tests/models/data/statistics.onnx"));
        CompiledModel::new(&model.unwrap(), &options(true)).unwrap()
    });
    // With a right checksum, mutations reach what lies behind it.
    let body = &bytes[..bytes.len().saturating_sub(4)];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [body, &crc32fast::hash(body).to_le_bytes()].concat()).unwrap();
    let Ok(saved) = Checkpoint::open(&file) else {
        return;
    };
    let state = || {
        let weights = (0..MODEL.model().weights().len()).map(|i| MODEL.weight(i).unwrap());
        let values = weights.flat_map(|weight| weight.to_vec::<f32>().unwrap());
        (MODEL.step(), Vec::from_iter(values.map(f32::to_bits)))
    };
    let before = state();
    if saved.restore(&MODEL).is_err() {
        assert_eq!(state(), before);
        return;
    }
    checkpoint::save(&file, &MODEL, saved.notes()).unwrap();
    let again = Checkpoint::open(&file).unwrap();
    assert_eq!((again.step(), again.notes()), (saved.step(), saved.notes()));
}
