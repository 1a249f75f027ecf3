"""What the node cases leave out, against ONNX Runtime: tensors large enough to be shared among
threads, and the older versions of operators."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file

IMAGE, SMALL = (3, 13, 37, 41), (2, 4, 5, 6)


INTEGERS = np.arange(-70, 50, 5, dtype=np.int32).reshape(2, 3, 4)
NEAREST_FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def floats(*values):
    return np.array(values, np.float32)


# The operator set, the operator, its inputs and its attributes. A tuple is the shape of a random
# input; a list or an array is an initializer.
CASES = [
    (20, "Sub", [(37, 1), IMAGE], {}),
    (20, "Div", [IMAGE, (3, 1, 1, 41)], {}),
    (20, "Max", [IMAGE, (13, 1, 41)], {}),
    (20, "Less", [(3, 13, 37, 1), (13, 1, 41)], {}),
    (20, "PRelu", [IMAGE, (13, 1, 1)], {}),
    (20, "Gelu", [IMAGE], {}),
    (20, "Cast", [IMAGE], {"to": onnx.TensorProto.FLOAT16}),
    (20, "Transpose", [IMAGE], {"perm": [0, 2, 3, 1]}),
    (20, "Transpose", [IMAGE], {"perm": [0, 2, 1, 3]}),
    (20, "Transpose", [IMAGE], {}),
    (20, "Transpose", [(251, 263)], {}),
    (20, "Slice", [IMAGE, [-2, 1], [-99, 99], [3, 1], [-1, 1]], {}),
    (20, "Concat", [IMAGE, (3, 13, 5, 41), IMAGE], {"axis": 2}),
    (20, "Expand", [(13, 1, 41), list(IMAGE)], {}),
    (20, "Pad", [IMAGE, [0, 0, 2, -1, 0, 1, 3, 4]], {}),
    (20, "Pad", [IMAGE, [0, 0, 2, 1, 0, 0, 3, 4]], {"mode": "reflect"}),
    (20, "Gather", [IMAGE, [at % 37 - 9 for at in range(0, 150, 3)]], {"axis": 2}),
    (20, "Trilu", [IMAGE, np.array(-3)], {}),
    (20, "ReduceSum", [IMAGE, [0, 2, 3]], {}),
    (20, "ReduceMean", [(300, 1100), [0]], {}),
    (20, "ReduceMax", [IMAGE, [1]], {}),
    (20, "ArgMax", [IMAGE], {"axis": 1}),
    (20, "CumSum", [IMAGE, np.array(2)], {}),
    (20, "Softmax", [IMAGE], {"axis": 1}),
    (20, "LayerNormalization", [IMAGE, (37, 41), (37, 41)], {"axis": 2}),
    (20, "InstanceNormalization", [IMAGE, (13,), (13,)], {}),
    (20, "LRN", [IMAGE], {"size": 5, "alpha": 0.3}),
    (20, "Resize", [IMAGE, None, None, [3, 13, 50, 33]], {"mode": "linear"}),
    (9, "Softmax", [SMALL], {}),
    (11, "LogSoftmax", [SMALL], {"axis": -2}),
    (9, "Clip", [SMALL], {"min": -0.5}),
    (9, "Slice", [SMALL], {"starts": [1, -3], "ends": [9, -1], "axes": [1, 3]}),
    (9, "Pad", [SMALL], {"pads": [0, 1, 0, 2, 1, 0, 0, 1], "value": 3.0}),
    (11, "Squeeze", [(1, 3, 1)], {"axes": [-1]}),
    (11, "Unsqueeze", [SMALL], {"axes": [5, 0]}),
    (11, "ReduceSum", [SMALL], {"axes": [1, -1], "keepdims": 0}),
    (9, "Upsample", [SMALL, floats(1, 1, 2, 1.5)], {"mode": "linear"}),
    (10, "Resize", [SMALL, floats(1, 1, 0.6, 1.5)], {}),
    (11, "Resize", [SMALL, floats(), floats(), [2, 4, 8, 4]], {}),
    (13, "Squeeze", [(1, 3, 1), np.zeros(0, np.int64)], {}),
    (13, "Resize", [(1, 1, 30, 35), None, floats(1, 1, 0.6, 1.4)], NEAREST_FLOOR),
    (13, "ReduceMean", [INTEGERS], {"axes": [0, 2]}),
    (13, "ReduceL2", [INTEGERS], {"axes": [1]}),
    (18, "GroupNormalization", [SMALL, (2,), (2,)], {"num_groups": 2}),
]


@pytest.mark.parametrize(("opset", "operator", "operands", "attributes"), CASES)
def test_agrees(tmp_path, opset, operator, operands, attributes):
    random = np.random.default_rng(1)
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    inputs, stored = {}, []
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, tuple):
            inputs[name] = random.standard_normal(operand, np.float32)
        elif name:
            stored.append(numpy_helper.from_array(np.asarray(operand), name))
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["y"], **attributes)],
        "case",
        [helper.make_tensor_value_info(name, 1, value.shape) for name, value in inputs.items()],
        [helper.make_empty_tensor_value_info("y")],
        stored,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    onnx.save(model, tmp_path / "model.onnx")
    save_file(inputs, tmp_path / "in.safetensors")
    command = "run model.onnx --input in.safetensors --output out.safetensors --threads 3"
    tenpool = os.path.abspath(os.environ["TENPOOL"])
    subprocess.run([tenpool, *command.split()], cwd=tmp_path, check=True, timeout=60)
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    actual = load_file(tmp_path / "out.safetensors")["y"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)
