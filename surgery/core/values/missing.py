"""The inputs in which a model expects NaN or infinities, as it tests for them."""

import math

import numpy as np

from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.ops import REARRANGEMENTS

# What is missing before these is missing after them.
PASSING_OPS = REARRANGEMENTS | {"Cast", "ai.onnx.ml.ArrayFeatureExtractor", "ai.onnx.ml.Scaler"}


def guarded_inputs(graph: Graph) -> list[str]:
    tested: set[Tensor] = set()
    stack = [node.inputs[0] for node in graph.walk() if _tests_for_missing(node)]
    while stack:
        if (tensor := stack.pop()) not in tested:
            tested.add(tensor)
            if (node := tensor.producer) and node.full_op in PASSING_OPS:
                stack.append(node.inputs[0])
            elif node and node.full_op == "Concat":
                stack += node.inputs
    return [tensor.name for tensor in graph.inputs if tensor in tested]


def _tests_for_missing(node: Node) -> bool:
    match node.full_op:
        case "IsInf" | "IsNaN":
            return True
        case "ai.onnx.ml.Imputer":
            return math.isnan(node.attrs.get("replaced_value_float", 0))
        case "ai.onnx.ml.LabelEncoder":
            return any(map(math.isnan, node.attrs.get("keys_floats", ())))
    # A split at infinity parts the missing values from all others.
    splits = np.ravel(node.attrs.get("nodes_values_as_tensor", node.attrs.get("nodes_values", ())))
    return any(node.attrs.get("nodes_missing_value_tracks_true", ())) or np.inf in splits
