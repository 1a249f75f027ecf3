//! `tenpool run`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Instant;

use tenpool::exec::{self, Binding, ChromeTrace, CompiledModel, Execution, Slot};
use tenpool::formats::safetensors;
use tenpool::graph::Model;
use tenpool::report::Bytes;

use crate::model::dims::DimArgs;
use crate::model::summary::Summary;
use crate::model::{self, MachineArgs, data};
use crate::output::{self, Console};
use crate::{Failure, planning};

#[derive(clap::Args)]
pub struct Args {
    /// The ONNX model
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// Tensors under the model's input names; others are ignored
    #[arg(long, short, value_name = "IN.safetensors")]
    input: PathBuf,
    /// Write the outputs, under their names
    #[arg(long, short, value_name = "OUT.safetensors")]
    output: Option<PathBuf>,
    /// Run this many times, and report the median
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Write a Chrome trace of the last run
    #[arg(long, value_name = "OUT.json")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    dims: DimArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub fn run(args: &Args, console: &Console) -> Result<(), Failure> {
    let blame = model::blame(&args.model);
    let onnx = model::open(&args.model)?;
    let model = onnx.model();
    let inputs = data::inputs(&args.input, model)?;
    args.output
        .iter()
        .chain(&args.trace)
        .try_for_each(|path| model::check_writable(path))?;

    let mut options = args.machine.options();
    args.dims.apply(&mut options, true);
    for (port, input) in model.inputs().iter().zip(&inputs) {
        options
            .input_shapes
            .insert(port.name().into(), input.tensor_type().dims().into());
    }
    let bar = planning::spinner("compiling".into());
    let mut execution = CompiledModel::new(model, &options)
        .map_err(blame)?
        .execution();
    for (index, input) in inputs.iter().enumerate() {
        let binding = Binding::zeroed(input.tensor_type()).map_err(blame)?;
        execution.bind_input(index, binding).map_err(blame)?;
        let bytes = execution.bytes_mut(Slot::Input(index)).map_err(blame)?;
        input
            .read_rows(0, bytes)
            .map_err(|error| Failure::in_file(&args.input, error))?;
    }
    // The inputs' types and values may need a program of their own, whose time is not the run's.
    execution.prepare().map_err(blame)?;
    bind_outputs(&mut execution, model).map_err(blame)?;

    bar.set_message("running");
    let (trace, mut times) = (ChromeTrace::new(), Vec::new());
    for left in (0..args.repeat.get()).rev() {
        if left == 0 && args.trace.is_some() {
            execution
                .set_observer(Some(Box::new(trace.clone())))
                .map_err(blame)?;
        }
        let outcome = timed(|| execution.run()).map_err(blame);
        times.push(model::unless_changed(&args.model, &onnx, outcome)?);
    }
    drop(bar);

    if let Some(path) = &args.output {
        write_outputs(path, &execution, model).map_err(|error| Failure::in_file(path, error))?;
    }
    if let Some(path) = &args.trace {
        model::write_trace(path, &trace)?;
    }
    let memory = execution.memory().map_err(blame)?;
    let mut summary = Summary::new(output::title(&args.model), memory, &options);
    summary.times("run", times);
    summary
        .facts
        .notes
        .extend_from_slice(execution.notes().map_err(blame)?);
    summary
        .facts
        .notes
        .extend(data::ignored_weights(&args.input, model));
    for (index, name) in model.outputs().iter().enumerate() {
        let ty = execution.output_type(index).map_err(blame)?;
        summary.facts.row(
            "output",
            Bytes(ty.bytes() as u64),
            format_args!("{name}: {ty}"),
        );
    }
    summary.print(console)
}

/// Gives each output memory of its own, for the shapes of the bound inputs.
pub fn bind_outputs(execution: &mut Execution<'_>, model: &Model) -> Result<(), exec::Error> {
    (0..model.outputs().len()).try_for_each(|index| {
        let binding = Binding::zeroed(execution.output_type(index)?)?;
        execution.bind_output(index, binding)
    })
}

/// The seconds that `job` takes.
pub fn timed(job: impl FnOnce() -> Result<(), exec::Error>) -> Result<f64, exec::Error> {
    let started = Instant::now();
    job().map(|()| started.elapsed().as_secs_f64())
}

fn write_outputs(
    path: &Path,
    execution: &Execution<'_>,
    model: &Model,
) -> Result<(), Box<dyn std::error::Error>> {
    let mut tensors = Vec::new();
    let mut seen = std::collections::HashSet::new();
    // A model may list one value as several outputs.
    for (index, name) in model
        .outputs()
        .iter()
        .enumerate()
        .filter(|(_, name)| seen.insert(*name))
    {
        tensors.push((
            name.as_str(),
            execution.output_type(index)?.clone(),
            execution.output_bytes(index)?,
        ));
    }
    Ok(safetensors::write(path, &tensors)?)
}
