//! A small network on the pool, on a Cortex-M with no operating system: weights in flash, and
//! activations in a static arena. Each result is compared with one from separate buffers.
#![no_std]
#![no_main]

extern crate alloc;

use alloc::{format, vec, vec::Vec};
use core::mem::MaybeUninit;
use cortex_m::singleton;
use cortex_m_semihosting::{debug, hprintln};
use embedded_alloc::LlffHeap;
use tenpool::planners::{Auto, Effort, Options};
use tenpool::pool::{Allocation, Pool, Request, Result, Size, TensorId};
use tenpool::tensor::ElementType::F32;

const WIDTHS: [usize; 5] = [16, 32, 24, 32, 4];
const MOST_SAMPLES: usize = 8;
const HEAP_BYTES: usize = 24 << 10;
/// The two widest neighbours, which is the least that any plan needs.
const ARENA_FLOATS: usize = MOST_SAMPLES * (32 + 24);

/// Stands in for trained weights. Every layer takes as many as it needs from the start.
static WEIGHTS: [f32; 32 * 24] = {
    let (mut weights, mut at) = ([0.0; 32 * 24], 0);
    while at < weights.len() {
        weights[at] = (at * 37 % 101) as f32 / 200.0 - 0.23;
        at += 1;
    }
    weights
};

#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    hprintln!("{}", info);
    loop {
        debug::exit(debug::EXIT_FAILURE);
    }
}

fn dense_relu(layer: usize, weights: &[f32], inputs: &[f32], outputs: &mut [f32]) {
    let (from, to) = (WIDTHS[layer], WIDTHS[layer + 1]);
    for (input, output) in inputs.chunks(from).zip(outputs.chunks_mut(to)) {
        for (value, row) in output.iter_mut().zip(weights.chunks(from)) {
            *value = row
                .iter()
                .zip(input)
                .map(|(w, x)| w * x)
                .sum::<f32>()
                .max(0.0);
        }
    }
}

fn fill_input(input: &mut [f32]) {
    for (at, value) in input.iter_mut().enumerate() {
        *value = (at % 7) as f32;
    }
}

fn with_separate_buffers(samples: usize) -> Vec<f32> {
    let mut values = vec![0.0; samples * WIDTHS[0]];
    fill_input(&mut values);
    for layer in 0..WIDTHS.len() - 1 {
        let mut next = vec![0.0; samples * WIDTHS[layer + 1]];
        dense_relu(layer, &WEIGHTS, &values, &mut next);
        values = next;
    }
    values
}

fn sizes(activations: &[TensorId; 5], samples: usize) -> [Size; 5] {
    core::array::from_fn(|at| Size::new(activations[at], &[samples as u64, WIDTHS[at] as u64]))
}

fn run(arena: &'static mut [f32]) -> Result<()> {
    let mut pool = Pool::new();
    let weights = pool.request(Request::placeholder(
        "weights",
        &[WEIGHTS.len() as u64],
        F32,
    ))?;
    let mut activations = [weights; 5];
    for (order, (activation, width)) in (0..).zip(activations.iter_mut().zip(WIDTHS)) {
        let (name, shape) = (
            format!("layer {order}"),
            [MOST_SAMPLES as u64, width as u64],
        );
        *activation = pool.request(Request::new(&name, &shape, F32).orders([order, order + 1]))?;
    }
    pool.make_resizable(&[sizes(&activations, 1).to_vec()])?;
    pool.finalize_with(&Auto, 0..=4, &Options::default().with_effort(Effort::Fast))?;
    pool.allocate_with(Allocation::new().arena(0, arena).poison(true))?;
    pool.fill(weights, &WEIGHTS[..])?;

    for samples in [1, MOST_SAMPLES, 3] {
        pool.rewind();
        pool.resize(&sizes(&activations, samples))?;
        pool.begin(0)?;
        fill_input(pool.write(activations[0])?);
        for (layer, pair) in activations.windows(2).enumerate() {
            let ([output], rest) = pool.lend(layer as u32 + 1, [pair[1]])?;
            dense_relu(
                layer,
                rest.read(weights)?,
                rest.read(pair[0])?,
                output.into_slice()?,
            );
        }
        let result = pool.read::<f32>(activations[4])?;
        assert_eq!(result, with_separate_buffers(samples));
        assert!(result.iter().any(|&value| value > 0.0));
        hprintln!(
            "batch {}: right, in {} bytes",
            samples,
            pool.arenas()[0].present_bytes
        );
    }
    hprintln!("the pool holds {} bytes of heap", HEAP.used());
    Ok(())
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut HEAP_SPACE: [MaybeUninit<u8>; HEAP_BYTES] = [MaybeUninit::uninit(); HEAP_BYTES];
    // SAFETY: this runs once, before any allocation, and nothing else can name these bytes.
    unsafe { HEAP.init(HEAP_SPACE.as_mut_ptr().expose_provenance(), HEAP_BYTES) };
    let arena = singleton!(: [f32; ARENA_FLOATS] = [0.0; ARENA_FLOATS]);
    if let Err(error) = run(arena.expect("the arena is taken once")) {
        panic!("{error}");
    }
    loop {
        debug::exit(debug::EXIT_SUCCESS);
    }
}
