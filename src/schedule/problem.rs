//! Hands a schedule to the planners.

use super::output::{Schedule, StorageId, StorageKind};
use crate::planners::{Buffer, Problem, ProblemError, StepGraph};

impl Schedule {
    /// The placement problem, and the storage behind each of its buffers.
    ///
    /// A storage has one buffer for each span over which it is [resident](super::Storage::resident),
    /// so after a swap it may come back at another offset. The problem's lower bound is
    /// [`peak_bytes`](Self::peak_bytes). For a concurrent schedule, buffers share bytes only where
    /// [`waits`](Self::waits) keep them apart, so the arena may have to be larger.
    ///
    /// # Errors
    /// If the schedule passes one of the planners' limits.
    pub fn to_problem(&self) -> Result<(Problem, Vec<StorageId>), ProblemError> {
        // A count that does not fit is past the planners' limit, and they refuse it.
        let narrow = |entry: usize| u32::try_from(entry).unwrap_or(u32::MAX);
        let (mut buffers, mut owners) = (Vec::new(), Vec::new());
        for (index, storage) in self.storages.iter().enumerate() {
            let size = storage.bytes.next_multiple_of(self.alignment);
            let transient = matches!(storage.kind, StorageKind::Temporary | StorageKind::Scratch);
            for span in storage.resident() {
                let buffer = if self.waits.is_some() && transient {
                    // An input is there before its first use, and nothing comes before entry 0.
                    let uses = storage.uses.iter().copied().chain([span.start]);
                    Buffer::used_by(uses.map(narrow), size)
                } else {
                    Buffer::new(span.start as i64, span.end as i64, size)
                };
                buffers.push(buffer.with_alignment(self.alignment));
                owners.push(StorageId(index));
            }
        }
        let mut problem = Problem::builder(buffers);
        if let Some(waits) = &self.waits {
            let edges = waits
                .iter()
                .map(|&(earlier, later)| (narrow(earlier), narrow(later)));
            problem = problem.steps(StepGraph::new(narrow(self.entries.len().max(1)), edges));
        }
        Ok((problem.build()?, owners))
    }
}
