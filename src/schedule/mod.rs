//! Reordering, aliasing, recomputation and swapping over an abstract graph of steps.
//!
//! Placement can only reach the peak of live bytes; this module lowers the peak itself. It knows
//! sizes and costs, not tensors, so a host can use it with its own kernels. Describe the work as a
//! [`Graph`], ask for a [`Schedule`], and place that with [`Schedule::to_problem`] or run it on
//! [`Schedule::to_pool`].
//!
//! ```
//! use tenpool::schedule::{Graph, Options, Step, ValueKind};
//!
//! let mut graph = Graph::new();
//! let input = graph.value(100, ValueKind::External)?;
//! let skip = graph.value(400, ValueKind::Temporary)?;
//! let narrow = graph.value(100, ValueKind::Temporary)?;
//! let mixed = graph.value(100, ValueKind::Temporary)?;
//! let output = graph.value(100, ValueKind::Output)?;
//! let widen = graph.step(Step::new(1.0).reads([input]).writes([skip]))?;
//! graph.step(Step::new(1.0).reads([skip]).writes([narrow]))?;
//! graph.step(Step::new(1.0).reads([narrow]).writes([mixed]).scratch(300))?;
//! graph.step(Step::new(1.0).reads([mixed, skip]).writes([output]).in_place(0, 0))?;
//!
//! let mut options = Options::default();
//! assert_eq!(graph.schedule(&options)?.peak_bytes, 900);
//!
//! options.budget = Some(500);
//! let schedule = graph.schedule(&options)?;
//! assert_eq!(schedule.recomputed().collect::<Vec<_>>(), [widen]);
//! graph.replay(&schedule)?;
//! assert_eq!(schedule.to_problem()?.0.lower_bound(), 500);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod concat;
mod draft;
mod emit;
mod error;
mod fit;
mod graph;
mod layout;
mod levels;
mod lists;
mod model;
mod options;
mod order;
mod output;
mod problem;
mod recompute;
mod replay;
mod swap;
mod to_pool;

pub use error::{GraphError, ScheduleError};
pub use graph::{Graph, InPlace, Step, StepId, ValueId, ValueKind};
pub use options::Options;
pub use output::{Entry, Place, Refusal, RefusalReason, Schedule, Storage, StorageId, StorageKind};
pub use replay::{Fault, ReplayError};
pub use to_pool::Tensors;

impl Graph {
    /// Decides what runs when, and which values share memory. The same graph and options always
    /// give the same schedule.
    ///
    /// # Errors
    /// [`ScheduleError::OverBudget`] with the smallest schedule found, if none meets the budget;
    /// otherwise an option out of range, or an output that no step writes.
    pub fn schedule(&self, options: &Options) -> Result<Schedule, ScheduleError> {
        options.check()?;
        if let Some(value) = self.unwritten_output() {
            return Err(ScheduleError::UnwrittenOutput { value });
        }
        let model = model::Model::new(self, options);
        let orders = order::choose(&model, options.attempts);
        let Some(budget) = options.budget else {
            let fitter = fit::Fitter::new(&model, &orders[0], 0);
            return Ok(fitter.unbudgeted().finish(&model));
        };
        match fit::best_attempt(&model, &orders, budget) {
            Ok(draft) => Ok(draft.finish(&model)),
            Err(smallest) => Err(ScheduleError::OverBudget {
                budget,
                smallest: Box::new(smallest.finish(&model)),
            }),
        }
    }
}
