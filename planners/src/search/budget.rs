//! Limits on a search.

/// Work that takes roughly a second on one core of a current server.
pub(crate) const WORK_PER_SECOND: u64 = 700_000_000;

pub(crate) struct Budget<'a> {
    /// What is left, summed over all threads.
    pub work: u64,
    pub threads: usize,
    /// Asked every few milliseconds; true ends the search.
    pub stop: &'a (dyn Fn() -> bool + Sync),
}

impl Budget<'_> {
    pub(super) fn spend(&mut self, work: u64) {
        self.work = self.work.saturating_sub(work);
    }

    /// Spends `work` only if that much is left.
    pub(super) fn afford(&mut self, work: u64) -> bool {
        let affordable = work <= self.work && !(self.stop)();
        if affordable {
            self.work -= work;
        }
        affordable
    }

    pub(super) fn is_spent(&self) -> bool {
        self.work == 0 || (self.stop)()
    }
}
