//! Static memory planners: given buffers with sizes and lifetimes, choose offsets so that the
//! arena is as small as it can be.
//!
//! ```
//! use tenpool_planners::{Auto, Buffer, Options, Problem, plan};
//!
//! let problem = Problem::new([
//!     Buffer::new(0, 2, 64), // live at steps 0 and 1
//!     Buffer::new(1, 3, 32),
//!     Buffer::new(2, 4, 64),
//! ])?;
//! let plan = plan(&problem, &Auto, &Options::default())?;
//! assert_eq!(plan.arena_bytes(), 96);
//! assert!(plan.is_optimal());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate needs only `alloc`. The `std` feature adds threads and time limits, and `serde` makes
//! problems and plans serialisable.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod auto;
mod bound;
mod buffer;
mod conflicts;
mod control;
mod error;
mod explain;
mod heuristics;
mod index;
mod named;
mod options;
mod plan;
mod planner;
mod problem;
mod repair;
mod search;
mod space;
mod stacking;
mod streams;
mod validate;
mod verify;

pub use auto::Auto;
pub use buffer::{Buffer, Gap};
pub use error::{Constraint, DoesNotFit, PlanError};
pub use named::{Bump, FirstFit, LargestFirst, NntrainerV1, NntrainerV2, NntrainerV3, Skyline};
pub use options::{Effort, Options, Progress, ProgressFn};
pub use plan::Plan;
pub use planner::{Planner, plan};
pub use problem::{
    MAX_BUFFERS, MAX_STEPS, MAX_TOTAL_BYTES, Memory, Problem, ProblemBuilder, StepGraph,
};
pub use stacking::{Stacking, StackingError};
pub use validate::{BufferFault, ProblemError};
pub use verify::{VerifiedPlan, Violation, verify, violations};

/// Every built-in planner, [`Auto`] first.
pub fn planners() -> &'static [&'static dyn Planner] {
    &[
        &Auto,
        &Skyline,
        &LargestFirst,
        &FirstFit,
        &NntrainerV1,
        &NntrainerV2,
        &NntrainerV3,
        &Bump,
    ]
}

/// The built-in planner with this [name](Planner::name), in any letter case.
pub fn by_name(name: &str) -> Option<&'static dyn Planner> {
    planners()
        .iter()
        .copied()
        .find(|planner| planner.name().eq_ignore_ascii_case(name))
}
