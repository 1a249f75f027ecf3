//! What the drivers need from a search.

use alloc::{boxed::Box, vec::Vec};

pub(super) enum Verdict {
    /// An offset for each of the component's items.
    Found(Vec<u64>),
    Impossible,
    Paused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Most attempts are short, which is best for finding a plan. Some grow without limit.
    Restarting,
    /// Each attempt is twice as long as the last, so a proof wastes at most half its work.
    Proving,
    /// Attempts are short, and most build on the bottom of the best partial plan so far.
    Climbing,
}

/// One resumable search.
pub(super) trait Engine: Send {
    /// Looks for a plan within `capacity` for about `work`. With the same capacity as a call that
    /// paused, it carries on from there.
    fn run(&mut self, capacity: u64, work: u64) -> Verdict;

    /// The work done since this was last called.
    fn take_work(&mut self) -> u64;

    /// The attempts begun at the present capacity.
    fn attempts(&self) -> u64;
}

/// Items that can be placed without regard to any others.
pub(super) trait Component: Sync {
    /// Their positions in the task.
    fn items(&self) -> &[usize];

    /// About the least work in which an engine can place every item; `None` if that would take
    /// too much memory.
    fn descent_work(&self) -> Option<u64>;

    fn engine(&self, style: Style, seed: u64) -> Box<dyn Engine + '_>;
}
