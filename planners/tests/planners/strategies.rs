//! Random problems under every mix of constraints.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenpool_planners::{Buffer, Gap, Memory, Problem, StepGraph};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

const STEPS: u32 = 12;

/// Which constraints a problem has.
#[derive(Clone, Copy, Debug)]
struct Mix {
    alignment: bool,
    fixed: bool,
    hints: bool,
    gaps: bool,
    memories: usize,
    streams: bool,
    /// Added to every step, so that they straddle a multiple of 64 or zero.
    first_step: i64,
}

fn buffer(mix: Mix) -> impl Strategy<Value = Buffer> {
    let shape = (0..STEPS, 0..6_u32, 0..9_u64, any::<bool>());
    let place = (1..5_u64, weighted(0.15, 0..8_u64), weighted(0.7, 0..24_u64));
    let gaps = (vec(0..6_u32, 4), weighted(0.5, (0..9_u64, 0..9_u64)));
    let home = (weighted(0.3, 0..mix.memories), 0..9_u64, any::<bool>());
    (shape, place, gaps, home).prop_map(
        move |(shape, (alignment, fixed, hint), (mut cuts, window), home)| {
            let (start, life, size, listed) = shape;
            let step =
                |after: u32| mix.first_step + i64::from((start + after.min(life)).min(STEPS));
            let mut buffer = if mix.streams && listed && step(0) < step(life) {
                Buffer::used_by([step(0) as u32, step(life) as u32 - 1], size)
            } else {
                Buffer::new(step(0), step(life), size)
            };
            cuts.sort_unstable();
            if mix.gaps {
                let gap = Gap::new(step(cuts[0]), step(cuts[1]));
                let within = |(a, b): (u64, u64)| a.min(b).min(size)..a.max(b).min(size);
                buffer =
                    buffer.with_gap(window.map_or(gap.clone(), |w| gap.with_window(within(w))));
                buffer = buffer.with_gap(Gap::new(step(cuts[2]), step(cuts[3])));
            }
            let alignment = if mix.alignment { alignment } else { 1 };
            buffer
                .with_alignment(alignment)
                .with_offset(fixed.filter(|_| mix.fixed).map(|slot| slot * alignment))
                .with_hint(hint.filter(|_| mix.hints))
                .with_memory(home.0)
                .with_benefit(home.1)
                .with_weight_gradient(home.2)
        },
    )
}

pub fn problems(most_buffers: usize) -> impl Strategy<Value = Problem> {
    let sometimes = || proptest::bool::weighted(0.35);
    let memories = prop_oneof![3 => Just(1), 1 => 2..4_usize];
    let flags = (
        sometimes(),
        sometimes(),
        sometimes(),
        sometimes(),
        memories,
        sometimes(),
    );
    let mixes = flags.prop_map(|(alignment, fixed, hints, gaps, memories, streams)| Mix {
        alignment,
        fixed,
        hints,
        gaps,
        memories,
        streams,
        first_step: if streams { 58 } else { -5 },
    });
    mixes.prop_flat_map(move |mix| {
        let capacities = vec(
            weighted(if mix.memories > 1 { 0.8 } else { 0.2 }, 4..40_u64),
            mix.memories,
        );
        let edges = vec((0..STEPS - 1, 1..3_u32), 0..40);
        (vec(buffer(mix), 0..=most_buffers), capacities, edges).prop_map(
            move |(buffers, capacities, edges)| {
                let memories = capacities
                    .into_iter()
                    .map(|bytes| bytes.map_or(Memory::UNLIMITED, Memory::new));
                let mut builder = Problem::builder(buffers).memories(memories);
                if mix.streams {
                    let step = |step: u32| mix.first_step as u32 + step.min(STEPS - 1);
                    let edges = edges
                        .into_iter()
                        .map(|(from, hop)| (step(from), step(from + hop)));
                    builder = builder.steps(StepGraph::new(step(STEPS) + 1, edges));
                }
                builder.build().unwrap()
            },
        )
    })
}
