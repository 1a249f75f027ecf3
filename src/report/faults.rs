//! The verifier's findings, with buffers by name.

use super::exact_bytes;
use crate::formats::NamedProblem;
use crate::formats::text::quoted;
use crate::planners::Violation;

#[derive(Debug, serde::Serialize)]
pub(super) struct Fault {
    pub(super) text: String,
    pub(super) buffers: Vec<usize>,
}

impl Fault {
    pub(super) fn of(violation: &Violation, named: &NamedProblem) -> Self {
        let name = |buffer| quoted(named.name(buffer));
        let memory_name = |memory: usize| {
            named
                .memory_names()
                .get(memory)
                .map_or(memory.to_string(), |name| quoted(name))
        };
        let is_share = |memory: usize, capacity: u64| {
            let memories = named.problem().memories();
            memories.len() > 1
                && memories
                    .get(memory)
                    .is_some_and(|own| own.capacity.unwrap_or(u64::MAX) != capacity)
        };
        let (text, buffers) = match *violation {
            Violation::Overlap {
                first,
                second,
                step,
                offset,
            } => (
                format!(
                    "{} overlaps {} at step {step}, from byte {offset}",
                    name(first),
                    name(second)
                ),
                vec![first, second],
            ),
            Violation::Misaligned {
                buffer,
                offset,
                alignment,
            } => (
                format!(
                    "{} is misaligned: {offset} is not a multiple of {alignment}",
                    name(buffer)
                ),
                vec![buffer],
            ),
            Violation::Moved {
                buffer,
                offset,
                fixed,
            } => (
                format!("{} is at {offset}, but is fixed at {fixed}", name(buffer)),
                vec![buffer],
            ),
            Violation::WrongMemory { buffer, memory } => (
                format!(
                    "{} may not be in memory {}",
                    name(buffer),
                    memory_name(memory)
                ),
                vec![buffer],
            ),
            // A capacity that is not the memory's own is its share of one for all memories.
            Violation::OutOfBounds {
                buffer,
                offset,
                memory,
                capacity,
            } if is_share(memory, capacity) => (
                format!(
                    "the memories pass the capacity together: it leaves {} for {}, and {} at {offset} ends past that",
                    exact_bytes(capacity),
                    memory_name(memory),
                    name(buffer)
                ),
                vec![buffer],
            ),
            Violation::OutOfBounds {
                buffer,
                offset,
                memory,
                capacity,
            } => {
                let within = if named.has_memories() {
                    format!(" in {}", memory_name(memory))
                } else {
                    String::new()
                };
                (
                    format!(
                        "{} at {offset} does not fit the capacity of {capacity} bytes{within}",
                        name(buffer)
                    ),
                    vec![buffer],
                )
            }
            _ => (violation.to_string(), Vec::new()),
        };
        Self { text, buffers }
    }
}
