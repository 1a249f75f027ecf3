//! Trades time for memory by running steps again.

mod debts;
mod prune;
mod sweep;

pub(super) use prune::prune;
pub(super) use sweep::{Policy, Request, Timeline};
