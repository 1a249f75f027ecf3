//! What the pool adds to its planner, and what a handle and a loan cost.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use tenpool::planners::{Auto, Effort, Options, Plan, PlanError, Planner, Problem};
use tenpool::pool::{Order, Pool, Request, TensorId};
use tenpool::tensor::ElementType::F32;

/// A training step: each layer has an activation that is kept for the backward pass, two
/// temporaries of varied sizes, and a view of the activation.
struct Workload {
    names: Vec<String>,
}

impl Workload {
    fn new(tensors: usize) -> Self {
        let name = |index| format!("layer{}.tensor{}", index / 4, index % 4);
        Self {
            names: (0..tensors).map(name).collect(),
        }
    }

    fn end(&self) -> Order {
        self.names.len() as Order / 2
    }

    fn register(&self) -> Pool<'static> {
        let mut pool = Pool::new();
        for (layer, names) in (0..).zip(self.names.as_chunks::<4>().0) {
            let back = self.end() - 1 - layer;
            let width = |salt: u64| 1 + (u64::from(layer) * salt) % 251;
            let request = |n: usize, salt| Request::new(&names[n], &[8, width(salt)], F32);
            let kept = pool.request(request(0, 7919).orders([layer])).unwrap();
            pool.view(kept, 0, request(1, 7919).orders([back])).unwrap();
            pool.request(request(2, 104_729).orders([layer, layer + 1]))
                .unwrap();
            pool.request(request(3, 15_485_863).orders([back, back + 1]))
                .unwrap();
        }
        pool
    }
}

/// A planner that answers at once with a plan made beforehand, which leaves the pool's own work:
/// registering, posing the problem and verifying the plan.
struct Replay(Plan);

impl Planner for Replay {
    fn name(&self) -> &str {
        "replay"
    }

    fn plan(&self, _: &Problem, _: &Options) -> Result<Plan, PlanError> {
        Ok(self.0.clone())
    }
}

fn million(criterion: &mut Criterion) {
    let workload = Workload::new(1_000_000);
    let window = 0..=workload.end();
    let options = Options::default().with_effort(Effort::Fast);
    let (problem, _) = workload.register().problem(window.clone(), 0).unwrap();
    let replay = Replay(Auto.plan(&problem, &options).unwrap());

    let mut group = criterion.benchmark_group("million");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for (name, threads) in [("planner, one thread", 1), ("planner, all cores", 0)] {
        let options = options.clone().with_threads(threads);
        group.bench_function(name, |b| b.iter(|| Auto.plan(&problem, &options)));
    }
    group.bench_function("register and finalize, less the planner", |b| {
        b.iter(|| {
            let mut pool = workload.register();
            pool.finalize(&replay, window.clone()).unwrap();
            pool
        })
    });
}

fn access(criterion: &mut Criterion) {
    for tensors in [1_000, 1_000_000] {
        // The same number of handles from either pool, so that both fit the same caches.
        let pool = Workload::new(tensors).register();
        let ids: Vec<TensorId> = pool
            .tensors()
            .step_by(tensors / 100)
            .map(|info| info.id())
            .collect();
        criterion.bench_function(&format!("lookup/{tensors}"), |b| {
            let mut ids = ids.iter().cycle();
            b.iter(|| pool.info(*ids.next().unwrap()).unwrap().bytes())
        });
    }

    let mut pool = Pool::new();
    let ids = ["y", "scratch", "a", "b", "c"].map(|name| {
        pool.request(Request::new(name, &[64], F32).orders([0, 1]))
            .unwrap()
    });
    pool.finalize(&Auto, 0..=1).unwrap();
    pool.allocate().unwrap();
    let mut order = 0;
    criterion.bench_function("step of 2 outputs and 3 inputs", |b| {
        b.iter(|| {
            order = 1 - order;
            pool.begin(order).unwrap();
            let (outputs, inputs) = pool.lend(order, [ids[0], ids[1]]).unwrap();
            black_box(outputs.map(|output| output.into_slice::<f32>().unwrap()));
            for &input in &ids[2..] {
                black_box(inputs.read::<f32>(input).unwrap());
            }
            pool.end(order).unwrap();
        })
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = million, access
}
criterion_main!(benches);
