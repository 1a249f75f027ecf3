//! One call's clock, cancellation, progress reports and threads.

use crate::{Options, Problem, Progress};
use alloc::vec::Vec;
use core::{sync::atomic::Ordering, time::Duration};

/// About what verifying takes: for a buffer or a gap, and for each part of a problem in each pass
/// over its step graph.
const VERIFYING_NANOS: u64 = 400;
const GRAPH_PASS_NANOS: u64 = 10;

#[derive(Clone, Copy)]
pub(crate) struct Control<'a> {
    options: &'a Options,
    one_thread: bool,
    /// Counted from the start.
    limit: Option<Duration>,
    #[cfg(feature = "std")]
    started: std::time::Instant,
}

impl<'a> Control<'a> {
    /// Starts the clock.
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            one_thread: false,
            limit: options.time_limit.filter(|_| cfg!(feature = "std")),
            #[cfg(feature = "std")]
            started: std::time::Instant::now(),
        }
    }

    /// Ends early enough for a plan of `problem` to be verified within the time limit.
    pub fn leaving_time_to_verify(self, problem: &Problem) -> Self {
        let verifying = || {
            let pieces = problem
                .buffers()
                .iter()
                .map(|b| 1 + 2 * b.gaps().len() as u64);
            let graph = problem
                .steps()
                .zip(problem.streams())
                .map(|(steps, streams)| {
                    let count = steps.count() as usize;
                    let passes = streams
                        .clocks()
                        .map_or(count / 64, |clocks| 2 * clocks.chains());
                    passes as u64 * (count + steps.edges().len() + problem.buffers().len()) as u64
                });
            let nanos =
                VERIFYING_NANOS * pieces.sum::<u64>() + GRAPH_PASS_NANOS * graph.unwrap_or(0);
            Duration::from_nanos(nanos)
        };
        Self {
            limit: self.limit.map(|limit| limit.saturating_sub(verifying())),
            ..self
        }
    }

    /// For a stage that may take only one part in `parts` of the time that is left.
    pub fn for_one_part_in(self, parts: u32) -> Self {
        let now = self.elapsed();
        Self {
            limit: self
                .limit
                .map(|limit| now.saturating_add(limit.saturating_sub(now) / parts)),
            ..self
        }
    }

    fn elapsed(&self) -> Duration {
        #[cfg(feature = "std")]
        return self.started.elapsed();
        #[cfg(not(feature = "std"))]
        Duration::ZERO
    }

    /// Whether a time limit replaces the budget of counted work.
    pub fn is_timed(&self) -> bool {
        self.limit.is_some()
    }

    /// Whether the caller cancelled or the time is up.
    pub fn stopped(&self) -> bool {
        if self.limit.is_some_and(|limit| self.elapsed() >= limit) {
            return true;
        }
        self.options
            .cancel
            .as_ref()
            .is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    pub fn report(&self, arena_bytes: u64, lower_bound: u64) {
        if let Some(progress) = &self.options.progress {
            progress(Progress {
                arena_bytes,
                lower_bound,
            });
        }
    }

    /// For work that is already on a thread of its own.
    pub fn on_one_thread(self) -> Self {
        Self {
            one_thread: true,
            ..self
        }
    }

    /// At least one. Asking the system for its cores takes microseconds, so keep the answer.
    pub fn threads(&self) -> usize {
        match self.options.threads {
            _ if self.one_thread || cfg!(not(feature = "std")) => 1,
            #[cfg(feature = "std")]
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        }
    }
}

/// `job(0)` to `job(count - 1)`, in that order, computed on up to `threads` threads.
pub(crate) fn map<T: Send>(
    threads: usize,
    count: usize,
    job: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    if threads.min(count) > 1 {
        #[cfg(feature = "std")]
        return map_on_threads(threads.min(count), count, job);
    }
    (0..count).map(job).collect()
}

#[cfg(feature = "std")]
fn map_on_threads<T: Send>(
    threads: usize,
    count: usize,
    job: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let next = core::sync::atomic::AtomicUsize::new(0);
    let work = || -> Vec<(usize, T)> {
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < count);
        core::iter::from_fn(claim)
            .map(|index| (index, job(index)))
            .collect()
    };
    let mut results = std::thread::scope(|scope| {
        // If the system refuses a thread, the others take its share.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let workers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut results = work();
        for worker in workers {
            results.extend(
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    });
    results.sort_unstable_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}
