import numpy as np
import onnx

from surgery.readers.tensorflow.mending import mended
from surgery.testing import ops, parse
from tests.support import run_onnx


def one_hot(ports, indices):
    text = f"g ({ports}) => (float[4,3] y) {{ i = {indices} y = OneHot(i, depth, values) }}"
    model = parse(text, 15, depth=[3], values=np.float32([0, 1]))
    return onnx.load_from_string(mended(model.SerializeToString()))


def test_a_negative_index_is_hot_nowhere_as_in_tensorflow():
    y = run_onnx(one_hot("int64[4] x", "Identity(x)"), {"x": np.int64([-1, -3, 2, 0])})["y"]
    assert y.tolist() == [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 0, 0]]


def test_an_index_that_cannot_be_negative_costs_nothing():
    assert ops(one_hot("float[4,3] x", "ArgMax<axis=1, keepdims=0>(x)")) == ["ArgMax", "OneHot"]
