"""Fixes for a node whose op the target has, but not in this form."""

from surgery.core.graph import Node
from surgery.core.program import Program
from surgery.validate.findings import Fix
from surgery.validate.remedies import first_of
from surgery.validate.removal import decompose, move_to_host
from surgery.validate.target import Target


def avoid(node: Node, program: Program, target: Target) -> Fix | None:
    if any(tensor.static_shape is None for tensor in node.reads()):
        return None  # other rules fix its sizes first, or move it to the tail
    return first_of(decompose(node, program, target), move_to_host(node, program, target))
