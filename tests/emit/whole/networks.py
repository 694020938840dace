"""Seeded networks whose sizes reach every way in which the C of a whole model tiles and reuses."""

import numpy as np

from surgery.testing import parse

CHANNELS = [1, 2, 3, 5, 8, 12, 13, 16, 16, 20, 24]
SIZES = [1, 2, 3, 4, 5, 7, 8, 11]
ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "Elu", "HardSwish", "LeakyRelu", "Softsign", "Gelu"]
OPSET = 20


def network(seed):
    """A model, and inputs for it."""
    maker = _Maker(np.random.default_rng(seed))
    return maker.build()


class _Maker:
    def __init__(self, rng):
        self.rng, self.lines, self.constants = rng, [], {}
        spatial = self.pick([1, 1, 2, 2, 2, 3])
        sizes = (self.pick(SIZES[:4] if spatial == 3 else SIZES) for _ in range(spatial))
        self.name, self.shape = "x", (self.pick([1, 1, 1, 2]), self.pick(CHANNELS), *sizes)
        self.earlier = []

    def build(self):
        first = self.shape
        layers = [
            *[self.conv] * 3,
            *[self.pointwise, self.depthwise, self.activation, self.residual] * 2,
            *(self.transposed_conv, self.pool, self.dense, self.left_product, self.attention),
            *(self.transpose, self.concat, self.slice, self.pad, self.reduce, self.recurrent),
        ]
        for _ in range(self.rng.integers(2, 8)):
            self.earlier.append((self.name, self.shape))
            if np.prod(self.shape) < 20_000:
                self.pick(layers)()
        self.lines.append(f"y = Identity({self.name})")
        side, _ = self.pick(self.earlier)
        outputs = ["y", *([side] if side != "x" and self.rng.random() < 0.3 else [])]
        text = f"g (float{list(first)} x) => ({', '.join(outputs)}) {{ {' '.join(self.lines)} }}"
        feeds = {"x": self.rng.normal(size=first).astype(np.float32)}
        return parse(text, OPSET, **self.constants), feeds

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, value):
        self.constants[f"c{len(self.constants)}"] = np.asarray(value)
        return f"c{len(self.constants) - 1}"

    def weights(self, *shape, summed=1):
        return self.constant(self.rng.normal(0, summed**-0.5, shape).astype(np.float32))

    def op(self, op, *operands, **attrs):
        settings = ", ".join(f"{key}={value!r}".replace("'", '"') for key, value in attrs.items())
        result = f"t{len(self.lines)}"
        self.lines.append(f"{result} = {op}{settings and f'<{settings}>'}({', '.join(operands)})")
        return result

    def then(self, op, *operands, shape=None, **attrs):
        self.name = self.op(op, self.name, *operands, **attrs)
        self.shape = tuple(map(int, shape or self.shape))

    def window(self, most_padding):
        """Attributes, and the sizes of the result."""
        rows = []
        for size in self.shape[2:]:
            taps, stride = self.pick([1, 2, 3, 3, 3, 6]), self.pick([1, 1, 1, 2, 3])
            dilation = self.pick([1, 1, 1, 2]) if most_padding else 1
            before, after = (self.pick(range(taps + most_padding)) for _ in range(2))
            if (reach := (taps - 1) * dilation + 1) > size + before + after:
                taps, reach, before, after = 1, 1, 0, 0
            places = (size + before + after - reach) // stride + 1
            rows.append((taps, stride, dilation, before, after, places))
        taps, strides, dilations, before, after, places = map(list, zip(*rows, strict=True))
        window = {"kernel_shape": taps, "strides": strides, "dilations": dilations}
        return window | {"pads": before + after}, places

    def conv(self, groups=None, each=None):
        batch, inputs, *_ = self.shape
        groups = groups or self.pick([1, 1, *(g for g in (2, 4, inputs) if inputs % g == 0)])
        channels = groups * (each or self.pick(CHANNELS if groups == 1 else CHANNELS[:4]))
        window, places = self.window(most_padding=1)
        kernel = inputs // groups, *window["kernel_shape"]
        operands = [self.weights(channels, *kernel, summed=np.prod(kernel)), self.weights(channels)]
        shape = batch, channels, *places
        self.then("Conv", *operands[: self.pick([1, 2])], shape=shape, group=groups, **window)

    def depthwise(self):
        self.conv(groups=self.shape[1], each=1)

    def pointwise(self):
        batch, inputs, *sizes = self.shape
        channels = self.pick([16, 20, 32, inputs])
        weights = self.weights(channels, inputs, *[1] * len(sizes), summed=inputs)
        self.then("Conv", weights, shape=(batch, channels, *sizes))

    def transposed_conv(self):
        batch, inputs, *sizes = self.shape
        groups, each = self.pick([1, inputs]), self.pick([1, 2, 3])
        taps, strides, dilations = ([self.pick([1, 2, 3]) for _ in sizes] for _ in range(3))
        before, after = ([self.pick(range((n + 1) // 2)) for n in taps] for _ in range(2))
        extra = [self.pick(range(stride)) for stride in strides]
        reach = (np.array(taps) - 1) * dilations + 1
        places = (np.array(sizes) - 1) * strides + reach + extra - before - after
        self.then(
            "ConvTranspose",
            self.weights(inputs, each, *taps, summed=inputs // groups),
            self.weights(groups * each),
            shape=(batch, groups * each, *places),
            group=groups,
            strides=strides,
            dilations=dilations,
            pads=before + after,
            output_padding=extra,
        )

    def pool(self):
        window, places = self.window(most_padding=0)
        op, attrs = self.pick(
            [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
        )
        self.then(op, shape=(*self.shape[:2], *places), **window, **attrs)

    def dense(self):
        *outer, depth = self.shape
        channels = self.pick(CHANNELS)
        stack = outer[-2:-1] if self.rng.random() < 0.2 else []
        weights = self.weights(*stack, depth, channels, summed=depth)
        self.then("MatMul", weights, shape=(*outer, channels))
        self.then("Add", self.weights(channels))

    def left_product(self):
        *outer, depth, columns = self.shape
        rows = self.pick(CHANNELS)
        self.name = self.op("MatMul", self.weights(rows, depth, summed=depth), self.name)
        self.shape = (*outer, rows, columns)

    def attention(self):
        rank = len(self.shape)
        keys = self.op("Transpose", self.name, perm=[*range(rank - 2), rank - 1, rank - 2])
        scores = self.op("Softmax", self.op("MatMul", self.op("Tanh", self.name), keys))
        self.name = self.op("MatMul", scores, self.name)

    def activation(self):
        self.then(self.pick(ACTIVATIONS))

    def residual(self):
        alike = [name for name, shape in self.earlier if shape == self.shape]
        self.then(self.pick(["Add", "Mul", "Max"]), self.pick(alike))

    def transpose(self):
        order = [0, *(self.rng.permutation(len(self.shape) - 1) + 1).tolist()]
        self.then("Transpose", shape=[self.shape[axis] for axis in order], perm=order)

    def concat(self):
        axis = self.pick(range(1, len(self.shape)))
        self.then("Concat", self.op("Neg", self.name), shape=self.resized(axis, 2), axis=axis)

    def resized(self, axis, factor=1, more=0):
        return [n * factor + more if i == axis else n for i, n in enumerate(self.shape)]

    def slice(self):
        axis = self.pick(range(1, len(self.shape)))
        size, step = self.shape[axis], self.pick([1, 2, -1])
        start, end = (self.pick(range(size)), size) if step > 0 else (size, -size - 1)
        count = len(range(size)[start:end:step])
        operands = (self.constant([number]) for number in (start, end, axis, step))
        self.then("Slice", *operands, shape=self.resized(axis, 0, count))

    def pad(self):
        axis, before, after = self.pick(range(1, len(self.shape))), self.pick([0, 1, 6]), 2
        operands = ([before, after], np.float32(self.pick([0, 1.5])), [axis])
        self.then("Pad", *map(self.constant, operands), shape=self.resized(axis, 1, before + after))

    def reduce(self):
        axes = self.constant([self.pick(range(1, len(self.shape)))])
        self.then("Add", self.op(self.pick(["ReduceMean", "ReduceMax"]), self.name, axes))

    def recurrent(self):
        batch, steps, *rest = self.shape
        depth, size = int(np.prod(rest)), self.pick([1, 4, 5])
        op, gates = self.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
        direction, count = self.pick([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
        self.then("Reshape", self.constant([batch, steps, depth]))
        self.then("Transpose", perm=[1, 0, 2])
        operands = [
            self.weights(count, gates * size, depth, summed=depth),
            self.weights(count, gates * size, size, summed=size),
            self.weights(count, 2 * gates * size),
            self.constant(np.int32(self.rng.integers(0, steps + 1, batch))),
            self.weights(count, batch, size),
        ]
        attrs = {"linear_before_reset": self.pick([0, 1])} if op == "GRU" else {}
        self.then(
            op, *operands[: self.pick([2, 3, 5])], hidden_size=size, direction=direction, **attrs
        )
        self.then("Transpose", shape=(batch, steps, count, size), perm=[2, 0, 1, 3])
