"""Where an op of ONNX means something else than the one of TensorFlow that tf2onnx took it for."""

import onnx

from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.core.graph import Node
from surgery.rewrite import Builder, rewrite_nodes
from surgery.rewrite.known import dtype_of


def mended(model: bytes) -> bytes:
    if b"OneHot" not in model:
        return model
    program = from_proto(onnx.load_from_string(model))
    rewrite_nodes(program, ["OneHot"], _ignore_negative_indices)
    program.tidy()
    return to_proto(program).SerializeToString()


def _ignore_negative_indices(node: Node, b: Builder) -> None:
    """ONNX counts them from the end. Both give no hot entry for an index past the depth."""
    indices, depth = node.inputs[:2]
    if b.program.bounds_of(indices).low < 0:
        past_the_end = b.cast(b.reshape(depth, []), dtype_of(indices))
        node.inputs[0] = b.op("Where", b.op("Less", indices, 0), past_the_end, indices)
