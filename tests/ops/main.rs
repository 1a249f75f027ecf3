//! Operators through the public API: gradients against finite differences, and edge cases.
#![cfg(feature = "exec")]

mod behaviour;
mod case;
mod fusion;
mod gradients;
