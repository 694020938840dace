"""Models of a microcontroller's size, with seeded weights. A length called T is streamed."""

import numpy as np
from onnx import ModelProto

from surgery.testing import parse


class _Stack:
    """Layers in a row, in ONNX's text format."""

    def __init__(self, shape: str, width: int) -> None:
        self.shape, self.width, self.last = shape, width, "x"
        self.lines: list[str] = []
        self.constants: dict[str, np.ndarray] = {}
        self.rng = np.random.default_rng(0)

    def op(self, op: str, *others: str) -> "_Stack":
        result = f"t{len(self.lines)}"
        self.lines.append(f"{result} = {op}({', '.join([self.last, *others])})")
        self.last = result
        return self

    def constant(self, value: object) -> str:
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(value)
        return name

    def weights(self, *shape: int, summed: int = 100) -> str:
        return self.constant(self.rng.normal(0, summed**-0.5, shape).astype(np.float32))

    def dense(self, width: int, activation: str = "") -> "_Stack":
        self.op("MatMul", self.weights(self.width, width, summed=self.width))
        self.op("Add", self.weights(width)).width = width
        return self.op(activation) if activation else self

    def conv(self, width: int, *kernel: int, options: str = "", groups: int = 1) -> "_Stack":
        depth = self.width // groups
        weights = self.weights(width, depth, *kernel, summed=depth * int(np.prod(kernel)) // 2)
        settings = ", ".join(filter(None, [f"group={groups}", options]))
        self.op(f"Conv<{settings}>", weights, self.weights(width)).width = width
        return self.op("Relu")

    def recurrent(self, op: str, size: int, options: str = "") -> "_Stack":
        rows = {"LSTM": 4, "GRU": 3}[op] * size
        weights = (self.weights(1, rows, n, summed=n) for n in (self.width, size))
        self.op(f"{op}<hidden_size={size}{options}>", *weights, self.weights(1, 2 * rows))
        self.width = size
        return self.op("Squeeze", self.constant([1]))

    def flatten(self, width: int) -> "_Stack":
        self.width = width
        return self.op("Flatten")

    def model(self) -> ModelProto:
        body = " ".join([*self.lines, f"y = Identity({self.last})"])
        return parse(f"g (float[{self.shape}] x) => (y) {{ {body} }}", 17, **self.constants)


def mlp() -> ModelProto:
    return (
        _Stack("1,60", 60).dense(128, "Tanh").dense(128, "Tanh").dense(70, "Elu").dense(9).model()
    )


def gru_cell() -> ModelProto:
    stack = _Stack("T,1,40", 40).recurrent("GRU", 48, ", linear_before_reset=1")
    return stack.recurrent("GRU", 48).dense(10).model()


def lstm_window() -> ModelProto:
    stack = _Stack("50,1,6", 6).recurrent("LSTM", 32).recurrent("LSTM", 32)
    return stack.op("Gather", stack.constant(-1)).dense(8, "Softmax").model()


def causal_convs() -> ModelProto:
    stack = _Stack("1,16,T", 16)
    for dilation in (1, 2, 4, 8):
        stack.conv(48, 3, options=f"dilations=[{dilation}], pads=[{2 * dilation},0]")
    return stack.conv(4, 1).model()


def conv_1d() -> ModelProto:
    stack, halve = _Stack("1,3,128", 3), "MaxPool<kernel_shape=[2], strides=[2]>"
    stack.conv(16, 5, options="pads=[2,2]").op(halve).conv(32, 5, options="pads=[2,2]").op(halve)
    return stack.conv(64, 3).op("GlobalAveragePool").flatten(64).dense(6, "Softmax").model()


def lenet() -> ModelProto:
    stack, halve = _Stack("1,1,28,28", 1), "MaxPool<kernel_shape=[2,2], strides=[2,2]>"
    stack.conv(6, 5, 5).op(halve).conv(16, 5, 5).op(halve).flatten(256)
    return stack.dense(84, "Relu").dense(10, "Softmax").model()


def mobilenet() -> ModelProto:
    same = "pads=[1,1,1,1], strides=[{0},{0}]"
    stack = _Stack("1,3,64,64", 3).conv(8, 3, 3, options=same.format(2))
    for width, stride in [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]:
        stack.conv(stack.width, 3, 3, options=same.format(stride), groups=stack.width)
        stack.conv(width, 1, 1)
    return stack.op("GlobalAveragePool").flatten(128).dense(2, "Softmax").model()


def attention() -> ModelProto:
    stack = _Stack("1,24,48", 48)
    parts = []
    for _ in range(3):
        stack.last = "x"
        parts.append(stack.dense(48).last)
    stack.last = parts[1]
    keys, stack.last = stack.op("Transpose<perm=[0,2,1]>").last, parts[0]
    stack.op("MatMul", keys).op("Mul", stack.constant(np.float32(48**-0.5))).op("Softmax")
    stack.op("MatMul", parts[2]).op("Add", "x").op("LayerNormalization", stack.weights(48))
    return stack.dense(96, "Relu").dense(48).model()


MODELS = [mlp, gru_cell, lstm_window, causal_convs, conv_1d, lenet, mobilenet, attention]
