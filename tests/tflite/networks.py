"""Seeded random image networks, with every kind of layer that bands can pass through."""

import models
import numpy as np


class Network:
    def __init__(self, seed, dtype):
        self.random, self.dtype = np.random.default_rng(seed), dtype
        self.graph = models.Subgraph(models.new_model())

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def quantisation(self):
        zero = int(self.random.integers(-30, 30))
        forms = {"int8": {"scale": 1 / 32, "zero": zero}, "int16": {"scale": 1 / 4096}}
        return forms.get(self.dtype, {})

    def layer(self, name, inputs, shape, options=None, like=None, **fields):
        """The output has the quantisation of `like`, or a new one."""
        output = self.graph.tensor(shape, self.dtype, **self.quantisation())
        tensors = self.graph.table.tensors
        if like is not None:
            tensors[output].quantization = tensors[like].quantization
        return self.graph.run(name, inputs, [output], options, **fields)[0]

    def weights(self, shape, axis):
        """With a bias, and scaled so that activations neither fade nor saturate."""
        channels, graph = shape[axis], self.graph
        scale = 1 / (60 * (np.prod(shape) / channels) ** 0.5)
        values = self.random.integers(-127, 128, shape)
        bias = self.random.integers(-500, 500, channels)
        if self.dtype == "float32":
            return [graph.constant(values * scale), graph.constant(bias / 1000)]
        scales = scale * self.random.uniform(0.7, 1.3, self.pick(1, channels, channels))
        products = list(scales * self.quantisation()["scale"])
        return [
            graph.constant(values, "int8", list(scales), axis=axis),
            graph.constant(bias, "int32" if self.dtype == "int8" else "int64", products),
        ]

    def window(self, x, keeps_size, dilates):
        """The kernel's size, the output's, and the options."""
        sizes, extents, fields = [], [], {"padding": 0 if keeps_size else self.pick(0, 0, 1)}
        for extent, letter in zip(self.graph.shape(x)[1:3], "HW", strict=True):
            is_small = extent < 10
            size = self.pick(1, 2) if is_small and extent > 1 else self.pick(1, 2, 3, 3, 3, 5)
            size, dilation = min(size, extent), self.pick(1, 1, 1, 2) if dilates else 1
            stride = 1 if keeps_size or is_small else self.pick(1, 1, 2, 2, 3)
            dilation = 1 if is_small else dilation
            reach = (size - 1) * dilation if fields["padding"] else 0
            fields[f"stride{letter}"] = stride
            if dilates:
                fields[f"dilation{letter}Factor"] = dilation
            sizes.append(size)
            extents.append(-(-(extent - reach) // stride))
        return sizes, (self.graph.shape(x)[0], *extents), fields

    def convolution(self, x, channels=None):
        sizes, shape, fields = self.window(x, keeps_size=bool(channels), dilates=True)
        channels = channels or self.pick(3, 4, 8, 16)
        inputs = [x, *self.weights((channels, *sizes, self.graph.shape(x)[3]), 0)]
        fields["fusedActivationFunction"] = self.pick(0, 1)
        return self.layer("CONV_2D", inputs, (*shape, channels), "Conv2DOptions", **fields)

    def pointwise(self, x, channels):
        *shape, depth = self.graph.shape(x)
        inputs, steps = [x, *self.weights((channels, 1, 1, depth), 0)], {"strideW": 1, "strideH": 1}
        return self.layer("CONV_2D", inputs, (*shape, channels), "Conv2DOptions", **steps)

    def depthwise(self, x, keeps_size=False):
        sizes, shape, fields = self.window(x, keeps_size, dilates=True)
        fields["depthMultiplier"] = 1 if self.graph.shape(x)[3] > 8 else self.pick(1, 2)
        channels = self.graph.shape(x)[3] * fields["depthMultiplier"]
        inputs, options = [x, *self.weights((1, *sizes, channels), 3)], "DepthwiseConv2DOptions"
        return self.layer("DEPTHWISE_CONV_2D", inputs, (*shape, channels), options, **fields)

    def pooling(self, x):
        (height, width), shape, fields = self.window(x, keeps_size=False, dilates=False)
        name, shape = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), (*shape, self.graph.shape(x)[3])
        fields |= {"filterHeight": height, "filterWidth": width}
        return self.layer(name, [x], shape, "Pool2DOptions", like=x, **fields)

    def padding(self, x):
        margins = self.random.integers(0, 3, (4, 2)) * [[0], [1], [1], [self.pick(0, 0, 1)]]
        shape = (margins.sum(1) + self.graph.shape(x)).tolist()
        x = self.layer("PAD", [x, self.graph.integers(margins)], shape, like=x)
        return self.pick(self.convolution, self.depthwise, self.pooling)(x)

    def halving(self, x, size=None):
        """A stride of two as PyTorch exports it, with equal margins on both sides."""
        batch, height, width, depth = self.graph.shape(x)
        size = size or self.pick(3, 3, 5)
        margins = self.graph.integers([[0, 0], [size // 2] * 2, [size // 2] * 2, [0, 0]])
        x = self.layer(
            "PAD", [x, margins], (batch, height + size - 1, width + size - 1, depth), like=x
        )
        inputs = [x, *self.weights((1, size, size, depth), 3)]
        shape = (batch, (height + 1) // 2, (width + 1) // 2, depth)
        fields = {"padding": 1, "strideH": 2, "strideW": 2, "depthMultiplier": 1}
        return self.layer("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2DOptions", **fields)

    def element_wise(self, x):
        shape = self.graph.shape(x)
        name = self.pick("RELU", "RELU6", "LEAKY_RELU", "ADD", "MUL", "SUB", "MAXIMUM")
        if name == "LEAKY_RELU":
            return self.layer(name, [x], shape, "LeakyReluOptions", alpha=0.2)
        if name.startswith("RELU"):
            return self.layer(name, [x], shape)
        other = self.pick(shape[3:], shape[1:], (shape[1], 1, 1), (1,))
        unit = {"int8": 32, "int16": 4096}.get(self.dtype, 1)
        values = self.random.uniform(-1.5, 1.5, other) * unit
        constant = self.graph.constant(values, self.dtype, **self.quantisation())
        return self.layer(name, [x, constant], shape)

    def bottleneck(self, x):
        wide = self.pointwise(x, self.pick(24, 32, 48))
        wide = self.pick(self.halving, self.depthwise, lambda x: self.depthwise(x, True))(wide)
        y = self.pointwise(wide, self.graph.shape(x)[3])
        is_residual = self.graph.shape(y) == self.graph.shape(x)
        return self.layer("ADD", [x, y], self.graph.shape(x)) if is_residual else y

    def residual(self, x):
        y = self.convolution(self.convolution(x, 16), self.graph.shape(x)[3])
        return self.layer("ADD", self.pick([x, y], [y, x]), self.graph.shape(x))

    def branches(self, x):
        wide = [self.pointwise(x, 16) for _ in range(2)]
        parts = [self.convolution(branch, 4) for branch in wide]
        tensors, shape = self.graph.table.tensors, list(self.graph.shape(parts[0]))
        tensors[parts[1]].quantization = tensors[parts[0]].quantization
        shape[axis := self.pick(1, 3, 3)] *= 2
        options = {"options": "ConcatenationOptions", "axis": axis}
        return self.layer("CONCATENATION", parts, shape, like=parts[0], **options)

    def gate(self, x):
        """Squeeze and excitation: every row depends on all the others."""
        batch, _, _, depth = shape = self.graph.shape(x)
        inputs = [x, self.graph.integers([1, 2])]
        mean = self.layer("MEAN", inputs, (batch, 1, 1, depth), "ReducerOptions", keepDims=True)
        return self.layer("MUL", [x, self.pointwise(mean, depth)], shape)

    def upsampling(self, x):
        batch, height, width, depth = self.graph.shape(x)
        if height * width > 400:
            return self.pooling(x)
        size = [height * 2, width * 2]
        inputs, shape = [x, self.graph.integers(size)], (batch, *size, depth)
        options = "ResizeNearestNeighborOptions"
        return self.convolution(self.layer("RESIZE_NEAREST_NEIGHBOR", inputs, shape, options, x))

    def image(self):
        batch, depth = self.pick(1, 1, 1, 1, 2), self.pick(1, 3, 4)
        height, width = self.random.integers(24, 56, 2).tolist()
        if self.pick(True, True, False):
            return self.graph.input(
                (batch, height, width, depth), self.dtype, **self.quantisation()
            )
        x = self.graph.input((batch, depth, height, width), self.dtype, **self.quantisation())
        inputs = [x, self.graph.integers([0, 2, 3, 1])]
        return self.layer("TRANSPOSE", inputs, (batch, height, width, depth), like=x)


def network(seed, dtype):
    net = Network(seed, dtype)
    kinds = [net.convolution, net.depthwise, net.pooling, net.padding, net.element_wise]
    kinds += [net.bottleneck, net.bottleneck, net.residual, net.branches, net.gate, net.upsampling]
    values = [net.image()]
    for _ in range(net.random.integers(3, 7)):
        values.append(net.pick(*kinds)(values[-1]))
    outputs = [net.pointwise(values[-1], 2), *[values[-2]] * net.pick(0, 0, 0, 1)]
    return models.pack(net.graph.returns(*outputs))
