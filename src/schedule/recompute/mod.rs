//! Trades time for memory by running steps again.

mod debts;
mod prune;
mod sweep;
mod timeline;

pub(super) use prune::prune;
pub(super) use sweep::{Policy, Request};
pub(super) use timeline::Timeline;
