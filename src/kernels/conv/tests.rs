use proptest::prelude::*;

use super::plan::{Pass, Plan};
use super::pooled::Pooled;
use super::shape::{Epilogue, Shape};
use super::with_plan;
use crate::kernels::dense::tile::Addend;
use crate::kernels::dense::window::Window;
use crate::kernels::testing::{
    centred, check_everywhere, meetings, noise, poison, seeded, windows,
};
use crate::kernels::threads::Target;

/// The lengths of the input, the weights and the output.
fn lengths(shape: &Shape) -> [usize; 3] {
    let Shape {
        batch,
        groups,
        inputs,
        outputs,
        window,
    } = *shape;
    [
        batch * inputs * window.input_len(),
        outputs * shape.filter_len(),
        batch * outputs * window.output_len(),
    ]
    .map(|len| len * groups)
}

/// Visits every multiplication, with its output channel and its places in the three tensors.
fn for_each_term(shape: &Shape, mut visit: impl FnMut(usize, [usize; 3])) {
    let Shape {
        batch,
        groups,
        inputs,
        outputs,
        window,
    } = *shape;
    let meetings = meetings(&window);
    for plane in 0..batch * groups * outputs {
        let channel = plane % (groups * outputs);
        for input in 0..inputs {
            let x = (plane / outputs * inputs + input) * window.input_len();
            let (w, y) = (
                (channel * inputs + input) * window.taps(),
                plane * window.output_len(),
            );
            for &[output, tap, position] in &meetings {
                visit(channel, [x + position, w + tap, y + output]);
            }
        }
    }
}

fn check(shape: Shape) {
    let tensors = [0, 1, 2].map(|i| noise(lengths(&shape)[i], i as u64));
    let scale = noise(shape.groups * shape.outputs, 3);
    for (pass, [a, b], result, channels, row) in [
        (
            Pass::Forward,
            [0, 1],
            2,
            shape.outputs,
            shape.window.output_len(),
        ),
        (
            Pass::Input,
            [2, 1],
            0,
            shape.inputs,
            shape.window.input_len(),
        ),
        (Pass::Weights, [0, 2], 1, shape.outputs, shape.filter_len()),
    ] {
        let len = tensors[result].len();
        let (mut plain, mut scaled) = (vec![0.0; len], vec![0.0; len]);
        for_each_term(&shape, |channel, at| {
            let term = f64::from(tensors[a][at[a]]) * f64::from(tensors[b][at[b]]);
            plain[at[result]] += term;
            scaled[at[result]] += term * f64::from(scale[channel]);
        });
        let run = |target, epilogue, mut result: Vec<f32>| {
            with_plan(target, shape, pass, |plan| {
                plan.run(
                    [&tensors[a], &tensors[b]],
                    epilogue,
                    &mut result,
                    &mut poison(plan.scratch_len()),
                );
            });
            result
        };
        check_everywhere(&plain, |target| {
            run(target, Epilogue::default(), poison(len))
        });

        let (bias, residual) = (noise(shape.groups * channels, 4), noise(len, 5));
        let takes_residual =
            super::depthwise::Depthwise::new(Target::new(1), shape, pass).is_none();
        let full = pass != Pass::Weights;
        for (index, value) in scaled.iter_mut().enumerate() {
            *value += f64::from(residual[index]) * f64::from(takes_residual);
            if full {
                *value = (*value + f64::from(bias[index / row % bias.len()])).clamp(-3.0, 20.0);
            }
        }
        let epilogue = Epilogue {
            scale: Some(&scale),
            bias: full.then_some(&bias),
            residual: Addend::Rows(&residual, row),
            clamp: full.then_some([-3.0, 20.0]),
        };
        check_everywhere(&scaled, |target| {
            let apart = run(target, epilogue, poison(len));
            assert_eq!(
                apart,
                run(
                    target,
                    Epilogue {
                        residual: Addend::Output,
                        ..epilogue
                    },
                    residual.clone()
                )
            );
            apart
        });
    }
}

fn dense(batch: usize, inputs: usize, outputs: usize, window: Window) -> Shape {
    Shape {
        batch,
        groups: 1,
        inputs,
        outputs,
        window,
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_window_matches_plain_loops(window in windows(), batch in 1..3usize, groups in 1..3usize, inputs in 1..5usize, outputs in 1..10usize) {
        check(Shape { batch, groups, inputs, outputs, window });
    }

    #[test]
    fn depthwise_matches_plain_loops(window in windows(), batch in 1..3usize, groups in 1..6usize) {
        check(Shape { batch, groups, inputs: 1, outputs: 1, window });
    }
}

#[test]
fn shapes_of_several_blocks_match_plain_loops() {
    check(dense(1, 390, 7, centred([7, 7], 1, 1)));
    check(dense(9, 5, 390, centred([5, 9], 1, 1)));
    check(Shape {
        groups: 2,
        ..dense(2, 5, 6, centred([29, 31], 1, 1))
    });
    check(dense(2, 45, 5, centred([14, 14], 3, 2)));
    check(dense(1, 3, 4, centred([41, 43], 7, 2)));
    for stride in [1, 2] {
        check(Shape {
            groups: 3,
            ..dense(2, 1, 1, centred([70, 112], 3, stride))
        });
    }
}

#[test]
fn winograd_matches_plain_loops() {
    let unpadded = Window {
        output: [9, 12],
        pad: [0, 2],
        ..centred([11, 10], 3, 1)
    };
    for shape in [
        dense(3, 67, 25, centred([5, 7], 3, 1)),
        dense(1, 24, 67, unpadded),
        dense(1, 24, 24, centred([21, 45], 3, 1)),
    ] {
        assert!(super::winograd::shape_for(shape, Pass::Input).is_some());
        check(shape);
    }
}

#[test]
fn pooling_by_bands_matches_pooling_afterwards() {
    let shape = dense(2, 2, 23, centred([131, 133], 1, 1));
    let [x, weights] = [0, 1].map(|i| noise(lengths(&shape)[i], i as u64));
    let mut whole = vec![0.0; lengths(&shape)[2]];
    for_each_term(&shape, |_, at| {
        whole[at[2]] += f64::from(x[at[0]] * weights[at[1]])
    });
    let pool = centred(shape.window.output, 3, 2);
    let mut expected = vec![f64::NEG_INFINITY; 2 * 23 * pool.output_len()];
    let meetings = meetings(&pool);
    for (plane, pooled) in whole
        .chunks(pool.input_len())
        .zip(expected.chunks_mut(pool.output_len()))
    {
        for &[output, _, input] in &meetings {
            pooled[output] = pooled[output].max(plane[input]);
        }
    }
    check_everywhere(&expected, |target| {
        let (plan, mut y) = (Pooled::new(target, shape, pool), poison(expected.len()));
        plan.run(
            [&x, &weights],
            Epilogue::default(),
            &mut y,
            &mut poison(plan.scratch_len()),
        );
        y
    });
}

#[test]
fn scratch_is_small_at_any_batch() {
    for (channels, side) in [(64, 56), (128, 28), (256, 14), (512, 7), (64, 224)] {
        for (kernel, stride) in [(3, 1), (3, 2), (1, 1)] {
            for pass in [Pass::Forward, Pass::Input, Pass::Weights] {
                let shape = dense(4096, channels, channels, centred([side; 2], kernel, stride));
                let bytes = 4 * with_plan(Target::new(1), shape, pass, |plan| plan.scratch_len());
                assert!(bytes < 5 << 19, "{shape:?} {pass:?} takes {bytes}");
            }
        }
    }
}
