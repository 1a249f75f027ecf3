//! The execution contract, subgraphs and budgets, through the public API.
#![cfg(feature = "exec")]

mod bindings;
mod budgets;
mod losses;
mod memory;
mod random;
mod refusals;
mod runs;
mod subgraphs;
mod support;
mod training;
