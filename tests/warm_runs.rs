//! Warm runs make no heap allocation. The count is process-wide, so this binary has one test.
#![cfg(feature = "exec")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use tenpool::exec::{
    Binding, CompiledModel, Decoder, Execution, Loss, Optimizer, Options, Training,
};
use tenpool::formats::onnx;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

const BATCH: usize = 4;
const RUNS: usize = 16;

fn bound(name: &str, threads: usize, training: Option<Training>) -> Execution<'static> {
    let model = onnx::load(format!("tests/models/data/{name}.onnx")).unwrap();
    let mut options = Options::default();
    options.dims.insert("batch".into(), BATCH);
    (options.threads, options.training) = (Some(threads), training);
    let mut run = CompiledModel::new(&model, &options).unwrap().execution();
    run.bind_input(0, Binding::zeroed(run.input_type(0).unwrap()).unwrap())
        .unwrap();
    run.bind_output(0, Binding::zeroed(run.output_type(0).unwrap()).unwrap())
        .unwrap();
    if options.training.is_some() {
        run.bind_labels(0, vec![1i64; BATCH]).unwrap();
    }
    run
}

fn allocations_when_warm(mut run: impl FnMut()) -> usize {
    let cold = ALLOCATIONS.load(Ordering::Relaxed);
    run();
    let warm = ALLOCATIONS.load(Ordering::Relaxed);
    assert!(
        warm > cold,
        "the first run allocates its arena, so the counter must move"
    );
    (0..RUNS).for_each(|_| run());
    ALLOCATIONS.load(Ordering::Relaxed) - warm
}

fn on_one_thread() -> Options {
    let mut options = Options::default();
    options.threads = Some(1);
    options
}

fn new_batch_sizes() -> usize {
    let (model, mut options) = (
        onnx::load("tests/models/data/transformer.onnx").unwrap(),
        on_one_thread(),
    );
    options.ranges.insert("batch".into(), 1..=RUNS + 1);
    let (mut run, mut batch) = (CompiledModel::new(&model, &options).unwrap().execution(), 0);
    run.bind_input(0, Binding::zeroed(run.input_type(0).unwrap()).unwrap())
        .unwrap();
    run.bind_output(0, Binding::zeroed(run.output_type(0).unwrap()).unwrap())
        .unwrap();
    allocations_when_warm(|| {
        batch += 1;
        run.set_input_shape(0, &[batch, 16]).unwrap();
        run.run().unwrap();
    })
}

fn new_tokens() -> usize {
    let model = onnx::load("tests/models/data/decoder.onnx").unwrap();
    let (mut decoder, mut count) = (Decoder::new(&model, &on_one_thread(), 200).unwrap(), 0);
    allocations_when_warm(|| {
        count += 1;
        decoder.read(&[7; RUNS + 1][..count]).unwrap();
    })
}

#[test]
fn warm_runs_and_training_steps_allocate_nothing() {
    let sgd = Training::new(Loss::CrossEntropy, Optimizer::sgd(0.01));
    let mut clipped = Training::new(Loss::CrossEntropy, Optimizer::adam(0.001));
    clipped.clip_norm = Some(1.0);
    let mut finished = Vec::new();
    // A second thread may start late, and allocate as it does.
    for (threads, allowed) in [(1, 0), (2, RUNS - 1)] {
        for name in ["lenet", "residual", "branches", "transformer", "statistics"] {
            for training in [None, Some(&sgd), Some(&clipped)] {
                let mut run = bound(name, threads, training.cloned());
                let count = allocations_when_warm(|| match training {
                    None => run.run().unwrap(),
                    Some(_) => run.train_step().unwrap(),
                });
                assert!(
                    count <= allowed,
                    "{name}, {threads} threads, {training:?}: {count}"
                );
                // A dropped pool's threads allocate as they end, in the next model's count.
                finished.push(run);
            }
        }
    }
    assert_eq!([new_batch_sizes(), new_tokens()], [0; 2]);
}
