//! Placing buffers in one pass.

pub(crate) mod layout;
pub(crate) mod occupancy;
pub(crate) mod parts;
pub(crate) mod portfolio;
pub(crate) mod priority;
pub(crate) mod reweigh;
pub(crate) mod skyline;
pub(crate) mod waiting;
