//! The one way that kernels run in parallel: a crew takes items from both ends of an iterator.

mod team;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub(crate) use self::team::Team;
use super::vector::{Isa, MAX_LANES};

/// The most threads that one kernel uses.
const MAX_WORKERS: usize = 64;
/// Multiply-adds that take about as long as handing work to another thread.
const WORTH_A_THREAD: usize = 1 << 16;
/// The same in floats copied.
const GRAIN: usize = 1 << 13;

/// What a kernel runs on. The same value must size its scratch and run it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub isa: Isa,
    pub threads: usize,
}

type Job<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

impl Target {
    /// This processor's fastest instructions.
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

    /// How long to make the pieces of `len` elements, each as much work as copying `cost` floats:
    /// a multiple of `unit`.
    pub(crate) fn piece(self, len: usize, unit: usize, cost: usize) -> usize {
        // A few pieces per thread even out the load; more would only add overhead.
        let most = if self.threads == 1 {
            1
        } else {
            4 * self.threads
        };
        let pieces = (len.saturating_mul(cost) / GRAIN).clamp(1, most);
        len.div_ceil(pieces).max(1).next_multiple_of(unit)
    }

    /// Calls `work` on each item.
    pub(crate) fn each<I>(self, items: I, work: impl Fn(I::Item) + Sync)
    where
        I: DoubleEndedIterator + ExactSizeIterator + Send,
    {
        Crew::new(self, items.len(), 0).run(items, &mut [], |item, _| work(item));
    }

    /// Calls `job` on [pieces](Self::piece) of `output`, with the index of each one's first element.
    pub(crate) fn spread<T: Send>(
        self,
        output: &mut [T],
        unit: usize,
        cost: usize,
        job: Job<'_, T>,
    ) {
        let piece = self.piece(output.len(), unit, cost);
        self.each(output.chunks_mut(piece).enumerate(), |(index, elements)| {
            job(index * piece, elements)
        });
    }

    /// Calls `job` with the number and the elements of each row of `output`.
    pub(crate) fn each_row<T: Send>(
        self,
        output: &mut [T],
        length: usize,
        cost: usize,
        job: Job<'_, T>,
    ) {
        self.spread(output, length, cost, &|first, rows| {
            for (index, row) in (first / length..).zip(rows.chunks_mut(length)) {
                job(index, row);
            }
        });
    }
}

/// Threads with private scratch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crew {
    workers: usize,
    /// Floats of scratch for each worker, in whole cache lines.
    share: usize,
}

impl Crew {
    pub(crate) fn new(target: Target, items: usize, scratch_each: usize) -> Self {
        Self {
            workers: target.threads.min(items).max(1),
            share: whole_lines(scratch_each),
        }
    }

    /// Floats of scratch for the whole crew.
    pub(crate) fn scratch_len(self) -> usize {
        self.workers * self.share
    }

    /// Calls `work` on each item, with a worker's scratch. Workers start from opposite ends, so
    /// that each tends to find its items in its cache from the kernel before.
    pub(crate) fn run<I: DoubleEndedIterator + Send>(
        self,
        items: I,
        scratch: &mut [f32],
        work: impl Fn(I::Item, &mut [f32]) + Sync,
    ) {
        let scratch = &mut scratch[..self.scratch_len()];
        if self.workers == 1 {
            return items.for_each(|item| work(item, scratch));
        }
        let queue = Mutex::new((items, scratch));
        let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        team::fork(self.workers, &|seat| {
            let scratch = lock().1.split_off_mut(..self.share).unwrap_or_default();
            let next = || {
                if seat % 2 == 0 {
                    lock().0.next()
                } else {
                    lock().0.next_back()
                }
            };
            std::iter::from_fn(next).for_each(|item| work(item, scratch));
        });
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
