//! `tenpool_problem`.

use crate::boundary::{array, limit, produce, required};
use crate::status::{Result, Status, guard, unknown};
use std::mem::MaybeUninit;
use tenpool::planners::{Buffer, Gap, Memory, Problem, StepGraph};

/// A buffer's key: its offset is a multiple of this; default 1.
pub const TENPOOL_BUFFER_ALIGNMENT: i32 = 1;
/// A buffer's key: its fixed offset.
pub const TENPOOL_BUFFER_OFFSET: i32 = 2;
/// A buffer's key: a suggested offset.
pub const TENPOOL_BUFFER_HINT: i32 = 3;
/// A buffer's key: the memory that it must be in.
pub const TENPOOL_BUFFER_MEMORY: i32 = 4;
/// A buffer's key: what a preferred memory is worth to it; default its size.
pub const TENPOOL_BUFFER_BENEFIT: i32 = 5;

/// Buffers to place. Buffers and memories are numbered from 0 in the order of adding. Their values
/// are validated when the problem is solved, verified or stacked.
#[derive(Default)]
pub struct Draft {
    buffers: Vec<Buffer>,
    memories: Vec<Memory>,
    steps: Option<StepGraph>,
}

impl Draft {
    pub fn build(&self) -> Result<Problem> {
        let mut builder =
            Problem::builder(self.buffers.iter().cloned()).memories(self.memories.iter().copied());
        if let Some(steps) = &self.steps {
            builder = builder.steps(steps.clone());
        }
        Ok(builder.build()?)
    }

    fn edit(&mut self, index: usize, change: impl FnOnce(Buffer) -> Buffer) -> Result<()> {
        let buffer = self.buffers.get_mut(index);
        let buffer = buffer.ok_or_else(|| unknown("buffer", index))?;
        *buffer = change(std::mem::replace(buffer, Buffer::new(0, 0, 0)));
        Ok(())
    }
}

/// # Safety
/// As [`array`], for both `from` and `to`.
pub unsafe fn step_graph(
    count: u32,
    from: *const u32,
    to: *const u32,
    edges: usize,
) -> Result<StepGraph> {
    // SAFETY: the caller's promises carry over.
    let (from, to) = unsafe { (array(from, edges, "from")?, array(to, edges, "to")?) };
    Ok(StepGraph::new(
        count,
        from.iter().copied().zip(to.iter().copied()),
    ))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_new(problem: Option<&mut MaybeUninit<Box<Draft>>>) -> Status {
    produce(problem, || Ok(Box::default()))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_free(_problem: Option<Box<Draft>>) {}

/// Adds `size` bytes that are live from step `lower` up to but not including `upper`.
#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_add_buffer(
    problem: Option<&mut Draft>,
    lower: i64,
    upper: i64,
    size: u64,
) -> Status {
    guard(|| {
        let buffer = Buffer::new(lower, upper, size);
        required(problem, "problem")?.buffers.push(buffer);
        Ok(())
    })
}

/// `key` is a TENPOOL_BUFFER_ constant.
#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_set_buffer(
    problem: Option<&mut Draft>,
    buffer: usize,
    key: i32,
    value: u64,
) -> Status {
    guard(|| {
        let change: fn(Buffer, u64) -> Buffer = match key {
            TENPOOL_BUFFER_ALIGNMENT => Buffer::with_alignment,
            TENPOOL_BUFFER_OFFSET => Buffer::with_offset,
            TENPOOL_BUFFER_HINT => Buffer::with_hint,
            TENPOOL_BUFFER_MEMORY => {
                |buffer, memory| buffer.with_memory(usize::try_from(memory).unwrap_or(usize::MAX))
            }
            TENPOOL_BUFFER_BENEFIT => Buffer::with_benefit,
            _ => return Err(unknown("buffer key", key)),
        };
        required(problem, "problem")?.edit(buffer, |buffer| change(buffer, value))
    })
}

/// Frees the buffer over the steps [lower, upper), except for its bytes [keep_from, keep_to).
/// Pass 0, 0 to keep none.
#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_add_gap(
    problem: Option<&mut Draft>,
    buffer: usize,
    lower: i64,
    upper: i64,
    keep_from: u64,
    keep_to: u64,
) -> Status {
    guard(|| {
        let mut gap = Gap::new(lower, upper);
        gap.window = (keep_from != keep_to).then_some(keep_from..keep_to);
        required(problem, "problem")?.edit(buffer, |buffer| buffer.with_gap(gap))
    })
}

/// Adds a memory, less preferred than those before. With none, there is one without a limit.
#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_add_memory(problem: Option<&mut Draft>, capacity: u64) -> Status {
    guard(|| {
        let memory = limit(capacity).map_or(Memory::UNLIMITED, Memory::new);
        required(problem, "problem")?.memories.push(memory);
        Ok(())
    })
}

/// Lets the steps [0, step_count) run concurrently, except that `from[i]` ends before `to[i]`
/// starts. Every edge leads to a higher step.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_problem_set_steps(
    problem: Option<&mut Draft>,
    step_count: u32,
    from: *const u32,
    to: *const u32,
    edge_count: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes two arrays of that length.
        let steps = unsafe { step_graph(step_count, from, to, edge_count) }?;
        required(problem, "problem")?.steps = Some(steps);
        Ok(())
    })
}

/// Adds a buffer that exactly these steps use.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_problem_add_buffer_used_by(
    problem: Option<&mut Draft>,
    steps: *const u32,
    step_count: usize,
    size: u64,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes an array of that length.
        let steps = unsafe { array(steps, step_count, "steps") }?;
        let buffer = Buffer::used_by(steps.iter().copied(), size);
        required(problem, "problem")?.buffers.push(buffer);
        Ok(())
    })
}
