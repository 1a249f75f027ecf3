use tenpool::arena::Memory;
use tenpool::planners::Auto;
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Allocation, Eviction, Lifespan, Pool, Swap, TensorId};
use tenpool::tensor::Initializer;

use super::{residents, swapping};
use crate::common::*;

const LAYERS: u32 = 8;

/// Three steps of a chain of `x * w` layers, forward and back. Returns the arena's size and the
/// bits of the weights.
fn train(swap: Option<Swap>) -> (u64, Vec<u32>) {
    let mut pool = Pool::new();
    pool.set_swap(swap.map(|swap| swap.eviction(Eviction::WhenIdle(1))))
        .unwrap();
    let back = |layer| 2 * LAYERS - 1 - layer;
    let mut add = |name: String, orders: Vec<u32>, lifespan| {
        let request = floats(&name, 64).orders(orders).lifespan(lifespan);
        pool.request(request.initializer(Initializer::HeUniform))
            .unwrap()
    };
    let weights: Vec<_> = (0..LAYERS)
        .map(|l| add(format!("w{l}"), vec![l, back(l)], Lifespan::MAX))
        .collect();
    let values: Vec<_> = (0..=LAYERS)
        .map(|l| {
            add(
                format!("x{l}"),
                vec![l.saturating_sub(1), l, back(l)],
                Lifespan::ITERATION,
            )
        })
        .collect();
    let error = add(
        "error".into(),
        (LAYERS..2 * LAYERS).collect(),
        Lifespan::BACKWARD,
    );
    pool.finalize(&Auto, 0..=2 * LAYERS - 1).unwrap();
    pool.allocate_with(Allocation::new().poison(true)).unwrap();

    for order in (0..3).flat_map(|_| 0..2 * LAYERS) {
        pool.begin(order).unwrap();
        let layer = order.min(back(order)) as usize;
        if order < LAYERS {
            let ([y], inputs) = pool.lend(order, [values[layer + 1]]).unwrap();
            let [x, w] = [values[layer], weights[layer]].map(|id| inputs.read::<f32>(id).unwrap());
            for (index, y) in y.into_slice::<f32>().unwrap().iter_mut().enumerate() {
                *y = x[index] * (1.0 + w[index]);
            }
        } else {
            let (outputs, inputs) = pool.lend(order, [weights[layer], error]).unwrap();
            let [w, e] = outputs.map(|output| output.into_slice::<f32>().unwrap());
            for (index, x) in inputs
                .read::<f32>(values[layer])
                .unwrap()
                .iter()
                .enumerate()
            {
                (w[index], e[index]) = (w[index] - e[index] * x, e[index] * (1.0 + w[index]));
            }
        }
        pool.end(order).unwrap();
    }
    let mut bits = Vec::new();
    for (order, &weight) in (0..).zip(&weights) {
        pool.begin(order).unwrap();
        let values = pool.read::<f32>(weight).unwrap();
        assert!(values.iter().all(|value| value.is_finite()));
        bits.extend(values.iter().map(|value| value.to_bits()));
    }
    (pool.planned_bytes(), bits)
}

#[test]
fn s3_training_is_bit_identical_in_a_smaller_arena() {
    let (whole, swapped) = (train(None), train(Some(Swap::new())));
    assert_eq!((whole.0 / 256, swapped.0 / 256), (18, 4));
    assert_eq!(whole.1, swapped.1);
}

#[test]
fn s8_any_look_ahead_trains_alike() {
    let expected = train(None).1;
    for (ahead, behind) in [(1, 0), (2, 1), (3, 0), (0, 4), (7, 2)] {
        let swap = Swap::new().look_ahead(ahead).write_behind(behind);
        assert_eq!(train(Some(swap)).1, expected, "{ahead} {behind}");
    }
}

#[test]
fn stress12_look_ahead_beyond_the_schedule() {
    let swap = Swap::new().look_ahead(u32::MAX).write_behind(u32::MAX);
    assert_eq!(train(Some(swap)).1, train(None).1);
}

fn stays(pool: &Pool, id: TensorId) -> Vec<(u32, u32)> {
    pool.placements(id)
        .unwrap()
        .map(|p| p.orders.into_inner())
        .collect()
}

#[test]
fn s8_look_ahead_loads_early_into_bytes_planned_early() {
    let (mut pool, flash) = swapping(Swap::new().look_ahead(2));
    let ids = [("0", 0), ("1", 1), ("2", 2), ("3", 3), ("4", 4)].map(|(name, order)| {
        pool.request(
            floats(name, 4)
                .orders([order])
                .lifespan(Lifespan::INFERENCE),
        )
        .unwrap()
    });
    ready(&mut pool, 0..=4);
    assert_eq!(
        ids.map(|id| stays(&pool, id)[0]),
        [(0, 0), (0, 1), (0, 2), (1, 3), (2, 4)]
    );
    for (order, id) in (0..).zip(ids) {
        put(&mut pool, order, id, 1.0);
    }
    pool.flush().unwrap();
    flash.take_log();

    pool.begin(0).unwrap();
    flash.await_log("rr");
    assert!(pool.get(ids[1]).is_ok());
    assert_eq!(residents(&pool), "01");
    assert_eq!(failure(pool.prefetch(3)), TooEarly(3));
    pool.end(0).unwrap();
    assert!(pool.get(ids[2]).is_ok());
    assert_eq!(
        (residents(&pool), flash.take_log()),
        ("12".into(), "rrr".into())
    );
}

#[test]
fn eviction_picks_the_idle_periods() {
    let expected = [
        (Eviction::Never, vec![(0, 20)]),
        (
            Eviction::WhenIdle(1),
            vec![(0, 2), (4, 6), (10, 12), (19, 20)],
        ),
        (Eviction::WhenIdle(5), vec![(0, 6), (10, 12), (19, 20)]),
        (Eviction::WhenIdle(6), vec![(0, 12), (19, 20)]),
        (Eviction::After(vec![5, 7, 0]), vec![(0, 6), (10, 20)]),
    ];
    for (eviction, expected) in expected {
        let mut pool = Pool::new();
        pool.set_swap(Some(Swap::new().look_ahead(1).write_behind(1)))
            .unwrap();
        let id = pool
            .request(floats("t", 4).orders([0, 1, 5, 11, 20]))
            .unwrap();
        let other = pool.request(floats("other", 4).orders([0, 20])).unwrap();
        pool.set_eviction(id, eviction).unwrap();
        pool.finalize(&Auto, 0..=20).unwrap();
        assert_eq!(
            (stays(&pool, id), stays(&pool, other)),
            (expected, vec![(0, 20)])
        );
    }
}

#[test]
fn a_borrowed_arena_swaps_on_the_calling_thread() {
    let mut arena = [0.0f32; 4];
    let (mut pool, flash) = swapping(Swap::new());
    let saved = pool.request(floats("saved", 4).orders([0, 2])).unwrap();
    let other = pool.request(floats("other", 4).orders([1])).unwrap();
    pool.finalize(&Auto, 0..=2).unwrap();
    pool.allocate_with(Allocation::new().arena(0, &mut arena[..]))
        .unwrap();
    put(&mut pool, 0, saved, 1.0);
    assert!(matches!(pool.start_unload(0).unwrap().poll(), Some(Ok(()))));
    put(&mut pool, 1, other, 2.0);
    assert_eq!(
        (value(&mut pool, 2, saved), flash.take_log()),
        (1.0, "wr".into())
    );
}

#[test]
fn a_static_arena_swaps_in_the_background() {
    let (mut pool, flash) = swapping(Swap::new());
    let saved = pool.request(floats("saved", 4).orders([0, 2])).unwrap();
    pool.finalize(&Auto, 0..=2).unwrap();
    let arena = Memory::from_static(vec![0.0f32; 4].leak());
    pool.allocate_with(Allocation::new().arena(0, arena))
        .unwrap();
    put(&mut pool, 0, saved, 1.0);
    flash.stall(true);
    let finished = pool.start_unload(0).unwrap().poll();
    flash.stall(false);
    assert!(finished.is_none());
    assert_eq!(value(&mut pool, 2, saved), 1.0);
}

#[test]
fn case7_bytes_in_transfer_are_not_reused() {
    for (behind, bytes) in [(2, 128), (0, 64)] {
        let (mut pool, flash) = swapping(Swap::new().write_behind(behind));
        let moving = pool.request(floats("moving", 16).orders([1, 9])).unwrap();
        let next = pool.request(floats("next", 16).orders([2])).unwrap();
        pool.set_eviction(next, Eviction::Never).unwrap();
        ready(&mut pool, 0..=9);
        assert_eq!(pool.planned_bytes(), bytes);
        put(&mut pool, 1, moving, 1.0);
        flash.stall(true);
        pool.end(1).unwrap();
        flash.await_log("w");
        std::thread::scope(|scope| {
            let step = scope.spawn(|| put(&mut pool, 2, next, 2.0));
            // With bytes of its own the step must not wait. Without, give it time to go wrong.
            if behind > 0 {
                step.join().unwrap();
            } else {
                std::thread::sleep(std::time::Duration::from_millis(20));
                assert!(!step.is_finished());
            }
            flash.stall(false);
        });
        assert_eq!(value(&mut pool, 9, moving), 1.0);
    }
}
