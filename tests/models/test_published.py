"""Quantised, half-precision and recurrent models and decoders, against ONNX Runtime."""

import json
import os
import pathlib
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from decoders import HALF, Graph, decoder
from onnx import helper
from safetensors.numpy import load_file, save_file

TENPOOL = os.path.abspath(os.environ["TENPOOL"])
CASES = pathlib.Path(__file__).parents[3] / "shared/cases"
MS = "com.microsoft."
RANDOM = np.random.default_rng(2)


def tenpool(folder, command, status=0):
    done = subprocess.run(
        [TENPOOL, *command.split(), "--json"], cwd=folder, capture_output=True, timeout=120
    )
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def floats(*dims):
    return RANDOM.standard_normal(dims, np.float32)


def integers(dtype, *dims):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, dims, dtype, endpoint=True)


def agrees(folder, g, inputs, tolerance=1e-4, opset=21):
    """Also with the smallest budget, and then to the bit. Gives that run's memory."""
    for name, value in inputs.items():
        g.input(name, value.shape, helper.np_dtype_to_tensor_dtype(value.dtype))
    g.outputs = g.outputs or [name for name in g.nodes[-1].output if name]
    onnx.save(g.model(opset), folder / "m.onnx")
    save_file(inputs, folder / "in.safetensors")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise its products of bytes saturate on processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    expected = onnxruntime.InferenceSession(folder / "m.onnx", options).run(None, inputs)
    run = "run m.onnx --input in.safetensors --allow recompute,swap --output"
    tenpool(folder, f"{run} out.safetensors --threads 3")
    actual = load_file(folder / "out.safetensors")
    for name, wanted in zip(g.outputs, expected, strict=True):
        scale = tolerance * np.abs(wanted.astype(float)).max()
        np.testing.assert_allclose(
            actual[name], wanted, rtol=0, atol=scale, strict=True, err_msg=name
        )
    smallest = tenpool(folder, f"{run} x --budget 0", status=3)["smallest_budget"]
    memory = tenpool(folder, f"{run} tight.safetensors --budget {smallest}")["memory"]
    assert (folder / "tight.safetensors").read_bytes() == (folder / "out.safetensors").read_bytes()
    return memory


@pytest.mark.parametrize("case", ["lstm", "merged_decoder", "qdq"])
def test_shared_cases(case):
    subprocess.run([sys.executable, CASES / f"published_{case}.py"], check=True)


@pytest.mark.parametrize("rows", [1, 3, 53])
@pytest.mark.parametrize(
    ("depth", "block", "bits", "level", "zeros"),
    [
        (576, 32, 4, 4, None),
        (200, 64, 4, 4, "packed"),
        (384, 128, 4, 4, "float"),
        (200, 16, 4, 0, "packed"),
        (576, 32, 4, 0, None),
        (128, 32, 8, 0, "packed"),
    ],
)
def test_low_bit_products(tmp_path, rows, depth, block, bits, level, zeros):
    g, columns, blocks = Graph(), 1003, -(-depth // block)
    weights = integers(np.uint8, columns, blocks, block * bits // 8)
    points = {
        None: "",
        "packed": integers(np.uint8, columns * -(-blocks * bits // 8)),
        "float": 8 + floats(columns * blocks),
    }[zeros]
    operands = ["x", weights, floats(columns * blocks), points, "", floats(columns)]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    g.add(MS + "MatMulNBits", *operands, accuracy_level=level, **sizes)
    agrees(tmp_path, g, {"x": floats(1, rows, depth)}, 1e-2 if level else 1e-4)


@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, True)])
def test_a_quantised_table_is_read_a_row_at_a_time(tmp_path, bits, has_zeros):
    g, rows = Graph(), 30000
    zeros = [integers(np.uint8, rows, -(-3 * bits // 8))] * has_zeros
    operands = [integers(np.uint8, rows, 12 * bits), "ids", floats(rows, 3), *zeros]
    g.add(MS + "GatherBlockQuantized", *operands, bits=bits, block_size=32)
    memory = agrees(tmp_path, g, {"ids": np.array([[5, 6, 29999], [0, -1, 5]])})
    assert memory["arena_bytes"] < rows * 12 * bits / 2


@pytest.mark.parametrize(
    ("new", "past", "room"), [(37, 0, 0), (1, 300, 0), (20, 9, 0), (1, 20, 11)]
)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_rotary": 1, "softcap": 2.0},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.5},
        {"local_window_size": 7},
    ],
)
def test_grouped_attention(tmp_path, new, past, room, settings):
    g, batch = Graph(), 1 if new > 1 and past else 2
    tables = [f(np.outer(np.arange(400), RANDOM.random(8))) for f in (np.cos, np.sin)]
    operands = [
        "q",
        "k",
        "v",
        "keys",
        "values",
        "last",
        "total",
        *tables * ("do_rotary" in settings),
    ]
    outputs = ["y", "more_keys", "more_values"]
    g.add(
        MS + "GroupQueryAttention",
        *operands,
        outputs=outputs,
        num_heads=6,
        kv_num_heads=2,
        **settings,
    )
    # With room to spare, what follows a sample's last key is not specified.
    g.outputs = outputs[: 1 if room else 3]
    inputs = {
        name: floats(batch, new, 16 * heads) for name, heads in zip("qkv", (6, 2, 2), strict=True)
    }
    inputs |= {name: floats(batch, 2, past + room, 16) for name in ("keys", "values")}
    last = past + new - 1 - np.arange(batch, dtype=np.int32) * 3 * (room > 0)
    agrees(tmp_path, g, inputs | {"last": last, "total": np.array(past + new, np.int32)})


def test_normalisations_and_rotation(tmp_path):
    g = Graph()
    x = g.add("SimplifiedLayerNormalization", "x", floats(48), epsilon=1e-3)
    vectors = [floats(48) for _ in range(3)]
    g.add(MS + "SkipLayerNormalization", x, "x", *vectors, outputs=["a", "", "", "b"])
    g.add(
        MS + "SkipSimplifiedLayerNormalization", "a", "b", *vectors[:2], outputs=["c", "", "", "d"]
    )
    g.outputs = ["d", g.add(MS + "RotaryEmbedding", "c", [3], floats(20, 8), floats(20, 8))]
    agrees(tmp_path, g, {"x": floats(2, 7, 48)})


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "settings"),
    [
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
    ],
)
def test_recurrent_layers(tmp_path, direction, operator, settings):
    g, ways, gates = Graph(), 1 + (direction == "bidirectional"), 4 if operator == "LSTM" else 3
    weights = [floats(ways, gates * 21, depth) / 4 for depth in (13, 21)]
    operands = ["x", *weights, floats(ways, 2 * gates * 21), "lengths", "h"]
    operands += [floats(ways, 3, 21), floats(ways, 63)] * (operator == "LSTM")
    outputs = ["y", "last", "memory"][: gates - 1]
    g.add(operator, *operands, outputs=outputs, direction=direction, hidden_size=21, **settings)
    inputs = {
        "x": floats(9, 3, 13),
        "h": floats(ways, 3, 21),
        "lengths": np.array([9, 0, 5], np.int32),
    }
    agrees(tmp_path, g, inputs)


def test_dynamic_quantisation(tmp_path):
    g = Graph()
    g.add("DynamicQuantizeLinear", "x", outputs=["q", "scale", "zero"])
    sums = g.add(
        "MatMulInteger", "q", integers(np.uint8, 301, 500), "zero", integers(np.uint8, 500)
    )
    y = g.add("Mul", g.add("Cast", sums, to=1), g.add("Mul", "scale", floats(500)))
    g.add("Add", floats(500), y)
    agrees(tmp_path, g, {"x": floats(2, 19, 301)})


@pytest.mark.parametrize("plane", [(23,), (11, 14)])
def test_integer_convolution(tmp_path, plane):
    g, axes = Graph(), len(plane)
    window = {
        "strides": [2, 1][:axes],
        "dilations": [1, 2][:axes],
        "pads": [1, 2, 0, 1][: 2 * axes],
    }
    filters = integers(np.uint8, 10, 3, *[3, 2][:axes])
    g.add("ConvInteger", "x", filters, np.uint8(99), np.uint8(140), group=2, **window)
    agrees(tmp_path, g, {"x": integers(np.uint8, 2, 6, *plane)}, 0)


@pytest.mark.parametrize("code", [2, 3, 21, 22])
@pytest.mark.parametrize(("axis", "block"), [(None, 0), (0, 0), (1, 0), (0, 32), (1, 16)])
def test_quantised_weights_stay_narrow(tmp_path, code, axis, block):
    g, dims, dtype = Graph(), [2048, 1030], helper.tensor_dtype_to_np_dtype(code)
    grid = [] if axis is None else [dims[axis]]
    if block:
        grid = [-(-dim // block) if at == axis else dim for at, dim in enumerate(dims)]
    numbers, zeros = (RANDOM.integers(0, 8, shape).astype(dtype) for shape in (dims, grid))
    table = g.add(
        "DequantizeLinear", numbers, floats(*grid), zeros, axis=axis or 0, block_size=block
    )
    g.outputs = [g.add("MatMul", "x", table)]
    if (axis, block) != (0, 32):
        g.outputs.append(g.add("Gather", table, "ids"))
    agrees(tmp_path, g, {"x": floats(3, 2048), "ids": np.array([[7, 2047]])})
    assert tenpool(tmp_path, "plan m.onnx --threads 1")["memory"]["arena_bytes"] < 2 * numbers.size


def test_half_precision_weights_stay_narrow(tmp_path):
    g = Graph(HALF)
    x = g.add("Gather", g.normal(4000, 512) * 60, "ids")
    x = g.add("LayerNormalization", g.add("MatMul", x, g.normal(512, 2048)), np.ones(2048))
    g.add("Gemm", g.add("Gelu", x), g.normal(700, 2048), transB=1)
    agrees(tmp_path, g, {"ids": np.array([1, 2, 3999])}, 3e-3)
    stored = (tmp_path / "m.onnx").stat().st_size
    assert tenpool(tmp_path, "plan m.onnx --threads 1")["memory"]["arena_bytes"] < 1.2 * stored


@pytest.mark.parametrize("masking", ["none", "add", "where", "guarded", "capped"])
def test_attention_never_holds_its_scores(tmp_path, masking):
    g, length = Graph(), 700
    q, k, v = (g.add("Reshape", name, [2, length, 3, 8]) for name in "qkv")
    keys = g.add("Mul", g.add("Transpose", k, perm=[0, 2, 3, 1]), 0.6)
    scores = g.add("Div", g.add("MatMul", g.add("Transpose", q, perm=[0, 2, 1, 3]), keys), 1.5)
    if masking == "capped":
        scores = g.add("Mul", g.add("Tanh", g.add("Div", scores, 3.0)), 3.0)
    elif masking == "where":
        scores = g.add("Where", g.add("Expand", "mask", [2, 3, length, 1]), scores, -3e38)
    elif masking != "none":
        scores = g.add("Add", scores, g.add("Where", "mask", 0.0, -np.inf))
    shares = g.add("Softmax", scores)
    if masking == "guarded":
        shares = g.add("Where", g.add("IsNaN", shares), 0.0, shares)
    y = g.add("MatMul", shares, g.add("Transpose", v, perm=[0, 2, 1, 3]))
    g.add("Reshape", g.add("Transpose", y, perm=[0, 2, 1, 3]), [2, length, 24])
    mask = floats(2, 1, 1, length) > 0
    mask[0] &= masking == "add"
    agrees(tmp_path, g, {name: floats(2, length, 24) for name in "qkv"} | {"mask": mask})
    assert tenpool(tmp_path, "plan m.onnx --threads 1")["arena_bytes"] < 4 * length * length


@pytest.mark.parametrize(
    ("operator", "operands", "settings", "cause"),
    [
        ("DequantizeLinear", [integers(np.int8, 4, 6), floats(5)], {}, "its scales are"),
        (
            "DequantizeLinear",
            [integers(np.int8, 4, 6), floats(4, 4)],
            {"block_size": 2},
            "its scales are",
        ),
        (
            "DequantizeLinear",
            [integers(np.int8, 6), floats(), integers(np.int8, 6)],
            {},
            "zero points",
        ),
        (
            MS + "MatMulNBits",
            ["x", integers(np.uint8, 3, 1, 15), floats(3)],
            {"K": 32, "N": 3, "block_size": 32},
            "does not hold",
        ),
        (
            MS + "MatMulNBits",
            ["x", integers(np.uint8, 3, 1, 16), floats(2)],
            {"K": 32, "N": 3, "block_size": 32},
            "cannot reshape",
        ),
        (
            MS + "GatherBlockQuantized",
            [integers(np.uint8, 4, 16), [0], floats(4, 2)],
            {},
            "input 2 is",
        ),
    ],
)
def test_malformed_tensors_are_refused(tmp_path, operator, operands, settings, cause):
    g = Graph()
    g.input("x", [1, 32])
    g.outputs = [g.add(operator, *operands, **settings)]
    onnx.save(g.model(), tmp_path / "m.onnx")
    assert cause in tenpool(tmp_path, "plan m.onnx", status=1)["error"]


def test_a_model_that_cannot_run_is_sized_by_its_stated_shapes(tmp_path):
    g = Graph()
    g.outputs = [g.add("Relu", g.add("vendor.Mystery", g.input("x", ["n", 8]), outputs=["wide"]))]
    onnx.save(g.model(), tmp_path / "unstated.onnx")
    assert "Mystery" in tenpool(tmp_path, "plan unstated.onnx", status=1)["error"]
    model = g.model()
    model.graph.value_info.append(helper.make_tensor_value_info("wide", 1, ["2*n", 1024]))
    onnx.save(model, tmp_path / "m.onnx")
    plan = tenpool(tmp_path, "plan m.onnx --dim n=1..5")
    assert (plan["arena_bytes"], plan["memory"]["unknown_scratch"]) == (40960, ["vendor.Mystery"])
    assert "scratch is not known" in plan["notes"][0]
    save_file({"x": floats(1, 8)}, tmp_path / "in.safetensors")
    assert "Mystery" in tenpool(tmp_path, "run m.onnx --input in.safetensors", status=1)["error"]


def greedy(model, ids, count):
    session, ids, read = onnxruntime.InferenceSession(model.SerializeToString()), list(ids), 0
    names = [port.name for port in session.get_inputs()]
    cache = {name: np.zeros((1, 2, 0, 8), np.float32) for name in names if "past" in name}
    for _ in range(count):
        feed = {
            "input_ids": ids[read:],
            "attention_mask": [1] * len(ids),
            "position_ids": range(read, len(ids)),
        }
        logits, *present = session.run(
            None, cache | {name: np.array([feed[name]]) for name in names if name in feed}
        )
        cache, read = dict(zip(cache, present, strict=True)), len(ids)
        ids.append(int(logits[0, -1].argmax()))
    return ids[-count:]


@pytest.mark.parametrize("prompt", [1, 5, 500])
@pytest.mark.parametrize("kind", ["concat", "attention", "grouped"])
def test_generation(tmp_path, kind, prompt):
    model, ids = decoder(kind, vocabulary=3000), RANDOM.integers(0, 3000, prompt)
    onnx.save(model, tmp_path / "m.onnx")
    command = f"generate m.onnx --tokens 12 --ids {','.join(map(str, ids))}"
    free, expected = tenpool(tmp_path, command), greedy(model, ids, 12)
    assert free["tokens"] == expected
    assert free["memory"]["cache_bytes"] == (prompt + 12) * 4 * 2 * 8 * 4
    # With no budget, it binds the tokens of a whole piece.
    piece, ports = min(prompt + 11, 240), 1 if kind == "grouped" else 2
    assert free["memory"]["binding_bytes"] == 8 * (ports * piece + prompt + 12) + 4 * 3000
    smallest = tenpool(tmp_path, f"{command} --budget 0", status=3)["smallest_budget"]
    assert smallest < free["arena_bytes"]
    assert tenpool(tmp_path, f"{command} --budget {smallest}")["tokens"] == expected
    assert "context" in tenpool(tmp_path, f"{command} --context {prompt}", status=1)["error"]


def test_a_decoder_that_fixes_a_length_is_held_to_it(tmp_path):
    def generate(port, length, status):
        model = decoder("concat")
        model.graph.input[port].type.tensor_type.shape.dim[1].dim_value = length
        onnx.save(model, tmp_path / "m.onnx")
        return tenpool(tmp_path, "generate m.onnx --tokens 4 --ids 9,8,7,6,5,4", status)

    single, free = generate(0, 1, 0), decoder("concat")
    assert single["tokens"] == greedy(free, [9, 8, 7, 6, 5, 4], 4)
    # One token and one position, the mask, and the logits.
    assert single["memory"]["binding_bytes"] == 8 + 8 + 8 * 10 + 4 * 64
    assert "exactly 6 positions" in generate(0, 6, 1)["error"]
    assert "exactly 10 positions" in generate(1, 10, 1)["error"]


@pytest.mark.parametrize("queries", [1, 40])
def test_attention_passes_a_nan_on(tmp_path, queries):
    g, q = Graph(), floats(1, 1, queries, 8)
    q[0, 0, 0, 3] = np.nan
    g.outputs = [g.add("Attention", g.input("q", q.shape), floats(1, 1, 9, 8), floats(1, 1, 9, 8))]
    onnx.save(g.model(23), tmp_path / "m.onnx")
    save_file({"q": q}, tmp_path / "in.safetensors")
    tenpool(tmp_path, "run m.onnx --input in.safetensors --output out.safetensors")
    spoilt = np.isnan(load_file(tmp_path / "out.safetensors")[g.outputs[0]][0, 0])
    assert spoilt[0].all() and not spoilt[1:].any()


def test_an_axis_with_no_name_is_set_by_its_place(tmp_path):
    g = Graph()
    g.outputs = [g.add("Relu", g.input("x", [None, None]))]
    onnx.save(g.model(), tmp_path / "m.onnx")
    assert tenpool(tmp_path, "plan m.onnx --dim x:1=576")["memory"]["binding_bytes"] == 2 * 576 * 4


def test_text_ends_at_the_end_of_text_token(tmp_path):
    model = decoder("concat")
    onnx.save(model, tmp_path / "m.onnx")
    expected = greedy(model, [5], 12)
    end = next(
        token for at, token in enumerate(expected) if at > 1 and token not in [5, *expected[:at]]
    )
    words = {"<|endoftext|>" if token == end else f"w{token}": token for token in range(64)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "added_tokens": [{"id": end, "content": "<|endoftext|>", "special": True, **flags}],
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "w5"},
    }
    command = "generate m.onnx --prompt w5 --tokens 12"
    assert "tokenizer.json" in tenpool(tmp_path, command, status=1)["error"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert tenpool(tmp_path, command)["text"] == "".join(
        f" w{token}" for token in expected[: expected.index(end)]
    )
