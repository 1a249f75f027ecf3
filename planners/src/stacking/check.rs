//! The proof that a pile is safe at all sizes. It shares no code with what builds piles.
//!
//! A sweep through time keeps the live buffers by their place in the sequence. If each is joined
//! to the next by a chain of supports, none can overlap. A buffer that arrives must therefore rest
//! on its neighbour below and carry its neighbour above; one that leaves breaks no chain.

use super::{Pile, StackingError};
use crate::{Buffer, Plan, Problem, verify};
use alloc::{collections::BTreeSet, vec, vec::Vec};

fn require(holds: bool, fault: &'static str) -> Result<(), StackingError> {
    holds.then_some(()).ok_or(StackingError::Invalid(fault))
}

fn occupies(buffer: &Buffer) -> bool {
    buffer.size() > 0 && buffer.lower() < buffer.upper()
}

pub(super) fn lists_each_once(
    solid: &Problem,
    sequence: impl Iterator<Item = u32>,
) -> Result<(), StackingError> {
    let mut listed: Vec<u32> = sequence.collect();
    listed.sort_unstable();
    let expected = (0..).zip(solid.buffers()).filter(|(_, b)| occupies(b));
    require(
        expected.map(|(index, _)| index).eq(listed),
        "a sequence must list each buffer that is not empty, once",
    )
}

pub(super) fn orders_all_that_meet(solid: &Problem, pile: &Pile) -> Result<(), StackingError> {
    lists_each_once(solid, pile.sequence())?;
    let (mut levels, mut events) = (vec![0; solid.buffers().len()], Vec::new());
    for (level, index) in pile.sequence().enumerate() {
        levels[index as usize] = level;
        let buffer = &solid.buffers()[index as usize];
        let gaps = buffer.gaps().iter();
        let starts = [buffer.lower()]
            .into_iter()
            .chain(gaps.clone().map(|g| g.upper));
        let ends = gaps.map(|gap| gap.lower).chain([buffer.upper()]);
        for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            events.extend([(start, true, level), (end, false, level)]);
        }
    }
    events.sort_unstable();
    let level = |buffer: u32| levels[buffer as usize];
    let mut rests: Vec<_> = pile.rests().map(|(a, b)| (level(a), level(b))).collect();
    rests.sort_unstable();
    require(
        rests.iter().all(|(above, below)| below < above),
        "a buffer rests on a higher one",
    )?;
    let mut live = BTreeSet::new();
    for at_once in events.chunk_by(|a, b| a.0 == b.0) {
        for &(_, arrives, level) in at_once {
            match arrives {
                true => live.insert(level),
                false => live.remove(&level),
            };
        }
        for &(_, _, level) in at_once.iter().filter(|event| event.1) {
            let below = live.range(..level).next_back().map(|&low| (level, low));
            let above = live.range(level + 1..).next().map(|&high| (high, level));
            let mut needed = below.into_iter().chain(above);
            require(
                needed.all(|pair| rests.binary_search(&pair).is_ok()),
                "two buffers that meet are not ordered",
            )?;
        }
    }
    Ok(())
}

/// Under a step graph, has the ordinary verifier confirm that each buffer may share a byte with
/// all the steps that follow its life in `solid`.
pub(super) fn spans_suffice(problem: &Problem, solid: &Problem) -> Result<(), StackingError> {
    let Some(steps) = problem.steps() else {
        return Ok(());
    };
    let (mut probes, mut offsets) = (Vec::new(), Vec::new());
    for (byte, (buffer, span)) in (0..).zip(problem.buffers().iter().zip(solid.buffers())) {
        if occupies(buffer) {
            probes.push(match buffer.uses() {
                [] => Buffer::new(buffer.lower(), buffer.upper(), 1),
                uses => Buffer::used_by(uses.iter().copied(), 1),
            });
            probes.push(Buffer::new(span.upper(), steps.count().into(), 1));
            offsets.extend([byte, byte]);
        }
    }
    let probes = Problem::builder(probes).steps(steps.clone()).build();
    require(
        probes.is_ok_and(|probes| verify(&probes, Plan::new(offsets)).is_ok()),
        "a buffer is given up while it may be in use",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StepGraph;

    fn problem(lives: [(i64, i64); 3]) -> Problem {
        Problem::new(lives.map(|(lower, upper)| Buffer::new(lower, upper, 8))).unwrap()
    }

    #[test]
    fn a_pile_for_other_lifetimes_is_refused() {
        let (chain, ring) = ([(0, 2), (1, 3), (2, 4)], [(0, 3), (1, 3), (2, 4)]);
        let pile = Pile::new(&problem(chain), &[0, 2, 1]);
        assert_eq!(orders_all_that_meet(&problem(chain), &pile), Ok(()));
        assert!(orders_all_that_meet(&problem(ring), &pile).is_err());
    }

    #[test]
    fn a_span_that_ignores_a_concurrent_step_is_refused() {
        let short = problem([(0, 1), (1, 2), (2, 3)]);
        let steps = StepGraph::new(3, [(0, 1), (0, 2)]);
        let forked = Problem::builder(short.buffers().to_vec()).steps(steps);
        let forked = forked.build().unwrap();
        assert!(spans_suffice(&forked, &short).is_err());
        assert!(spans_suffice(&forked, &problem([(0, 1), (1, 3), (2, 3)])).is_ok());
    }
}
