//! Every gradient against finite differences.

use tenpool::tensor::Bool;

use crate::case::{Case, op, scattered};

#[test]
fn functions_of_one_tensor() {
    let everywhere = "Neg Abs Exp Expm1 Erf Tanh Sigmoid Swish Gelu HardSigmoid HardSwish Relu \
        LeakyRelu ThresholdedRelu Elu Selu Celu Shrink Softplus Softsign Mish Sign Floor Ceil Round \
        Sin Cos Atan Sinh Cosh Asinh Identity";
    for (names, lo, hi) in [
        (everywhere, -3.9, 3.9),
        ("Sqrt Reciprocal Log Log1p Acosh", 1.2, 4.0),
        ("Tan Asin Acos Atanh", -0.8, 0.8),
    ] {
        for name in names.split_whitespace() {
            op(name).within(&[3, 7], lo, hi).check();
        }
    }
    for name in ["Swish", "LeakyRelu", "Elu", "Celu", "Selu", "HardSigmoid"] {
        op(name).var(&[21]).with("alpha", 0.7).check();
    }
    op("LeakyRelu").var(&[21]).with("alpha", -0.5).check();
    op("Gelu").var(&[21]).with("approximate", "tanh").check();
    op("Clip")
        .var(&[21])
        .fixed(&[], &[-1f32])
        .fixed(&[], &[0.5f32])
        .check();
    op("Clip").var(&[21]).with("max", 1.0).opset(9).check();
    for exponent in [0.0, 0.5, 1.0, 2.0, 3.0, -1.0, 1.7f32] {
        op("Pow")
            .within(&[9], 0.5, 2.0)
            .fixed(&[], &[exponent])
            .check();
    }
}

#[test]
fn broadcasting_operators() {
    let shapes: [[&[usize]; 2]; 5] = [
        [&[2, 3], &[2, 3]],
        [&[2, 3, 2], &[3, 1]],
        [&[], &[2, 3]],
        [&[2, 1, 3], &[4, 1]],
        [&[3, 4], &[4]],
    ];
    for [a, b] in shapes {
        for name in ["Add", "Sub", "Mul", "Max", "Min"] {
            op(name).var(a).var(b).check();
        }
        op("Div").var(a).within(b, 0.5, 2.0).check();
        op("Pow").within(a, 0.5, 2.0).var(b).check();
        op("Where")
            .fixed(&[2, 1, 1], &[Bool(1), Bool(0)])
            .var(a)
            .var(b)
            .check();
    }
    for fmod in [0, 1] {
        op("Mod")
            .within(&[7], -5.0, 5.0)
            .values(&[], &[1.3])
            .with("fmod", fmod)
            .check();
    }
    for name in ["Sum", "Mean"] {
        op(name).var(&[2, 3]).var(&[3]).var(&[2, 1]).check();
    }
    op("PRelu").var(&[2, 3, 2]).var(&[3, 1]).check();
}

#[test]
fn movement() {
    let x = |name| op(name).var(&[2, 3, 4]);
    x("Reshape").list(&[0, -1, 2]).check();
    x("Flatten").check();
    x("Unsqueeze").list(&[-1, 1]).check();
    op("Squeeze").var(&[2, 1, 3]).check();
    x("Transpose").with("perm", [1, 2, 0]).check();
    op("Transpose").var(&[9, 11]).check();
    x("Slice").list(&[1]).list(&[2]).check();
    x("Slice")
        .list(&[-1, 1])
        .list(&[-9, 3])
        .list(&[2, 1])
        .list(&[-2, 1])
        .check();
    x("Split").list(&[1, 3]).with("axis", 2).output(1).check();
    x("Concat").var(&[1, 3, 4]).with("axis", 0).check();
    x("Concat")
        .var(&[2, 1, 4])
        .var(&[2, 2, 4])
        .with("axis", 1)
        .check();
    op("Expand").var(&[3, 1]).list(&[2, 1, 4]).check();
    x("SplitToSequence").with("axis", 1).member(1).check();
    x("Tile").list(&[2, 1, 3]).check();
    x("Trilu").fixed(&[], &[1i64]).check();
    for mode in ["constant", "edge", "reflect", "wrap"] {
        x("Pad")
            .list(&[0, 1, -1, 1, 2, 1])
            .with("mode", mode)
            .check();
    }
    x("Pad").list(&[0, 1, 0, 1, 0, 1]).var(&[]).check();
    op("DepthToSpace")
        .var(&[1, 8, 2, 3])
        .with("blocksize", 2)
        .check();
    op("SpaceToDepth")
        .var(&[1, 2, 4, 2])
        .with("blocksize", 2)
        .check();
    x("CastLike").fixed(&[], &[0f32]).check();
    op("OneHot")
        .list(&[2, 0])
        .fixed(&[], &[3i64])
        .var(&[2])
        .check();
}

#[test]
fn gathers_and_scatters() {
    let x = |name| op(name).var(&[3, 4]);
    x("Gather")
        .fixed(&[2, 2], &[3i32, -1, 0, 3])
        .with("axis", 1)
        .check();
    x("Gather").list(&[2, 0, 2]).check();
    x("Gather").fixed(&[], &[-2i64]).with("axis", 1).check();
    x("GatherElements").fixed(&[2, 2], &[2i64, 0, 2, 1]).check();
    x("GatherND")
        .fixed(&[3, 1], &[1i64, 3, 1])
        .with("batch_dims", 1)
        .check();
    for reduction in ["none", "add"] {
        let elements = x("ScatterElements")
            .fixed(&[2, 2], &[2i64, 0, 2, 1])
            .var(&[2, 2]);
        elements.with("reduction", reduction).check();
        let rows = x("ScatterND").fixed(&[3, 1], &[2i64, 0, -1]).var(&[3, 4]);
        rows.with("reduction", reduction).check();
    }
}

#[test]
fn resizing() {
    let x = |name| op(name).var(&[1, 2, 4, 5]);
    for mode in ["nearest", "linear", "cubic"] {
        x("Resize")
            .skip()
            .skip()
            .list(&[1, 2, 7, 3])
            .with("mode", mode)
            .check();
    }
    let shrunk = x("Resize").skip().fixed(&[4], &[1f32, 1.0, 0.5, 0.6]);
    shrunk.with("mode", "linear").with("antialias", 1).check();
    x("Upsample")
        .fixed(&[4], &[1f32, 1.0, 2.0, 2.0])
        .opset(9)
        .check();
}

#[test]
fn reductions() {
    let names = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceSumSquare ReduceL1 ReduceL2 \
        ReduceLogSumExp";
    for axes in [&[0, 2][..], &[1], &[]] {
        for name in names.split_whitespace() {
            op(name)
                .var(&[2, 3, 4])
                .list(axes)
                .with("keepdims", 0)
                .check();
        }
        for name in ["ReduceProd", "ReduceLogSum"] {
            op(name).within(&[2, 3, 2], 0.5, 1.5).list(axes).check();
        }
    }
    op("ReduceProd").values(&[3], &[2.0, 0.0, 3.0]).check();
    for name in ["GlobalAveragePool", "GlobalMaxPool"] {
        op(name).var(&[2, 2, 3, 2]).check();
    }
    for (exclusive, reverse) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let sums = op("CumSum").var(&[2, 3, 2]).fixed(&[], &[1i64]);
        sums.with("exclusive", exclusive)
            .with("reverse", reverse)
            .check();
    }
    for name in ["Softmax", "LogSoftmax"] {
        for (axis, opset) in [(-1, 13), (0, 13), (1, 11)] {
            op(name)
                .var(&[2, 3, 4])
                .with("axis", axis)
                .opset(opset)
                .check();
        }
    }
}

fn batch_norm(dims: &[usize]) -> Case {
    let (channels, statistics) = ([dims[1]], scattered(dims[1], 0.5, 2.0, 0));
    let affine = op("BatchNormalization")
        .var(dims)
        .var(&channels)
        .var(&channels);
    affine
        .fixed(&channels, &statistics)
        .fixed(&channels, &statistics)
}

#[test]
fn normalisation() {
    let x = |name| op(name).var(&[2, 4, 3]);
    batch_norm(&[2, 3, 4]).check();
    batch_norm(&[5, 3]).with("training_mode", 1).check();
    for output in 0..3 {
        batch_norm(&[2, 3, 2, 2])
            .with("training_mode", 1)
            .output(output)
            .check();
        x("LayerNormalization")
            .var(&[3])
            .var(&[3])
            .output(output)
            .check();
    }
    x("LayerNormalization").var(&[4, 3]).with("axis", 1).check();
    x("LayerNormalization").var(&[4, 1]).var(&[1]).check();
    x("RMSNormalization").var(&[3]).check();
    x("InstanceNormalization").var(&[4]).var(&[4]).check();
    x("GroupNormalization")
        .var(&[4])
        .var(&[4])
        .with("num_groups", 2)
        .check();
    x("GroupNormalization")
        .var(&[2])
        .var(&[2])
        .with("num_groups", 2)
        .opset(18)
        .check();
    for p in [1, 2] {
        x("LpNormalization").with("p", p).check();
        x("LRN").with("size", p + 1).with("alpha", 0.5).check();
    }
    x("Dropout")
        .fixed(&[], &[0.4f32])
        .fixed(&[], &[Bool(1)])
        .check();
}

#[test]
fn attention() {
    let heads = op("Attention")
        .var(&[1, 4, 3, 2])
        .var(&[1, 2, 3, 2])
        .var(&[1, 2, 3, 3]);
    heads.clone().var(&[3, 3]).with("softcap", 2.0).check();
    heads.clone().with("is_causal", 1).check();
    heads.fixed(&[3, 1], &[Bool(1), Bool(0), Bool(1)]).check();
    for interleaved in [0, 1] {
        let angles = scattered(6, -1.0, 1.0, 0);
        let x = op("RotaryEmbedding").var(&[1, 2, 3, 4]);
        let rotated = x.fixed(&[1, 3, 2], &angles).fixed(&[1, 3, 2], &angles);
        rotated.with("interleaved", interleaved).check();
    }
}

#[test]
fn products_convolutions_and_pools() {
    let shapes: [[&[usize]; 2]; 5] = [
        [&[3, 4], &[4, 2]],
        [&[2, 3, 4], &[4, 2]],
        [&[2, 1, 3, 4], &[3, 4, 2]],
        [&[4], &[2, 4, 3]],
        [&[3, 4], &[4]],
    ];
    for [a, b] in shapes {
        op("MatMul").var(a).var(b).check();
    }
    for (a, b) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let gemm = op("Gemm")
            .var(&[3, 3])
            .var(&[3, 3])
            .var(&[3, 1])
            .with("alpha", 0.5);
        gemm.with("beta", 2.0)
            .with("transA", a)
            .with("transB", b)
            .check();
    }
    let x = |name| op(name).var(&[2, 4, 5, 4]);
    for (group, stride) in [(1, 1), (2, 2), (4, 1), (4, 2)] {
        for name in ["Conv", "ConvTranspose"] {
            let layer = x(name).within(&[4, 4 / group, 3, 3], -0.5, 0.5).var(&[4]);
            let layer = layer
                .with("group", group as i64)
                .with("strides", [stride; 2]);
            layer.with("pads", [1, 1, 1, 0]).check();
        }
    }
    x("Conv").var(&[3, 4, 1, 1]).check();
    x("Conv")
        .within(&[2, 4, 2, 2], -0.5, 0.5)
        .with("dilations", [2, 1])
        .check();
    op("Conv").var(&[1, 2, 7]).var(&[3, 2, 3]).check();
    for name in ["MaxPool", "AveragePool"] {
        let pool = x(name).with("kernel_shape", [3, 2]).with("strides", [2, 1]);
        pool.clone().with("pads", [1, 0, 1, 1]).check();
        pool.with("ceil_mode", 1).check();
    }
}

/// Sizes at which kernels share out their work, and that fill no block evenly.
#[test]
fn large_tensors() {
    const DIMS: [usize; 4] = [3, 7, 45, 47];
    let x = |name| op(name).var(&DIMS);
    for case in [
        x("Relu"),
        x("Gelu"),
        x("Softmax"),
        x("Mul").var(&[3, 7, 1, 1]),
        x("Sub").var(&[47]),
        x("Transpose").with("perm", [0, 3, 1, 2]),
        x("Concat").var(&DIMS).with("axis", 2),
        x("Dropout").skip().fixed(&[], &[Bool(1)]),
        x("LayerNormalization").var(&[47]).var(&[47]),
        batch_norm(&DIMS),
    ] {
        case.check_some(6);
    }
}
