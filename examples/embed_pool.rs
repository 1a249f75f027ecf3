//! A runtime with a kernel of its own takes its tensors from the pool, in memory that it supplies.
//!
//! Run it with `cargo run --example embed_pool --no-default-features`.

use tenpool::planners::Auto;
use tenpool::pool::{Allocation, Lifespan, Order, Pool, Request, Result};
use tenpool::tensor::{ElementType::F32, Initializer};

/// The widths of a small perceptron's activations.
const WIDTHS: [u64; 6] = [4, 32, 16, 32, 16, 2];
const LAYERS: Order = WIDTHS.len() as Order - 1;

/// The host's kernel: `output = relu(input × weights)`.
fn dense_relu(input: &[f32], weights: &[f32], output: &mut [f32]) {
    // Reused bytes hold whatever their last tenant left.
    output.fill(0.0);
    for (x, row) in input.iter().zip(weights.chunks(output.len())) {
        for (y, w) in output.iter_mut().zip(row) {
            *y += x * w;
        }
    }
    output.iter_mut().for_each(|y| *y = y.max(0.0));
}

fn main() -> Result<()> {
    let sample = [0.5f32, -1.0, 2.0, 0.25];
    let mut sram = [0.0f32; 48];
    let mut pool = Pool::new();

    // Layer n runs at order n. Weights go in memory 1, and activations in memory 0.
    let first = pool.request(Request::placeholder("input", &WIDTHS[..1], F32))?;
    let (mut layers, mut input) = (Vec::new(), first);
    for (order, widths) in (0..).zip(WIDTHS.windows(2)) {
        let weights = pool.request(
            Request::new(&format!("weights{order}"), widths, F32)
                .orders([order])
                .lifespan(Lifespan::INFERENCE)
                .initializer(Initializer::HeNormal)
                .memory(1),
        )?;
        let name = format!("activation{order}");
        let output =
            pool.request(Request::new(&name, &widths[1..], F32).orders([order, order + 1]))?;
        layers.push((input, weights, output));
        input = output;
    }

    pool.finalize(&Auto, 0..=LAYERS)?;
    let separate = 4 * WIDTHS[1..].iter().sum::<u64>();
    println!(
        "activations: {} bytes instead of {separate}",
        pool.arenas()[0].bytes
    );
    pool.allocate_with(Allocation::new().arena(0, &mut sram[..]))?;
    pool.fill(first, &sample[..])?;

    for (order, &(input, weights, output)) in (0..).zip(&layers) {
        let ([output], rest) = pool.lend(order, [output])?;
        dense_relu(rest.read(input)?, rest.read(weights)?, output.into_slice()?);
    }
    println!("result: {:?}", pool.read::<f32>(input)?);

    if let Err(error) = pool.get(pool.find("activation0")?) {
        println!("a late read is refused: {error}");
    }
    Ok(())
}
