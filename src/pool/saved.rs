//! Plans that outlive their pool.

use serde::{Deserialize, Serialize};

use super::error::ensure;
use super::{ErrorKind, Order, Pool, Result};
use crate::planners::{Plan, verify};

const VERSION: u32 = 1;

/// A pool's offsets, for any serde format. It fits a pool with the same requests, made in the
/// same sequence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedPlan {
    version: u32,
    start: Order,
    end: Order,
    /// By memory, then by buffer of [`Pool::problem`].
    offsets: Vec<Vec<u64>>,
}

impl Pool<'_> {
    /// The current plan.
    ///
    /// # Errors
    /// If there is none.
    pub fn save_plan(&self) -> Result<SavedPlan> {
        let plan = self.current_plan()?;
        let memories = (0..=u8::MAX).take(plan.arenas.len());
        Ok(SavedPlan {
            version: VERSION,
            start: plan.window.first,
            end: plan.window.last,
            offsets: memories
                .map(|memory| {
                    self.stays_in(plan, memory)
                        .map(|stay| stay.offset)
                        .collect()
                })
                .collect(),
        })
    }

    /// Finalizes with a saved plan instead of a planner. The offsets are verified against the
    /// present requests.
    ///
    /// # Errors
    /// As [`finalize`](Self::finalize), or a version of the format that this one cannot read.
    pub fn load_plan(&mut self, saved: &SavedPlan) -> Result<()> {
        ensure(
            saved.version == VERSION,
            ErrorKind::Invalid("the saved plan is not of version 1"),
        )?;
        self.solve(saved.start..=saved.end, |memory, problem| {
            let offsets = saved.offsets.get(usize::from(memory));
            Ok(verify(
                problem,
                Plan::new(offsets.cloned().unwrap_or_default()),
            )?)
        })
    }
}
