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

fn precedes(steps: &StepGraph, from: u32, to: u32) -> bool {
    let mut reached = BTreeSet::from([from]);
    for &(a, b) in steps.edges() {
        if reached.contains(&a) {
            reached.insert(b);
        }
    }
    from != to && reached.contains(&to)
}

fn all_precede(steps: &StepGraph, earlier: &Buffer, later: &Buffer) -> bool {
    let uses = |buffer: &Buffer| match buffer.uses() {
        [] => (buffer.lower() as u32..buffer.upper() as u32).collect(),
        uses => uses.to_vec(),
    };
    uses(earlier)
        .iter()
        .all(|&from| uses(later).iter().all(|&to| precedes(steps, from, to)))
}

pub fn overlaps(problem: &Problem, plan: &Plan) -> BTreeSet<(usize, usize)> {
    let (buffers, offsets) = (problem.buffers(), plan.offsets());
    let collide = |&(i, j): &(usize, usize)| {
        let (a, b) = (&buffers[i], &buffers[j]);
        let share_bytes = offsets[i] < offsets[j] + b.size() && offsets[j] < offsets[i] + a.size();
        if a.is_empty() || b.is_empty() || plan.memory(i) != plan.memory(j) || !share_bytes {
            return false;
        }
        match problem.steps() {
            Some(steps) => !all_precede(steps, a, b) && !all_precede(steps, b, a),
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
    let whole = |buffer: &Buffer| Buffer::new(buffer.lower(), buffer.upper(), buffer.size());
    let held = |buffer: &Buffer| {
        if problem.steps().is_some() {
            cells(&whole(buffer), 0)
        } else {
            cells(buffer, 0)
        }
    };
    let mut steps: Vec<i64> = problem
        .buffers()
        .iter()
        .flat_map(held)
        .map(|cell| cell.0)
        .collect();
    steps.sort_unstable();
    steps
        .chunk_by(|a, b| a == b)
        .map(|live| live.len() as u64)
        .max()
        .unwrap_or(0)
}
