"""Full-size models through the `tenpool` command, against PyTorch and ONNX Runtime.

.ci/models runs this with $TENPOOL (the binary) and $MODELS (what export.py wrote) set.
"""

import json
import os
import resource
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from safetensors.numpy import load_file, save_file

MODELS = Path(os.environ["MODELS"])
SAMPLES = Path(__file__).parent / "data"
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
CLASSIFIERS = [
    "resnet18",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "densenet121",
    "squeezenet1_1",
    "shufflenet_v2_x0_5",
    "efficientnet_b0",
]
LIGHT_MODELS = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]
MIB = 1 << 20


def tenpool(*words, status=0, **settings):
    command = [os.environ["TENPOOL"], *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **settings)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def infer(model, inputs, folder, *options):
    save_file(inputs, folder / "in.safetensors")
    out = folder / "out.safetensors"
    tenpool("run", model, "--input", folder / "in.safetensors", "--output", out, *options)
    return load_file(out)


def assert_matches_onnx_runtime(model, inputs, folder):
    session = onnxruntime.InferenceSession(model)
    ours = infer(model, inputs, folder)
    for port, wanted in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        np.testing.assert_allclose(ours[port.name], wanted, rtol=0, atol=1e-4, strict=True)


def weights(path):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("export", ["onnx", "default.onnx"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_outputs_match_pytorch_and_a_run_with_no_reuse(name, export, tmp_path):
    model = MODELS / f"{name}.{export}"
    inputs = {"x": load_file(MODELS / f"{name}.data.safetensors")["x"][:4]}
    wanted = load_file(MODELS / f"{name}.ref.safetensors")["y"][:4]
    ours = infer(model, inputs, tmp_path)["y"]
    np.testing.assert_allclose(ours, wanted, rtol=0, atol=1e-4, strict=True)
    assert ours.tobytes() == infer(model, inputs, tmp_path, "--no-reuse")["y"].tobytes()


def train(name, rate, steps, folder):
    """The losses, and each weight's change."""
    model, saved = MODELS / f"{name}.onnx", folder / "trained.onnx"
    options = ["--lr", rate, "--batch", 4, "--steps", steps, "--no-shuffle", "--save", saved]
    result = tenpool("train", model, "--data", MODELS / f"{name}.data.safetensors", *options)
    before, after = weights(model), weights(saved)
    return result["losses"], {key: after[key] - before[key] for key in before}


def distance(changes, name, prefix):
    """The relative L2 distance from PyTorch's tensors. No other weight may have changed."""
    reference = load_file(MODELS / f"{name}.ref.safetensors")
    trained = [key.removeprefix(prefix) for key in reference if key.startswith(prefix)]
    assert not any(changes[key].any() for key in changes.keys() - trained)
    ours = np.concatenate([changes[key].ravel() for key in trained])
    wanted = np.concatenate([reference[prefix + key].ravel() for key in trained])
    error = np.linalg.norm(ours - wanted) / np.linalg.norm(wanted)
    print(f"{name}: {prefix}* is {error:.4%} from PyTorch's")
    return error


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_gradients_match_pytorch(name, tmp_path):
    _, changes = train(name, 1, 1, tmp_path)
    assert distance({key: -change for key, change in changes.items()}, name, "grad.") <= 0.02


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_five_sgd_steps_change_the_weights_as_in_pytorch(name, tmp_path):
    curve = json.loads((MODELS / f"{name}.losses.json").read_text())["sgd"]
    losses, changes = train(name, curve["lr"], 5, tmp_path)
    np.testing.assert_allclose(losses, curve["losses"], rtol=1e-2)
    assert distance(changes, name, "change.") <= 0.05


@pytest.mark.parametrize("export", ["residual", "transformer.default", "statistics"])
def test_onnx_runtime_runs_a_saved_model_as_we_do(export, tmp_path):
    data = SAMPLES / f"{export.removesuffix('.default')}.data.safetensors"
    saved = tmp_path / "trained.onnx"
    options = ["--lr", 0.05, "--batch", 4, "--epochs", 1, "--save", saved]
    tenpool("train", SAMPLES / f"{export}.onnx", "--data", data, *options)
    onnx.checker.check_model(saved, full_check=True)
    assert_matches_onnx_runtime(saved, {"x": load_file(data)["x"]}, tmp_path)


@pytest.mark.parametrize(("rows", "tokens"), [(1, 128), (3, 17)])
def test_minilm_matches_onnx_runtime(rows, tokens, tmp_path):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 20000, (rows, tokens))
    padded = np.arange(tokens) < tokens - 5 * np.arange(rows)[:, None]
    inputs = {
        "input_ids": ids,
        "attention_mask": padded.astype(np.int64),
        "token_type_ids": ids % 2,
    }
    assert_matches_onnx_runtime(model, inputs, tmp_path)


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_models_match_their_expected_output(name, tmp_path):
    """Their weights are all equal, so the last softmax is uniform: compare its input as well."""
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    given = {tensor.name for tensor in model.graph.initializer}
    (port,) = (port for port in model.graph.input if port.name not in given)
    shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
    inputs = {port.name: np.linspace(0, 1, np.prod(shape), False, dtype=np.float32).reshape(shape)}
    logits = [node.input[0] for node in model.graph.node if node.op_type == "Softmax"]
    model.graph.output.extend(onnx.ValueInfoProto(name=value) for value in logits)
    onnx.save(model, tmp_path / "light.onnx")

    ours = infer(tmp_path / "light.onnx", inputs, tmp_path)
    wanted = numpy_helper.to_array(onnx.load_tensor(LIGHT / f"light_{name}_output_0.pb"))
    np.testing.assert_allclose(ours[model.graph.output[0].name], wanted, rtol=2e-3, strict=True)
    for value in logits:
        (wanted,) = onnxruntime.InferenceSession(tmp_path / "light.onnx").run([value], inputs)
        np.testing.assert_allclose(ours[value], wanted, rtol=2e-3, strict=True)


def test_data_checkpoints_and_saving_add_little_to_the_peak(tmp_path):
    data = load_file(MODELS / "resnet18.data.safetensors")
    save_file({key: np.concatenate([rows] * 8) for key, rows in data.items()}, tmp_path / "data")
    line = ["train", MODELS / "resnet18.onnx", "--data", tmp_path / "data", "--lr", 1e-5]
    line += ["--batch", 2, "--checkpoint", tmp_path / "c", "--save", tmp_path / "trained.onnx"]
    for steps in 1, 2:
        result = tenpool(*line, "--threads", 2, "--steps", steps)
        assert 0 < result["peak_rss_bytes"] - result["arena_bytes"] <= 24 * MIB


def field(number, payload):
    length, varint = len(payload), b""
    while length >= 0x80:
        length, varint = length >> 7, varint + bytes([length & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + varint + bytes([length]) + payload


def in_graph(body):
    return field(7, body) + field(8, b"\x10\x14")


RELU = field(4, b"Relu")
EMPTY_TENSOR = field(5, b"\x08\x00\x10\x01")
OVERSIZED = {
    "a graph of terabytes": lambda: b"\x3a\x80\x80\x80\x80\x80\x80\x01",
    "nodes": lambda: in_graph(field(1, b"") * 50_000_000),
    "the most nodes": lambda: in_graph(field(1, RELU + field(1, b"x") * 2) * 999_000),
    "operands": lambda: in_graph(field(1, RELU + field(1, b"") * 50_000_000)),
    "weights": lambda: in_graph(EMPTY_TENSOR * 3_000_000),
    "attributes": lambda: in_graph(field(1, RELU + field(5, b"\xa0\x01\x02") * 1000) * 10_000),
    "list entries": lambda: in_graph(field(1, RELU + field(5, field(8, bytes(8_000_000)))) * 10),
    "dimensions": lambda: in_graph(field(11, field(2, field(1, field(2, b"\x0a\0" * 4_000_000))))),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MIB, 1024 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize("kind", OVERSIZED)
def test_oversized_models_are_refused_within_1_gib(kind, tmp_path):
    (tmp_path / "m.onnx").write_bytes(OVERSIZED[kind]())
    assert "m.onnx" in tenpool("plan", tmp_path / "m.onnx", status=1, preexec_fn=capped)["error"]


@pytest.mark.parametrize("item", [b"0,", b"[],", b"[0],", b'{"":0},'])
def test_a_dense_safetensors_header_is_refused_within_1_gib(item, tmp_path):
    header = b'{"x":[' + item * (8 * MIB // len(item) - 8) + b"0]}"
    (tmp_path / "x").write_bytes(struct.pack("<Q", len(header)) + header)
    line = ["run", SAMPLES / "lenet.onnx", "--input", tmp_path / "x"]
    assert "safetensors" in tenpool(*line, status=1, preexec_fn=capped)["error"]


def test_a_failed_allocation_is_an_error():
    line = ["train", MODELS / "mobilenet_v2.onnx", "--data", MODELS / "resnet18.data.safetensors"]
    line += ["--lr", 0, "--batch", 20, "--steps", 1, "--threads", 1, "--no-reuse"]
    assert "allocate" in tenpool(*line, status=1, preexec_fn=capped)["error"]


@pytest.mark.parametrize(
    ("name", "budget", "allow"),
    [
        ("resnet18", 160, "recompute,swap,microbatch"),
        ("mobilenet_v2", 96, "recompute,swap,microbatch"),
        ("mobilenet_v2", 448, "recompute"),
    ],
)
def test_a_step_at_batch_32_is_the_same_under_a_budget(name, budget, allow, tmp_path):
    model, data, saved = MODELS / f"{name}.onnx", tmp_path / "32.safetensors", tmp_path / "out.onnx"
    rows = load_file(MODELS / f"{name}.data.safetensors")
    save_file({key: value[np.arange(32) % len(value)] for key, value in rows.items()}, data)
    before = weights(model)

    def step(*options):
        recipe = ["--lr", 0.01, "--batch", 32, "--steps", 1, "--save", saved]
        result = tenpool("train", model, "--data", data, *recipe, *options)
        after = weights(saved)
        return result, np.concatenate([(after[key] - before[key]).ravel() for key in before])

    (_, wanted), (result, change) = step(), step("--budget", f"{budget}MiB", "--allow", allow)
    assert result["arena_bytes"] <= budget * MIB
    tolerance = 0.05 if "microbatch" in allow else 0
    assert wanted.any() and np.linalg.norm(change - wanted) <= tolerance * np.linalg.norm(wanted)


def test_streamed_weights_change_no_bit(tmp_path):
    model = MODELS / "resnet18.onnx"
    inputs = {"x": load_file(MODELS / "resnet18.data.safetensors")["x"][:1]}
    streamed = infer(model, inputs, tmp_path, "--budget", "24MiB", "--allow", "swap")
    assert streamed["y"].tobytes() == infer(model, inputs, tmp_path)["y"].tobytes()
