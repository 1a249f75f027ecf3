//! `tenpool_plan`, and the two ways to get one.

use crate::boundary::{array, produce, required};
use crate::options::Settings;
use crate::problem::Draft;
use crate::status::{Result, Status, unknown};
use std::mem::MaybeUninit;
use tenpool::planners::{self, VerifiedPlan};

/// A figure: the bytes of all memories together.
pub const TENPOOL_ARENA_BYTES: i32 = 1;
/// A figure: the most bytes live at one step.
pub const TENPOOL_LOWER_BOUND: i32 = 2;
/// A figure: 1 if no better plan exists, 0 if that is unknown.
pub const TENPOOL_OPTIMAL: i32 = 3;
/// A figure of a pool: what an arena's start needs.
pub const TENPOOL_ARENA_ALIGNMENT: i32 = 4;
/// A figure of a pool: the bytes that tensors reach at their present sizes, with long-term ones at
/// their maxima.
pub const TENPOOL_PRESENT_BYTES: i32 = 5;

/// A verified plan. It does not depend on its problem staying alive or unchanged.
pub struct Plan(VerifiedPlan);

fn verified(plan: Option<&Plan>) -> Result<&VerifiedPlan> {
    Ok(&required(plan, "plan")?.0)
}

/// Plans, and verifies the result.
#[unsafe(no_mangle)]
extern "C" fn tenpool_solve(
    problem: Option<&Draft>,
    options: Option<&Settings>,
    plan: Option<&mut MaybeUninit<Box<Plan>>>,
) -> Status {
    produce(plan, || {
        let problem = required(problem, "problem")?.build()?;
        let Settings { planner, options } = options.cloned().unwrap_or_default();
        Ok(Box::new(Plan(planners::plan(&problem, planner, &options)?)))
    })
}

/// Checks a plan made elsewhere. `memories` is NULL if every buffer is in the first.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_verify(
    problem: Option<&Draft>,
    offsets: *const u64,
    memories: *const usize,
    count: usize,
    plan: Option<&mut MaybeUninit<Box<Plan>>>,
) -> Status {
    produce(plan, || {
        let problem = required(problem, "problem")?.build()?;
        // SAFETY: the caller passes an array of that length.
        let mut plan = planners::Plan::new(unsafe { array(offsets, count, "offsets") }?.to_vec());
        if !memories.is_null() {
            // SAFETY: likewise.
            plan = plan.with_memories(unsafe { array(memories, count, "memories") }?.to_vec());
        }
        Ok(Box::new(Plan(planners::verify(&problem, plan)?)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_free(_plan: Option<Box<Plan>>) {}

/// `key` is TENPOOL_ARENA_BYTES, TENPOOL_LOWER_BOUND or TENPOOL_OPTIMAL.
#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_get(
    plan: Option<&Plan>,
    key: i32,
    value: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(value, || {
        let plan = verified(plan)?;
        match key {
            TENPOOL_ARENA_BYTES => Ok(plan.arena_bytes()),
            TENPOOL_LOWER_BOUND => Ok(plan.lower_bound()),
            TENPOOL_OPTIMAL => Ok(plan.is_optimal().into()),
            _ => Err(unknown("plan key", key)),
        }
    })
}

fn entry(list: &[u64], index: usize, what: &str) -> Result<u64> {
    list.get(index).copied().ok_or_else(|| unknown(what, index))
}

/// A buffer's offset from the start of its memory.
#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_offset(
    plan: Option<&Plan>,
    buffer: usize,
    offset: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(offset, || {
        entry(verified(plan)?.offsets(), buffer, "buffer")
    })
}

/// The memory that a buffer is in.
#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_memory(
    plan: Option<&Plan>,
    buffer: usize,
    memory: Option<&mut MaybeUninit<usize>>,
) -> Status {
    produce(memory, || {
        let plan = verified(plan)?;
        entry(plan.offsets(), buffer, "buffer").map(|_| plan.memory(buffer))
    })
}

/// The bytes needed in one memory.
#[unsafe(no_mangle)]
extern "C" fn tenpool_plan_memory_bytes(
    plan: Option<&Plan>,
    memory: usize,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(bytes, || {
        entry(verified(plan)?.memory_bytes(), memory, "memory")
    })
}
