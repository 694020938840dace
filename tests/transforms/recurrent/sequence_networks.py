"""Seeded networks over [1, channels, time], of layers that look back or a little ahead."""

import numpy as np

from surgery.testing import parse

CHANNELS = 2
END = 2**40


class NetworkMaker:
    """Each layer takes a tensor's name and gives another, with as many channels."""

    def __init__(self, seed):
        self.rng, self.lines, self.weights = np.random.default_rng(seed), [], {}

    def model(self):
        x = "x"
        for _ in range(self.pick(1, 2, 3, 4)):
            x = self.pick(self.same_length, self.same_length, self.branches, self.other_length)(x)
        body = "\n".join([*self.lines, f"y = Identity({x})"])
        return parse(f"g (float[1,{CHANNELS},time] x) => (y) {{ {body} }}", 17, **self.weights)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def op(self, op, *operands):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.lines.append(f"t{len(self.lines)} = {op}({', '.join(names)})")
        return f"t{len(self.lines) - 1}"

    def constant(self, value):
        if isinstance(value, tuple):
            value = self.rng.normal(0, 0.5, value).astype(np.float32)
        self.weights[f"w{len(self.weights)}"] = value
        return f"w{len(self.weights) - 1}"

    def conv(self, x, size, front, back, dilation=1, stride=1):
        groups = self.pick(1, CHANNELS)
        if self.pick(True, False):
            x = self.op("Pad", x, [0, 0, front, 0, 0, back], np.float32(self.pick(0, 0, 0.5)))
            front = back = 0
        how = f"pads=[{front},{back}], dilations=[{dilation}], strides=[{stride}], group={groups}"
        return self.op(f"Conv<{how}>", x, (CHANNELS, CHANNELS // groups, size), (CHANNELS,))

    def same_length(self, x):
        layers = self.causal, self.ahead, self.cropped, self.shifted, self.pooled, self.recurrent
        return self.pick(*layers, self.summed, self.two_axes)(x)

    def branches(self, x):
        first, second = self.pick(x, self.same_length(x)), self.same_length(self.same_length(x))
        if self.pick(True, False):
            return self.op(self.pick("Add", "Mul"), first, self.op("Sigmoid", second))
        return self.op(
            "Conv", self.op("Concat<axis=1>", first, second), (CHANNELS, 2 * CHANNELS, 1)
        )

    def causal(self, x):
        size, dilation = self.pick(2, 3), self.pick(1, 2, 4)
        return self.op("Tanh", self.conv(x, size, (size - 1) * dilation, 0, dilation))

    def ahead(self, x):
        size = self.pick(2, 3, 5)
        front = self.pick(*range(size))
        return self.conv(x, size, front, size - 1 - front)

    def cropped(self, x):
        return self.op("Slice", self.conv(x, 3, 2, 2), [0], [-2], [2])

    def shifted(self, x):
        count = self.pick(1, 3)
        if self.pick(True, False):
            zeros = np.zeros((1, CHANNELS, count), np.float32)
            return self.op("Slice", self.op("Concat<axis=2>", zeros, x), [0], [-count], [2])
        return self.op("Pad", self.op("Slice", x, [count], [END], [-1]), [0, 0, 0, 0, 0, count])

    def pooled(self, x):
        front = self.pick(0, 1, 2)
        how = f"kernel_shape=[3], pads=[{front},{2 - front}]"
        return self.op(self.pick(f"MaxPool<{how}>", f"AveragePool<{how}, count_include_pad=1>"), x)

    def summed(self, x):
        sums = self.op(f"CumSum<exclusive={self.pick(0, 1)}>", self.op("Tanh", x), np.int64(2))
        return self.op("Mul", sums, np.float32(0.05))

    def recurrent(self, x):
        op, gates = self.pick(("GRU", 3), ("LSTM", 4))
        weights = [(1, gates * CHANNELS, CHANNELS)] * 2 + [(1, 2 * gates * CHANNELS)]
        steps = self.op("Transpose<perm=[2,0,1]>", x)
        states = self.op(f"{op}<hidden_size={CHANNELS}>", steps, *weights)
        return self.op("Transpose<perm=[1,2,0]>", self.op("Squeeze", states, [1]))

    def two_axes(self, x):
        image = self.op("Unsqueeze", self.op("Transpose<perm=[0,2,1]>", x), [1])
        if self.pick(True, False):
            image = self.op("Conv<pads=[1,1,0,1]>", image, (1, 1, 2, 3))
        else:
            image = self.op("Conv", self.op("Pad", image, [0, 0, 1, 1, 0, 0, 0, 1]), (1, 1, 2, 3))
        return self.op("Transpose<perm=[0,2,1]>", self.op("Reshape", image, [1, -1, CHANNELS]))

    def other_length(self, x):
        size, stride = self.pick(1, 2, 3, 5), self.pick(2, 3)
        front = self.pick(*range(size))
        match self.pick("down", "down", "up", "up", "every other", "valid", "shuffle"):
            case "down":
                return self.conv(x, size, front, self.pick(0, size - 1 - front), stride=stride)
            case "up":
                how = f"strides=[{stride}], pads=[{front},{self.pick(0, size - 1 - front)}]"
                return self.op(f"ConvTranspose<{how}>", x, (CHANNELS, CHANNELS, size), (CHANNELS,))
            case "every other":
                return self.op("Slice", x, [front], [END], [2], [stride])
            case "valid":
                return self.conv(x, size + 1, 0, 0)
        doubled = self.op("Conv<pads=[1,0]>", x, (2 * CHANNELS, CHANNELS, 2))
        pairs = self.op("Reshape", doubled, [1, CHANNELS, 2, -1])
        return self.op("Reshape", self.op("Transpose<perm=[0,1,3,2]>", pairs), [1, CHANNELS, -1])
