"""Models that a careless plan would break, and plans that must not be believed."""

import csv
import json

import models
import numpy as np
import pytest
from interpreter import at_exactly, attempt, host, real
from kernels import KERNELS
from networks import Network


def dense(graph, x, width):
    rows, depth = graph.shape(x)
    weights = graph.constant(np.random.default_rng(width).normal(0, depth**-0.5, (width, depth)))
    output = [graph.tensor((rows, width))]
    return graph.run("FULLY_CONNECTED", [x, weights, -1], output, "FullyConnectedOptions")[0]


def layers(*widths):
    main = models.Subgraph(models.new_model())
    x = main.input((1, widths[0]))
    for width in widths[1:]:
        x = dense(main, x, width)
    return models.pack(main.returns(x))


@pytest.mark.parametrize(
    "options", [["--capacity", "1MiB"], ["--budget", "1MiB"], ["--planner", "bump"]]
)
def test_a_written_plan_is_never_worse(options, plan):
    model = layers(*[64] * 20)
    assert host(plan(model, *options)[0]) == host(model)


def test_a_budget_is_for_the_whole_arena(tenpool):
    model = real("keyword_scrambled")
    assert tenpool("plan", model, "--capacity", "1KiB")["arena_bytes"] == 672
    assert tenpool("plan", model, "--budget", "16KiB", status=3)["smallest_budget"] > 18_000


def test_a_variable_in_a_later_subgraph_gets_memory(plan, tenpool):
    model = models.new_model()
    main, *branches = (models.Subgraph(model) for _ in range(3))
    for graph in branches:
        weights = [graph.constant(np.ones(shape) / 8) for shape in [(2, 4), (2, 3), (2,)]]
        inputs = [graph.input((1, 4)), *weights, graph.tensor((1, 6), isVariable=True)]
        graph.returns(*graph.run("SVDF", inputs, [graph.tensor((1, 2))], "SVDFOptions", rank=1))
    x = main.input((1, 4))
    for _ in range(6):
        x = main.apply("NEG", x, shape=(1, 4))
    targets = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
    inputs = [main.constant([True], "bool"), x]
    main.returns(*main.run("IF", inputs, [main.tensor((1, 2))], "IfOptions", **targets))
    planned, stated = plan(model := models.pack(model))
    assert host(planned, stated["tensor_arena_bytes"]).outputs == host(model).outputs

    offsets = models.plan_of(planned)
    offsets[4] = 4096
    bad = models.with_plan(model, offsets)
    assert isinstance(attempt(bad), str)
    assert "no memory" in tenpool("verify", bad, status=1)["error"]


@pytest.mark.parametrize("offset, status", [(1024, 0), (0, 1)])
def test_a_variable_under_an_activation_is_a_fault(offset, status, tenpool):
    model = models.pack(KERNELS["SVDF-float32"]())
    planned = models.with_plan(model, [0, -1, -1, -1, offset, 512])
    tenpool("verify", planned, status=status)
    assert (host(planned).outputs == host(model).outputs) == (status == 0)


@pytest.mark.parametrize("second_output, status", [(512, 0), (0, 1)])
def test_an_ethos_operator_runs_inside_its_scratch(second_output, status, tenpool):
    main = models.Subgraph(models.new_model())
    commands = [main.constant([1], "uint8") for _ in range(2)]
    scratch = [main.tensor((1024,), "uint8") for _ in range(2)]
    inputs = [*commands, *scratch, main.input((64,))]
    main.returns(*main.run("ethos-u", inputs, [main.tensor(), main.tensor()]))
    planned = models.with_plan(models.pack(main.model), [-1, -1, 0, 0, 0, 0, second_output])
    audit = tenpool("verify", planned, status=status)
    assert (audit["arena_bytes"], audit["interpreter_arena_bytes"]) == (1024, None)


@pytest.mark.parametrize("name", ["Mystery", "GELU"])
def test_unknown_needs_are_named_and_nothing_is_promised(name, tenpool, plan, tmp_path):
    main = models.Subgraph(models.new_model())
    model = models.pack(main.returns(main.apply("NEG", main.apply(name, main.input()))))
    planned, stated = plan(model)
    for said in [stated, tenpool("verify", planned)]:
        assert (said["optimal"], said["tensor_arena_bytes"]) == (False, None)
        assert any(name in note for note in said["notes"])
    assert tenpool("compare", model)["optimal"] is False
    assert tenpool("plan", model, "--memory", "sram", "-o", "plan.json")["optimal"] is False
    assert json.loads((tmp_path / "plan.json").read_text())["result"]["optimal"] is False
    assert models.plan_of(planned)[1] == -1
    assert name in tenpool("plan", model, "--budget", "1MiB", status=3)["error"]
    assert "may pass it" in tenpool("plan", model, "--capacity", "1MiB")["notes"][-1]
    measured = tenpool("plan", model, "--budget", "1MiB", "--measured-arena", "9000")
    assert measured["tensor_arena_bytes"] == 9000


def test_weights_that_are_decoded_elsewhere_leave_no_hole(plan):
    main = models.Subgraph(models.new_model())
    x = main.input((1, 32))
    table = [0, 1, 0, 0, 1, 2, 4] + [0] * 9 + list(np.arange(4, dtype="<f4").tobytes())
    for depth, width in [(32, 128), (128, 64), (64, 8)]:
        packed = [
            main.constant([27] * (depth * width // 4), "uint8"),
            main.constant(table, "uint8"),
        ]
        inputs = [x, main.apply("TFLM_DECODE", *packed, shape=(width, depth)), -1]
        (x,) = main.run(
            "FULLY_CONNECTED", inputs, [main.tensor((1, width))], "FullyConnectedOptions"
        )
    model = models.pack(main.returns(x))
    for memory in [{}, {"alt_decompression_memory_size": 1 << 16}]:
        ours, own = host(plan(model)[0], **memory), host(model, **memory)
        assert ours.outputs == own.outputs and ours.head <= own.head


@pytest.mark.parametrize(
    "name", "SQUEEZE EXPAND_DIMS SLICE STRIDED_SLICE SPLIT SPLIT_V UNPACK".split()
)
def test_a_copy_lies_in_its_source(name, plan):
    key = next(key for key in KERNELS if key.startswith(f"{name}-") and "float32" in key)
    planned, _ = plan(models.pack(KERNELS[key]()), "--in-place")
    assert host(planned).head == 4 * 4 * 6 * 8


def test_parts_are_made_inside_their_concatenation(plan):
    main = models.Subgraph(models.new_model())
    x = main.input((1, 4))
    parts, whole = [dense(main, x, width) for width in [256, 128, 64]], [main.tensor((1, 448))]
    main.run("CONCATENATION", parts, whole, "ConcatenationOptions", axis=1)
    model = models.pack(main.returns(dense(main, whole[0], 4)))
    assert host(plan(model, "--in-place")[0]) == (host(model).outputs, 4 * 448 + 16)


@pytest.mark.parametrize("seed", range(40))
def test_tangles_of_copies_and_overwrites(seed, plan):
    """Slices, joins and element-wise results of each other, which compete for the same bytes."""
    net = Network(seed, "float32")
    graph = net.graph
    values = [graph.input((1, 16)), graph.input((1, 8))]
    for _ in range(14):
        x, other = net.pick(*values[-4:]), net.pick(*values)
        length, more = graph.shape(x)[1], graph.shape(other)[1]
        start, size = net.pick(0, 1, 4, 8) % length, net.pick(4, 8, 8, 16)
        size = min(size, length - start)
        box = [graph.integers([0, start]), graph.integers([1, size])]
        joining = {"options": "ConcatenationOptions", "axis": 1}
        name, inputs, length, options = net.pick(
            ("SLICE", [x, *box], size, {}),
            ("CONCATENATION", [x, other], length + more, joining),
            ("SUB", [x, other if more == length else graph.constant([seed])], length, {}),
            ("NEG", [x], length, {}),
            ("RESHAPE", [x], length, {}),
        )
        values.append(net.layer(name, inputs, (1, length), **options))
    read = {tensor for operator in graph.table.operators for tensor in operator.inputs}
    model = models.pack(graph.returns(*(x for x in values if x not in read)))
    running = {"feeds": 1} if seed % 2 else {}
    planned, stated = plan(model, "--in-place", *["--keep-inputs"] * (seed % 2))
    outputs = at_exactly(planned, stated["tensor_arena_bytes"], **running).outputs
    assert outputs == (host(model, runs=1).outputs * 3 if running else host(model).outputs)


def test_kept_inputs_are_clear_of_scratch(plan, tenpool):
    model = models.pack(models.upsampler())
    expected = host(model, runs=1).outputs * 3
    for options, status in [([], 1), (["--keep-inputs"], 0)]:
        planned, _ = plan(model, *options)
        tenpool("verify", planned, "--keep-inputs", status=status)
        assert (host(planned, feeds=1).outputs == expected) == (status == 0)


def test_tensors_are_shared_out_among_memories(tenpool, tmp_path):
    memories = ["--memory", "sram=512", "--memory", "psram"]
    tenpool("plan", layers(1024, 256, 64, 32), *memories, "--output", "plan.csv")
    with open(tmp_path / "plan.csv") as file:
        found = {int(row["size"]): row["memory"] for row in csv.DictReader(file)}
    assert found == {4096: "psram", 1024: "psram", 256: "sram", 128: "sram"}
