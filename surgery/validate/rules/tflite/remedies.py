"""Fixes for a node whose op the target has, but not in this form."""

from surgery.core.graph import Node
from surgery.core.program import Program
from surgery.transforms.lower.decompose import decomposition_for
from surgery.transforms.lower.opsets.fit import standard_ops
from surgery.validate.findings import Fix, Phase
from surgery.validate.remedies import first_of
from surgery.validate.removal import move_to_host
from surgery.validate.target import Target


def decompose(node: Node, program: Program, target: Target) -> Fix | None:
    step = decomposition_for(program, node, set(target.ops or standard_ops()) - {node.op})
    return Fix(step, phase=Phase.DECOMPOSE) if step else None


def avoid(node: Node, program: Program, target: Target) -> Fix | None:
    return first_of(decompose(node, program, target), move_to_host(node, program, target))
