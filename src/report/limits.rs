//! Plans that pass a limit, and lists of faults that were cut short.
//!
//! For the `tenpool` command and the bindings alone; none of this is part of the API.

use super::{Bytes, Count, Report, exact_bytes};

impl Report<'_> {
    /// Says that the plan has more faults than this report was given.
    #[doc(hidden)]
    #[must_use]
    pub fn with_more_faults(mut self) -> Self {
        self.has_more_faults = true;
        let listed = Count(self.faults.len() as u64);
        for fact in self.facts.iter_mut().filter(|fact| fact.label == "faults") {
            fact.value = format!("over {listed}");
            fact.detail += &format!("; only the first {listed} are listed");
        }
        self
    }

    /// Leads with the fact that the best that was found needs `needed` bytes, more than the
    /// `limit` called `label`. The plan, of `planned` bytes, is one part of what is needed.
    #[doc(hidden)]
    #[must_use]
    pub fn into_over_limit(mut self, label: &str, limit: u64, needed: u64, planned: u64) -> Self {
        let missing = needed.saturating_sub(limit);
        let room = planned.saturating_sub(missing);
        self.capacity = Some(room.min(self.capacity.unwrap_or(u64::MAX)));
        let mut rest = std::mem::take(&mut self.facts);
        rest.retain(|fact| ![label, "gap"].contains(&fact.label.as_str()));
        let detail = format!(
            "{} more; what is drawn needs {}",
            exact_bytes(missing),
            exact_bytes(needed)
        );
        self = self
            .with_fact(label, Bytes(limit), exact_bytes(limit))
            .with_fact("missing", Bytes(missing), detail);
        self.facts.extend(rest);
        self.with_verdict("does not fit")
    }

    /// Replaces the word on the plan as a whole.
    #[doc(hidden)]
    #[must_use]
    pub fn with_verdict(mut self, verdict: &'static str) -> Self {
        self.verdict = verdict;
        self
    }
}
