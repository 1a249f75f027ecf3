//! Shorthand for writing small graphs.

use tenpool::schedule::{Graph, Options, Schedule, ScheduleError, Step, ValueId, ValueKind};

#[derive(Default)]
pub struct Sketch {
    pub graph: Graph,
}

impl Sketch {
    pub fn value(&mut self, bytes: u64, kind: ValueKind) -> ValueId {
        self.graph.value(bytes, kind).unwrap()
    }

    pub fn add(&mut self, step: Step) {
        self.graph.step(step).unwrap();
    }

    /// Adds `step` with one more result, a temporary.
    pub fn make(&mut self, bytes: u64, step: Step) -> ValueId {
        let value = self.value(bytes, ValueKind::Temporary);
        self.add(step.writes([value]));
        value
    }

    pub fn output(&mut self, bytes: u64, step: Step) -> ValueId {
        let value = self.make(bytes, step);
        self.graph.mark_output(value).unwrap();
        value
    }

    /// The schedule, replayed; the smallest one if the budget is too small.
    pub fn schedule(&self, change: impl FnOnce(&mut Options)) -> Schedule {
        let mut options = Options::default();
        change(&mut options);
        let schedule = match self.graph.schedule(&options) {
            Err(ScheduleError::OverBudget { smallest, .. }) => *smallest,
            other => other.unwrap(),
        };
        self.graph.replay(&schedule).unwrap();
        schedule
    }
}

/// A step of one second.
pub fn read<const N: usize>(values: [ValueId; N]) -> Step {
    Step::new(1.0).reads(values)
}
