//! What holds for every problem.

use crate::strategies::{problems, seeded};
use crate::{fast, instances, naive, planned};
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::BTreeSet;
use tenpool_planners::*;

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn every_planner_gives_a_valid_plan_or_a_reason(problem in problems(30)) {
        let limited = problem.memories().iter().any(|memory| memory.capacity.is_some());
        for planner in planners() {
            match planner.plan(&problem, &fast()) {
                Ok(plan) => {
                    prop_assert!(naive::is_valid(&problem, &plan), "{}: {plan:?}", planner.name());
                    prop_assert!(verify(&problem, plan).unwrap().arena_bytes() >= problem.lower_bound());
                }
                Err(PlanError::Unsupported { constraint, .. }) => {
                    prop_assert!(problem.has(constraint) && planner.name() != "auto");
                }
                Err(PlanError::FixedOverlap { first, second, .. }) => {
                    let fixed = problem.buffers().iter().map(|buffer| buffer.offset().unwrap_or(0));
                    prop_assert!(naive::overlaps(&problem, &Plan::new(fixed.collect())).contains(&(first, second)));
                }
                Err(PlanError::DoesNotFit(reason)) => {
                    prop_assert!(limited || (problem.has(Constraint::Memories) && problem.has(Constraint::FixedOffsets)));
                    prop_assert!(reason.missing_bytes > 0);
                }
                Err(other) => prop_assert!(false, "{other}"),
            }
        }
    }

    #[test]
    fn the_verifier_agrees_with_a_naive_one_on_damaged_plans(
        problem in problems(12),
        damage in vec((any::<prop::sample::Index>(), 0..20_u64, 0..4_usize), 0..4),
    ) {
        let count = problem.buffers().len();
        let start = Auto.plan(&problem, &fast()).unwrap_or_else(|_| Plan::new(vec![0; count]));
        let mut offsets = start.offsets().to_vec();
        let mut memories: Vec<usize> = (0..count).map(|buffer| start.memory(buffer)).collect();
        for (index, offset, memory) in damage.into_iter().filter(|_| count > 0) {
            (offsets[index.index(count)], memories[index.index(count)]) = (offset, memory / 3);
        }
        let plan = Plan::new(offsets).with_memories(memories);
        let listed: Vec<_> = (violations(&problem, &plan, usize::MAX).into_iter())
            .filter_map(|violation| match violation {
                Violation::Overlap { first, second, .. } => Some((first, second)),
                _ => None,
            })
            .collect();
        let (distinct, expected): (BTreeSet<_>, _) = (listed.iter().copied().collect(), naive::overlaps(&problem, &plan));
        prop_assert_eq!(distinct.len(), listed.len());
        if problem.steps().is_some() {
            prop_assert!(distinct.is_subset(&expected) && distinct.is_empty() == expected.is_empty());
        } else {
            prop_assert_eq!(distinct, expected);
        }
        prop_assert_eq!(naive::is_valid(&problem, &plan), verify(&problem, plan).is_ok());
    }

    #[test]
    fn the_bound_is_the_most_bytes_needed_at_once(problem in problems(12)) {
        let expected = match problem.steps() {
            Some(steps) => naive::heaviest_concurrent(problem.buffers(), steps),
            None => naive::most_live(&problem),
        };
        prop_assert_eq!(problem.lower_bound(), expected);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_search_beats_every_planner_and_its_proofs_hold_for_their_buffers(problem in problems(7)) {
        match plan(&problem, &Auto, &Options::default()) {
            Ok(best) => {
                prop_assert!(naive::is_valid(&problem, best.plan()) && best.is_optimal());
                for other in planners()[1..].iter().filter_map(|planner| plan(&problem, *planner, &fast()).ok()) {
                    prop_assert!(best.arena_bytes() <= other.arena_bytes());
                }
            }
            Err(PlanError::DoesNotFit(reason)) => {
                prop_assert!(reason.proved && plan(&problem, &Auto, &fast()).is_err());
                let culprits = reason.buffers.iter().map(|&index| problem.buffers()[index].clone());
                let mut alone = Problem::builder(culprits).memories(problem.memories().to_vec());
                if let Some(steps) = problem.steps() {
                    alone = alone.steps(steps.clone());
                }
                prop_assert!(plan(&alone.build().unwrap(), &Auto, &Options::default()).is_err());
            }
            Err(other) => prop_assert!(matches!(other, PlanError::FixedOverlap { .. }), "{other}"),
        }
    }
}

#[test]
fn large_problems_end_near_the_bound() {
    for (buffers, percent) in [
        (instances::heap(20_000, 1), 4),
        (instances::nested(20_000, 1), 1),
    ] {
        let plan = plan(&Problem::new(buffers).unwrap(), &Auto, &fast()).unwrap();
        assert!(
            plan.arena_bytes() * 100 <= plan.lower_bound() * (100 + percent),
            "{}",
            plan.arena_bytes()
        );
    }
}

#[test]
fn the_order_of_rows_does_not_change_the_arena() {
    let buffers = instances::heap(3_000, 2);
    let arena = |buffers| {
        plan(&Problem::new(buffers).unwrap(), &Auto, &fast())
            .unwrap()
            .arena_bytes()
    };
    let shuffled: Vec<_> = (0..buffers.len())
        .map(|row| buffers[row * 7 % buffers.len()].clone())
        .collect();
    assert_eq!(arena(buffers), arena(shuffled));
}

#[test]
fn work_on_the_peaks_closes_the_gap_on_any_number_of_threads() {
    let problem = Problem::new(instances::heap(6_000, 3)).unwrap();
    let heuristic = plan(&problem, &Auto, &fast()).unwrap().arena_bytes();
    let halfway = Options::default().with_capacity(heuristic.midpoint(problem.lower_bound()));
    let plans = [1, 2, 5]
        .map(|threads| plan(&problem, &Auto, &halfway.clone().with_threads(threads)).unwrap());
    assert!(plans[0].arena_bytes() < heuristic);
    assert!(plans.iter().all(|plan| *plan == plans[0]));
}

#[test]
fn extreme_steps_and_sizes_cost_nothing_extra() {
    let size = MAX_TOTAL_BYTES / 4;
    let problem = crate::problem(&[
        (i64::MIN, i64::MAX, size),
        (i64::MIN, 0, size),
        (0, i64::MAX, size),
    ]);
    assert_eq!(planned(&problem, &Auto).arena_bytes(), 2 * size);
    for planner in planners() {
        assert!(planned(&problem, *planner).arena_bytes() <= 3 * size);
    }
}
