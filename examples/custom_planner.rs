//! A planner of your own, verified and measured beside the built-in ones.
//!
//! Run it with `cargo run --example custom_planner`.

use tenpool_planners::{
    Buffer, Constraint, Options, Plan, PlanError, Planner, Problem, plan, planners,
};

/// From the longest life down, each buffer goes on top of those it meets.
struct LongestFirst;

impl Planner for LongestFirst {
    fn name(&self) -> &str {
        "longest-first"
    }

    fn plan(&self, problem: &Problem, _: &Options) -> Result<Plan, PlanError> {
        let beyond = [
            Constraint::FixedOffsets,
            Constraint::Memories,
            Constraint::Streams,
        ];
        if let Some(constraint) = beyond
            .into_iter()
            .find(|&constraint| problem.has(constraint))
        {
            return Err(PlanError::Unsupported {
                planner: self.name().into(),
                constraint,
            });
        }
        let buffers = problem.buffers();
        let mut order: Vec<usize> = (0..buffers.len()).collect();
        order.sort_by_key(|&index| {
            std::cmp::Reverse(buffers[index].upper().abs_diff(buffers[index].lower()))
        });
        let mut offsets = vec![0; buffers.len()];
        for (done, &index) in order.iter().enumerate() {
            let buffer = &buffers[index];
            let meets =
                |other: &Buffer| other.lower() < buffer.upper() && buffer.lower() < other.upper();
            let below = order[..done]
                .iter()
                .filter(|&&other| meets(&buffers[other]));
            let floor = below
                .map(|&other| offsets[other] + buffers[other].size())
                .fold(0, u64::max);
            offsets[index] = floor.next_multiple_of(buffer.alignment());
        }
        Ok(Plan::new(offsets))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let buffer = |step: i64| {
        let (life, kibibytes) = (1 + step * 7 % 9, 1 + step as u64 * 5 % 13);
        Buffer::new(step, step + life, 1024 * kibibytes).with_alignment(64)
    };
    let problem = Problem::new((0..40).map(buffer))?;
    println!("{:<14} {:>7}", "lower bound", problem.lower_bound());
    for planner in [&LongestFirst as &dyn Planner].iter().chain(planners()) {
        // `plan` verifies the result, so a faulty planner gives an error and never an overlap.
        let verified = plan(&problem, *planner, &Options::default())?;
        let verdict = if verified.is_optimal() {
            "  optimal"
        } else {
            ""
        };
        println!(
            "{:<14} {:>7}{verdict}",
            planner.name(),
            verified.arena_bytes()
        );
    }
    Ok(())
}
