"""Fixes for a node whose op the target has, but not in this form."""

from surgery.checker.findings import Fix
from surgery.checker.remedies import first_of
from surgery.checker.removal import decompose, move_to_host
from surgery.checker.target import Target
from surgery.core.graph import Node
from surgery.core.program import Program


def avoid(node: Node, program: Program, target: Target) -> Fix | None:
    if any(tensor.static_shape is None for tensor in node.reads()):
        return None  # other rules fix its sizes first, or move it to the tail
    return first_of(decompose(node, program, target), move_to_host(node, program, target))
