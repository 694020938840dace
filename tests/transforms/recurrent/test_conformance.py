"""Unrolled nodes against ONNX's own expected outputs, and against onnxruntime's kernels."""

import functools
import importlib

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as node_tests

from surgery.core.base.runtime import old_release
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent
from surgery.transforms.recurrent.unrolling.activations import PARAMETERS
from tests.support import run_onnx, run_unverified
from tests.transforms.recurrent.models import is_plain

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
ACTIVATION_COUNTS = {"LSTM": 3, "GRU": 2, "RNN": 1}


@functools.cache
def onnx_node_tests():
    """Importing an op's module registers its cases."""
    for op in ("gru", "loop", "lstm", "rnn", "scan"):
        importlib.import_module(f"{node_tests.__name__}.{op}")
    over_tensors = [
        case
        for case in node_tests._NodeTestCases
        if all(info.type.HasField("tensor_type") for info in case.model.graph.input)
        and case.model.graph.node[0].op_type in (*GATES, "Loop", "Scan")
    ]
    return {case.name: case for case in over_tensors}


@pytest.mark.parametrize("name", onnx_node_tests())
def test_onnx_node_test(name):
    case = onnx_node_tests()[name]
    ((inputs, expected),) = case.data_sets
    feeds = dict(
        zip((info.name for info in case.model.graph.input), map(np.asarray, inputs), strict=True)
    )
    pins = {key: feeds.pop(key).tolist() for key in ("trip_count", "cond") if key in feeds}
    result = run_unverified(case.model, *[PinInputs(pins)] * bool(pins), UnrollRecurrent())
    assert is_plain(result)
    for have, want in zip(run_onnx(result, feeds).values(), expected, strict=True):
        np.testing.assert_allclose(have, want, rtol=case.rtol, atol=case.atol, strict=True)


def random_attributes(op, directions, rng):
    attrs = {
        "direction": "bidirectional" if directions == 2 else rng.choice(["forward", "reverse"])
    }
    if rng.random() < 0.5:
        attrs["clip"] = 0.7
    if op != "RNN":
        attrs["input_forget" if op == "LSTM" else "linear_before_reset"] = int(rng.integers(2))
    if rng.random() < 0.7:
        # onnxruntime's RNN kernel, unlike the spec, takes an alpha and a beta for each direction.
        pool = [a for a in PARAMETERS if op != "RNN" or directions == 1 or len(PARAMETERS[a]) == 2]
        names = [str(name) for name in rng.choice(pool, ACTIVATION_COUNTS[op] * directions)]
        attrs["activations"] = names
        for key in ("alpha", "beta"):
            if count := sum(key in PARAMETERS[name] for name in names):
                attrs[f"activation_{key}"] = rng.uniform(0.2, 0.9, count).tolist()
    return attrs


def random_layer(rng):
    """A model of one layer, and its feeds."""
    op, directions = str(rng.choice(list(GATES))), int(rng.integers(1, 3))
    length, batch, width, size = (int(n) for n in rng.integers(1, 5, 4))
    shapes = {
        "X": (length, batch, width),
        "W": (directions, GATES[op] * size, width),
        "R": (directions, GATES[op] * size, size),
        "B": (directions, 2 * GATES[op] * size),
        "lengths": (batch,),
        "h0": (directions, batch, size),
    }
    if op == "LSTM":
        shapes |= {"c0": (directions, batch, size), "P": (directions, 3 * size)}
    inputs = [name if i < 3 or rng.random() < 0.6 else "" for i, name in enumerate(shapes)]
    values = {name: rng.normal(0, 0.6, shapes[name]).astype(np.float32) for name in inputs if name}
    if "lengths" in values:
        values["lengths"] = rng.integers(0, length + 1, batch, np.int32)
    outputs = ["Y", "h", "c"][: 2 + (op == "LSTM")]
    if rng.random() < 0.5:
        outputs[rng.integers(len(outputs))] = ""
    weights = [numpy_helper.from_array(values.pop(n), n) for n in "WRBP" if n in values]
    free = rng.random() < 0.5

    def describe(name, value):
        axis = value.ndim // 2
        shape = ["batch" if free and i == axis else dim for i, dim in enumerate(value.shape)]
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), shape
        )

    node = helper.make_node(
        op, inputs, outputs, hidden_size=size, **random_attributes(op, directions, rng)
    )
    graph = helper.make_graph(
        [node],
        "layer",
        [describe(name, value) for name, value in values.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs if name],
        weights,
    )
    opsets = [helper.make_opsetid("", int(rng.choice([7, 9, 11, 14, 22])))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), values


@pytest.mark.parametrize("seed", range(80))
def test_any_attributes_give_what_onnxruntime_gives(seed):
    original, feeds = random_layer(np.random.default_rng(seed))
    if original.graph.node[0].op_type == "RNN" and 0 in feeds.get("lengths", ()) and old_release():
        pytest.skip("this onnxruntime gets an RNN of length 0 wrong")
    result = run_unverified(original, UnrollRecurrent(fused=seed % 3 == 0))
    assert is_plain(result)
    actual = run_onnx(result, feeds)
    for name, expected in run_onnx(original, feeds).items():
        np.testing.assert_allclose(actual[name], expected, 1e-4, 1e-5, err_msg=name, strict=True)
