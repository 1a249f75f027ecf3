//! The interface that every planner implements.

use crate::{Options, Plan, PlanError, Problem, VerifiedPlan, explain, verify};

/// An algorithm that places buffers. Call it through [`plan`], which checks its result.
pub trait Planner: Send + Sync {
    /// A short name for tables and messages.
    fn name(&self) -> &str;

    /// Places every buffer of `problem`.
    ///
    /// # Errors
    /// [`PlanError::Unsupported`] for a constraint that this planner cannot honour, and
    /// [`PlanError::DoesNotFit`] if it finds no plan within the capacity.
    fn plan(&self, problem: &Problem, options: &Options) -> Result<Plan, PlanError>;
}

impl core::fmt::Debug for dyn Planner + '_ {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.name())
    }
}

/// Runs `planner`, verifies its plan and holds it to `options.capacity`.
///
/// # Errors
/// Whatever the planner reports, [`PlanError::Invalid`] if its plan breaks a rule, and
/// [`PlanError::DoesNotFit`] if its plan is too large.
pub fn plan(
    problem: &Problem,
    planner: &dyn Planner,
    options: &Options,
) -> Result<VerifiedPlan, PlanError> {
    let verified = verify(problem, planner.plan(problem, options)?)?;
    match options.capacity {
        Some(capacity) if verified.arena_bytes() > capacity => {
            Err(explain::too_large(problem, verified.plan(), capacity).into())
        }
        _ => Ok(verified),
    }
}
