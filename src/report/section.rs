//! A plan that is one section of a host's arena.

use super::{Bytes, Percent, Report, exact_bytes};

impl Report<'_> {
    /// Leads with `whole`, the facts of the host's arena, and calls this plan's a section of it.
    ///
    /// For the `tenpool` command alone; this is no part of the API.
    #[doc(hidden)]
    #[must_use]
    pub fn into_section(mut self, whole: &[[String; 3]], bytes: u64) -> Self {
        let mut own = std::mem::take(&mut self.facts);
        let bound = self.named.problem().lower_bound();

        let standing = match self.verdict {
            "optimal" => "optimal: no placement of these buffers needs less",
            _ => "not proved optimal",
        };
        let is_valid = self.faults.is_empty();
        own.retain(|fact| !["arena", "gap", "no reuse"].contains(&fact.label.as_str()));
        let gap_follows = own.iter().position(|fact| fact.label == "lower bound");
        let rest = own.split_off(gap_follows.map_or(0, |at| at + 1));
        for [label, value, detail] in whole {
            self = self.with_fact(label, value, detail);
        }
        let detail = format!("{}: the tensors, and kernels' scratch", exact_bytes(bytes));
        self = self.with_fact("planned", Bytes(bytes), detail);
        self.facts.extend(own);
        if is_valid {
            self = self.with_fact("gap", Percent(bytes.saturating_sub(bound), bound), standing);
        }
        self.facts.extend(rest);
        self
    }
}
