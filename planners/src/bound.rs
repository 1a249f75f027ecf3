//! The most bytes that are needed at once.

use crate::index::BufferId;
use crate::{Problem, streams};
use alloc::vec::Vec;

/// Buffers of which no two can share a byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Peak {
    pub bytes: u64,
    /// The first step by which they have all begun.
    pub step: i64,
    /// The buffers, unless they are simply those that are live at `step`.
    pub concurrent: Option<Vec<BufferId>>,
}

/// The heaviest set of `members` that are live at one step or, under a step graph, that are
/// mutually concurrent.
pub(crate) fn peak(
    problem: &Problem,
    members: impl Iterator<Item = BufferId> + Clone,
) -> Option<Peak> {
    let live = most_live(problem, members.clone())?;
    let graph = problem.streams().zip(problem.steps());
    let heavier = graph.and_then(|(order, steps)| {
        streams::heaviest_concurrent(order, steps, problem.buffers(), members, live.bytes)
    });
    let Some(concurrent) = heavier else {
        return Some(live);
    };
    let buffers = concurrent.iter().map(|&id| problem.buffer(id));
    Some(Peak {
        bytes: buffers.clone().map(|buffer| buffer.size()).sum(),
        step: buffers.map(|buffer| buffer.lower()).max()?,
        concurrent: Some(concurrent),
    })
}

fn most_live(problem: &Problem, members: impl Iterator<Item = BufferId>) -> Option<Peak> {
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    let mut hold = |lower: i64, upper: i64, bytes: u64| {
        starts.push((lower, bytes));
        ends.push((upper, bytes));
    };
    let buffers = members.map(|member| problem.buffer(member));
    for buffer in buffers.filter(|buffer| !buffer.is_empty()) {
        if problem.steps().is_none() && !buffer.gaps().is_empty() {
            buffer
                .pieces()
                .for_each(|p| hold(p.lower, p.upper, p.bytes.end - p.bytes.start));
        } else {
            hold(buffer.lower(), buffer.upper(), buffer.size());
        }
    }
    starts.sort_unstable_by_key(|event| event.0);
    ends.sort_unstable_by_key(|event| event.0);
    let (mut ends, mut live, mut peak) = (ends.into_iter().peekable(), 0, None);
    for (step, bytes) in starts {
        while let Some((_, freed)) = ends.next_if(|end| end.0 <= step) {
            live -= freed;
        }
        live += bytes;
        if peak.is_none_or(|(most, _)| live > most) {
            peak = Some((live, step));
        }
    }
    peak.map(|(bytes, step)| Peak {
        bytes,
        step,
        concurrent: None,
    })
}
