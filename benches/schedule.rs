//! How long scheduling takes, and what a budget costs, on synthetic training graphs.

#[path = "../tests/schedule/networks.rs"]
mod networks;

use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group, criterion_main};
use networks::{Network, mobilenet_v2, tower};
use tenpool::schedule::{Options, Schedule, ScheduleError};

const MIB: u64 = 1 << 20;

/// The schedule, or the smallest one if the budget is too small.
fn fit(network: &Network, budget: Option<u64>, swap: bool) -> Schedule {
    let mut options = Options::default();
    (options.budget, options.swap) = (budget, swap);
    match network.graph.schedule(&options) {
        Err(ScheduleError::OverBudget { smallest, .. }) => *smallest,
        other => other.expect("the graph and options are valid"),
    }
}

fn measure(
    criterion: &mut Criterion,
    name: &str,
    network: &Network,
    cases: &[(&str, Option<u64>, bool)],
) {
    let mut group = criterion.benchmark_group("schedule");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for &(case, budget, swap) in cases {
        let mut outcome = None;
        group.bench_function(BenchmarkId::new(name, case), |bencher| {
            bencher.iter(|| outcome = Some(fit(network, budget, swap)));
        });
        if let Some(schedule) = outcome {
            println!(
                "{name}/{case}: peak {:.1} MiB, {} recomputed, {} swapped, {:.3} forward passes added",
                schedule.peak_bytes as f64 / MIB as f64,
                schedule.recomputed().count(),
                schedule.swapped().count(),
                schedule.added_seconds / network.forward_seconds,
            );
        }
    }
}

fn mobilenet(criterion: &mut Criterion) {
    let cases = [
        ("ample", Some(u64::MAX), false),
        ("none", None, false),
        ("600MiB", Some(600 * MIB), false),
        ("415MiB", Some(415 * MIB), false),
        ("300MiB", Some(300 * MIB), false),
        ("smallest", Some(0), false),
    ];
    measure(criterion, "mobilenet", &mobilenet_v2(), &cases);
}

fn towers(criterion: &mut Criterion) {
    for steps in [2_000, 20_000, 100_000] {
        let network = tower(steps);
        let quarter = Some(fit(&network, Some(u64::MAX), false).peak_bytes / 4);
        let cases = [
            ("none", None, false),
            ("quarter", quarter, false),
            ("quarter-swap", quarter, true),
            ("smallest", Some(0), false),
        ];
        measure(criterion, &format!("tower-{steps}"), &network, &cases);
    }
}

criterion_group!(benches, mobilenet, towers);
criterion_main!(benches);
