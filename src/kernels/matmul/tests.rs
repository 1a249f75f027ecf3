use proptest::prelude::*;
use smallvec::smallvec;

use super::{Axes, Axis, Product};
use crate::kernels::dense::tile::{Addend, Finish};
use crate::kernels::testing::{check_everywhere, noise, poison, seeded};

/// The strides of a batch, its rows and its columns: by rows, by columns, with the batch
/// innermost, or one matrix for the whole batch.
fn strides(layout: usize, [batch, rows, columns]: [usize; 3]) -> [usize; 3] {
    [
        [rows * columns, columns, 1],
        [rows * columns, 1, rows],
        [1, columns * batch, batch],
        [0, columns, 1],
    ][layout]
}

fn check([batch, rows, depth, columns]: [usize; 4], layouts: [usize; 2]) {
    let (left, right) = (
        noise(batch * rows * depth, 1),
        noise(batch * depth * columns, 2),
    );
    let (a, b) = (
        strides(layouts[0], [batch, rows, depth]),
        strides(layouts[1], [batch, depth, columns]),
    );
    let len = batch * rows * columns;
    let (bias, residual) = (noise(columns, 3), noise(len, 4));
    let plain: Vec<f64> = (0..len)
        .map(|at| {
            let (n, i, j) = (at / columns / rows, at / columns % rows, at % columns);
            let term = |k| {
                f64::from(left[n * a[0] + i * a[1] + k * a[2]])
                    * f64::from(right[n * b[0] + k * b[1] + j * b[2]])
            };
            (0..depth).map(term).sum()
        })
        .collect();
    let axis = |len, strides| Axis { len, strides };
    let axes = Axes {
        batch: smallvec![axis(batch, [a[0], b[0]])],
        rows: axis(rows, [a[1], 0]),
        inner: axis(depth, [a[2], b[1]]),
        columns: axis(columns, [0, b[2]]),
    };
    let run = |target, finish, mut result: Vec<f32>| {
        let product = Product::new(target, axes.clone());
        product.run(
            [&left, &right],
            finish,
            &mut result,
            &mut poison(product.scratch_len()),
        );
        result
    };
    check_everywhere(&plain, |target| run(target, Finish::default(), poison(len)));

    let finished = |at: usize| {
        (0.5 * plain[at] + f64::from(bias[at % columns] + residual[at])).clamp(-1.0, 9.0)
    };
    let finish = Finish {
        alpha: Some(0.5),
        column_bias: Some(&bias),
        addend: Addend::Rows(&residual, columns),
        clamp: Some([-1.0, 9.0]),
        ..Finish::default()
    };
    check_everywhere(&(0..len).map(finished).collect::<Vec<_>>(), |target| {
        let apart = run(target, finish, poison(len));
        assert_eq!(
            apart,
            run(
                target,
                Finish {
                    addend: Addend::Output,
                    ..finish
                },
                residual.clone()
            )
        );
        apart
    });
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_strides_match_plain_loops(batch in 1..4usize, rows in 1..20usize, depth in 0..40usize, columns in 1..70usize, layouts in [0..4usize, 0..4usize]) {
        check([batch, rows, depth, columns], layouts);
    }
}

#[test]
fn shapes_of_several_blocks_match_plain_loops() {
    for layouts in [[0, 0], [0, 1], [1, 0]] {
        for sizes in [
            [1, 9, 400, 250],
            [1, 70, 390, 9],
            [2, 1, 403, 300],
            [3, 5, 77, 1],
            [2, 3, 0, 4],
        ] {
            check(sizes, layouts);
        }
    }
}
