//! Sharing work and scratch between the threads of rayon's current pool.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::simd::{Isa, MAX_LANES};

/// Bounds the queues, which live on the stack.
const MAX_WORKERS: usize = 64;
/// Multiply-adds that take about as long as handing work to another thread.
const WORTH_A_THREAD: usize = 1 << 16;

/// What a kernel runs on. The same value must size its scratch and run it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub isa: Isa,
    pub threads: usize,
}

impl Machine {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            isa: Isa::fastest(),
            threads: threads.clamp(1, MAX_WORKERS),
        }
    }

    /// Drops the threads that a job of so many multiply-adds, given as factors, cannot occupy.
    pub(crate) fn for_work(self, factors: &[usize]) -> Self {
        let work = factors
            .iter()
            .fold(1, |work: usize, &factor| work.saturating_mul(factor));
        Self {
            threads: self.threads.min(work / WORTH_A_THREAD).max(1),
            ..self
        }
    }
}

/// Threads with private scratch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crew {
    workers: usize,
    /// Floats of scratch for each worker, in whole cache lines.
    share: usize,
}

/// The next task in a worker's range, on a cache line of its own.
#[repr(align(64))]
struct Queue(AtomicUsize);

impl Crew {
    pub(crate) fn new(machine: Machine, tasks: usize, scratch_each: usize) -> Self {
        Self {
            workers: machine.threads.min(tasks).max(1),
            share: whole_lines(scratch_each),
        }
    }

    /// Floats of scratch for the whole crew.
    pub(crate) fn scratch_len(self) -> usize {
        self.workers * self.share
    }

    /// Calls `work` once for each task number. Each worker starts on a range of its own, which
    /// tends to be in its cache from the operator before, and then helps the others.
    pub(crate) fn run(
        self,
        tasks: usize,
        scratch: &mut [f32],
        work: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) {
        let queues = [const { Queue(AtomicUsize::new(0)) }; MAX_WORKERS];
        self.fork(
            0..self.workers,
            &mut scratch[..self.scratch_len()],
            &|worker, scratch| {
                for owner in (worker..self.workers).chain(0..worker) {
                    let range = part(tasks, self.workers, owner);
                    let claim = || range.start + queues[owner].0.fetch_add(1, Ordering::Relaxed);
                    for task in std::iter::repeat_with(claim).take_while(|&task| task < range.end) {
                        work(task, scratch);
                    }
                }
            },
        );
    }

    fn fork(
        self,
        workers: Range<usize>,
        scratch: &mut [f32],
        work: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) {
        if workers.len() == 1 {
            return work(workers.start, scratch);
        }
        let middle = workers.start + workers.len() / 2;
        let (first, second) = scratch.split_at_mut(workers.len() / 2 * self.share);
        rayon::join(
            || self.fork(workers.start..middle, first, work),
            || self.fork(middle..workers.end, second, work),
        );
    }
}

/// Part `index` of `0..len` cut into `parts` nearly equal ranges.
pub(crate) fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// `range` in consecutive pieces of at most `step`.
pub(crate) fn steps(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(step)
        .map(move |start| start..end.min(start + step))
}

/// The step that covers `len` in the fewest nearly equal pieces of at most `limit`.
pub(crate) fn even_step(len: usize, limit: usize) -> usize {
    len.div_ceil(len.div_ceil(limit.max(1)).max(1)).max(1)
}

/// Rounds a number of floats up, so that what follows them in scratch is aligned.
pub(crate) fn whole_lines(floats: usize) -> usize {
    floats.next_multiple_of(MAX_LANES)
}
