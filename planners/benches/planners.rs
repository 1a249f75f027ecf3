//! Each planner, and the verifier, on two families of problem at three sizes.

#[path = "../tests/planners/instances.rs"]
mod instances;

use criterion::{BenchmarkId, Criterion, Throughput};
use std::time::Duration;
use tenpool_planners::{Auto, Effort, Options, Planner, Problem, planners, verify};

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let options = Options::default().with_effort(Effort::Fast).with_threads(1);
    for (family, buffers) in [
        ("heap", instances::heap as fn(_, _) -> _),
        ("nested", instances::nested),
    ] {
        let mut group = criterion.benchmark_group(family);
        for count in [300, 3_000, 30_000] {
            let problem = Problem::new(buffers(count, 1)).expect("a well-formed problem");
            group.throughput(Throughput::Elements(count as u64));
            for planner in planners() {
                group.bench_function(BenchmarkId::new(planner.name(), count), |bencher| {
                    bencher.iter(|| planner.plan(&problem, &options));
                });
            }
            let plan = Auto.plan(&problem, &options).expect("a plan");
            group.bench_function(BenchmarkId::new("verify", count), |bencher| {
                bencher.iter(|| verify(&problem, plan.clone()));
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
