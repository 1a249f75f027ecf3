//! Helper threads that join a kernel within a fraction of a microsecond.
//!
//! A generated token is hundreds of kernels of some ten microseconds each, so helpers spin between
//! kernels, and sleep only when the model is idle. A kernel never waits for one to arrive.

use std::cell::RefCell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, JoinHandle};

/// Looks for work before a thread starts to give way to others, and before a helper sleeps.
const SPINS: u32 = 1 << 10;
const YIELDS: u32 = 1 << 9;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// What a team's threads share.
#[derive(Debug, Default)]
struct Board {
    /// Set while a caller owns the fields below.
    taken: AtomicBool,
    /// Points to a [`Job`] on the caller's stack.
    job: AtomicPtr<()>,
    /// The helpers that may still join the job.
    seats: AtomicUsize,
    /// The helpers that have joined it and finished.
    finished: AtomicUsize,
    panicked: AtomicBool,
    sleepers: AtomicUsize,
    closed: AtomicBool,
}

/// The threads that help whichever thread runs a model. While one caller has them, others work
/// alone.
#[derive(Debug)]
pub(crate) struct Team {
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Team>>> = const { RefCell::new(None) };
}

impl Team {
    /// `threads` counts the caller's.
    pub(crate) fn new(threads: usize) -> io::Result<Arc<Self>> {
        let mut team = Self {
            board: Arc::default(),
            helpers: Vec::new(),
        };
        for _ in 1..threads.min(super::MAX_WORKERS) {
            let board = team.board.clone();
            team.helpers
                .push(thread::Builder::new().spawn(move || board.serve())?);
        }
        Ok(Arc::new(team))
    }

    /// Has the kernels that `work` calls on this thread share their work with the team.
    pub(crate) fn install<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Arc<Team>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    fn share(&self, seats: usize, job: Job<'_>) {
        let board = &*self.board;
        board.job.store((&raw const job).cast_mut().cast(), Relaxed);
        board.seats.store(seats, SeqCst);
        if board.sleepers.load(SeqCst) > 0 {
            self.helpers
                .iter()
                .for_each(|helper| helper.thread().unpark());
        }
        // Helpers borrow `job`, so not even a panic may leave before they have finished.
        let outcome = catch_unwind(AssertUnwindSafe(|| job(0)));
        let joined = seats - board.seats.swap(0, Relaxed);
        let mut looks = 0;
        while board.finished.load(Acquire) < joined {
            pause(&mut looks);
        }
        board.finished.store(0, Relaxed);
        let panicked = board.panicked.swap(false, Relaxed);
        board.taken.store(false, Release);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        assert!(!panicked, "a kernel panicked on a helper thread");
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.board.closed.store(true, SeqCst);
        for helper in self.helpers.drain(..) {
            helper.thread().unpark();
            // A helper catches its jobs' panics, so it has none to report.
            let _ = helper.join();
        }
    }
}

impl Board {
    fn serve(&self) {
        let mut looks = 0;
        while !self.closed.load(Relaxed) {
            if let Ok(seat) = self
                .seats
                .fetch_update(Acquire, Relaxed, |seats| seats.checked_sub(1))
            {
                // SAFETY: taking a seat acquires the pointer that was stored before the seats were.
                // `share` counts the seats taken, and keeps the job alive until as many have
                // finished.
                let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
                if catch_unwind(AssertUnwindSafe(|| job(seat))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
                self.finished.fetch_add(1, Release);
                looks = 0;
            } else if looks < SPINS + YIELDS {
                pause(&mut looks);
            } else {
                // Either `share` sees the sleeper, or the sleeper sees the seats.
                self.sleepers.fetch_add(1, SeqCst);
                if self.seats.load(SeqCst) == 0 {
                    thread::park();
                }
                self.sleepers.fetch_sub(1, SeqCst);
                looks = 0;
            }
        }
    }
}

fn pause(looks: &mut u32) {
    *looks = looks.saturating_add(1);
    if *looks < SPINS {
        std::hint::spin_loop()
    } else {
        thread::yield_now()
    }
}

/// Calls `job` with 0 on this thread, and with distinct numbers below `workers` on those helpers
/// that come before it returns. So the first call must be able to do all the work.
pub(super) fn fork(workers: usize, job: Job<'_>) {
    CURRENT.with_borrow(|team| match team {
        Some(team) if !team.board.taken.swap(true, Acquire) => {
            team.share((workers - 1).min(team.helpers.len()), job)
        }
        _ => job(0),
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_sleeping_helper_joins_and_its_panic_reaches_the_caller() {
        let (team, both) = (Team::new(2).unwrap(), Barrier::new(2));
        while team.board.sleepers.load(SeqCst) == 0 {
            thread::yield_now();
        }
        let run = |failing| {
            let job = |seat| {
                both.wait();
                assert_ne!(seat, failing);
            };
            catch_unwind(AssertUnwindSafe(|| team.install(|| fork(2, &job)))).is_ok()
        };
        assert_eq!([1, 0, 2].map(run), [false, false, true]);
    }
}
