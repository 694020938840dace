"""onnxruntime refuses `layout=1`, so an original that has it runs between Transposes."""

from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes

BATCH_FIRST_INPUTS = (0, 5, 6)  # X, initial_h and initial_c
SWAP = (1, 0, 2)


def make_time_major(program: Program) -> None:
    rewrite_nodes(program, RECURRENT_LAYERS, _between_transposes)


def _between_transposes(node: Node, b: Builder) -> list[Tensor] | None:
    if not node.attrs.get("layout"):
        return None
    inputs = [
        b.transpose(tensor, SWAP) if tensor.name and index in BATCH_FIRST_INPUTS else tensor
        for index, tensor in enumerate(node.inputs)
    ]
    attrs = {key: value for key, value in node.attrs.items() if key != "layout"}
    y, *states = b.node(node.op, *inputs, outputs=len(node.outputs), **attrs).outputs
    return [b.transpose(y, (2, 0, 1, 3)), *(b.transpose(state, SWAP) for state in states)]
