"""Tiny language models with random weights, in the three ways that exporters write a cache.

Run as a script, it writes data/decoder.onnx, which the Rust tests read.
"""

import pathlib

import numpy as np
import onnx
from onnx import helper, numpy_helper

VOCABULARY, WIDTH, HEADS, SHARED, LAYERS, POSITIONS = 64, 32, 4, 2, 2, 600
FLOAT, HALF, INT32, INT64 = 1, 10, 6, 7


class Graph:
    def __init__(self, element=FLOAT):
        self.nodes, self.weights, self.inputs, self.outputs = [], [], [], []
        self.random, self.element = np.random.default_rng(1), element
        self.dtype = helper.tensor_dtype_to_np_dtype(element)

    def name(self, operand):
        if isinstance(operand, str):
            return operand
        value = np.asarray(operand)
        value = value.astype(self.dtype) if value.dtype == np.float64 else value
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, operator, *operands, outputs=None, **attributes):
        """A string names a value, and anything else is an initializer."""
        domain, _, operator = operator.rpartition(".")
        names = outputs or [f"v{len(self.nodes)}"]
        operands = [self.name(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, operands, names, domain=domain, **attributes))
        return names[0]

    def input(self, name, dims, element=None):
        self.inputs.append(helper.make_tensor_value_info(name, element or self.element, dims))
        return name

    def normal(self, *dims):
        return self.random.standard_normal(dims) / np.sqrt(dims[0])

    def model(self, opset=23):
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "main", self.inputs, outputs, self.weights)
        sets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=sets, ir_version=10)


def by_head(g, x, heads):
    return g.add("Transpose", g.add("Reshape", x, [0, 0, heads, 8]), perm=[0, 2, 1, 3])


def written_out(g, x, past, present, bias):
    query = by_head(g, g.add("MatMul", x, 3 * g.normal(WIDTH, WIDTH)), HEADS)
    repeated = []
    for old, name in zip(past, present, strict=True):
        new = by_head(g, g.add("MatMul", x, g.normal(WIDTH, 8 * SHARED)), SHARED)
        both = g.add("Unsqueeze", g.add("Concat", old, new, axis=-2, outputs=[name]), [2])
        both = g.add("Expand", both, [1, 1, HEADS // SHARED, 1, 1])
        repeated.append(g.add("Reshape", both, [0, HEADS, -1, 8]))
    scores = g.add("MatMul", query, g.add("Transpose", repeated[0], perm=[0, 1, 3, 2]))
    shares = g.add("Softmax", g.add("Add", g.add("Mul", scores, 8**-0.5), bias))
    y = g.add("Transpose", g.add("MatMul", shares, repeated[1]), perm=[0, 2, 1, 3])
    return g.add("Reshape", y, [0, 0, WIDTH])


def decoder(kind, element=FLOAT, vocabulary=VOCABULARY):
    """`kind` is concat, attention or grouped."""
    g = Graph(element)
    ids = g.input("input_ids", ["batch", "sequence"], INT64)
    mask = g.input("attention_mask", ["batch", "total"], INT64)
    total = g.add("Squeeze", g.add("Shape", mask, start=1))
    x = g.add("Gather", 8 * g.normal(vocabulary, WIDTH), ids)
    if kind == "grouped":
        last = g.add("Cast", g.add("Sub", g.add("ReduceSum", mask, [1]), 1), to=INT32)
        lengths = [last, g.add("Cast", total, to=INT32)]
    else:
        positions = g.input("position_ids", ["batch", "sequence"], INT64)
        x = g.add("Add", x, g.add("Gather", 20 * g.normal(POSITIONS, WIDTH), positions))
        keys, own = g.add("Range", 0, total, 1), g.add("Unsqueeze", positions, [1, 3])
        bias = g.add("Where", g.add("LessOrEqual", keys, own), 0.0, -60000.0)
    g.outputs.append("logits")
    for layer in range(LAYERS):
        parts, head = [f"{layer}.key", f"{layer}.value"], "head" if kind == "grouped" else 8
        past = [
            g.input(f"past_key_values.{part}", ["batch", SHARED, "past", head]) for part in parts
        ]
        present = [f"present.{part}" for part in parts]
        g.outputs += present
        normed = g.add("RMSNormalization", x, np.ones(WIDTH))
        heads, outputs = {"kv_num_heads": SHARED}, [f"attended{layer}", *present]
        if kind == "concat":
            y = written_out(g, normed, past, present, bias)
        elif kind == "attention":
            qkv = [
                g.add("MatMul", normed, 2 * g.normal(WIDTH, 8 * n)) for n in (HEADS, SHARED, SHARED)
            ]
            heads |= {"q_num_heads": HEADS, "is_causal": 1}
            y = g.add("Attention", *qkv, "", *past, outputs=outputs, **heads)
        else:
            qkv = g.add("MatMul", normed, 2 * g.normal(WIDTH, 8 * (HEADS + 2 * SHARED)))
            heads |= {"num_heads": HEADS}
            operator = "com.microsoft.GroupQueryAttention"
            y = g.add(operator, qkv, "", "", *past, *lengths, outputs=outputs, **heads)
        x = g.add("Add", x, g.add("Tanh", g.add("MatMul", y, 2 * g.normal(WIDTH, WIDTH))))
    g.add("MatMul", x, g.normal(WIDTH, vocabulary), outputs=["logits"])
    return g.model()


if __name__ == "__main__":
    onnx.save(decoder("concat"), pathlib.Path(__file__).with_name("data") / "decoder.onnx")
