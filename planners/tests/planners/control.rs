//! Progress, cancellation, time limits and outside planners.

use crate::{fast, instances, problem, refusal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use tenpool_planners::*;

fn hard() -> Problem {
    Problem::new(instances::heap(6_000, 3)).unwrap()
}

#[test]
fn progress_falls_to_the_plan_that_is_returned() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let options = Options::default()
        .with_progress(move |progress| log.lock().unwrap().push(progress.arena_bytes));
    let plan = plan(&hard(), &Auto, &options).unwrap();
    let heard = heard.lock().unwrap();
    assert!(heard.len() >= 2 && heard.is_sorted_by(|a, b| a > b));
    assert_eq!(heard.last(), Some(&plan.arena_bytes()));
}

#[test]
fn cancelling_returns_the_best_plan_so_far() {
    let cancel = Arc::new(AtomicBool::new(false));
    let options = Options::default()
        .with_cancel(cancel.clone())
        .with_progress(move |_| cancel.store(true, Ordering::Relaxed));
    let cancelled = plan(&hard(), &Auto, &options).unwrap();
    assert!(!cancelled.is_optimal());
    assert_eq!(cancelled, plan(&hard(), &Auto, &fast()).unwrap());
}

#[test]
#[cfg(feature = "std")]
fn no_time_at_all_still_gives_a_plan() {
    let options = Options::default().with_time_limit(std::time::Duration::ZERO);
    assert!(!plan(&hard(), &Auto, &options).unwrap().is_optimal());
    let capacity = hard().lower_bound();
    assert!(!refusal(plan(&hard(), &Auto, &options.with_capacity(capacity))).proved);
}

struct Constant(Vec<u64>);

impl Planner for Constant {
    fn name(&self) -> &str {
        "constant"
    }

    fn plan(&self, _: &Problem, _: &Options) -> Result<Plan, PlanError> {
        Ok(Plan::new(self.0.clone()))
    }
}

#[test]
fn an_outside_planner_is_held_to_the_same_rules() {
    let rows = problem(&[(0, 2, 16), (1, 3, 16)]);
    let run = |offsets: &[u64]| {
        plan(
            &rows,
            &Constant(offsets.to_vec()),
            &fast().with_capacity(40),
        )
    };
    let invalid = |violation| Err(PlanError::Invalid(violation));
    assert_eq!(run(&[16, 0]).unwrap().arena_bytes(), 32);
    assert_eq!(
        run(&[0]),
        invalid(Violation::WrongLength {
            expected: 2,
            found: 1
        })
    );
    assert_eq!(
        run(&[0, 15]),
        invalid(Violation::Overlap {
            first: 0,
            second: 1,
            step: 1,
            offset: 15
        })
    );
    assert!(matches!(
        run(&[0, u64::MAX]),
        Err(PlanError::Invalid(Violation::OutOfBounds { buffer: 1, .. }))
    ));
    assert_eq!(refusal(run(&[0, 32])).missing_bytes, 8);
}

#[test]
fn violations_stop_at_the_limit() {
    let (crowd, heap) = (problem(&[(0, 1, 8); 5]), Plan::new(vec![0; 5]));
    assert_eq!(
        [0, 3, 99].map(|limit| violations(&crowd, &heap, limit).len()),
        [0, 3, 10]
    );
}

#[test]
fn a_roomy_capacity_still_gets_the_heuristics() {
    for planner in [&Auto as &dyn Planner, &Skyline] {
        let roomy = Options::default().with_capacity(1 << 50);
        assert_eq!(
            plan(&hard(), planner, &roomy),
            plan(&hard(), planner, &fast())
        );
    }
}
