//! The planners and the verifier, through the public interface.

mod cases;
mod constraints;
mod control;
mod does_not_fit;
mod instances;
mod layouts;
mod naive;
mod properties;
mod stopping;
mod stored;
mod strategies;
mod streams;
mod validation;

use tenpool_planners::{
    Buffer, DoesNotFit, Effort, Options, PlanError, Planner, Problem, VerifiedPlan, plan,
};

fn problem(rows: &[(i64, i64, u64)]) -> Problem {
    Problem::new(
        rows.iter()
            .map(|&(lower, upper, size)| Buffer::new(lower, upper, size)),
    )
    .unwrap()
}

fn planned(problem: &Problem, planner: &dyn Planner) -> VerifiedPlan {
    plan(problem, planner, &Options::default()).unwrap()
}

fn fast() -> Options {
    Options::default().with_effort(Effort::Fast)
}

fn refusal(result: Result<VerifiedPlan, PlanError>) -> DoesNotFit {
    match result {
        Err(PlanError::DoesNotFit(reason)) => reason,
        other => panic!("expected \"does not fit\", got {other:?}"),
    }
}
