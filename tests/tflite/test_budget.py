"""Shrunk models, in TFLite Micro at exactly the stated arena, and in LiteRT."""

import os

import flatbuffers
import models
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from interpreter import at_exactly, host, real, sample
from networks import Network, network

SEEDS = range(int(os.environ.get("NETWORKS", 36)))
TYPES = ["int8", "int16", "float32"]


def in_litert(model):
    resolver = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], sample(random, port))
    interpreter.invoke()
    ports = interpreter.get_output_details()
    return [interpreter.get_tensor(port["index"]).tobytes() for port in ports]


def operators(data):
    """Each operator's name and multiplies."""
    model, names = models.unpack(data), {code: n for n, code in vars(models.OPERATORS).items()}
    graph = model.subgraphs[0]
    axes = {"CONV_2D": [1, 2, 3], "DEPTHWISE_CONV_2D": [1, 2], "FULLY_CONNECTED": [1]}
    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex]
        name, count = names[max(code.builtinCode, code.deprecatedBuiltinCode)], 0
        if name in axes:
            window = graph.tensors[operator.inputs[1]].shape[axes[name]]
            count = int(np.prod(graph.tensors[operator.outputs[0]].shape) * np.prod(window))
        yield name, count


def check(original, small, stated, **running):
    """The shrunk model is the same function, and all that was said of it is true."""
    result = at_exactly(small, stated["tensor_arena_bytes"], slack=1024, **running)
    assert result.outputs == host(original, runs=running.get("runs", 3)).outputs
    assert result.head == stated["arena_bytes"]
    assert stated["tensor_arena_bytes"] <= stated["budget"]
    (had, before), (has, after) = (zip(*operators(m), strict=True) for m in [original, small])
    assert stated["multiplies"] == sum(after)
    assert stated["added_multiplies"] == max(sum(after) - sum(before), 0)
    assert set(stated["added_operators"]) == set(has) - set(had)
    assert stated["added_flash_bytes"] == len(small) - len(original)


@pytest.fixture
def smallest(tenpool, plan):
    def run(model, *options):
        least = tenpool("plan", model, "--budget", "1", *options, status=3)["smallest_budget"]
        return plan(model, "--budget", str(least), *options)

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks(seed, smallest, plan, tenpool):
    model = network(seed, TYPES[seed % 3])
    ways = ["rows,channels", "rows,in-place", "channels,in-place", "reorder,in-place"]
    options = ["--allow", ways[seed // 4 % 4]] if seed % 4 == 3 else []
    small, stated = smallest(model, *options)
    check(model, small, stated)
    assert in_litert(small) == in_litert(model)
    assert tenpool("verify", small)["tensor_arena_bytes"] == stated["tensor_arena_bytes"]
    if seed % 4 == 0:
        halfway = (stated["tensor_arena_bytes"] + stated["interpreter_tensor_arena_bytes"]) // 2
        check(model, *plan(model, "--budget", str(halfway)))


@pytest.mark.parametrize(
    "name, budget", [("vww_96_int8", 82_000), ("mobilenet_v2_224_int8", 512 << 10)]
)
def test_real_models(name, budget, plan):
    small, stated = plan(real(name), "--budget", str(budget))
    check(real(name), small, stated, runs=1)
    assert stated["added_multiplies"] <= stated["multiplies"] / 11
    assert stated["added_flash_bytes"] < len(real(name)) / 10
    assert in_litert(small) == in_litert(real(name))


def expansion(dtype="int8"):
    """Its middle is twelve times the size of its ends."""
    net = Network(0, dtype)
    x = net.graph.input((1, 40, 40, 4), dtype, **net.quantisation())
    wide = net.pointwise(x, 48)
    wide = net.layer("RELU", [wide], net.graph.shape(wide))
    return net.graph.returns(net.pointwise(net.halving(wide, 3), 4))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("way, gain", [("rows", 3), ("channels", 1.3)])
def test_each_kind_of_band_shrinks_each_type(dtype, way, gain, smallest):
    model = models.pack(expansion(dtype))
    small, stated = smallest(model, "--allow", way)
    check(model, small, stated)
    assert stated["bands"] and not stated["in_place"]
    assert stated["tensor_arena_bytes"] * gain < stated["interpreter_tensor_arena_bytes"]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("way", ["rows", "channels"])
@pytest.mark.parametrize("size, height, width", [(3, 40, 40), (3, 39, 40), (5, 40, 39)])
def test_only_integer_filters_get_zeros_in_place_of_padding(
    dtype, way, size, height, width, smallest
):
    net = Network(0, dtype)
    x = net.graph.input((1, height, width, 4), dtype, **net.quantisation())
    model = models.pack(
        net.graph.returns(net.pointwise(net.halving(net.pointwise(x, 48), size), 4))
    )
    small, stated = smallest(model, "--allow", f"{way},in-place")
    check(model, small, stated)
    assert in_litert(small) == in_litert(model)
    assert stated["bands"] and ("PAD" in dict(operators(small))) == (dtype == "float32")


def test_the_search_goes_on_past_a_stage_that_saves_much_at_once(smallest):
    """Two bands of the first block already reach the peak of the second."""
    net = Network(0, "float32")
    x = net.graph.input((1, 56, 56, 16))

    def depthwise(x, stride):
        *_, depth = net.graph.shape(x)
        inputs, steps = (
            [x, *net.weights((1, 3, 3, depth), 3)],
            {"strideH": stride, "strideW": stride},
        )
        options = {"options": "DepthwiseConv2DOptions", "depthMultiplier": 1, **steps}
        return net.layer("DEPTHWISE_CONV_2D", inputs, (1, 28, 28, depth), **options)

    wide, shape = net.pointwise(x, 64), (1, 28, 28, 16)
    window = dict.fromkeys(["strideH", "strideW", "filterHeight", "filterWidth"], 2)
    pooled = net.layer("MAX_POOL_2D", [x], shape, "Pool2DOptions", padding=1, **window)
    x = net.layer("ADD", [net.pointwise(depthwise(wide, 2), 16), pooled], shape)
    x = net.layer("ADD", [net.pointwise(depthwise(net.pointwise(x, 96), 1), 16), x], shape)
    small, stated = smallest(model := models.pack(net.graph.returns(x)))
    check(model, small, stated)
    assert stated["tensor_arena_bytes"] * 3 < stated["interpreter_tensor_arena_bytes"]


def test_the_smallest_budget_is_named_and_is_the_smallest(tenpool, plan, tmp_path):
    model = models.pack(expansion())
    least = tenpool("plan", model)["smallest_budget"]
    refusal = tenpool("plan", model, "--budget", str(least - 1), "-o", "out.tflite", status=3)
    assert refusal["smallest_budget"] == least and f"--budget {least}" in refusal["error"]
    assert not (tmp_path / "out.tflite").exists()
    assert plan(model, "--budget", str(least))[1]["tensor_arena_bytes"] == least


def test_nothing_changes_without_need(plan):
    model = models.pack(expansion())
    planned, stated = plan(model)
    assert list(operators(planned)) == list(operators(model))
    roomy, stated = plan(model, "--budget", str(stated["tensor_arena_bytes"]))
    assert roomy == planned
    assert not (stated["bands"] or stated["reordered"] or stated["in_place"])


def test_reordering_comes_first(plan, tenpool):
    net = Network(0, "float32")
    x = net.graph.input((1, 4, 4, 2))
    wide = [net.pointwise(x, 64) for _ in range(4)]
    model = models.pack(net.graph.returns(*(net.pointwise(branch, 1) for branch in wide)))
    budget = ["--budget", str(tenpool("plan", model)["tensor_arena_bytes"] - 3 * 4000)]
    small, stated = plan(model, *budget)
    check(model, small, stated)
    assert stated["reordered"] and not (stated["bands"] or stated["in_place"])
    tenpool("plan", model, *budget, "--allow", "in-place", status=3)
    tenpool("plan", model, *budget, "--allow", "swap", status=2)


def test_kept_inputs_last_through_bands(smallest):
    model = models.pack(expansion())
    for options, is_kept in [([], False), (["--keep-inputs"], True)]:
        small, stated = smallest(model, *options)
        first, second = host(small, stated["tensor_arena_bytes"], runs=2, feeds=1).outputs
        assert (first == second) == is_kept


def test_a_shrunk_model_can_be_planned_and_shrunk_again(smallest):
    model = models.pack(expansion())
    small, stated = smallest(model)
    again, restated = smallest(small)
    check(small, again, restated)
    assert restated["tensor_arena_bytes"] <= stated["tensor_arena_bytes"]


@pytest.mark.parametrize("table", ["Model", "SubGraph", "Tensor", "Operator"])
def test_fields_of_a_newer_schema_survive_bands(table, smallest, monkeypatch):
    def start_with_more_fields(builder):
        text = builder.CreateString("from the future")
        builder.StartObject(22)
        builder.PrependUOffsetTRelativeSlot(20, text, 0)
        builder.PrependUint8Slot(21, 7, 0)

    monkeypatch.setattr(models.schema, f"{table}Start", start_with_more_fields)
    small, stated = smallest(models.pack(expansion()))
    assert stated["bands"]
    root = models.schema.Model.GetRootAs(small)
    graph = root.Subgraphs(0)
    convolution = next(op for op in map(graph.Operators, range(9)) if op.OpcodeIndex() == 0)
    band = graph.Tensors(convolution.Outputs(0))
    found = {"Model": root, "SubGraph": graph, "Tensor": band, "Operator": convolution}[table]._tab
    assert found.String(found.Pos + found.Offset(4 + 2 * 20)) == b"from the future"
    assert found.GetSlot(4 + 2 * 21, 0, flatbuffers.number_types.Uint8Flags) == 7


def test_a_measured_arena_corrects_every_figure(tenpool, plan):
    model = models.pack(expansion())
    usual = tenpool("plan", model)
    measured = ["--measured-arena", str(usual["interpreter_tensor_arena_bytes"] + 5000)]
    corrected = tenpool("plan", model, *measured)
    for field in ["tensor_arena_bytes", "interpreter_tensor_arena_bytes", "smallest_budget"]:
        assert corrected[field] == usual[field] + 5000
    tenpool("plan", model, "--budget", str(usual["smallest_budget"]), *measured, status=3)
    host(plan(model, "--budget", "60000", *measured)[0], 55_000)
    assert "unit" in tenpool("plan", model, "--measured-arena", "64", status=1)["error"]


def test_a_search_that_time_cut_short_names_no_smallest_budget(tenpool):
    model = models.pack(expansion())
    assert tenpool("plan", model, "--time-limit", "0").get("smallest_budget") is None
    refusal = tenpool("plan", model, "--time-limit", "0", "--budget", "1", status=3)
    assert "within the time limit" in refusal["error"]


def test_a_plan_that_is_larger_than_the_models_own_says_so(tenpool, plan):
    model = models.pack(expansion())
    least = tenpool("plan", model)["smallest_budget"]
    again = tenpool("plan", plan(model, "--budget", str(least))[0], "--planner", "bump")
    assert any(f"of {least} bytes" in note for note in again["notes"])
