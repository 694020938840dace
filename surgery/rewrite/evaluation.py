"""The values of a node whose inputs are all constants."""

import contextlib

import numpy as np
from onnx import ModelProto

from surgery.core.base.errors import NativeError
from surgery.core.base.runtime import Session, old_release
from surgery.core.files.save import whole_model
from surgery.core.graph import Array, Graph, Node
from surgery.core.graph.old_faults import old_fault
from surgery.core.graph.to_proto import Exporter
from surgery.core.graph.weights import Skeleton, is_native
from surgery.core.program import Program
from surgery.core.shapes import values
from surgery.rewrite.second_opinion import is_at_an_edge, is_confirmed

# Their result can be any size, so they run only when that size is known beforehand.
UNBOUNDED_OPS = frozenset({"ConstantOfShape", "Expand", "OneHot", "Pad", "Range", "Resize", "Tile"})


def evaluate(node: Node, program: Program, max_bytes: int) -> list[Array | None] | None:
    """None if the result would be too large, is not a tensor, or cannot be computed."""
    outputs = [tensor for tensor in node.outputs if tensor.name]
    if node.domain or node.bodies:  # a loop may run for any time
        return None
    if node in program.inference.conflicts or not all(is_native(t.dtype) for t in outputs):
        return None
    sizes = [
        t.size * t.dtype.itemsize for t in outputs if t.size is not None and t.dtype is not None
    ]
    sized = len(sizes) == len(outputs)
    if sum(sizes) > max_bytes or (node.op in UNBOUNDED_OPS and not sized):
        return None
    results: list[Array | None] | None = None
    if sized and node.op in values.KERNELS:
        operands = [tensor.value for tensor in node.inputs]
        results = [*(values.evaluate(node, operands, program.inference.symbols) or ())]
    results = results or _run(node, program)
    if results is None or sum(r.nbytes for r in results if r is not None) > max_bytes:
        return None
    return results


def _run(node: Node, program: Program) -> list[Array | None] | None:
    """An old release's mistake would pass verification, as that release makes it there too."""
    if old_fault(node) and old_release():
        return None
    outputs = [tensor for tensor in node.outputs if tensor.name]
    skeleton = Skeleton(ModelProto(ir_version=program.header.ir_version))
    skeleton.model.opset_import.add(version=program.opset)
    Exporter(skeleton, program.opsets).export(Graph([node], [], outputs))
    for info in skeleton.model.graph.output:
        info.ClearField("type")
    model = whole_model(skeleton).SerializeToString()
    try:
        with contextlib.closing(Session(model)) as session:
            results = session.run({}, [tensor.name for tensor in outputs])
    except NativeError:
        return None
    if not all(isinstance(value, np.ndarray) for value in results.values()):
        return None
    found = list(results.values())
    if old_release() and is_at_an_edge(node, found) and not is_confirmed(model, found):
        return None
    return [results.get(tensor.name) for tensor in node.outputs]
