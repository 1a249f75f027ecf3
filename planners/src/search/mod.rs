//! Exact search: complete, anytime, and the same on any number of threads.
//!
//! Two engines decide whether items fit a capacity: `valleys` for solid lifetimes and `general` for
//! gaps and streams. `lanes` runs several of either side by side, `ladder` picks their capacities,
//! and `assign` chooses among memories. `docs/search.md` explains the method.

mod assign;
mod budget;
mod engine;
mod general;
mod ladder;
mod lanes;
mod numbers;
mod restarts;
mod rungs;
mod task;
#[cfg(test)]
mod tests;
mod valleys;

pub(crate) use assign::{Assigned, Assignment, Capacities, Choice, assign};
pub(crate) use budget::{Budget, WORK_PER_SECOND};
pub(crate) use ladder::{fit, minimize};
pub(crate) use numbers::{Random, gcd, luby};
pub(crate) use task::{Best, Fit, Item, Piece, Task};
