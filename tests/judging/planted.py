"""A judge with planted faults: `planted.py FAULT,FAULT MODEL INPUTS OUTPUTS`.

It is onnxruntime, on a model that it has first misread.
"""

import os
import sys
import time

import numpy as np
import onnx
import onnxruntime

faults, path, inputs, outputs = sys.argv[1].split(","), *sys.argv[2:]
model = onnx.load(path)
graph = model.graph
weights = {tensor.name: tensor for tensor in graph.initializer}
producers = {name: node for node in graph.node for name in node.output}
read = [name for node in graph.node for name in node.input] + [port.name for port in graph.output]

if "old" in faults and model.opset_import[0].version > 11:
    sys.exit("unknown opset")
for node in graph.node:
    attributes = {each.name: each for each in node.attribute}
    if "missing" in faults and node.op_type in ("Softsign", "Reciprocal", "NonZero"):
        sys.exit("Error: this network has a layer that is not implemented")
    if "no-conv" in faults and node.op_type == "Conv":
        sys.exit(f"cannot import {node.name}")
    if "attribute" in faults and node.op_type == "Gemm" and "alpha" in attributes:
        attributes["alpha"].f = 1
    if "crash" in faults and "group" in attributes and attributes["group"].i > 1:
        os._exit(0xC0000005 - 2**32) if os.name == "nt" else os.kill(os.getpid(), 9)
    if "hang" in faults and node.op_type == "Softplus":
        time.sleep(600)
    before = producers.get(node.input[0]) if node.input else None
    is_fused = before and before.op_type == "Conv" and read.count(node.input[0]) == 1
    if "fusion" in faults and node.op_type == "Mul" and is_fused and node.input[1] in weights:
        del before.input[2:]  # the bias is lost
if "fixed" in faults and any(
    d.dim_param for i in graph.input for d in i.type.tensor_type.shape.dim
):
    sys.exit("sizes must be numbers")

options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
values = session.run(None, dict(np.load(inputs)))
np.savez(outputs, **{p.name: value.ravel() for p, value in zip(graph.output, values, strict=True)})
