//! Makes the set of buffers in a proof small.

use super::Run;
use crate::index::BufferId;
use crate::search::{Budget, WORK_PER_SECOND};
use alloc::vec::Vec;
use core::cmp::Reverse;

/// What may be spent on it.
const CULPRIT_WORK: u64 = WORK_PER_SECOND / 2;

impl Run<'_> {
    /// Given that the occupants cannot fit, drops ever smaller runs of them for as long as
    /// `cannot_fit` still proves that of the rest. Those far from the peak go first.
    pub(super) fn culprits(
        &self,
        cannot_fit: impl Fn(&[BufferId], &mut Budget) -> bool,
    ) -> Vec<BufferId> {
        let peak = self.conflicts.problem.peak_step().unwrap_or(0);
        let mut kept = self.occupants.clone();
        kept.sort_by_key(|&index| {
            let buffer = self.conflicts.buffer(index);
            (
                Reverse(
                    peak.clamp(buffer.lower(), buffer.upper() - 1)
                        .abs_diff(peak),
                ),
                buffer.size(),
            )
        });
        let mut work = CULPRIT_WORK;
        let mut proves = |members: &[BufferId]| {
            let allowance = work.min(CULPRIT_WORK / 16);
            let (proved, spent) = self.with_budget(allowance, |budget| cannot_fit(members, budget));
            work = work.saturating_sub(spent + 100 * members.len() as u64);
            (work > 0 && !self.control.stopped()).then_some(proved)
        };
        // A large problem is beyond proof until most of it is gone.
        let count = kept.len();
        let mut nearest = (4..)
            .map(|power| 1 << power)
            .take_while(|&nearest| nearest < count / 2);
        if let Some(nearest) =
            nearest.find(|nearest| proves(&kept[count - nearest..]) == Some(true))
        {
            kept.drain(..count - nearest);
        }
        let mut length = kept.len();
        'shrinking: while length > 1 {
            length = length.div_ceil(2);
            let mut start = 0;
            while start < kept.len() {
                let rest = [&kept[..start], &kept[kept.len().min(start + length)..]].concat();
                match proves(&rest) {
                    None => break 'shrinking,
                    Some(true) if !rest.is_empty() => kept = rest,
                    Some(_) => start += length,
                }
            }
        }
        kept.sort_unstable();
        kept
    }
}
