//! Where a planner put each buffer.

use alloc::vec::Vec;

/// An offset and a memory for each buffer of a problem, not yet [verified](crate::verify).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Plan {
    offsets: Vec<u64>,
    /// Empty when every buffer is in the first memory.
    #[cfg_attr(
        feature = "serde",
        serde(default, skip_serializing_if = "Vec::is_empty")
    )]
    memories: Vec<usize>,
    #[cfg_attr(feature = "serde", serde(default))]
    optimal: bool,
}

impl Plan {
    /// A plan that puts buffer `i` at `offsets[i]` in the first memory.
    pub fn new(offsets: Vec<u64>) -> Self {
        Self {
            offsets,
            memories: Vec::new(),
            optimal: false,
        }
    }

    /// Puts buffer `i` in memory `memories[i]`.
    #[must_use]
    pub fn with_memories(mut self, memories: Vec<usize>) -> Self {
        let all_first = memories.len() == self.offsets.len() && memories.iter().all(|&m| m == 0);
        self.memories = if all_first { Vec::new() } else { memories };
        self
    }

    /// Claims that no better plan exists. The verifier cannot check this.
    #[must_use]
    pub fn with_optimal(mut self, optimal: bool) -> Self {
        self.optimal = optimal;
        self
    }

    /// Each buffer's offset in bytes from the start of its memory.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// The memory that `buffer` is in.
    pub fn memory(&self, buffer: usize) -> usize {
        self.memories.get(buffer).copied().unwrap_or(0)
    }

    /// Whether the planner claims that no better plan exists.
    pub fn claims_optimal(&self) -> bool {
        self.optimal
    }

    /// The length of whichever list does not have `expected` entries.
    pub(crate) fn wrong_length(&self, expected: usize) -> Option<usize> {
        let memories = Some(self.memories.len()).filter(|&length| length > 0);
        [Some(self.offsets.len()), memories]
            .into_iter()
            .flatten()
            .find(|&n| n != expected)
    }
}
