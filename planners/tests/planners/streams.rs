//! Step graphs long enough for chains and stretches, and wide enough for bits, against the rules.

use crate::instances::draws;
use crate::{fast, naive, refusal};
use tenpool_planners::*;

/// Runs of steps dealt to `streams`, which wait for each other at random and all meet every
/// `period` steps. Buffers live for up to `life` steps, with one, two, three or all of them as uses.
pub fn random(
    streams: u64,
    steps: u32,
    period: u32,
    buffers: u32,
    life: u64,
    seed: u64,
) -> Problem {
    let mut below = draws(seed);
    let (mut edges, mut latest, mut stream) = (Vec::new(), vec![None; streams as usize], 0);
    for step in 0..steps {
        if below(2) == 0 {
            stream = below(streams) as usize;
        }
        let awaited = below(8 * streams) as usize;
        for (other, latest) in latest.iter_mut().enumerate() {
            let joins = other == stream || step % period == 0;
            if joins || other == awaited {
                edges.extend(latest.map(|before| (before, step)));
            }
            if joins {
                *latest = Some(step);
            }
        }
    }
    let buffer = |_| {
        let (first, size) = (below(steps.into()) as u32, 1 + below(200));
        let [second, third] = [(); 2].map(|()| (first + below(life) as u32).min(steps - 1));
        match below(4) {
            0 => Buffer::used_by([first], size),
            1 => Buffer::used_by([first, second], size),
            2 => Buffer::used_by([first, second, third], size),
            _ => Buffer::new(first.into(), i64::from(second) + 1, size),
        }
    };
    let buffers = Problem::builder((0..buffers).map(buffer));
    buffers.steps(StepGraph::new(steps, edges)).build().unwrap()
}

/// A few streams that meet often or never, and too many for vector clocks.
fn graphs(buffers: u32) -> impl Iterator<Item = Problem> {
    let shapes = [(2, 16), (2, 999), (3, 40), (8, 25), (200, 20), (200, 999)];
    (0..60)
        .zip(shapes.into_iter().cycle())
        .map(move |(seed, (streams, period))| {
            let buffers = if streams > 8 && period > 99 {
                buffers.min(16)
            } else {
                buffers
            };
            random(streams, 400, period, buffers, 12, seed)
        })
}

#[test]
fn the_bound_is_the_heaviest_concurrent_set_and_a_refusal_names_one() {
    let mut above_one_order = 0;
    for problem in graphs(70) {
        let (steps, bound) = (problem.steps().unwrap(), problem.lower_bound());
        assert_eq!(bound, naive::heaviest_concurrent(problem.buffers(), steps));
        let serial = Problem::new(problem.buffers().to_vec()).unwrap();
        above_one_order += usize::from(bound > serial.lower_bound());

        let reason = refusal(plan(&problem, &Auto, &fast().with_capacity(bound - 1)));
        let culprits = Vec::from_iter(
            reason
                .buffers
                .iter()
                .map(|&at| problem.buffers()[at].clone()),
        );
        assert_eq!((reason.proved, reason.missing_bytes), (true, 1));
        assert_eq!(naive::heaviest_concurrent(&culprits, steps), bound);
    }
    assert!(above_one_order > 50, "{above_one_order}");
}

#[test]
fn plans_obey_the_rules_and_the_verifier_finds_each_move_that_breaks_them() {
    let (mut below, mut verdicts) = (draws(1), [0, 0]);
    for problem in graphs(150) {
        let plan = Auto.plan(&problem, &fast()).unwrap();
        assert!(naive::is_valid(&problem, &plan));
        for _ in 0..10 {
            let mut offsets = plan.offsets().to_vec();
            let [moved, onto] = [(); 2].map(|()| below(offsets.len() as u64) as usize);
            offsets[moved] = offsets[onto];
            let damaged = Plan::new(offsets);
            let valid = naive::is_valid(&problem, &damaged);
            assert_eq!(verify(&problem, damaged).is_ok(), valid);
            verdicts[usize::from(valid)] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 50), "{verdicts:?}");
}

#[test]
fn a_large_plan_is_proved_optimal_by_the_bound_on_any_number_of_threads() {
    let problem = random(3, 6_000, 30, 6_000, 6, 2);
    let options = |threads| Options::default().with_threads(threads);
    let plans = [1, 3].map(|threads| plan(&problem, &Auto, &options(threads)).unwrap());
    assert_eq!(plans[0], plans[1]);
    assert_eq!(plans[0].arena_bytes(), problem.lower_bound());
    assert!(plans[0].is_optimal());
}
