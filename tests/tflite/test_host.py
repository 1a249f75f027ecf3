"""Planned models in TFLite Micro, against the same models under the host's own plan."""

import models
import numpy as np
import pytest
from interpreter import at_exactly, host, real
from kernels import KERNELS

REAL = ["vww_96_int8", "pretrainedResnet_quant", "kws_ref_model", "keyword_scrambled"]
BUILT = ["chain", "branches", "loop", "accumulator", "upsampler", "keyword_logits"]


def load(name):
    if name in REAL:
        return real(name)
    if name == "keyword_logits":
        # Scrambled weights make the softmax constant, which would hide a wrong result.
        model = models.unpack(load("keyword_scrambled"))
        graph = model.subgraphs[0]
        del graph.operators[-3:]
        graph.outputs = graph.operators[-1].outputs
        return models.pack(model)
    return models.pack(getattr(models, name)())


@pytest.mark.parametrize("options", [[], ["--in-place"]])
@pytest.mark.parametrize("name", REAL + BUILT)
def test_same_outputs_in_the_stated_arena(name, options, plan, tenpool):
    planned, stated = plan(load(name), *options)
    own = at_exactly(load(name), stated["interpreter_tensor_arena_bytes"], slack=512)
    ours = at_exactly(planned, stated["tensor_arena_bytes"], slack=512)
    assert ours.outputs == own.outputs
    assert ours.head == stated["arena_bytes"] <= own.head == stated["interpreter_arena_bytes"]
    if name == "vww_96_int8":
        assert (own.head, ours.head) == (73_728, 55_296)
    audit = tenpool("verify", planned)
    assert audit["tensor_arena_bytes"] == stated["tensor_arena_bytes"]
    assert audit["arena_bytes"] == ours.head


@pytest.mark.parametrize("name", KERNELS)
def test_the_needs_of_each_kernel(name, plan):
    # One copy shows what preparing needs, and many add up any error in what a kernel keeps.
    for copies, options in [(1, ["--in-place"]), (40, [])]:
        model = models.pack(KERNELS[name](copies))
        planned, stated = plan(model, "--allow", "none", *options)
        own = host(model, stated["interpreter_tensor_arena_bytes"])
        ours = at_exactly(planned, stated["tensor_arena_bytes"], slack=1024)
        # A stacker writes nothing in its first run.
        skipped = 2 * name.startswith("SignalStacker")
        assert ours.outputs[skipped:] == own.outputs[skipped:]
        assert ours.head == stated["arena_bytes"] <= own.head == stated["interpreter_arena_bytes"]


@pytest.mark.parametrize("name", REAL + BUILT)
def test_the_host_follows_our_offsets(name, plan):
    offsets = models.plan_of(plan(load(name))[0])
    moved = [offset if offset < 0 else offset + (1 << 17) for offset in offsets]
    outputs, head = host(models.with_plan(load(name), moved))
    assert outputs == host(load(name))[0]
    assert head > (1 << 17) + max(offsets)


# The keyword model is absent: its SVDF kernels read all their input before they write.
@pytest.mark.parametrize("name", REAL[:3] + ["chain", "branches", "upsampler"])
def test_a_bad_plan_is_caught(name, plan, tenpool):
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
def test_an_earlier_plan_is_replaced(old, plan):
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
def test_each_kernel_is_safe_in_place(name, shape, swapped, dtype, plan):
    model = models.pack(models.single(name, dtype, shape, swapped))
    expected, own_head = host(model)
    assert plan(model)[1]["arena_bytes"] == own_head
    saved = 256 * np.dtype(dtype).itemsize
    assert host(plan(model, "--in-place")[0]) == (expected, own_head - saved)


def test_an_output_is_never_overwritten(plan):
    main = models.Subgraph(models.new_model())
    first = main.apply("NEG", main.input())
    model = models.pack(main.returns(first, main.apply("RELU", first)))
    assert host(plan(model, "--in-place")[0]) == host(model)
