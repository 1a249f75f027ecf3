//! What the drivers need from a complete search.

use alloc::{boxed::Box, vec::Vec};

pub(super) enum Verdict {
    /// An offset for each of the component's items.
    Found(Vec<u64>),
    Impossible,
    Paused,
}

/// One resumable search.
pub(super) trait Engine: Send {
    /// Looks for a plan within `capacity` for about `work`. With the same capacity as a call that
    /// paused, it carries on from there.
    fn run(&mut self, capacity: u64, work: u64) -> Verdict;

    /// The work done since this was last called.
    fn take_work(&mut self) -> u64;

    /// Offers a plan, too tall but otherwise valid, for later runs to stay close to.
    fn guide(&mut self, _offsets: &[u64]) {}
}

/// Items that can be placed without regard to any others.
pub(super) trait Component: Sync {
    /// Their positions in the task.
    fn items(&self) -> &[usize];

    /// The search for one lane; lanes differ in their choices.
    fn engine(&self, lane: usize) -> Box<dyn Engine + '_>;
}
