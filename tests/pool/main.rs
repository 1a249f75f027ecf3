//! The pool, the builder and swap, as a host sees them. A test whose name starts with a letter and
//! a number checks the rule of that number in `../shared/contract.md`.

mod allocation;
mod builder;
mod common;
mod devices;
mod graphs;
mod heap;
mod initializers;
mod lending;
mod model;
mod planning;
mod requests;
mod resizing;
#[cfg(feature = "swap")]
mod swap;
mod typed_views;
