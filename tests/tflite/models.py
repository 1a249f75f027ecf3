"""Small TFLite models, built with the host's own schema."""

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

OPERATORS = schema.BuiltinOperator
PLAN_NAME = b"OfflineMemoryAllocation"


def make(kind, **fields):
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def new_model():
    return make("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[make("Buffer")])


def add_buffer(model, array):
    model.buffers.append(make("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
    return len(model.buffers) - 1


def with_plan(data, offsets):
    model = unpack(data)
    table = np.array([0, len(model.subgraphs), len(offsets), *offsets], "<i4")
    model.metadata = [make("Metadata", name=PLAN_NAME, buffer=add_buffer(model, table))]
    return pack(model)


def plan_of(data):
    model = unpack(data)
    (entry,) = (entry for entry in model.metadata if entry.name == PLAN_NAME)
    return model.buffers[entry.buffer].data.view("<i4")[3:].tolist()


class Subgraph:
    def __init__(self, model):
        self.model, self.index = model, len(model.subgraphs)
        self.table = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        model.subgraphs.append(self.table)

    def tensor(self, shape=(4,), dtype="float32", scale=None, zero=0, axis=0, **fields):
        if scale:
            scales = scale if isinstance(scale, list) else [scale]
            fields["quantization"] = make(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[zero] * len(scales),
                quantizedDimension=axis,
            )
        element = getattr(schema.TensorType, dtype.upper())
        self.table.tensors.append(make("Tensor", shape=list(shape), type=element, **fields))
        return len(self.table.tensors) - 1

    def input(self, *args, **fields):
        self.table.inputs.append(self.tensor(*args, **fields))
        return self.table.inputs[-1]

    def constant(self, values, dtype="float32", scale=None, **fields):
        array = np.array(values, dtype)
        buffer = add_buffer(self.model, array)
        return self.tensor(array.shape, dtype, scale, buffer=buffer, **fields)

    def integers(self, values):
        return self.constant(values, "int32")

    def shape(self, tensor):
        return tuple(self.table.tensors[tensor].shape)

    def run(self, name, inputs, outputs, options=None, **fields):
        """A name that no built-in operator has is a custom one, with `fields` as its options."""
        code = getattr(OPERATORS, name, OPERATORS.CUSTOM)
        codes = self.model.operatorCodes
        codes.append(make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        operator = make("Operator", opcodeIndex=len(codes) - 1, inputs=inputs, outputs=outputs)
        if code == OPERATORS.CUSTOM:
            codes[-1].customCode = name
            operator.customOptions = list(flexbuffers.Dumps(fields)) if fields else None
        elif options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = make(options, **fields)
        self.table.operators.append(operator)
        return outputs

    def apply(self, name, /, *inputs, **output):
        return self.run(name, list(inputs), [self.tensor(**output)])[0]

    def returns(self, *outputs):
        self.table.outputs = list(outputs)
        return self.model


def chain():
    """y = (x + x)^2 + x. With its plan, this is planned.v0.tflite."""
    main = Subgraph(new_model())
    x = main.input(name="x")
    a = main.apply("ADD", x, x, name="a")
    return main.returns(main.apply("ADD", main.apply("MUL", a, a, name="b"), x, name="y"))


def polynomial(graph, x):
    square = graph.apply("MUL", x, x)
    return graph.apply("SUB", graph.apply("ADD", square, square), x)


def branches():
    """Each branch runs twice, while the caller holds a value."""
    model = new_model()
    main, then, other = Subgraph(model), Subgraph(model), Subgraph(model)
    then.returns(polynomial(then, then.input()))
    other.returns(other.apply("NEG", other.input()))
    x, selector = main.input(), main.input((1,))
    held = main.apply("ADD", x, x)
    flag = main.apply("LESS", selector, main.constant([0]), shape=(1,), dtype="bool")
    for first, second in [(1, 2), (2, 1)]:
        targets = {"thenSubgraphIndex": first, "elseSubgraphIndex": second}
        (x,) = main.run("IF", [flag, x], [main.tensor()], "IfOptions", **targets)
    return main.returns(main.apply("ADD", x, held))


def loop():
    model = new_model()
    main, test, body = Subgraph(model), Subgraph(model), Subgraph(model)
    count, _ = test.input((1,)), test.input()
    test.returns(test.apply("LESS", count, test.constant([3]), shape=(1,), dtype="bool"))
    count, x = body.input((1,)), body.input()
    body.returns(body.apply("ADD", count, body.constant([1]), shape=(1,)), polynomial(body, x))
    x = main.input()
    held = main.apply("NEG", x)
    results = [main.tensor((1,)), main.tensor()]
    targets = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}
    main.run("WHILE", [main.constant([0]), x], results, "WhileOptions", **targets)
    return main.returns(main.apply("MUL", results[1], held))


def accumulator():
    """A resource variable, set up by CALL_ONCE and kept from run to run."""
    model = new_model()
    main, setup = Subgraph(model), Subgraph(model)

    def handle(graph):
        output = [graph.tensor((), "resource")]
        return graph.run("VAR_HANDLE", [], output, "VarHandleOptions", sharedName="sum")[0]

    start = polynomial(setup, setup.constant([1, 2, 3, 4]))
    setup.run("ASSIGN_VARIABLE", [handle(setup), start], [])
    x = main.input()
    main.run("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=1)
    variable = handle(main)
    total = main.apply("ADD", main.apply("READ_VARIABLE", variable), x)
    main.run("ASSIGN_VARIABLE", [variable, total], [])
    return main.returns(main.apply("MUL", total, x))


def upsampler():
    """Two kernels that take scratch from the planned section."""
    main = Subgraph(new_model())
    x = main.input((1, 4, 4, 8), "int8", 0.1)
    weights = main.constant(np.arange(512).reshape(16, 2, 2, 8) % 7 - 3, "int8", 0.1)
    inputs = [main.constant([1, 8, 8, 16], "int32"), weights, x]
    wide = main.tensor((1, 8, 8, 16), "int8", 0.2)
    main.run("TRANSPOSE_CONV", inputs, [wide], "TransposeConvOptions", strideW=2, strideH=2)
    mean = main.tensor((1, 8, 8), "int8", 0.05)
    main.run("MEAN", [wide, main.constant([3], "int32")], [mean], "ReducerOptions")
    return main.returns(mean)


def single(name, dtype, other_shape=None, swapped=False):
    """One operator on a 256-element input, and for a binary one a second input."""
    main = Subgraph(new_model())
    bits = {"int8": 7, "int16": 15}.get(dtype)
    scale = bits and 2.0 ** (3 - bits)
    inputs = [main.input((16, 16), dtype, scale)]
    if other_shape:
        inputs.append(main.input(other_shape, dtype, scale))
    if bits and name in ("LOGISTIC", "TANH"):
        scale = 2.0**-bits
    y = main.tensor((256,) if name == "RESHAPE" else (16, 16), dtype, scale)
    if (name, dtype) == ("LOGISTIC", "int8"):
        main.table.tensors[y].quantization = make(
            "QuantizationParameters", scale=[1 / 256], zeroPoint=[-128]
        )
    options = {"options": "LeakyReluOptions", "alpha": 0.3} if name == "LEAKY_RELU" else {}
    main.run(name, inputs[::-1] if swapped else inputs, [y], **options)
    return main.returns(y)
