//! `tenpool_plan`, and the two ways to get one.

use crate::boundary::{Out, array, produce, required};
use crate::options::Settings;
use crate::problem::Draft;
use crate::status::{Result, Status, unknown};
use tenpool::planners::{self, Plan, VerifiedPlan};

pub const ARENA_BYTES: i32 = 1;
pub const LOWER_BOUND: i32 = 2;
pub const OPTIMAL: i32 = 3;
pub const ARENA_ALIGNMENT: i32 = 4;

#[unsafe(no_mangle)]
extern "C" fn tenpool_solve(
    problem: Option<&Draft>,
    settings: Option<&Settings>,
    plan: Out<Box<VerifiedPlan>>,
) -> Status {
    produce(plan, || {
        let problem = required(problem, "problem")?.build()?;
        let Settings { planner, options } = settings.cloned().unwrap_or_default();
        Ok(Box::new(planners::plan(&problem, planner, &options)?))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_verify(
    problem: Option<&Draft>,
    offsets: *const u64,
    memories: *const usize,
    count: usize,
    plan: Out<Box<VerifiedPlan>>,
) -> Status {
    produce(plan, || {
        let problem = required(problem, "problem")?.build()?;
        // SAFETY: the caller passes an array of that length.
        let mut plan = Plan::new(unsafe { array(offsets, count, "offsets") }?.to_vec());
        if !memories.is_null() {
            // SAFETY: likewise.
            plan = plan.with_memories(unsafe { array(memories, count, "memories") }?.to_vec());
        }
        Ok(Box::new(planners::verify(&problem, plan)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_free(_: Option<Box<VerifiedPlan>>) {}

#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_get(plan: Option<&VerifiedPlan>, key: i32, value: Out<u64>) -> Status {
    produce(value, || {
        let plan = required(plan, "plan")?;
        match key {
            ARENA_BYTES => Ok(plan.arena_bytes()),
            LOWER_BOUND => Ok(plan.lower_bound()),
            OPTIMAL => Ok(plan.is_optimal().into()),
            _ => Err(unknown("plan key", key)),
        }
    })
}

fn entry(list: &[u64], index: usize, what: &str) -> Result<u64> {
    list.get(index).copied().ok_or_else(|| unknown(what, index))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_offset(
    plan: Option<&VerifiedPlan>,
    buffer: usize,
    offset: Out<u64>,
) -> Status {
    produce(offset, || {
        entry(required(plan, "plan")?.offsets(), buffer, "buffer")
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_memory(
    plan: Option<&VerifiedPlan>,
    buffer: usize,
    memory: Out<usize>,
) -> Status {
    produce(memory, || {
        let plan = required(plan, "plan")?;
        entry(plan.offsets(), buffer, "buffer").map(|_| plan.memory(buffer))
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_memory_bytes(
    plan: Option<&VerifiedPlan>,
    memory: usize,
    bytes: Out<u64>,
) -> Status {
    produce(bytes, || {
        entry(required(plan, "plan")?.memory_bytes(), memory, "memory")
    })
}
