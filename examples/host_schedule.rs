//! A host with its own kernels fits a computation into a memory budget.
//!
//! It differentiates `sin(sin(...sin(x)))`, whose backward pass reads every layer's input. The
//! scheduler decides which of those to keep and which to compute again.
//!
//! Run with `cargo run --example host_schedule --no-default-features --features schedule`.

use std::error::Error;

use tenpool::planners::Auto;
use tenpool::schedule::{Graph, Options, Schedule, ScheduleError, Step, ValueId, ValueKind};

const LAYERS: usize = 32;
const LENGTH: usize = 1024;
const ELEMENT: u64 = size_of::<f32>() as u64;
const BYTES: u64 = LENGTH as u64 * ELEMENT;

/// The host's kernels give one element of the result from its position and the inputs' elements.
type Kernel = fn(usize, &[f32]) -> f32;

/// The host's kernels by step, beside what the scheduler needs to know of them.
#[derive(Default)]
struct Model {
    graph: Graph,
    kernels: Vec<Kernel>,
}

impl Model {
    fn apply(&mut self, kernel: Kernel, inputs: &[ValueId]) -> Result<ValueId, Box<dyn Error>> {
        let result = self.graph.value(BYTES, ValueKind::Temporary)?;
        let step = Step::new(1e-5)
            .reads(inputs.iter().copied())
            .writes([result]);
        self.graph.step(if inputs.is_empty() {
            step
        } else {
            step.in_place(0, 0)
        })?;
        self.kernels.push(kernel);
        Ok(result)
    }

    /// Places the schedule in one arena and runs it. Returns `output` and the arena's size.
    fn run(&self, schedule: &Schedule, output: ValueId) -> Result<(Vec<f32>, u64), Box<dyn Error>> {
        self.graph.replay(schedule)?;
        let (mut pool, tensors) = schedule.to_pool()?;
        pool.finalize(&Auto, tensors.window())?;
        pool.allocate()?;

        let mut inputs = Vec::new();
        for (order, entry) in (0..).zip(&schedule.entries) {
            let ([result], rest) = pool.lend(order, [tensors.get(&entry.writes[0])?])?;
            // An input that is overwritten in place is read through the result.
            let overwritten = entry.in_place.map(|granted| granted.input);
            let mut reads = Vec::new();
            for (input, place) in entry.reads.iter().enumerate() {
                let read = (overwritten != Some(input)).then(|| rest.read(tensors.get(place)?));
                reads.push(read.transpose()?);
            }
            for (at, value) in result.into_slice::<f32>()?.iter_mut().enumerate() {
                inputs.clear();
                inputs.extend(
                    reads
                        .iter()
                        .map(|read| read.map_or(*value, |x: &[f32]| x[at])),
                );
                *value = self.kernels[entry.step.index()](at, &inputs);
            }
        }
        let place = schedule.place_of(output).ok_or("not an output")?;
        let result = pool.read(tensors.get(&place)?)?;
        Ok((result.to_vec(), pool.planned_bytes()))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut model = Model::default();
    let mut inputs = vec![model.apply(|at, _| at as f32 / LENGTH as f32, &[])?];
    for layer in 1..LAYERS {
        inputs.push(model.apply(|_, x| x[0].sin(), &[inputs[layer - 1]])?);
    }
    let mut gradient = model.apply(|_, _| 1.0, &[])?;
    for &input in inputs.iter().rev() {
        gradient = model.apply(|_, x| x[0] * x[1].cos(), &[gradient, input])?;
    }
    model.graph.mark_output(gradient)?;

    let mut plain = Options::plain();
    plain.alignment = ELEMENT;
    let (expected, bytes) = model.run(&model.graph.schedule(&plain)?, gradient)?;
    println!("as written: an arena of {bytes} bytes");
    for budget in [16 * BYTES, 8 * BYTES, BYTES] {
        let mut options = Options::default();
        (options.budget, options.alignment) = (Some(budget), ELEMENT);
        let schedule = match model.graph.schedule(&options) {
            Err(ScheduleError::OverBudget { smallest, .. }) => {
                println!("a budget of {budget} is too small; taking the smallest schedule");
                *smallest
            }
            other => other?,
        };
        let (result, bytes) = model.run(&schedule, gradient)?;
        assert_eq!(result, expected);
        let repeats = schedule.recomputed().count();
        println!(
            "budget {budget}: an arena of {bytes} bytes, {repeats} steps repeated, the same result"
        );
    }
    Ok(())
}
