"""Reads `recorded.txt`: small graphs, each with what the real importers made of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from surgery.testing import parse

TARGETS = ("sentis-2.1", "sentis-2.2", "sentis-2.4")


class Recorded(NamedTuple):
    model: onnx.ModelProto
    faulty_in: list[str]


def _read(line):
    *verdicts, opset, text = line.split(maxsplit=len(TARGETS) + 1)
    model, rng = parse(text, int(opset)), np.random.default_rng(0)
    graph = model.graph
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for info in graph.value_info:
        if info.name not in values:
            shape = [dim.dim_value for dim in info.type.tensor_type.shape.dim]
            values[info.name] = rng.uniform(0.5, 1.5, shape).astype(np.float32)
    del graph.initializer[:], graph.value_info[:]
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in values.items())
    faulty_in = [t for t, verdict in zip(TARGETS, verdicts, strict=True) if verdict != "ok"]
    return Recorded(onnx.shape_inference.infer_shapes(model), faulty_in)


_LINES = Path(__file__).with_suffix(".txt").read_text().splitlines()
GRAPHS = {g.model.graph.name: g for g in (_read(line) for line in _LINES if line[0] != "#")}
