//! The execution contract, subgraphs and budgets, through the public API.
#![cfg(feature = "exec")]

mod bindings;
mod budgets;
mod decoder;
mod losses;
mod memory;
mod random;
mod ranges;
mod refusals;
mod runs;
mod streaming;
mod subgraphs;
mod support;
mod training;
