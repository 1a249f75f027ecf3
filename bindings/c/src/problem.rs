//! `tenpool_problem`.

use crate::boundary::{Out, array, limit, produce, required};
use crate::status::{Result, Status, guard, unknown};
use tenpool::planners::{Buffer, Gap, Memory, Problem, StepGraph};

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

#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_new(problem: Out<Box<Draft>>) -> Status {
    produce(problem, || Ok(Box::default()))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_free(_: Option<Box<Draft>>) {}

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

#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_set_buffer(
    problem: Option<&mut Draft>,
    buffer: usize,
    key: i32,
    value: u64,
) -> Status {
    guard(|| {
        let change: fn(Buffer, u64) -> Buffer = match key {
            1 => Buffer::with_alignment,
            2 => Buffer::with_offset,
            3 => Buffer::with_hint,
            4 => |buffer, memory| buffer.with_memory(usize::try_from(memory).unwrap_or(usize::MAX)),
            5 => Buffer::with_benefit,
            _ => return Err(unknown("buffer key", key)),
        };
        required(problem, "problem")?.edit(buffer, |buffer| change(buffer, value))
    })
}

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

#[unsafe(no_mangle)]
extern "C" fn tenpool_problem_add_memory(problem: Option<&mut Draft>, capacity: u64) -> Status {
    guard(|| {
        let memory = limit(capacity).map_or(Memory::UNLIMITED, Memory::new);
        required(problem, "problem")?.memories.push(memory);
        Ok(())
    })
}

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
        let (from, to) = unsafe {
            (
                array(from, edge_count, "from")?,
                array(to, edge_count, "to")?,
            )
        };
        let edges = from.iter().copied().zip(to.iter().copied());
        required(problem, "problem")?.steps = Some(StepGraph::new(step_count, edges));
        Ok(())
    })
}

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
