//! The rules, applied byte by byte and step by step.

use std::collections::BTreeSet;
use tenpool_planners::{Buffer, Plan, Problem, StepGraph};

/// The `(step, address)` cells that a buffer holds.
fn cells(buffer: &Buffer, offset: u64) -> BTreeSet<(i64, u64)> {
    let is_held = |&(step, byte): &(i64, u64)| {
        let gap = buffer
            .gaps()
            .iter()
            .find(|gap| (gap.lower..gap.upper).contains(&step));
        gap.is_none_or(|gap| {
            gap.window
                .as_ref()
                .is_some_and(|window| window.contains(&byte))
        })
    };
    let all = (buffer.lower()..buffer.upper())
        .flat_map(|step| (0..buffer.size()).map(move |byte| (step, byte)));
    all.filter(is_held)
        .map(|(step, byte)| (step, offset + byte))
        .collect()
}

fn uses(buffer: &Buffer) -> Vec<u32> {
    match buffer.uses() {
        [] => (buffer.lower() as u32..buffer.upper() as u32).collect(),
        uses => uses.to_vec(),
    }
}

/// For each pair of buffers, whether neither has all its uses before all of the other's.
fn concurrency(buffers: &[Buffer], steps: &StepGraph) -> Vec<Vec<bool>> {
    let count = steps.count() as usize;
    let mut ancestors = vec![vec![false; count]; count];
    for &(from, to) in steps.edges() {
        let (from, to) = (from as usize, to as usize);
        ancestors[to][from] = true;
        for (step, is_ancestor) in ancestors[from].clone().into_iter().enumerate() {
            ancestors[to][step] |= is_ancestor;
        }
    }
    let uses = Vec::from_iter(buffers.iter().map(uses));
    let precedes = |earlier: &[u32], later: &[u32]| {
        let follows_all = |row: &Vec<bool>| earlier.iter().all(|&from| row[from as usize]);
        later.iter().all(|&to| follows_all(&ancestors[to as usize]))
    };
    let row =
        |a: &Vec<u32>| Vec::from_iter(uses.iter().map(|b| !precedes(a, b) && !precedes(b, a)));
    uses.iter().map(row).collect()
}

/// The weight of the heaviest set of mutually concurrent buffers, by trying every such set.
pub fn heaviest_concurrent(buffers: &[Buffer], steps: &StepGraph) -> u64 {
    fn heaviest(buffers: &[Buffer], concurrent: &[Vec<bool>], open: &[usize]) -> u64 {
        let with = |(at, &first): (usize, &usize)| {
            let rest = open[at + 1..].iter().copied();
            let rest = Vec::from_iter(rest.filter(|&other| concurrent[first][other]));
            buffers[first].size() + heaviest(buffers, concurrent, &rest)
        };
        open.iter().enumerate().map(with).max().unwrap_or(0)
    }
    let occupants = Vec::from_iter((0..buffers.len()).filter(|&at| !buffers[at].is_empty()));
    heaviest(buffers, &concurrency(buffers, steps), &occupants)
}

pub fn overlaps(problem: &Problem, plan: &Plan) -> BTreeSet<(usize, usize)> {
    let concurrent = (problem.steps()).map(|steps| concurrency(problem.buffers(), steps));
    let (buffers, offsets) = (problem.buffers(), plan.offsets());
    let collide = |&(i, j): &(usize, usize)| {
        let (a, b) = (&buffers[i], &buffers[j]);
        let share_bytes = offsets[i] < offsets[j] + b.size() && offsets[j] < offsets[i] + a.size();
        if a.is_empty() || b.is_empty() || plan.memory(i) != plan.memory(j) || !share_bytes {
            return false;
        }
        match &concurrent {
            Some(concurrent) => concurrent[i][j],
            None => !cells(a, offsets[i]).is_disjoint(&cells(b, offsets[j])),
        }
    };
    (0..buffers.len())
        .flat_map(|j| (0..j).map(move |i| (i, j)))
        .filter(collide)
        .collect()
}

pub fn is_valid(problem: &Problem, plan: &Plan) -> bool {
    let obeys = |(index, buffer): (usize, &Buffer)| {
        let (offset, memory) = (plan.offsets()[index], plan.memory(index));
        let holds = |capacity| buffer.is_empty() || offset + buffer.size() <= capacity;
        offset % buffer.alignment() == 0
            && buffer.offset().is_none_or(|fixed| fixed == offset)
            && buffer.memory().is_none_or(|pin| pin == memory)
            && problem
                .memories()
                .get(memory)
                .is_some_and(|memory| memory.capacity.is_none_or(holds))
    };
    problem.buffers().iter().enumerate().all(obeys) && overlaps(problem, plan).is_empty()
}

pub fn most_live(problem: &Problem) -> u64 {
    let mut steps: Vec<i64> = problem
        .buffers()
        .iter()
        .flat_map(|buffer| cells(buffer, 0))
        .map(|cell| cell.0)
        .collect();
    steps.sort_unstable();
    steps
        .chunk_by(|a, b| a == b)
        .map(|live| live.len() as u64)
        .max()
        .unwrap_or(0)
}
