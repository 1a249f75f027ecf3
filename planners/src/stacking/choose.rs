//! Finding a few piles of which one is tight at each likely size.

use super::probes::{Probe, probes};
use super::{Pile, restated, sizes_of};
use crate::{Auto, Buffer, Effort, Options, Planner, Problem, VerifiedPlan};
use alloc::{vec, vec::Vec};

/// Each one costs a pass in every call.
pub(super) const MOST_PILES: usize = 4;
/// How many plans are made beside that of the maxima.
const MOST_PLANS: usize = 12;
/// Heights are counted in these parts of the bound.
const WHOLE: u64 = 1 << 12;
/// A height that is not worth another pile: 1% above the bound.
const TIGHT: u64 = WHOLE + WHOLE / 100;

/// The fixed buffers at the bottom of `pile` that live throughout. Every pile starts with them.
/// They are left out of plans and scores, so that large weights hide no waste above them.
fn floor(solid: &Problem, pile: &Pile) -> Vec<u32> {
    let buffer = |index: u32| &solid.buffers()[index as usize];
    let lower = pile.sequence().map(|index| buffer(index).lower()).min();
    let upper = pile.sequence().map(|index| buffer(index).upper()).max();
    let lasts = |buffer: &Buffer| {
        let life = (Some(buffer.lower()), Some(buffer.upper()));
        buffer.offset().is_some() && buffer.gaps().is_empty() && life == (lower, upper)
    };
    pile.sequence()
        .take_while(|&index| lasts(buffer(index)))
        .collect()
}

fn score(pile: &Pile, probe: &Probe, floor: &[u32], ends: &mut [u64]) -> u64 {
    let height = pile
        .settle(&probe.sizes, ends, u64::MAX)
        .unwrap_or(u64::MAX);
    let sunk: u64 = floor.iter().map(|&index| probe.sizes[index as usize]).sum();
    let bound = (probe.bound - sunk).max(1);
    (u128::from(height - sunk) * u128::from(WHOLE) / u128::from(bound)).min(1 << 20) as u64
}

/// No size is zero here, so that a plan gives every buffer its place in the sequence.
fn problem_at(solid: &Problem, sizes: &[u64], floor: &[u32]) -> Problem {
    let buffers = solid.buffers().iter().zip(sizes).map(|(buffer, &size)| {
        restated(buffer, buffer.upper(), size.max(1).min(buffer.size()), true)
    });
    let mut buffers: Vec<_> = buffers.collect();
    for &index in floor {
        buffers[index as usize] = Buffer::new(0, 0, 0);
    }
    Problem::new(buffers).expect("smaller sizes keep a problem valid")
}

fn pile_of(solid: &Problem, offsets: &[u64], floor: &[u32]) -> Pile {
    let buffers = (0..).zip(solid.buffers());
    let occupants = buffers.filter(|(_, buffer)| !buffer.is_empty());
    let mut sequence: Vec<u32> = occupants.map(|(index, _)| index).collect();
    let mut levels: Vec<_> = offsets.iter().map(|&offset| (true, offset)).collect();
    for (level, &index) in (0..).zip(floor) {
        levels[index as usize] = (false, level);
    }
    sequence.sort_by_key(|&index| levels[index as usize]);
    Pile::new(solid, &sequence)
}

struct Candidate {
    pile: Pile,
    /// By probe.
    scores: Vec<u64>,
    keeps_ceiling: bool,
}

/// The score of each probe under the best of `candidates`.
fn lowest<'a>(probes: usize, candidates: impl Iterator<Item = &'a Candidate> + Clone) -> Vec<u64> {
    let best = |probe| candidates.clone().map(|c| c.scores[probe]).min();
    (0..probes).filter_map(best).collect()
}

/// Piles of which one is no higher at the maxima than `ceiling`, their plan.
pub(super) fn piles(ceiling: &VerifiedPlan, typical: &[Vec<u64>], options: &Options) -> Vec<Pile> {
    let solid = ceiling.problem();
    let first = pile_of(solid, ceiling.offsets(), &[]);
    if typical.is_empty() {
        return vec![first];
    }
    let floor = &floor(solid, &first);
    let given = [&[sizes_of(solid)], typical].concat();
    let (probes, mut ends) = (probes(solid, given), vec![0; solid.buffers().len()]);
    let mut rate = |pile: Pile| Candidate {
        scores: probes
            .iter()
            .map(|p| score(&pile, p, floor, &mut ends))
            .collect(),
        keeps_ceiling: pile
            .settle(&probes[0].sizes, &mut ends, ceiling.arena_bytes())
            .is_some(),
        pile,
    };
    let mut candidates = vec![rate(first)];
    let quick = Options::default()
        .with_effort(Effort::Fast)
        .with_threads(options.threads);
    let mut unplanned: Vec<usize> = (1..probes.len()).collect();
    for _ in 0..MOST_PLANS {
        let scores = lowest(probes.len(), candidates.iter());
        unplanned.sort_by_key(|&probe| scores[probe]);
        let Some(worst) = unplanned.pop().filter(|&worst| scores[worst] > TIGHT) else {
            break;
        };
        if let Ok(plan) = Auto.plan(&problem_at(solid, &probes[worst].sizes, floor), &quick) {
            candidates.push(rate(pile_of(solid, plan.offsets(), floor)));
        }
    }
    let cost = |set: u32| {
        let members = (0..)
            .zip(&candidates)
            .filter(move |(at, _)| set >> at & 1 == 1);
        let members = members.map(|(_, candidate)| candidate);
        let scores = lowest(probes.len(), members.clone());
        let excess = scores
            .iter()
            .map(|score| score.saturating_sub(TIGHT).pow(2));
        let loses_ceiling = !members.clone().any(|member| member.keeps_ceiling);
        (
            loses_ceiling,
            excess.sum::<u64>(),
            set.count_ones(),
            scores.iter().sum::<u64>(),
        )
    };
    let sets = (1..1_u32 << candidates.len()).filter(|set| set.count_ones() as usize <= MOST_PILES);
    let best = sets.min_by_key(|&set| cost(set)).unwrap_or(1);
    let kept = (0..).zip(candidates).filter(|(at, _)| best >> at & 1 == 1);
    kept.map(|(_, candidate)| candidate.pile).collect()
}
