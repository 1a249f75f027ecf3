//! `tenpool demo`.

use std::path::Path;

use tenpool::exec::{self, CompiledModel, Loss, Optimizer, Options, Training};
use tenpool::formats::onnx;
use tenpool::graph::Model;
use tenpool::planners::{self, Auto};
use tenpool::report::{Report, Seconds};

use crate::compare::Comparison;
use crate::model::{self, sizing};
use crate::output::{self, Console};
use crate::{Failure, planning, run};

/// `residual` from tests/models/export.py: a gated residual block, with random weights.
const MODEL: &[u8] = include_bytes!("demo.onnx");
const NAME: &str = "a small residual network";
const BATCH: usize = 32;

pub fn run(console: &Console) -> Result<(), Failure> {
    let path = Path::new(NAME);
    let blame = model::blame(path);
    let model = onnx::from_bytes(MODEL).map_err(|error| Failure::in_file(path, error))?;
    let search = planners::Options::default();

    let compiled = compile(&model, |_| ()).map_err(blame)?;
    let inference = sizing::problem(path, &compiled)?;
    let (plan, planning_seconds) = planning::run(inference.problem(), &Auto, search.clone());
    let plan = plan.map_err(|error| Failure::in_file(path, error))?;
    let report = Report::of_plan(NAME, &inference, &plan);

    let (output, seconds) = infer(&compiled).map_err(blame)?;
    let unshared = compile(&model, |options| options.reuse = false).map_err(blame)?;
    if output != infer(&unshared).map_err(blame)?.0 {
        return Err(Failure::in_file(
            path,
            "the result differs from a run with no reuse",
        ));
    }

    let recipe = Training::new(Loss::CrossEntropy, Optimizer::sgd(0.05));
    let trainable = compile(&model, |options| options.training = Some(recipe)).map_err(blame)?;
    let step = sizing::problem(path, &trainable)?;
    let comparison = Comparison::run(
        "one training step".into(),
        &step,
        planners::planners(),
        &search,
    );

    let mut fields = output::plan_fields(&inference, Some(&plan), planning_seconds);
    fields["run_seconds"] = seconds.into();
    fields["training"] = comparison.fields();
    let text = format_args!(
        "1. Plan inference on {BATCH} images\n\n{report}\n\
         2. Run it in that arena\n\n\
         {}, and bit for bit the result of a run with no reuse\n\n\
         3. Compare planners\n\n{comparison}\n\
         Now try your own: tenpool plan MODEL.onnx --report plan.html\n",
        Seconds(seconds)
    );
    console.print(text, &fields)
}

fn compile(model: &Model, change: impl FnOnce(&mut Options)) -> Result<CompiledModel, exec::Error> {
    let mut options = Options::default();
    options.dims.insert("batch".into(), BATCH);
    options.planning = planners::Options::default();
    change(&mut options);
    CompiledModel::new(model, &options)
}

/// The output for a made-up input, and the seconds of a warm run.
fn infer(compiled: &CompiledModel) -> Result<(Vec<u8>, f64), exec::Error> {
    let mut execution = compiled.execution();
    let pixels = (0..execution.input_type(0)?.elements()).map(|index| (index as f32).sin());
    execution.bind_input(0, Vec::from_iter(pixels))?;
    run::bind_outputs(&mut execution, compiled.model())?;
    execution.run()?;
    let seconds = run::timed(|| execution.run())?;
    Ok((execution.output_bytes(0)?.to_vec(), seconds))
}
