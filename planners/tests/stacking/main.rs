//! Stackings, against the ordinary verifier and on transformers.

mod transformers;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tenpool_planners::{
    Auto, Buffer, Effort, Gap, Memory, Options, Plan, PlanError, Problem, Stacking, StackingError,
    StepGraph, plan, verify,
};
use transformers::{MAXIMUM, MODELS, TYPICAL, others};

const STEPS: i64 = 12;

fn quick() -> Options {
    Options::default().with_effort(Effort::Fast).with_threads(1)
}

#[derive(Clone, Debug)]
struct Sketch {
    lower: i64,
    length: i64,
    maximum: u64,
    alignment: u64,
    gap: Option<(i64, i64)>,
    fixed: Option<u64>,
    /// Eighths of the maximum: two typical sizes, then those that are placed.
    eighths: [u64; 8],
}

impl Sketch {
    fn size(&self, set: usize) -> u64 {
        self.maximum * self.eighths[set] / 8
    }

    fn buffer(&self, size: u64) -> Buffer {
        let upper = STEPS.min(self.lower + self.length);
        let buffer = Buffer::new(self.lower, upper, size)
            .with_alignment(self.alignment)
            .with_offset(self.fixed.map(|slot| slot * self.alignment));
        match self.gap {
            Some((after, length)) => {
                let lower = upper.min(self.lower + after);
                buffer.with_gap(Gap::new(lower, upper.min(lower + length)))
            }
            None => buffer,
        }
    }
}

fn sketch() -> impl Strategy<Value = Sketch> {
    let alignment = prop::sample::select(vec![1, 1, 4, 6, 16]);
    let gap = prop::option::weighted(0.2, (0..3_i64, 0..4_i64));
    let fixed = prop::option::weighted(0.04, 0..40_u64);
    let eighths = prop::array::uniform8(0..=8_u64);
    (
        0..STEPS,
        0..9_i64,
        0..100_u64,
        alignment,
        gap,
        fixed,
        eighths,
    )
        .prop_map(
            |(lower, length, maximum, alignment, gap, fixed, eighths)| Sketch {
                lower,
                length,
                maximum,
                alignment,
                gap,
                fixed,
                eighths,
            },
        )
}

fn pose(sketches: &[Sketch], sizes: &[u64], edges: &Option<Vec<(u32, u32)>>) -> Problem {
    let buffers = sketches.iter().zip(sizes);
    let mut problem = Problem::builder(buffers.map(|(sketch, &size)| sketch.buffer(size)));
    if let Some(edges) = edges {
        let edges = edges.iter().map(|&(from, skip)| (from, from + skip));
        let edges = edges.filter(|edge| edge.1 < STEPS as u32);
        problem = problem.steps(StepGraph::new(STEPS as u32, edges));
    }
    problem.build().unwrap()
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn sizes_within_the_maxima_verify_within_the_stated_arena(
        sketches in vec(sketch(), 0..24),
        edges in prop::option::weighted(0.25, vec((0..STEPS as u32, 1..4_u32), 0..40)),
    ) {
        let sizes = |set| sketches.iter().map(|sketch| sketch.size(set)).collect::<Vec<_>>();
        let maxima: Vec<u64> = sketches.iter().map(|sketch| sketch.maximum).collect();
        let problem = pose(&sketches, &maxima, &edges);
        let stacking = match Stacking::new(&problem, &[sizes(0), sizes(1)], &Auto, &quick()) {
            Err(StackingError::Plan(PlanError::FixedOverlap { .. })) => return Ok(()),
            other => other.unwrap(),
        };
        if edges.is_none() {
            prop_assert!(stacking.arena_bytes() <= plan(&problem, &Auto, &quick())?.arena_bytes());
        }
        let mut offsets = vec![u64::MAX; maxima.len()];
        prop_assert_eq!(stacking.place(&maxima, &mut offsets)?, stacking.arena_bytes());
        for sizes in (0..8).map(sizes).chain([maxima]) {
            let arena = stacking.place(&sizes, &mut offsets)?;
            let verified = verify(&pose(&sketches, &sizes, &edges), Plan::new(offsets.clone()))?;
            prop_assert_eq!(verified.arena_bytes(), arena);
            prop_assert!(arena <= stacking.arena_bytes());
        }
        prop_assert_eq!(Stacking::from_sequences(&problem, &stacking.sequences())?, stacking);
    }
}

#[test]
fn transformers_stay_within_five_percent_of_the_bound_at_sizes_not_given() {
    for model in MODELS {
        let (maxima, typical) = (
            model.problem(MAXIMUM),
            TYPICAL.map(|shape| model.sizes(shape)),
        );
        let stacking = Stacking::new(&maxima, &typical, &Auto, &quick()).unwrap();
        assert!(stacking.arena_bytes() <= plan(&maxima, &Auto, &quick()).unwrap().arena_bytes());
        let mut offsets = vec![0; maxima.buffers().len()];
        for shape in others() {
            let arena = stacking.place(&model.sizes(shape), &mut offsets).unwrap();
            let verified = verify(&model.problem(shape), Plan::new(offsets.clone())).unwrap();
            let gap = arena as f64 / verified.lower_bound() as f64;
            assert!(gap <= 1.05, "{} at {shape:?}: {gap}", model.name);
        }
    }
}

fn chain() -> Problem {
    Problem::new([(0, 64), (1, 32), (2, 64)].map(|(step, size)| Buffer::new(step, step + 2, size)))
        .unwrap()
}

#[test]
fn a_refused_call_names_the_buffer_and_writes_no_offset() {
    let stacking = Stacking::new(&chain(), &[], &Auto, &quick()).unwrap();
    let mut offsets = [7; 3];
    let above = StackingError::AboveMaximum {
        buffer: 1,
        size: 33,
        maximum: 32,
    };
    let short = StackingError::WrongLength {
        expected: 3,
        found: 2,
    };
    assert_eq!(
        stacking.place(&[1, 33, 1], &mut offsets),
        Err(above.clone())
    );
    assert_eq!(stacking.place(&[1, 1], &mut offsets), Err(short.clone()));
    assert_eq!(stacking.place(&[1, 1, 1], &mut offsets[..2]), Err(short));
    assert_eq!(offsets, [7; 3]);
    assert_eq!(
        Stacking::new(&chain(), &[vec![1, 33, 1]], &Auto, &quick()),
        Err(above)
    );
}

#[test]
fn stored_sequences_are_verified() {
    let refused = |problem: &Problem, sequences: &[Vec<u32>]| {
        Stacking::from_sequences(problem, sequences).is_err()
    };
    assert!(!refused(&chain(), &[vec![0, 2, 1]]));
    for sequence in [vec![0, 1], vec![0, 1, 1], vec![0, 1, 3], vec![0, 1, 2, 2]] {
        assert!(refused(&chain(), &[sequence]));
    }
    assert!(refused(&chain(), &[]));
    let small = Problem::builder(chain().buffers().to_vec()).memories([Memory::new(96)]);
    let small = small.build().unwrap();
    assert!(refused(&small, &[vec![0, 1, 2]]) && !refused(&small, &[vec![0, 2, 1]]));
}

#[test]
fn capacities_hold_at_the_maxima_and_several_memories_are_refused() {
    let tight = Stacking::new(&chain(), &[], &Auto, &quick().with_capacity(95));
    assert!(matches!(
        tight,
        Err(StackingError::Plan(PlanError::DoesNotFit(_)))
    ));
    let two = Problem::builder(chain().buffers().to_vec()).memories([Memory::UNLIMITED; 2]);
    let two = Stacking::new(&two.build().unwrap(), &[], &Auto, &quick());
    assert!(matches!(two, Err(StackingError::Invalid(_))));
}

#[test]
fn a_gap_that_keeps_a_window_frees_nothing() {
    let windowed = Buffer::new(0, 3, 16).with_gap(Gap::new(1, 2).with_window(0..4));
    let problem = Problem::new([windowed, Buffer::new(1, 2, 8)]).unwrap();
    let stacking = Stacking::new(&problem, &[vec![2, 8]], &Auto, &quick()).unwrap();
    assert_eq!(stacking.arena_bytes(), 24);
}
