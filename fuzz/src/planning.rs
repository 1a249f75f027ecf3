//! Planners against the verifier, and against each other.

use std::time::Duration;
use tenpool::planners::{Options, PlanError, Problem, plan, planners};

/// Every plan verifies, and no planner's plan refutes another's proof.
pub fn check(problem: &Problem) {
    let options = Options::default()
        .with_threads(1)
        .with_time_limit(Duration::from_millis(5));
    let (mut plans, mut proved_impossible) = (Vec::new(), false);
    for &planner in planners() {
        match plan(problem, planner, &options) {
            Ok(plan) => plans.push(plan),
            Err(PlanError::DoesNotFit(misfit)) => proved_impossible |= misfit.proved,
            Err(PlanError::FixedOverlap { .. }) => proved_impossible = true,
            Err(PlanError::Unsupported { .. }) => assert_ne!(planner.name(), "auto"),
            Err(error) => panic!("{}: {error}", planner.name()),
        }
    }
    assert!(
        !proved_impossible || plans.is_empty(),
        "a plan refutes a proof"
    );
    let smallest = plans.iter().map(|plan| plan.arena_bytes()).min();
    for plan in &plans {
        assert!(plan.arena_bytes() >= problem.lower_bound());
        if plan.is_optimal() && problem.memories().len() == 1 {
            assert_eq!(
                Some(plan.arena_bytes()),
                smallest,
                "an optimal plan was beaten"
            );
        }
    }
}
