"""Planned models in TFLite Micro, against the same models under the host's own plan."""

import re
from pathlib import Path

import models
import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

SHARED = Path(__file__).parents[3] / "shared/tflite"
REAL = ["vww_96_int8", "pretrainedResnet_quant", "kws_ref_model", "keyword_scrambled"]
BUILT = ["chain", "branches", "loop", "accumulator", "upsampler", "keyword_logits"]


def load(name):
    if name in REAL:
        return (SHARED / f"{name}.tflite").read_bytes()
    if name == "keyword_logits":
        # Scrambled weights make the softmax constant, which would hide a wrong result.
        model = models.unpack(load("keyword_scrambled"))
        graph = model.subgraphs[0]
        del graph.operators[-3:]
        graph.outputs = graph.operators[-1].outputs
        return models.pack(model)
    return models.pack(getattr(models, name)())


@pytest.fixture
def host(capfd):
    """Returns the outputs of several runs, and the size of the planned section."""

    def run(model):
        graph = models.schema.Model.GetRootAs(model).Subgraphs(0)
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 20)
        random, outputs = np.random.default_rng(0), []
        for _ in range(6):
            for index in range(graph.InputsLength()):
                port = interpreter.get_input_details(index)
                values = random.integers(-100, 100, port["shape"]).astype(port["dtype"])
                interpreter.set_input(values, index)
            interpreter.invoke()
            outputs += [interpreter.get_output(n).tobytes() for n in range(graph.OutputsLength())]
        interpreter.print_allocations()
        return outputs, int(re.search(r"allocation head (\d+)", capfd.readouterr().err)[1])

    return run


@pytest.mark.parametrize("options", [[], ["--in-place"]])
@pytest.mark.parametrize("name", REAL + BUILT)
def test_same_outputs_in_our_arena(name, options, plan, host, tenpool):
    expected, own_head = host(load(name))
    planned, arena = plan(load(name), *options)
    outputs, head = host(planned)
    assert outputs == expected
    assert head == arena <= own_head
    if name == "vww_96_int8":
        assert (own_head, head) == (73_728, 55_296)
    tenpool("verify", planned)
    print(name, *options, "host", own_head, "tenpool", head)


@pytest.mark.parametrize("name", REAL + BUILT)
def test_the_host_follows_our_offsets(name, plan, host):
    offsets = models.plan_of(plan(load(name))[0])
    moved = [offset if offset < 0 else offset + (1 << 17) for offset in offsets]
    outputs, head = host(models.with_plan(load(name), moved))
    assert outputs == host(load(name))[0]
    assert head > (1 << 17) + max(offsets)


# The keyword model is absent: its SVDF kernels read all their input before they write.
@pytest.mark.parametrize("name", REAL[:3] + ["chain", "branches", "upsampler"])
def test_a_bad_plan_is_caught(name, plan, host, tenpool):
    offsets = models.plan_of(plan(load(name))[0])
    bad = models.with_plan(load(name), [min(offset, 0) for offset in offsets])
    tenpool("verify", bad, status=1)
    assert host(bad)[0] != host(load(name))[0]


def test_variables_stay_with_the_host(plan):
    model = load("keyword_scrambled")
    tensors = zip(
        models.unpack(model).subgraphs[0].tensors, models.plan_of(plan(model)[0]), strict=True
    )
    assert [offset for tensor, offset in tensors if tensor.isVariable] == [-1] * 7


@pytest.mark.parametrize("old", [[0, 0, 0, 0], [0, 16, 32, 4096], [0, 16]])
def test_an_earlier_plan_is_replaced(old, plan, host):
    planned, _ = plan(models.with_plan(load("chain"), old))
    assert host(planned) == host(load("chain"))
    assert plan(planned)[0] == planned


UNARY = ["RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH", "LOGISTIC", "TANH", "RESHAPE"]
IN_PLACE = [(name, None, False) for name in UNARY] + [
    (name, shape, swapped)
    for name in ["ADD", "SUB", "MUL"]
    for shape in [(16, 16), (16, 1), (16,), (1,)]
    for swapped in [False, True]
]


@pytest.mark.parametrize(
    "name, shape, swapped, dtype",
    [
        (*case, dtype)
        for case in IN_PLACE
        for dtype in ["float32", "int8", "int16"]
        if (case[0], dtype) != ("HARD_SWISH", "int16")
    ],
)
def test_each_kernel_is_safe_in_place(name, shape, swapped, dtype, plan, host):
    model = models.pack(models.single(name, dtype, shape, swapped))
    expected, own_head = host(model)
    assert plan(model)[1] == own_head
    saved = 256 * np.dtype(dtype).itemsize
    assert host(plan(model, "--in-place")[0]) == (expected, own_head - saved)


def test_an_output_is_never_overwritten(plan, host):
    main = models.Subgraph(models.new_model())
    first = main.apply("NEG", main.input())
    model = models.pack(main.returns(first, main.apply("RELU", first)))
    assert host(plan(model, "--in-place")[0]) == host(model)
