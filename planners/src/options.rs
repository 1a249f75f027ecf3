//! How hard to try, and how to watch or stop a planner.

#[cfg(target_has_atomic = "ptr")]
use alloc::sync::Arc;
use core::{fmt, sync::atomic::AtomicBool, time::Duration};

/// How much work [`Auto`](crate::Auto) spends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Effort {
    /// Heuristics only, for planning at run time.
    Fast,
    /// Heuristics, then a search of a few seconds at most.
    #[default]
    Normal,
}

/// The best result so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The arena of the best plan.
    pub arena_bytes: u64,
    /// No arena is smaller than this.
    pub lower_bound: u64,
}

/// A processor without compare-and-swap has no `Arc`.
#[cfg(not(target_has_atomic = "ptr"))]
type Arc<T> = &'static T;

/// A function that hears of each better plan.
pub type ProgressFn = Arc<dyn Fn(Progress) + Send + Sync>;

/// Settings for one call of a planner.
///
/// ```
/// use tenpool_planners::{Effort, Options};
///
/// let options = Options::default().with_effort(Effort::Fast).with_threads(1);
/// assert_eq!(options.capacity, None);
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// How much work to spend.
    pub effort: Effort,
    /// The most threads to use; zero means one per core. The plan does not depend on it.
    /// Without the `std` feature there is always one.
    pub threads: usize,
    /// The most bytes the arena may have, over all memories. The search ends once a plan fits.
    pub capacity: Option<u64>,
    /// Replaces the search's budget of counted work, so the plan may differ from run to run.
    /// Without the `std` feature there is no clock, and the budget stays.
    pub time_limit: Option<Duration>,
    /// Once this is set, the planner returns the best plan it has, finishing a first one if need be.
    pub cancel: Option<Arc<AtomicBool>>,
    /// Called with each better plan.
    pub progress: Option<ProgressFn>,
}

impl Options {
    /// Sets [`effort`](Self::effort).
    #[must_use]
    pub fn with_effort(mut self, effort: Effort) -> Self {
        self.effort = effort;
        self
    }

    /// Sets [`threads`](Self::threads).
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Sets [`capacity`](Self::capacity).
    #[must_use]
    pub fn with_capacity(mut self, capacity: impl Into<Option<u64>>) -> Self {
        self.capacity = capacity.into();
        self
    }

    /// Sets [`time_limit`](Self::time_limit).
    #[must_use]
    pub fn with_time_limit(mut self, time_limit: impl Into<Option<Duration>>) -> Self {
        self.time_limit = time_limit.into();
        self
    }

    /// Sets [`cancel`](Self::cancel).
    #[must_use]
    pub fn with_cancel(mut self, cancel: Arc<AtomicBool>) -> Self {
        self.cancel = Some(cancel);
        self
    }

    /// Sets [`progress`](Self::progress).
    #[cfg(target_has_atomic = "ptr")]
    #[must_use]
    pub fn with_progress(mut self, progress: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(progress));
        self
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("effort", &self.effort)
            .field("threads", &self.threads)
            .field("capacity", &self.capacity)
            .field("time_limit", &self.time_limit)
            .field("cancel", &self.cancel)
            .finish_non_exhaustive()
    }
}
