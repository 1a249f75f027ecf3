"""ONNX's own node cases, for every operator in docs/operators.md, through `tenpool run`.

A case passes or is refused with a message that names what is unsupported; none may give a wrong
number. A case that is refused because it feeds a shape or 4-bit numbers at run time is tried again
with every input but the first as an initializer.
"""

import collections
import os
import pathlib
import re
import subprocess
import warnings

import numpy as np
import onnx
import pytest
import safetensors
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as node_cases
from safetensors.numpy import save_file

MANUAL = (pathlib.Path(__file__).parents[2] / "docs/operators.md").read_text()
CLAIMED = {
    name
    for row in re.findall(r"^\| (`[^|]*)", MANUAL, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", row)
}
# The ONNX version that the manual's counts are for.
COUNTED_VERSION = re.findall(r"`onnx` ([\d.]+\d)", MANUAL)[0]
TYPES = {
    name: np.dtype(helper.tensor_dtype_to_np_dtype(code))
    for name, code in zip(
        ["F32", "U8", "I8", "U16", "I16", "I32", "I64", "BOOL", "F16", "F64", "U32", "U64", "BF16"],
        [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16],
        strict=True,
    )
}
# Their expected outputs come from NumPy's random generator, which no other need follow.
RANDOM = re.compile(r"test_training_dropout(_default)?(_mask)?$")
# They allow no absolute error, yet their graphs take the logarithm of 1 + 3e-8, which is 1 in f32.
BEYOND_F32 = re.compile(r"test_logsoftmax_small_log_probability_float32.*_expanded")
REFUSAL = "not support|no quantised types|only dense tensors|only SequenceAt|not a matrix"


def operators(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators(attribute.g)


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = [
        case
        for case in node_cases.collect_testcases(None)
        if set(operators(case.model.graph)) <= CLAIMED and not RANDOM.match(case.name)
    ]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def run(folder, model, inputs):
    """The outputs by name, or the message of a refusal."""
    onnx.save(model, folder / "model.onnx")
    # Inputs that safetensors cannot hold are left out, since their model must be refused anyway.
    tensors = {
        name: np.asarray(value, order="C")
        for name, value in inputs.items()
        if getattr(value, "dtype", "") in TYPES.values()
    }
    save_file(tensors, folder / "in.safetensors")
    command = "run model.onnx --input in.safetensors --output out.safetensors --threads 1"
    done = subprocess.run(
        [os.path.abspath(os.environ["TENPOOL"]), *command.split()],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert done.returncode in (0, 1), done.stderr
    if done.returncode == 1:
        return done.stderr
    stored = safetensors.deserialize((folder / "out.safetensors").read_bytes())
    return {
        name: np.frombuffer(tensor["data"], TYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in stored
    }


def outcome(folder, case):
    inputs, expected = ([as_array(value) for value in side] for side in case.data_sets[0])
    model, result = case.model, "pass"
    # A case states the oldest operator set with today's definition, which may be one we refuse.
    for imported in model.opset_import:
        imported.version = max(imported.version, 9)
    inputs = {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}
    outputs = run(folder, model, inputs)
    # The first input stays one if it can, so that the kernel runs and is not folded.
    for fed in (1, 0):
        if isinstance(outputs, str) and re.search(
            "must be known before|4 bits an element", outputs
        ):
            model, result = onnx.ModelProto(), "pass with initializers"
            model.CopyFrom(case.model)
            for port in model.graph.input[fed:]:
                stored = numpy_helper.from_array(np.asarray(inputs[port.name]), port.name)
                model.graph.initializer.append(stored)
            del model.graph.input[fed:]
            outputs = run(folder, model, inputs)
    if isinstance(outputs, str):
        assert re.search(REFUSAL, outputs), outputs
        return "refused"
    for port, wanted in zip(model.graph.output, expected, strict=True):
        actual, wanted = outputs[port.name], np.asarray(wanted)
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, wanted)
        else:
            # As ONNX's own runner does, it allows bf16 two units in its last place.
            rtol = max(case.rtol, 2**-6) if wanted.dtype == TYPES["BF16"] else case.rtol
            actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
            atol = 1e-7 if BEYOND_F32.match(case.name) else case.atol
            np.testing.assert_allclose(actual, wanted, rtol=rtol, atol=atol)
    return result


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Runs a case once, however many tests ask."""
    folder, known = tmp_path_factory.mktemp("node"), {}

    def of(case):
        if case.name not in known:
            known[case.name] = outcome(folder, case)
        return known[case.name]

    return of


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_passes_or_is_refused(outcomes, case):
    outcomes(case)


def test_every_operator_passes_a_case(outcomes):
    tried, passed = set(), set()
    for case in CASES:
        tried.update(operators(case.model.graph))
        if outcomes(case) != "refused":
            passed.update(operators(case.model.graph))
    # Each case of this one has a sequence as its output.
    assert tried - passed == {"SplitToSequence"}


@pytest.mark.skipif(onnx.__version__ != COUNTED_VERSION, reason="another version has other cases")
def test_the_manual_has_the_counts(outcomes):
    counts = collections.Counter(outcomes(case) for case in CASES)
    stated = re.findall(r"^\| (Pass|Pass with initializers|Refused) \| (\d+) \|", MANUAL, re.M)
    assert {name.lower(): int(count) for name, count in stated} == counts
