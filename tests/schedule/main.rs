//! The scheduler, against an interpreter, brute force and hand-made cases.
#![cfg(feature = "schedule")]

mod aliasing;
mod budgets;
mod errors;
mod inputs;
mod interpreter;
mod networks;
mod ordering;
mod program;
mod properties;
mod replay;
mod sketch;
