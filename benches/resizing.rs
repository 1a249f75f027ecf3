//! What a change of sizes costs, and how far a stacking is from the bound at sizes it was not given.

#[path = "../planners/tests/stacking/transformers.rs"]
mod transformers;

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use tenpool::planners::{Auto, Effort, Options, Problem, Stacking};
use tenpool::pool::{Order, Pool, Request, Size};
use tenpool::tensor::ElementType::U8;
use transformers::{MAXIMUM, MODELS, TYPICAL, Transformer, others};

/// The seconds of `call` on each case, as the least of several rounds. Cases take turns, so that
/// each call changes the sizes and the processor cannot learn its branches.
fn time<T>(cases: &[T], rounds: usize, mut call: impl FnMut(&T)) -> Vec<f64> {
    let mut least = vec![f64::INFINITY; cases.len()];
    for _ in 0..rounds {
        for (least, case) in least.iter_mut().zip(cases) {
            let start = Instant::now();
            call(case);
            *least = least.min(start.elapsed().as_secs_f64());
        }
    }
    least
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn worst(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

/// The mean seconds of `Pool::resize` with a new size for every tensor, and of planning anew.
fn through_the_pool(model: &Transformer, options: &Options) -> Result<[f64; 2], Box<dyn Error>> {
    let request = |problem: &Problem| {
        let mut pool = Pool::new();
        // The arenas reach hundreds of GiB.
        pool.set_addressable(0, false)?;
        let first = problem.buffers().iter().map(|buffer| buffer.lower()).min();
        let (mut ids, mut end) = (Vec::new(), 0);
        for (index, buffer) in problem.buffers().iter().enumerate() {
            let orders = [buffer.lower(), buffer.upper() - 1];
            let orders = orders.map(|step| (step - first.unwrap_or(0)) as Order);
            let name = index.to_string();
            let request = Request::new(&name, &[buffer.size()], U8).orders(orders);
            ids.push(pool.request(request.alignment(buffer.alignment()))?);
            end = end.max(orders[1]);
        }
        Ok::<_, Box<dyn Error>>((pool, ids, 0..=end))
    };
    let mut pools = Vec::new();
    for shape in others().step_by(10) {
        pools.push(request(&model.problem(shape))?);
    }
    let mut replanning = Vec::new();
    for (mut pool, _, window) in pools {
        replanning.extend(time(&[()], 3, |()| {
            pool.deallocate();
            pool.finalize_with(&Auto, window.clone(), options).unwrap();
            pool.allocate().unwrap();
        }));
    }

    let (mut pool, ids, window) = request(&model.problem(MAXIMUM))?;
    let sizes = |shape| -> Vec<Size> {
        let sizes = ids.iter().zip(model.sizes(shape));
        sizes.map(|(&id, bytes)| Size::new(id, &[bytes])).collect()
    };
    pool.make_resizable(&TYPICAL.map(sizes))?;
    pool.finalize_with(&Auto, window, options)?;
    pool.allocate()?;
    let cases: Vec<_> = others().map(sizes).collect();
    let resizing = time(&cases, 20, |sizes| pool.resize(sizes).unwrap());
    Ok([mean(&resizing), mean(&replanning)])
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::default().with_effort(Effort::Fast).with_threads(1);
    println!(
        "{} shapes that the stacking was not given\n",
        others().count()
    );
    println!(
        "| Graph | Buffers | Gap: mean, worst | Worst without typical sizes | Making it | `place`, a buffer: mean, worst | `Pool::resize` | Planning anew |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for model in MODELS {
        let maxima = model.problem(MAXIMUM);
        let typical = TYPICAL.map(|shape| model.sizes(shape));
        let make = |typical: &[Vec<u64>]| Stacking::new(&maxima, typical, &Auto, &options);
        let making = time(&[()], 3, |()| drop(black_box(make(&typical))))[0];
        let (stacking, untold) = (make(&typical)?, make(&[])?);

        let count = maxima.buffers().len();
        let mut offsets = vec![0; count];
        let cases: Vec<_> = others().map(|shape| model.sizes(shape)).collect();
        let mut gaps = [Vec::new(), Vec::new()];
        for (shape, sizes) in others().zip(&cases) {
            let bound = model.problem(shape).lower_bound() as f64;
            for (gaps, stacking) in gaps.iter_mut().zip([&stacking, &untold]) {
                gaps.push(100.0 * (stacking.place(sizes, &mut offsets)? as f64 / bound - 1.0));
            }
        }
        let placing = time(&cases, 20, |sizes| {
            black_box(stacking.place(sizes, &mut offsets).unwrap());
        });
        let [resizing, replanning] = through_the_pool(&model, &options)?;
        println!(
            "| {} | {count} | {:.1}%, {:.1}% | {:.1}% | {:.0} ms | {:.1}, {:.1} ns | {:.0} µs | {:.0} µs |",
            model.name,
            mean(&gaps[0]),
            worst(&gaps[0]),
            worst(&gaps[1]),
            making * 1e3,
            mean(&placing) * 1e9 / count as f64,
            worst(&placing) * 1e9 / count as f64,
            resizing * 1e6,
            replanning * 1e6,
        );
    }
    Ok(())
}
