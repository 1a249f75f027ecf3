//! Recomputation and swapping.

use tenpool::schedule::{Options, Schedule, Step, StorageKind, ValueId, ValueKind};

use crate::networks::{mobilenet_v2, tower};
use crate::sketch::{Sketch, read};

const MIB: u64 = 1 << 20;

fn repeated(schedule: &Schedule) -> Vec<usize> {
    schedule.recomputed().map(|step| step.index()).collect()
}

/// Values of 100 bytes, made at these costs, that wait while a step takes 1,000 bytes of scratch.
fn waiting(costs: &[f64]) -> Sketch {
    let mut sketch = Sketch::default();
    let values: Vec<_> = costs
        .iter()
        .map(|&seconds| sketch.make(100, Step::new(seconds)))
        .collect();
    let first = sketch.make(0, Step::new(10.0).reads(values.clone()));
    let second = sketch.make(0, read([first]).scratch(1000));
    sketch.add(read([second]).reads(values));
    sketch
}

fn swapping(options: &mut Options, budget: u64) {
    (options.budget, options.swap, options.recompute) = (Some(budget), true, false);
    (options.look_ahead, options.swap_bytes_per_second) = (0, 100.0);
}

#[test]
fn the_cheapest_values_are_recomputed_and_no_more() {
    let sketch = waiting(&[3.0, 1.0, 4.0, 2.0]);
    for (budget, seconds) in [
        (1400, 0.0),
        (1399, 1.0),
        (1200, 3.0),
        (1100, 6.0),
        (1000, 10.0),
    ] {
        assert_eq!(
            sketch
                .schedule(|options| options.budget = Some(budget))
                .added_seconds,
            seconds
        );
    }
}

#[test]
fn only_negligible_steps_are_repeated_unasked() {
    let sketch = waiting(&[3.0, 0.001]);
    assert_eq!(repeated(&sketch.schedule(|_| ())), [1]);
    assert_eq!(
        repeated(&sketch.schedule(|options| options.negligible_share = 0.0)),
        [0usize; 0]
    );
    assert_eq!(
        repeated(&sketch.schedule(|options| options.budget = Some(1200))),
        [0usize; 0]
    );
}

#[test]
fn each_value_takes_the_cheaper_of_recomputing_and_swapping() {
    let schedule = waiting(&[0.5, 9.0]).schedule(|options| {
        swapping(options, 1000);
        options.recompute = true;
    });
    assert_eq!(
        (repeated(&schedule), schedule.swapped().count()),
        (vec![0], 1)
    );
    assert_eq!(schedule.added_seconds, 2.5);
}

#[test]
fn a_negligible_step_spares_a_swap_even_with_recomputation_off() {
    let schedule = waiting(&[0.001, 9.0]).schedule(|options| swapping(options, 1000));
    assert_eq!(
        (repeated(&schedule), schedule.swapped().count()),
        (vec![0], 1)
    );
}

#[test]
fn nothing_is_recomputed_across_an_update_or_against_its_flag() {
    for (updated, repeatable, peak) in [
        (false, true, 1000),
        (true, true, 1100),
        (false, false, 1100),
    ] {
        let mut sketch = Sketch::default();
        let [weight, other] = [8, 8].map(|bytes| sketch.value(bytes, ValueKind::External));
        let step = read([weight]);
        let source = sketch.make(
            100,
            if repeatable {
                step
            } else {
                step.not_repeatable()
            },
        );
        let saved = sketch.make(100, read([source]));
        let token = sketch.make(0, read([saved]));
        let target = if updated { weight } else { other };
        let token = sketch.make(0, read([token]).updates([target]).scratch(1000));
        sketch.add(read([token, saved]));
        assert_eq!(
            sketch
                .schedule(|options| options.budget = Some(0))
                .peak_bytes,
            peak
        );
    }
}

/// Forward and backward through `layers` equal layers.
fn chain(layers: usize) -> Sketch {
    let mut sketch = Sketch::default();
    let mut saved = vec![sketch.value(1, ValueKind::External)];
    for layer in 0..layers {
        saved.push(sketch.make(1, read([saved[layer]])));
    }
    let mut gradient = sketch.make(1, read([saved[layers]]).not_repeatable());
    for &input in saved[1..layers].iter().rev() {
        gradient = sketch.make(1, read([gradient, input]).in_place(0, 0).not_repeatable());
    }
    sketch
}

#[test]
fn a_chain_fits_twice_its_square_root_for_one_more_pass() {
    let schedule = chain(400).schedule(|options| options.budget = Some(40));
    assert!(
        schedule.peak_bytes <= 40 && schedule.added_seconds <= 370.0,
        "{}",
        schedule.added_seconds
    );
}

#[test]
fn tighter_budgets_recompute_recursively() {
    let schedule = chain(400).schedule(|options| options.budget = Some(14));
    assert!(
        schedule.peak_bytes <= 14 && schedule.added_seconds < 2.0 * 400.0,
        "{}",
        schedule.added_seconds
    );
}

#[test]
fn weights_stream_only_as_far_as_needed() {
    let mut sketch = Sketch::default();
    let mut x = sketch.value(10, ValueKind::External);
    for _ in 0..10 {
        let weight = sketch.value(100, ValueKind::Streamed { load_seconds: 1.0 });
        x = sketch.make(10, read([x, weight]));
    }
    // With one step of look-ahead, two streamed weights are in the arena at a time.
    for (budget, look_ahead, peak, loads) in [
        (1020, 1, 1020, 0),
        (620, 0, 620, 5),
        (620, 1, 620, 6),
        (0, 0, 120, 10),
        (0, 1, 220, 10),
    ] {
        let schedule = sketch.schedule(|options| {
            swapping(options, budget);
            options.look_ahead = look_ahead;
        });
        assert_eq!(schedule.peak_bytes, peak);
        assert!(
            schedule.swapped().count() <= loads,
            "{budget}: {}",
            schedule.swapped().count()
        );
        assert_eq!(schedule.added_seconds, schedule.swapped().count() as f64);
    }
}

#[test]
fn only_swappable_state_leaves() {
    let mut sketch = Sketch::default();
    let [fixed, free]: [ValueId; 2] =
        [false, true].map(|swappable| sketch.value(100, ValueKind::State { swappable }));
    let token = sketch.make(0, read([]).scratch(1000));
    sketch.add(read([token]).updates([fixed, free]));
    let schedule = sketch.schedule(|options| swapping(options, 0));
    let kinds: Vec<_> = schedule
        .swapped()
        .map(|storage| schedule.storages[storage.index()].kind)
        .collect();
    assert_eq!(
        (schedule.peak_bytes, kinds),
        (1100, vec![StorageKind::State(free)])
    );
}

#[test]
fn mobilenet_trains_in_half_its_memory_for_a_fraction_of_a_forward_pass() {
    let network = mobilenet_v2();
    let sketch = Sketch {
        graph: network.graph,
    };
    assert!(
        sketch
            .schedule(|options| options.negligible_share = 0.0)
            .peak_bytes
            > 800 * MIB
    );
    let schedule = sketch.schedule(|options| options.budget = Some(415 * MIB));
    assert!(schedule.peak_bytes <= 415 * MIB);
    assert!(schedule.added_seconds < 0.3 * network.forward_seconds);
}

#[test]
fn a_very_deep_network_fits_a_tenth_of_its_memory() {
    let network = tower(20_000);
    let sketch = Sketch {
        graph: network.graph,
    };
    let budget = sketch
        .schedule(|options| *options = Options::plain())
        .peak_bytes
        / 10;
    let schedule = sketch.schedule(|options| options.budget = Some(budget));
    assert!(schedule.peak_bytes <= budget && schedule.added_seconds < network.forward_seconds);
}

#[test]
fn a_step_that_also_writes_an_output_is_repeated() {
    // As batch normalisation does, with its running statistics.
    let mut sketch = Sketch::default();
    let statistics = sketch.value(4, ValueKind::Output);
    let wide = sketch.make(400, read([]).writes([statistics]));
    let narrow = sketch.make(10, read([wide]));
    let mixed = sketch.make(10, read([narrow]).scratch(400));
    sketch.output(10, read([mixed, wide, statistics]));
    let schedule = sketch.schedule(|options| options.budget = Some(0));
    assert_eq!(
        (schedule.peak_bytes, schedule.recomputed().count()),
        (424, 1)
    );
    assert_eq!(
        schedule.place_of(statistics),
        Some(schedule.entries[0].writes[0])
    );
}

#[test]
fn an_empty_value_orders_steps_without_tying_their_repeats() {
    // As between steps that draw random numbers, and can draw them again.
    let mut sketch = Sketch::default();
    let token = sketch.value(0, ValueKind::Temporary);
    let first = sketch.make(10, read([]).writes([token]).not_repeatable());
    let mask = sketch.make(400, read([token]));
    let narrow = sketch.make(10, read([mask, first]));
    let mixed = sketch.make(10, read([narrow]).scratch(400));
    sketch.output(10, read([mixed, mask]));
    assert_eq!(
        sketch
            .schedule(|options| options.budget = Some(0))
            .peak_bytes,
        420
    );
}
