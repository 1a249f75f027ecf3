//! What finite differences and ONNX's node cases leave out: kinks, odd values and refusals.

use tenpool::tensor::Bool;

use crate::case::{Case, op};

/// The gradient by the first variable of the outputs' sum.
fn slopes(case: &Case) -> Vec<f32> {
    let labels: Vec<_> = case.run().unwrap().iter().map(|y| y - 0.5).collect();
    case.gradients(&labels, true).remove(0)
}

#[test]
fn kinks_follow_pytorch() {
    let x = |name| op(name).values(&[5], &[-1.0, 0.0, 3.0, 6.0, 6.0]);
    assert_eq!(slopes(&x("Relu")), [0.0, 0.0, 1.0, 1.0, 1.0]);
    let relu6 = x("Clip").fixed(&[], &[0f32]).fixed(&[], &[6f32]);
    assert_eq!(slopes(&relu6), [0.0, 0.0, 1.0, 0.0, 0.0]);
    assert_eq!(slopes(&x("Abs")), [-1.0, 0.0, 1.0, 1.0, 1.0]);
    assert_eq!(
        slopes(&x("Max").fixed(&[], &[3f32])),
        [0.0, 0.0, 0.5, 1.0, 1.0]
    );
    assert_eq!(slopes(&x("ReduceMax")), [0.0, 0.0, 0.0, 0.5, 0.5]);
    assert_eq!(slopes(&op("ReduceL2").values(&[2], &[0.0; 2])), [0.0; 2]);
}

#[test]
fn nan_is_not_hidden() {
    let names = "Relu Clip Exp Erf Tanh Sigmoid Swish Gelu HardSigmoid HardSwish LeakyRelu Elu \
        Softplus Mish Sign Softmax LogSoftmax ReduceMax ReduceMin ReduceLogSumExp";
    for name in names.split_whitespace() {
        let outputs = op(name).values(&[3], &[1.0, f32::NAN, 2.0]).run().unwrap();
        assert!(outputs[outputs.len() / 2].is_nan(), "{name}: {outputs:?}");
    }
}

#[test]
fn activations_saturate() {
    let huge = [f32::NEG_INFINITY, -1e30, -200.0, 200.0, 1e30, f32::INFINITY];
    let run = |name, x: &[f32]| op(name).values(&[x.len()], x).run().unwrap();
    assert_eq!(run("Sigmoid", &huge), [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    for name in ["Tanh", "Erf"] {
        assert_eq!(
            run(name, &huge),
            [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0],
            "{name}"
        );
    }
    for name in ["Gelu", "Swish", "Softplus", "Mish", "HardSwish"] {
        assert_eq!(run(name, &huge[1..5]), [0.0, 0.0, 200.0, 1e30], "{name}");
    }
    assert_eq!(run("Exp", &huge), [[0.0; 3], [f32::INFINITY; 3]].concat());
    assert_eq!(
        run("Softmax", &[f32::NEG_INFINITY, f32::MIN, 5.0]),
        [0.0, 0.0, 1.0]
    );
}

#[test]
fn long_sums_stay_accurate() {
    for dims in [[1 << 20, 1], [1 << 16, 16]] {
        let x = op("ReduceMean").values(&dims, &vec![0.1; 1 << 20]);
        let mean = x.list(&[0]).run().unwrap()[0];
        assert!((mean - 0.1).abs() < 1e-6, "{dims:?}: {mean}");
    }
}

#[test]
fn dropout_drops_its_ratio_and_follows_its_seed() {
    let ones = op("Dropout")
        .values(&[40_000], &[1.0; 40_000])
        .fixed(&[], &[0.25f32]);
    let training = ones.clone().fixed(&[], &[Bool(1)]);
    let [first, again, other] =
        [1, 1, 2].map(|seed| training.clone().with("seed", seed).run().unwrap());
    assert!(first == again);
    assert!(first.iter().all(|&y| y == 0.0 || y == 1.0 / 0.75));
    let share = |a: &[f32], b: &[f32]| {
        let both = a.iter().zip(b).filter(|&(&a, &b)| a == 0.0 && b == 0.0);
        both.count() as f32 / 40_000.0
    };
    assert!((share(&first, &first) - 0.25).abs() < 0.01);
    for independent in [&other[..], &first[1..], &first[1024..]] {
        assert!((share(&first, independent) - 0.0625).abs() < 0.01);
    }
    assert!(ones.run().unwrap().iter().all(|&y| y == 1.0));
}

#[test]
fn a_concatenation_may_have_more_parts_than_a_step_has_inputs() {
    let parts = (0..150).fold(op("Concat"), |case, part| case.values(&[1], &[part as f32]));
    let expected: Vec<_> = (0..150).map(|part| part as f32).collect();
    assert_eq!(parts.with("axis", 0).run().unwrap(), expected);
}

#[test]
fn a_sequence_can_only_be_indexed() {
    let x = op("SplitToSequence").values(&[5], &[0.0, 1.0, 2.0, 3.0, 4.0]);
    assert_eq!(
        x.clone().with("keepdims", 0).member(3).run().unwrap(),
        [3.0]
    );
    assert_eq!(
        x.clone().list(&[1, 3, 1]).member(1).run().unwrap(),
        [1.0, 2.0, 3.0]
    );
    let pairs = x.fixed(&[], &[2i64]);
    assert_eq!(pairs.clone().member(-1).run().unwrap(), [4.0]);
    assert!(pairs.clone().member(3).run().is_err());
    assert!(pairs.run().is_err());
}

#[test]
fn refusals_name_the_node_and_the_cause() {
    let x = |name| op(name).var(&[2, 3]);
    for (case, cause) in [
        (x("Add").var(&[2]), "do not broadcast"),
        (x("Add").list(&[1, 2, 3]), "different types"),
        (
            x("Gather").list(&[0, 2]),
            "index 2 is outside an axis of length 2",
        ),
        (x("Reshape").list(&[-1, -1]), "cannot reshape"),
        (
            x("Expand").list(&[1 << 40, 1 << 40, 1, 1]),
            "bytes in a tensor",
        ),
        (x("Transpose").with("perm", [0, 0]), "listed twice"),
        (
            x("Softmax").with("axis", i64::MIN),
            "outside a tensor of 2 axes",
        ),
        (x("Relu").with("alpha", 1.0), "alpha"),
        (
            x("Resize").skip().var(&[2]),
            "must be known before the model runs",
        ),
        (
            x("Slice").list(&[0]).list(&[1]).list(&[0]).list(&[0]),
            "step along axis 0 is zero",
        ),
    ] {
        let message = case.run().unwrap_err().to_string();
        assert!(
            message.contains(cause) && message.contains("y0"),
            "{message}"
        );
    }
}

#[test]
fn nearest_resizing_picks_the_pixel_that_integers_do() {
    for (from, to) in [
        (14, 18),
        (7, 9),
        (28, 36),
        (62, 14),
        (21, 27),
        (49, 63),
        (26, 22),
    ] {
        let pixels: Vec<f32> = (0..from).map(|at| at as f32).collect();
        let resize = |coordinates, rounding| {
            let case = op("Resize")
                .values(&[from], &pixels)
                .skip()
                .skip()
                .list(&[to as i64]);
            let case = case.with("coordinate_transformation_mode", coordinates);
            case.with("nearest_mode", rounding).run().unwrap()
        };
        let picks = |source: &dyn Fn(usize) -> usize| {
            Vec::from_iter((0..to).map(|at| source(at).min(from - 1) as f32))
        };
        assert_eq!(resize("asymmetric", "floor"), picks(&|at| at * from / to));
        assert_eq!(
            resize("asymmetric", "ceil"),
            picks(&|at| (at * from).div_ceil(to))
        );
        assert_eq!(
            resize("half_pixel", "round_prefer_ceil"),
            picks(&|at| (2 * at + 1) * from / (2 * to))
        );
    }
}

#[test]
fn clip_without_bounds_limits_infinities() {
    for opset in [9, 13] {
        let case = op("Clip").values(&[2], &[f32::NEG_INFINITY, f32::INFINITY]);
        assert_eq!(case.opset(opset).run().unwrap(), [f32::MIN, f32::MAX]);
    }
}
