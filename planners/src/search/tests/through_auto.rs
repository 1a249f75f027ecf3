//! The public planner against brute force, with memories and step graphs as a host gives them.

use super::brute_force;
use super::generate::{Case, Mix};
use crate::search::numbers::Random;
use crate::search::{Item, Task};
use crate::{Auto, Buffer, Gap, Memory, Options, PlanError, Problem, StepGraph, plan};
use alloc::{vec, vec::Vec};

/// Stands for no limit in brute force.
const ROOMY: u64 = 60;

/// One problem, in brute force's terms and in a host's.
struct Twofold {
    case: Case,
    buffers: Vec<Buffer>,
    steps: Option<StepGraph>,
}

impl Twofold {
    fn random(mix: Mix, count: usize, streams: bool, random: &mut Random) -> Self {
        let mut case = Case::random(mix, count, random);
        let graph = streams.then(|| add_streams(&mut case, random));
        let buffer = |(index, item): (usize, &Item)| {
            let buffer = match &graph {
                Some((_, uses)) => Buffer::used_by(uses[index].iter().copied(), item.size),
                None => gaps(item).fold(
                    Buffer::new(item.lower, item.upper, item.size),
                    Buffer::with_gap,
                ),
            };
            buffer
                .with_alignment(item.alignment)
                .with_offset(item.fixed)
                .with_hint(item.hint)
        };
        let buffers = case.items.iter().enumerate().map(buffer).collect();
        Self {
            case,
            buffers,
            steps: graph.map(|graph| graph.0),
        }
    }

    fn problem(&self, capacities: &[u64]) -> Problem {
        let memories = capacities.iter().map(|&capacity| Memory::new(capacity));
        let builder = Problem::builder(self.buffers.clone()).memories(memories);
        self.steps
            .clone()
            .into_iter()
            .fold(builder, |builder, steps| builder.steps(steps))
            .build()
            .unwrap()
    }
}

/// The generator's pieces last one step each.
fn gaps(item: &Item) -> impl Iterator<Item = Gap> {
    (item.lower..item.upper).filter_map(|step| {
        let gap = Gap::new(step, step + 1);
        Some(
            match item
                .pieces
                .as_ref()?
                .iter()
                .find(|piece| piece.lower == step)
            {
                Some(piece) => gap.with_window(piece.from..piece.to),
                None => gap,
            },
        )
    })
}

/// Replaces the case's lifetimes by uses of a random step graph.
fn add_streams(case: &mut Case, random: &mut Random) -> (StepGraph, Vec<[u32; 2]>) {
    const STEPS: u32 = 7;
    let pairs = (0..STEPS).flat_map(|to| (0..to).map(move |from| (from, to)));
    let edges: Vec<_> = pairs.filter(|_| random.below(2) == 0).collect();
    let mut ancestors = [0u32; STEPS as usize];
    for &(from, to) in &edges {
        ancestors[to as usize] |= 1 << from | ancestors[from as usize];
    }
    let mut uses = Vec::new();
    for item in &mut case.items {
        let first = random.below(STEPS as usize) as u32;
        let last = (first + random.below(3) as u32).min(STEPS - 1);
        (item.lower, item.upper, item.pieces) = (first.into(), i64::from(last) + 1, None);
        uses.push([first, last]);
    }
    let precedes = |a: usize, b: usize| {
        uses[a].iter().all(|from| {
            uses[b]
                .iter()
                .all(|&to| ancestors[to as usize] >> from & 1 == 1)
        })
    };
    let pairs = (0..uses.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    case.concurrent = pairs
        .filter(|&(a, b)| !precedes(a, b) && !precedes(b, a))
        .collect();
    (StepGraph::new(STEPS, edges), uses)
}

fn assert_least(task: &Task, members: &[usize], offsets: &[u64], capacity: u64) -> u64 {
    let placed: Vec<_> = members.iter().map(|&item| (item, offsets[item])).collect();
    let height = placed
        .iter()
        .map(|&(item, offset)| offset + task.items[item].size)
        .max()
        .unwrap_or(0);
    assert!(
        brute_force::valid(task, &placed, capacity),
        "{placed:?} for {:?}",
        task.items
    );
    assert!(
        height == 0 || !brute_force::fits(task, members, height - 1),
        "{placed:?} for {:?}",
        task.items
    );
    height
}

/// The least height of `members` in one memory, if that is `capacity` at most.
fn least_height(task: &Task, members: &[usize], capacity: u64) -> Option<u64> {
    (0..=capacity).find(|&height| brute_force::fits(task, members, height))
}

#[test]
fn a_total_is_met_whenever_some_assignment_meets_it() {
    let random = &mut Random(7);
    let mut tight = 0;
    for index in 0..1_024 {
        let (mix, count) = (Mix(index % Mix::STREAMS), 2 + random.below(4));
        let mut twofold = Twofold::random(mix, count, random.below(3) == 0, random);
        for buffer in &mut twofold.buffers {
            let pin = (random.below(6) == 0).then(|| random.below(2));
            *buffer = buffer.clone().with_memory(pin);
        }
        let capacities = [4 + random.next() % 8, 6 + random.next() % 12];
        let (problem, buffers) = (twofold.problem(&capacities), &twofold.buffers);
        twofold.case.with_task(|task| {
            // Bit `n` of a way is the memory of buffer `n`.
            let total = |way: usize| {
                let height = |memory: usize| {
                    let members = Vec::from_iter((0..count).filter(|at| way >> at & 1 == memory));
                    let may_come = |&at: &usize| buffers[at].memory().is_none_or(|m| m == memory);
                    least_height(task, &members, capacities[memory])
                        .filter(|_| members.iter().all(may_come))
                };
                Some(height(0)? + height(1)?)
            };
            let Some(least) = (0..1 << count).filter_map(total).min() else {
                return;
            };
            let within = |total: u64| plan(&problem, &Auto, &options().with_capacity(total));
            assert_eq!(
                within(least).map(|plan| plan.arena_bytes()),
                Ok(least),
                "{problem:?}"
            );
            let is_proved =
                matches!(within(least - 1), Err(PlanError::DoesNotFit(no)) if no.proved);
            assert!(is_proved, "{problem:?}");
            tight += usize::from(within(u64::MAX).unwrap().arena_bytes() > least);
        });
    }
    assert!(tight > 100, "{tight}");
}

fn options() -> Options {
    Options::default().with_threads(1)
}

#[test]
fn optima_and_refusals_agree_in_one_memory() {
    let random = &mut Random(5);
    let mut planned = 0;
    for index in 0..1_536 {
        let twofold = Twofold::random(
            Mix(index % Mix::STREAMS),
            2 + random.below(5),
            random.below(3) == 0,
            random,
        );
        let (problem, all): (_, Vec<_>) =
            (twofold.problem(&[]), (0..twofold.buffers.len()).collect());
        twofold.case.with_task(|task| {
            let best = match plan(&problem, &Auto, &options()) {
                Err(PlanError::FixedOverlap { first, second, .. }) => {
                    return assert!(!brute_force::fits(task, &[first, second], ROOMY));
                }
                best => best.unwrap(),
            };
            let height = assert_least(task, &all, best.offsets(), ROOMY);
            assert_eq!(
                (best.arena_bytes(), best.is_optimal()),
                (height, true),
                "{problem:?}"
            );
            assert!(
                plan(&problem, &Auto, &options().with_capacity(height)).is_ok(),
                "{problem:?}"
            );
            let Err(PlanError::DoesNotFit(refusal)) =
                plan(&problem, &Auto, &options().with_capacity(height - 1))
            else {
                panic!("{problem:?}")
            };
            assert_eq!(
                (refusal.proved, refusal.missing_bytes),
                (true, 1),
                "{problem:?}"
            );
            assert!(
                !brute_force::fits(task, &refusal.buffers, height - 1),
                "{refusal:?} for {problem:?}"
            );
            planned += 1;
        });
    }
    assert!(planned > 1_200, "{planned}");
}

#[test]
fn benefits_and_refusals_agree_in_several_memories() {
    let random = &mut Random(6);
    let (mut planned, mut refused) = (0, 0);
    for index in 0..1_024 {
        let mut twofold = Twofold::random(
            Mix(index % Mix::STREAMS),
            2 + random.below(4),
            random.below(3) == 0,
            random,
        );
        let capacities: Vec<u64> = (0..2 + random.below(2))
            .map(|_| 3 + random.next() % 6)
            .collect();
        for buffer in &mut twofold.buffers {
            let pin = (random.below(5) == 0).then(|| random.below(capacities.len()));
            *buffer = buffer
                .clone()
                .with_memory(pin)
                .with_benefit(random.next() % 9);
        }
        let (problem, buffers) = (twofold.problem(&capacities), &twofold.buffers);
        let members = |way: &[usize], memory| {
            (0..way.len())
                .filter(|&item| way[item] == memory)
                .collect::<Vec<_>>()
        };
        let benefits = |way: &[usize]| -> Vec<u64> {
            let benefit = |memory| {
                members(way, memory)
                    .iter()
                    .map(|&item| buffers[item].benefit())
                    .sum()
            };
            (0..capacities.len()).map(benefit).collect()
        };
        let mut every_way = vec![Vec::new()];
        for buffer in buffers {
            let memories = || {
                (0..capacities.len())
                    .filter(|&memory| buffer.memory().is_none_or(|pin| pin == memory))
            };
            every_way = every_way
                .iter()
                .flat_map(|way| memories().map(move |memory| [&way[..], &[memory]].concat()))
                .collect();
        }
        twofold.case.with_task(|task| {
            every_way.retain(|way| {
                (0..capacities.len()).all(|memory| {
                    brute_force::fits(task, &members(way, memory), capacities[memory])
                })
            });
            match plan(&problem, &Auto, &options()) {
                Ok(best) => {
                    let way: Vec<_> = (0..buffers.len())
                        .map(|item| best.plan().memory(item))
                        .collect();
                    assert!(every_way.contains(&way) && best.is_optimal(), "{problem:?}");
                    assert_eq!(
                        Some(benefits(&way)),
                        every_way.iter().map(|way| benefits(way)).max(),
                        "{problem:?}"
                    );
                    for (memory, &capacity) in capacities.iter().enumerate() {
                        assert_least(task, &members(&way, memory), best.offsets(), capacity);
                    }
                    planned += 1;
                }
                Err(error) => {
                    let proved = matches!(&error, PlanError::DoesNotFit(refusal) if refusal.proved);
                    assert!(
                        proved || matches!(error, PlanError::FixedOverlap { .. }),
                        "{error} for {problem:?}"
                    );
                    assert!(every_way.is_empty(), "{error} for {problem:?}");
                    refused += 1;
                }
            }
        });
    }
    assert!(planned >= 300 && refused >= 100, "{planned} and {refused}");
}
