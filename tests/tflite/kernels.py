"""A small model for every kernel that the interpreter has, in each form whose needs differ."""

from typing import NamedTuple

import models
import numpy as np

KERNELS = {}
SCALES = {"int8": 1 / 16, "int16": 1 / 4096}
IMAGE = (1, 4, 6, 8)


class Value(NamedTuple):
    """An input or output of the model, a constant if it has values, or a variable."""

    shape: tuple
    dtype: str = "float32"
    values: object = None
    fields: dict = {}


def value(shape=IMAGE, dtype="float32", values=None, **fields):
    return Value(shape, dtype, values, {"scale": SCALES.get(dtype), **fields})


def constant(shape, dtype="float32", **fields):
    return value(shape, dtype, np.arange(np.prod(shape)).reshape(shape) % 5 - 2, **fields)


def integers(values, dtype="int32"):
    return Value(np.shape(values), dtype, values)


def kernel(name, inputs, outputs, options=None, form="", resized_to=None, **fields):
    """A result that the kernel resizes is flattened, since Python could not read all of it."""

    def build(copies=1):
        main = models.Subgraph(models.new_model())

        def operand(spec):
            if spec is None:
                return -1
            if spec.values is not None:
                stored = "int8" if spec.dtype == "int4" else spec.dtype
                tensor = main.constant(spec.values, stored, **spec.fields)
                main.table.tensors[tensor].type = getattr(
                    models.schema.TensorType, spec.dtype.upper()
                )
                return tensor
            make = main.tensor if spec.fields.get("isVariable") else main.input
            return make(spec.shape, spec.dtype, **spec.fields)

        operands = [operand(spec) for spec in inputs]
        for _ in range(copies):
            results = [main.tensor(spec.shape, spec.dtype, **spec.fields) for spec in outputs]
            main.run(name, operands, results, options, **fields)
        if resized_to:
            flat = main.tensor((resized_to,), outputs[0].dtype, **outputs[0].fields)
            results = main.run("RESHAPE", results, [flat])
        return main.returns(*results)

    types = "-".join(dict.fromkeys(spec.dtype for spec in inputs + outputs if spec))
    key = "-".join(filter(None, [name, types, form]))
    assert key not in KERNELS, key
    KERNELS[key] = build


X, FLAGS = value(), value(dtype="bool")
for name in "CEIL COS ELU EXP FLOOR LOG NEG ROUND RSQRT SIN SQRT SQUARE ZEROS_LIKE".split():
    kernel(name, [X], [X])
for name in ["FLOOR_DIV", "FLOOR_MOD"]:
    kernel(name, [X, constant((1,))], [X])
for name in "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL".split():
    kernel(name, [X, X], [FLAGS])
for name in ["LOGICAL_AND", "LOGICAL_OR"]:
    kernel(name, [FLAGS, FLAGS], [FLAGS])
kernel("LOGICAL_NOT", [FLAGS], [FLAGS])
kernel("REDUCE_ALL", [FLAGS, integers([1, 2])], [value((1, 8), "bool")], "ReducerOptions")
kernel("CAST", [X], [value(dtype="int32")], "CastOptions")
kernel("SHAPE", [X], [value((4,), "int32")], "ShapeOptions")
kernel("BROADCAST_ARGS", [integers([1, 3]), integers([2, 1])], [value((2,), "int32")])
kernel("FILL", [integers([2, 3]), value(())], [value((2, 3))])
POOL = {"strideW": 2, "strideH": 2, "filterWidth": 2, "filterHeight": 2}
kernel("L2_POOL_2D", [X], [value((1, 1, 1, 8))], "Pool2DOptions", resized_to=48, **POOL)
kernel("RESHAPE", [X, integers([-1, 8])], [value((-1, 8))], form="stretched", resized_to=192)

for dtype in ["float32", "int8", "int16"]:
    x, quantised = value(dtype=dtype), dtype != "float32"

    def shaped(*shape, dtype=dtype, **fields):
        return value(shape, dtype, **fields)

    unit = {"int8": {"scale": 1 / 256, "zero": -128}, "int16": {"scale": 2**-15}}.get(dtype, {})
    for name in ["ABS", "RELU", "RELU6"]:
        kernel(name, [x], [x])
    for name in "ADD SUB MUL MAXIMUM MINIMUM SQUARED_DIFFERENCE".split():
        kernel(name, [x, x], [x])
    kernel("PRELU", [x, constant((8,), "int8" if quantised else dtype)], [x])
    kernel("LEAKY_RELU", [x], [x], "LeakyReluOptions", alpha=0.1)
    kernel("LOGISTIC", [x], [shaped(*IMAGE, **unit)])
    kernel("TANH", [x], [shaped(*IMAGE, **(unit if dtype == "int16" else {}))])
    kernel("SOFTMAX", [x], [shaped(*IMAGE, **unit)], "SoftmaxOptions", beta=1.0)
    kernel("SELECT_V2", [FLAGS, x, x], [x])
    for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]:
        kernel(name, [x], [shaped(1, 2, 3, 8)], "Pool2DOptions", **POOL)
    for name in ["MEAN", "SUM"] + ["REDUCE_MAX", "REDUCE_MIN"] * (dtype != "int16"):
        kernel(name, [x, integers([1, 2])], [shaped(1, 8)], "ReducerOptions")
    kernel("RESHAPE", [x], [shaped(24, 8)], "ReshapeOptions", newShape=[24, 8])
    kernel("SQUEEZE", [x], [shaped(4, 6, 8)], "SqueezeOptions")
    kernel("EXPAND_DIMS", [x, integers([0])], [shaped(1, *IMAGE)])
    kernel("TRANSPOSE", [x, integers([0, 3, 1, 2])], [shaped(1, 8, 4, 6)])
    kernel("REVERSE_V2", [x, integers([1])], [x])
    margins, padded = integers([[0, 0], [1, 1], [1, 1], [0, 0]]), shaped(1, 6, 8, 8)
    kernel("PAD", [x, margins], [padded])
    kernel("PADV2", [x, margins, constant((1,), dtype)], [padded])
    half, starts = shaped(1, 2, 6, 8), integers([0, 1, 0, 0])
    kernel("SLICE", [x, starts, integers([1, 2, 6, 8])], [half])
    ranges = [starts, integers([1, 3, 6, 8]), integers([1] * 4)]
    kernel("STRIDED_SLICE", [x, *ranges], [half], "StridedSliceOptions")
    kernel("DYNAMIC_UPDATE_SLICE", [x, half, starts], [x])
    kernel("SPLIT", [integers(1), x], [half] * 2, "SplitOptions", numSplits=2)
    sizes = [integers([2, 2]), integers(1)]
    kernel("SPLIT_V", [x, *sizes], [half] * 2, "SplitVOptions", numSplits=2)
    kernel("UNPACK", [x], [shaped(1, 6, 8)] * 4, "UnpackOptions", num=4, axis=1)
    kernel("PACK", [x, x], [shaped(2, *IMAGE)], "PackOptions", valuesCount=2)
    kernel("CONCATENATION", [half] * 10, [shaped(1, 20, 6, 8)], "ConcatenationOptions", axis=1)
    kernel("BROADCAST_TO", [shaped(8), integers([3, 8])], [shaped(3, 8)])
    twice = [x, integers([8, 12])], [shaped(1, 8, 12, 8)]
    kernel("RESIZE_NEAREST_NEIGHBOR", *twice, "ResizeNearestNeighborOptions")
    for left, right in [(False, False), (True, True)]:
        factors, form = [shaped(2, 6, 6), shaped(2, 6, 6)], "adjoint" * left
        kernel(
            "BATCH_MATMUL", factors, factors[:1], "BatchMatMulOptions", form, adjX=left, adjY=right
        )

    bias_type = {"int8": "int32", "int16": "int64"}.get(dtype, dtype)
    forms = {"": 1, "channels": 40} if quantised else {"": 0}
    for form, count in [*forms.items(), *[("packed", 1)] * (dtype == "int8")]:
        kind = "int4" if form == "packed" else "int8" if quantised else dtype
        scale = {"scale": [0.01] * count}
        bias = constant((40,), bias_type, scale=[0.01 * SCALES.get(dtype, 0)] * count)
        steps, wide = {"strideW": 1, "strideH": 1}, [shaped(1, 4, 6, 40)]
        weights = constant((40, 3, 3, 8), kind, **scale)
        kernel("CONV_2D", [x, weights, bias], wide, "Conv2DOptions", form, **steps)
        if form != "packed":
            operands = [integers([1, 4, 6, 40]), weights, x, bias]
            kernel("TRANSPOSE_CONV", operands, wide, "TransposeConvOptions", form, **steps)
        operands = [x, constant((1, 3, 3, 40), kind, axis=3, **scale), bias]
        options = "DepthwiseConv2DOptions"
        kernel("DEPTHWISE_CONV_2D", operands, wide, options, form, depthMultiplier=5, **steps)
        operands = [x, constant((40, 8), kind, **scale), bias]
        kernel("FULLY_CONNECTED", operands, [shaped(24, 40)], "FullyConnectedOptions", form)
    if quantised:
        kernel("QUANTIZE", [X], [x])
        kernel("DEQUANTIZE", [x], [X])
    if dtype == "int16":
        operands = [integers([1, 4, 6, 40]), weights, x, constant((40,), "int16")]
        kernel("TRANSPOSE_CONV", operands, wide, "TransposeConvOptions", **steps)
        continue
    kernel("DIV", [x, value((1,), dtype, [3])], [x], "DivOptions")
    kernel("HARD_SWISH", [x], [x])
    kernel("ADD_N", [x] * 5, [x])
    kernel("CUMSUM", [x, integers(1)], [x], "CumsumOptions")
    kernel("MIRROR_PAD", [x, margins], [padded], "MirrorPadOptions")
    kernel("RESIZE_BILINEAR", *twice, "ResizeBilinearOptions")
    logs = {"scale": 1 / 16, "zero": 127} if quantised else {}
    kernel("LOG_SOFTMAX", [x], [shaped(*IMAGE, **logs)])
    norms = {"scale": 1 / 128} if quantised else {}
    kernel("L2_NORMALIZATION", [x], [shaped(*IMAGE, **norms)], "L2NormOptions")
    for name in ["Max", "Min"]:
        found = [value((1, 4, 6), "int32")]
        kernel(f"ARG_{name.upper()}", [x, integers(3)], found, f"Arg{name}Options", outputType=2)
    blocks = [integers([2, 2]), integers([[0, 0], [0, 0]])]
    kernel("SPACE_TO_BATCH_ND", [x, *blocks], [shaped(4, 2, 3, 8)])
    kernel("BATCH_TO_SPACE_ND", [shaped(4, 2, 3, 8), *blocks], [x])
    # These kernels replace the shape that the file gives their output.
    stale = [shaped(1, 1, 1, 1)]
    kernel("DEPTH_TO_SPACE", [x], stale, "DepthToSpaceOptions", resized_to=192, blockSize=2)
    kernel("SPACE_TO_DEPTH", [x], stale, "SpaceToDepthOptions", resized_to=192, blockSize=2)
    kernel("GATHER", [x, integers([3, 0, 1, 1, 2])], stale, "GatherOptions", resized_to=240, axis=1)
    kernel("GATHER_ND", [x, integers([[0, 1], [0, 3]])], stale, resized_to=96)
    kernel("EMBEDDING_LOOKUP", [integers([3, 0]), shaped(4, 8)], [shaped(9, 8)])

history = {"options": "SVDFOptions", "rank": 2}
weights = [constant((12, 8)), constant((12, 4)), constant((6,))]
kernel(
    "SVDF", [value((2, 8)), *weights, value((2, 48), isVariable=True)], [value((2, 6))], **history
)
weights = [
    constant((12, 8), "int8"),
    constant((12, 4), "int16"),
    constant((6,), "int32", scale=2**-24),
]
state = value((2, 48), "int16", isVariable=True)
kernel("SVDF", [value((2, 8), "int8"), *weights, state], [value((2, 6), "int8")], **history)

gates = [constant((6, 8))] * 4 + [constant((6, 6))] * 4 + [None] * 3 + [constant((6,))] * 4
operands = [
    value((2, 3, 8)),
    *gates,
    None,
    None,
    *[value((2, 6), isVariable=True)] * 2,
    *[None] * 4,
]
options = {"options": "UnidirectionalSequenceLSTMOptions", "fusedActivationFunction": 4}
kernel("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [value((2, 3, 6))], **options)

kernel(
    "CIRCULAR_BUFFER", [value((1, 1, 1, 8), "int8")], [value((1, 4, 1, 8), "int8")], cycles_max=1
)
kernel(
    "TFLite_Detection_PostProcess",
    [value((1, 50, 4)), value((1, 50, 13)), value((50, 4), values=np.ones((50, 4)))],
    [value(shape) for shape in [(1, 5, 4), (1, 5), (1, 5), (1,)]],
    max_detections=5,
    max_classes_per_detection=1,
    num_classes=12,
    nms_score_threshold=0.1,
    nms_iou_threshold=0.5,
    **dict.fromkeys(["x_scale", "y_scale", "h_scale", "w_scale"], 100.0),
)
table = [0, 1, 0, 0, 1, 2, 4] + [0] * 9 + list(np.arange(4, dtype="<f4").tobytes())
kernel("TFLM_DECODE", [integers([27] * 48, "uint8"), integers(table, "uint8")] * 2, [X, X])
table = [2, 1, 0, 0, 1] + [0] * 11 + [1] * 192
pruned = value(dtype="int8", scale=[0.1] * 8, zero=1, axis=3)
kernel("TFLM_DECODE", [integers([27] * 24, "uint8"), integers(table, "uint8")], [pruned])


def signal(*shape, dtype="int16"):
    return Value(shape, dtype)


VALID, BANDS = signal(dtype="bool"), signal(10, dtype="uint32")
kernel("SignalWindow", [signal(2, 64), integers([9] * 64, "int16")], [signal(2, 64)], shift=2)
kernel("SignalDelay", [signal(3, 50)], [signal(3, 50)], delay_length=70)
frames = {"frame_size": 100, "frame_step": 30, "prefill": True}
kernel("SignalFramer", [signal(3, 60)], [signal(3, 2, 100), VALID], **frames)
context = {"stacker_left_context": 2, "stacker_right_context": 1, "stacker_step": 1}
kernel("SignalStacker", [signal(40)], [signal(160), VALID], num_channels=40, **context)
kernel("SignalFftAutoScale", [signal(64)], [signal(64), signal(dtype="int32")])
kernel("SignalEnergy", [signal(20)], [BANDS], start_index=0, end_index=10)
for dtype in ["float32", "int16", "int32"]:
    code = getattr(models.schema.TensorType, dtype.upper())
    for length in [64, 400]:
        wave, bins = signal(2, length, dtype=dtype), signal(2, length + 2, dtype=dtype)
        kernel("SignalRfft", [wave], [bins], form=str(length), T=code, fft_length=length)
        kernel("SignalIrfft", [bins], [wave], form=str(length), T=code, fft_length=length)
    if dtype != "int32":
        frames, joined = signal(3, 2, 50, dtype=dtype), signal(3, 40, dtype=dtype)
        kernel("SignalOverlapAdd", [frames], [joined], T=code, frame_step=20)
tables = [integers([1] * 11, "int16")] * 2 + [integers([0] * 11, "int16")] * 2
operands = [BANDS, *tables, integers([1] * 11, "int16")]
kernel("SignalFilterBank", operands, [signal(10, dtype="uint64")], num_channels=10)
kernel("SignalFilterBankSquareRoot", [signal(10, dtype="uint64"), integers(1)], [BANDS])
kernel("SignalFilterBankLog", [BANDS], [signal(10)], input_correction_bits=3, output_scale=64)
kernel("SignalPCAN", [BANDS, BANDS, integers([1] * 125, "int16")], [BANDS], snr_shift=6)
kernel(
    "SignalFilterBankSpectralSubtraction",
    [BANDS],
    [BANDS, BANDS],
    **dict.fromkeys(["smoothing", "one_minus_smoothing", "min_signal_remaining"], 100),
    **dict.fromkeys(["alternate_smoothing", "alternate_one_minus_smoothing"], 100),
    clamping=False,
    num_channels=10,
    smoothing_bits=10,
    spectral_subtraction_bits=14,
)
