//! Reordering, aliasing, recomputation and swapping over an abstract graph of steps.

mod emit;
mod error;
mod graph;
mod layout;
mod lists;
mod model;
mod options;
mod output;

pub use error::{GraphError, ScheduleError};
pub use graph::{Graph, InPlace, Step, StepId, ValueId, ValueKind};
pub use options::Options;
pub use output::{Entry, Place, Refusal, RefusalReason, Schedule, Storage, StorageId, StorageKind};

impl Graph {
    /// Decides what runs when, and which values share memory.
    pub fn schedule(&self, options: &Options) -> Result<Schedule, ScheduleError> {
        options.check()?;
        let model = model::Model::new(self, options);
        let layout = layout::Layout::new(&model, (0..model.steps()).collect());
        let peak = layout.profile(&model).into_iter().max().unwrap_or(0);
        let schedule = emit::emit(
            &model,
            &layout,
            emit::Storages::new(&model, &layout),
            peak,
            0.0,
        );
        match options.budget {
            Some(budget) if peak > budget => Err(ScheduleError::OverBudget {
                budget,
                smallest: Box::new(schedule),
            }),
            _ => Ok(schedule),
        }
    }
}
