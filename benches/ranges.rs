//! What a new length within a range costs, as a share of the run.
//!
//!     cargo bench --bench ranges -- MODEL.onnx
//!
//! The model's inputs are integers of shape `[batch_size, sequence_length]`, as MiniLM's are.

use std::error::Error;
use std::time::Instant;

use tenpool::exec::{Binding, CompiledModel, Execution, Options};
use tenpool::formats::onnx;

const LONGEST: usize = 512;

/// The seconds to bind the inputs at `length` and run.
fn run<'a>(
    execution: &mut Execution<'a>,
    ones: &'a [i64],
    inputs: usize,
    length: usize,
) -> Result<f64, Box<dyn Error>> {
    let start = Instant::now();
    for input in 0..inputs {
        execution.bind_input(input, Binding::from(ones).shape(&[1, length]))?;
    }
    execution.run()?;
    Ok(start.elapsed().as_secs_f64())
}

fn main() -> Result<(), Box<dyn Error>> {
    let Some(path) = std::env::args().find(|argument| argument.ends_with(".onnx")) else {
        println!("skipped: name an ONNX model after `--`");
        return Ok(());
    };
    let (model, ones, mut options) = (onnx::load(path)?, [1; LONGEST], Options::default());
    options.ranges.insert("sequence_length".into(), 1..=LONGEST);
    options.threads = Some(2);
    let (compiled, inputs) = (CompiledModel::new(&model, &options)?, model.inputs().len());
    let mut execution = compiled.execution();
    for output in 0..model.outputs().len() {
        execution.bind_output(output, Binding::zeroed(execution.output_type(output)?)?)?;
    }
    println!("| Length | A run | Added by a change of length |\n|--:|--:|--:|");
    for length in [1, 16, 128] {
        // Runs are compared in pairs, since the machine's speed drifts.
        let (mut runs, mut added) = (Vec::new(), Vec::new());
        for _ in 0..200 {
            let mut time = |length| run(&mut execution, &ones, inputs, length);
            let [_, changed, same] = [time(length + 1)?, time(length)?, time(length)?];
            runs.push(same * 1e3);
            added.push(100.0 * (changed / same - 1.0));
        }
        let [run, added] = [runs, added].map(|mut values| {
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        });
        println!("| {length} | {run:.2} ms | {added:.1}% |");
    }
    Ok(())
}
