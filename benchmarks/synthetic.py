"""Models of any size, made of one ten-node block whose Reshape depends on the block before."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from surgery.testing import parse

BLOCK = [
    ("MatMul", ["x", "w"], "product"),
    ("Add", ["product", "b"], "sum"),
    ("Sigmoid", ["sum"], "gate"),
    ("Mul", ["sum", "gate"], "swish"),
    ("Shape", ["swish"], "shape"),
    ("Gather", ["shape", "zero"], "rows"),
    ("Unsqueeze", ["rows", "axes"], "row_list"),
    ("Concat", ["row_list", "width"], "target"),
    ("Reshape", ["swish", "target"], "same"),
    ("Identity", ["same"], "y"),
]


def write_chain(path: Path, blocks: int, width: int, *, external: bool = False) -> Path:
    """The input is `x`, of shape [batch, width]."""
    shared = {"zero": np.array(0), "axes": np.array([0]), "width": np.array([width])}
    rng = np.random.default_rng(0)
    nodes, weights, previous = [], {}, "x"
    for index in range(blocks):
        local = {"x": previous} | {name: name for name in shared}
        for op, inputs, output in BLOCK:
            names = [local.get(name, f"{name}{index}") for name in inputs]
            attributes = {"axis": 0} if op == "Concat" else {}
            nodes.append(helper.make_node(op, names, [f"{output}{index}"], **attributes))
        weights[f"w{index}"] = rng.standard_normal((width, width), np.float32) / width**0.5
        weights[f"b{index}"] = rng.standard_normal(width, np.float32)
        previous = f"y{index}"
    ports = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", width])
        for n in ("x", previous)
    ]
    constants = [numpy_helper.from_array(value, name) for name, value in shared.items()]
    graph = helper.make_graph(nodes, "chain", ports[:1], ports[1:], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    for name in list(weights):  # one at a time, as a message over 2 GB cannot be copied whole
        model.graph.initializer.add().CopyFrom(numpy_helper.from_array(weights.pop(name), name))
    data = path.with_name(f"{path.name}.data")
    data.unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=data.name)
    return path


def write_lstm(path: Path, steps: int) -> Path:
    """One LSTM of width 16 over a fixed number of steps."""
    text = f"""g (float[{steps},1,16] x) => (float[{steps},1,1,16] y) {{
        y = LSTM<hidden_size = 16>(x, w, r, b)
    }}"""
    onnx.save(parse(text, w=(1, 64, 16), r=(1, 64, 16), b=(1, 128)), path)
    return path
