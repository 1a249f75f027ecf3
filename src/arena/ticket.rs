//! The result of transfers that are still under way.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::{fmt, io, mem};

/// Why a transfer did not happen. The tensor's value is still where it was.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransferError {
    /// It was cancelled, or its pool was deallocated, before it started.
    #[error("the transfer was cancelled")]
    Cancelled,
    /// The store failed.
    #[error(transparent)]
    Io(Arc<io::Error>),
}

type Outcome = Result<(), TransferError>;

struct Progress {
    pending: usize,
    outcome: Outcome,
    callbacks: Vec<Box<dyn FnOnce(Outcome) + Send>>,
    /// Set once the callbacks have run, so that waiters see their effects.
    announced: bool,
}

/// Stands for the transfers of one asynchronous call. Clones stand for the same ones, and any
/// thread may hold them, even after the pool is gone.
#[derive(Clone)]
pub struct Ticket {
    id: u64,
    shared: Arc<(Mutex<Progress>, Condvar)>,
}

impl Ticket {
    /// A ticket with one part pending: the submission itself.
    pub(crate) fn open() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let progress = Progress {
            pending: 1,
            outcome: Ok(()),
            callbacks: Vec::new(),
            announced: false,
        };
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            shared: Arc::new((Mutex::new(progress), Condvar::new())),
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add_part(&self) {
        self.progress().pending += 1;
    }

    pub(crate) fn finish_part(&self, outcome: Outcome) {
        let mut progress = self.progress();
        if outcome.is_err() && !matches!(progress.outcome, Err(TransferError::Io(_))) {
            progress.outcome = outcome;
        }
        progress.pending -= 1;
        if progress.pending > 0 {
            return;
        }
        let (callbacks, outcome) = (mem::take(&mut progress.callbacks), progress.outcome.clone());
        drop(progress);
        for callback in callbacks {
            // The panic hook has reported it; unwinding further would strand every waiter.
            let _ = catch_unwind(AssertUnwindSafe(|| callback(outcome.clone())));
        }
        self.progress().announced = true;
        self.shared.1.notify_all();
    }

    /// A number that no other ticket in this process has.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The result, if every transfer has ended.
    pub fn poll(&self) -> Option<Result<(), TransferError>> {
        let progress = self.progress();
        progress.announced.then(|| progress.outcome.clone())
    }

    /// Blocks until every transfer has ended.
    ///
    /// # Errors
    /// The first failure of the store, or else a cancellation.
    pub fn wait(&self) -> Result<(), TransferError> {
        let waited = self.shared.1.wait_while(self.progress(), |p| !p.announced);
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .outcome
            .clone()
    }

    /// Calls `callback` exactly once with the result: now if it is known, and otherwise on the
    /// thread that ends the last transfer. It must not wait for the pool or its tickets.
    pub fn on_complete(&self, callback: impl FnOnce(Result<(), TransferError>) + Send + 'static) {
        let mut progress = self.progress();
        if progress.pending > 0 {
            progress.callbacks.push(Box::new(callback));
        } else {
            let outcome = progress.outcome.clone();
            drop(progress);
            callback(outcome);
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&self.id).finish()
    }
}
