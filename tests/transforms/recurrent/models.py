"""Small recurrent models, written as exporters write them."""

import numpy as np
import onnx

from surgery.testing import ops, parse

RECURRENT = {"GRU", "If", "LSTM", "Loop", "RNN", "Scan"}
WEIGHTS = {
    "W": (1, 16, 3),
    "R": (1, 16, 4),
    "B": (1, 32),
    "gru_W": (1, 12, 4),
    "gru_R": (1, 12, 4),
    "input_weights": (3, 4),
    "state_weights": (4, 4),
    "dense": (4, 2),
    "zero": np.array(0),
    "one": np.array(1),
    "last": np.array(-1),
    "axis0": np.array([0]),
    "axis1": np.array([1]),
    "go": np.array(True),
}
# From `x` [batch, time, 3] to `ys` [batch, time, 4], starting from zeros.
LSTM = """
    xt = Transpose <perm = [1, 0, 2]> (x)
    all, h, c = LSTM <hidden_size = 4> (xt, W, R, B)
    yt = Squeeze (all, axis1)
    ys = Transpose <perm = [1, 0, 2]> (yt)
"""
CELL = """
    a = MatMul (frame, input_weights)
    b = MatMul (old, state_weights)
    total = Add (a, b)
    new = Tanh (total)
"""


def model(text, opset=13, **weights):
    """As `parse`, with those of the usual weights that the text names."""
    words = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    return parse(text, opset, **{k: v for k, v in WEIGHTS.items() if k in words} | weights)


def is_plain(result):
    return not RECURRENT.intersection(ops(result))


def weight_bytes(result):
    return sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in result.graph.initializer)


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)
