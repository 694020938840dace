"""Each layer against NumPy, on tensors of [batch, H, W, C] as Barracuda holds them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from surgery.core.base.errors import SurgeryError
from surgery.readers.barracuda.conversion import to_onnx
from surgery.readers.barracuda.format import read_network
from tests.readers.barracuda.files import File
from tests.support import run_onnx

RNG = np.random.default_rng(0)
FEEDS = {
    "row": RNG.uniform(-2, 2, (3, 4)).astype(np.float32),
    "positive": RNG.uniform(0.5, 2, (3, 4)).astype(np.float32),
    "image": RNG.uniform(-2, 2, (3, 5, 6, 4)).astype(np.float32),
}
ROW, POSITIVE, IMAGE = FEEDS.values()
ODDS = np.exp(ROW) / np.exp(ROW).sum(1, keepdims=True)


def windows(size, strides, pads=((0, 0), (0, 0)), fill=0):
    """[batch, H, W, C, window's H, window's W]"""
    padded = np.pad(IMAGE, [(0, 0), *pads, (0, 0)], constant_values=fill)
    return sliding_window_view(padded, size, (1, 2))[:, :: strides[0], :: strides[1]]


def convolved(*window):
    return lambda w, b: np.einsum("nhwcyx,yxco->nhwo", windows(*window), w) + b


# What adds the layer, and its result: an array, or a function of its weights.
CASES = {
    "Nop": (lambda f: f.add("Nop", "image"), IMAGE),
    "Abs": (lambda f: f.add("Abs", "row"), abs(ROW)),
    "Neg": (lambda f: f.add("Neg", "row"), -ROW),
    "Exp": (lambda f: f.add("Exp", "row"), np.exp(ROW)),
    "Log": (lambda f: f.add("Log", "positive"), np.log(POSITIVE)),
    "Sqrt": (lambda f: f.add("Sqrt", "positive"), np.sqrt(POSITIVE)),
    "Relu": (lambda f: f.add("Relu", "image"), np.maximum(IMAGE, 0)),
    "Tanh": (lambda f: f.add("Tanh", "row"), np.tanh(ROW)),
    "Sigmoid": (lambda f: f.add("Sigmoid", "row"), 1 / (1 + np.exp(-ROW))),
    "Swish": (lambda f: f.add("Swish", "row"), ROW / (1 + np.exp(-ROW))),
    "Elu": (lambda f: f.add("Elu", "row", alpha=2), np.where(ROW > 0, ROW, 2 * np.expm1(ROW))),
    "Softmax": (lambda f: f.add("Softmax", "row"), ODDS),
    "LogSoftmax": (lambda f: f.add("LogSoftmax", "row"), np.log(ODDS)),
    "Add": (lambda f: f.add("Add", "image", "row"), IMAGE + ROW[:, None, None]),
    "Sub": (lambda f: f.add("Sub", "row", "positive", "positive"), ROW - 2 * POSITIVE),
    "Mul": (lambda f: f.add("Mul", "row", "positive"), ROW * POSITIVE),
    "Div": (lambda f: f.add("Div", "row", "positive"), ROW / POSITIVE),
    "Pow": (lambda f: f.add("Pow", "row", "two"), ROW**2),
    "Min": (lambda f: f.add("Min", "row", "positive"), np.minimum(ROW, POSITIVE)),
    "Max": (lambda f: f.add("Max", "row", "positive"), np.maximum(ROW, POSITIVE)),
    "ReduceSum": (lambda f: f.add("ReduceSum", "row", "two"), ROW.sum(1, keepdims=True)),
    "ReduceMean": (lambda f: f.add("ReduceMean", "image"), IMAGE.mean(3, keepdims=True)),
    "Concat": (lambda f: f.add("Concat", "row", "positive"), np.hstack([ROW, POSITIVE])),
    "Flatten": (lambda f: f.add("Flatten", "image"), IMAGE.reshape(3, -1)),
    "Reshape": (lambda f: f.add("Reshape", "image", pool=(-1, 1, 1, 120)), IMAGE.reshape(3, -1)),
    "a slice": (lambda f: f.columns("image", 1, 3), IMAGE[..., 1:3]),
    "a whole slice": (lambda f: f.columns("row", 0, 0), ROW),
    "a slice from the end": (lambda f: f.columns("row", -3, -1), ROW[:, 1:3]),
    "one column": (lambda f: f.columns("row", 2, 2, stride=0), ROW[:, 2:3]),
    "OneHot": (
        lambda f: f.add("OneHot", f.columns("row", 0, 1), pool=(3,)),
        np.trunc(ROW[:, :1]) == np.arange(3),
    ),
    "RandomNormal": (
        lambda f: f.add("RandomNormal", "row", alpha=1e-9, beta=3),
        np.full((3, 4), 3),
    ),
    "Dense": (
        lambda f: f.dense("image", 120, 2, then="Relu"),
        lambda w, b: np.maximum(IMAGE.reshape(3, -1) @ w[:, 0, 0] + b.ravel(), 0),
    ),
    "ScaleBias": (
        lambda f: f.weighted("ScaleBias", "image", (1, 1, 1, 4)),
        lambda w, b: IMAGE * w + b,
    ),
    "Conv2D": (
        lambda f: f.weighted("Conv2D", "image", (2, 3, 4, 2), stride=(2, 1), pad=(2, 1, 1, 0)),
        convolved((2, 3), (1, 2), ((1, 0), (2, 1))),
    ),
    "Conv2D, same": (
        lambda f: f.weighted("Conv2D", "image", (3, 3, 4, 2), stride=(2, 2), pad=(-1,)),
        convolved((3, 3), (2, 2), ((1, 1), (0, 1))),
    ),
    "MaxPool2D": (
        lambda f: f.add("MaxPool2D", "image", pool=(3, 2), stride=(2, 2), pad=(-1,)),
        windows((2, 3), (2, 2), ((0, 1), (0, 1)), -np.inf).max((4, 5)),
    ),
}
REFUSALS = {
    r'"LRN_1" \(LRN\)': lambda f: f.add("LRN", "image"),
    "with Selu": lambda f: f.add("Selu", "row"),
    "with Softmax": lambda f: f.add("Softmax", "image"),
    "Concat on axis 1": lambda f: f.add("Concat", "image", "image", axis=1),
    "ReduceSum on axis 0": lambda f: f.add("ReduceSum", "row", axis=0),
    "more than flatten": lambda f: f.add("Reshape", "row", pool=(-1, 1, 1, 2)),
    "run of channels": lambda f: f.columns("row", 0, 4, stride=2),
    "several indices": lambda f: f.add("OneHot", "row", pool=(3,)),
    "one operand": lambda f: f.add("Add", "row"),
    "has an activation": lambda f: f.add("Load", weights=[-np.ones((1, 1, 1, 2))], then="Relu"),
    "deviation of 0": lambda f: f.add("RandomNormal", "row", alpha=0),
    "open end": lambda f: f.columns("row", 1, 0),
    "fixed shape": lambda f: f.add("RandomNormal", "row", pool=(1, 1, 1, 4)),
    r"\(Dense\) do not fit": lambda f: f.dense("row", 5, 2),
    r"\(Add\) do not fit": lambda f: f.add("Add", "row", f.columns("row", 0, 2)),
    r"\(Conv2D\) do not fit": lambda f: f.weighted("Conv2D", "image", (7, 7, 4, 1), stride=(1, 1)),
    r"\(OneHot\) do not fit": lambda f: f.add("OneHot", f.columns("row", 0, 1), pool=(2**31 - 1,)),
    'nothing computes "ghost"': lambda f: f.add("Neg", "ghost"),
    'two of its tensors are called "row"': lambda f: f.add("Neg", "positive", name="row"),
}


def file_with(add_layer):
    """Also gives that layer's weights."""
    file = File(row=4, positive=4, image=(5, 6, 4))
    file.load(two=2)
    result = add_layer(file)
    return file.output("y", result), file.weights[result]


@pytest.mark.parametrize("case", CASES)
def test_a_layer_computes_what_it_does_in_barracuda(case):
    add_layer, expected = CASES[case]
    file, weights = file_with(add_layer)
    found = run_onnx(to_onnx(read_network(file.to_bytes())), FEEDS)["y"]
    expected = expected(*weights) if weights else expected
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("message", REFUSALS)
def test_any_other_layer_is_refused_by_name(message):
    file, _ = file_with(REFUSALS[message])
    with pytest.raises(SurgeryError, match=message):
        to_onnx(read_network(file.to_bytes()))


def test_a_layer_that_no_output_needs_may_be_of_any_kind():
    file, _ = file_with(lambda f: f.add("Neg", "row"))
    file.add("LRN", "image")
    np.testing.assert_array_equal(
        run_onnx(to_onnx(read_network(file.to_bytes())), FEEDS)["y"], -ROW
    )
